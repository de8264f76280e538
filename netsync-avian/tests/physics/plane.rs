//! The same in two dimensions.

use avian2d::prelude::*;

use crate::support::*;

#[derive(Component, NetSync)]
#[require(SyncBody, Collider::rectangle(30.0, 30.0))]
struct Tile;

#[derive(Resource, Default)]
struct Hit(Option<Entity>);

fn look(viewer: Single<Entity, With<Predicted>>, seen: RewindQuery2d, mut hit: ResMut<Hit>) {
    let (from, filter) = (vec2(-500.0, 10.0), SpatialQueryFilter::default());
    let ray = seen.cast_ray(*viewer, from, Dir2::X, 2000.0, true, &filter).map(|hit| hit.entity);
    let disc =
        seen.cast_shape(*viewer, &Collider::circle(1.0), from, 0.0, Dir2::X, &default(), &filter);
    hit.0 = disc.map(|hit| hit.entity).filter(|&disc| ray == Some(disc));
}

fn game(app: &mut App) {
    let physics = PhysicsPlugins::new(PostSimulate).with_length_unit(30.0);
    app.add_plugins((TransformPlugin, physics, NetPhysicsPlugin2d::default()))
        .insert_resource(Gravity(Vec2::NEG_Y * 300.0))
        .sync_component::<Tile>()
        .init_resource::<Hit>()
        .add_systems(Simulate, look)
        .add_systems(Startup, |mut commands: Commands| {
            commands.spawn((
                RigidBody::Static,
                Collider::rectangle(4000.0, 100.0),
                Transform::from_xyz(0.0, -50.0, 0.0),
            ));
        });
}

#[test]
fn each_kind_of_body_tumbles_to_the_same_rest_everywhere() {
    let (mut net, [a, b]) = join(TestNet::host(game));
    let server = net.host_player();
    let tile =
        |x| (Tile, RigidBody::Dynamic, AngularVelocity(3.0), Transform::from_xyz(x, 100.0, 7.0));
    let followed = net.spawn((tile(0.0), Rewindable));
    let predicted = net.spawn((tile(-300.0), PredictedByAll));
    let owned = net.spawn((tile(300.0), SyncTransform::from_owner(), net.owner(a)));
    net.run_for(secs(5.0));
    net.missed(a);
    net.force_replays(a, true);
    net.run_for(secs(1.0));
    assert_eq!(net.missed(a), NOTHING);
    for machine in [a, b] {
        for body in [followed, predicted] {
            assert_eq!(net.get::<Transform>(machine, body), net.get(server, body));
        }
        let place = net.get::<Transform>(machine, owned);
        assert!(
            (place.translation.y - 15.0).abs() < 0.5 && place.translation.z == 7.0,
            "{place:?}"
        );
        assert!(place.rotation.angle_between(Quat::IDENTITY) > 1.0, "{place:?}");
        let hit = net.client(machine).resource::<Hit>().0;
        assert_eq!(hit, net.replica(machine, followed));
    }
    assert_eq!(logs(), NOTHING);
}
