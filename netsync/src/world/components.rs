//! The components and resources that say who the clients are, and what each of them owns.

use bevy_ecs::prelude::*;
use bevy_reflect::{Reflect, std_traits::ReflectDefault};
use netsync_derive::NetSync;

use super::sight::view::View;
use crate::base::{ids::ClientId, markers::Networked, stripped};

/// On the server: the entity of the client that owns this entity.
///
/// The owner always sees the entity and may send commands about it. When the owner leaves, the
/// entity is despawned unless it has [`KeepOnLeave`].
#[derive(Component, Clone, Copy, Debug, PartialEq, Eq, Reflect)]
#[reflect(Component, Debug)]
#[relationship(relationship_target = Owns)]
#[require(Networked)]
#[type_path = "netsync::components"]
pub struct OwnedBy(pub Entity);

/// On a client's entity on the server: the entities that the client owns. It is absent while the
/// client owns nothing.
#[derive(Component, Debug, Reflect)]
#[reflect(Component, Debug)]
#[relationship_target(relationship = OwnedBy)]
#[type_path = "netsync::components"]
pub struct Owns(Vec<Entity>);

/// Keeps the entity from being despawned when its owner leaves. It then has no owner.
#[derive(Component, Clone, Copy, Debug, Default, Reflect)]
#[reflect(Component, Debug, Default)]
#[type_path = "netsync::components"]
pub struct KeepOnLeave;

/// On every machine: who owns this entity. netsync keeps it in step with [`OwnedBy`].
#[derive(Component, NetSync, Debug, PartialEq, Eq, Reflect)]
#[reflect(Component, Debug)]
#[component(immutable, clone_behavior = Ignore)]
#[sync(name = "netsync::Owner")]
#[type_path = "netsync::components"]
pub struct Owner(#[sync] pub(crate) ClientId);

impl Owner {
    /// The owner's id.
    pub fn id(&self) -> ClientId {
        self.0
    }
}

/// Marks the entities that this machine's player owns.
#[derive(Component, Debug, Reflect)]
#[reflect(Component, Debug)]
#[component(clone_behavior = Ignore, on_remove = stripped::marker_removed)]
#[non_exhaustive]
#[type_path = "netsync::components"]
pub struct LocallyOwned;

/// Who this machine's player is. It exists from admission until the connection ends.
#[derive(Resource, Debug, PartialEq, Eq, Reflect)]
#[reflect(Resource, Debug)]
#[type_path = "netsync::components"]
pub struct LocalClient(pub(crate) ClientId);

impl LocalClient {
    /// The player's id.
    pub fn id(&self) -> ClientId {
        self.0
    }
}

/// Whether the entity's [`Owner`] is this machine's player, whatever [`LocallyOwned`] says so far.
pub(crate) fn is_locally_owned(world: &World, entity: Entity) -> bool {
    let Some(local) = world.get_resource::<LocalClient>() else { return false };
    world.get::<Owner>(entity).is_some_and(|owner| owner.id() == local.id())
}

/// Inserts or removes [`LocallyOwned`], so that it agrees with the entity's [`Owner`].
pub(crate) fn refresh_locally_owned(world: &mut World, entity: Entity) {
    let is_owned = is_locally_owned(world, entity);
    let Ok(mut entity) = world.get_entity_mut(entity) else { return };
    if is_owned {
        entity.insert_if_new(LocallyOwned);
    } else {
        entity.remove::<LocallyOwned>();
    }
}

/// The id of the client whose entity this is. A `ClientId` alone is no proof, as a loaded scene or
/// the game itself can put one on any entity.
pub(crate) fn id_of_client(world: &World, client: Entity) -> Option<ClientId> {
    let entity = world.get_entity(client).ok()?;
    if entity.contains::<View>() { entity.get().copied() } else { None }
}
