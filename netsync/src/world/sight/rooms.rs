//! Rooms: who is in which, and what is in them.

use bevy_app::App;
use bevy_ecs::{
    entity_disabling::Disabled, lifecycle::HookContext, prelude::*, query::Allow,
    system::SystemParam, world::DeferredWorld,
};
use bevy_platform::collections::HashMap;
use bevy_reflect::{Reflect, std_traits::ReflectDefault};
use netsync_derive::NetSync;

use super::{
    view,
    view::{ChangedViews, Membership, View},
};
use crate::{
    base::{
        compat::{OnInsert, OnRemove},
        dirty,
        ids::JoinId,
        markers::Networked,
        report, session,
        session::{ConnectionState, SessionState},
    },
    world::{
        components::Owns,
        hierarchy,
        lifecycle::{LocalServer, is_server},
    },
};

/// A part of the world that only its clients see.
///
/// The room's own entity is replicated to them too, so it can carry synced components. Despawning
/// it, or removing this component, despawns what is in it.
#[derive(Component, NetSync, Clone, Debug, Default, Reflect)]
#[reflect(Component, Debug, Default)]
#[component(immutable, on_insert = index_room, on_discard = unindex_room, on_remove = end_room)]
#[sync(name = "netsync::Room")]
#[type_path = "netsync::rooms"]
pub struct Room {
    #[sync]
    name: String,
}

impl Room {
    /// A room that its name stands for, and that lasts until you despawn it. The default room has
    /// no name.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into() }
    }

    /// Its name, which is empty if it has none.
    pub fn name(&self) -> &str {
        &self.name
    }
}

/// On the server: only the clients in this [`Room`], and the entity's owner, see the entity.
/// Without it, everyone does.
///
/// A networked child gets its parent's when it is attached, and whenever that changes.
#[derive(Component, Clone, Copy, Debug, PartialEq, Eq, Reflect)]
#[reflect(Component, Debug)]
#[relationship(relationship_target = RoomContents)]
#[require(Networked)]
#[type_path = "netsync::rooms"]
pub struct InRoom(pub Entity);

/// On a room on the server: what is in it. Absent while it is empty.
#[derive(Component, Debug, Reflect)]
#[reflect(Component, Debug)]
#[relationship_target(relationship = InRoom, linked_spawn)]
#[type_path = "netsync::rooms"]
pub struct RoomContents(Vec<Entity>);

/// A room's entity or its name.
///
/// If no room has the name, one is made, and despawned again when its last client has left.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RoomRef(Result<Entity, String>);

impl From<Entity> for RoomRef {
    fn from(room: Entity) -> Self {
        Self(Ok(room))
    }
}

impl From<String> for RoomRef {
    fn from(name: String) -> Self {
        Self(Err(name))
    }
}

impl From<&String> for RoomRef {
    fn from(name: &String) -> Self {
        name.clone().into()
    }
}

impl From<&str> for RoomRef {
    fn from(name: &str) -> Self {
        name.to_owned().into()
    }
}

/// For a player: the server called `load_room`. Load what the room needs, then call
/// [`room_loaded`](crate::NetSyncCommandsExt::room_loaded). RPCs wait until then.
#[derive(Event, Clone, Debug)]
#[non_exhaustive]
pub struct LoadRoom {
    /// The room's entity, with its [`Room`] and other synced components.
    pub room: Entity,
}

/// For a player: it is in a room, and all that is in there has arrived.
#[derive(Event, Clone, Debug)]
#[non_exhaustive]
pub struct RoomReady {
    /// The room's entity.
    pub room: Entity,
}

/// Looks up rooms and their clients.
#[derive(SystemParam)]
pub struct Rooms<'w, 's> {
    index: Res<'w, RoomIndex>,
    clients: Query<'w, 's, (Entity, &'static View)>,
}

impl Rooms<'_, '_> {
    /// The room of this name. A client knows only those that it is in.
    pub fn named(&self, name: &str) -> Option<Entity> {
        self.index.by_name.get(name).copied()
    }

    /// On the server: the clients in a room.
    pub fn clients_in(&self, room: Entity) -> impl Iterator<Item = Entity> {
        self.clients
            .iter()
            .filter(move |(_, of)| of.membership(room).is_some())
            .map(|(client, _)| client)
    }

    /// On the server: the rooms that a client is in.
    pub fn of_client(&self, client: Entity) -> impl Iterator<Item = Entity> {
        self.clients.get(client).into_iter().flat_map(|(_, of)| of.room_ids())
    }
}

#[derive(Resource, Default)]
struct RoomIndex {
    by_name: HashMap<String, Entity>,
    /// Rooms that a client or their last entity has left since the last tick.
    left: Vec<Entity>,
    /// Counts the joins of any room.
    joins: u64,
}

/// A room that was made for its name.
#[derive(Component, Default)]
struct Temporary {
    visited: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Move {
    Join,
    Leave,
    Only,
    Load,
}

pub(crate) fn plugin(app: &mut App) {
    app.init_resource::<RoomIndex>()
        .init_resource::<ChangedViews>()
        .add_observer(check_room)
        .add_observer(note_emptied.run_if(is_server));
}

pub(crate) fn change(world: &mut World, entity: Entity, how: Move, room: RoomRef) {
    let Err(problem) = try_change(world, entity, how, room) else { return };
    report::error(world, problem, format_args!("can't change the room of {entity}: {problem}"));
    // What was meant for a room must not be public instead.
    if how == Move::Only && world.contains_resource::<LocalServer>() {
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
}

fn try_change(
    world: &mut World,
    entity: Entity,
    how: Move,
    room: RoomRef,
) -> Result<(), &'static str> {
    if !world.contains_resource::<LocalServer>() {
        return Err("only a running server decides who is in which room");
    }
    // A client may leave at any moment, so one that is gone is no mistake.
    let Ok(found) = world.get_entity(entity) else { return Ok(()) };
    let is_client = found.contains::<View>();
    if !is_client && how != Move::Only {
        return Err("it is not a client; use `move_to_room` or `InRoom` for other entities");
    }
    let room = match room.0 {
        Ok(room) if how == Move::Leave || world.get::<Room>(room).is_some() => room,
        Ok(_) => return Err("the entity given as the room has no `Room`"),
        Err(name) if name.is_empty() => return Err("a room's name can't be empty"),
        Err(name) => match world.resource::<RoomIndex>().by_name.get(&name) {
            Some(&room) => room,
            None if how == Move::Leave => return Ok(()),
            None => world.spawn((Room { name }, Temporary::default())).id(),
        },
    };
    if is_client {
        change_memberships(world, entity, how, room);
    } else if let Ok(mut entity) = world.get_entity_mut(entity) {
        entity.insert(InRoom(room));
    }
    Ok(())
}

fn change_memberships(world: &mut World, client: Entity, how: Move, room: Entity) {
    let mut index = world.resource_mut::<RoomIndex>();
    index.joins += 1;
    let joined =
        Membership { room, ended: false, loading: how == Move::Load, join: JoinId(index.joins) };
    let Some(view) = view::edit(world, client) else { return };
    let exclusive = matches!(how, Move::Only | Move::Load);
    let left: Vec<_> = view.room_ids().filter(|&old| exclusive || old == room).collect();
    view.rooms.retain(|old| !left.contains(&old.room));
    if how != Move::Leave {
        view.rooms.push(joined);
    }
    if let Some(mut temporary) = world.get_mut::<Temporary>(room).filter(|_| how != Move::Leave) {
        temporary.visited = true;
    }
    if exclusive {
        for owned in world.get::<Owns>(client).map_or_else(Vec::new, |owns| owns.iter().collect()) {
            if world.get::<InRoom>(owned).is_some_and(|old| old.0 != room && left.contains(&old.0))
                && !hierarchy::inherits_room(world, owned)
            {
                world.entity_mut(owned).insert(InRoom(room));
            }
        }
    }
    world.resource_mut::<RoomIndex>().left.extend(left);
}

pub(crate) fn mark_loaded(world: &mut World, client: Entity, join: JoinId) {
    if let Some(view) = view::edit(world, client) {
        view.rooms.iter_mut().filter(|of| of.join == join).for_each(|of| of.loading = false);
    }
}

/// Runs once a tick, so that a room survives being left and joined in between.
pub(crate) fn despawn_deserted(world: &mut World) {
    for room in std::mem::take(&mut world.resource_mut::<RoomIndex>().left) {
        let is_empty = world.get::<RoomContents>(room).is_none();
        if world.get::<Temporary>(room).is_some_and(|temporary| temporary.visited || is_empty)
            && !world.query::<&View>().iter(world).any(|of| of.membership(room).is_some())
        {
            world.despawn(room);
        }
    }
}

fn index_room(mut world: DeferredWorld, context: HookContext) {
    let (room, name) = (context.entity, room_name(&world, context.entity));
    if let Some(mut index) = world.get_resource_mut::<RoomIndex>().filter(|_| !name.is_empty()) {
        let first = *index.by_name.entry(name.clone()).or_insert(room);
        if first != room {
            let problem =
                format_args!("there are two rooms called {name:?}; the name stays with {first}");
            report::error(&world, (), problem);
        }
    }
    // Not a required component, which a replica would get too.
    if !is_remote_client(&world) {
        world.commands().entity(room).try_insert_if_new(Networked);
    }
    dirty::audience_changed(world, context);
}

/// Whether this machine is in a session whose server runs elsewhere.
fn is_remote_client(world: &World) -> bool {
    world.get_resource::<ConnectionState>().is_some_and(|&state| state != ConnectionState::Offline)
        && !world.resource::<SessionState>().is_ending
        && !world.contains_resource::<LocalServer>()
}

fn unindex_room(mut world: DeferredWorld, context: HookContext) {
    let name = room_name(&world, context.entity);
    if let Some(mut index) = world.get_resource_mut::<RoomIndex>()
        && index.by_name.get(&name) == Some(&context.entity)
    {
        index.by_name.remove(&name);
    }
}

fn room_name(world: &World, room: Entity) -> String {
    world.get::<Room>(room).map(|room| room.name.clone()).unwrap_or_default()
}

fn note_emptied(emptied: OnRemove<RoomContents>, mut index: ResMut<RoomIndex>) {
    index.left.push(emptied.entity);
}

fn end_room(mut world: DeferredWorld, context: HookContext) {
    let contents: Vec<_> = world
        .get::<RoomContents>(context.entity)
        .into_iter()
        .flat_map(RoomContents::iter)
        .collect();
    world.commands().queue(move |world: &mut World| {
        // Neither the room nor what was in it may become public.
        contents.into_iter().for_each(|entity| _ = world.try_despawn(entity));
        if let Ok(mut former) = world.get_entity_mut(context.entity) {
            former.remove::<Networked>();
        }
        let mut views = world.query_filtered::<(Entity, &View), Allow<Disabled>>();
        let inside =
            views.iter(world).filter(|(_, view)| view.membership(context.entity).is_some());
        for client in inside.map(|(client, _)| client).collect::<Vec<_>>() {
            view::edit(world, client)
                .into_iter()
                .for_each(|view| view.rooms.retain(|of| of.room != context.entity));
        }
    });
    dirty::audience_changed(world, context);
}

pub(crate) fn leave_all(mut world: DeferredWorld, context: HookContext) {
    let view = world.get::<View>(context.entity).cloned().unwrap_or_default();
    if let Some(mut index) = world.get_resource_mut::<RoomIndex>() {
        index.left.extend(view.room_ids());
    }
}

fn check_room(inserted: OnInsert<InRoom>, mut world: DeferredWorld) {
    let entity = inserted.entity;
    let Some(&InRoom(room)) = world.get(entity) else { return };
    let lacks_room = move |world: &World| world.get_entity(room).map(|of| !of.contains::<Room>());
    let complain = move |world: &mut World| {
        if lacks_room(world) == Ok(true) {
            let problem =
                format_args!("`InRoom({room})` on {entity} names no entity with a `Room`");
            report::error(world, (), problem);
        }
    };
    match lacks_room(&world) {
        // Bevy drops a relationship to a despawned entity, which would make this one public.
        Err(_) => world.commands().entity(entity).try_despawn(),
        // A later command may still insert it.
        Ok(true) => world
            .commands()
            .queue(move |world: &mut World| session::later(world, Box::new(complain))),
        Ok(false) => {}
    }
}
