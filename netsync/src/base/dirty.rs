//! Structural changes, recorded as they happen for the server's next tick. A slow tick would miss
//! them in `RemovedComponents`.
//!
//! Components of every layer name these hooks, so none of them has to know the server.

use std::any::TypeId;

use bevy_ecs::{lifecycle::HookContext, prelude::*, world::DeferredWorld};

use super::{compat::OnRemove, running::Running, stripped};

/// The changes recorded so far, and the server's functions for those that can't wait for the tick.
/// It exists, as `Running<Dirty>`, for as long as a server runs.
pub(crate) struct Dirty {
    /// The entities whose audience may have changed since the last tick.
    pub(crate) marked: Vec<Entity>,
    /// Captures an entity's last values as it is despawned. An observer would not do, since it
    /// could run before one of the game's that still writes to the entity.
    pub(crate) on_despawn: fn(&mut DeferredWorld, Entity),
    /// Is told of the despawn of an entity with children, networked or not, while they still exist.
    pub(crate) on_parent_despawn: fn(&mut DeferredWorld, Entity),
    /// Takes note that an entity loses the synced component of this type.
    pub(crate) on_remove: fn(&mut DeferredWorld, Entity, TypeId),
}

/// Makes the next tick work out who sees the entity, and send all its waiting changes.
pub(crate) fn mark(world: &mut DeferredWorld, entity: Entity) {
    if let Some(mut running) = world.get_resource_mut::<Running<Dirty>>()
        && let Some(dirty) = running.inner()
    {
        dirty.marked.push(entity);
    }
}

/// The hook of a component that has a say in who sees its entity.
pub(crate) fn audience_changed(mut world: DeferredWorld, context: HookContext) {
    mark(&mut world, context.entity);
}

/// The hook for the despawn of a networked entity.
pub(crate) fn despawned(mut world: DeferredWorld, context: HookContext) {
    if let Some(&Dirty { on_despawn, .. }) = Running::get(&world) {
        on_despawn(&mut world, context.entity);
    }
}

pub(crate) fn parent_despawned(world: &mut DeferredWorld, parent: Entity) {
    if let Some(&Dirty { on_parent_despawn, .. }) = Running::get(world) {
        on_parent_despawn(world, parent);
    }
}

/// The observer for the removal of a synced component.
pub(crate) fn component_removed<C: Component>(removed: OnRemove<C>, mut world: DeferredWorld) {
    if let Some(&Dirty { on_remove, .. }) = Running::get(&world) {
        on_remove(&mut world, removed.entity, TypeId::of::<C>());
    } else {
        stripped::note(&mut world, removed.entity);
    }
}
