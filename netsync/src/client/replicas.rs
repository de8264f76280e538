//! The server's entities as this player knows them.

use std::sync::Arc;

use bevy_ecs::{entity::EntityHashMap, prelude::*, world::CommandQueue};
use bevy_platform::collections::HashMap;

use super::references::References;
use crate::{
    InScope,
    schema::{Schema, hook::FieldKey, store::Store},
    transport::endpoint::Side,
};

/// An entity under both of its names.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Replica {
    pub(super) server: Entity,
    pub(super) local: Entity,
}

struct Known {
    server: Entity,
    /// Otherwise it is only referred to.
    in_scope: bool,
}

/// The map between the server's entities and ours.
#[derive(Default)]
pub(super) struct Ids {
    locals: EntityHashMap<Entity>,
    known: EntityHashMap<Known>,
}

impl Ids {
    /// Makes an empty entity for one that is not known yet. A host's are the server's own.
    pub(super) fn resolve(&mut self, world: &mut World, server: Entity, on_host: bool) -> Entity {
        *self.locals.entry(server).or_insert_with(|| {
            let local = if on_host { server } else { world.spawn_empty().id() };
            self.known.insert(local, Known { server, in_scope: false });
            local
        })
    }

    fn forget(&mut self, local: Entity) {
        if let Some(known) = self.known.remove(&local) {
            self.locals.remove(&known.server);
        }
    }
}

/// How an entity goes out of scope.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Departure {
    Despawned,
    /// It may come back.
    Hidden,
}

pub(crate) struct Replicas {
    pub(super) schema: Arc<Schema>,
    /// The world already holds the server's entities and values, so only scope and hooks apply.
    pub(super) on_host: bool,
    pub(super) ids: Ids,
    /// By the server's index: those in scope, but for the stale and the departing.
    pub(super) current: HashMap<u32, Replica>,
    /// The values as received, by local entity. The game's own writes never reach them.
    pub(super) store: Store,
    pub(super) references: References,
}

impl Replicas {
    pub(super) fn new(schema: Arc<Schema>, on_host: bool) -> Self {
        Self {
            store: Store::new(&schema, Side::Client),
            schema,
            on_host,
            ids: Ids::default(),
            current: HashMap::default(),
            references: References::default(),
        }
    }

    pub(super) fn server_id(&self, local: Entity) -> Option<Entity> {
        self.ids.known.get(&local).map(|known| known.server)
    }

    /// Our entity for the server's, in scope or not.
    pub(crate) fn local(&self, server: Entity) -> Option<Entity> {
        self.ids.locals.get(&server).copied()
    }

    pub(crate) fn in_scope(&self, server: Entity) -> Option<Entity> {
        self.local(server).filter(|local| self.ids.known.get(local).is_some_and(|k| k.in_scope))
    }

    /// The server's ids of all that is in scope.
    pub(crate) fn scope(&self) -> impl Iterator<Item = Entity> {
        self.ids.known.values().filter(|known| known.in_scope).map(|known| known.server)
    }

    pub(super) fn is_current(&self, server: Entity) -> bool {
        self.current.get(&server.index_u32()).is_some_and(|replica| replica.server == server)
    }

    pub(super) fn into_entities(self) -> impl Iterator<Item = Entity> {
        self.ids.known.into_iter().map(|(local, _)| local)
    }

    /// Brings an entity into scope, and returns whether it was out of it.
    pub(super) fn enter(&mut self, world: &mut World, server: Entity) -> (Replica, bool) {
        // The game may have despawned our entity for it.
        if let Some(dead) =
            self.local(server).filter(|&e| !self.on_host && world.get_entity(e).is_err())
        {
            self.drop_values(dead);
            self.ids.forget(dead);
        }
        let replica = Replica { server, local: self.ids.resolve(world, server, self.on_host) };
        self.current.insert(server.index_u32(), replica);
        let before = self.ids.known.insert(replica.local, Known { server, in_scope: true });
        (replica, !before.is_some_and(|known| known.in_scope))
    }

    /// Returns whether the entity had the component.
    pub(super) fn drop_component(&mut self, entity: Entity, table: usize) -> bool {
        for field in 0..self.store.tables[table].columns.len() {
            self.references.set(FieldKey { entity, table, field }, &[]);
        }
        self.store.remove(entity, table)
    }

    fn drop_values(&mut self, entity: Entity) {
        let tables: smallvec::SmallVec<[_; 8]> = self.store.rows(entity).collect();
        tables.into_iter().for_each(|(table, _)| _ = self.drop_component(entity, table));
        self.store.remove_entity(entity);
    }

    /// Takes entities out of scope, and lets go of those that nothing refers to any more.
    pub(super) fn depart(&mut self, departures: &[(Entity, Departure)]) -> CommandQueue {
        let mut leaving = Vec::with_capacity(departures.len());
        for &(server, how) in departures {
            if let Some(local) = self.in_scope(server).filter(|_| !self.is_current(server)) {
                self.ids.known.insert(local, Known { server, in_scope: false });
                self.drop_values(local);
                self.references.loose.push(local);
                leaving.push((local, how));
            }
        }
        let mut queue = CommandQueue::default();
        for (local, how) in leaving {
            if self.on_host {
                on_entity(&mut queue, local, |mut entity| _ = entity.remove::<InScope>());
            } else if how == Departure::Hidden && self.references.is_referred_to(local) {
                on_entity(&mut queue, local, |mut entity| {
                    if !entity.despawn_children().is_despawned() {
                        entity.clear();
                    }
                });
            } else {
                on_entity(&mut queue, local, |entity| entity.despawn());
            }
        }
        for local in std::mem::take(&mut self.references.loose) {
            let out_of_scope = self.ids.known.get(&local).is_some_and(|known| !known.in_scope);
            if out_of_scope && !self.references.is_referred_to(local) {
                self.ids.forget(local);
                if !self.on_host {
                    on_entity(&mut queue, local, |entity| entity.despawn());
                }
            }
        }
        queue
    }
}

/// Queues work on an entity that the game may have despawned by then.
pub(super) fn on_entity(
    queue: &mut CommandQueue,
    entity: Entity,
    work: impl FnOnce(EntityWorldMut) + Send + 'static,
) {
    queue.push(move |world: &mut World| {
        if let Ok(entity) = world.get_entity_mut(entity) {
            work(entity);
        }
    });
}
