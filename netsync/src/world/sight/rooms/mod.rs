//! Rooms: which clients are in each, and which entities.
//!
//! An entity is in at most one room, by its [`InRoom`]. A client may be in several, and its [`View`]
//! has a *membership* for each.

pub(crate) mod change;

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
    view::{ChangedViews, View},
};
use crate::{
    base::{
        compat::{OnInsert, OnRemove},
        dirty,
        ids::JoinId,
        markers::Networked,
        report, session,
    },
    world::{
        hierarchy,
        lifecycle::{is_remote_client, is_server},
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
    /// A room that can be referred to by its name, and that lasts until you despawn it. For a room
    /// without a name, use `Room::default()`.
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
/// A networked child is put in its parent's room when it is attached, and whenever the parent
/// changes rooms.
#[derive(Component, Clone, Copy, Debug, PartialEq, Eq, Reflect)]
#[reflect(Component, Debug)]
#[relationship(relationship_target = RoomContents)]
#[require(Networked)]
#[type_path = "netsync::rooms"]
pub struct InRoom(pub Entity);

/// On a room on the server: the entities that are in it. It is absent while the room is empty.
#[derive(Component, Debug, Reflect)]
#[reflect(Component, Debug)]
#[relationship_target(relationship = InRoom, linked_spawn)]
#[type_path = "netsync::rooms"]
pub struct RoomContents(Vec<Entity>);

/// On a room: `move_to_room` and `load_room` don't take a client out of it. Put it on a room that
/// stands for a team or a party, and not for a place.
///
/// On any other entity: it belongs to its room, and doesn't follow its owner to another.
#[derive(Component, Clone, Copy, Debug, Default, Reflect)]
#[reflect(Component, Debug, Default)]
#[type_path = "netsync::rooms"]
pub struct KeepOnMove;

/// A room's entity or its name.
///
/// If no room has the name, one is made, and despawned again when its last client has left.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RoomRef(RoomTarget);

/// The private contents of a [`RoomRef`].
#[derive(Clone, Debug, PartialEq, Eq)]
enum RoomTarget {
    Entity(Entity),
    Name(String),
}

impl From<Entity> for RoomRef {
    fn from(room: Entity) -> Self {
        Self(RoomTarget::Entity(room))
    }
}

impl From<String> for RoomRef {
    fn from(name: String) -> Self {
        Self(RoomTarget::Name(name))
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
/// [`room_loaded`](crate::NetSyncCommandsExt::room_loaded). RPCs wait until then, apart from
/// those to all clients that name no entity.
#[derive(Event, Clone, Debug)]
#[non_exhaustive]
pub struct LoadRoom {
    /// The room's entity, with its [`Room`] and other synced components.
    pub room: Entity,
}

/// For a player: it has entered a room, and all the room's contents have arrived.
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
    /// The room of this name. A client knows only the rooms that it is in.
    pub fn named(&self, name: &str) -> Option<Entity> {
        self.index.by_name.get(name).copied()
    }

    /// On the server: the clients in a room.
    pub fn clients_in(&self, room: Entity) -> impl Iterator<Item = Entity> {
        self.clients
            .iter()
            .filter(move |(_, view)| view.membership(room).is_some())
            .map(|(client, _)| client)
    }

    /// On the server: the rooms that a client is in.
    pub fn of_client(&self, client: Entity) -> impl Iterator<Item = Entity> {
        // An entity that is not a client is in no rooms.
        let rooms = self.clients.get(client).map(|(_, view)| view.room_ids());
        rooms.into_iter().flatten()
    }
}

/// What netsync keeps about all rooms together.
#[derive(Resource, Default)]
struct RoomIndex {
    by_name: HashMap<String, Entity>,
    /// The rooms that a client, or their last entity, has left since the last tick.
    maybe_deserted: Vec<Entity>,
    /// Counts the changes of all memberships, to give each join its own [`JoinId`].
    join_count: u64,
}

impl RoomIndex {
    fn next_join(&mut self) -> JoinId {
        self.join_count += 1;
        JoinId(self.join_count)
    }
}

/// On a room that netsync spawned because a command named it. It is despawned once it is deserted.
#[derive(Component, Default)]
struct Temporary {
    /// Whether a client has ever been in the room. Until then, its contents keep it alive.
    visited: bool,
}

pub(crate) fn plugin(app: &mut App) {
    app.init_resource::<RoomIndex>()
        .init_resource::<ChangedViews>()
        .add_observer(check_room)
        .add_observer(note_emptied.run_if(is_server));
}

/// Records that a client has loaded the room that it entered with `join`.
pub(crate) fn mark_loaded(world: &mut World, client: Entity, join: JoinId) {
    let Some(view) = view::edit(world, client) else { return };
    for membership in &mut view.rooms {
        if membership.join == join {
            membership.loading = false;
        }
    }
}

/// Has a client that has lost its world load each room again that it entered by `load_room`.
pub(crate) fn load_again(world: &mut World, client: Entity) {
    let Some(view) = view::edit(world, client) else { return };
    for membership in &mut view.rooms {
        membership.loading = membership.needs_level;
    }
}

/// Rises whenever a client enters or leaves a room, and when a room ends.
pub(crate) fn change_count(world: &World) -> u64 {
    world.resource::<RoomIndex>().join_count
}

/// Despawns the temporary rooms that are no longer used. It runs once a tick, so that a room
/// survives being left and joined again between two ticks.
pub(crate) fn despawn_deserted(world: &mut World) {
    let mut rooms = std::mem::take(&mut world.resource_mut::<RoomIndex>().maybe_deserted);
    rooms.sort_unstable();
    rooms.dedup();
    for room in rooms {
        let Some(temporary) = world.get::<Temporary>(room) else { continue };
        let is_empty = world.get::<RoomContents>(room).is_none();
        if !(temporary.visited || is_empty) || has_clients(world, room) {
            continue;
        }
        if change::send_contents_after_owners(world, room) {
            despawn_deep_contents(world, room);
            let _ = world.try_despawn(room);
        } else {
            world.resource_mut::<RoomIndex>().maybe_deserted.push(room);
        }
    }
}

fn has_clients(world: &mut World, room: Entity) -> bool {
    world
        .query_filtered::<&View, Allow<Disabled>>()
        .iter(world)
        .any(|view| view.membership(room).is_some())
}

/// The hook for an inserted [`Room`]: records its name, and has it replicated.
fn index_room(mut world: DeferredWorld, context: HookContext) {
    let room = context.entity;
    let name = room_name(&world, room);
    if !name.is_empty()
        && let Some(mut index) = world.get_resource_mut::<RoomIndex>()
    {
        let first = *index.by_name.entry(name.clone()).or_insert(room);
        if first != room {
            let problem =
                format_args!("there are two rooms called {name:?}; the name stays with {first}");
            report::error(&world, (), problem);
        }
    }
    // `Networked` is not a required component of `Room`, because a replica would get it too.
    if !is_remote_client(&world) {
        world.commands().entity(room).try_insert_if_new(Networked);
    }
    dirty::audience_changed(world, context);
}

/// The hook for a [`Room`] that is replaced or removed: frees its name.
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
    index.maybe_deserted.push(emptied.entity);
}

/// Bevy can despawn what this leaves of the room's hierarchies.
fn despawn_deep_contents(world: &mut World, room: Entity) {
    let contents = world.get::<RoomContents>(room).into_iter().flat_map(RoomContents::iter);
    let roots = contents.filter(|&entity| !hierarchy::inherits_room(world, entity));
    let roots = roots.chain([room]).collect();
    hierarchy::despawn_distant_descendants(world, roots);
}

/// The hook for a removed [`Room`]: despawns its contents, and takes its clients out.
fn end_room(mut world: DeferredWorld, context: HookContext) {
    let room = context.entity;
    let contents = match world.get::<RoomContents>(room) {
        Some(contents) => contents.0.clone(),
        None => Vec::new(),
    };
    world.commands().queue(move |world: &mut World| {
        // Neither the room nor what was in it may become public.
        for entity in contents {
            // It may be gone already, with the room's entity or with its parent.
            hierarchy::despawn(world, entity);
        }
        if let Ok(mut former_room) = world.get_entity_mut(room) {
            former_room.remove::<Networked>();
        }
        remove_all_clients(world, room);
    });
    dirty::audience_changed(world, context);
}

fn remove_all_clients(world: &mut World, room: Entity) {
    if let Some(mut index) = world.get_resource_mut::<RoomIndex>() {
        index.join_count += 1;
    }
    let mut views = world.query_filtered::<(Entity, &View), Allow<Disabled>>();
    let clients: Vec<_> = views
        .iter(world)
        .filter(|(_, view)| view.membership(room).is_some())
        .map(|(client, _)| client)
        .collect();
    for client in clients {
        if let Some(view) = view::edit(world, client) {
            view.rooms.retain(|membership| membership.room != room);
        }
    }
}

/// The hook for a removed [`View`]: the client is gone, so its rooms may be deserted.
pub(super) fn leave_all(mut world: DeferredWorld, context: HookContext) {
    let view = world.get::<View>(context.entity).cloned().unwrap_or_default();
    if let Some(mut index) = world.get_resource_mut::<RoomIndex>() {
        index.maybe_deserted.extend(view.room_ids());
    }
}

/// Checks that an inserted [`InRoom`] names a room.
fn check_room(inserted: OnInsert<InRoom>, mut world: DeferredWorld) {
    let entity = inserted.entity;
    let Some(&InRoom(room)) = world.get(entity) else { return };
    if world.get_entity(room).is_err() {
        // Bevy drops a relationship to a despawned entity, which would make this one public.
        world.commands().entity(entity).try_despawn();
    } else if lacks_room_component(&world, room) {
        // A later command may still insert the `Room`, so the verdict waits for the next frame.
        let check_again = move |world: &mut World| {
            if lacks_room_component(world, room) {
                let problem =
                    format_args!("`InRoom({room})` on {entity} names no entity with a `Room`");
                report::error(world, (), problem);
            }
        };
        world.commands().queue(move |world: &mut World| {
            session::later(world, Box::new(check_again));
        });
    }
}

/// Whether the entity exists and is not a room.
fn lacks_room_component(world: &World, entity: Entity) -> bool {
    world.get_entity(entity).is_ok_and(|found| !found.contains::<Room>())
}
