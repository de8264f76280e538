//! The server's entities as this player knows them.

pub(crate) mod blocks;
pub(crate) mod borrowed;
pub(crate) mod departure;
pub(crate) mod insertion;
pub(crate) mod local_writes;
pub(crate) mod references;

use std::sync::Arc;

use bevy_ecs::{
    entity::{EntityHashMap, EntityIndex},
    prelude::*,
    world::CommandQueue,
};
use bevy_platform::collections::HashMap;
use typed_index_collections::TiVec;

use self::{blocks::ReceivedBlocks, borrowed::Borrowed, references::References};
use super::{
    owner::OwnerWrites,
    smoothing::{Smoothing, timeline::Source},
};
use crate::{
    base::{
        ids::{ClientId, JoinId},
        index::{RowIndex, TableIndex},
        settings::Settings,
        side::Side,
        time::Tick,
    },
    schema::{Schema, hook::FieldKey, store::Store},
    wire::{frame::RoomNotice, motion_meta::MotionMeta},
};

/// An entity under both of its names.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Replica {
    pub(crate) server: Entity,
    pub(crate) local: Entity,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Presence {
    /// Only referred to.
    Absent,
    /// Received, but still empty to the game: it is being read, or waits for its time.
    Veiled,
    InScope,
}

/// The map between the server's entities and ours.
#[derive(Default)]
pub(crate) struct Ids {
    locals: EntityHashMap<Entity>,
    known: EntityHashMap<(Entity, Presence)>,
}

impl Ids {
    /// Makes an empty entity for one that is not known yet. A host's are the server's own.
    pub(crate) fn resolve(&mut self, world: &mut World, server: Entity, on_host: bool) -> Entity {
        *self.locals.entry(server).or_insert_with(|| {
            let local = if on_host { server } else { world.spawn_empty().id() };
            self.known.insert(local, (server, Presence::Absent));
            local
        })
    }

    pub(crate) fn bind(&mut self, replica: Replica) {
        self.locals.insert(replica.server, replica.local);
        self.set_presence(replica, Presence::Absent);
    }

    pub(crate) fn server_id(&self, local: Entity) -> Option<Entity> {
        self.known.get(&local).map(|&(server, _)| server)
    }

    /// Our entity for the server's, in scope or not.
    pub(crate) fn local(&self, server: Entity) -> Option<Entity> {
        self.locals.get(&server).copied()
    }

    pub(crate) fn presence(&self, local: Entity) -> Presence {
        self.known.get(&local).map_or(Presence::Absent, |&(_, presence)| presence)
    }

    pub(crate) fn set_presence(&mut self, replica: Replica, presence: Presence) {
        self.known.insert(replica.local, (replica.server, presence));
    }

    /// One that is veiled or in scope.
    pub(crate) fn received(&self, server: Entity) -> Option<Replica> {
        let local = self.local(server).filter(|&local| self.presence(local) != Presence::Absent)?;
        Some(Replica { server, local })
    }

    /// The server's ids of all that are veiled or in scope.
    pub(crate) fn all_received(&self) -> impl Iterator<Item = Entity> {
        self.known
            .values()
            .filter(|(_, presence)| *presence != Presence::Absent)
            .map(|&(server, _)| server)
    }

    #[cfg(feature = "testing")]
    pub(crate) fn in_scope(&self, server: Entity) -> Option<Entity> {
        self.local(server).filter(|&local| self.presence(local) == Presence::InScope)
    }

    pub(crate) fn into_entities(self) -> impl Iterator<Item = Entity> {
        self.known.into_iter().map(|(local, _)| local)
    }

    pub(crate) fn forget(&mut self, local: Entity) {
        if let Some((server, _)) = self.known.remove(&local) {
            self.locals.remove(&server);
        }
    }
}

/// How an entity goes out of scope.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Departure {
    Despawned,
    /// It may come back.
    Hidden,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct ClientMeta {
    pub(crate) shared: MotionMeta,
    /// Of its unreliable fields. Whichever lane brings a later one wins.
    pub(crate) tick: Tick,
}

pub(crate) struct Replicas {
    pub(crate) schema: Arc<Schema>,
    /// The world already holds the server's entities and values, so only scope and hooks apply.
    pub(crate) on_host: bool,
    /// This player's id, from the welcome on.
    pub(crate) player: Option<ClientId>,
    pub(crate) ids: Ids,
    /// By the server's index: those received, but for the stale and the departing.
    pub(crate) current: HashMap<EntityIndex, Replica>,
    /// Whether a snapshot is to end by dropping what it has not brought again.
    pub(crate) has_stale: bool,
    /// The values as received, by local entity. The game's own writes never reach them.
    pub(crate) store: Store,
    /// By table and row; empty for a table that is not tracked.
    pub(crate) metas: TiVec<TableIndex, TiVec<RowIndex, ClientMeta>>,
    pub(crate) references: References,
    pub(crate) borrowed: Borrowed,
    /// Entities in whose place a level object has been put, to be despawned.
    pub(crate) superseded: Vec<Entity>,
    pub(crate) blocks: ReceivedBlocks,
    pub(crate) smoothing: Smoothing,
    pub(crate) owner_writes: OwnerWrites,
    /// The rooms that the game is to load, and the server's number for each join.
    pub(crate) loading: EntityHashMap<JoinId>,
    /// What the game last heard of each room, which a resumed connection says again.
    pub(crate) announced: EntityHashMap<RoomNotice>,
    /// The joins whose answer was lost with a connection.
    pub(crate) loaded_already: Vec<JoinId>,
}

impl Replicas {
    pub(crate) fn new(schema: Arc<Schema>, on_host: bool, settings: &Settings) -> Self {
        Self {
            store: Store::new(&schema, Side::Client),
            metas: vec![TiVec::new(); schema.components.len()].into(),
            borrowed: Borrowed::new(&schema),
            superseded: Vec::new(),
            schema,
            on_host,
            player: None,
            ids: Ids::default(),
            current: HashMap::default(),
            has_stale: false,
            references: References::default(),
            blocks: ReceivedBlocks::default(),
            smoothing: Smoothing::new(settings.send_interval),
            owner_writes: OwnerWrites::new(settings.first_count()),
            loading: EntityHashMap::default(),
            announced: EntityHashMap::default(),
            loaded_already: Vec::new(),
        }
    }

    pub(crate) fn is_current(&self, server: Entity) -> bool {
        self.current.get(&server.index()).is_some_and(|replica| replica.server == server)
    }

    /// Takes an entity that the server sends whole. Returns whether it is new, and so veiled.
    pub(crate) fn enter(&mut self, world: &mut World, server: Entity) -> (Replica, bool) {
        let replica = Replica { server, local: self.ids.resolve(world, server, self.on_host) };
        self.current.insert(server.index(), replica);
        let is_new = self.ids.presence(replica.local) == Presence::Absent;
        if is_new {
            self.ids.set_presence(replica, Presence::Veiled);
        }
        (replica, is_new)
    }

    /// Returns whether the entity had the component.
    pub(crate) fn drop_component(&mut self, entity: Entity, table: TableIndex) -> bool {
        for field in self.schema.components[table].fields.keys() {
            self.references.set(FieldKey { entity, table, field }, &[]);
        }
        if let Some(meta) =
            self.store.row(entity, table).and_then(|row| self.metas[table].get_mut(row))
        {
            // Its block still lists this row.
            meta.shared.slot = None;
            self.smoothing.stop(entity, table);
            self.owner_writes.revoke(entity, table);
        }
        self.store.remove(entity, table)
    }

    /// The timeline that the entity is shown on: its own, or its nearest ancestor's.
    pub(crate) fn timeline(&self, entity: Entity) -> Option<Source> {
        /// A server could make a ring.
        const MAX_DEPTH: usize = 64;
        let parent = |&entity: &Entity| {
            let is_link = |&(table, _): &(TableIndex, RowIndex)| {
                self.schema.components[table].relation.is_some_and(|of| of.linked)
            };
            self.references.first_in(entity, self.store.rows(entity).find(is_link)?.0)
        };
        std::iter::successors(Some(entity), parent)
            .take(MAX_DEPTH)
            .find_map(|entity| self.smoothing.source(entity))
    }

    pub(crate) fn drop_values(&mut self, entity: Entity) {
        let tables: smallvec::SmallVec<[_; 8]> = self.store.rows(entity).collect();
        tables.into_iter().for_each(|(table, _)| _ = self.drop_component(entity, table));
        self.store.remove_entity(entity);
        self.loading.remove(&entity);
        self.announced.remove(&entity);
    }

    /// Lets go of what the motion lane and interpolation no longer need.
    pub(crate) fn sweep(&mut self, frame_tick: Tick) {
        self.smoothing.drop_unused_timelines();
        self.blocks.drop_unused(frame_tick, |replica, block| {
            let mut metas = self
                .store
                .rows(replica.local)
                .filter_map(|(table, row)| self.metas[table].get(row));
            metas.any(|meta| meta.shared.slot.is_some_and(|slot| slot.block == block))
        });
    }
}

/// Queues work on an entity that the game may have despawned by then.
pub(crate) fn on_entity(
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
