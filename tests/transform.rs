//! The ready-made `SyncTransform`.

use crate::{interpolation::STEP, support::*};

#[test]
fn a_transform_arrives_to_its_precision_with_its_scale_exact() {
    let (mut net, [a]) = serve(base);
    let pose = Transform::from_xyz(1.2345, -20.0, 3.0)
        .with_rotation(Quat::from_rotation_z(1.0))
        .with_scale(Vec3::splat(0.001));
    let settings = [
        SyncTransform::default(),
        SyncTransform::default().with_precision(0.5).with_rotation_precision(0.3),
    ];
    let [fine, coarse] = settings.map(|sync| net.spawn((sync, Transform::IDENTITY)));
    net.settle();
    assert_eq!(net.seen(a, fine), Some(&Transform::IDENTITY));
    for (entity, x, error) in [(fine, 1.23, 0.0..0.003), (coarse, 1.0, 0.01..0.15)] {
        *net.edit(entity) = pose;
        net.settle();
        let seen = *net.seen::<Transform>(a, entity).unwrap();
        assert_eq!((seen.translation, seen.scale), (vec3(x, -20.0, 3.0), pose.scale));
        assert!(error.contains(&(2.0 * (seen.rotation * pose.rotation.inverse()).xyz().length())));
    }
    net.server().entity_mut(fine).remove::<SyncTransform>();
    net.settle();
    net.assert_in_sync();
}

#[test]
fn its_interval_sets_the_cost() {
    let cost = |sync: SyncTransform| {
        let (mut net, [a]) = serve(base);
        let entity = net.spawn(sync);
        for _ in 0..300 {
            net.edit::<Transform>(entity).translation.x += 0.1;
            net.step();
        }
        net.bytes_received(a) as f64
    };
    let ratio =
        cost(SyncTransform::default()) / cost(SyncTransform::default().with_interval(millis(500)));
    assert!((3.5..5.5).contains(&ratio), "{ratio}");
}

#[test]
fn everyone_gets_the_shown_velocity_and_a_teleport_is_none() {
    let (mut net, [host, owner]) = host_and_guest(base);
    let watcher = net.add_client();
    net.set_frame_time(FRAME_60);
    let avatar = net.spawn_for(owner, SyncTransform::from_owner());
    net.run_for(secs(2));
    let velocities = |net: &mut TestNet| {
        [host, owner, watcher]
            .map(|player| net.seen::<SyncTransform>(player, avatar).unwrap().clone())
    };
    for _ in 0..120 {
        let mut transform = net.edit_on::<Transform>(owner, avatar);
        transform.translation.z += STEP;
        transform.rotate_y(2.0 / 60.0);
        net.step();
    }
    for sync in velocities(&mut net) {
        assert!(
            sync.velocity().distance(Vec3::Z * 3.0) < 0.3
                && sync.angular_velocity().distance(Vec3::Y * 2.0) < 0.2,
            "{sync:?}"
        );
    }

    net.settle();
    net.server().commands().entity(avatar).teleport(Transform::from_xyz(100.0, 0.0, 0.0));
    for _ in 0..60 {
        net.step();
        assert_eq!(velocities(&mut net).map(|sync| sync.velocity()), [Vec3::ZERO; 3]);
    }
    net.assert_in_sync();
}

#[test]
fn a_validator_stops_impossible_speeds_and_lets_honest_ones_through_jitter() {
    let (mut net, [a]) = serve(game(|app| {
        app.add_transform_validator(|write: OwnerWrite<Transform>, mut journal: ResMut<Journal>| {
            if write.old.translation.distance(write.new.translation)
                <= 3.3 * write.elapsed.as_secs_f32() + 0.02
            {
                return Verdict::Accept;
            }
            journal.note("too fast");
            Verdict::Refuse
        })
    }));
    net.set_frame_time(FRAME_60);
    net.set_link(a, Link::wan().with_jitter(millis(150)).with_loss(0.1));
    let avatar = net.spawn_for(a, SyncTransform::from_owner());
    net.run_for(secs(10));
    for frame in 0..600 {
        net.edit_on::<Transform>(a, avatar).translation.x +=
            if frame % 100 < 60 { STEP } else { 0.0 };
        net.step();
    }
    net.settle();
    assert!(take_journal(net.server()).is_empty());

    net.edit_on::<Transform>(a, avatar).translation.x += 1000.0;
    net.settle();
    assert!(!take_journal(net.server()).is_empty());
    assert_eq!(net.seen::<Transform>(a, avatar).unwrap().translation.x, 18.0);
}

#[test]
fn the_server_decides_at_run_time_whether_the_owner_writes() {
    let (mut net, [a]) = serve(base);
    let car = net.spawn_for(a, SyncTransform::default());
    for (sync, x, accepted) in [
        (SyncTransform::default(), 1.0, 0.0),
        (SyncTransform::from_owner(), 2.0, 2.0),
        (SyncTransform::default(), 3.0, 2.0),
    ] {
        net.server().entity_mut(car).insert(sync);
        net.settle();
        net.edit_on::<Transform>(a, car).translation.x = x;
        net.settle();
        assert_eq!(net.edit::<Transform>(car).translation.x, accepted);
    }
}

#[test]
fn a_host_draws_a_remote_owner_smoothly_through_its_global_transform() {
    let (mut net, [_, guest]) = host_and_guest(game(|app| app.add_plugins(TransformPlugin)));
    net.set_frame_time(FRAME_60);
    let avatar = net.spawn_for(guest, SyncTransform::from_owner());
    net.run_for(secs(2));
    let mut drawn = Vec::new();
    for _ in 0..120 {
        net.edit_on::<Transform>(guest, avatar).translation.x += STEP;
        net.step();
        drawn.push(net.edit::<GlobalTransform>(avatar).translation().x);
    }
    assert!(
        drawn[60..].windows(2).all(|pair| (pair[1] - pair[0] - STEP).abs() < 0.25 * STEP),
        "{drawn:?}"
    );
    net.settle();
    assert_eq!(net.edit::<GlobalTransform>(avatar).translation().x, 6.0);
}
