//! Casts against what a shooter saw.

use avian3d::prelude::*;

use crate::{
    game::{self, *},
    support::*,
};

/// Where the player aims a ray and a ball from 10 m up, once.
#[derive(Component, NetSync, Default)]
#[sync(input)]
struct Trigger(#[sync(once)] Option<Vec2>);

/// The height at which the ray and the ball have hit something in each shot.
#[derive(Resource, Default)]
struct Hits(Vec<[i32; 2]>);

fn shoot(triggers: Query<(Entity, &Trigger)>, seen: RewindQuery3d, mut hits: ResMut<Hits>) {
    for (shooter, trigger) in &triggers {
        let Some(spot) = trigger.0 else { continue };
        let (from, filter) = (vec3(spot.x, 10.0, spot.y), SpatialQueryFilter::default());
        let ray = seen.cast_ray(shooter, from, Dir3::NEG_Y, 20.0, true, &filter).unwrap();
        let ball = Collider::sphere(0.05);
        let ball = seen
            .cast_shape(shooter, &ball, from, Quat::IDENTITY, Dir3::NEG_Y, &default(), &filter)
            .unwrap();
        assert!(ball.normal1.y > 0.9 && ball.point1.distance(ball.point2) < 0.05, "{ball:?}");
        hits.0.push([10.0 - ray.distance, ball.point1.y].map(|height| height.round() as i32));
    }
}

#[test]
fn a_cast_hits_a_target_and_its_child_where_the_shooter_drew_them() {
    let (mut net, [player]) = join(TestNet::host(|app: &mut App| {
        game::plugin(app);
        app.sync_component::<Trigger>()
            .init_resource::<Hits>()
            .add_systems(Simulate, shoot.after(run));
    }));
    let server = net.host_player();
    let body =
        |z| (Block(vec3(0.6, 2.0, 0.6)), RigidBody::Kinematic, Transform::from_xyz(0.0, 1.0, z));
    let target = net.spawn((body(0.0), Rewindable, LinearVelocity(Vec3::X * 12.0)));
    let shooter = net.spawn((body(-5.0), Rewindable, Trigger::default(), net.owner(player)));
    let own_other = net.spawn((body(-7.0), Rewindable, Predicted, net.owner(player)));
    net.run_for(secs(3.0));
    for machine in [server, player] {
        net.on(machine, target)
            .with_child((Collider::cuboid(0.6, 2.0, 0.6), Transform::from_xyz(0.0, 2.0, 2.0)));
    }
    net.run_for(secs(0.5));

    let shots = [
        (target, Vec2::ZERO, 2),
        (target, Vec2::Y * 2.0, 4),
        (target, Vec2::X * 3.0, 0),
        (shooter, Vec2::ZERO, 0),
        (own_other, Vec2::ZERO, 2),
    ];
    for (mark, offset, height) in shots {
        // The target is drawn 0.2 m further on in the frame of the shot.
        let lead = if mark == target { Vec2::X * 0.2 } else { Vec2::ZERO };
        let spot = net.drawn(player, mark).xz() + lead + offset;
        net.on(player, shooter).get_mut::<Trigger>().unwrap().0 = Some(spot);
        net.run_for(secs(0.5));
        for machine in [player, server] {
            let hits = std::mem::take(&mut net.client(machine).resource_mut::<Hits>().0);
            assert_eq!(hits, [[height; 2]], "{offset} on {machine:?}");
        }
    }
}
