//! Tells an owner that it has stood its entity on a platform which that entity carries.

use bevy_ecs::{entity::EntityHashMap, prelude::*};

use crate::{
    base::filters::including_disabled,
    server::{connections::peers::Peers, groups::Groups},
    world::{
        components::OwnedBy,
        transform::riding::{self, CarriedPlatforms},
    },
};

/// Keeps [`CarriedPlatforms`] on the entities for which such a ride has been refused.
pub(crate) struct RingWatch {
    refused: EntityHashMap<CarriedPlatforms>,
    /// These include clones, and level objects that have the component from an earlier session.
    holders: QueryState<Entity, With<CarriedPlatforms>>,
}

impl RingWatch {
    pub(crate) fn new(world: &mut World) -> Self {
        let holders = including_disabled(world, World::query_filtered);
        Self { refused: EntityHashMap::default(), holders }
    }

    pub(super) fn note(&mut self, rider: Entity, platform: Entity) {
        let CarriedPlatforms(platforms) = self.refused.entry(rider).or_default();
        if !platforms.contains(&platform) {
            platforms.push(platform);
        }
    }

    /// Queues the changes. A platform stays listed while the rider carries it and the rider's owner
    /// sees it, so the list doesn't tell what becomes of a platform that is hidden.
    pub(crate) fn update(
        &mut self,
        world: &World,
        peers: &Peers,
        groups: &Groups,
        commands: &mut Commands,
    ) {
        self.refused.retain(|&rider, CarriedPlatforms(platforms)| {
            let owner = world.get(rider).and_then(|&OwnedBy(client)| peers.get(client));
            let is_seen = |platform| owner.is_some_and(|peer| peer.frames.sees(groups, platform));
            platforms.retain(|&platform| {
                is_seen(platform) && riding::depends_on(world, platform, rider)
            });
            !platforms.is_empty()
        });
        for holder in self.holders.iter(world).filter(|holder| !self.refused.contains_key(holder)) {
            commands.entity(holder).try_remove::<CarriedPlatforms>();
        }
        for (&rider, carried) in &self.refused {
            if world.get(rider) != Some(carried) {
                commands.entity(rider).try_insert(carried.clone());
            }
        }
    }
}
