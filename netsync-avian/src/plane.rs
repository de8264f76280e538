//! What is particular to two dimensions.

use avian2d::{self as avian, prelude::*};
use bevy::prelude::*;

#[path = "engine/mod.rs"]
pub(crate) mod engine;

type Direction = Dir2;

/// How avian's queries take a rotation, which is in radians.
type Orientation = f32;

fn to_avian(vector: Vec3) -> Vec2 {
    vector.truncate()
}

/// `rest` has the coordinates that avian doesn't.
fn from_avian(vector: Vec2, rest: Vec3) -> Vec3 {
    vector.extend(rest.z)
}

fn spin_to_avian(axis: Vec3) -> AngularVelocity {
    AngularVelocity(axis.z)
}

fn spin_from_avian(spin: AngularVelocity) -> Vec3 {
    Vec3::Z * spin.0
}

fn orientation(rotation: Rotation) -> Orientation {
    rotation.as_radians()
}

fn parry_pose(position: Vec2, rotation: Orientation) -> avian::parry::math::Pose {
    avian::parry::math::Pose::new(position, rotation)
}

/// Where a child's collider is turned, rounded as avian does it.
fn child_rotation(body: Rotation, child: Rotation) -> Rotation {
    body * child
}
