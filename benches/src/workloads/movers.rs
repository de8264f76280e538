//! Entities that all walk and turn, all the time.

use std::f32::consts::{PI, TAU};

use bevy::prelude::*;
use bevy_replicon::prelude::{AppRuleExt, Replicated};
use fastrand::Rng;
use netsync::prelude::{NetSync, NetSyncAppExt, Networked};
use serde::{Deserialize, Serialize};

use super::{Game, Value, Write};
use crate::libraries::{Library, TICK};

pub(super) const POSITION: usize = 0;
const YAW: usize = 1;
const RADIUS: f32 = 250.0;
/// Each of up to 10,000 entities starts at its own X, which tells their replicas apart.
const SPACING: f32 = 0.03;
const METRES: f32 = 0.01;
const RADIANS: f32 = 0.006;

#[derive(Component, NetSync)]
struct Placement {
    #[sync(unreliable, precision = 0.01)]
    translation: Vec3,
    #[sync(unreliable, precision = 0.006)]
    rotation: Quat,
}

/// What the tuned variant sends of a `Transform`: the same steps, and only the turn about Y.
#[derive(Serialize, Deserialize)]
pub(super) struct Packed([i32; 3], i16);

impl From<Transform> for Packed {
    fn from(transform: Transform) -> Self {
        Self(
            (transform.translation / METRES).round().as_ivec3().to_array(),
            (yaw(transform.rotation) / RADIANS).round() as i16,
        )
    }
}

impl From<Packed> for Transform {
    fn from(Packed(steps, yaw): Packed) -> Self {
        Self::from_translation(IVec3::from(steps).as_vec3() * METRES)
            .with_rotation(Quat::from_rotation_y(f32::from(yaw) * RADIANS))
    }
}

fn yaw(rotation: Quat) -> f32 {
    wrap(2.0 * rotation.y.atan2(rotation.w))
}

fn wrap(angle: f32) -> f32 {
    (angle + PI).rem_euclid(TAU) - PI
}

pub(super) fn start(key: usize) -> Vec3 {
    vec3(
        (key % 1000 * 10 + key / 1000) as f32 * SPACING - 150.0,
        0.0,
        Rng::with_seed(key as u64).f32() * 300.0 - 150.0,
    )
}

fn pose(entity: EntityRef) -> Option<(Vec3, Quat)> {
    let ours = entity.get::<Placement>().map(|of| (of.translation, of.rotation));
    ours.or(entity.get::<Transform>().map(|of| (of.translation, of.rotation)))
}

fn read(entity: EntityRef, field: usize) -> Value {
    let (translation, rotation) = pose(entity).unwrap();
    if field == POSITION { translation.into() } else { [yaw(rotation), 0.0, 0.0] }
}

fn write(mut entity: EntityWorldMut, Write { field, value, .. }: Write) {
    let apply = |translation: &mut Vec3, rotation: &mut Quat| match field {
        POSITION => *translation = value.into(),
        _ => *rotation = Quat::from_rotation_y(value[0]),
    };
    if let Some(Placement { translation, rotation }) = entity.get_mut().map(Mut::into_inner) {
        apply(translation, rotation);
    } else if let Some(Transform { translation, rotation, .. }) =
        entity.get_mut().map(Mut::into_inner)
    {
        apply(translation, rotation);
    }
}

pub(super) fn game(library: Library) -> Game {
    let plain = Game {
        register: |app| _ = app.replicate::<Transform>(),
        spawn: |world, key| world.spawn((Replicated, Transform::from_translation(start(key)))).id(),
        key: |entity| {
            pose(entity)
                .map(|(translation, _)| ((translation.x + 150.0) / SPACING).round() as usize)
                .map(|place| place % 10 * 1000 + place / 10)
        },
        grid: None,
        fields: 2,
        // A slow turn stays within the tolerance for many ticks, and would seem to arrive at once.
        timed_fields: ..YAW,
        read,
        write,
        agrees: |field, a, b| match field {
            POSITION => Vec3::from(a).distance(b.into()) <= 0.01,
            _ => wrap(a[0] - b[0]).abs() <= 0.2_f32.to_radians(),
        },
    };
    match library {
        Library::Replicon => plain,
        Library::RepliconTuned => {
            Game { register: |app| _ = app.replicate_as::<Transform, Packed>(), ..plain }
        }
        _ => Game {
            register: |app| _ = app.sync_component::<Placement>(),
            spawn: |world, key| {
                world
                    .spawn((
                        Networked,
                        Placement { translation: start(key), rotation: Quat::IDENTITY },
                    ))
                    .id()
            },
            ..plain
        },
    }
}

struct Walker {
    position: Vec3,
    heading: f32,
    speed: f32,
    turn_rate: f32,
}

pub(super) fn script(entities: usize) -> impl FnMut() -> Vec<Write> {
    walk(entities, start, |position| position.clamp_length_max(RADIUS))
}

pub(super) fn walk(
    entities: usize,
    start: fn(usize) -> Vec3,
    confine: fn(Vec3) -> Vec3,
) -> impl FnMut() -> Vec<Write> {
    let mut rng = Rng::with_seed(u64::MAX);
    let walker =
        |key| Walker { position: start(key), heading: rng.f32() * TAU, speed: 0.0, turn_rate: 0.0 };
    let mut walkers: Vec<_> = (0..entities).map(walker).collect();
    move || {
        let seconds = TICK.as_secs_f32();
        let mut writes = Vec::new();
        for (key, walker) in walkers.iter_mut().enumerate() {
            if walker.speed == 0.0 || rng.f32() < seconds {
                (walker.speed, walker.turn_rate) = (1.0 + rng.f32() * 4.0, rng.f32() * 4.0 - 2.0);
            }
            walker.heading = wrap(walker.heading + walker.turn_rate * seconds);
            let step = Quat::from_rotation_y(walker.heading) * Vec3::Z * walker.speed * seconds;
            walker.position = confine(walker.position + step);
            writes.push(Write { key, field: POSITION, value: walker.position.into() });
            writes.push(Write { key, field: YAW, value: [walker.heading, 0.0, 0.0] });
        }
        writes
    }
}
