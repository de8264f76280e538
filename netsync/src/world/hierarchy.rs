//! `ChildOf` and other relationships: the order of their sources, and the room that these inherit.

use std::{any::TypeId, marker::PhantomData};

use bevy_app::App;
use bevy_ecs::{
    entity::EntityHashSet,
    entity_disabling::Disabled,
    prelude::*,
    query::Allow,
    relationship::{Relationship, RelationshipSourceCollection},
    system::SystemId,
    world::DeferredWorld,
};
use netsync_derive::NetSync;

use super::{
    lifecycle::LocalServer,
    sight::rooms::{InRoom, Room},
};
use crate::{
    base::{
        compat::{OnAdd, OnInsert, OnRemove},
        dirty,
        markers::{InScope, Networked},
    },
    schema::{
        Registry, component,
        description::{Description, NetSync},
        foreign,
        relation::Relation,
        storage::Storage,
    },
};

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
        sort: sort::<R>,
        install: install::<R>,
    }
}

impl<C: Relationship + NetSync> Description<C> {
    /// Marks the type as having Bevy's `#[relationship]`.
    pub fn relationship(&mut self) {
        self.relation = Some(relation::<C>());
        self.insert = Some(|entity, mut values| attach(entity, C::construct(&mut values)));
    }
}

/// The synced relationships, with `ChildOf` first.
#[derive(Resource, Default)]
struct Relations {
    all: Vec<Relation>,
    rankers: Vec<SystemId>,
}

fn relations(world: &World) -> &[Relation] {
    world.get_resource::<Relations>().map_or(&[], |relations| &relations.all)
}

/// Rises along the sources of one target. Unlike an index, it stays when another source leaves.
#[derive(Component, NetSync)]
#[component(immutable, on_insert = dirty::audience_changed)]
struct Rank<R: Relationship>(#[sync] u64, PhantomData<R>);

/// On a client: replicas that have lost a relationship, perhaps only because its target went.
#[derive(Resource, Default)]
pub(crate) struct Detached(pub(crate) Vec<Entity>);

/// The room that an entity has from its parent.
#[derive(Component, PartialEq)]
struct Inherited(Entity);

pub(crate) fn plugin(app: &mut App) {
    let mut description = foreign::whole::<ChildOf>();
    description.relation = Some(relation::<ChildOf>());
    let storage = Storage::with_insert::<ChildOf>(|entity, mut values| {
        attach(entity, values.take::<ChildOf>())
    });
    component::register::<ChildOf, _>(app.world_mut(), description, storage);
    app.init_resource::<Detached>()
        .add_observer(|added: OnAdd<Networked>, mut world: DeferredWorld| {
            let entity = added.entity;
            if parent(&world, entity).is_some() {
                world.commands().queue(move |world: &mut World| follow_parent(world, entity));
            }
        })
        .add_observer(|inserted: OnInsert<InRoom>, mut commands: Commands| {
            let entity = inserted.entity;
            commands.queue(move |world: &mut World| pass_room_down(world, entity));
        })
        .add_observer(|removed: OnRemove<InRoom>, mut commands: Commands| {
            let entity = removed.entity;
            commands.queue(move |world: &mut World| pass_room_down(world, entity));
        });
}

/// Inserts a relationship that was received. Bevy warns of a dead target, and panics on one that
/// never was, which a forged value can name.
pub(crate) fn attach<R: Relationship>(entity: &mut EntityWorldMut, relationship: R) {
    let target = relationship.get();
    if target != entity.id() && entity.world().get_entity(target).is_ok() {
        entity.insert(relationship);
    }
}

fn install<R: Relationship>(world: &mut World, name: &str, private: bool) {
    let mut order: Description<Rank<R>> = Rank::describe();
    (order.name, order.private) = (format!("{name} (order)"), private);
    component::register::<Rank<R>, _>(world, order, Storage::of::<Rank<R>>());
    if let Some(ty) = Registry::edit(world).components.find_mut(TypeId::of::<Rank<R>>()) {
        ty.orders = Some(relation::<R>());
    }
    world
        .add_observer(|on: OnInsert<R>, world: DeferredWorld| related::<R>(world, on.entity, true));
    world.add_observer(|on: OnRemove<R>, world: DeferredWorld| {
        related::<R>(world, on.entity, false)
    });
    let ranker = world.register_system(rank::<R>);
    let Relations { all, rankers } = world.get_resource_or_init::<Relations>().into_inner();
    all.insert(if name == "ChildOf" { 0 } else { all.len() }, relation::<R>());
    rankers.push(ranker);
}

fn related<R: Relationship>(mut world: DeferredWorld, entity: Entity, attached: bool) {
    if !attached
        && world.get::<InScope>(entity).is_some()
        && !world.contains_resource::<LocalServer>()
    {
        world.resource_mut::<Detached>().0.push(entity);
    }
    // Most children are meshes and UI.
    if world.get::<Networked>(entity).is_none() && children(&world, entity).is_empty() {
        return;
    }
    dirty::mark(&mut world, entity);
    world.commands().queue(move |world: &mut World| {
        let is_server = world.contains_resource::<LocalServer>();
        let has_parent = parent(world, entity).is_some();
        match world.get_entity_mut(entity) {
            Ok(_) if attached && R::RelationshipTarget::LINKED_SPAWN => {
                follow_parent(world, entity)
            }
            Ok(mut found) if !found.contains::<R>() => {
                if is_server {
                    found.remove::<Rank<R>>();
                }
                // It stays in the room where it was put down.
                if !has_parent {
                    found.remove::<Inherited>();
                }
            }
            _ => {}
        }
    });
}

/// The entity's parent by any linked relationship.
pub(crate) fn parent(world: &World, entity: Entity) -> Option<Entity> {
    relations(world).iter().filter(|of| of.linked).find_map(|of| (of.target)(world, entity))
}

/// The entity, and then its ancestors. It ends even if they form a ring.
pub(crate) fn lineage(world: &World, entity: Entity) -> impl Iterator<Item = Entity> {
    let ancestors = std::iter::successors(Some(entity), |&entity| parent(world, entity));
    ancestors.take(world.entities().len() as usize + 1)
}

pub(crate) fn children(world: &World, entity: Entity) -> Vec<Entity> {
    let mut found = Vec::new();
    relations(world)
        .iter()
        .filter(|of| of.linked)
        .for_each(|of| (of.sources)(world, entity, &mut found));
    found
}

/// Makes sure that the entity is not despawned with a parent.
pub(crate) fn cut_loose(world: &mut World, entity: Entity) {
    let linked: Vec<_> = relations(world).iter().filter(|of| of.linked).map(|of| of.cut).collect();
    for cut in linked {
        world.get_entity_mut(entity).into_iter().for_each(|mut entity| cut(&mut entity));
    }
}

/// Those that have the entity as the target of any relationship.
pub(crate) fn append_sources(world: &World, entity: Entity, out: &mut Vec<Entity>) {
    relations(world).iter().for_each(|relation| (relation.sources)(world, entity, out));
}

/// Appends the descendants of `entities`, each once.
pub(crate) fn append_descendants(world: &World, entities: &mut Vec<Entity>) {
    let (mut next, mut seen) = (0, EntityHashSet::default());
    while let Some(&entity) = entities.get(next) {
        entities.extend(children(world, entity).into_iter().filter(|&child| seen.insert(child)));
        next += 1;
    }
}

/// Whether the entity is in a room only because its parent is.
pub(crate) fn inherits_room(world: &World, entity: Entity) -> bool {
    world.get::<InRoom>(entity).is_some_and(|room| world.get(entity) == Some(&Inherited(room.0)))
}

fn pass_room_down(world: &mut World, entity: Entity) {
    children(world, entity).into_iter().for_each(|child| follow_parent(world, child));
}

/// Puts the entity into its parent's room; or if it isn't networked, its nearest descendants that are.
pub(crate) fn follow_parent(world: &mut World, entity: Entity) {
    if parent(world, entity).is_none() {
        return;
    }
    let room_of = |entity| match world.get::<Room>(entity) {
        Some(_) => Some(entity),
        None => world.get::<InRoom>(entity).map(|room| room.0),
    };
    let decides = |&of: &Entity| world.get::<Networked>(of).is_some() || room_of(of).is_some();
    let ancestor = lineage(world, entity).skip(1).find(decides);
    let room = ancestor.and_then(room_of);
    let (mut open, mut seen) = (vec![entity], EntityHashSet::default());
    while let Some(entity) = open.pop() {
        let inherits = inherits_room(world, entity);
        let Ok(mut found) = world.get_entity_mut(entity) else { continue };
        match room {
            _ if found.contains::<Room>() => {}
            _ if !found.contains::<Networked>() => {
                open.extend(children(world, entity).into_iter().filter(|&child| seen.insert(child)))
            }
            Some(room) if found.get() == Some(&InRoom(room)) => _ = found.insert(Inherited(room)),
            Some(room) => _ = found.insert((InRoom(room), Inherited(room))),
            None if inherits && ancestor.is_some() => _ = found.remove::<(InRoom, Inherited)>(),
            None => _ = found.remove::<Inherited>(),
        }
    }
}

/// On the server, before a tick.
pub(crate) fn rank_sources(world: &mut World) {
    for at in 0..relations(world).len() {
        let _ = world.run_system(world.resource::<Relations>().rankers[at]);
    }
}

fn rank<R: Relationship>(
    edited: Query<
        Entity,
        (
            With<R::RelationshipTarget>,
            Or<(Changed<R::RelationshipTarget>, Added<Networked>)>,
            With<Networked>,
            Allow<Disabled>,
        ),
    >,
    joined: Query<&R, (Added<Networked>, Allow<Disabled>)>,
    targets: Query<&R::RelationshipTarget, (With<Networked>, Allow<Disabled>)>,
    ranks: Query<Option<&Rank<R>>, (With<Networked>, Allow<Disabled>)>,
    mut commands: Commands,
) {
    let changed: EntityHashSet = edited.iter().chain(joined.iter().map(R::get)).collect();
    for target in changed.into_iter().filter_map(|entity| targets.get(entity).ok()) {
        let mut least = 0;
        for source in target.iter() {
            match ranks.get(source) {
                Ok(Some(&Rank(rank, _))) if rank >= least => least = rank.saturating_add(1),
                Ok(_) => {
                    commands.entity(source).try_insert(Rank::<R>(least, PhantomData));
                    least = least.saturating_add(1);
                }
                Err(_) => {}
            }
        }
    }
}

/// The client's own children, such as meshes, keep their places.
fn sort<R: Relationship>(world: &mut World, target: Entity) {
    let Some(found) = world.get::<R::RelationshipTarget>(target) else { return };
    let rank = |entity: Entity| world.get::<Rank<R>>(entity).map(|rank| rank.0);
    let mut ranked: Vec<_> =
        found.iter().filter_map(|entity| Some((rank(entity)?, entity))).collect();
    if ranked.is_sorted() {
        return;
    }
    ranked.sort_unstable();
    let mut ranked = ranked.into_iter().map(|(_, entity)| entity);
    let place = |entity| rank(entity).and_then(|_| ranked.next()).unwrap_or(entity);
    let sorted: Vec<_> = found.iter().map(place).collect();
    if let Some(mut found) = world.get_mut::<R::RelationshipTarget>(target) {
        found.collection_mut_risky().clear();
        found.collection_mut_risky().extend_from_iter(sorted);
    }
}
