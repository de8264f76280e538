//! Gives an [`Anchor`] to each networked ancestor whose place a client needs and would not get.

use bevy_ecs::{entity::EntityHashSet, prelude::*};
use bevy_transform::components::Transform;

use crate::{
    base::markers::Networked,
    world::{hierarchy::anchor::Anchor, transform::SyncTransform},
};

/// Queues the changes of anchors. `affected` has the entities that may have gained, lost or moved
/// an ancestor, and all their descendants.
pub(super) fn update(world: &World, affected: &[Entity], commands: &mut Commands) {
    let affected = affected.iter().filter_map(|&entity| world.get_entity(entity).ok());
    let mut visited = EntityHashSet::default();
    for entity in affected.clone().filter(has_synced_place) {
        anchor_ancestors(world, entity, &mut visited, commands);
    }
    for entity in affected {
        if entity.contains::<Anchor>() && !visited.contains(&entity.id()) {
            commands.entity(entity.id()).try_remove::<Anchor>();
        }
    }
}

fn has_synced_place(entity: &EntityRef) -> bool {
    entity.contains::<Networked>() && entity.contains::<SyncTransform>()
}

/// Goes up from `entity`, as far as the next ancestor that sees to its own.
fn anchor_ancestors<'w>(
    world: &'w World,
    mut entity: EntityRef<'w>,
    visited: &mut EntityHashSet,
    commands: &mut Commands,
) {
    while let Some(&ChildOf(parent)) = entity.get()
        && let Ok(ancestor) = world.get_entity(parent)
        && let Some(&transform) = ancestor.get::<Transform>()
        && !has_synced_place(&ancestor)
        && visited.insert(parent)
    {
        let anchor = Anchor(transform.into());
        if ancestor.contains::<Networked>() && ancestor.get() != Some(&anchor) {
            commands.entity(parent).try_insert(anchor);
        }
        entity = ancestor;
    }
}
