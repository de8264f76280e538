//! Measures how fast the player sees each entity move.

use bevy_ecs::prelude::*;
use bevy_math::{Quat, Vec3};
use bevy_time::{Real, Time};
use bevy_transform::components::Transform;

use super::{
    SyncTransform,
    basis::{self, Bases, Basis},
    pose::Pose,
};

/// How an entity was last seen to move.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Motion {
    pub(super) velocity: Vec3,
    pub(super) angular_velocity: Vec3,
    /// Where the entity was shown in the previous frame, unless it has jumped since.
    last_shown: Option<ShownPose>,
    /// Its `Transform` in the latest confirmation, while this client predicts it.
    pub(super) confirmed: Option<Transform>,
}

/// The parts of a shown pose from which velocities are measured.
#[derive(Clone, Copy, Debug)]
struct ShownPose {
    translation: Vec3,
    rotation: Quat,
    counts_from: CountsFrom,
}

/// Two poses can be compared only if they agree in this.
#[derive(Clone, Copy, Debug, PartialEq)]
enum CountsFrom {
    Held(Basis),
    Parent(Option<Entity>),
}

/// Keeps a jump out of the entity's velocity.
pub(crate) fn note_jump(world: &mut World, entity: Entity) {
    if let Some(mut sync) = world.get_mut::<SyncTransform>(entity) {
        sync.bypass_change_detection().motion.last_shown = None;
    }
}

/// Notes the pose that the server has confirmed, or that the entity is predicted no more.
pub(crate) fn note_confirmed(world: &mut World, entity: Entity, pose: Option<&Pose>) {
    let Ok(found) = world.get_entity(entity) else { return };
    let pose =
        pose.and_then(|pose| pose.in_basis(world, entity, basis::parent_basis(world, found)));
    if let Some(mut sync) = world.get_mut::<SyncTransform>(entity) {
        sync.bypass_change_detection().motion.confirmed = pose.map(|pose| pose.transform);
    }
}

/// Sets each entity's velocities from how far it has been seen to move since the previous frame.
pub(crate) fn measure(
    time: Res<Time<Real>>,
    mut movers: Query<(&Transform, &Bases, Option<&ChildOf>, &mut SyncTransform)>,
) {
    if time.delta().is_zero() {
        return;
    }
    let seconds = time.delta_secs();
    for (transform, bases, child_of, mut sync) in &mut movers {
        let (pose, counts_from) = match &bases.held {
            Some(held) => (&held.pose, CountsFrom::Held(held.basis)),
            None => (transform, CountsFrom::Parent(child_of.map(ChildOf::parent))),
        };
        let shown =
            ShownPose { translation: pose.translation, rotation: pose.rotation, counts_from };
        // If this counted as a change, the server would compare the component at every tick.
        let motion = &mut sync.bypass_change_detection().motion;
        let before = motion.last_shown.replace(shown).unwrap_or(shown);
        if before.counts_from == shown.counts_from {
            motion.velocity = (shown.translation - before.translation) / seconds;
            motion.angular_velocity =
                shortest_turn(before.rotation, shown.rotation).to_scaled_axis() / seconds;
        }
    }
}

/// The rotation that leads from `from` to `to` the short way round.
fn shortest_turn(from: Quat, to: Quat) -> Quat {
    // Rounding in the product must not make an entity at rest seem to turn.
    if to == from {
        return Quat::IDENTITY;
    }
    let turn = to * from.conjugate();
    if turn.w < 0.0 { -turn } else { turn }
}
