//! A synced relationship, with its type erased.

use bevy_ecs::prelude::*;

use super::storage::Scanner;
use crate::base::{markers::Networked, side::Side};

/// A relationship of any type. `world::hierarchy` supplies these functions.
#[derive(Clone, Copy)]
pub(crate) struct Relation {
    /// Whether its sources despawn with their target, and so count as children.
    pub(crate) linked: bool,
    /// Returns the target that an entity points at.
    pub(crate) target: fn(&World, Entity) -> Option<Entity>,
    /// Appends the entities that point at a target.
    pub(crate) sources: fn(&World, Entity, &mut Vec<Entity>),
    /// Removes the relationship from a source.
    pub(crate) cut: fn(&mut EntityWorldMut),
    /// Puts a target's sources in the server's order, on a client.
    pub(crate) sort: fn(&mut World, Entity),
    /// Whether they are in that order.
    pub(crate) is_sorted: fn(&World, Entity) -> bool,
    /// Makes a scanner of the targets whose list of sources has changed.
    pub(crate) target_scanner: fn(&mut World, Side) -> Scanner,
    /// Starts to follow the relationship, given its name on the network and whether it is private.
    pub(crate) install: fn(&mut World, &str, bool),
}

impl Relation {
    /// Whether the entity's target is replicated. If it is not, as with a scene's root on the
    /// server, the relationship is not sent to clients.
    pub(crate) fn is_networked(self, world: &World, entity: Entity) -> bool {
        (self.target)(world, entity).is_some_and(|target| world.get::<Networked>(target).is_some())
    }
}
