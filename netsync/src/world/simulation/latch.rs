//! Carries what a game writes to an input between the steps into them.

use bevy_ecs::prelude::*;

use crate::schema::input::{InputType, InputValues};

/// One input that this machine's game writes.
pub(crate) struct Latch {
    /// The held fields as the game has last written them, and as the steps get them.
    written: InputValues,
    pub(crate) held: InputValues,
    /// The press that waits for a step.
    pub(crate) press: Option<InputValues>,
}

impl Latch {
    pub(crate) fn new(ty: &InputType) -> Self {
        Self { written: ty.held.defaults.clone(), held: ty.held.defaults.clone(), press: None }
    }

    /// Takes what the game has written in this frame, and clears the `once` fields. In a pause no step
    /// follows, so a press is dropped.
    pub(crate) fn collect(
        &mut self,
        world: &mut World,
        entity: Entity,
        ty: &InputType,
        is_paused: bool,
    ) {
        if let Some(written) = ty.held.read_if_other(world, entity, &self.written) {
            self.held = ty.held.accept(world, &written).unwrap_or_else(|| self.held.clone());
            self.written = written;
        }
        if let Some(written) = ty.press.read_if_other(world, entity, &ty.press.defaults) {
            ty.press.write(world, entity, &ty.press.defaults);
            let press = ty.press.accept(world, &written);
            if let Some(press) = press.filter(|press| !ty.press.same(press, &ty.press.defaults)) {
                let merged = self.press.as_ref().map(|earlier| ty.press.merge(earlier, &press));
                self.press = merged.or(Some(press));
            }
        }
        if is_paused {
            self.press = None;
        }
    }

    /// Gives the game back its unrounded values after the steps, so that it can add small amounts to
    /// them. If a step has written the input since it was set to `last`, that stays.
    pub(crate) fn give_back(
        &self,
        world: &mut World,
        entity: Entity,
        ty: &InputType,
        last: &InputValues,
    ) {
        if ty.held.read_if_other(world, entity, last).is_none() {
            ty.held.write(world, entity, &self.written);
        }
    }
}
