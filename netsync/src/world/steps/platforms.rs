//! Has each step of `Simulate` find the platforms that the steps move where the step before has left them.
//!
//! In between, the game may have placed them for the eye, or a replay may have gone back.

use std::collections::BTreeMap;

use bevy_ecs::{change_detection::Tick as ChangeTick, prelude::*};
use bevy_transform::components::Transform;

use crate::world::transform::{SyncTransform, riding::Rideable};

pub(crate) struct SteppedPlatforms {
    /// A platform with a `SyncTransform` is predicted or followed like any other entity.
    all: QueryState<(Entity, Ref<'static, Transform>), (With<Rideable>, Without<SyncTransform>)>,
    /// Where each of the latest steps has left those that it moved.
    places: BTreeMap<u64, Vec<(Entity, Transform)>>,
    step_began: ChangeTick,
}

impl SteppedPlatforms {
    pub(super) fn new(world: &mut World) -> Self {
        Self {
            all: world.query_filtered(),
            places: BTreeMap::new(),
            step_began: world.change_tick(),
        }
    }

    /// Puts the platforms back for this step. Returns whether their riders have to follow.
    pub(crate) fn begin(&mut self, world: &mut World, step: u64) -> bool {
        let mut has_moved = false;
        for &(platform, place) in self.places.get(&step.saturating_sub(1)).into_iter().flatten() {
            if let Some(mut transform) = world.get_mut::<Transform>(platform) {
                has_moved |= transform.set_if_neq(place);
            }
        }
        self.step_began = world.increment_change_tick();
        has_moved
    }

    /// Notes what this step has moved, and forgets the steps before `keep_from`.
    pub(crate) fn end(&mut self, world: &World, step: u64, keep_from: u64) {
        let now = world.read_change_tick();
        let moved = self
            .all
            .iter(world)
            .filter(|(_, place)| place.last_changed().is_newer_than(self.step_began, now));
        let moved: Vec<_> = moved.map(|(platform, place)| (platform, *place)).collect();
        if moved.is_empty() {
            self.places.remove(&step);
        } else {
            self.places.insert(step, moved);
        }
        self.places.retain(|&other, _| other >= keep_from);
    }
}
