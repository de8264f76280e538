//! Level objects: entities that every machine spawns for itself, matched by a key.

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
    },
    schema::{component, description::NetSync, diff::Edits, storage::Storage},
};

/// Marks an entity that the server and its clients each load from the level. A client's takes on
/// the state of the server's with the same key, and no second one is spawned.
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
/// despawned the object, a client's is despawned too. While a client merely may not see it, its own
/// stays, without [`InScope`](crate::InScope).
#[derive(Component, Clone, Debug, PartialEq, Eq, Hash, Reflect)]
#[reflect(Component, Debug)]
#[component(immutable, on_insert = loaded, on_discard = unloaded)]
#[require(Networked)]
#[type_path = "netsync::level"]
pub struct LevelKey(String);

impl LevelKey {
    /// A key that no other object of its room has.
    pub fn new(key: impl Into<String>) -> Self {
        Self(key.into())
    }
}

/// A room, and a key in it.
pub(crate) type Spot = (Option<Entity>, String);

/// Of a level object, from the first tick or frame that sees it.
#[derive(Component, NetSync)]
#[component(immutable, on_insert = index, on_discard = unindex)]
#[sync(name = "netsync::LevelKey")]
pub(crate) struct Home(#[sync] Spot);

/// On a room: the keys whose objects have been despawned, or taken to another.
#[derive(Component, NetSync, Default)]
#[sync(name = "netsync::MissingKeys")]
struct Missing(#[sync(diff, hook = suspect)] BTreeSet<String>);

/// As [`Missing`], of the objects that start in no room.
#[derive(Resource, NetSync, Default)]
#[sync(name = "netsync::MissingGlobalKeys")]
struct MissingGlobal(#[sync(diff, hook = suspect)] BTreeSet<String>);

#[derive(Resource, Default)]
pub(crate) struct Level {
    objects: HashMap<Spot, Entity>,
    /// On a client: replicas whose level object it has not loaded.
    strays: HashMap<Spot, Entity>,
    /// They have no [`Home`] yet.
    fresh: Vec<Entity>,
    /// On a client: objects that may have a stray, or be missing on the server.
    pub(crate) unchecked: Vec<Entity>,
    /// On a client: objects that have gone, and may still be referred to.
    pub(crate) unloaded: Vec<Entity>,
    /// For a server to list as missing, or no longer.
    changed: HashSet<Spot>,
}

impl Level {
    pub(crate) fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    pub(crate) fn object(&self, spot: &Spot) -> Option<Entity> {
        self.objects.get(spot).copied()
    }
}

pub(crate) fn plugin(app: &mut App) {
    let moved = |entity, homes: Query<&Home>, mut level: ResMut<Level>| {
        level.changed.extend(homes.get(entity).map(|home| home.0.clone()))
    };
    let world = app.world_mut();
    world.init_resource::<Level>();
    component::register::<Home, _>(world, Home::describe(), Storage::of::<Home>());
    component::register::<Missing, _>(world, Missing::describe(), Storage::of::<Missing>());
    resources::register::<MissingGlobal>(world);
    app.add_observer(move |on: OnInsert<InRoom>, homes: Query<&Home>, level: ResMut<Level>| {
        moved(on.entity, homes, level)
    })
    .add_observer(move |on: OnRemove<InRoom>, homes: Query<&Home>, level: ResMut<Level>| {
        moved(on.entity, homes, level)
    });
}

fn loaded(mut world: DeferredWorld, context: HookContext) {
    world
        .get_resource_mut::<Level>()
        .into_iter()
        .for_each(|mut level| level.fresh.push(context.entity));
}

fn unloaded(mut world: DeferredWorld, HookContext { entity, .. }: HookContext) {
    // One that goes before it has a home is missing all the same.
    let spot = start(&world, entity).filter(|_| world.get::<Home>(entity).is_none());
    world
        .get_resource_mut::<Level>()
        .into_iter()
        .for_each(|mut level| level.changed.extend(spot.clone()));
    world.commands().entity(entity).try_remove::<Home>();
}

fn start(world: &World, entity: Entity) -> Option<Spot> {
    Some((world.get::<InRoom>(entity).map(|room| room.0), world.get::<LevelKey>(entity)?.0.clone()))
}

fn index(mut world: DeferredWorld, HookContext { entity, .. }: HookContext) {
    let Some(spot) = world.get::<Home>(entity).map(|home| home.0.clone()) else { return };
    let is_object = world.get::<LevelKey>(entity).is_some();
    let mut level = world.resource_mut::<Level>();
    if is_object {
        level.changed.insert(spot.clone());
        level.objects.insert(spot, entity);
    } else {
        let object = level.object(&spot);
        level.unchecked.extend(object);
        level.strays.insert(spot, entity);
    }
}

fn unindex(mut world: DeferredWorld, HookContext { entity, .. }: HookContext) {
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

fn suspect(edits: Edits<BTreeSet<String>>, rooms: Query<(), With<Room>>, mut level: ResMut<Level>) {
    let room = Some(edits.entity).filter(|&entity| rooms.contains(entity));
    for (key, ()) in edits.added() {
        let object = level.object(&(room, key.clone()));
        level.unchecked.extend(object);
    }
}

/// Gives new objects their homes. By now the commands that spawned them have chosen their rooms.
pub(crate) fn settle(world: &mut World) {
    let is_server = world.contains_resource::<LocalServer>();
    for entity in std::mem::take(&mut world.resource_mut::<Level>().fresh) {
        let Some(spot) = start(world, entity) else { continue };
        match world.resource::<Level>().object(&spot) {
            Some(first) if first == entity => {}
            // The player has carried the first away, and loads its room again.
            Some(_) if !is_server && is_listed(world, &spot) => _ = world.despawn(entity),
            Some(first) => {
                let key = spot.1;
                report::error(
                    world,
                    (),
                    format_args!(
                        "{first} and {entity} have the same `LevelKey` {key:?} in one room; it stays with {first}"
                    ),
                );
            }
            None => {
                world.entity_mut(entity).insert(Home(spot));
                world.resource_mut::<Level>().unchecked.push(entity);
            }
        }
    }
    let mut level = world.resource_mut::<Level>();
    if is_server {
        level.unchecked.clear();
        level.unloaded.clear();
    } else if level.changed.len() > 2 * level.objects.len() {
        // What this machine has lost outside any room matters if it hosts later.
        level.changed.retain(|(room, _)| room.is_none());
    }
}

/// On the server, before a tick.
pub(crate) fn list_missing(world: &mut World) {
    settle(world);
    for spot in std::mem::take(&mut world.resource_mut::<Level>().changed) {
        let object = world.resource::<Level>().object(&spot);
        let missing =
            object.is_none_or(|object| world.get::<InRoom>(object).map(|room| room.0) != spot.0);
        if missing == is_listed(world, &spot) {
            continue;
        }
        let list = |keys: &mut BTreeSet<String>| {
            if missing { keys.insert(spot.1) } else { keys.remove(&spot.1) }
        };
        match spot.0.map(|room| world.get_entity_mut(room)) {
            None => _ = list(&mut world.get_resource_or_init::<MissingGlobal>().0),
            Some(Ok(mut room)) => _ = list(&mut room.entry::<Missing>().or_default().get_mut().0),
            Some(Err(_)) => {}
        }
    }
}

/// When the server stops. The list would pass for that of the next one that this machine joins.
pub(crate) fn unlist_missing(world: &mut World) {
    let keys = world.remove_resource::<MissingGlobal>().unwrap_or_default().0;
    world.resource_mut::<Level>().changed.extend(keys.into_iter().map(|key| (None, key)));
}

fn is_listed(world: &World, (room, key): &Spot) -> bool {
    match *room {
        None => {
            world.get_resource::<MissingGlobal>().is_some_and(|missing| missing.0.contains(key))
        }
        Some(room) => world.get::<Missing>(room).is_some_and(|missing| missing.0.contains(key)),
    }
}

/// On a client: whether the server lacks the object where it belongs, or its room has ended here.
pub(crate) fn is_missing(world: &World, object: Entity) -> bool {
    world.get::<Home>(object).is_some_and(|Home(spot)| {
        is_listed(world, spot) || spot.0.is_some_and(|room| world.get::<Room>(room).is_none())
    })
}

/// On a client: the replica that arrived before this object was loaded.
pub(crate) fn stray_of(world: &World, object: Entity) -> Option<Entity> {
    world.resource::<Level>().strays.get(&world.get::<Home>(object)?.0).copied()
}

/// Whether it is part of a level that needs no room, and so outlasts a connection.
pub(crate) fn outlasts_session(world: &World, entity: Entity) -> bool {
    world.get::<LevelKey>(entity).is_some()
        && world.get::<InRoom>(entity).is_none()
        && world.get::<Home>(entity).is_none_or(|home| home.0.0.is_none())
}
