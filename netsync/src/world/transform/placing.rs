//! Keeps the `Transform` of an entity right while its pose counts from something else than its parent.
//!
//! Such an entity is *displaced*, and its pose is *held* beside its `Transform`. To *place* it is to
//! work out the `Transform` from the held pose. Whatever the game has done to the `Transform` since
//! then counts as a change of the pose.

use bevy_ecs::{entity::EntityHashSet, lifecycle::HookContext, prelude::*, world::DeferredWorld};
use bevy_transform::components::Transform;

use super::{
    basis::{self, Bases, Basis},
    riding::StandsOn,
    space::{compose, parent_of, parent_pose, relative},
};

/// No chain of parents and platforms is followed further than this.
pub(crate) const MAX_CHAIN: usize = 64;

/// The entities that are displaced or have a [`StandsOn`], and some that no longer do.
#[derive(Resource, Default)]
pub(crate) struct Displaced(pub(super) EntityHashSet);

/// A pose that doesn't count from the entity's parent.
#[derive(Clone, Copy)]
pub(crate) struct Held {
    pub(crate) basis: Basis,
    pub(super) pose: Transform,
    /// The `Transform` that stands for it.
    placed: Transform,
    /// This is `None` until the entity has been placed.
    origin: Option<Origin>,
    /// Whether the machine that moves the entity has it move with the basis.
    pub(super) is_carried: bool,
    /// Whether the `Transform` was given outright, since the basis can't be found.
    is_pinned: bool,
}

/// Where a basis was when an entity was placed, relative to the parent that the entity had.
#[derive(Clone, Copy, PartialEq)]
struct Origin {
    place: Transform,
    parent: Option<Entity>,
}

impl Held {
    /// Holds a pose for an entity whose `Transform` is `present`, and has yet to follow.
    pub(super) fn unplaced(basis: Basis, pose: Transform, present: Transform) -> Self {
        Self { basis, pose, placed: present, origin: None, is_carried: true, is_pinned: false }
    }
}

impl Origin {
    fn find(world: &World, entity: Entity, basis: Basis) -> Option<Self> {
        let place = basis::mount(world, entity, basis)?.place(world);
        let place = relative(parent_pose(world, entity), place);
        // Nothing can count from a parent whose scale is zero.
        place.is_finite().then(|| Self { place, parent: parent_of(world, entity) })
    }
}

/// The hook of a component that may make its entity displaced.
pub(super) fn note_displaced(mut world: DeferredWorld, HookContext { entity, .. }: HookContext) {
    let is_displaced = held(&world, entity).is_some() || world.get::<StandsOn>(entity).is_some();
    if is_displaced && let Some(mut displaced) = world.get_resource_mut::<Displaced>() {
        displaced.0.insert(entity);
    }
}

pub(crate) fn held(world: &World, entity: Entity) -> Option<&Held> {
    world.get::<Bases>(entity)?.held.as_deref()
}

/// Whether the game has written the `Transform` of a displaced entity since it was placed.
pub(super) fn is_edited(world: &World, entity: Entity) -> bool {
    held(world, entity).is_some_and(|held| world.get(entity) != Some(&held.placed))
}

/// Whether the entity holds a pose whose basis has never been found.
pub(super) fn is_unplaced(world: &World, entity: Entity) -> bool {
    held(world, entity).is_some_and(|held| basis::mount(world, entity, held.basis).is_none())
}

/// Whether the entity holds a pose that its `Transform` has yet to follow.
pub(super) fn has_new_pose(world: &World, entity: Entity) -> bool {
    held(world, entity).is_some_and(|held| held.origin.is_none())
}

/// Takes back what the game has done to the `Transform` of a displaced entity.
pub(super) fn undo_edits(world: &mut World, entity: Entity) {
    if let Some(&held) = held(world, entity).filter(|_| is_edited(world, entity)) {
        set(world, entity, Some(held), held.placed);
    }
}

/// The entity's basis, and its pose in that.
pub(crate) fn read(world: &World, found: EntityRef) -> Option<(Basis, Transform)> {
    let transform = *found.get::<Transform>()?;
    if let Some(held) = found.get::<Bases>().and_then(|bases| bases.held.as_deref()) {
        if held.placed == transform {
            return Some((held.basis, held.pose));
        }
        // The game has moved the entity on a basis that was still where it had been.
        let last = held.origin.filter(|origin| origin.parent == parent_of(world, found.id()));
        if let Some(origin) = last.or_else(|| Origin::find(world, found.id(), held.basis)) {
            return Some((held.basis, relative(origin.place, transform)));
        }
    }
    Some((basis::parent_basis(world, found), transform))
}

/// Gives the entity a pose. Unless that counts from the parent, the `Transform` follows only when
/// the entity is next placed.
pub(crate) fn write(world: &mut World, entity: Entity, basis: Basis, pose: Transform) {
    let Ok(found) = world.get_entity(entity) else { return };
    let Some(&present) = found.get::<Transform>() else { return };
    if basis == basis::parent_basis(world, found) {
        set(world, entity, None, pose);
    } else {
        set(world, entity, Some(Held::unplaced(basis, pose, present)), present);
    }
}

/// Sets both what is held and the `Transform`, which counts as changed.
fn set(world: &mut World, entity: Entity, held: Option<Held>, transform: Transform) {
    let Ok(mut found) = world.get_entity_mut(entity) else { return };
    if let Some(mut present) = found.get_mut::<Transform>() {
        *present = transform;
    }
    let Some(bases) = found.get_mut::<Bases>().map(Mut::into_inner) else { return };
    match (&mut bases.held, held) {
        (Some(present), Some(held)) => **present = held,
        (present, None) => *present = None,
        (present, Some(held)) => {
            *present = Some(Box::new(held));
            world.resource_mut::<Displaced>().0.insert(entity);
        }
    }
}

/// Has the pose count from the parent again, and leaves the `Transform` as it is.
pub(crate) fn release(world: &mut World, entity: Entity) {
    if held(world, entity).is_some()
        && let Some(&present) = world.get::<Transform>(entity)
    {
        set(world, entity, None, present);
    }
}

/// Has the pose count from `basis`, and leaves the `Transform` as it is.
pub(super) fn hold_here(world: &mut World, entity: Entity, basis: Basis, is_carried: bool) {
    let Some(&placed) = world.get::<Transform>(entity) else { return };
    let Some(origin) = Origin::find(world, entity, basis) else { return };
    let last = held(world, entity).filter(|held| held.basis == basis && held.placed == placed);
    if last.is_none_or(|last| last.origin != Some(origin) || last.is_carried != is_carried) {
        let pose = relative(origin.place, placed);
        let held = Held { basis, pose, placed, origin: Some(origin), is_carried, is_pinned: false };
        set(world, entity, Some(held), placed);
    }
}

/// Brings the `Transform` of a displaced entity up to date.
pub(crate) fn place(world: &mut World, entity: Entity) {
    let Some(&held) = held(world, entity).filter(|held| !held.is_pinned) else { return };
    let Ok(found) = world.get_entity(entity) else { return };
    let Some(&present) = found.get::<Transform>() else { return };
    let Some((basis, pose)) = read(world, found) else { return };
    if basis == basis::parent_basis(world, found) {
        set(world, entity, None, pose);
        return;
    }
    let Some(mount) = basis::mount(world, entity, basis) else { return };
    let Some(origin) = Origin::find(world, entity, basis) else { return };
    let has_moved = held.origin != Some(origin);
    if has_moved || present != held.placed {
        let placed = if has_moved { compose(origin.place, pose) } else { present };
        set(world, entity, Some(Held { pose, placed, origin: Some(origin), ..held }), placed);
    }
    let last_place = mount.place(world);
    if let Some(mut bases) = world.get_mut::<Bases>(entity) {
        basis::remember(&mut bases, basis::Mount { last_place, ..mount });
    }
}

/// Gives a displaced entity this `Transform` whatever its pose, or with `None` ends that.
pub(super) fn pin(world: &mut World, entity: Entity, transform: Option<Transform>) {
    let Some(&held) = held(world, entity) else { return };
    let placed = transform.unwrap_or(held.placed);
    if held.is_pinned != transform.is_some() || placed != held.placed {
        let is_pinned = transform.is_some();
        set(world, entity, Some(Held { placed, origin: None, is_pinned, ..held }), placed);
    }
}

/// Places an entity that this machine moves, unless the game carries it along by itself.
pub(super) fn carry(world: &mut World, entity: Entity) {
    if held(world, entity).is_some_and(|held| held.is_carried || held.origin.is_none()) {
        place(world, entity);
    }
}

/// What the entity's place follows from, nearest first: its basis, the basis of that, and so on.
pub(crate) fn supports(world: &World, entity: Entity) -> impl Iterator<Item = Entity> {
    let support = |&entity: &Entity| match held(world, entity) {
        Some(held) => basis::mount(world, entity, held.basis)?.entity,
        None => parent_of(world, entity),
    };
    std::iter::successors(support(&entity), support).take(MAX_CHAIN)
}

/// Sorts entities so that each comes after those that its `Transform` depends on.
pub(crate) fn sort_by_depth(world: &World, entities: &mut [Entity]) {
    entities.sort_by_cached_key(|&entity| {
        let below_parent =
            parent_of(world, entity).map(|parent| 1 + supports(world, parent).count());
        (supports(world, entity).count().max(below_parent.unwrap_or(0)), entity)
    });
}

/// The entities of [`Displaced`], in the order in which to place them.
pub(crate) fn displaced(world: &World) -> Vec<Entity> {
    let mut entities: Vec<_> = world.resource::<Displaced>().0.iter().copied().collect();
    sort_by_depth(world, &mut entities);
    entities
}

/// Places every displaced entity.
pub(crate) fn place_all(world: &mut World) {
    for entity in displaced(world) {
        place(world, entity);
    }
}

/// How the displaced entities stood before they were placed for the eye.
#[derive(Default)]
pub(crate) struct Standpoints(Vec<(Entity, Held)>);

impl Standpoints {
    /// Notes how they stand, unless the game has moved them since they were placed.
    pub(crate) fn note(&mut self, world: &World) {
        for &entity in &world.resource::<Displaced>().0 {
            if let Some(&held) = held(world, entity)
                && !is_edited(world, entity)
            {
                self.0.push((entity, held));
            }
        }
    }

    pub(crate) fn entities(&self) -> impl Iterator<Item = Entity> {
        self.0.iter().map(|&(entity, _)| entity)
    }

    /// Puts back exactly those that the game has not moved meanwhile.
    pub(crate) fn restore(&mut self, world: &mut World) {
        for (entity, before) in self.0.drain(..) {
            let Some(now) = held(world, entity) else { continue };
            let is_as_before = now.placed == before.placed && now.origin == before.origin;
            if !is_as_before && !is_edited(world, entity) {
                set(world, entity, Some(before), before.placed);
            }
        }
    }
}
