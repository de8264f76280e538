//! Bodies that the server simulates, and everyone else follows.

use avian3d::prelude::*;

use crate::{
    game::{self, *},
    support::*,
};

#[test]
fn a_heap_falls_asleep_where_the_server_has_it_and_then_costs_nothing() {
    for net in [TestNet::new(game::plugin), TestNet::host(game::plugin)] {
        let (mut net, [player]) = join(net);
        let server = net.host_player();
        net.set_link(player, Link::wan());
        let heap =
            [0.0, 1.0, 2.0].map(|n| net.spawn(cube(1.0, vec3(0.37 * n, 1.0 + 1.5 * n, 0.2 * n))));
        net.run_for(secs(8.0));
        let late = net.add_client();
        net.settle();

        for (cube, player) in heap.into_iter().flat_map(|cube| [(cube, player), (cube, late)]) {
            assert!(net.on(server, cube).contains::<Sleeping>());
            assert!(net.get::<SyncBody>(player, cube).is_resting());
            assert_eq!(net.get::<Transform>(player, cube), net.get(server, cube));
            assert_eq!(net.get::<Position>(player, cube), net.get(server, cube));
            assert_eq!(net.get::<RigidBody>(player, cube), RigidBody::Kinematic);
        }
        net.server().init_resource::<NetProfile>();
        net.run_for(secs(3.0));
        let usages = &net.server().resource::<NetProfile>().usages;
        assert!(
            usages.iter().all(|usage| !usage.name.contains("Sync") || usage.sent.bytes == 0.0),
            "{usages:?}"
        );
        net.assert_in_sync();
        assert_eq!(logs(), NOTHING);
    }
}

#[test]
fn a_throw_with_its_velocity_is_shown_on_its_arc() {
    let worst_error = |has_velocity: bool| {
        let (mut net, [player]) = join(TestNet::new(game::plugin));
        let server = net.host_player();
        let sync = SyncTransform::default().with_interval(secs(0.2)).with_precision(0.001);
        let stone = net.spawn((cube(0.2, Vec3::Y), sync, LinearVelocity(vec3(10.0, 20.0, 0.0))));
        if has_velocity {
            net.on(server, stone).insert(SyncVelocity::default());
        }
        net.run_for(secs(2.0));
        let errors = (0..90).map(|_| {
            net.step();
            let shown = net.drawn(player, stone);
            let time = shown.x / 10.0;
            (shown.y - (1.0 + 20.0 * time - 9.81 / 2.0 * time * time)).abs()
        });
        // The integrator is a constant part of a step off the formula.
        let (least, most) = errors
            .fold((f32::MAX, 0.0), |(least, most), error| (error.min(least), error.max(most)));
        most - least
    };
    let (straight, curved) = (worst_error(false), worst_error(true));
    assert!(straight > 0.045 && curved < 0.025, "{straight} and {curved}");
}

#[test]
fn a_spectator_has_each_body_as_a_collider_that_pushes_its_own_debris() {
    let (mut net, [player]) = join(TestNet::new(game::plugin));
    let debris = (RigidBody::Dynamic, Collider::sphere(0.2), Transform::from_xyz(3.0, 1.0, 0.0));
    let debris = net.client(player).spawn(debris).id();
    let sledge = (Block(Vec3::ONE), RigidBody::Kinematic, Transform::from_xyz(0.0, 0.5, 0.0));
    let sledge = net.spawn((sledge, LinearVelocity(Vec3::X * 2.0)));
    net.run_for(secs(3.0));

    let shown = net.place(player, sledge);
    let cast = move |spatial: SpatialQuery| {
        spatial.cast_ray(shown.with_y(5.0), Dir3::NEG_Y, 9.0, true, &default())
    };
    let hit = bevy::ecs::system::RunSystemOnce::run_system_once(net.client(player), cast).unwrap();
    assert_eq!(hit.map(|hit| hit.entity), net.replica(player, sledge));
    assert!(net.client(player).get::<Transform>(debris).unwrap().translation.x > shown.x + 0.6);
    assert_eq!(logs(), NOTHING);
}

#[test]
fn the_server_may_move_a_sleeping_body_by_any_of_its_components() {
    let writes: [fn(&mut EntityWorldMut); 4] = [
        |body| body.get_mut::<Transform>().unwrap().translation = vec3(3.0, 2.0, 0.0),
        |body| body.get_mut::<Position>().unwrap().0 = vec3(3.0, 2.0, 0.0),
        |body| body.get_mut::<LinearVelocity>().unwrap().0 = vec3(3.0, 4.0, 0.0),
        |body| body.get_mut::<SyncVelocity>().unwrap().linear = vec3(3.0, 4.0, 0.0),
    ];
    let (mut net, [player]) = join(TestNet::host(game::plugin));
    let server = net.host_player();
    net.set_frame_time(secs(1.0) / 144);
    for write in writes {
        let body = net.spawn((cube(1.0, Vec3::Y * 0.5), SyncVelocity::default()));
        net.run_for(secs(1.0));
        write(&mut net.on(server, body));
        net.run_for(secs(4.0));
        let rest = net.place(player, body);
        assert!(rest.x > 2.5 && rest.y < 0.51, "{rest}");
        assert_eq!(rest, net.place(server, body));
        net.server().despawn(body);
    }
}

#[test]
fn clients_follow_a_change_of_kind_and_the_loss_of_the_body() {
    let (mut net, [player]) = join(TestNet::new(game::plugin));
    let server = net.host_player();
    let body = net.spawn((cube(1.0, Vec3::Y * 5.0), PredictedByAll));
    for kind in [
        Some(RigidBody::Static),
        Some(RigidBody::Dynamic),
        Some(RigidBody::Kinematic),
        None,
        Some(RigidBody::Dynamic),
    ] {
        match kind {
            Some(kind) => _ = net.on(server, body).insert(kind),
            None => _ = net.on(server, body).remove::<RigidBody>(),
        }
        net.on(server, body).get_mut::<Transform>().unwrap().translation.x += 5.0;
        net.run_for(secs(0.5));
        assert_eq!(net.on(player, body).get::<RigidBody>(), kind.as_ref());
    }
}

#[test]
fn a_body_keeps_its_speed_when_it_gets_a_sync_velocity_and_takes_writes_to_both_poses() {
    let (mut net, []) = join(TestNet::new(game::plugin));
    let server = net.host_player();
    let body = net.spawn((Block(Vec3::ONE), RigidBody::Kinematic, LinearVelocity(Vec3::X)));
    net.run_for(secs(0.5));
    let turned = Quat::from_rotation_y(1.0);
    net.on(server, body).insert((SyncVelocity::default(), Rotation(turned)));
    net.on(server, body).get_mut::<Transform>().unwrap().translation.y = 5.0;
    net.run_for(secs(0.5));
    let place = net.get::<Transform>(server, body);
    assert!(place.translation.distance(vec3(1.0, 5.0, 0.0)) < 0.05, "{place:?}");
    assert!(place.rotation.angle_between(turned) < 0.01, "{place:?}");
}

#[test]
fn a_body_that_is_picked_up_in_its_sleep_rests_no_more() {
    let (mut net, [player]) = join(TestNet::new(game::plugin));
    let body = net.spawn(cube(1.0, Vec3::Y * 0.5));
    net.run_for(secs(2.0));
    net.server().entity_mut(body).remove::<RigidBody>();
    net.settle();
    assert!(!net.get::<SyncBody>(player, body).is_resting());
}
