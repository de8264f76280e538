//! Takes entities out from under ancestors that are about to be despawned.

use bevy_ecs::{entity::EntityHashSet, prelude::*};
use bevy_transform::components::Transform;

use super::{children, cut_loose, despawn, lineage};

/// Despawns `entity` and its descendants, except for those that `stays` chooses and what is below
/// them. Those keep their place in the world, and become children of the entity's own parent.
pub(crate) fn despawn_sparing(
    world: &mut World,
    entity: Entity,
    stays: impl Fn(&World, Entity) -> bool,
) {
    let mut spared = Vec::new();
    let mut open = children(world, entity);
    let mut seen = EntityHashSet::from_iter([entity]);
    while let Some(descendant) = open.pop() {
        if !seen.insert(descendant) {
            continue;
        }
        if stays(world, descendant) {
            spared.push(descendant);
        } else {
            open.extend(children(world, descendant));
        }
    }
    for descendant in spared {
        lift_out(world, descendant, &seen);
    }
    despawn(world, entity);
}

/// Detaches `entity` from all its ancestors, and keeps its place in the world.
pub(crate) fn put_down(world: &mut World, entity: Entity) {
    let ancestors = lineage(world, entity).skip(1).collect();
    lift_out(world, entity, &ancestors);
}

/// Detaches `entity` from its `doomed` ancestors, and makes it a child of the first one above them.
fn lift_out(world: &mut World, entity: Entity, doomed: &EntityHashSet) {
    let transform_of = |entity| world.get::<Transform>(entity).copied();
    let parent_of = |entity| world.get::<ChildOf>(entity).map(ChildOf::parent);
    let mut transform = transform_of(entity);
    let mut parent = parent_of(entity);
    // The limit ends the walk even if the ancestors form a ring.
    for _ in 0..doomed.len() {
        let Some(ancestor) = parent.filter(|parent| doomed.contains(parent)) else { break };
        if let (Some(outer), Some(inner)) = (transform_of(ancestor), transform) {
            transform = Some(outer * inner);
        }
        parent = parent_of(ancestor);
    }

    cut_loose(world, entity);
    let new_parent =
        parent.filter(|&parent| !doomed.contains(&parent) && world.get_entity(parent).is_ok());
    let Ok(mut found) = world.get_entity_mut(entity) else { return };
    if let (Some(mut own), Some(transform)) = (found.get_mut::<Transform>(), transform) {
        own.set_if_neq(transform);
    }
    if let Some(parent) = new_parent {
        found.insert(ChildOf(parent));
    }
}
