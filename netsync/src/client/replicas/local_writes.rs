//! In debug builds, warns of what a client does that only the server can: a write to the server's
//! field, or a spawn of a networked entity.

use bevy_ecs::prelude::*;
use typed_index_collections::TiVec;

use super::Replicas;
use crate::{
    base::{index::TableIndex, markers::Networked, side::Side},
    schema::{Schema, storage::Scanner},
    wire::mask::Mask,
    world::level::LevelKey,
};

pub(crate) struct LocalWrites {
    /// For each table, the fields that have had no warning yet.
    tables: TiVec<TableIndex, (Scanner, Mask)>,
    /// `None` after its warning.
    spawned: Option<QueryState<Entity, (With<Networked>, Without<LevelKey>)>>,
}

impl LocalWrites {
    pub(crate) fn new(world: &mut World, schema: &Schema) -> Self {
        let components = schema.components.iter();
        Self {
            spawned: Some(world.query_filtered()),
            tables: components
                .map(|c| {
                    (
                        (c.storage.scanner)(world, Side::Client),
                        if c.storage.exact {
                            c.all_fields().without(c.roles.interpolated)
                        } else {
                            Mask::NONE
                        },
                    )
                })
                .collect(),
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
        for (table, (scanner, unwarned)) in self.tables.iter_mut_enumerated() {
            let (ty, copies) = (&replicas.schema.components[table], &replicas.store.tables[table]);
            scanner(world, &mut written);
            for entity in written.drain(..) {
                let Some(row) = replicas.store.row(entity, table) else { continue };
                let allowed = if replicas.owner_writes.holds(entity, table) {
                    ty.roles.from_owner
                } else {
                    Mask::NONE
                };
                let edited = ty.read(world, entity, |live| {
                    ty.differing(unwarned.without(allowed), copies.row(row), live)
                });
                let edited = edited.unwrap_or_default();
                for field in edited.iter() {
                    log::warn!(
                        "this client wrote to `{}` on {entity}, which only the server can change; \
                         send a command, mark it `from_owner`, or run that system only if `is_server`",
                        ty.fields[field].label,
                    );
                }
                *unwarned = unwarned.without(edited);
            }
        }
    }
}
