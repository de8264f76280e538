//! What a client takes along when it leaves: the entities that it owns, and nobody else's.

use bevy_ecs::{
    entity::EntityHashSet, entity_disabling::Disabled, prelude::*, resource::IsResource,
};

use crate::world::{
    components::{KeepOnLeave, OwnedBy, Owns},
    hierarchy,
};

pub(super) fn owned_entities(world: &World, client: Entity) -> Vec<Entity> {
    world.get::<Owns>(client).map(|owns| owns.iter().collect()).unwrap_or_default()
}

/// Whether an entity is to outlast the client that owns it or one of its ancestors.
fn outlasts(world: &World, entity: Entity, client: Entity) -> bool {
    world.get::<OwnedBy>(entity).is_some_and(|owner| owner.0 != client)
        || world.get::<KeepOnLeave>(entity).is_some()
        || world.get::<IsResource>(entity).is_some()
}

/// Despawns what a client `owned` as it left, except for what is to outlast it. The game may have
/// given an entity to another client since.
pub(crate) fn despawn_owned(world: &mut World, client: Entity, owned: Vec<Entity>) {
    let stays = |world: &World, entity| outlasts(world, entity, client);
    for entity in owned {
        if !stays(world, entity) {
            hierarchy::despawn_sparing(world, entity, stays);
        }
    }
}

/// The entities that would be despawned if the client left, without those that are `Disabled`.
pub(super) fn in_play(world: &World, client: Entity) -> Vec<Entity> {
    let mut found = Vec::new();
    let mut seen = EntityHashSet::new();
    let mut open = owned_entities(world, client);
    while let Some(entity) = open.pop() {
        if seen.insert(entity) && !outlasts(world, entity, client) {
            open.extend(world.get::<Children>(entity).into_iter().flatten());
            if world.get::<Disabled>(entity).is_none() {
                found.push(entity);
            }
        }
    }
    found
}
