//! The shape of the arena. Each machine builds its own, so none of it is sent.

use avian3d::prelude::*;
use bevy::prelude::*;

use crate::protocol::Team;

/// Half the length and half the width of the field. The goals lie beyond its ends.
pub(crate) const FIELD: Vec2 = vec2(16.0, 10.0);
pub(crate) const GOAL_HALF_WIDTH: f32 = 3.0;
const GOAL_DEPTH: f32 = 2.5;

pub(crate) const BALL_RADIUS: f32 = 0.6;
pub(crate) const KICK_OFF: Transform = Transform::from_xyz(0.0, 2.0, 0.0);
pub(crate) const CRATE: Cuboid = Cuboid::from_length(1.0);

pub(crate) const LIFT: Cuboid = Cuboid::new(3.0, 0.3, 3.0);
pub(crate) const BALCONY_HEIGHT: f32 = 3.0;
/// At the bottom, the top of the lift is just below the floor.
pub(crate) const LIFT_BOTTOM: Vec3 = vec3(0.0, -0.17, -8.5);

/// How high above its feet a player holds its weapons.
pub(crate) const CHEST: Vec3 = vec3(0.0, 1.1, 0.0);

/// A player's origin is between its feet.
pub(crate) fn player_shape() -> Collider {
    Collider::capsule_endpoints(0.4, Vec3::Y * 0.4, Vec3::Y * 1.4)
}

#[derive(PhysicsLayer, Clone, Copy, Default)]
pub(crate) enum Layer {
    #[default]
    Level,
    /// Keeps things in the arena, but lets the eye through.
    Fence,
    Player,
    Ball,
    Crate,
}

impl Layer {
    pub(crate) fn layers(self) -> CollisionLayers {
        CollisionLayers::new(self, LayerMask::ALL)
    }
}

/// A visible part of the level.
#[derive(Component)]
#[cfg_attr(not(feature = "window"), expect(dead_code, reason = "only a window reads it"))]
pub(crate) struct Block {
    pub(crate) size: Vec3,
    pub(crate) paint: Paint,
}

#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "window"), expect(dead_code, reason = "only a window reads it"))]
pub(crate) enum Paint {
    Grass,
    Stone,
    Goal(Team),
}

pub(crate) fn plugin(app: &mut App) {
    app.insert_resource(Gravity(Vec3::NEG_Y * 18.0)).add_systems(Startup, build);
}

fn build(mut commands: Commands) {
    let mut block = |from: Vec3, to: Vec3, paint: Option<Paint>| {
        let size = (to - from).abs();
        let place = Transform::from_translation(from.midpoint(to));
        let mut block =
            commands.spawn((RigidBody::Static, Collider::from(Cuboid::from_size(size)), place));
        match paint {
            Some(paint) => block.insert(Block { size, paint }),
            None => block.insert(Layer::Fence.layers()),
        };
    };
    let (end, side, back, mouth) = (FIELD.x, FIELD.y, FIELD.x + GOAL_DEPTH, GOAL_HALF_WIDTH);
    let outer = vec3(back + 1.0, 14.0, side + 1.0);
    block(-outer.with_y(2.0), outer.with_y(0.0), Some(Paint::Grass));
    block(-outer.with_y(-12.0), outer, None);

    // A wall is low, with a fence on top.
    let mut wall = |from: Vec2, to: Vec2, paint: Paint| {
        block(vec3(from.x, 0.0, from.y), vec3(to.x, 1.3, to.y), Some(paint));
        block(vec3(from.x, 1.3, from.y), vec3(to.x, 12.0, to.y), None);
    };
    for team in Team::BOTH {
        let own = -team.heading();
        wall(vec2(-end, own * side), vec2(end, own * outer.z), Paint::Stone);
        wall(vec2(own * back, -mouth), vec2(own * outer.x, mouth), Paint::Goal(team));
        for half in [-1.0, 1.0] {
            wall(vec2(own * end, half * mouth), vec2(own * outer.x, half * outer.z), Paint::Stone);
        }
    }
    for half in [-1.0, 1.0] {
        let edge = LIFT_BOTTOM + vec3(half * 1.55, 0.0, 1.5);
        block(
            edge.with_y(BALCONY_HEIGHT - 0.3),
            vec3(half * 9.0, BALCONY_HEIGHT, -side),
            Some(Paint::Stone),
        );
    }
}

/// A pyramid of crates stands before each goal.
pub(crate) fn crate_places() -> impl Iterator<Item = Transform> {
    const PYRAMID: [(f32, f32); 6] =
        [(-1.1, 0.5), (0.0, 0.5), (1.1, 0.5), (-0.55, 1.5), (0.55, 1.5), (0.0, 2.5)];
    let pyramid = |x| PYRAMID.map(|(z, y)| Transform::from_xyz(x, y, z));
    [-12.0, 12.0].into_iter().flat_map(pyramid)
}

/// A random place in the team's own half.
pub(crate) fn entrance(team: Team) -> Transform {
    Transform::from_xyz(
        -team.heading() * (7.0 + 2.0 * fastrand::f32()),
        0.5,
        12.0 * fastrand::f32() - 6.0,
    )
}
