//! A client whose own code damages its replicas.

use fastrand::Rng;

use super::{
    holdings,
    scenery::Paint,
    sight::{Hideable, lineage},
};
use crate::support::*;

/// The parents that a client has given to its replicas.
#[derive(Default)]
pub struct GivenParents(Vec<(Entity, ChildOf)>);

impl GivenParents {
    /// Takes back those that are out of the player's sight by now. netsync leaves such a parent
    /// alone, as it does any that is the client's own.
    pub fn take_back(&mut self, world: &mut World) {
        for (child, child_of) in self.0.drain(..) {
            if world.get(child) == Some(&child_of)
                && world.get::<InScope>(child_of.parent()).is_none()
            {
                world.entity_mut(child).remove::<ChildOf>();
            }
        }
    }
}

/// One of a remote client's doings.
pub fn damage(world: &mut World, rng: &mut Rng, given: &mut GivenParents) {
    let mut replicas = all_with::<Hideable>(world);
    replicas.retain(|&entity| world.entity(entity).contains::<InScope>());
    let Some((&entity, &other)) = rng.choice(&replicas).zip(rng.choice(&replicas)) else { return };
    let is_ancestor = lineage(world, other).any(|ancestor| ancestor == entity);
    let root = lineage(world, entity).last().unwrap_or(entity);
    let mut found = world.entity_mut(entity);
    match rng.u8(..16) {
        0 => found.despawn(),
        1 => _ = world.despawn(root),
        2 => _ = found.insert(Paint(rng.u8(..))),
        3 => _ = found.remove::<Paint>(),
        4 => _ = found.remove::<Disabled>(),
        5 => _ = found.remove::<(InScope, LocallyOwned)>(),
        6 => _ = found.remove::<SyncTransform>(),
        7 => _ = found.remove::<ChildOf>(),
        8 if !is_ancestor => {
            found.insert(ChildOf(other));
            given.0.push((entity, ChildOf(other)));
        }
        9 if let Some(mut transform) = world.get_mut::<Transform>(root) => {
            transform.translation.x += 1.0;
        }
        10 if world.get::<SyncTransform>(entity).is_some() => {
            _ = world.entity_mut(entity).remove::<Transform>()
        }
        11 => _ = world.entity_mut(entity).remove::<Children>(),
        12..=15 => holdings::damage(world, entity, rng),
        _ => {}
    }
    world.flush();
}
