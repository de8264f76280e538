//! The components that say what is replicated, and whose it is.

use std::{fmt, time::Duration};

use bevy_ecs::{prelude::*, system::SystemParam};
use bevy_reflect::{Reflect, std_traits::ReflectDefault};
use serde::{Deserialize, Serialize};

use crate::{NetSync, server::watch, view::View};

/// The server replicates this entity: its synced components, and its despawn.
///
/// It can be added or removed at any time. When the server stops, it despawns these entities, but
/// for level objects outside any room.
#[derive(Component, Clone, Copy, Debug, Default, Reflect)]
#[reflect(Component, Debug, Default)]
#[component(on_add = watch::networked, on_remove = watch::audience_changed, on_despawn = watch::despawned)]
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

/// Overrides the intervals of all the entity's fields, an owner's too. Insert it on the server, at
/// any time.
#[derive(Component, NetSync, Clone, Copy, Debug, PartialEq, Eq, Reflect)]
#[reflect(Component, Debug)]
#[component(immutable, on_insert = watch::audience_changed)]
#[sync(name = "netsync::SendInterval")]
#[type_path = "netsync::components"]
pub struct SendInterval(#[sync] pub Duration);

/// A player's id: the same on every machine, and never reused while the server runs.
///
/// On the server it is also a component of that client's entity, which [`Clients`] finds.
#[derive(
    Component,
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Reflect,
)]
#[reflect(Component, Debug)]
#[component(immutable)]
#[type_path = "netsync::components"]
pub struct ClientId(pub(crate) u64);

impl ClientId {
    /// The id as a number. The first player is 1.
    pub fn get(self) -> u64 {
        self.0
    }
}

impl fmt::Display for ClientId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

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

    /// All of them, in no order.
    pub fn iter(&self) -> impl Iterator<Item = Entity> {
        self.clients.iter().map(|(client, _)| client)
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
