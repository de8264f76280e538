//! Level objects: entities that every machine spawns for itself, matched by a key.
//!
//! An object's *spot* is the room that it starts in, together with its key. The server replicates the
//! spot as the object's [`Home`], by which a client finds its own copy. A *stray* is a replica that
//! arrived before the client had loaded that copy. A spot is *missing* if its object has been
//! despawned or moved to another room; the server lists those, so that clients despawn their copies.
//!
//! The names of the synced types here, and those of their fields and the fields' types, are part of
//! the handshake.

use std::collections::BTreeSet;

use bevy_app::App;
use bevy_ecs::{lifecycle::HookContext, prelude::*, world::DeferredWorld};
use bevy_platform::collections::{HashMap, HashSet};
use bevy_reflect::Reflect;
use netsync_derive::NetSync;

use super::{
    lifecycle::LocalServer,
    resources,
    sight::rooms::{InRoom, Room},
};
use crate::{
    base::{
        compat::{OnInsert, OnRemove},
        markers::Networked,
        report,
        side::Side,
    },
    schema::{component, description::NetSync, diff::Edits, storage::Storage},
};

/// Marks an entity that the server and its clients each load from the level. The client's entity
/// takes on the state of the server's entity with the same key, and no second one is spawned.
///
/// ```
/// # use bevy_ecs_0_19::{self as bevy_ecs, prelude::*};
/// # use netsync::prelude::*;
/// # #[derive(Component, NetSync, Default)] struct Door { #[sync] open: bool }
/// // On the server with its room, and on a client with the one from `LoadRoom`.
/// fn load_castle(commands: &mut Commands, room: Entity) {
///     commands.spawn((LevelKey::new("gate"), Door::default(), InRoom(room)));
/// }
/// ```
///
/// A key belongs to the room that its entity starts in, so rooms can share a map. If the server has
/// despawned the object, a client's copy is despawned too. While a client merely may not see the
/// object, its copy stays, without [`InScope`](crate::InScope).
#[derive(Component, Clone, Debug, PartialEq, Eq, Hash, Reflect)]
#[reflect(Component, Debug)]
#[component(immutable, on_insert = note_loaded, on_discard = note_unloaded)]
#[require(Networked)]
#[type_path = "netsync::level"]
pub struct LevelKey(String);

impl LevelKey {
    /// A key that no other object of its room has.
    pub fn new(key: impl Into<String>) -> Self {
        Self(key.into())
    }
}

/// The room that an object starts in, if any, and its key. This is sent as a tuple, and the
/// handshake describes it as one.
pub(crate) type Spot = (Option<Entity>, String);

/// The spot of a level object or of a stray. An object gets it at the first tick or frame that sees
/// the object, and keeps it when it changes rooms.
#[derive(Component, NetSync)]
#[component(immutable, on_insert = index_home, on_discard = unindex_home)]
#[sync(name = "netsync::LevelKey")]
pub(crate) struct Home(#[sync] Spot);

/// On a room: the keys whose objects have been despawned, or taken to another room.
#[derive(Component, NetSync, Default)]
#[sync(name = "netsync::MissingKeys")]
struct Missing(#[sync(diff, hook = check_newly_missing)] BTreeSet<String>);

/// Like [`Missing`], for the objects that start in no room.
#[derive(Resource, NetSync, Default)]
#[sync(name = "netsync::MissingGlobalKeys")]
struct MissingGlobal(#[sync(diff, hook = check_newly_missing)] BTreeSet<String>);

/// This machine's level objects, and the work that is waiting on them.
#[derive(Resource, Default)]
pub(crate) struct Level {
    objects: HashMap<Spot, Entity>,
    /// On a client: replicas whose level object it has not loaded.
    strays: HashMap<Spot, Entity>,
    /// The objects that have been loaded, and have no [`Home`] yet.
    newly_loaded: Vec<Entity>,
    /// On a client: objects that may have a stray, or be missing on the server.
    pub(crate) unchecked: Vec<Entity>,
    /// On a client: objects that have gone, and may still be referred to.
    pub(crate) unloaded: Vec<Entity>,
    /// The spots that a server may have to add to its lists of missing keys, or remove from them.
    changed: HashSet<Spot>,
}

impl Level {
    pub(crate) fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    pub(crate) fn object(&self, spot: &Spot) -> Option<Entity> {
        self.objects.get(spot).copied()
    }

    /// Has a client check the object of this spot, if it has loaded one.
    fn check_object_at(&mut self, spot: &Spot) {
        if let Some(object) = self.object(spot) {
            self.unchecked.push(object);
        }
    }
}

pub(crate) fn plugin(app: &mut App) {
    let world = app.world_mut();
    world.init_resource::<Level>();
    component::register::<Home, _>(world, Home::describe(), Storage::of::<Home>());
    component::register::<Missing, _>(world, Missing::describe(), Storage::of::<Missing>());
    resources::register::<MissingGlobal>(world);
    app.add_observer(|inserted: OnInsert<InRoom>, homes: Query<&Home>, level: ResMut<Level>| {
        note_room_change(inserted.entity, homes, level);
    });
    app.add_observer(|removed: OnRemove<InRoom>, homes: Query<&Home>, level: ResMut<Level>| {
        note_room_change(removed.entity, homes, level);
    });
}

/// An object that changes rooms may have left its spot, or returned to it.
fn note_room_change(entity: Entity, homes: Query<&Home>, mut level: ResMut<Level>) {
    if let Ok(Home(spot)) = homes.get(entity) {
        level.changed.insert(spot.clone());
    }
}

/// The hook for an inserted [`LevelKey`].
fn note_loaded(mut world: DeferredWorld, context: HookContext) {
    if let Some(mut level) = world.get_resource_mut::<Level>() {
        level.newly_loaded.push(context.entity);
    }
}

/// The hook for a [`LevelKey`] that is replaced or removed.
fn note_unloaded(mut world: DeferredWorld, HookContext { entity, .. }: HookContext) {
    // An object that goes before it has a home is missing all the same.
    if world.get::<Home>(entity).is_none()
        && let Some(spot) = current_spot(&world, entity)
        && let Some(mut level) = world.get_resource_mut::<Level>()
    {
        level.changed.insert(spot);
    }
    world.commands().entity(entity).try_remove::<Home>();
}

/// The spot that the object would have if it started where it is now.
fn current_spot(world: &World, entity: Entity) -> Option<Spot> {
    let LevelKey(key) = world.get(entity)?;
    Some((current_room(world, entity), key.clone()))
}

fn current_room(world: &World, entity: Entity) -> Option<Entity> {
    world.get::<InRoom>(entity).map(|room| room.0)
}

/// The hook for an inserted [`Home`]: records the entity as an object, or as a stray.
fn index_home(mut world: DeferredWorld, HookContext { entity, .. }: HookContext) {
    let Some(spot) = world.get::<Home>(entity).map(|home| home.0.clone()) else { return };
    let is_object = world.get::<LevelKey>(entity).is_some();
    let mut level = world.resource_mut::<Level>();
    if is_object {
        level.changed.insert(spot.clone());
        level.objects.insert(spot, entity);
    } else {
        level.check_object_at(&spot);
        level.strays.insert(spot, entity);
    }
}

/// The hook for a [`Home`] that is replaced or removed.
fn unindex_home(mut world: DeferredWorld, HookContext { entity, .. }: HookContext) {
    let Some(spot) = world.get::<Home>(entity).map(|home| home.0.clone()) else { return };
    let level = world.resource_mut::<Level>().into_inner();
    if level.strays.get(&spot) == Some(&entity) {
        level.strays.remove(&spot);
    } else if level.object(&spot) == Some(entity) {
        level.objects.remove(&spot);
        level.unloaded.push(entity);
        level.changed.insert(spot);
    }
}

/// The field hook of both lists of missing keys: has a client check the objects of the added keys.
fn check_newly_missing(
    edits: Edits<BTreeSet<String>>,
    rooms: Query<(), With<Room>>,
    mut level: ResMut<Level>,
) {
    // The list is either on a room or on the entity of `MissingGlobal`.
    let room = rooms.contains(edits.entity).then_some(edits.entity);
    for (key, ()) in edits.added() {
        level.check_object_at(&(room, key.clone()));
    }
}

/// Gives new objects their homes. By now the commands that spawned them have chosen their rooms.
pub(crate) fn settle(world: &mut World) {
    let side = if world.contains_resource::<LocalServer>() { Side::Server } else { Side::Client };
    for entity in std::mem::take(&mut world.resource_mut::<Level>().newly_loaded) {
        give_home(world, entity, side);
    }
    let mut level = world.resource_mut::<Level>();
    if side == Side::Server {
        level.unchecked.clear();
        level.unloaded.clear();
    } else if level.changed.len() > 2 * level.objects.len() {
        // A client never works through this set, so it is pruned once it outgrows the level. What
        // this machine has lost outside any room is kept, since that matters if it hosts later.
        level.changed.retain(|(room, _)| room.is_none());
    }
}

/// Gives a new object its [`Home`], unless another object has the same spot.
fn give_home(world: &mut World, entity: Entity, side: Side) {
    let Some(spot) = current_spot(world, entity) else { return };
    let Some(first) = world.resource::<Level>().object(&spot) else {
        world.entity_mut(entity).insert(Home(spot));
        world.resource_mut::<Level>().unchecked.push(entity);
        return;
    };
    if first == entity {
        return;
    }
    if side == Side::Client && is_listed_missing(world, &spot) {
        // The player has carried the first object away, and is loading its room again.
        world.despawn(entity);
    } else {
        let (_, key) = spot;
        let problem = format_args!(
            "{first} and {entity} have the same `LevelKey` {key:?} in one room; it stays with {first}"
        );
        report::error(world, (), problem);
    }
}

/// Brings the lists of missing keys up to date. The server calls this before a tick.
pub(crate) fn list_missing(world: &mut World) {
    settle(world);
    for spot in std::mem::take(&mut world.resource_mut::<Level>().changed) {
        let object = world.resource::<Level>().object(&spot);
        let was_missing = is_listed_missing(world, &spot);
        let (room, key) = spot;
        let is_missing = object.is_none_or(|object| current_room(world, object) != room);
        if is_missing == was_missing {
            continue;
        }
        edit_missing_keys(world, room, |keys| {
            if is_missing {
                keys.insert(key);
            } else {
                keys.remove(&key);
            }
        });
    }
}

/// Edits a room's list of missing keys, or the global list for `None`. It creates the list if need
/// be, and does nothing if the room has been despawned.
fn edit_missing_keys(
    world: &mut World,
    room: Option<Entity>,
    edit: impl FnOnce(&mut BTreeSet<String>),
) {
    match room {
        None => edit(&mut world.get_resource_or_init::<MissingGlobal>().0),
        Some(room) => {
            if let Ok(mut room) = world.get_entity_mut(room) {
                edit(&mut room.entry::<Missing>().or_default().get_mut().0);
            }
        }
    }
}

/// Withdraws the global list when the server stops, since it would pass for the list of the next
/// server that this machine joins. Its keys are listed again if this machine hosts again.
pub(crate) fn unlist_missing(world: &mut World) {
    let keys = world.remove_resource::<MissingGlobal>().unwrap_or_default().0;
    world.resource_mut::<Level>().changed.extend(keys.into_iter().map(|key| (None, key)));
}

fn is_listed_missing(world: &World, (room, key): &Spot) -> bool {
    match *room {
        None => {
            world.get_resource::<MissingGlobal>().is_some_and(|missing| missing.0.contains(key))
        }
        Some(room) => world.get::<Missing>(room).is_some_and(|missing| missing.0.contains(key)),
    }
}

/// On a client: whether the server lacks the object where it belongs, or its room has ended here.
pub(crate) fn is_missing(world: &World, object: Entity) -> bool {
    let Some(Home(spot)) = world.get(object) else { return false };
    let (room, _) = spot;
    is_listed_missing(world, spot) || room.is_some_and(|room| world.get::<Room>(room).is_none())
}

/// On a client: the replica that arrived before this object was loaded.
pub(crate) fn stray_of(world: &World, object: Entity) -> Option<Entity> {
    world.resource::<Level>().strays.get(&world.get::<Home>(object)?.0).copied()
}

/// Whether the entity is part of a level that needs no room, and so outlasts a connection.
pub(crate) fn outlasts_session(world: &World, entity: Entity) -> bool {
    world.get::<LevelKey>(entity).is_some()
        && world.get::<InRoom>(entity).is_none()
        && world.get::<Home>(entity).is_none_or(|Home((room, _))| room.is_none())
}
