//! A client's part in placing the entities that count from a platform or from a former parent.

use bevy_ecs::prelude::*;
use typed_index_collections::TiVec;

use super::{ComponentKey, Ids, ReceivedMeta, Replicas, predicted::PredictedSet};
use crate::{
    base::{
        index::{RowIndex, TableIndex},
        running::Running,
        time::Millis,
    },
    client::{Client, owner::OwnerWrites, smoothing::Smoothing},
    schema::{Schema, store::Store},
    world::transform::riding::{self, Machine},
};

/// What riding has to know of a client.
pub(crate) struct ClientMachine<'a> {
    ids: &'a Ids,
    owner_writes: &'a OwnerWrites,
    predicted: &'a PredictedSet,
    schema: &'a Schema,
    pose_table: TableIndex,
    store: &'a Store,
    metas: &'a TiVec<TableIndex, TiVec<RowIndex, ReceivedMeta>>,
}

impl ClientMachine<'_> {
    /// The interval at which the entity's pose is sampled, which may be shorter than its own.
    pub(crate) fn pose_interval(&self, entity: Entity) -> Option<Millis> {
        let row = self.store.row(entity, self.pose_table)?;
        Some(self.metas[self.pose_table][row].motion.timing.interval)
    }
}

impl Machine for ClientMachine<'_> {
    fn moves(&self, world: &World, entity: Entity) -> bool {
        let pose = &self.schema.components[self.pose_table];
        self.owner_writes.is_granted(ComponentKey { entity, table: self.pose_table })
            || (self.predicted.contains(entity) && !pose.predicted_on(world, entity).is_empty())
    }

    fn server_id(&self, local: Entity) -> Option<Entity> {
        self.ids.server_id(local)
    }

    fn local(&self, server: Entity) -> Option<Entity> {
        self.ids.in_scope(server)
    }
}

impl Replicas {
    pub(crate) fn smoothing_and_machine(&mut self) -> (&mut Smoothing, &Schema, ClientMachine<'_>) {
        let pose_table = self.smoothing.pose_table;
        let machine = ClientMachine {
            ids: &self.ids,
            owner_writes: &self.owner_writes,
            predicted: &self.predicted,
            schema: &self.schema,
            pose_table,
            store: &self.store,
            metas: &self.metas,
        };
        (&mut self.smoothing, &self.schema, machine)
    }
}

/// On a remote client: brings all entities in line with their parents and platforms.
pub(crate) fn place(world: &mut World) {
    if !riding::has_work(world) {
        return;
    }
    let queue = Running::<Client>::with(world, |Client { replicas, .. }, world| {
        (!replicas.on_host).then(|| riding::update(world, &replicas.smoothing_and_machine().2))
    });
    if let Some(mut queue) = queue.flatten() {
        queue.apply(world);
    }
}
