//! The components that say what is replicated, and whose it is.

use bevy_ecs::{prelude::*, system::SystemParam};
use bevy_reflect::{Reflect, std_traits::ReflectDefault};
use netsync_derive::NetSync;

use super::sight::view::View;
use crate::base::{ids::ClientId, markers::Networked};

/// On the server: looks up the clients' entities, of those who are [`Away`](crate::Away) too.
#[derive(SystemParam)]
pub struct Clients<'w, 's> {
    clients: Query<'w, 's, (Entity, &'static ClientId), With<View>>,
}

impl Clients<'_, '_> {
    /// The entity of the client with this id, unless it has left.
    pub fn by_id(&self, id: ClientId) -> Option<Entity> {
        self.clients.iter().find(|(_, of)| **of == id).map(|(client, _)| client)
    }
}

/// On the server: the client, by its entity, that owns this one.
///
/// The owner always sees the entity and may send commands about it. When the owner leaves, the
/// entity is despawned unless it has [`KeepOnLeave`].
#[derive(Component, Clone, Copy, Debug, PartialEq, Eq, Reflect)]
#[reflect(Component, Debug)]
#[relationship(relationship_target = Owns)]
#[require(Networked)]
#[type_path = "netsync::components"]
pub struct OwnedBy(pub Entity);

/// On a client's entity on the server: what it owns. Absent while it owns nothing.
#[derive(Component, Debug, Reflect)]
#[reflect(Component, Debug)]
#[relationship_target(relationship = OwnedBy)]
#[type_path = "netsync::components"]
pub struct Owns(Vec<Entity>);

/// The entity outlives its owner, and then has none.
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

/// This machine's player owns the entity.
#[derive(Component, Debug, Reflect)]
#[reflect(Component, Debug)]
#[component(clone_behavior = Ignore)]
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

pub(crate) fn is_locally_owned(world: &World, entity: Entity) -> bool {
    let local = world.get_resource::<LocalClient>();
    world.get::<Owner>(entity).zip(local).is_some_and(|(owner, local)| owner.0 == local.0)
}

pub(crate) fn refresh_locally_owned(world: &mut World, entity: Entity) {
    let mine = is_locally_owned(world, entity);
    match world.get_entity_mut(entity) {
        Ok(mut entity) if mine => _ = entity.insert_if_new(LocallyOwned),
        Ok(mut entity) => _ = entity.remove::<LocallyOwned>(),
        Err(_) => {}
    }
}
