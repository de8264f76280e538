//! Spatial interest.

use fastrand::Rng;

use crate::support::*;

#[derive(ClientRpc, Serialize, Deserialize)]
#[sync(on = Health)]
struct Hit;

fn on_grid(grid: InterestGrid) -> impl Fn(&mut App) {
    move |app| {
        base(app);
        app.add_plugins(NetSyncPlugin::default().with_interest_grid(grid))
            .add_client_rpc(|_: FromServer<Hit>, mut journal: ResMut<Journal>| journal.note("hit"))
            .add_observer(|_: OnAdd<InScope>, mut journal: ResMut<Journal>| journal.note("in"))
            .add_observer(
                |on: OnRemove<InScope>, all: Query<&Health>, mut journal: ResMut<Journal>| {
                    journal.note(format!("out {:?}", all.get(on.entity).map(|of| of.hp).ok()))
                },
            );
    }
}

fn plane() -> impl Fn(&mut App) {
    on_grid(InterestGrid::xz(10.0))
}

fn at(x: f32) -> Transform {
    Transform::from_xyz(x, 0.0, 5.0)
}

/// Gives the client a viewpoint of radius 20.
fn stand(net: &mut TestNet, client: TestClient, x: f32) -> Entity {
    let entity = net.client_entity(client);
    net.server().entity_mut(entity).insert((Viewpoint::new(20.0), at(x)));
    entity
}

fn sees<const N: usize>(net: &mut TestNet, client: TestClient, entities: [Entity; N]) -> [bool; N] {
    net.settle();
    net.assert_in_sync();
    entities.map(|entity| net.replica(client, entity).is_some())
}

#[test]
fn a_client_sees_all_within_its_radius_and_nothing_three_cells_beyond() {
    let grids = [
        (InterestGrid::xy(10.0), vec3(1.0, 1.0, 0.0)),
        (InterestGrid::xz(10.0), vec3(1.0, 0.0, 1.0)),
        (InterestGrid::xyz(10.0), Vec3::ONE),
    ];
    for (grid, axes) in grids {
        let (mut net, [a]) = serve(on_grid(grid));
        let mut rng = Rng::with_seed(1);
        let mut random = |reach: f32| (vec3(rng.f32(), rng.f32(), rng.f32()) * 2.0 - 1.0) * reach;
        let mut all: Vec<_> =
            (0..300).map(|_| net.spawn(Transform::from_translation(random(60.0)))).collect();
        let eye = stand(&mut net, a, 0.0);
        all.push(eye);
        let mut judged = [0, 0];
        for _ in 0..60 {
            all.iter().for_each(|&entity| net.edit::<Transform>(entity).translation += random(1.5));
            net.step();
            let centre = net.edit::<Transform>(eye).translation;
            for &entity in &all[..300] {
                let distance =
                    ((net.edit::<Transform>(entity).translation - centre) * axes).length();
                let is_seen = net.replica(a, entity).is_some();
                assert!(
                    if is_seen { distance < 46.0 } else { distance > 20.0 },
                    "{is_seen} at {distance}"
                );
                judged[usize::from(is_seen)] += 1;
            }
        }
        assert!(judged[0] > 1000 && judged[1] > 1000);
    }
}

#[test]
fn what_it_owns_has_no_place_or_is_always_in_range_is_seen_from_anywhere() {
    let (mut net, [a, b]) = serve(plane());
    let named = InRangeOf(vec![net.client_entity(b)]);
    let entities = [
        net.spawn_for(a, at(900.0)),
        net.spawn(Shield),
        net.spawn((at(900.0), AlwaysInRange)),
        net.spawn((at(900.0), named)),
        net.spawn(at(0.0)),
    ];
    assert_eq!(sees(&mut net, a, entities), [true, true, true, false, false]);
    assert_eq!(sees(&mut net, b, entities), [false, true, true, true, false]);
    net.server().entity_mut(entities[2]).remove::<AlwaysInRange>();
    net.server().entity_mut(entities[4]).remove::<Transform>();
    assert_eq!(sees(&mut net, a, entities), [true, true, false, false, true]);
    net.server().entity_mut(entities[4]).insert(at(0.0));
    assert_eq!(sees(&mut net, a, [entities[4]]), [false]);
}

#[test]
fn range_counts_only_inside_the_clients_rooms() {
    let (mut net, [a]) = serve(plane());
    let room = net.server().spawn(Room::default()).id();
    let entities = [net.spawn((at(0.0), InRoom(room))), net.spawn((at(90.0), InRoom(room))), room];
    stand(&mut net, a, 0.0);
    assert_eq!(sees(&mut net, a, entities), [false; 3]);
    net.on_client(a, |client| _ = client.join_room(room));
    assert_eq!(sees(&mut net, a, entities), [true, false, true]);
}

#[test]
fn neither_an_entity_nor_a_viewpoint_flickers_on_any_border() {
    let (mut net, [a]) = serve(plane());
    let (eye, other) = (stand(&mut net, a, 0.0), net.spawn(at(0.0)));
    for (moving, resting) in [(eye, other), (other, eye)] {
        *net.edit(resting) = at(5.0);
        let mut changes = 0;
        for middle in 25..50 {
            for tick in 0..12 {
                *net.edit(moving) = at(middle as f32 + if tick % 2 == 0 { 0.6 } else { -0.6 });
                net.step();
            }
            changes += net.journal(a).len() * usize::from(middle > 25);
        }
        assert_eq!(changes, 1, "it goes out of sight once");
    }
}

#[test]
fn crossing_cells_respawns_nothing_and_sends_no_field_again() {
    let (mut net, [a]) = serve(plane());
    let owner = net.client_entity(a);
    let walker = net.spawn((at(0.0), SyncTransform::default(), Blob(vec![1; 20_000])));
    net.server().spawn((Viewpoint::new(20.0), ChildOf(walker), OwnedBy(owner)));
    net.settle();
    net.journal(a);
    let (before, mut last) = (net.bytes_received(a), 0.0);
    for tick in 1..300 {
        *net.edit(walker) = at(tick as f32 * 0.3);
        net.step();
        let step = net.seen::<Transform>(a, walker).unwrap().translation.x - last;
        assert!(tick < 30 || (0.2..0.4).contains(&step), "a step of {step} at tick {tick}");
        last += step;
    }
    assert_eq!(net.journal(a), [""; 0]);
    assert!(net.bytes_received(a) - before < 10_000);
}

#[test]
fn children_are_seen_with_their_parent_and_under_a_scene_root_where_they_are() {
    let (mut net, [a]) = serve(plane());
    stand(&mut net, a, 0.0);
    let (cart, scene) = (net.spawn(at(100.0)), net.server().spawn(at(100.0)).id());
    let entities = [
        net.spawn((at(-100.0), ChildOf(cart))),
        net.spawn((at(-100.0), ChildOf(scene))),
        net.spawn((at(0.0), ChildOf(scene))),
    ];
    assert_eq!(sees(&mut net, a, entities), [false, true, false]);
    *net.edit(cart) = at(0.0);
    *net.edit(entities[1]) = at(0.0);
    assert_eq!(sees(&mut net, a, entities), [true, false, false]);
    *net.edit(scene) = at(0.0);
    assert_eq!(sees(&mut net, a, entities), [true; 3]);
}

#[test]
fn several_viewpoints_add_up_and_one_that_dies_is_seen_dying() {
    let (mut net, [a]) = serve(plane());
    let scouts = [0.0, 500.0].map(|x| net.spawn_for(a, (Viewpoint::new(20.0), at(x), health(9))));
    let trees = [0.0, 250.0, 500.0].map(|x| net.spawn(at(x)));
    assert_eq!(sees(&mut net, a, trees), [true, false, true]);
    net.journal(a);
    net.edit::<Health>(scouts[1]).hp = 0;
    net.server().despawn(scouts[1]);
    assert_eq!(sees(&mut net, a, trees), [true, false, false]);
    assert_eq!(net.journal(a), ["out Some(0)", "out None"]);
}

#[test]
fn a_bullet_that_crosses_a_cell_as_it_hits_keeps_its_last_value_and_its_rpc() {
    let (mut net, [a]) = serve(plane());
    stand(&mut net, a, 0.0);
    let bullet = net.spawn((at(5.0), health(1)));
    net.settle();
    net.server()
        .commands()
        .entity(bullet)
        .insert((at(15.0), health(0)))
        .send_rpc(To::All, Hit)
        .despawn();
    net.settle();
    assert_eq!(net.journal(a), ["in", "hit", "out Some(0)"]);
}

#[test]
fn coming_into_range_is_no_join_and_holds_up_no_rpc() {
    let (mut net, [a]) = serve(plane());
    let crowd: Vec<_> =
        (0..300).map(|_| net.spawn((at(500.0), health(1), Blob(vec![0; 2000])))).collect();
    let eye = stand(&mut net, a, 0.0);
    net.settle();
    *net.edit(eye) = at(500.0);
    net.server().commands().entity(crowd[299]).send_rpc(To::All, Hit);
    net.run_for(millis(100));
    assert!(count::<Blob>(net.client(a)) < 150);
    assert!(net.journal(a).contains(&"hit".into()));
    assert_eq!(net.client(a).resource::<JoinProgress>().fraction(), 1.0);
    net.settle();
    net.assert_in_sync();
}

#[test]
fn what_is_out_of_range_costs_no_bytes() {
    let (mut net, [a]) = serve(plane());
    stand(&mut net, a, 0.0);
    let far = net.spawn((at(100.0), SyncTransform::default(), health(0)));
    net.settle();
    let before = net.bytes_received(a);
    for tick in 0..60 {
        net.server().entity_mut(far).insert((at(100.0 + tick as f32), health(tick)));
        net.step();
    }
    assert_eq!(net.bytes_received(a), before);
}

#[test]
fn positions_and_radii_that_make_no_sense_hang_nothing() {
    let (mut net, [a]) = serve(plane());
    let (eye, tree) = (stand(&mut net, a, 0.0), net.spawn(at(0.0)));
    for x in [f32::NAN, f32::INFINITY, f32::MAX, f32::MIN] {
        [eye, tree].into_iter().for_each(|entity| *net.edit(entity) = at(x));
        net.settle();
    }
    net.server().entity_mut(eye).insert((at(0.0), Viewpoint::new(f32::INFINITY)));
    *net.edit(tree) = at(800.0);
    assert_eq!(sees(&mut net, a, [tree]), [true]);
    assert_logged_once("a `Viewpoint` of radius inf is cut to");
}

#[test]
fn a_viewpoint_without_a_grid_is_named() {
    let (mut net, [a]) = serve(base);
    stand(&mut net, a, 0.0);
    assert_logged_once("a `Viewpoint` does nothing without `NetSyncPlugin::with_interest_grid`");
}

#[test]
fn a_flag_that_is_dropped_and_then_put_back_is_seen_where_it_is() {
    let (mut net, [a]) = serve(plane());
    stand(&mut net, a, 505.0);
    let (flag, bearer) = (net.spawn(at(505.0)), net.spawn(at(505.0)));
    assert_eq!(sees(&mut net, a, [flag]), [true]);
    net.server().entity_mut(flag).insert((ChildOf(bearer), Transform::IDENTITY));
    assert_eq!(sees(&mut net, a, [flag]), [true]);
    net.server().entity_mut(flag).remove::<ChildOf>();
    assert_eq!(sees(&mut net, a, [flag]), [false]);
    *net.edit(flag) = at(505.0);
    assert_eq!(sees(&mut net, a, [flag]), [true]);
}

#[test]
fn an_owner_whose_view_moved_and_came_back_while_it_was_away_sees_what_it_was_given() {
    let patient = |app: &mut App| {
        let plugin = NetSyncPlugin::default().with_timeout(secs(1)).with_grace_period(secs(60));
        base(app.add_plugins(plugin.with_interest_grid(InterestGrid::xz(10.0))));
    };
    let mut net = TestNet::new(patient);
    let a = net.add_app(patient);
    let config = net.client_config(a).with_reconnect();
    net.client(a).commands().connect(config);
    net.settle();
    let client = stand(&mut net, a, 5.0);
    net.settle();

    net.set_link(a, dead_link());
    net.run_for(secs(2));
    net.server().entity_mut(client).insert(at(505.0));
    let horse = net.spawn((at(505.0), OwnedBy(client)));
    net.run_for(secs(1));
    net.server().entity_mut(client).insert(at(5.0));
    net.set_link(a, Link::ideal());
    assert_eq!(sees(&mut net, a, [horse]), [true]);
}
