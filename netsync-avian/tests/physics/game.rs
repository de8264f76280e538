//! A small game with a floor, boxes, a ball and runners. The benchmark plays it too.

use avian3d::prelude::*;
use bevy::prelude::*;
use netsync::prelude::*;
use netsync_avian::{NetPhysicsPlugin3d, SyncBody};

pub(crate) const RUN_SPEED: f32 = 5.0;
const BALL_LAYER: LayerMask = LayerMask(0b10);

/// A box with these sides.
#[derive(Component, NetSync)]
#[require(SyncBody)]
pub(crate) struct Block(#[sync] pub(crate) Vec3);

#[derive(Component, NetSync)]
#[require(SyncBody, Collider::sphere(0.5), LinearDamping(0.5), AngularDamping(1.5))]
#[require(CollisionLayers::new(BALL_LAYER, LayerMask::ALL))]
pub(crate) struct Ball;

/// It is 1.8 m tall, with its origin in the middle.
#[derive(Component, NetSync)]
#[require(SyncBody, RigidBody::Kinematic, CustomPositionIntegration, Collider::capsule(0.4, 1.0))]
pub(crate) struct Runner;

#[derive(Component, NetSync, Default)]
#[sync(input)]
pub(crate) struct Controls {
    #[sync(precision = 0.01)]
    pub(crate) walk: Vec2,
}

pub(crate) fn cube(side: f32, at: Vec3) -> impl Bundle {
    (Block(Vec3::splat(side)), RigidBody::Dynamic, Transform::from_translation(at))
}

pub(crate) fn ball(at: Vec3) -> impl Bundle {
    (Ball, RigidBody::Dynamic, Transform::from_translation(at))
}

pub(crate) fn runner(at: Vec2) -> impl Bundle {
    (Runner, Controls::default(), Transform::from_xyz(at.x, 0.92, at.y))
}

/// A part of the level, which each machine spawns for itself.
pub(crate) fn wall(size: Vec3, place: Transform) -> (RigidBody, Collider, Transform) {
    (RigidBody::Static, Collider::from(Cuboid::from_size(size)), place)
}

/// The walls of a yard of 16 m, with a slanted one across a corner.
pub(crate) fn yard() -> Vec<(RigidBody, Collider, Transform)> {
    let sides = [(0.0, 8.5), (0.25, 8.5), (0.5, 8.5), (0.75, 8.5), (0.1, 8.0)];
    let side = |(turn, distance): (f32, f32)| {
        let rotation = Quat::from_rotation_y(turn * std::f32::consts::TAU);
        let place = Transform::from_translation(rotation * vec3(0.0, 2.0, distance));
        wall(vec3(18.0, 4.0, 1.0), place.with_rotation(rotation))
    };
    sides.map(side).into()
}

pub(crate) fn plugin(app: &mut App) {
    app.add_plugins((
        TransformPlugin,
        PhysicsPlugins::new(PostSimulate),
        NetPhysicsPlugin3d::default(),
    ));
    rules(app);
}

pub(crate) fn rules(app: &mut App) {
    app.sync_component::<Block>()
        .sync_component::<Ball>()
        .sync_component::<Runner>()
        .sync_component::<Controls>()
        .add_observer(give_collider)
        .add_systems(Startup, lay_floor)
        .add_systems(Simulate, run);
}

fn lay_floor(mut commands: Commands) {
    commands.spawn(wall(vec3(400.0, 2.0, 400.0), Transform::from_xyz(0.0, -1.0, 0.0)));
}

fn give_collider(added: On<Add, Block>, blocks: Query<&Block>, mut commands: Commands) {
    if let Ok(&Block(size)) = blocks.get(added.entity) {
        commands.entity(added.entity).insert(Collider::from(Cuboid::from_size(size)));
    }
}

/// The ball doesn't stop a runner, so physics pushes it away.
pub(crate) fn run(
    mut runners: Query<(Entity, &Controls, &Collider, &mut Transform, &mut LinearVelocity)>,
    platforms: Query<(), With<Rideable>>,
    mover: MoveAndSlide,
    time: Res<Time>,
    mut commands: Commands,
) {
    for (runner, controls, shape, mut transform, mut velocity) in &mut runners {
        let solid = SpatialQueryFilter::from_mask(!BALL_LAYER).with_excluded_entities([runner]);
        let walk = controls.walk.clamp_length_max(1.0) * RUN_SPEED;
        let wanted = vec3(walk.x, velocity.y - 10.0 * time.delta_secs(), walk.y);
        let (here, upright) = (transform.translation, Quat::IDENTITY);
        let accept = |_: MoveAndSlideHitData| MoveAndSlideHitResponse::Accept;
        let moved = mover.move_and_slide(
            shape,
            here,
            upright,
            wanted,
            time.delta(),
            &default(),
            &solid,
            accept,
        );
        (transform.translation, velocity.0) = (moved.position, moved.projected_velocity);

        let ground = mover.spatial_query.cast_ray(moved.position, Dir3::NEG_Y, 1.1, true, &solid);
        match ground.filter(|ground| platforms.contains(ground.entity)) {
            Some(ground) => commands.entity(runner).insert(StandsOn::new(ground.entity)),
            None => commands.entity(runner).remove::<StandsOn>(),
        };
    }
}
