//! In debug builds, warns when a step writes a field that this client doesn't predict.
//!
//! Bevy tells only which components a step may have written. So those are copied in the next frame, to see
//! which fields really change.

use bevy_ecs::prelude::*;
use typed_index_collections::TiVec;

use crate::{
    base::{index::TableIndex, markers::PredictedAsViewer, running::Running, side::Side},
    client::{Client, replicas::ComponentKey},
    schema::{access::Boxed, storage::Scanner},
};

pub(super) struct StrayWrites {
    scanners: TiVec<TableIndex, Scanner>,
    /// The components that the latest steps may have written, and their fields before this frame's steps.
    suspects: Vec<(ComponentKey, Vec<Boxed>)>,
    last_step: u64,
}

impl StrayWrites {
    /// Lists what has been written since the last call.
    fn scan(&mut self, world: &World) -> Vec<ComponentKey> {
        let (mut written, mut entities) = (Vec::new(), Vec::new());
        for (table, scanner) in self.scanners.iter_mut_enumerated() {
            scanner(world, &mut entities);
            written.extend(entities.drain(..).map(|entity| ComponentKey { entity, table }));
        }
        written
    }
}

/// Precedes a frame's steps.
pub(super) fn begin(world: &mut World) {
    Running::<Client>::with(world, |Client { prediction, schema, mistakes, .. }, world| {
        if mistakes.is_none() {
            return;
        }
        let watch = prediction.stray_writes.get_or_insert_with(|| StrayWrites {
            scanners: schema
                .components
                .iter()
                .map(|ty| (ty.storage.scanner)(world, Side::Client))
                .collect(),
            suspects: Vec::new(),
            last_step: 0,
        });
        watch.scan(world);
        watch.last_step = prediction.last_step;
        for (ComponentKey { entity, table }, values) in &mut watch.suspects {
            let ty = &schema.components[*table];
            let copy = ty.read(world, *entity, |live| {
                ty.fields.iter().map(|field| field.access.boxed(field.access.get(live))).collect()
            });
            *values = copy.unwrap_or_default();
        }
    });
}

/// Follows a frame's steps.
pub(super) fn end(world: &mut World) {
    Running::<Client>::with(
        world,
        |Client { prediction, schema, mistakes, replicas, .. }, world| {
            let (Some(mistakes), Some(watch)) = (mistakes, &mut prediction.stray_writes) else {
                return;
            };
            if watch.last_step == prediction.last_step {
                return;
            }
            for (key @ ComponentKey { entity, table }, before) in
                std::mem::take(&mut watch.suspects)
            {
                let ty = &schema.components[table];
                let mut allowed = replicas.predicted_fields(world, entity, table);
                if replicas.owner_writes.is_granted(key) {
                    allowed = allowed.or(ty.roles.from_owner);
                }
                let fix = if ty.is_private() && world.get::<PredictedAsViewer>(entity).is_some() {
                    "make it public and `predict`"
                } else if replicas.predicted.contains(entity) {
                    "mark it `predict`"
                } else {
                    "add `With<Predicted>` to the query"
                };
                ty.read(world, entity, |live| {
                for ((index, field), before) in ty.fields.iter_enumerated().zip(&before) {
                    if !allowed.contains(index)
                        && !field.access.same(&**before, field.access.get(live))
                        && mistakes.written.insert((table, index))
                    {
                        log::warn!(
                            "`Simulate` wrote to `{}` on {entity}, which this client doesn't predict; \
                             {fix}, or run that system only if `is_server`",
                            field.label.replace("netsync::", ""),
                        );
                    }
                }
            });
            }
            // A replay sets a predicted spawn to its bundle again.
            let is_replica = |key: &ComponentKey| {
                prediction.entities.get(&key.entity).is_none_or(|entity| entity.server.is_some())
            };
            watch.suspects = watch
                .scan(world)
                .into_iter()
                .filter(is_replica)
                .map(|key| (key, Vec::new()))
                .collect();
        },
    );
}
