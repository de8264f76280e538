//! The server's entities as this player knows them.
//!
//! Their values are kept in the *received copy*, apart from the world. An entity that has been
//! received is in one of three states:
//!
//! - It is *current* while the server sends its changes.
//! - It is *stale* from the start of a snapshot until that brings it again.
//! - It is *departing* once the server has taken it away, until the game is shown that.

pub(crate) mod blocks;
mod borrowed;
pub(crate) mod damage;
pub(crate) mod departure;
pub(crate) mod disabling;
mod ids;
pub(crate) mod insertion;
pub(crate) mod level_objects;
pub(crate) mod mistakes;
pub(crate) mod predicted;
mod references;
pub(crate) mod riders;
pub(crate) mod stand_ins;

use std::{any::TypeId, sync::Arc};

use bevy_ecs::{
    component::ComponentId,
    entity::{EntityHashMap, EntityIndex},
    prelude::*,
    world::CommandQueue,
};
use bevy_platform::collections::HashMap;
use smallvec::SmallVec;
use typed_index_collections::TiVec;

pub(crate) use self::ids::{Ids, Presence, Replica};
use self::{
    blocks::ReceivedBlocks, borrowed::Borrowed, predicted::PredictedSet, references::References,
};
use super::{owner::OwnerWrites, smoothing::Smoothing};
use crate::{
    base::{
        ids::{ClientId, JoinId},
        index::{RowIndex, TableIndex},
        settings::Settings,
        side::Side,
        time::Tick,
    },
    schema::{Schema, access::typed, hook::FieldKey, store::Store},
    wire::{frame::RoomNotice, motion_meta::MotionMeta},
    world::{
        hierarchy::footing::Footing,
        transform::{placing::MAX_CHAIN, pose::Pose, synced::POSE},
    },
};

/// One table of one entity. The entity is the local one, unless its holder says otherwise.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ComponentKey {
    pub(crate) entity: Entity,
    pub(crate) table: TableIndex,
}

/// What is kept beside the values of a component that moves, or that an owner writes.
#[derive(Clone, Copy, Default)]
pub(crate) struct ReceivedMeta {
    pub(crate) motion: MotionMeta,
    /// The tick that its unreliable fields are from. Whichever lane brings a later one wins.
    pub(crate) tick: Tick,
}

/// Everything that the player has received about the server's entities.
pub(crate) struct Replicas {
    pub(crate) schema: Arc<Schema>,
    /// A host's world already holds the server's entities and values, so there only scope and hooks
    /// apply.
    pub(crate) on_host: bool,
    /// This player's id, from the welcome on.
    pub(crate) player: Option<ClientId>,
    pub(crate) ids: Ids,
    /// The current entities, by their index on the server, which is how a frame names them.
    pub(crate) current: HashMap<EntityIndex, Replica>,
    /// Whether a snapshot is to end by dropping the entities that it has not brought again.
    pub(crate) has_stale: bool,
    /// The received copy, by local entity. The game's own writes never reach it.
    pub(crate) store: Store,
    /// The meta for each row of `store`. It is empty for a table whose roles need none.
    pub(crate) metas: TiVec<TableIndex, TiVec<RowIndex, ReceivedMeta>>,
    /// For each table, the synced components that Bevy inserts along with its own.
    required: TiVec<TableIndex, Vec<TableIndex>>,
    pub(crate) references: References,
    pub(crate) borrowed: Borrowed,
    /// Local entities that a level object has replaced, and that are yet to be despawned.
    pub(crate) superseded: Vec<Entity>,
    pub(crate) blocks: ReceivedBlocks,
    pub(crate) smoothing: Smoothing,
    pub(crate) owner_writes: OwnerWrites,
    pub(crate) predicted: PredictedSet,
    /// The rooms that the game is to load, and the server's id for each join.
    pub(crate) loading: EntityHashMap<JoinId>,
    /// What the game last heard of each room. The server repeats that on a resumed connection.
    pub(crate) announced: EntityHashMap<RoomNotice>,
    /// The joins whose `RoomLoaded` was lost with a connection, and has to be sent again.
    pub(crate) loaded_already: Vec<JoinId>,
}

impl Replicas {
    pub(crate) fn new(
        world: &World,
        schema: Arc<Schema>,
        on_host: bool,
        settings: &Settings,
    ) -> Self {
        let store = Store::new(&schema, Side::Client);
        Self {
            required: insertion::required_tables(world, &schema, &store),
            store,
            metas: vec![TiVec::new(); schema.components.len()].into(),
            borrowed: Borrowed::new(&schema),
            superseded: Vec::new(),
            predicted: PredictedSet::new(&schema),
            smoothing: Smoothing::new(&schema, settings.send_interval),
            schema,
            on_host,
            player: None,
            ids: Ids::default(),
            current: HashMap::default(),
            has_stale: false,
            references: References::default(),
            blocks: ReceivedBlocks::default(),
            owner_writes: OwnerWrites::new(settings.first_count()),
            loading: EntityHashMap::default(),
            announced: EntityHashMap::default(),
            loaded_already: Vec::new(),
        }
    }

    pub(crate) fn is_current(&self, server: Entity) -> bool {
        self.current.get(&server.index()).is_some_and(|replica| replica.server == server)
    }

    /// The replica that a local entity belongs to, if it is current.
    pub(crate) fn current_replica(&self, local: Entity) -> Option<Replica> {
        let server = self.ids.server_id(local)?;
        self.is_current(server).then_some(Replica { server, local })
    }

    /// Makes an entity current that the server sends whole. Also returns whether it is new to the
    /// player, in which case it is veiled.
    pub(crate) fn enter(&mut self, world: &mut World, server: Entity) -> (Replica, bool) {
        let replica = Replica { server, local: self.ids.resolve(world, server, self.on_host) };
        self.current.insert(server.index(), replica);
        let is_new = self.ids.presence(replica.local) == Presence::Absent;
        if is_new {
            self.ids.set_presence(replica, Presence::Veiled);
        }
        (replica, is_new)
    }

    /// Drops a component from the received copy, and returns whether the entity had it.
    pub(crate) fn drop_component(&mut self, entity: Entity, table: TableIndex) -> bool {
        for field in self.schema.components[table].fields.keys() {
            self.references.set(FieldKey { entity, table, field }, &[]);
        }
        if let Some(row) = self.store.row(entity, table)
            && let Some(meta) = self.metas[table].get_mut(row)
        {
            // Its block still lists this row as an occupant.
            meta.motion.slot = None;
            let component = ComponentKey { entity, table };
            self.smoothing.stop(component);
            self.owner_writes.revoke(component);
        }
        self.store.remove(entity, table)
    }

    /// Drops all that was received for an entity, except its ids.
    pub(crate) fn drop_values(&mut self, entity: Entity) {
        let rows: SmallVec<[_; 8]> = self.store.rows(entity).collect();
        for (table, _) in rows {
            self.drop_component(entity, table);
        }
        self.store.remove_entity(entity);
        self.loading.remove(&entity);
        self.announced.remove(&entity);
    }

    /// The playback at whose time the entity is shown: its own, or its nearest ancestor's.
    pub(crate) fn timeline(&self, entity: Entity) -> Option<ComponentKey> {
        self.lineage(entity).find_map(|entity| self.smoothing.leading_component(entity))
    }

    /// The entity and its ancestors. It has a limit, since a server could send a ring of parents.
    fn lineage(&self, entity: Entity) -> impl Iterator<Item = Entity> {
        std::iter::successors(Some(entity), |&entity| self.parents(entity).next()).take(MAX_CHAIN)
    }

    /// Has the entity's pose keep time with the nearest pose above its latest basis.
    pub(crate) fn find_leader(&mut self, entity: Entity) {
        let table = self.smoothing.pose_table;
        let Some(row) = self.store.row(entity, table) else { return };
        let basis = typed::<Pose>(self.store.tables[table].columns[POSE].get(row)).basis;
        let has_pose =
            |&other: &Entity| self.smoothing.source(self.smoothing.pose_key(other)).is_some();
        let leader = basis.entity().and_then(|server| {
            let base = self.ids.received(server).map(|base| base.local);
            self.lineage(base.or_else(|| self.parents(entity).next())?).find(has_pose)
        });
        self.smoothing.set_leader(entity, leader);
    }

    /// The entities that would despawn this one with them: the targets of its linked relationships,
    /// and the base of its footing.
    pub(crate) fn parents(&self, entity: Entity) -> impl Iterator<Item = Entity> {
        self.store.rows(entity).filter_map(move |(table, _)| {
            let ty = &self.schema.components[table];
            let is_parent =
                ty.relation.is_some_and(|relation| relation.linked) || ty.is::<Footing>();
            if is_parent {
                self.references.first_target(entity, table, ty.all_fields())
            } else {
                None
            }
        })
    }

    /// The parent that the server has sent for the entity, as its `ChildOf`.
    fn received_parent(&self, entity: Entity) -> Option<Entity> {
        let table = self.schema.components.index_of(TypeId::of::<ChildOf>())?;
        self.references.first_target(entity, table, self.schema.components[table].all_fields())
    }

    /// Drops the timelines and the blocks that nothing uses any more.
    pub(crate) fn sweep(&mut self, frame_tick: Tick) {
        self.smoothing.timelines.drop_unused();
        self.blocks.drop_unused(frame_tick, |replica, block| {
            self.store
                .rows(replica.local)
                .filter_map(|(table, row)| self.metas[table].get(row))
                .any(|meta| meta.motion.slot.is_some_and(|slot| slot.block == block))
        });
    }
}

/// Queues work on an entity that the game may have despawned by then.
pub(crate) fn queue_on_entity(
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

/// Queues the removal of a component from an entity that the game may have despawned by then.
pub(crate) fn queue_removal(queue: &mut CommandQueue, entity: Entity, component: ComponentId) {
    queue_on_entity(queue, entity, move |mut entity| {
        entity.remove_by_id(component);
    });
}
