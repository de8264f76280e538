//! The test kit notices what it promises to.

use crate::support::*;

fn one_unit() -> (TestNet, TestClient, Entity) {
    let (mut net, [a]) = serve(base);
    let unit = net.spawn(health(1));
    net.settle();
    (net, a, unit)
}

#[test]
#[should_panic = "is out of sync: `Health.max` differs on the server's entity"]
fn assert_in_sync_names_a_field_that_differs() {
    let (mut net, _, unit) = one_unit();
    net.edit::<Health>(unit).max = 5;
    net.assert_in_sync();
}

#[test]
#[should_panic = "it lacks `Shield` on the server's entity"]
fn assert_in_sync_names_a_missing_component() {
    let (mut net, _, unit) = one_unit();
    net.server().entity_mut(unit).insert(Shield);
    net.assert_in_sync();
}

#[test]
#[should_panic = "it still has the server's entity"]
fn assert_in_sync_names_an_entity_too_many() {
    let (mut net, _, unit) = one_unit();
    net.server().despawn(unit);
    net.assert_in_sync();
}

#[test]
#[should_panic = "nothing to check. The server runs a different build"]
fn assert_in_sync_does_not_pass_for_want_of_a_client() {
    let mut net = TestNet::new(base);
    let stranger = net.add_app(|_| {});
    net.connect(stranger);
    net.settle();
    net.assert_in_sync();
}

#[test]
#[should_panic = "the net did not settle"]
fn settle_gives_up_on_a_game_that_never_rests() {
    let (mut net, []) = serve(game(|app| {
        app.add_systems(
            Update,
            (|mut all: Query<&mut Health>| all.iter_mut().for_each(|mut h| h.hp += 1))
                .run_if(is_server),
        )
    }));
    net.spawn(health(0));
    net.add_client();
    net.settle();
}

#[test]
fn a_link_delays_by_what_it_says() {
    let (mut net, a, unit) = one_unit();
    net.set_link(a, Link::wan().with_loss(0.0));
    net.edit::<Health>(unit).hp = 2;
    let seen = [(); 3].map(|()| {
        net.step();
        net.seen::<Health>(a, unit).unwrap().hp
    });
    assert_eq!(seen, [1, 1, 2]);
}

#[test]
fn a_seed_decides_a_bad_links_luck() {
    let arrivals = |seed| {
        let (mut net, a, unit) = one_unit();
        net.set_link(a, Link::wan().with_jitter(millis(50)).with_bursts(0.05, 4).with_seed(seed));
        let step = |_| {
            net.edit::<Health>(unit).hp += 1;
            net.step();
            net.seen::<Health>(a, unit).unwrap().hp
        };
        (0..100).map(step).collect::<Vec<_>>()
    };
    assert_eq!(arrivals(1), arrivals(1));
    assert_ne!(arrivals(1), arrivals(2));
}

#[test]
fn a_slow_field_that_is_written_with_its_own_value_settles() {
    #[derive(Component, NetSync)]
    struct Slow(#[sync(interval = 1)] u8);

    let rewrite = |mut slow: Single<&mut Slow>| slow.0 = 2;
    let (mut net, [a]) = serve(game(move |app| {
        app.sync_component::<Slow>().add_systems(Update, rewrite.run_if(is_server))
    }));
    let entity = net.spawn(Slow(1));
    net.settle();
    assert_eq!(net.seen::<Slow>(a, entity).unwrap().0, 2);
}

#[test]
#[should_panic = "the place in the world differs"]
fn assert_in_sync_notices_an_entity_in_the_wrong_place() {
    let (mut net, [_]) = serve(base);
    let farm = net.server().spawn(Transform::IDENTITY).id();
    net.spawn((SyncTransform::default(), ChildOf(farm)));
    net.settle();
    net.edit::<Transform>(farm).translation.x = 500.0;
    net.assert_in_sync();
}

#[test]
#[should_panic = "`Disabled` differs"]
fn assert_in_sync_notices_a_live_replica_of_a_disabled_entity() {
    let (mut net, _, unit) = one_unit();
    net.server().entity_mut(unit).insert(Disabled);
    net.assert_in_sync();
}

#[test]
#[should_panic = "`Purse.0` differs"]
fn assert_in_sync_does_not_trust_the_games_equality() {
    #[derive(Serialize, Deserialize, Clone)]
    struct Coins(u8);

    impl PartialEq for Coins {
        fn eq(&self, _: &Self) -> bool {
            true
        }
    }

    #[derive(Component, NetSync)]
    struct Purse(#[sync] Coins);

    let (mut net, [_]) = serve(game(|app| app.sync_component::<Purse>()));
    let purse = net.spawn(Purse(Coins(1)));
    net.settle();
    net.edit::<Purse>(purse).0 = Coins(2);
    net.assert_in_sync();
}

#[test]
#[should_panic = "is live, and the server has none like it"]
fn assert_in_sync_notices_a_live_level_object_that_the_server_lacks() {
    let (mut net, a, _) = one_unit();
    let gate = net.client(a).spawn(LevelKey::new("gate")).id();
    net.settle();
    net.client(a).entity_mut(gate).remove::<Disabled>();
    net.assert_in_sync();
}

#[test]
#[should_panic = "nothing to check. Kicked from the server: bye"]
fn assert_in_sync_does_not_pass_on_a_host_whose_guests_are_gone() {
    let (mut net, [_, guest]) = host_and_guest(base);
    let guest = net.client_entity(guest);
    net.server().commands().kick(guest, "bye");
    net.settle();
    net.assert_in_sync();
}

#[test]
#[should_panic = "it lacks the server's entity"]
fn a_replica_that_the_client_has_despawned_is_none() {
    let (mut net, a, unit) = one_unit();
    let replica = net.replica(a, unit).unwrap();
    net.client(a).despawn(replica);
    assert_eq!(net.replica(a, unit), None);
    net.assert_in_sync();
}
