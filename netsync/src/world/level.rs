//! Level objects: entities that every machine spawns for itself, matched by a key.
//!
//! An object's *spot* is the room that it starts in, together with its key. The server replicates the
//! spot as the object's [`Home`], by which a client finds its own copy. A *stray* is a replica that
//! arrived before the client had loaded that copy. A spot is *vacated* when its object is despawned
//! or moved to another room. A copy that the server has yet to show is disabled, so that a client
//! can't tell an object that is hidden from one that is gone.
//!
//! The names of the synced types here, and those of their fields and the fields' types, are part of
//! the handshake.

use bevy_app::App;
use bevy_ecs::{
    entity_disabling::Disabled, lifecycle::HookContext, prelude::*, world::DeferredWorld,
};
use bevy_platform::collections::HashMap;
use bevy_reflect::Reflect;
use netsync_derive::{ClientRpc, NetSync};
use serde::{Deserialize, Serialize};

use super::{
    lifecycle::{LocalServer, is_remote_client},
    sight::rooms::{InRoom, Room},
};
use crate::{
    base::{
        compat::{OnInsert, OnRemove},
        markers::Networked,
        report,
        side::Side,
    },
    schema::{component, description::NetSync, storage::Storage},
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
/// A key belongs to the room that its entity starts in, so rooms can share a map. A client's copy is
/// `Disabled` until the server first shows the object, and is despawned with it from then on. While
/// the client merely may not see the object, its copy stays, without [`InScope`](crate::InScope).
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
pub(crate) struct Home(#[sync] pub(crate) Spot);

/// On a level object that is not in the room of its spot.
#[derive(Component, NetSync)]
#[sync(name = "netsync::Displaced")]
struct Displaced;

/// The parent that a level object had when it got its [`Home`].
#[derive(Component, PartialEq)]
pub(crate) struct LevelParent(pub(crate) Entity);

/// On a client: a level object that waits, disabled, for the server to show it.
#[derive(Component)]
pub(crate) struct Unshown;

/// On a client: a level object that the game has loaded with `Disabled`, as the server's game does
/// too. Whether it stays that way is up to the server.
#[derive(Component)]
pub(crate) struct LoadedDisabled;

/// Tells a client of spots whose objects it may have seen, and may have missed the end of.
#[derive(ClientRpc, Serialize, Deserialize)]
#[sync(name = "netsync::VacatedSpots")]
pub(crate) struct VacatedSpots(pub(crate) Vec<Spot>);

/// On the server: a spot, and the object that has just left it.
pub(crate) struct Vacancy {
    pub(crate) spot: Spot,
    pub(crate) object: Entity,
}

/// This machine's level objects, and the work that is waiting on them.
#[derive(Resource, Default)]
pub(crate) struct Level {
    objects: HashMap<Spot, Entity>,
    /// On a client: replicas whose level object it has not loaded.
    strays: HashMap<Spot, Entity>,
    /// The objects that have been loaded, and have no [`Home`] yet.
    newly_loaded: Vec<Entity>,
    /// On a client: objects that may have a stray, or have lost their place.
    pub(crate) unchecked: Vec<Entity>,
    /// On a client: objects that have gone, and may still be referred to.
    pub(crate) unloaded: Vec<Entity>,
    /// On a client: objects that are to be disabled, unless the server shows them first.
    pub(crate) awaited: Vec<Entity>,
    /// On a client: objects whose spot the server has just reported as vacated.
    pub(crate) vacated: Vec<Entity>,
    /// On the server: objects that have changed rooms since the last tick.
    moved: Vec<Entity>,
    /// On the server: the spots of the objects that were despawned since the last tick.
    vacancies: Vec<Vacancy>,
}

impl Level {
    pub(crate) fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    pub(crate) fn object(&self, spot: &Spot) -> Option<Entity> {
        self.objects.get(spot).copied()
    }

    /// Has a client that begins a session wait for the server to show each object.
    pub(crate) fn await_all(&mut self) {
        self.awaited = self.objects.values().copied().collect();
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
    component::register::<Displaced, _>(world, Displaced::describe(), Storage::of::<Displaced>());
    app.add_observer(|on: OnInsert<InRoom>, world: DeferredWorld| note_move(world, on.entity));
    app.add_observer(|on: OnRemove<InRoom>, world: DeferredWorld| note_move(world, on.entity));
}

/// An object that changes rooms may have left its spot, or returned to it.
fn note_move(mut world: DeferredWorld, entity: Entity) {
    if world.get::<Home>(entity).is_some() && world.contains_resource::<LocalServer>() {
        world.resource_mut::<Level>().moved.push(entity);
    }
}

/// The hook for an inserted [`LevelKey`].
fn note_loaded(mut world: DeferredWorld, context: HookContext) {
    if let Some(mut level) = world.get_resource_mut::<Level>() {
        level.newly_loaded.push(context.entity);
    }
}

/// The hook for a [`LevelKey`] that is replaced or removed.
fn note_unloaded(mut world: DeferredWorld, context: HookContext) {
    world.commands().entity(context.entity).try_remove::<Home>();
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
        level.objects.insert(spot, entity);
    } else {
        level.check_object_at(&spot);
        level.strays.insert(spot, entity);
    }
}

/// The hook for a [`Home`] that is replaced or removed.
fn unindex_home(mut world: DeferredWorld, HookContext { entity, .. }: HookContext) {
    let Some(spot) = world.get::<Home>(entity).map(|home| home.0.clone()) else { return };
    let is_server = world.contains_resource::<LocalServer>();
    let is_client = is_remote_client(&world);
    let level = world.resource_mut::<Level>().into_inner();
    if level.strays.get(&spot) == Some(&entity) {
        level.strays.remove(&spot);
    } else if level.object(&spot) == Some(entity) {
        level.objects.remove(&spot);
        if is_server {
            level.vacancies.push(Vacancy { spot, object: entity });
        } else if is_client {
            level.unloaded.push(entity);
        }
    }
}

/// Gives new objects their homes. By now the commands that spawned them have chosen their rooms.
pub(crate) fn settle(world: &mut World) {
    let side = if world.contains_resource::<LocalServer>() { Side::Server } else { Side::Client };
    for entity in std::mem::take(&mut world.resource_mut::<Level>().newly_loaded) {
        give_home(world, entity, side);
    }
}

/// Gives a new object its [`Home`], unless another object has the same spot.
fn give_home(world: &mut World, entity: Entity, side: Side) {
    let Some(spot) = current_spot(world, entity) else { return };
    let Some(first) = world.resource::<Level>().object(&spot) else {
        let mut object = world.entity_mut(entity);
        if let Some(&ChildOf(parent)) = object.get() {
            object.insert(LevelParent(parent));
        }
        if side == Side::Client && object.contains::<Disabled>() {
            object.insert(LoadedDisabled);
        }
        object.insert(Home(spot));
        if side == Side::Client {
            let mut level = world.resource_mut::<Level>();
            level.unchecked.push(entity);
            level.awaited.push(entity);
        }
        return;
    };
    if first == entity {
        return;
    }
    if side == Side::Client && world.get::<Displaced>(first).is_some() {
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

/// On the server: marks the objects that have left their spot's room, and returns the spots that
/// have been vacated since the last call.
pub(crate) fn take_vacancies(world: &mut World) -> Vec<Vacancy> {
    let mut vacancies = std::mem::take(&mut world.resource_mut::<Level>().vacancies);
    for object in std::mem::take(&mut world.resource_mut::<Level>().moved) {
        let Some(spot) = world.get::<Home>(object).map(|home| home.0.clone()) else { continue };
        let is_displaced = current_room(world, object) != spot.0;
        let mut found = world.entity_mut(object);
        if !is_displaced {
            found.remove::<Displaced>();
        } else if !found.contains::<Displaced>() {
            found.insert(Displaced);
            vacancies.push(Vacancy { spot, object });
        }
    }
    vacancies
}

/// On the server: whether no object is at this spot now.
pub(crate) fn is_vacant(world: &World, spot: &Spot) -> bool {
    let object = world.resource::<Level>().object(spot);
    object.is_none_or(|object| world.get::<Displaced>(object).is_some())
}

/// Whether the entity is a level object that no longer has the parent that it was loaded with.
pub(crate) fn has_left_its_parent(world: &World, entity: Entity) -> bool {
    let parent = world.get::<ChildOf>(entity).map(ChildOf::parent);
    world.get::<LevelParent>(entity).is_some_and(|loaded| Some(loaded.0) != parent)
}

/// On a client: whether the object was last seen outside its spot's room, or that room has ended
/// here. Out of sight, such an object has no place to stay in.
pub(crate) fn has_lost_its_place(world: &World, object: Entity) -> bool {
    let Some(Home((room, _))) = world.get(object) else { return false };
    let is_displaced =
        world.get::<Displaced>(object).is_some() && world.get::<Unshown>(object).is_none();
    is_displaced || room.is_some_and(|room| world.get::<Room>(room).is_none())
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
