//! Predicted characters on `MoveAndSlide`.

use avian3d::prelude::*;

use crate::{
    game::{self, *},
    support::*,
};

fn walk(net: &mut TestNet, player: TestClient, runner: Entity, walk: Vec2) {
    net.on(player, runner).get_mut::<Controls>().unwrap().walk = walk;
}

#[test]
fn sliding_along_walls_never_replays_in_whatever_order_they_were_spawned() {
    for is_forced in [false, true] {
        let (mut net, [player]) = join(TestNet::new(game::plugin));
        net.server().spawn_batch(yard());
        net.client(player).spawn_batch(yard().into_iter().rev());
        let runner = net.spawn((runner(Vec2::ZERO), net.owner(player)));
        net.run_for(secs(2.0));
        net.force_replays(player, is_forced);
        net.missed(player);
        let mut farthest = 0.0_f32;
        for frame in 0..900 {
            walk(&mut net, player, runner, Vec2::from_angle(frame as f32 * 0.008));
            net.step();
            farthest = farthest.max(net.place(player, runner).xz().abs().max_element());
        }
        assert!((7.5..7.61).contains(&farthest), "{farthest}");
        assert_eq!(net.missed(player), NOTHING);
        assert_eq!(logs(), NOTHING);
    }
}

#[test]
fn a_ride_on_a_platform_that_all_predict_is_never_corrected() {
    let (mut net, [player, viewer]) = join(TestNet::new(game::plugin));
    let deck =
        (Block(vec3(8.0, 0.4, 8.0)), RigidBody::Kinematic, Rideable::new(8.0), PredictedByAll);
    let deck =
        net.spawn((deck, Transform::from_xyz(0.0, 1.0, 0.0), LinearVelocity(vec3(2.0, 0.5, 0.0))));
    let runner = net.spawn((
        Runner,
        Controls::default(),
        Transform::from_xyz(0.0, 2.3, 0.0),
        net.owner(player),
    ));
    net.run_for(secs(2.0));
    net.force_replays(player, true);
    net.missed(player);
    for frame in 0..240 {
        walk(&mut net, player, runner, Vec2::from_angle(frame as f32 * 0.1));
        net.step();
        for machine in [player, viewer] {
            let height = net.drawn(machine, runner).y - net.drawn(machine, deck).y;
            assert!((height - 1.11).abs() < 0.03, "{height}");
        }
    }
    assert_eq!(net.missed(player), NOTHING);
}

#[test]
fn a_ride_on_a_platform_that_the_server_moves_keeps_the_feet_on_it() {
    let (mut net, [player]) = join(TestNet::new(game::plugin));
    let server = net.host_player();
    let deck = (Block(vec3(8.0, 0.4, 8.0)), RigidBody::Kinematic, Rideable::new(8.0));
    let deck = net.spawn((deck, Transform::from_xyz(0.0, 1.0, 0.0)));
    let runner = net.spawn((
        Runner,
        Controls::default(),
        Transform::from_xyz(0.0, 2.3, 0.0),
        net.owner(player),
    ));
    net.run_for(secs(2.0));
    net.on(server, deck).insert(LinearVelocity(vec3(2.0, 1.0, 0.0)));
    net.run_for(secs(1.0));
    net.missed(player);
    for frame in 0..240 {
        walk(&mut net, player, runner, Vec2::from_angle(frame as f32 * 0.1));
        net.step();
        let offset = net.drawn(player, runner) - net.drawn(player, deck);
        assert!((offset.y - 1.11).abs() < 0.03 && offset.xz().length() < 2.0, "{offset}");
    }
    assert_eq!(net.missed(player), NOTHING);
}

#[test]
fn a_character_is_stopped_by_another_player() {
    let (mut net, [a, b]) = join(TestNet::new(game::plugin));
    let server = net.host_player();
    let mine = net.spawn((runner(Vec2::ZERO), net.owner(a)));
    net.spawn((runner(Vec2::X * 3.0), net.owner(b)));
    net.run_for(secs(2.0));
    walk(&mut net, a, mine, Vec2::X);
    for _ in 0..60 {
        net.step();
        assert!(net.place(a, mine).x < 2.21);
    }
    assert!(net.place(a, mine).distance(net.place(server, mine)) < 0.02);
}

#[test]
fn a_childs_collider_is_where_its_body_is_when_the_rules_run() {
    #[derive(Resource, Default)]
    struct Lags(Vec<f32>);

    let measure =
        |arms: Query<(&Position, &ChildOf)>, bodies: Query<&Transform>, mut lags: ResMut<Lags>| {
            for (arm, body) in &arms {
                lags.0.push(bodies.get(body.parent()).unwrap().translation.x - arm.x);
            }
        };
    let (mut net, [player]) = join(TestNet::new(move |app: &mut App| {
        game::plugin(app);
        app.init_resource::<Lags>().add_systems(Simulate, measure.before(run));
    }));
    let body = net.spawn((Block(Vec3::ONE), RigidBody::Kinematic, LinearVelocity(Vec3::X * 9.0)));
    net.run_for(secs(1.0));
    for machine in [net.host_player(), player] {
        net.on(machine, body)
            .with_child((Collider::sphere(0.1), Transform::from_xyz(0.0, 2.0, 0.0)));
        net.run_for(secs(0.1));
        net.client(machine).resource_mut::<Lags>().0.clear();
        net.run_for(secs(0.1));
        assert_eq!(net.client(machine).resource::<Lags>().0[..5], [0.0; 5]);
    }
}

#[test]
fn a_jump_onto_a_lift_that_is_placed_for_the_eye_too_is_never_corrected() {
    #[derive(Component, NetSync)]
    #[require(RigidBody::Kinematic, Collider::cuboid(8.0, 0.4, 8.0), Rideable::new(8.0))]
    struct Lift(#[sync] Tween<f32>);

    fn place(mut lifts: Query<(&Lift, &mut Transform)>, clock: Res<NetClock>) {
        for (lift, mut transform) in &mut lifts {
            transform.translation.y = lift.0.value(&clock);
        }
    }

    let (mut net, [player]) = join(TestNet::new(|app: &mut App| {
        game::plugin(app);
        let for_the_eye = place.after(NetSyncSystems::Simulate).before(NetSyncSystems::Publish);
        app.sync_component::<Lift>()
            .add_systems(Simulate, place.before(run))
            .add_systems(PostUpdate, for_the_eye);
    }));
    let server = net.host_player();
    net.set_frame_time(Duration::from_millis(13));
    net.set_frame_time_of(player, Duration::from_millis(26));
    let mut height = Tween::new(1.0);
    height.move_to(41.0, secs(20.0), net.server().resource());
    let lift = net.spawn((Networked, Lift(height)));
    net.run_for(secs(2.0));
    let above = Transform::from_xyz(0.0, 9.0, 0.0);
    let runner = net.spawn((Runner, Controls::default(), above, net.owner(player)));
    net.run_for(secs(0.4));
    net.force_replays(player, true);
    net.missed(player);
    assert!(!net.on(server, runner).contains::<StandsOn>());
    net.run_for(secs(2.0));
    assert_eq!(net.get::<StandsOn>(server, runner).platform(), lift);
    assert_eq!(net.missed(player), NOTHING);
}

#[test]
fn a_platform_that_the_game_moves_outside_the_rules_keeps_its_pace() {
    #[derive(Component)]
    struct Pulled;

    let pull = |mut all: Query<&mut Transform, With<Pulled>>, time: Res<Time>| {
        for mut transform in &mut all {
            transform.translation.x += time.delta_secs();
        }
    };
    let (mut net, [player]) = join(TestNet::new(move |app: &mut App| {
        game::plugin(app);
        app.add_systems(Update, pull);
    }));
    net.spawn((runner(Vec2::Y * 9.0), net.owner(player)));
    net.run_for(secs(1.0));
    net.force_replays(player, true);
    let deck = || (RigidBody::Kinematic, SleepingDisabled, Rideable::new(3.0));
    let decks = [net.host_player(), player].map(|machine| {
        let world = net.client(machine);
        (
            machine,
            [
                world.spawn((deck(), Pulled)).id(),
                world.spawn((deck(), LinearVelocity(Vec3::X))).id(),
            ],
        )
    });
    net.run_for(secs(2.0));
    for (machine, decks) in decks {
        let ways =
            decks.map(|deck| net.client(machine).get::<Transform>(deck).unwrap().translation.x);
        assert!(ways.iter().all(|way| (1.9..2.3).contains(way)), "{ways:?}");
    }
}
