//! In debug builds, warns of a client's write to a field that only the server can change.

use bevy_ecs::prelude::*;

use super::replicas::Replicas;
use crate::{
    schema::{Schema, storage::Scanner},
    transport::endpoint::Side,
    wire::frame::Mask,
};

pub(super) struct LocalWrites {
    /// For each table, the fields that have had no warning yet.
    tables: Vec<(Scanner, Mask)>,
}

impl LocalWrites {
    pub(super) fn new(world: &mut World, schema: &Schema) -> Self {
        let components = schema.components.iter();
        Self {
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

    pub(super) fn check(&mut self, world: &World, replicas: &Replicas) {
        let mut written = Vec::new();
        for (table, (scanner, unwarned)) in self.tables.iter_mut().enumerate() {
            let (ty, copies) = (&replicas.schema.components[table], &replicas.store.tables[table]);
            scanner(world, &mut written);
            for entity in written.drain(..) {
                let Some(row) = replicas.store.row(entity, table) else { continue };
                let allowed = if replicas.claims.holds(entity, table) {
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
