//! Keeps the blend of an entity's steps out of the `GlobalTransform` that its game simulates with.
//!
//! That component has to hold what was drawn until the renderer has read it, and until Bevy has kept
//! it in `PreUpdate` for motion vectors and picking.

use bevy_ecs::prelude::*;
use bevy_transform::components::{GlobalTransform, Transform};

use super::{placing, space::parent_of};

/// The entities that this machine moves, and that it has drawn somewhere else in the last frame.
#[derive(Resource, Default)]
pub(crate) struct Blended(pub(crate) Vec<Entity>);

/// A `GlobalTransform` that has been worked out anew.
struct Replaced {
    entity: Entity,
    drawn: GlobalTransform,
    simulated: GlobalTransform,
}

/// Takes the blend out of those entities and their descendants, for the rest of the frame.
pub(crate) fn restore(world: &mut World) {
    let blended = std::mem::take(&mut world.resource_mut::<Blended>().0);
    replace(world, blended);
}

/// Takes the blend out only while `work` runs.
pub(crate) fn without<R>(world: &mut World, work: impl FnOnce(&mut World) -> R) -> R {
    let blended = world.resource::<Blended>().0.clone();
    let replaced = replace(world, blended);
    let result = work(world);
    for Replaced { entity, drawn, simulated } in replaced.into_iter().rev() {
        if let Some(mut global) = world.get_mut::<GlobalTransform>(entity)
            && *global == simulated
        {
            *global = drawn;
        }
    }
    result
}

fn replace(world: &mut World, mut pending: Vec<Entity>) -> Vec<Replaced> {
    let mut replaced = Vec::new();
    placing::sort_by_depth(world, &mut pending);
    pending.dedup();
    pending.reverse();
    // The limit ends the walk even if the children form a ring.
    for _ in 0..pending.len() + 2 * world.entities().len() as usize {
        let Some(entity) = pending.pop() else { break };
        let Some(&transform) = world.get::<Transform>(entity) else { continue };
        let parent = parent_of(world, entity).and_then(|parent| world.get(parent).copied());
        let simulated = parent.unwrap_or(GlobalTransform::IDENTITY) * transform;
        let global = world.get_mut::<GlobalTransform>(entity);
        if let Some(drawn) = global.and_then(|mut global| global.replace_if_neq(simulated)) {
            replaced.push(Replaced { entity, drawn, simulated });
            pending.extend(world.get::<Children>(entity).into_iter().flatten());
        }
    }
    replaced
}
