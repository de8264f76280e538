//! Gives a replica whose parent the player lacks a stand-in, made from its [`Footing`].

use bevy_ecs::{
    entity::EntityHashSet,
    prelude::*,
    reflect::{AppTypeRegistry, ReflectComponent},
};
use bevy_math::Affine3A;
use bevy_reflect::std_traits::ReflectDefault;
use bevy_transform::components::Transform;

use super::Presence;
use crate::{
    base::running::Running,
    client::Client,
    schema::bundle::Part,
    world::{
        hierarchy,
        hierarchy::footing::{Footing, StandInParent, Unplaced},
        level::LevelParent,
        transform::SyncTransform,
    },
};

/// Brings the parents of the [`Unplaced`] replicas up to date.
pub(crate) fn place(world: &mut World) {
    let mut new_parents = EntityHashSet::default();
    for entity in std::mem::take(&mut world.resource_mut::<Unplaced>().0) {
        let before = parent_of(world, entity);
        place_one(world, entity);
        new_parents.extend(parent_of(world, entity).filter(|&parent| Some(parent) != before));
    }
    for parent in new_parents {
        hierarchy::sort_sources::<ChildOf>(world, parent);
    }
}

fn parent_of(world: &World, entity: Entity) -> Option<Entity> {
    world.get(entity).map(ChildOf::parent)
}

fn place_one(world: &mut World, entity: Entity) {
    let Some(Client { replicas, .. }) = Running::<Client>::get(world) else { return };
    if replicas.ids.presence(entity) != Presence::InScope || replicas.borrowed.is_resource(entity) {
        return;
    }
    let received = replicas.received_parent(entity);
    // The game may have despawned the parent, which may go out of sight before it is brought back.
    let has_real_parent = received.is_some_and(|parent| {
        replicas.ids.presence(parent) == Presence::InScope && world.get_entity(parent).is_ok()
    });
    let stand_ins = stand_ins_of(world, entity);

    let Some(footing) = world.get::<Footing>(entity).filter(|_| !has_real_parent).cloned() else {
        let is_at_top = received.is_none() && is_outdated(world, entity, &Footing::default());
        if !stand_ins.is_empty() || is_at_top {
            set_parent(world, entity, received);
        }
        return;
    };
    let parent = parent_of(world, entity);
    let has_own_parent = parent.is_some() && parent != received && stand_ins.is_empty();
    if has_own_parent && !is_outdated(world, entity, &footing) {
        return;
    }
    if received.is_none() && footing.base.is_none() && footing.offsets.is_empty() {
        set_parent(world, entity, None);
    } else {
        stand_on(world, entity, &footing, stand_ins);
    }
}

/// Whether the entity is a level object under the parent that it was loaded with, although the
/// server's is somewhere else.
fn is_outdated(world: &World, entity: Entity, footing: &Footing) -> bool {
    let Some(&LevelParent(loaded)) = world.get(entity) else { return false };
    if parent_of(world, entity) != Some(loaded) {
        return false;
    }
    // A `Transform` that is not synced counts from this machine's own parent.
    let is_synced = world.get::<SyncTransform>(entity).is_some();
    footing.has_left_level_parent || (is_synced && !is_placed_as(world, loaded, footing))
}

/// Whether `parent` and its ancestors add up to the footing.
fn is_placed_as(world: &World, parent: Entity, footing: &Footing) -> bool {
    /// The two sides round differently. This is relative to the largest number in a transform.
    const TOLERANCE: f32 = 1e-5;

    let ancestors = || hierarchy::lineage(world, parent);
    if footing.base.is_some_and(|base| ancestors().all(|ancestor| ancestor != base)) {
        return false;
    }
    let below_base = ancestors().take_while(|&ancestor| Some(ancestor) != footing.base);
    let here = combine(below_base.map_while(|ancestor| world.get(ancestor).copied()));
    let there = combine(footing.offsets.iter().map(|&offset| offset.into()));
    let size = there.to_cols_array().into_iter().map(f32::abs).fold(1.0, f32::max);
    here.abs_diff_eq(there, size * TOLERANCE)
}

/// Combines the transforms of a lineage, the innermost first.
fn combine(transforms: impl Iterator<Item = Transform>) -> Affine3A {
    transforms.fold(Affine3A::IDENTITY, |inner, outer| outer.compute_affine() * inner)
}

/// The stand-ins above the entity, from the nearest outwards.
fn stand_ins_of(world: &World, entity: Entity) -> Vec<Entity> {
    let ancestors = hierarchy::lineage(world, entity).skip(1);
    ancestors.take_while(|&ancestor| world.get::<StandInParent>(ancestor).is_some()).collect()
}

/// Puts a stand-in for each of the footing's offsets above the entity, and reuses those that it has.
fn stand_on(world: &mut World, entity: Entity, footing: &Footing, stand_ins: Vec<Entity>) {
    let mut transforms: Vec<_> =
        footing.offsets.iter().map(|&offset| Transform::from(offset)).collect();
    if transforms.is_empty() {
        transforms.push(Transform::IDENTITY);
    }
    let mut stand_ins = stand_ins.into_iter();
    let mut child = entity;
    for transform in transforms {
        if world.get_entity(child).is_err() {
            return;
        }
        let stand_in = stand_ins.next().unwrap_or_else(|| spawn_stand_in(world));
        if let Some(mut present) = world.get_mut::<Transform>(stand_in) {
            present.set_if_neq(transform);
        }
        set_parent(world, child, Some(stand_in));
        child = stand_in;
    }
    set_parent(world, child, footing.base);
}

fn set_parent(world: &mut World, entity: Entity, parent: Option<Entity>) {
    if parent_of(world, entity) == parent {
        return;
    }
    if let Some(parent) = parent {
        Part::relationship(ChildOf(parent)).insert(world, entity);
        world.flush();
    } else if let Ok(mut entity) = world.get_entity_mut(entity) {
        entity.remove::<ChildOf>();
        world.flush();
    }
}

/// A stand-in gets Bevy's `Visibility` if the game has that type, which netsync doesn't depend on.
/// Without it, Bevy would warn of each child that is drawn, and not pass on the base's visibility.
fn spawn_stand_in(world: &mut World) -> Entity {
    const VISIBILITY: &str = "bevy_camera::visibility::Visibility";

    let registry = world.resource::<AppTypeRegistry>().clone();
    let registry = registry.read();
    let mut stand_in = world.spawn((StandInParent, Transform::IDENTITY));
    if let Some(visibility) = registry.get_with_type_path(VISIBILITY)
        && let Some(default) = visibility.data::<ReflectDefault>()
        && let Some(component) = visibility.data::<ReflectComponent>()
        && !stand_in.is_despawned()
    {
        component.insert(&mut stand_in, default.default().as_partial_reflect(), &registry);
    }
    stand_in.id()
}
