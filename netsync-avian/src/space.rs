//! What is particular to three dimensions.

use avian3d::{self as avian, prelude::*};
use bevy::prelude::*;

#[path = "engine/mod.rs"]
pub(crate) mod engine;

type Direction = Dir3;

/// How avian's queries take a rotation.
type Orientation = Quat;

fn to_avian(vector: Vec3) -> Vec3 {
    vector
}

/// `_rest` has the coordinates that avian doesn't.
fn from_avian(vector: Vec3, _rest: Vec3) -> Vec3 {
    vector
}

fn spin_to_avian(axis: Vec3) -> AngularVelocity {
    AngularVelocity(axis)
}

fn spin_from_avian(spin: AngularVelocity) -> Vec3 {
    spin.0
}

fn orientation(rotation: Rotation) -> Orientation {
    rotation.0
}

fn parry_pose(position: Vec3, rotation: Orientation) -> avian::parry::math::Pose {
    avian::parry::math::Pose::from_parts(position, rotation)
}

/// Where a child's collider is turned, rounded as avian does it.
fn child_rotation(body: Rotation, child: Rotation) -> Rotation {
    Rotation((body.0 * child.0).normalize())
}
