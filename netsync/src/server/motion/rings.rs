//! Tells an owner that it has stood its entity on a platform which that entity carries.

use bevy_ecs::{entity::EntityHashMap, prelude::*};

use crate::world::transform::riding::{self, CarriedPlatforms};

/// Keeps [`CarriedPlatforms`] on the entities for which such a ride has been refused, for as long as
/// they carry those platforms.
#[derive(Default)]
pub(crate) struct RingWatch(EntityHashMap<CarriedPlatforms>);

impl RingWatch {
    pub(super) fn note(&mut self, rider: Entity, platform: Entity) {
        let CarriedPlatforms(platforms) = self.0.entry(rider).or_default();
        if !platforms.contains(&platform) {
            platforms.push(platform);
        }
    }

    /// Queues the changes.
    pub(crate) fn update(&mut self, world: &World, commands: &mut Commands) {
        self.0.retain(|&rider, carried| {
            carried.0.retain(|&platform| riding::depends_on(world, platform, rider));
            if carried.0.is_empty() {
                commands.entity(rider).try_remove::<CarriedPlatforms>();
            } else if world.get(rider) != Some(&*carried) {
                commands.entity(rider).try_insert(carried.clone());
            }
            !carried.0.is_empty()
        });
    }
}
