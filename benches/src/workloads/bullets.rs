//! Entities that are spawned, fly straight for a second, and are despawned.

use std::f32::consts::TAU;

use bevy::prelude::*;
use bevy_replicon::prelude::Replicated;
use fastrand::Rng;
use netsync::prelude::Networked;

use super::{
    Game, Turn, Write,
    movers::POSITION,
    world::{Key, keyed_movers},
};
use crate::libraries::{Library, TICK};

const LIFE_TICKS: usize = 30;
const SPEED: f32 = 30.0;

/// Where a bullet starts, and its velocity.
fn launch(key: usize) -> (Vec3, Vec3) {
    let mut rng = Rng::with_seed(key as u64);
    let muzzle = vec3(rng.f32() * 300.0 - 150.0, 1.5, rng.f32() * 300.0 - 150.0);
    (muzzle, Quat::from_rotation_y(rng.f32() * TAU) * Vec3::Z * SPEED)
}

fn bullet(key: usize) -> impl Bundle {
    (Key(key as u32), Transform::from_translation(launch(key).0))
}

pub(super) fn game(library: Library) -> Game {
    let spawn: fn(&mut World, usize) -> Entity = match library {
        Library::Replicon | Library::RepliconTuned => {
            |world, key| world.spawn((Replicated, bullet(key))).id()
        }
        _ => |world, key| world.spawn((Networked, bullet(key))).id(),
    };
    Game { spawn, ..keyed_movers(library) }
}

pub(super) fn script(entities: usize) -> impl FnMut() -> Turn {
    let replaced = entities / LIFE_TICKS;
    let mut oldest = 0;
    move || {
        oldest += replaced;
        let write = |key| {
            let (muzzle, velocity) = launch(key);
            let age = TICK * ((oldest + entities - 1 - key) / replaced) as u32;
            Write { key, field: POSITION, value: (muzzle + velocity * age.as_secs_f32()).into() }
        };
        Turn { replaced, writes: (oldest..oldest + entities).map(write).collect(), ..default() }
    }
}
