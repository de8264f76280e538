//! The components that mark an entity as replicated, on the server and for a player.

use bevy_ecs::prelude::*;
use bevy_reflect::{Reflect, std_traits::ReflectDefault};

use super::dirty;

/// The server replicates this entity: its synced components, and its despawn.
///
/// It can be added or removed at any time. When the server stops, it despawns these entities, but
/// for level objects outside any room.
#[derive(Component, Clone, Copy, Debug, Default, Reflect)]
#[reflect(Component, Debug, Default)]
#[component(on_add = dirty::audience_changed, on_remove = dirty::audience_changed, on_despawn = dirty::despawned)]
#[type_path = "netsync::components"]
pub struct Networked;

/// This machine's player has been told of the entity: every replica on a client, and on a host
/// what its player may see.
///
/// It is added after the entity's synced components and before their hooks run, so an observer of
/// `Add` for it is the place to attach meshes and labels.
#[derive(Component, Debug, Reflect)]
#[reflect(Component, Debug)]
#[component(clone_behavior = Ignore)]
#[non_exhaustive]
#[type_path = "netsync::components"]
pub struct InScope;
