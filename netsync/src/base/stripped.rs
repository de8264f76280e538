//! The replicas from which something has been taken, recorded as it happens.

use bevy_ecs::{lifecycle::HookContext, prelude::*, world::DeferredWorld};

use super::running::Running;

/// The entities that have been despawned, or have lost a synced component or one of netsync's
/// markers, whoever did that. It exists, as `Running<Stripped>`, while a remote client runs.
#[derive(Default)]
pub(crate) struct Stripped(pub(crate) Vec<Entity>);

pub(crate) fn note(world: &mut DeferredWorld, entity: Entity) {
    if let Some(mut running) = world.get_resource_mut::<Running<Stripped>>()
        && let Some(Stripped(entities)) = running.inner()
        && entities.last() != Some(&entity)
    {
        entities.push(entity);
    }
}

/// The hook for the removal of a marker that a replica must have.
pub(crate) fn marker_removed(mut world: DeferredWorld, context: HookContext) {
    note(&mut world, context.entity);
}
