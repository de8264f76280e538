//! A client ends with the server's state, whatever it does to its own copy.

use crate::support::*;

#[derive(Component, NetSync, Debug, Default, PartialEq)]
struct Cannon {
    #[sync(hook = note_shells)]
    shells: u8,
    #[sync(interval = 2)]
    heat: u8,
    #[sync(from_owner)]
    aim: u8,
    #[sync(private)]
    code: u8,
    #[sync(diff)]
    targets: Vec<u8>,
    smoke: u8,
}

fn note_shells(change: FieldChange<u8>, mut journal: ResMut<Journal>) {
    journal.note(format!("{:?}>{}", change.old, change.new));
}

#[derive(Component, NetSync)]
struct Watches(#[sync] Entity);

#[derive(Resource, NetSync, Debug, PartialEq)]
struct Round(#[sync] u8);

fn battery(app: &mut App) {
    base(app);
    app.sync_component::<Cannon>().sync_component::<Watches>().sync_resource::<Round>();
}

fn loaded() -> Cannon {
    Cannon { shells: 5, targets: vec![1, 2], ..Cannon::default() }
}

/// A client with a round trip of 200 ms, and a cannon that it doesn't own.
fn one_cannon() -> (TestNet, TestClient, Entity) {
    let (mut net, [a]) = serve(battery);
    net.set_link(a, Link::ideal().with_delay(millis(100)));
    let cannon = net.spawn((loaded(), Shield));
    net.run_for(secs(10));
    net.journal(a);
    (net, a, cannon)
}

#[test]
fn a_write_to_the_servers_field_is_undone_without_a_hook_or_a_byte() {
    let (mut net, a, cannon) = one_cannon();
    let before = (net.bytes_received(a), net.bytes_sent(a));
    *net.edit_on(a, cannon) =
        Cannon { shells: 9, heat: 0, aim: 1, code: 2, targets: vec![], smoke: 3 };
    net.run_for(millis(700));
    assert_eq!(net.seen::<Cannon>(a, cannon).unwrap().shells, 9);
    net.run_for(millis(500));
    assert_eq!(net.seen(a, cannon), Some(&Cannon { smoke: 3, ..loaded() }));
    assert_eq!(net.journal(a), [""; 0]);
    assert_eq!((net.bytes_received(a), net.bytes_sent(a)), before);
}

#[test]
fn a_right_guess_never_flickers_however_slow_its_field() {
    let (mut net, a, cannon) = one_cannon();
    let mut guess = net.edit_on::<Cannon>(a, cannon);
    (guess.shells, guess.heat) = (4, 1);
    for frame in 0..150 {
        if frame == 3 {
            let mut original = net.edit::<Cannon>(cannon);
            (original.shells, original.heat) = (4, 1);
        }
        net.step();
        let seen = net.seen::<Cannon>(a, cannon).unwrap();
        assert_eq!((seen.shells, seen.heat), (4, 1), "frame {frame}");
    }
    assert_nothing_logged();
}

#[test]
fn a_field_is_left_alone_for_as_long_as_the_client_keeps_writing_it() {
    let (mut net, a, cannon) = one_cannon();
    for shells in 10..20 {
        net.edit_on::<Cannon>(a, cannon).shells = shells;
        net.run_for(millis(400));
        assert_eq!(net.seen::<Cannon>(a, cannon).unwrap().shells, shells);
    }
    net.settle();
    assert_eq!(net.seen(a, cannon), Some(&loaded()));
}

#[test]
fn a_moved_transform_goes_back_and_the_owners_own_writes_stay() {
    let (mut net, [a]) = serve(battery);
    let statue = net.spawn(SyncTransform::default());
    let avatar = net.spawn_for(a, (SyncTransform::from_owner(), loaded()));
    net.settle();
    for entity in [statue, avatar] {
        net.edit_on::<Transform>(a, entity).translation.x = 3.0;
    }
    net.edit_on::<Cannon>(a, avatar).aim = 7;
    net.run_for(secs(2));
    let xs = [statue, avatar].map(|of| net.seen::<Transform>(a, of).unwrap().translation.x);
    assert_eq!((xs, net.seen::<Cannon>(a, avatar).unwrap().aim), ([0.0, 3.0], 7));
}

#[test]
fn a_removed_component_comes_back_and_an_added_one_goes() {
    let (mut net, a, cannon) = one_cannon();
    net.on_replica(a, cannon, |replica| {
        replica.remove::<(Cannon, Shield, InScope)>().insert(health(1));
    });
    net.run_for(secs(2));
    assert_eq!(net.seen(a, cannon), Some(&loaded()));
    assert!(net.seen::<Shield>(a, cannon).is_some() && net.seen::<InScope>(a, cannon).is_some());
    assert_eq!(net.seen::<Health>(a, cannon), None);
}

#[test]
fn a_despawned_replica_comes_back_with_its_children_and_the_references_to_it() {
    let (mut net, a, cannon) = one_cannon();
    let wheel = net.spawn((health(1), ChildOf(cannon)));
    let scout = net.spawn(Watches(cannon));
    net.settle();
    net.client(a).add_observer(|_: OnAdd<InScope>, mut journal: ResMut<Journal>| {
        journal.note("in scope");
    });
    net.on_replica(a, cannon, |replica| replica.despawn());
    net.step();
    assert_eq!(net.replica(a, cannon), None);
    net.edit::<Cannon>(cannon).shells = 6;
    net.settle();
    net.assert_in_sync();
    let replica = net.replica(a, cannon).unwrap();
    assert_eq!(net.seen(a, wheel), Some(&ChildOf(replica)));
    assert_eq!(net.seen::<Watches>(a, scout).unwrap().0, replica);
    assert_eq!(net.journal(a), ["in scope", "in scope", "None>6"]);
}

#[test]
fn a_despawn_that_the_server_goes_on_to_make_brings_nothing_back() {
    let (mut net, a, cannon) = one_cannon();
    net.on_replica(a, cannon, |replica| replica.despawn());
    net.run_for(millis(100));
    net.server().despawn(cannon);
    for _ in 0..90 {
        net.step();
        assert_eq!(count::<Cannon>(net.client(a)), 0);
    }
}

#[test]
fn a_game_that_keeps_despawning_a_replica_causes_no_traffic_and_no_growth() {
    let (mut net, a, cannon) = one_cannon();
    net.client(a).add_observer(|on: OnAdd<InScope>, mut commands: Commands| {
        commands.entity(on.entity).despawn();
    });
    net.on_replica(a, cannon, |replica| replica.despawn());
    net.step();
    let measure =
        |net: &mut TestNet| (net.bytes_received(a), net.bytes_sent(a), entity_count(net.client(a)));
    let before = measure(&mut net);
    net.run_for(secs(20));
    assert_eq!(measure(&mut net), before);
}

#[test]
fn a_resource_that_the_client_changes_removes_or_makes_up_is_set_right() {
    let (mut net, [a]) = serve(battery);
    net.client(a).insert_resource(Round(7));
    net.settle();
    assert_eq!(net.client(a).get_resource::<Round>(), None);
    net.server().insert_resource(Round(1));
    net.settle();
    net.client(a).resource_mut::<Round>().0 = 2;
    net.settle();
    assert_eq!(net.client(a).remove_resource(), Some(Round(1)));
    net.settle();
    assert_eq!(net.client(a).get_resource(), Some(&Round(1)));
}

#[test]
fn a_replica_that_the_client_hangs_elsewhere_goes_back_to_its_parent() {
    let (mut net, a, cannon) = one_cannon();
    let wheel = net.spawn(ChildOf(cannon));
    let rock = net.spawn(Shield);
    net.settle();
    let [cannon_replica, rock_replica] = [cannon, rock].map(|of| net.replica(a, of).unwrap());
    net.on_replica(a, wheel, |replica| _ = replica.insert(ChildOf(rock_replica)));
    net.on_replica(a, rock, |replica| _ = replica.insert(ChildOf(cannon_replica)));
    net.settle();
    assert_eq!(net.seen(a, wheel), Some(&ChildOf(cannon_replica)));
    assert_eq!(net.seen::<ChildOf>(a, rock), None);
}

#[test]
fn children_that_a_client_has_reordered_go_back_to_the_servers_order() {
    let (mut net, [a]) = serve(battery);
    let parent = net.spawn(Shield);
    let children = [1, 2, 3].map(|hp| net.spawn((health(hp), ChildOf(parent))));
    net.settle();
    let replicas = children.map(|child| net.replica(a, child).unwrap());
    net.edit_on::<Children>(a, parent).swap(0, 2);
    net.run_for(secs(2));
    assert_eq!(net.seen::<Children>(a, parent).unwrap().to_vec(), replicas);
}

#[test]
fn a_client_that_never_stops_writing_is_warned() {
    let (mut net, a, cannon) = one_cannon();
    for _ in 0..300 {
        let mut copy = net.edit_on::<Cannon>(a, cannon);
        copy.shells = 10 + (copy.shells + 1) % 100;
        net.step();
    }
    assert_logged_once("this client wrote to `Cannon.shells`");
}

#[test]
fn a_despawned_hierarchy_comes_back_parents_first() {
    let (mut net, a, cannon) = one_cannon();
    net.spawn((health(1), ChildOf(cannon)));
    net.settle();
    net.client(a).add_observer(|on: OnAdd<Health>, world: &World, mut commands: Commands| {
        let parent = world.get::<ChildOf>(on.entity).unwrap().parent();
        let is_whole = world.get::<Cannon>(parent).is_some();
        commands.queue(move |world: &mut World| world.resource_mut::<Journal>().note(is_whole));
    });
    net.on_replica(a, cannon, |cannon| cannon.despawn());
    net.settle();
    assert!(net.journal(a).contains(&"true".into()));
}

#[test]
fn an_rpc_brings_back_its_target_at_once() {
    #[derive(ClientRpc, Serialize, Deserialize)]
    #[sync(on = Health)]
    struct Ouch;

    let note_health =
        |ouch: FromServer<Ouch>, units: Query<&Health>, mut journal: ResMut<Journal>| {
            journal.note(units.contains(ouch.target()));
        };
    let (mut net, [a]) = serve(game(move |app| app.add_client_rpc(note_health)));
    let unit = net.spawn(health(1));
    net.settle();
    net.on_replica(a, unit, |unit| unit.despawn());
    net.server().commands().entity(unit).send_rpc(To::All, Ouch);
    net.settle();
    assert_eq!(net.journal(a), ["true"]);
}

#[test]
fn an_owner_that_despawns_its_avatar_in_mid_stride_is_seen_to_stop() {
    let (mut net, [a, b]) = serve(battery);
    let avatar = net.spawn_for(a, SyncTransform::from_owner());
    net.settle();
    for _ in 0..10 {
        net.edit_on::<Transform>(a, avatar).translation.x += 1.0;
        net.step();
    }
    let replica = net.replica(a, avatar).unwrap();
    net.client(a).despawn(replica);
    net.settle();
    net.assert_in_sync();
    let shown = net.replica(b, avatar).unwrap();
    let on_server = net.server().get::<Transform>(avatar).unwrap().translation;
    assert_eq!(net.client(b).get::<Transform>(shown).unwrap().translation, on_server);
}

#[test]
fn a_relationship_gives_up_its_old_target_even_if_the_new_one_is_despawned_here() {
    let (mut net, [a]) = serve(game(|app| app.sync_component::<Follows>()));
    let [old, new] = [(); 2].map(|()| net.spawn(Shield));
    let follower = net.spawn(Follows(old));
    net.settle();
    let old_replica = net.replica(a, old).unwrap();
    net.on_replica(a, new, |replica| replica.despawn());
    net.server().entity_mut(follower).insert(Follows(new));
    net.run_for(millis(100));
    let room = net.server().spawn(Room::new("elsewhere")).id();
    net.server().entity_mut(new).insert(InRoom(room));
    net.settle();
    assert_ne!(net.seen::<Follows>(a, follower).unwrap().0, old_replica);
    net.assert_in_sync();
}
