//! Keeps networked children in the room of their parent.

use bevy_app::App;
use bevy_ecs::{entity::EntityHashSet, prelude::*};

use super::{children, lineage, parent};
use crate::{
    base::{
        compat::{OnInsert, OnRemove},
        markers::{Networked, OnNetworked},
    },
    world::sight::rooms::{InRoom, Room},
};

/// The room that an entity has from its parent. If its [`InRoom`] differs, the game has chosen that.
#[derive(Component, PartialEq)]
pub(super) struct Inherited(Entity);

/// The entities whose children have yet to follow them to a room, while [`pass_room_down`] runs.
#[derive(Resource, Default)]
struct Passing(Option<Vec<Entity>>);

pub(super) fn plugin(app: &mut App) {
    app.init_resource::<Passing>();
    app.insert_resource(OnNetworked(|world, entity| {
        if parent(world, entity).is_some() {
            world.commands().queue(move |world: &mut World| follow_parent(world, entity));
        }
    }));
    app.add_observer(|inserted: OnInsert<InRoom>, mut commands: Commands| {
        let entity = inserted.entity;
        commands.queue(move |world: &mut World| pass_room_down(world, entity));
    });
    app.add_observer(|removed: OnRemove<InRoom>, mut commands: Commands| {
        let entity = removed.entity;
        commands.queue(move |world: &mut World| pass_room_down(world, entity));
    });
}

/// Whether the entity is in a room only because its parent is.
pub(crate) fn inherits_room(world: &World, entity: Entity) -> bool {
    world.get::<InRoom>(entity).is_some_and(|room| world.get(entity) == Some(&Inherited(room.0)))
}

/// Each child's new room calls this again. Only the outermost call does the work, since a deep hierarchy
/// would otherwise overflow the stack.
fn pass_room_down(world: &mut World, entity: Entity) {
    let mut passing = world.resource_mut::<Passing>();
    if let Some(pending) = &mut passing.0 {
        pending.push(entity);
        return;
    }
    passing.0 = Some(vec![entity]);
    while let Some(parent) = world.resource_mut::<Passing>().0.as_mut().and_then(Vec::pop) {
        for child in children(world, parent) {
            follow_parent(world, child);
        }
    }
    world.resource_mut::<Passing>().0 = None;
}

/// What an entity's ancestors say about its room. The nearest one that is networked, is a room or is
/// in a room decides.
#[derive(Clone, Copy)]
enum Inheritance {
    /// That ancestor is this room, or is in it.
    Room(Entity),
    /// That ancestor is networked, and in no room.
    NoRoom,
    /// There is no such ancestor.
    Undecided,
}

impl Inheritance {
    fn from_ancestors(world: &World, entity: Entity) -> Self {
        for ancestor in lineage(world, entity).skip(1) {
            if world.get::<Room>(ancestor).is_some() {
                return Self::Room(ancestor);
            }
            if let Some(&InRoom(room)) = world.get(ancestor) {
                return Self::Room(room);
            }
            if world.get::<Networked>(ancestor).is_some() {
                return Self::NoRoom;
            }
        }
        Self::Undecided
    }
}

/// Puts the entity into its parent's room. If the entity isn't networked, its nearest networked
/// descendants are put there instead. Their own descendants follow through the observers.
pub(crate) fn follow_parent(world: &mut World, entity: Entity) {
    if parent(world, entity).is_none() {
        return;
    }
    let inheritance = Inheritance::from_ancestors(world, entity);
    let mut pending = vec![entity];
    let mut seen = EntityHashSet::default();
    while let Some(entity) = pending.pop() {
        let had_inherited = inherits_room(world, entity);
        let Ok(mut found) = world.get_entity_mut(entity) else { continue };
        if found.contains::<Room>() {
            continue;
        }
        if !found.contains::<Networked>() {
            pending.extend(children(world, entity).into_iter().filter(|&child| seen.insert(child)));
            continue;
        }
        match inheritance {
            Inheritance::Room(room) if found.get() == Some(&InRoom(room)) => {
                found.insert(Inherited(room))
            }
            Inheritance::Room(room) => found.insert((InRoom(room), Inherited(room))),
            Inheritance::NoRoom if had_inherited => found.remove::<(InRoom, Inherited)>(),
            // If the entity is in a room, it stays there, and that room is now its own.
            Inheritance::NoRoom | Inheritance::Undecided => found.remove::<Inherited>(),
        };
    }
}
