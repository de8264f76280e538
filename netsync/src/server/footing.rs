//! Works out the [`Footing`] of each entity whose parent some client lacks.

use std::{any::TypeId, cell::LazyCell};

use bevy_ecs::{entity::EntityHashSet, prelude::*};
use bevy_transform::components::Transform;

use super::{anchors, groups::audience::Audience};
use crate::{
    base::{dirty::Dirty, markers::Networked, running::Running},
    schema::{
        Schema,
        storage::{Scanner, scan},
    },
    world::{
        components::{OwnedBy, Owns},
        hierarchy,
        hierarchy::{
            anchor::Anchor,
            footing::{Footing, InFooting},
        },
        level,
        level::LevelKey,
        sight::{
            rooms::{InRoom, Room},
            view::ChangedViews,
            visibility::{AlwaysInRange, AnyRuleChanged, InRangeOf},
        },
    },
};

/// Finds the entities whose footing may have changed.
pub(super) struct FootingWatch {
    moved_ancestors: Scanner,
    changed_rules: Scanner,
    /// A game that syncs `Transform` in a way of its own needs no anchors.
    sends_anchors: bool,
}

impl FootingWatch {
    pub(super) fn new(world: &mut World, schema: &Schema) -> Self {
        Self {
            moved_ancestors: scan::<(Changed<Transform>, Or<(With<InFooting>, With<Anchor>)>)>(
                world,
            ),
            sends_anchors: schema.components.index_of(TypeId::of::<Transform>()).is_none(),
            changed_rules: scan::<(AnyRuleChanged, Or<(With<ChildOf>, With<Children>)>)>(world),
        }
    }

    /// Queues the changes of all footings and anchors.
    pub(super) fn update(&mut self, world: &World, commands: &mut Commands) {
        let mut candidates = Vec::new();
        (self.moved_ancestors)(world, &mut candidates);
        (self.changed_rules)(world, &mut candidates);
        if let Some(dirty) = Running::<Dirty>::get(world) {
            candidates.extend(&dirty.marked);
        }
        // An owner sees its entity wherever it is, but the parent only if its view allows.
        for &client in &world.resource::<ChangedViews>().0 {
            if let Some(owns) = world.get::<Owns>(client) {
                candidates.extend(owns.iter());
            }
        }
        candidates.retain(|&entity| world.get_entity(entity).is_ok_and(has_to_do_with_footings));
        hierarchy::append_descendants(world, &mut candidates);

        let mut seen = EntityHashSet::default();
        candidates.retain(|&entity| seen.insert(entity));
        if self.sends_anchors {
            anchors::update(world, &candidates, commands);
        }
        for entity in candidates {
            refresh(world, entity, commands);
        }
    }
}

/// Queues the change of one entity's footing, if it has changed.
pub(super) fn refresh(world: &World, entity: Entity, commands: &mut Commands) {
    let footing = footing_of(world, entity, commands);
    if world.get::<Footing>(entity) == footing.as_ref() {
        return;
    }
    match footing {
        Some(footing) => commands.entity(entity).try_insert(footing),
        None => commands.entity(entity).try_remove::<Footing>(),
    };
}

fn has_to_do_with_footings(entity: EntityRef) -> bool {
    entity.contains::<ChildOf>()
        || entity.contains::<Children>()
        || entity.contains::<Footing>()
        || entity.contains::<Anchor>()
        || entity.contains::<LevelKey>()
}

/// Returns `None` if a client needs nothing but the entity's `ChildOf`. The ancestors that go into
/// the footing are marked, so that a write to their `Transform` is noticed.
fn footing_of(world: &World, entity: Entity, commands: &mut Commands) -> Option<Footing> {
    let found = world.get_entity(entity).ok()?;
    if !found.contains::<Networked>() || !found.contains::<Transform>() {
        return None;
    }
    let parent_of = |entity: &EntityRef| world.get_entity(entity.get::<ChildOf>()?.parent()).ok();
    let parent = parent_of(&found);
    if parent.is_some_and(|parent| shares_audience_plainly(found, parent)) {
        return None;
    }

    let audience = LazyCell::new(|| Audience::of(world, entity));
    let mut footing = Footing {
        has_left_level_parent: level::has_left_its_parent(world, entity),
        ..Footing::default()
    };
    // The limit ends the walk even if the ancestors form a ring.
    let ancestors = std::iter::successors(parent, parent_of).take(world.entities().len() as usize);
    for (generation, ancestor) in ancestors.enumerate() {
        let transform = ancestor.get::<Transform>();
        if let Some(outer) = Audience::of(world, ancestor.id())
            && audience.as_ref()?.is_within(&outer, world)
        {
            if generation == 0 {
                return None;
            }
            footing.base = transform.is_some().then_some(ancestor.id());
            break;
        }
        if !ancestor.contains::<InFooting>() {
            commands.entity(ancestor.id()).try_insert(InFooting);
        }
        // Bevy doesn't propagate through an entity that has no `Transform`.
        let Some(&transform) = transform else { break };
        footing.add_ancestor(transform);
    }

    let has_hidden_parent = parent.is_some_and(|parent| parent.contains::<Networked>());
    (has_hidden_parent || footing != Footing::default()).then_some(footing)
}

/// A quick test for the usual child, which nothing lets a client see apart from its parent.
fn shares_audience_plainly(child: EntityRef, parent: EntityRef) -> bool {
    parent.contains::<Networked>()
        && child.get::<InRoom>() == parent.get()
        && (!child.contains::<OwnedBy>() || child.get::<OwnedBy>() == parent.get())
        && !child.contains::<AlwaysInRange>()
        && !child.contains::<InRangeOf>()
        && !child.contains::<Room>()
        && !parent.contains::<Room>()
}
