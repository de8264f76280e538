//! Carries out the commands that move clients and entities between rooms.

use bevy_ecs::prelude::*;

use super::{InRoom, KeepOnMove, Room, RoomContents, RoomIndex, RoomRef, RoomTarget, Temporary};
use crate::{
    base::{markers::Networked, report},
    world::{
        components::{OwnedBy, Owns},
        hierarchy,
        lifecycle::LocalServer,
        sight::{
            view,
            view::{Membership, View},
        },
    },
};

/// Which of the room commands a game has called.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RoomChange {
    /// `join_room`: a client enters the room, and stays in its others.
    Join,
    /// `leave_room`: a client leaves the room.
    Leave,
    /// `move_to_room`: the room becomes the only one of a client or of any other entity.
    Move,
    /// `load_room`: as `Move` for a client, which gets the contents only once it has loaded them.
    Load,
}

impl RoomChange {
    /// Applies the change to `entity`, or logs why that is not possible.
    pub(crate) fn apply(self, world: &mut World, entity: Entity, room: RoomRef) {
        let Err(problem) = try_apply(world, entity, self, room) else { return };
        report::error(world, problem, format_args!("can't change the room of {entity}: {problem}"));
        if self == Self::Move && world.contains_resource::<LocalServer>() {
            keep_from_clients(world, entity);
        }
    }

    /// Whether the client leaves its other rooms, apart from those with [`KeepOnMove`].
    fn is_exclusive(self) -> bool {
        matches!(self, Self::Move | Self::Load)
    }
}

/// Stops replicating the entity and its descendants, except for those that are in a room. What was
/// meant for a room must not become public because the move failed.
fn keep_from_clients(world: &mut World, entity: Entity) {
    let mut family = vec![entity];
    hierarchy::append_descendants(world, &mut family);
    for entity in family {
        if let Ok(mut entity) = world.get_entity_mut(entity)
            && !entity.contains::<InRoom>()
        {
            entity.remove::<Networked>();
        }
    }
}

/// The error describes the game's mistake.
fn try_apply(
    world: &mut World,
    entity: Entity,
    change: RoomChange,
    room: RoomRef,
) -> Result<(), &'static str> {
    if !world.contains_resource::<LocalServer>() {
        return Err("only a running server decides who is in which room");
    }
    // A client may leave at any moment, so one that is gone is no mistake.
    let Ok(found) = world.get_entity(entity) else { return Ok(()) };
    let is_client = found.contains::<View>();
    if !is_client && change != RoomChange::Move {
        return Err("it is not a client; use `move_to_room` or `InRoom` for other entities");
    }
    let Some(room) = find_or_spawn_room(world, change, room)? else { return Ok(()) };
    if is_client {
        change_memberships(world, entity, change, room);
    } else if let Ok(mut entity) = world.get_entity_mut(entity) {
        entity.insert(InRoom(room));
    }
    Ok(())
}

/// Returns the room's entity. For an unknown name it spawns a temporary room, unless the room is
/// only to be left, in which case it returns `None`.
fn find_or_spawn_room(
    world: &mut World,
    change: RoomChange,
    room: RoomRef,
) -> Result<Option<Entity>, &'static str> {
    let is_leaving = change == RoomChange::Leave;
    match room.0 {
        RoomTarget::Entity(room) if is_leaving || world.get::<Room>(room).is_some() => {
            Ok(Some(room))
        }
        RoomTarget::Entity(_) => Err("the entity given as the room has no `Room`"),
        RoomTarget::Name(name) if name.is_empty() => Err("a room's name can't be empty"),
        RoomTarget::Name(name) => match world.resource::<RoomIndex>().by_name.get(&name) {
            Some(&room) => Ok(Some(room)),
            None if is_leaving => Ok(None),
            None => Ok(Some(world.spawn((Room { name }, Temporary::default())).id())),
        },
    }
}

/// A client that enters a room that it is already in leaves it first, and so joins it anew.
fn change_memberships(world: &mut World, client: Entity, change: RoomChange, room: Entity) {
    let join = world.resource_mut::<RoomIndex>().next_join();

    let Some(view) = world.get::<View>(client) else { return };
    let is_left = |&old: &Entity| {
        old == room || change.is_exclusive() && world.get::<KeepOnMove>(old).is_none()
    };
    let left_rooms: Vec<_> = view.room_ids().filter(is_left).collect();
    let Some(view) = view::edit(world, client) else { return };
    view.rooms.retain(|membership| !left_rooms.contains(&membership.room));
    if change != RoomChange::Leave {
        let loading = change == RoomChange::Load;
        view.rooms.push(Membership { room, ended: false, loading, needs_level: loading, join });
        if let Some(mut temporary) = world.get_mut::<Temporary>(room) {
            temporary.visited = true;
        }
    }
    if change.is_exclusive() {
        bring_owned_entities(world, client, &left_rooms, room);
    }
    world.resource_mut::<RoomIndex>().maybe_deserted.extend(left_rooms);
}

/// Moves what the client owns in `left_rooms` to `room`. An entity that has its room from its parent
/// stays with the parent.
fn bring_owned_entities(world: &mut World, client: Entity, left_rooms: &[Entity], room: Entity) {
    let Some(owns) = world.get::<Owns>(client) else { return };
    let owned: Vec<_> = owns.iter().collect();
    for entity in owned {
        if let Some(&InRoom(old_room)) = world.get(entity)
            && old_room != room
            && left_rooms.contains(&old_room)
            && !hierarchy::inherits_room(world, entity)
            && world.get::<KeepOnMove>(entity).is_none()
        {
            world.entity_mut(entity).insert(InRoom(room));
        }
    }
}

/// Moves each entity in a deserted room that a client owns to the room that this client entered last.
/// Returns false if some have to stay for now, because their owner is in no room yet.
pub(super) fn send_contents_after_owners(world: &mut World, room: Entity) -> bool {
    let contents = world.get::<RoomContents>(room).map(|contents| contents.0.clone());
    let mut all_moved = true;
    for entity in contents.unwrap_or_default() {
        let Some(&OwnedBy(owner)) = world.get(entity) else { continue };
        let Some(view) = world.get::<View>(owner) else { continue };
        if world.get::<KeepOnMove>(entity).is_some() {
            continue;
        }
        let places = view.room_ids().filter(|&room| world.get::<KeepOnMove>(room).is_none());
        let Some(destination) = places.last() else {
            all_moved = false;
            continue;
        };
        // A parent that the player owns too takes the entity along. Any other is about to be
        // despawned with the room.
        let has_owned_ancestor = hierarchy::lineage(world, entity)
            .skip(1)
            .any(|ancestor| world.get(ancestor) == Some(&OwnedBy(owner)));
        if has_owned_ancestor && hierarchy::inherits_room(world, entity) {
            continue;
        }
        if hierarchy::inherits_room(world, entity) {
            hierarchy::put_down(world, entity);
        }
        if let Ok(mut entity) = world.get_entity_mut(entity) {
            entity.insert(InRoom(destination));
        }
    }
    all_moved
}
