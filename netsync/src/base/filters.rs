//! Queries that find disabled entities too.

use bevy_ecs::{entity_disabling::DefaultQueryFilters, prelude::*, query::QueryFilter};

/// Runs `work` so that the queries which it creates match entities whatever disables them.
///
/// `Allow<Disabled>` would not do, since a game can register disabling components of its own.
pub(crate) fn including_disabled<R>(world: &mut World, work: impl FnOnce(&mut World) -> R) -> R {
    let mut filters = DefaultQueryFilters::empty();
    swap_filters(world, &mut filters);
    let result = work(world);
    swap_filters(world, &mut filters);
    result
}

fn swap_filters(world: &mut World, other: &mut DefaultQueryFilters) {
    if let Some(mut filters) = world.get_resource_mut::<DefaultQueryFilters>() {
        std::mem::swap(filters.bypass_change_detection(), other);
    }
}

/// The entities that match the filter, disabled ones included.
pub(crate) fn all_entities<F: QueryFilter>(world: &mut World) -> Vec<Entity> {
    including_disabled(world, World::query_filtered::<Entity, F>).iter(world).collect()
}
