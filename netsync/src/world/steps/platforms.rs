//! Has each step of `Simulate` find the platforms that the steps move where the step before has left them.
//!
//! In between, the game may have placed them for the eye, or a replay may have gone back.

use std::collections::BTreeMap;

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_transform::components::Transform;

use crate::world::transform::{SyncTransform, riding::Rideable};

pub(crate) struct SteppedPlatforms {
    /// A platform with a `SyncTransform` is predicted or followed like any other entity.
    all: QueryState<(Entity, &'static Transform), (With<Rideable>, Without<SyncTransform>)>,
    /// Where each platform was as the running step began.
    before: Vec<(Entity, Transform)>,
    /// Where the latest steps have left the platforms that they, or the steps after them, have moved.
    places: BTreeMap<u64, EntityHashMap<Transform>>,
}

impl SteppedPlatforms {
    pub(super) fn new(world: &mut World) -> Self {
        Self { all: world.query_filtered(), before: Vec::new(), places: BTreeMap::new() }
    }

    /// Puts the platforms back for this step. Returns whether their riders have to follow.
    pub(crate) fn begin(&mut self, world: &mut World, step: u64) -> bool {
        self.before.clear();
        self.before.extend(self.all.iter(world).map(|(platform, &place)| (platform, place)));
        let mut has_moved = false;
        for (platform, place) in &mut self.before {
            // One that the step before has not moved has stood still until the next that does.
            let mut later = self.places.range(step.saturating_sub(1)..);
            if let Some(&left_at) = later.find_map(|(_, places)| places.get(platform))
                && let Some(mut transform) = world.get_mut::<Transform>(*platform)
            {
                has_moved |= transform.set_if_neq(left_at);
                *place = left_at;
            }
        }
        has_moved
    }

    /// Notes what this step has moved, and forgets the steps before `keep_from`.
    pub(crate) fn end(&mut self, world: &World, step: u64, keep_from: u64) {
        for &(platform, before) in &self.before {
            match world.get::<Transform>(platform) {
                Some(&now) if has_moved(before, now) => {
                    self.places.entry(step.saturating_sub(1)).or_default().insert(platform, before);
                    self.places.entry(step).or_default().insert(platform, now);
                }
                _ => {
                    if let Some(places) = self.places.get_mut(&step) {
                        places.remove(&platform);
                    }
                }
            }
        }
        self.places.retain(|&other, _| other >= keep_from);
    }
}

/// A physics engine may round the rotation of a body that stands still.
fn has_moved(before: Transform, now: Transform) -> bool {
    before.translation != now.translation || !before.rotation.abs_diff_eq(now.rotation, 1e-6)
}
