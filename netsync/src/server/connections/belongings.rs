//! What a client takes along when it leaves: the entities that it owns, and nobody else's.

use bevy_ecs::{prelude::*, resource::IsResource};

use crate::world::{
    components::{KeepOnLeave, OwnedBy, Owns},
    hierarchy,
};

pub(super) fn owned_entities(world: &World, client: Entity) -> Vec<Entity> {
    world.get::<Owns>(client).map(|owns| owns.iter().collect()).unwrap_or_default()
}

/// Despawns what a client `owned` as it left, except for what is to outlast it. The game may have
/// given an entity to another client since.
pub(crate) fn despawn_owned(world: &mut World, client: Entity, owned: Vec<Entity>) {
    let stays = |world: &World, entity| {
        world.get::<OwnedBy>(entity).is_some_and(|owner| owner.0 != client)
            || world.get::<KeepOnLeave>(entity).is_some()
            || world.get::<IsResource>(entity).is_some()
    };
    for entity in owned {
        if !stays(world, entity) {
            hierarchy::despawn_sparing(world, entity, stays);
        }
    }
}
