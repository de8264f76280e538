//! The `match` workload: the players and the ball of a RoboCup log.

use bevy::prelude::*;
use bevy_replicon::prelude::{AppRuleExt, Replicated, ServerSystems};
use netsync::prelude::{NetSync, NetSyncAppExt, Networked};
use rcg::Log;
use serde::{Deserialize, Serialize};

use super::{Game, Value, Write};
use crate::libraries::Library;

pub(crate) const TICKS_PER_FRAME: u32 = 3;
/// The key after the players'.
pub(super) const BALL: usize = 2 * rcg::TEAM_SIZE;

const POSITION: usize = 0;
/// Body and neck, in degrees.
const ANGLES: usize = 1;
/// View width, stamina and state bits.
const CONDITION: usize = 2;

#[derive(Component, NetSync, Serialize, Deserialize, Default)]
struct Player {
    #[sync(unreliable, precision = 0.01)]
    position: Vec2,
    /// Radians, in steps of one degree.
    #[sync(unreliable, angle, precision = 0.017454)]
    body: f32,
    #[sync(unreliable, precision = 1)]
    neck: f32,
    #[sync(unreliable, precision = 1)]
    view_width: f32,
    #[sync(unreliable, precision = 1)]
    stamina: f32,
    #[sync(unreliable, precision = 1)]
    state: u32,
}

/// For plain bevy_replicon, which would send all of a `Player`. netsync's ball is a `Player` whose
/// other fields never change, as each type that moves takes a block with a header of its own.
#[derive(Component, Serialize, Deserialize)]
struct Ball {
    position: Vec2,
}

// The tuned variant has the same steps, in components that are written only when a step changes.

/// Centimetres.
#[derive(Component, Serialize, Deserialize, PartialEq)]
struct Spot(i32, i32);

/// Whole degrees.
#[derive(Component, Serialize, Deserialize, PartialEq, Default)]
struct Angles(i16, i8);

#[derive(Component, Serialize, Deserialize, PartialEq, Default)]
struct Stamina(u16);

#[derive(Component, Serialize, Deserialize, PartialEq, Default)]
struct Status {
    view_width: u8,
    state: u32,
}

fn read(entity: EntityRef, field: usize) -> Value {
    match (entity.get::<Player>(), entity.get::<Ball>(), field) {
        (Some(Player { position, .. }), _, POSITION) | (_, Some(Ball { position }), POSITION) => {
            position.extend(0.0).into()
        }
        (Some(player), _, ANGLES) => [player.body.to_degrees(), player.neck, 0.0],
        (Some(player), _, _) => [player.view_width, player.stamina, player.state as f32],
        _ => [0.0; 3],
    }
}

fn write(mut entity: EntityWorldMut, Write { field, value: [a, b, c], .. }: Write) {
    let Some(mut player) = entity.get_mut::<Player>() else {
        return entity.get_mut::<Ball>().unwrap().position = vec2(a, b);
    };
    match field {
        POSITION => player.position = vec2(a, b),
        ANGLES => (player.body, player.neck) = (a.to_radians(), b),
        _ => (player.view_width, player.stamina, player.state) = (a, b, c as u32),
    }
}

fn read_tuned(entity: EntityRef, field: usize) -> Value {
    let value = match field {
        POSITION => entity.get().map(|&Spot(x, y)| [x as f32 / 100.0, y as f32 / 100.0, 0.0]),
        ANGLES => entity.get().map(|&Angles(body, neck)| [body.into(), neck.into(), 0.0]),
        _ => entity.get::<Status>().zip(entity.get::<Stamina>()).map(|(status, stamina)| {
            [status.view_width.into(), stamina.0.into(), status.state as f32]
        }),
    };
    value.unwrap_or_default()
}

fn write_tuned(mut entity: EntityWorldMut, Write { field, value, .. }: Write) {
    let scale = if field == POSITION { 100.0 } else { 1.0 };
    let [a, b, c] = value.map(|number| (number * scale).round());
    match field {
        POSITION => entity.get_mut::<Spot>().unwrap().set_if_neq(Spot(a as i32, b as i32)),
        ANGLES => entity.get_mut::<Angles>().unwrap().set_if_neq(Angles(a as i16, b as i8)),
        _ => {
            entity.get_mut::<Stamina>().unwrap().set_if_neq(Stamina(b as u16));
            entity
                .get_mut::<Status>()
                .unwrap()
                .set_if_neq(Status { view_width: a as u8, state: c as u32 })
        }
    };
}

/// bevy_replicon repeats a change in each of its ticks until that is acknowledged, so the tuned
/// variant has one tick for each log frame, in step with the writes.
fn is_frame_due(written: Query<(), Changed<Spot>>, mut waited: Local<u32>) -> bool {
    *waited = if written.is_empty() { (*waited + 1) % TICKS_PER_FRAME } else { 0 };
    *waited == 0
}

/// Each entity starts as many metres along as its key says, which tells their replicas apart.
fn player(key: usize) -> Player {
    Player { position: Vec2::X * key as f32, ..default() }
}

fn agrees(field: usize, a: Value, b: Value) -> bool {
    let half_step = if field == POSITION { 0.0051 } else { 0.51 };
    a.into_iter().zip(b).all(|(a, b)| match field {
        ANGLES => ((a - b + 180.0).rem_euclid(360.0) - 180.0).abs() <= half_step,
        _ => (a - b).abs() <= half_step,
    })
}

pub(super) fn game(library: Library) -> Game {
    let plain = Game {
        register: |app| _ = app.replicate::<Player>().replicate::<Ball>(),
        spawn: |world, key| match key {
            BALL => world.spawn((Replicated, Ball { position: player(key).position })).id(),
            _ => world.spawn((Replicated, player(key))).id(),
        },
        key: |entity| {
            let is_ours = entity.contains::<Player>() || entity.contains::<Ball>();
            is_ours.then(|| read(entity, POSITION)[0].round() as usize)
        },
        grid: None,
        fields: 3,
        timed_fields: ..ANGLES,
        read,
        write,
        agrees,
    };
    match library {
        Library::Replicon => plain,
        Library::RepliconTuned => Game {
            register: |app| {
                app.replicate::<Spot>()
                    .replicate::<Angles>()
                    .replicate::<Stamina>()
                    .replicate::<Status>()
                    .configure_sets(PostUpdate, ServerSystems::IncrementTick.run_if(is_frame_due));
            },
            spawn: |world, key| {
                let mut entity = world.spawn((Replicated, Spot(100 * key as i32, 0)));
                if key != BALL {
                    entity.insert(<(Angles, Stamina, Status)>::default());
                }
                entity.id()
            },
            key: |entity| entity.get::<Spot>().map(|spot| spot.0 as usize / 100),
            read: read_tuned,
            write: write_tuned,
            ..plain
        },
        _ => Game {
            register: |app| _ = app.sync_component::<Player>(),
            spawn: |world, key| world.spawn((Networked, player(key))).id(),
            ..plain
        },
    }
}

/// Holds the first frame for the warm-up, and then plays the whole log.
pub(super) fn script(log: &Log, warm_up_ticks: u32) -> impl FnMut() -> Vec<Write> {
    let mut ticks = 0_u32..;
    let mut before = Vec::new();
    move || {
        let Some(tick) = ticks.next().filter(|tick| tick % TICKS_PER_FRAME == 0) else {
            return Vec::new();
        };
        let frame = &log.frames[(tick.saturating_sub(warm_up_ticks) / TICKS_PER_FRAME) as usize];
        let flat = |[x, y]: [f32; 2]| [x, y, 0.0];
        let mut writes = vec![Write { key: BALL, field: POSITION, value: flat(frame.ball) }];
        for (key, player) in frame.players.iter().enumerate() {
            let fields = [
                (POSITION, flat(player.position)),
                (ANGLES, [player.body, player.neck, 0.0]),
                (CONDITION, [player.view_width, player.stamina, player.state as f32]),
            ];
            writes.extend(fields.map(|(field, value)| Write { key, field, value }));
        }
        // Writing what stands still would cost plain bevy_replicon bytes, and seem to arrive at once.
        let mut old = std::mem::replace(&mut before, writes.clone()).into_iter();
        writes.retain(|write| old.next().is_none_or(|old: Write| old.value != write.value));
        writes
    }
}
