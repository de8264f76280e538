//! Hides the jump that a handover or a correction brings.
//!
//! The machine that moves an entity has it at the present time, and the others show it in the past.
//! When this machine changes from one to the other, the difference is kept at first, and then *fades*.

use bevy_ecs::prelude::*;

use super::time::FloatMillis;
use crate::{
    schema::{access::Boxed, component::ComponentType},
    world::transform::pose::Pose,
};

pub(super) const FADE_TIME: FloatMillis = FloatMillis(500.0);

pub(super) struct Fade {
    /// What the player saw at the handover, and what the values really were.
    pub(super) shown: Vec<Boxed>,
    pub(super) actual: Vec<Boxed>,
    pub(super) starts_at: FloatMillis,
    pub(super) duration: FloatMillis,
}

impl Fade {
    /// Adds to `values` what is left of the difference at `time`. Returns `None` once it is over.
    pub(super) fn apply(
        &mut self,
        world: &World,
        entity: Entity,
        ty: &ComponentType,
        values: &[Boxed],
        time: FloatMillis,
    ) -> Option<Vec<Boxed>> {
        let progress =
            time.fraction_between(self.starts_at, self.starts_at + self.duration).max(0.0);
        if progress >= 1.0 {
            return None;
        }
        // A new parent often comes with a new owner.
        if let Some(present) = values[0].downcast_ref::<Pose>() {
            for end in [&mut self.shown[0], &mut self.actual[0]] {
                let pose = end.downcast_mut::<Pose>()?;
                *pose = pose.in_basis(world, entity, present.basis)?;
            }
        }
        let faded: Vec<_> = ty.mix(&self.shown, &self.actual, progress as f32);
        Some(ty.shift(values, &self.actual, &faded))
    }
}
