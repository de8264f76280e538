//! The server's entities as this player knows them.

use std::sync::Arc;

use bevy_ecs::{entity::EntityHashMap, prelude::*, world::CommandQueue};
use bevy_platform::collections::HashMap;

use super::{
    claims::Claims, own::Own, references::References, sheets::Sheets, smoothing::Smoothing,
    timeline::Source,
};
use crate::{
    plugin::Settings,
    schema::{Schema, hook::FieldKey, store::Store},
    transport::endpoint::Side,
    wire::{frame::Section, track::Track},
};

/// An entity under both of its names.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Replica {
    pub(super) server: Entity,
    pub(super) local: Entity,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Presence {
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
    pub(super) fn resolve(&mut self, world: &mut World, server: Entity, on_host: bool) -> Entity {
        *self.locals.entry(server).or_insert_with(|| {
            let local = if on_host { server } else { world.spawn_empty().id() };
            self.known.insert(local, (server, Presence::Absent));
            local
        })
    }

    pub(super) fn bind(&mut self, replica: Replica) {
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

    pub(super) fn presence(&self, local: Entity) -> Presence {
        self.known.get(&local).map_or(Presence::Absent, |&(_, presence)| presence)
    }

    pub(super) fn set_presence(&mut self, replica: Replica, presence: Presence) {
        self.known.insert(replica.local, (replica.server, presence));
    }

    /// One that is veiled or in scope.
    pub(super) fn received(&self, server: Entity) -> Option<Replica> {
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

    pub(super) fn into_entities(self) -> impl Iterator<Item = Entity> {
        self.known.into_iter().map(|(local, _)| local)
    }

    pub(super) fn forget(&mut self, local: Entity) {
        if let Some((server, _)) = self.known.remove(&local) {
            self.locals.remove(&server);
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

#[derive(Clone, Copy, Default)]
pub(super) struct ClientTrack {
    pub(super) shared: Track,
    /// Of its unreliable fields. Whichever lane brings a later one wins.
    pub(super) tick: u64,
}

pub(crate) struct Replicas {
    pub(super) schema: Arc<Schema>,
    /// The world already holds the server's entities and values, so only scope and hooks apply.
    pub(super) on_host: bool,
    /// This player's id, which until the welcome is nobody's.
    pub(super) player: u64,
    pub(crate) ids: Ids,
    /// By the server's index: those received, but for the stale and the departing.
    pub(super) current: HashMap<u32, Replica>,
    /// Whether a snapshot is to end by dropping what it has not brought again.
    pub(super) has_stale: bool,
    /// The values as received, by local entity. The game's own writes never reach them.
    pub(super) store: Store,
    /// By table and row; empty for a table that is not tracked.
    pub(super) tracks: Vec<Vec<ClientTrack>>,
    pub(super) references: References,
    pub(super) own: Own,
    /// Entities in whose place a level object has been put, to be despawned.
    pub(super) superseded: Vec<Entity>,
    pub(super) sheets: Sheets,
    pub(super) smoothing: Smoothing,
    pub(super) claims: Claims,
    /// The rooms that the game is to load, and the server's number for each join.
    pub(super) loading: EntityHashMap<u64>,
    /// What the game last heard of each room, which a resumed connection says again.
    pub(super) announced: EntityHashMap<(Section, u64)>,
    /// The joins whose answer was lost with a connection.
    pub(super) loaded_already: Vec<u64>,
}

impl Replicas {
    pub(super) fn new(schema: Arc<Schema>, on_host: bool, settings: &Settings) -> Self {
        Self {
            store: Store::new(&schema, Side::Client),
            tracks: vec![Vec::new(); schema.components.len()],
            own: Own::new(&schema),
            superseded: Vec::new(),
            schema,
            on_host,
            player: u64::MAX,
            ids: Ids::default(),
            current: HashMap::default(),
            has_stale: false,
            references: References::default(),
            sheets: Sheets::default(),
            smoothing: Smoothing::new(settings.send_interval),
            claims: Claims::new(settings.first_count()),
            loading: EntityHashMap::default(),
            announced: EntityHashMap::default(),
            loaded_already: Vec::new(),
        }
    }

    pub(super) fn is_current(&self, server: Entity) -> bool {
        self.current.get(&server.index_u32()).is_some_and(|replica| replica.server == server)
    }

    /// Takes an entity that the server sends whole. Returns whether it is new, and so veiled.
    pub(super) fn enter(&mut self, world: &mut World, server: Entity) -> (Replica, bool) {
        let replica = Replica { server, local: self.ids.resolve(world, server, self.on_host) };
        self.current.insert(server.index_u32(), replica);
        let is_new = self.ids.presence(replica.local) == Presence::Absent;
        if is_new {
            self.ids.set_presence(replica, Presence::Veiled);
        }
        (replica, is_new)
    }

    /// Returns whether the entity had the component.
    pub(super) fn drop_component(&mut self, entity: Entity, table: usize) -> bool {
        for field in 0..self.store.tables[table].columns.len() {
            self.references.set(FieldKey { entity, table, field }, &[]);
        }
        if let Some(track) =
            self.store.row(entity, table).and_then(|row| self.tracks[table].get_mut(row))
        {
            // Its block still lists this row.
            track.shared.slot = None;
            self.smoothing.stop(entity, table);
            self.claims.revoke(entity, table);
        }
        self.store.remove(entity, table)
    }

    /// The timeline that the entity is shown on: its own, or its nearest ancestor's.
    pub(super) fn timeline(&self, entity: Entity) -> Option<Source> {
        /// A server could make a ring.
        const MAX_DEPTH: usize = 64;
        let parent = |&entity: &Entity| {
            let is_link = |&(table, _): &(usize, usize)| {
                self.schema.components[table].relation.is_some_and(|of| of.linked)
            };
            self.references.first_in(entity, self.store.rows(entity).find(is_link)?.0)
        };
        std::iter::successors(Some(entity), parent)
            .take(MAX_DEPTH)
            .find_map(|entity| self.smoothing.source(entity))
    }

    pub(super) fn drop_values(&mut self, entity: Entity) {
        let tables: smallvec::SmallVec<[_; 8]> = self.store.rows(entity).collect();
        tables.into_iter().for_each(|(table, _)| _ = self.drop_component(entity, table));
        self.store.remove_entity(entity);
        self.loading.remove(&entity);
        self.announced.remove(&entity);
    }

    /// Lets go of what the motion lane and interpolation no longer need.
    pub(super) fn sweep(&mut self, frame_tick: u64) {
        self.smoothing.drop_unused_timelines();
        self.sheets.drop_unused(frame_tick, |replica, block| {
            let mut tracks = self
                .store
                .rows(replica.local)
                .filter_map(|(table, row)| self.tracks[table].get(row));
            tracks.any(|track| track.shared.slot.is_some_and(|slot| slot.block == block))
        });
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
