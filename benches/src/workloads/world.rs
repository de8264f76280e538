//! A large world, of which each client sees the part around one mover.

use bevy::{platform::collections::HashMap, prelude::*};
use bevy_replicon::{
    prelude::{AppRuleExt, Replicated, ScopeLifetime},
    server::visibility::{
        client_visibility::ClientVisibility, filters_mask::FilterBit, registry::FilterRegistry,
    },
    shared::replication::registry::ReplicationRegistry,
};
use fastrand::Rng;
use netsync::prelude::{
    ClientId, ConnectionState, InterestGrid, LocalClient, NetSync, NetSyncAppExt, Networked,
    StandIn, Viewpoint,
};
use serde::{Deserialize, Serialize};

use super::{Game, Write, movers};
use crate::libraries::{Library, replicon::Connection};

const HALF_SIDE: f32 = 1000.0;
pub(crate) const SIGHT: f32 = 100.0;
/// Of the tuned variant, whose CPU time hardly depends on it.
const CELL: f32 = 50.0;

/// The entity's number. The first tenth are the movers, and each client follows one of the first.
#[derive(Component, NetSync, Serialize, Deserialize)]
pub(super) struct Key(#[sync] pub(super) u32);

#[derive(NetSync)]
pub(super) struct Placement {
    #[sync(unreliable, precision = 0.01)]
    translation: Vec3,
    #[sync(unreliable, precision = 0.006)]
    rotation: Quat,
}

impl StandIn<Transform> for Placement {
    fn from_component(&Transform { translation, rotation, .. }: &Transform) -> Self {
        Self { translation, rotation }
    }

    fn into_component(self) -> Transform {
        Transform::from_translation(self.translation).with_rotation(self.rotation)
    }
}

fn start(key: usize) -> Vec3 {
    let mut rng = Rng::with_seed(key as u64);
    (vec3(rng.f32(), 0.5, rng.f32()) * 2.0 - 1.0) * HALF_SIDE
}

pub(super) fn script(entities: usize) -> impl FnMut() -> Vec<Write> {
    movers::walk(entities / 10, start, |position| {
        position.clamp(Vec3::splat(-HALF_SIDE), Vec3::splat(HALF_SIDE))
    })
}

/// The entities that the clients follow, by client.
#[derive(Resource, Default)]
struct Followed(Vec<Entity>);

fn spawn(world: &mut World, key: usize, marker: impl Bundle) -> Entity {
    let entity =
        world.spawn((marker, Key(key as u32), Transform::from_translation(start(key)))).id();
    world.get_resource_or_init::<Followed>().0.push(entity);
    entity
}

/// Entities that have their number in a [`Key`], and a `Transform` that is sent in every tick.
pub(super) fn keyed_movers(library: Library) -> Game {
    let register: fn(&mut App) = match library {
        Library::Replicon => |app| _ = app.replicate::<Key>().replicate::<Transform>(),
        Library::RepliconTuned => {
            |app| _ = app.replicate::<Key>().replicate_as::<Transform, movers::Packed>()
        }
        _ => |app| _ = app.sync_component::<Key>().sync_component_as::<Transform, Placement>(),
    };
    Game {
        register,
        key: |entity| entity.get::<Key>().map(|key| key.0 as usize),
        timed_fields: ..0,
        ..movers::game(library)
    }
}

pub(super) fn game(library: Library) -> Game {
    let plain = Game {
        register: |app| {
            _ = app
                .replicate::<Key>()
                .replicate::<Transform>()
                .init_resource::<RangeBit>()
                .add_systems(Update, check_every_pair)
        },
        spawn: |world, key| spawn(world, key, Replicated),
        ..keyed_movers(library)
    };
    match library {
        Library::Replicon => plain,
        Library::RepliconTuned => Game {
            register: |app| {
                _ = app
                    .replicate::<Key>()
                    .replicate_as::<Transform, movers::Packed>()
                    .init_resource::<RangeBit>()
                    .add_systems(Update, check_by_cell)
            },
            ..plain
        },
        _ => Game {
            grid: Some(InterestGrid::xz(SIGHT)),
            register: |app| {
                _ = app
                    .sync_component::<Key>()
                    .sync_component_as::<Transform, Placement>()
                    .add_observer(add_viewpoint)
            },
            spawn: |world, key| spawn(world, key, Networked),
            ..plain
        },
    }
}

/// The client's own entity is the camera, on a mover that nobody owns.
fn add_viewpoint(
    added: On<Add, ClientId>,
    ids: Query<&ClientId>,
    followed: Res<Followed>,
    mut commands: Commands,
) {
    let Ok(id) = ids.get(added.entity) else { return };
    commands
        .entity(added.entity)
        .insert((Viewpoint::new(SIGHT), ChildOf(followed.0[id.get() as usize - 1])));
}

#[derive(Resource)]
pub(super) struct RangeBit(pub(super) FilterBit);

impl FromWorld for RangeBit {
    fn from_world(world: &mut World) -> Self {
        world.resource_scope(|world, mut filters: Mut<FilterRegistry>| {
            world.resource_scope(|world, mut registry: Mut<ReplicationRegistry>| {
                Self(filters.register_scope::<Entity>(
                    world,
                    &mut registry,
                    ScopeLifetime::WhileVisible,
                ))
            })
        })
    }
}

fn check_every_pair(
    bit: Res<RangeBit>,
    followed: If<Res<Followed>>,
    entities: Query<(Entity, &Transform)>,
    mut clients: Query<(&Connection, &mut ClientVisibility)>,
) {
    for (connection, mut visibility) in &mut clients {
        let Ok((_, eye)) = entities.get(followed.0.0[connection.number]) else { continue };
        for (entity, transform) in &entities {
            visibility.set(
                entity,
                bit.0,
                transform.translation.distance_squared(eye.translation) <= SIGHT * SIGHT,
            );
        }
    }
}

#[derive(Default)]
struct Cells {
    of_entity: bevy::ecs::entity::EntityHashMap<IVec2>,
    members: HashMap<IVec2, Vec<Entity>>,
    of_client: HashMap<usize, IVec2>,
}

/// Tells replicon only of what changes cells.
fn check_by_cell(
    bit: Res<RangeBit>,
    followed: If<Res<Followed>>,
    moved: Query<(Entity, &Transform), Changed<Transform>>,
    mut clients: Query<(&Connection, &mut ClientVisibility)>,
    mut cells: Local<Cells>,
) {
    let Cells { of_entity, members, of_client } = &mut *cells;
    let is_near = |a: IVec2, b: IVec2| (a - b).abs().max_element() <= (SIGHT / CELL) as i32;
    let mut crossed = Vec::new();
    for (entity, transform) in &moved {
        let cell = (transform.translation.xz() / CELL).floor().as_ivec2();
        let old = of_entity.insert(entity, cell);
        if old != Some(cell) {
            old.and_then(|old| members.get_mut(&old))
                .into_iter()
                .for_each(|all| all.retain(|&other| other != entity));
            members.entry(cell).or_default().push(entity);
            crossed.push((entity, cell));
        }
    }
    for (connection, mut visibility) in &mut clients {
        let centre = of_entity[&followed.0.0[connection.number]];
        let old = of_client.insert(connection.number, centre);
        let changed = members.iter().take_while(|_| old != Some(centre));
        for (&cell, all) in changed
            .filter(|&(&cell, _)| old.is_none_or(|old| is_near(old, cell) != is_near(centre, cell)))
        {
            all.iter().for_each(|&entity| visibility.set(entity, bit.0, is_near(centre, cell)));
        }
        crossed
            .iter()
            .for_each(|&(entity, cell)| visibility.set(entity, bit.0, is_near(centre, cell)));
    }
}

/// A client's number on the server, which in `world` is that of the entity which it follows. netsync
/// numbers its clients as they say hello.
pub(crate) fn seat_of(client: &World, number: usize) -> Option<usize> {
    match client.get_resource::<ConnectionState>() {
        Some(_) => client.get_resource::<LocalClient>().map(|local| local.id().get() as usize - 1),
        None => Some(number),
    }
}
