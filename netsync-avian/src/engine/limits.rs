//! Keeps from avian the numbers that a peer can send and its arithmetic can't take.

use bevy::prelude::*;
use netsync::prelude::*;

use super::avian::prelude::*;

/// These two count in avian's `PhysicsLengthUnit`.
const MAX_DISTANCE: f32 = 1e9;
const MAX_SPEED: f32 = 1e5;

const MAX_SPIN: f32 = 1e4;
const MAX_SCALE: f32 = 1e6;

pub(super) fn is_in_range(place: Transform, unit: f32) -> bool {
    place.is_finite()
        && place.translation.abs().max_element() <= MAX_DISTANCE * unit
        && place.scale.abs().max_element() <= MAX_SCALE
        && place.rotation.length() < 2.0
}

pub(super) fn cut_velocity(velocity: SyncVelocity, unit: f32) -> SyncVelocity {
    let cut = |velocity: Vec3, limit: f32| {
        let bound = Vec3::splat(limit);
        if velocity.is_finite() { velocity.clamp(-bound, bound) } else { Vec3::ZERO }
    };
    SyncVelocity {
        linear: cut(velocity.linear, MAX_SPEED * unit),
        angular: cut(velocity.angular, MAX_SPIN),
    }
}

/// Refuses an owner's pose that is out of range, if a body or a collider would move with it.
pub(super) fn check_owners_pose(
    write: OwnerWrite<Transform>,
    physical: Query<(), With<Position>>,
    children: Query<&Children>,
    unit: Res<PhysicsLengthUnit>,
) -> Verdict<Transform> {
    // Avian divides by the scale of a body's parent.
    let collapses = write.new.scale != write.old.scale
        && write.new.scale.abs().min_element() < MAX_SCALE.recip();
    let mut family = std::iter::once(write.entity).chain(children.iter_descendants(write.entity));
    if (collapses || !is_in_range(*write.new, unit.0))
        && family.any(|entity| physical.contains(entity))
    {
        return Verdict::Refuse;
    }
    Verdict::Accept
}
