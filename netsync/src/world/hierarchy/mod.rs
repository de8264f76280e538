//! `ChildOf` and the other synced relationships.
//!
//! As in Bevy, the entity that has a relationship is its *source*, and the one that it points at is
//! its *target*. A relationship is *linked* if its sources are despawned with their target. Here
//! *parent* and *child* mean the target and a source of any linked relationship, not only `ChildOf`.

pub(crate) mod anchor;
mod depth;
pub(crate) mod footing;
mod inherit;
mod order;
mod ranks;
mod shortcuts;
mod spare;

use bevy_app::App;
use bevy_ecs::{
    entity::EntityHashSet, prelude::*, relationship::Relationship, system::SystemId,
    world::DeferredWorld,
};

pub(crate) use self::{
    depth::{despawn, despawn_distant_descendants},
    inherit::{follow_parent, inherits_room},
    order::sort_sources,
    shortcuts::Shortcuts,
    spare::{despawn_sparing, put_down},
};
use self::{inherit::Inherited, order::Rank};
use super::lifecycle::LocalServer;
use crate::{
    base::{
        compat::{OnDespawn, OnInsert, OnRemove},
        dirty,
        filters::including_disabled,
        markers::{InScope, Networked},
    },
    schema::{
        bundle::Part,
        component,
        description::{Description, NetSync},
        foreign,
        relation::Relation,
        storage::{Storage, scanner},
    },
};

/// Erases the type of a relationship, for the schema and for [`Relations`].
fn relation<R: Relationship>() -> Relation {
    Relation {
        linked: R::RelationshipTarget::LINKED_SPAWN,
        target: |world, entity| world.get::<R>(entity).map(R::get),
        sources: |world, entity, out| {
            if let Some(sources) = world.get::<R::RelationshipTarget>(entity) {
                out.extend(sources.iter());
            }
        },
        cut: |entity| {
            entity.remove::<R>();
        },
        sort: order::sort_sources::<R>,
        is_sorted: order::is_sorted::<R>,
        target_scanner: scanner::<Changed<R::RelationshipTarget>>,
        install: install::<R>,
    }
}

impl<C: Relationship + NetSync> Description<C> {
    /// Marks the type as having Bevy's `#[relationship]`.
    pub fn relationship(&mut self) {
        self.relation = Some(relation::<C>());
        self.build =
            Some(|mut values, parts| parts.push(Part::relationship(C::construct(&mut values))));
    }
}

/// The synced relationships.
#[derive(Resource, Default)]
struct Relations {
    /// `ChildOf` is first, so that it decides if an entity has several parents.
    all: Vec<Relation>,
    /// For each relationship, the system that assigns its ranks.
    rank_systems: Vec<SystemId>,
}

fn relations(world: &World) -> &[Relation] {
    world.get_resource::<Relations>().map_or(&[], |relations| &relations.all)
}

fn linked_relations(world: &World) -> impl Iterator<Item = &Relation> {
    relations(world).iter().filter(|relation| relation.linked)
}

/// On a client: replicas that have lost a relationship, perhaps only because its target went.
#[derive(Resource, Default)]
pub(crate) struct Detached(pub(crate) Vec<Entity>);

/// Syncs `ChildOf`, and has children inherit rooms.
pub(crate) fn plugin(app: &mut App) {
    let mut description = foreign::whole::<ChildOf>();
    description.relation = Some(relation::<ChildOf>());
    let storage = Storage::with_build::<ChildOf>(|mut values, parts| {
        parts.push(Part::relationship(values.take::<ChildOf>()))
    });
    component::register::<ChildOf, _>(app.world_mut(), description, storage);
    app.init_resource::<Detached>();
    inherit::plugin(app);
    footing::plugin(app);
    anchor::plugin(app);
}

/// Starts to follow a relationship that has been registered under this name.
fn install<R: Relationship>(world: &mut World, name: &str, private: bool) {
    order::register::<R>(world, name, private);
    world.add_observer(|inserted: OnInsert<R>, world: DeferredWorld| {
        note_change::<R>(world, inserted.entity, RelationChange::Attached);
    });
    world.add_observer(|removed: OnRemove<R>, world: DeferredWorld| {
        note_change::<R>(world, removed.entity, RelationChange::Detached);
    });
    if R::RelationshipTarget::LINKED_SPAWN {
        world.add_observer(
            |despawned: OnDespawn<R::RelationshipTarget>, mut world: DeferredWorld| {
                dirty::parent_despawned(&mut world, despawned.entity);
            },
        );
    }
    let rank_system = world.register_system(order::assign_ranks::<R>);
    let mut relations = world.get_resource_or_init::<Relations>();
    if name == "ChildOf" {
        relations.all.insert(0, relation::<R>());
    } else {
        relations.all.push(relation::<R>());
    }
    relations.rank_systems.push(rank_system);
}

/// What has happened to the relationship of a source.
#[derive(Clone, Copy, PartialEq)]
enum RelationChange {
    Attached,
    Detached,
}

/// Reacts to a source that gains or loses the relationship `R`, which can change its audience, its
/// room and its rank.
fn note_change<R: Relationship>(mut world: DeferredWorld, entity: Entity, change: RelationChange) {
    if change == RelationChange::Detached
        && world.get::<InScope>(entity).is_some()
        && !world.contains_resource::<LocalServer>()
    {
        world.resource_mut::<Detached>().0.push(entity);
    }
    footing::reconsider(&mut world, entity);
    // Most children are meshes and UI, which are not networked and have nothing below them.
    if world.get::<Networked>(entity).is_none() && children(&world, entity).is_empty() {
        return;
    }
    dirty::mark(&mut world, entity);
    world.commands().queue(move |world: &mut World| {
        if change == RelationChange::Attached && R::RelationshipTarget::LINKED_SPAWN {
            follow_parent(world, entity);
        } else {
            clean_up_if_detached::<R>(world, entity);
        }
    });
}

/// Removes what an entity had only as a source of `R`, unless it is one again.
fn clean_up_if_detached<R: Relationship>(world: &mut World, entity: Entity) {
    let is_server = world.contains_resource::<LocalServer>();
    let has_parent = parent(world, entity).is_some();
    let Ok(mut found) = world.get_entity_mut(entity) else { return };
    if found.contains::<R>() {
        return;
    }
    if is_server {
        found.remove::<Rank<R>>();
    }
    // The entity stays in the room where it was put down, which is now its own.
    if !has_parent {
        found.remove::<Inherited>();
    }
}

/// The entity's parent by any linked relationship.
pub(crate) fn parent(world: &World, entity: Entity) -> Option<Entity> {
    linked_relations(world).find_map(|relation| (relation.target)(world, entity))
}

/// The entity, and then its ancestors. It ends even if they form a ring.
pub(crate) fn lineage(world: &World, entity: Entity) -> impl Iterator<Item = Entity> {
    let ancestors = std::iter::successors(Some(entity), |&entity| parent(world, entity));
    ancestors.take(world.entities().len() as usize + 1)
}

/// The entity's children by all linked relationships.
pub(crate) fn children(world: &World, entity: Entity) -> Vec<Entity> {
    let mut children = Vec::new();
    for relation in linked_relations(world) {
        (relation.sources)(world, entity, &mut children);
    }
    children
}

/// Removes the entity's linked relationships, so that it is not despawned with a parent.
pub(crate) fn cut_loose(world: &mut World, entity: Entity) {
    let cuts: Vec<_> = linked_relations(world).map(|relation| relation.cut).collect();
    for cut in cuts {
        // An observer of one removal may despawn the entity.
        if let Ok(mut entity) = world.get_entity_mut(entity) {
            cut(&mut entity);
        }
    }
}

/// Appends the entities that have this one as the target of any relationship, linked or not.
pub(crate) fn append_sources(world: &World, entity: Entity, out: &mut Vec<Entity>) {
    for relation in relations(world) {
        (relation.sources)(world, entity, out);
    }
}

/// Appends the descendants of `entities`, each once.
pub(crate) fn append_descendants(world: &World, entities: &mut Vec<Entity>) {
    let mut seen = EntityHashSet::default();
    let mut next = 0;
    while let Some(&entity) = entities.get(next) {
        entities.extend(children(world, entity).into_iter().filter(|&child| seen.insert(child)));
        next += 1;
    }
}

/// Brings the ranks of all relationships up to date. The server calls this before a tick.
pub(crate) fn rank_sources(world: &mut World) {
    for index in 0..relations(world).len() {
        let system = world.resource::<Relations>().rank_systems[index];
        let _ = including_disabled(world, |world| world.run_system(system));
    }
}
