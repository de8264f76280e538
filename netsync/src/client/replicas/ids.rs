//! The map between the server's entities and this machine's.

use bevy_ecs::{entity::EntityHashMap, prelude::*};

/// An entity under both of its ids.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Replica {
    pub(crate) server: Entity,
    pub(crate) local: Entity,
}

/// How much the player has of one of the server's entities.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Presence {
    /// It has not been received, and is at most referred to.
    Absent,
    /// It has been received, but the game still sees an empty entity. It is being read, or waits
    /// for the interpolated time at which it is to appear.
    Veiled,
    /// The game has it.
    InScope,
}

/// What a local entity stands for.
#[derive(Clone, Copy)]
struct Known {
    server: Entity,
    presence: Presence,
}

/// Maps entities in both directions, whether they are received or only referred to.
#[derive(Default)]
pub(crate) struct Ids {
    by_server: EntityHashMap<Entity>,
    by_local: EntityHashMap<Known>,
}

impl Ids {
    /// The local entity for the server's. If there is none yet, a client spawns an empty one, and a
    /// host uses the server's own.
    pub(crate) fn resolve(&mut self, world: &mut World, server: Entity, on_host: bool) -> Entity {
        *self.by_server.entry(server).or_insert_with(|| {
            let local = if on_host { server } else { world.spawn_empty().id() };
            self.by_local.insert(local, Known { server, presence: Presence::Absent });
            local
        })
    }

    /// Makes an existing local entity stand for the server's, which counts as absent.
    pub(crate) fn bind(&mut self, replica: Replica) {
        self.by_server.insert(replica.server, replica.local);
        self.set_presence(replica, Presence::Absent);
    }

    pub(crate) fn server_id(&self, local: Entity) -> Option<Entity> {
        self.by_local.get(&local).map(|known| known.server)
    }

    /// The local entity for the server's, whether or not it is in scope.
    pub(crate) fn local(&self, server: Entity) -> Option<Entity> {
        self.by_server.get(&server).copied()
    }

    pub(crate) fn presence(&self, local: Entity) -> Presence {
        self.by_local.get(&local).map_or(Presence::Absent, |known| known.presence)
    }

    pub(crate) fn set_presence(&mut self, replica: Replica, presence: Presence) {
        self.by_local.insert(replica.local, Known { server: replica.server, presence });
    }

    /// The replica of the server's entity, if it is veiled or in scope.
    pub(crate) fn received(&self, server: Entity) -> Option<Replica> {
        let local = self.local(server).filter(|&local| self.presence(local) != Presence::Absent)?;
        Some(Replica { server, local })
    }

    /// The server's ids of all entities that are veiled or in scope.
    pub(crate) fn all_received(&self) -> impl Iterator<Item = Entity> {
        let received = self.by_local.values().filter(|known| known.presence != Presence::Absent);
        received.map(|known| known.server)
    }

    /// The local entity for the server's, if the game has it.
    pub(crate) fn in_scope(&self, server: Entity) -> Option<Entity> {
        self.local(server).filter(|&local| self.presence(local) == Presence::InScope)
    }

    pub(crate) fn into_local_entities(self) -> impl Iterator<Item = Entity> {
        self.by_local.into_keys()
    }

    pub(crate) fn forget(&mut self, local: Entity) {
        if let Some(known) = self.by_local.remove(&local) {
            self.by_server.remove(&known.server);
        }
    }
}
