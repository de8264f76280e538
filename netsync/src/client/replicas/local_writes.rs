//! In debug builds, warns when a client does what only the server can: write to one of the server's
//! fields, or spawn a networked entity.

use bevy_ecs::prelude::*;
use typed_index_collections::TiVec;

use super::{ComponentKey, Replicas};
use crate::{
    base::{index::TableIndex, markers::Networked, side::Side},
    schema::{Schema, component::ComponentType, storage::Scanner},
    wire::mask::Mask,
    world::level::LevelKey,
};

/// Watches one table for the game's writes.
struct TableWatch {
    /// Finds the entities whose component has been written to.
    scanner: Scanner,
    /// The fields that can be checked, and have had no warning yet.
    unwarned: Mask,
}

impl TableWatch {
    fn new(world: &mut World, ty: &ComponentType) -> Self {
        // Only a field that holds exactly what was received can be compared with the received copy.
        let unwarned = if ty.storage.exact {
            ty.all_fields().without(ty.roles.interpolated)
        } else {
            Mask::NONE
        };
        Self { scanner: (ty.storage.scanner)(world, Side::Client), unwarned }
    }

    /// Warns of the fields of one component that differ from the received copy.
    fn check(&mut self, world: &World, replicas: &Replicas, component: ComponentKey) {
        let ComponentKey { entity, table } = component;
        let Some(row) = replicas.store.row(entity, table) else { return };
        let ty = &replicas.schema.components[table];
        let mut forbidden = self.unwarned;
        if replicas.owner_writes.is_granted(component) {
            forbidden = forbidden.without(ty.roles.from_owner);
        }
        let received = replicas.store.tables[table].row(row);
        let edited = ty.read(world, entity, |live| ty.differing(forbidden, received, live));
        let edited = edited.unwrap_or_default();
        for field in edited.iter() {
            log::warn!(
                "this client wrote to `{}` on {entity}, which only the server can change; \
                 send a command, mark it `from_owner`, or run that system only if `is_server`",
                ty.fields[field].label,
            );
        }
        self.unwarned = self.unwarned.without(edited);
    }
}

/// Finds the game's mistakes, and warns of each kind once.
pub(crate) struct LocalWrites {
    tables: TiVec<TableIndex, TableWatch>,
    /// Finds the networked entities that this client spawned. It is `None` after its warning.
    spawned: Option<QueryState<Entity, (With<Networked>, Without<LevelKey>)>>,
}

impl LocalWrites {
    pub(crate) fn new(world: &mut World, schema: &Schema) -> Self {
        Self {
            spawned: Some(world.query_filtered()),
            tables: schema.components.iter().map(|ty| TableWatch::new(world, ty)).collect(),
        }
    }

    pub(crate) fn check(&mut self, world: &World, replicas: &Replicas) {
        if let Some(entity) = self.spawned.as_mut().and_then(|spawned| spawned.iter(world).next()) {
            log::warn!(
                "this client made {entity} `Networked`, which sends it to nobody; \
                 send a command, give it a `LevelKey`, or run that system only if `is_server`",
            );
            self.spawned = None;
        }
        let mut written = Vec::new();
        for (table, watch) in self.tables.iter_mut_enumerated() {
            (watch.scanner)(world, &mut written);
            for entity in written.drain(..) {
                watch.check(world, replicas, ComponentKey { entity, table });
            }
        }
    }
}
