//! In debug builds, warns when a client does what only the server can: write to one of the server's
//! fields, or spawn a networked entity.

use bevy_ecs::prelude::*;
use bevy_platform::collections::HashSet;

use super::{
    Ids,
    damage::{Fault, Repair},
};
use crate::{
    base::{
        index::{FieldIndex, TableIndex},
        markers::{InScope, Networked},
    },
    schema::Schema,
    world::level::LevelKey,
};

/// Warns of each kind of mistake once.
pub(crate) struct Mistakes {
    /// The fields that have had their warning.
    pub(crate) written: HashSet<(TableIndex, FieldIndex)>,
    /// Finds the networked entities that this client spawned. It is `None` after its warning. A
    /// replica is no such entity, even if one of its components requires `Networked`.
    spawned: Option<QueryState<Entity, (With<Networked>, Without<LevelKey>, Without<InScope>)>>,
}

impl Mistakes {
    pub(crate) fn new(world: &mut World) -> Self {
        Self { written: HashSet::default(), spawned: Some(world.query_filtered()) }
    }

    pub(crate) fn check_spawns(&mut self, world: &World, ids: &Ids) {
        let Some(spawned) = &mut self.spawned else { return };
        if let Some(entity) = spawned.iter(world).find(|&entity| ids.server_id(entity).is_none()) {
            log::warn!(
                "this client made {entity} `Networked`, which sends it to nobody; \
                 send a command, give it a `LevelKey`, or run that system only if `is_server`",
            );
            self.spawned = None;
        }
    }

    /// Warns if the repair undoes a write. One that the server went on to make too needs no repair.
    pub(crate) fn note_repair(&mut self, schema: &Schema, repair: Repair) {
        let Repair { entity, fault: Fault::Field { table, field } } = repair else { return };
        let ty = &schema.components[table];
        if ty.storage.exact && self.written.insert((table, field)) {
            log::warn!(
                "this client wrote to `{}` on {entity}, which only the server can change, so it is set back once left alone; \
                 send a command, mark it `from_owner` or `predict`, or run that system only if `is_server`",
                ty.fields[field].label,
            );
        }
    }
}
