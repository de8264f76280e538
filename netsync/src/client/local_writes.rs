//! In debug builds, warns of a client's write to a field that only the server can change.

use bevy_ecs::prelude::*;

use crate::{
    schema::{Schema, component::Scanner, store::Store},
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
                .map(|c| ((c.scanner)(world, Side::Client), c.all_fields()))
                .collect(),
        }
    }

    pub(super) fn check(&mut self, world: &World, schema: &Schema, received: &Store) {
        let mut written = Vec::new();
        for (table, (scanner, unwarned)) in self.tables.iter_mut().enumerate() {
            let (ty, columns) = (&schema.components[table], &received.tables[table].columns);
            scanner(world, &mut written);
            for entity in written.drain(..) {
                let Some((row, component)) =
                    received.row(entity, table).zip((ty.get)(world, entity))
                else {
                    continue;
                };
                let edited: Mask =
                    unwarned.iter().filter(|&f| columns[f].differs(row, component)).collect();
                for field in edited.iter() {
                    log::warn!(
                        "this client wrote to `{}` on {entity}, which only the server can change; \
                         send a command, or run that system only if `is_server`",
                        ty.fields[field].label,
                    );
                }
                *unwarned = unwarned.without(edited);
            }
        }
    }
}
