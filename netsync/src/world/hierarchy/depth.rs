//! Despawns hierarchies of any depth. Bevy does so by recursion, for which the stack is too small.

use bevy_ecs::{entity::EntityHashSet, prelude::*};

use super::children;

/// Bevy is left to despawn this many generations at once, in its usual order.
const GENERATIONS: usize = 128;

/// Despawns the entity and its descendants, if it exists.
pub(crate) fn despawn(world: &mut World, entity: Entity) {
    despawn_distant_descendants(world, vec![entity]);
    let _ = world.try_despawn(entity);
}

/// Leaves no more generations below these entities than Bevy can despawn.
pub(crate) fn despawn_distant_descendants(world: &mut World, mut generation: Vec<Entity>) {
    let mut distant = Vec::new();
    // This ends the walk even if the children form a ring.
    let mut seen = EntityHashSet::default();
    let mut depth = 0;
    while !generation.is_empty() {
        let below = generation.into_iter().flat_map(|parent| children(world, parent));
        generation = below.filter(|&child| seen.insert(child)).collect();
        depth += 1;
        if depth % GENERATIONS == 0 {
            distant.extend(&generation);
        }
    }
    for entity in distant.into_iter().rev() {
        let _ = world.try_despawn(entity);
    }
}
