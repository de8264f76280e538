//! Entities with twelve fields, of which few change.

use bevy::prelude::*;
use bevy_replicon::prelude::{AppRuleExt, Diffable, EntityDiffExt, Replicated};
use fastrand::Rng;
use netsync::prelude::{NetSync, NetSyncAppExt, Networked};
use serde::{Deserialize, Serialize};

use super::{Game, Value, Write};
use crate::libraries::Library;

const FLOATS: usize = 4;
const NUMBERS: usize = 10;

/// Declares the component, and for the tuned variant a component for each field.
macro_rules! stats {
    ($($index:literal $field:ident $single:ident: $ty:ty,)*) => {
        #[derive(Component, NetSync, Serialize, Deserialize)]
        struct Stats {
            #[sync] name: String,
            $(#[sync] $field: $ty,)*
            #[sync] alive: bool,
        }

        #[derive(Component, Serialize, Deserialize)]
        struct Label(String);
        #[derive(Component, Serialize, Deserialize)]
        struct Alive(bool);
        $(
            #[derive(Component, Serialize, Deserialize)]
            struct $single($ty);
        )*

        fn initial(key: usize) -> Stats {
            let mut rng = Rng::with_seed(key as u64);
            Stats { name: format!("unit-{key:07}"), $($field: draw(&mut rng, $index) as $ty,)* alive: true }
        }

        fn read(entity: EntityRef, field: usize) -> Value {
            let number = match (entity.get::<Stats>(), field) {
                $(
                    (Some(stats), $index) => stats.$field as f32,
                    (None, $index) => entity.get::<$single>().unwrap().0 as f32,
                )*
                (Some(stats), _) => stats.alive.into(),
                (None, _) => entity.get::<Alive>().unwrap().0.into(),
            };
            [number, 0.0, 0.0]
        }

        fn write(mut entity: EntityWorldMut, Write { field, value: [number, ..], .. }: Write) {
            match (entity.get_mut::<Stats>(), field) {
                $(
                    (Some(mut stats), $index) => stats.$field = number as $ty,
                    (None, $index) => entity.get_mut::<$single>().unwrap().0 = number as $ty,
                )*
                _ => unreachable!("only numbers are written"),
            }
        }

        /// What the `Diffable` variant sends for a write.
        #[derive(Serialize, Deserialize)]
        enum StatsDiff {
            $($single($ty),)*
        }

        impl Diffable for Stats {
            type Diff = StatsDiff;

            fn apply_diff(&mut self, diff: &StatsDiff) -> Result {
                match *diff {
                    $(StatsDiff::$single(number) => self.$field = number,)*
                }
                Ok(())
            }
        }

        fn write_diff(mut entity: EntityWorldMut, Write { field, value: [number, ..], .. }: Write) {
            let diff = match field {
                $($index => StatsDiff::$single(number as $ty),)*
                _ => unreachable!("only numbers are written"),
            };
            entity.apply_diff::<Stats>(diff).unwrap();
        }

        /// The same, with its numbers on the motion lane.
        #[derive(Component, NetSync)]
        struct Unreliable {
            #[sync] name: String,
            $(#[sync(unreliable)] $field: $ty,)*
            #[sync] alive: bool,
        }

        impl From<Stats> for Unreliable {
            fn from(Stats { name, $($field,)* alive }: Stats) -> Self {
                Self { name, $($field,)* alive }
            }
        }

        fn read_unreliable(entity: EntityRef, field: usize) -> Value {
            let stats = entity.get::<Unreliable>().unwrap();
            [[$(stats.$field as f32,)* stats.alive.into()][field], 0.0, 0.0]
        }

        fn write_unreliable(mut entity: EntityWorldMut, Write { field, value: [number, ..], .. }: Write) {
            let mut stats = entity.get_mut::<Unreliable>().unwrap();
            $(if field == $index { stats.$field = number as $ty; })*
        }

        fn register_split(app: &mut App) {
            app.replicate::<Label>()$(.replicate::<$single>())*.replicate::<Alive>();
        }

        fn spawn_split(world: &mut World, key: usize) -> Entity {
            let stats = initial(key);
            world.spawn((Replicated, Label(stats.name), $($single(stats.$field),)* Alive(stats.alive))).id()
        }
    };
}

stats! {
    0 health Health: f32,
    1 mana Mana: f32,
    2 stamina Stamina: f32,
    3 speed Speed: f32,
    4 gold Gold: u32,
    5 experience Experience: u32,
    6 kills Kills: u32,
    7 deaths Deaths: u32,
    8 level Level: u16,
    9 ammo Ammo: u16,
}

fn draw(rng: &mut Rng, field: usize) -> f32 {
    if field < FLOATS { rng.f32() * 100.0 } else { rng.u16(..1000).into() }
}

fn key(entity: EntityRef) -> Option<usize> {
    let name = entity
        .get::<Stats>()
        .map(|stats| &stats.name)
        .or(entity.get::<Label>().map(|label| &label.0))?;
    parse_key(name)
}

fn parse_key(name: &str) -> Option<usize> {
    name.strip_prefix("unit-")?.parse().ok()
}

pub(super) fn game(library: Library) -> Game {
    let tuned = Game {
        register: register_split,
        spawn: spawn_split,
        key,
        grid: None,
        fields: NUMBERS + 1,
        read,
        write,
        agrees: |_, a, b| a == b,
        timed_fields: ..NUMBERS,
    };
    match library {
        Library::Netsync | Library::NetsyncOnce => Game {
            register: |app| _ = app.sync_component::<Stats>(),
            spawn: |world, key| world.spawn((Networked, initial(key))).id(),
            ..tuned
        },
        Library::NetsyncUnreliable => Game {
            register: |app| _ = app.sync_component::<Unreliable>(),
            spawn: |world, key| world.spawn((Networked, Unreliable::from(initial(key)))).id(),
            key: |entity| parse_key(&entity.get::<Unreliable>()?.name),
            read: read_unreliable,
            write: write_unreliable,
            ..tuned
        },
        Library::Replicon => Game {
            register: |app| _ = app.replicate::<Stats>(),
            spawn: |world, key| world.spawn((Replicated, initial(key))).id(),
            ..tuned
        },
        Library::RepliconDiff => Game {
            register: |app| _ = app.replicate_diff::<Stats>(),
            spawn: |world, key| world.spawn((Replicated, initial(key))).id(),
            write: write_diff,
            ..tuned
        },
        Library::RepliconTuned => tuned,
    }
}

pub(super) fn script(entities: usize) -> impl FnMut() -> Vec<Write> {
    let mut rng = Rng::with_seed(u64::MAX);
    move || {
        let keys = rng.choose_multiple(0..entities, entities / 10).into_iter();
        let write = |key| {
            let field = rng.usize(..NUMBERS);
            Write { key, field, value: [draw(&mut rng, field), 0.0, 0.0] }
        };
        keys.map(write).collect()
    }
}
