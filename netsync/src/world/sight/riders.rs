//! Keeps what a player's entities stand on in its range.
//!
//! A hierarchy is seen from the cell of its root. A sailor at the bow of a long ship may be far from
//! there, and would lose the ship and all who are aboard.

use bevy_ecs::{entity::EntityHashMap, prelude::*};

use crate::{
    base::{dirty, markers::Networked},
    world::{components::OwnedBy, hierarchy},
};

/// On the topmost networked entity of a hierarchy: the other clients that own something in it, in
/// order. It counts as an `InRangeOf` that lists them.
#[derive(Component, PartialEq)]
#[component(immutable, on_insert = dirty::audience_changed, on_remove = dirty::audience_changed)]
pub(crate) struct Riders(pub(crate) Vec<Entity>);

/// Brings every [`Riders`] up to date.
pub(super) fn list_riders(
    world: &World,
    owned: Query<(Entity, &OwnedBy)>,
    listed: Query<(Entity, &Riders)>,
    mut commands: Commands,
) {
    let mut by_root = EntityHashMap::<Vec<Entity>>::default();
    for (entity, owned_by) in &owned {
        let ancestors = hierarchy::lineage(world, entity).skip(1);
        if let Some(root) =
            ancestors.filter(|&ancestor| world.get::<Networked>(ancestor).is_some()).last()
            && world.get(root) != Some(owned_by)
        {
            by_root.entry(root).or_default().push(owned_by.0);
        }
    }

    for (root, _) in &listed {
        if !by_root.contains_key(&root) {
            commands.entity(root).try_remove::<Riders>();
        }
    }
    for (root, mut clients) in by_root {
        clients.sort_unstable();
        clients.dedup();
        let riders = Riders(clients);
        if world.get(root) != Some(&riders) {
            commands.entity(root).try_insert(riders);
        }
    }
}
