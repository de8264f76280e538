//! Set-ups that can't work are set right, or fail at start-up with the fix.

use avian3d::physics_transform::PhysicsTransformConfig;
use avian3d::prelude::*;

use crate::{
    game::{self, *},
    support::*,
};

#[test]
#[should_panic(expected = "add avian as `PhysicsPlugins::new(PostSimulate)`")]
fn physics_in_a_fixed_schedule_fails_at_start_up() {
    TestNet::new(|app: &mut App| {
        _ = app.add_plugins((PhysicsPlugins::default(), NetPhysicsPlugin3d::default()))
    });
}

#[test]
#[should_panic(expected = "add avian as `PhysicsPlugins::new(PostSimulate)`")]
fn no_physics_fails_at_start_up() {
    TestNet::new(|app: &mut App| _ = app.add_plugins(NetPhysicsPlugin3d::default()));
}

#[test]
fn avians_own_smoothing_and_a_cut_off_transform_are_set_right() {
    let (mut net, [player]) = join(TestNet::host(|app: &mut App| {
        let physics =
            PhysicsPlugins::new(Simulate).set(PhysicsInterpolationPlugin::interpolate_all());
        app.add_plugins((TransformPlugin, NetPhysicsPlugin3d::default(), physics, game::rules));
        app.insert_resource(PhysicsTransformConfig { position_to_transform: false, ..default() });
    }));
    net.set_frame_time(secs(1.0) / 144);
    let host = net.host_player();
    let sledge = (Block(Vec3::ONE), RigidBody::Kinematic, LinearVelocity(Vec3::X * 6.0));
    let sledge =
        net.spawn((sledge, TransformExtrapolation, SyncTransform::default().with_precision(0.001)));
    net.run_for(secs(3.0));
    for machine in [host, player] {
        assert!(!net.on(machine, sledge).contains::<TranslationInterpolation>());
        for _ in 0..50 {
            let before = net.drawn(machine, sledge);
            net.step();
            let speed = (net.drawn(machine, sledge) - before).x * 144.0;
            assert!((5.4..6.6).contains(&speed), "{speed}");
        }
    }
}

#[test]
fn a_body_that_every_machine_would_simulate_is_left_to_the_server() {
    #[derive(Component, NetSync)]
    #[require(RigidBody::Dynamic, Collider::sphere(0.5))]
    struct Stone;

    let (mut net, [player]) = join(TestNet::new(|app: &mut App| {
        game::plugin(app);
        app.sync_component::<Stone>();
    }));
    let server = net.host_player();
    let synced =
        net.spawn((Networked, Stone, SyncTransform::default(), Transform::from_xyz(5.0, 2.0, 0.0)));
    let unsynced = net.spawn((Networked, Stone));
    net.run_for(secs(4.0));
    assert_eq!(net.place(player, synced), net.place(server, synced));
    assert_eq!(
        [synced, unsynced].map(|stone| net.get::<RigidBody>(player, stone)),
        [RigidBody::Kinematic; 2]
    );
    assert!(!net.on(player, unsynced).contains::<SyncTransform>());
}

#[test]
fn a_client_without_the_collider_doesnt_drop_the_body_through_the_floor() {
    let (mut net, [player]) = join(TestNet::new(game::plugin));
    let server = net.host_player();
    let body = (RigidBody::Dynamic, Collider::sphere(0.5), Transform::from_xyz(0.0, 3.0, 0.0));
    let body = net.spawn((body, SyncTransform::from_owner(), net.owner(player)));
    net.run_for(secs(2.0));
    assert_eq!(net.place(server, body).y, 3.0);
    assert!(logs().iter().any(|line| line.contains("has no `Collider` on this client")));

    net.on(player, body).insert(Collider::sphere(0.5));
    net.run_for(secs(2.0));
    assert!((net.place(server, body).y - 0.5).abs() < 0.02);
}

#[test]
fn a_networked_collider_whose_place_is_not_sent_is_reported() {
    let (mut net, []) = join(TestNet::new(game::plugin));
    net.spawn((LevelKey::new("pillar"), wall(Vec3::ONE, Transform::from_xyz(9.0, 0.0, 0.0))));
    net.spawn((Networked, wall(Vec3::ONE, Transform::IDENTITY)));
    net.step();
    assert_eq!(logs(), NOTHING);
    net.spawn((Networked, wall(Vec3::ONE, Transform::from_xyz(5.0, 0.0, 0.0))));
    net.step();
    assert!(logs()[0].contains("its place is not sent"));
}

#[test]
#[should_panic(expected = "`SyncBody` needs `NetPhysicsPlugin3d`")]
fn a_body_without_the_plugin_fails_with_the_fix() {
    TestNet::new(|_: &mut App| {}).server().spawn(SyncBody::default());
}
