//! An entity is where the server has it, whichever of its ancestors a player lacks.

use crate::support::*;

/// Only remote clients propagate transforms, as a dedicated server need not.
fn add_viewer(net: &mut TestNet, game: impl Fn(&mut App)) -> TestClient {
    let client = net.add_app(|app| {
        game(app);
        app.add_plugins(TransformPlugin);
    });
    net.connect(client);
    net.settle();
    client
}

fn one_viewer() -> (TestNet, TestClient) {
    let mut net = TestNet::new(base);
    let a = add_viewer(&mut net, base);
    (net, a)
}

fn at(x: f32) -> Transform {
    Transform::from_xyz(x, 0.0, 0.0)
}

fn mover(x: f32) -> impl Bundle {
    (SyncTransform::default(), at(x))
}

/// Where the client shows the entity once all has arrived.
fn shown(net: &mut TestNet, client: TestClient, entity: Entity) -> Vec3 {
    net.settle();
    net.assert_in_sync();
    net.seen::<GlobalTransform>(client, entity).unwrap().translation()
}

#[test]
fn an_entity_under_plain_ancestors_has_its_local_transform_and_its_place_in_the_world() {
    let (mut net, a) = one_viewer();
    let island = net.server().spawn(at(400.0)).id();
    let farm = net.server().spawn((at(60.0), ChildOf(island))).id();
    let hen = net.spawn((mover(2.0), ChildOf(farm)));
    let late = add_viewer(&mut net, base);
    for client in [a, late] {
        assert_eq!(shown(&mut net, client, hen).x, 462.0);
        assert_eq!(net.seen(client, hen), Some(&at(2.0)));
    }

    net.edit::<Transform>(island).translation.x = 100.0;
    assert_eq!(shown(&mut net, a, hen).x, 162.0);
    net.server().entity_mut(farm).remove::<ChildOf>();
    assert_eq!(shown(&mut net, a, hen).x, 62.0);
    net.server().entity_mut(farm).insert(Networked).insert(SyncTransform::default());
    assert_eq!(shown(&mut net, a, hen).x, 62.0);
    assert_eq!(net.seen::<ChildOf>(a, hen).map(ChildOf::parent), net.replica(a, farm));
    assert_nothing_logged();
}

#[test]
fn a_stand_in_parent_goes_when_it_is_no_longer_needed() {
    let (mut net, a) = one_viewer();
    let before = entity_count(net.client(a));
    let farm = net.server().spawn(at(60.0)).id();
    let [hen, fox] = [1.0, 2.0].map(|x| net.spawn((mover(x), ChildOf(farm))));
    net.settle();
    net.server().entity_mut(hen).remove::<ChildOf>();
    net.server().despawn(fox);
    assert_eq!(shown(&mut net, a, hen).x, 1.0);
    assert_eq!(entity_count(net.client(a)), before + 1);

    net.server().entity_mut(hen).insert(ChildOf(farm));
    net.settle();
    net.client(a).commands().disconnect();
    net.step();
    assert_eq!(entity_count(net.client(a)), before);
}

#[test]
fn an_entity_on_a_plain_socket_follows_the_networked_ancestor_above_it_for_free() {
    let (mut net, a) = one_viewer();
    let tank = net.spawn(mover(10.0));
    let socket = net.server().spawn((at(1.0), ChildOf(tank))).id();
    let gun = net.spawn((mover(0.5), ChildOf(socket)));
    assert_eq!(shown(&mut net, a, gun).x, 11.5);
    net.edit::<Transform>(tank).translation.x = 20.0;
    for _ in 0..20 {
        net.step();
        let [tank, gun] = [tank, gun]
            .map(|entity| net.seen::<GlobalTransform>(a, entity).unwrap().translation().x);
        assert!((gun - tank - 1.5).abs() < 1e-4, "{gun} beside {tank}");
    }
    assert_eq!(shown(&mut net, a, gun).x, 21.5);
}

#[test]
fn ancestors_that_add_up_to_a_shear_place_an_entity_exactly() {
    let (mut net, a) = one_viewer();
    let outer = at(5.0).with_scale(vec3(3.0, 1.0, 1.0));
    let inner = at(1.0).with_rotation(Quat::from_rotation_z(0.7));
    let stretched = net.server().spawn(outer).id();
    let turned = net.server().spawn((inner, ChildOf(stretched))).id();
    let lamp = net.spawn((mover(2.0), ChildOf(turned)));
    let truth = outer.transform_point(inner.transform_point(Vec3::X * 2.0));
    assert!(shown(&mut net, a, lamp).abs_diff_eq(truth, 1e-4));
}

#[test]
fn a_parent_that_the_client_gives_replaces_the_stand_in() {
    let (mut net, a) = one_viewer();
    let farm = net.server().spawn(at(60.0)).id();
    let hen = net.spawn((mover(2.0), ChildOf(farm)));
    net.settle();
    let own_farm = net.client(a).spawn(at(60.0)).id();
    let before = entity_count(net.client(a));
    net.on_replica(a, hen, |hen| _ = hen.insert(ChildOf(own_farm)));
    net.edit::<Transform>(farm).translation.y = 1.0;
    net.run_for(secs(3));
    assert_eq!(net.seen(a, hen), Some(&ChildOf(own_farm)));
    assert_eq!(entity_count(net.client(a)), before - 1);

    net.on_replica(a, hen, |hen| _ = hen.remove::<ChildOf>());
    assert_eq!(shown(&mut net, a, hen), vec3(62.0, 1.0, 0.0));
}

#[test]
fn an_owned_entity_is_in_its_place_under_a_parent_that_its_owner_may_not_see() {
    let (mut net, a) = one_viewer();
    let hidden = HiddenFrom(vec![net.client_entity(a)]);
    let truck = net.spawn((mover(300.0), hidden));
    let stowaway = net.spawn_for(a, (mover(2.0), ChildOf(truck)));
    assert_eq!(shown(&mut net, a, stowaway).x, 302.0);
    assert_eq!(net.replica(a, truck), None);
    net.edit::<Transform>(truck).translation.x = 310.0;
    assert_eq!(shown(&mut net, a, stowaway).x, 312.0);
    net.server().entity_mut(truck).remove::<HiddenFrom>();
    assert_eq!(shown(&mut net, a, stowaway).x, 312.0);
    assert_eq!(net.seen::<ChildOf>(a, stowaway).map(ChildOf::parent), net.replica(a, truck));
}

#[test]
fn a_level_object_keeps_the_clients_parent_until_the_server_moves_it_out() {
    let (mut net, a) = one_viewer();
    let load = |world: &mut World| {
        let hall = world.spawn(at(70.0)).id();
        [hall, world.spawn((LevelKey::new("vase"), mover(1.0), ChildOf(hall))).id()]
    };
    let [_, vase] = load(net.server());
    let [own_hall, _] = load(net.client(a));
    assert_eq!(shown(&mut net, a, vase).x, 71.0);
    assert_eq!(net.seen(a, vase), Some(&ChildOf(own_hall)));

    net.server().entity_mut(vase).remove::<ChildOf>();
    assert_eq!(shown(&mut net, a, vase).x, 1.0);
    let late = add_viewer(&mut net, |app| {
        base(app);
        load(app.world_mut());
    });
    assert_eq!(shown(&mut net, late, vase).x, 1.0);
}

#[test]
fn a_player_sees_what_its_entities_stand_on_from_any_distance() {
    let on_a_grid = game(|app| {
        app.add_plugins(NetSyncPlugin::default().with_interest_grid(InterestGrid::xz(10.0)))
    });
    let mut net = TestNet::new(on_a_grid);
    let a = add_viewer(&mut net, on_a_grid);
    let train = net.spawn(mover(2000.0));
    let guard = net.spawn((mover(203.0), ChildOf(train)));
    let passenger = net.spawn_for(a, (mover(200.0), Viewpoint::new(15.0), ChildOf(train)));
    assert_eq!(shown(&mut net, a, passenger).x, 2200.0);
    assert_eq!(shown(&mut net, a, guard).x, 2203.0);

    net.server().entity_mut(passenger).remove::<ChildOf>().insert(at(2200.0));
    assert_eq!(shown(&mut net, a, passenger).x, 2200.0);
    assert_eq!(net.replica(a, train), None);
}

#[test]
fn an_entity_that_changes_plain_parents_in_place_never_seems_to_move() {
    let (mut net, a) = one_viewer();
    let [barn, pen] = [50.0, 100.0].map(|x| net.server().spawn(at(x)).id());
    let hen = net.spawn(mover(101.0));
    for (parent, x) in [(Some(barn), 51.0), (Some(pen), 1.0), (None, 101.0)] {
        net.run_for(secs(1));
        let mut found = net.server().entity_mut(hen);
        found.remove::<ChildOf>().insert(at(x));
        if let Some(parent) = parent {
            found.insert(ChildOf(parent));
        }
        for _ in 0..20 {
            net.step();
            assert_eq!(net.seen::<GlobalTransform>(a, hen).unwrap().translation().x, 101.0);
        }
    }
}

#[test]
fn a_networked_ancestor_without_sync_transform_has_its_place_unless_the_client_gives_it_one() {
    let (mut net, a) = one_viewer();
    let island = net.spawn(at(400.0));
    let farm = net.spawn((at(60.0), ChildOf(island)));
    let hen = net.spawn((mover(2.0), ChildOf(farm)));
    assert_eq!(shown(&mut net, a, hen).x, 462.0);
    net.edit::<Transform>(island).translation.x = 100.0;
    assert_eq!(shown(&mut net, a, hen).x, 162.0);

    net.edit_on::<Transform>(a, island).translation.x = 7.0;
    net.edit::<Transform>(island).translation.x = 0.0;
    assert_eq!(shown(&mut net, a, hen).x, 69.0);

    // With nothing synced below it, its moves cost nothing.
    net.server().despawn(hen);
    net.edit::<Transform>(island).translation.x = 1.0;
    net.settle();
    let before = net.bytes_received(a);
    net.edit::<Transform>(island).translation.x = 2.0;
    net.settle();
    assert_eq!(net.bytes_received(a), before);
}

#[test]
fn a_level_object_leaves_the_clients_parent_if_the_server_has_it_elsewhere() {
    let (mut net, a) = one_viewer();
    let hall = net.client(a).spawn(at(70.0)).id();
    for key in ["saved", "carted"] {
        net.client(a).spawn((LevelKey::new(key), mover(1.0), ChildOf(hall)));
    }
    let saved = net.spawn((LevelKey::new("saved"), mover(5.0)));
    let cart = net.server().spawn(at(70.0)).id();
    let carted = net.spawn((LevelKey::new("carted"), mover(1.0), ChildOf(cart)));
    assert_eq!([saved, carted].map(|vase| shown(&mut net, a, vase).x), [5.0, 71.0]);
    net.edit::<Transform>(cart).translation.x = 20.0;
    assert_eq!(shown(&mut net, a, carted).x, 21.0);
}

#[test]
fn a_replica_gets_its_place_back_when_the_client_takes_it_away() {
    let (mut net, a) = one_viewer();
    let tank = net.spawn(mover(10.0));
    let socket = net.server().spawn((at(1.0), ChildOf(tank))).id();
    let gun = net.spawn((mover(0.5), ChildOf(socket)));
    net.settle();
    net.on_replica(a, tank, |tank| _ = tank.remove::<Children>());
    net.on_replica(a, gun, |gun| _ = gun.remove::<Transform>());
    assert_eq!(shown(&mut net, a, gun).x, 11.5);
}

#[derive(ClientRpc, Serialize, Deserialize)]
#[sync(on = Shield)]
struct Burst;

/// Notes where the target of each [`Burst`] is.
#[test]
fn a_stand_in_is_put_back_though_it_was_moved_while_its_child_awaited_a_snapshot() {
    let (mut net, [a]) = serve(|app| {
        let plugin = NetSyncPlugin::default().with_max_backlog(50_000);
        base(app.add_plugins(plugin.with_bandwidth(Bandwidth::bytes_per_second(50_000))));
    });
    let blobs = Vec::from_iter((0..100).map(|_| net.spawn(Blob(vec![0; 1000]))));
    let island = net.server().spawn(at(400.0)).id();
    let hen = net.spawn((mover(2.0), ChildOf(island)));
    net.settle();
    for tick in 1..10 {
        for &blob in &blobs {
            net.edit::<Blob>(blob).0 = vec![tick; 1000];
        }
        net.step();
    }
    let has_begun = |_: &usize| {
        net.step();
        net.client(a).resource::<JoinProgress>().fraction() < 1.0
    };
    assert!((0..600).find(has_begun).is_some());

    let stand_in = net.seen::<ChildOf>(a, hen).unwrap().parent();
    net.client(a).entity_mut(stand_in).insert(at(-1.0));
    net.settle();
    assert_eq!(net.client(a).get(stand_in), Some(&at(400.0)));
}

fn bursting(app: &mut App) {
    base(app);
    app.add_client_rpc(
        |burst: FromServer<Burst>, places: TransformHelper, mut journal: ResMut<Journal>| {
            journal.note(places.compute_global_transform(burst.target()).unwrap().translation().x);
        },
    );
}

#[test]
fn a_short_lived_entity_is_in_its_place_and_only_for_those_whom_its_plain_parent_lets_see_it() {
    let (mut net, [a, b]) = serve(bursting);
    let rule = OnlyVisibleTo(vec![net.client_entity(a)]);
    let squad = net.server().spawn((at(500.0), rule)).id();
    let shell = net.spawn((Shield, mover(3.0), ChildOf(squad)));
    net.server().commands().entity(shell).send_rpc(To::All, Burst);
    net.server().commands().entity(squad).despawn();
    net.settle();
    assert_eq!(net.journal(a), ["503"]);
    assert!(net.journal(b).is_empty());
}
