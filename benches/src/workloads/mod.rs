//! The worlds, and how each library's user would write them.

mod avatars;
mod bullets;
pub(crate) mod fog;
pub(crate) mod football;
mod movers;
mod stats;
pub(crate) mod world;

use bevy::prelude::*;
use clap::ValueEnum;
use rcg::Log;
use serde::Serialize;

use crate::{libraries::Library, run::WARM_UP_TICKS};

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Workload {
    Stats,
    Movers,
    Avatars,
    Bullets,
    Fog,
    Idle,
    Join,
    Match,
    World,
}

impl Workload {
    pub(crate) fn entities(self) -> usize {
        match self {
            Self::Stats | Self::Movers | Self::Avatars => 1_000,
            Self::Bullets => 3_000,
            Self::Fog => 2_000,
            Self::Idle => 100_000,
            Self::Join => 10_000,
            Self::Match => football::BALL + 1,
            Self::World => 50_000,
        }
    }

    pub(crate) fn game(self, library: Library) -> Game {
        match self {
            Self::Movers => movers::game(library),
            Self::Avatars => avatars::game(library),
            Self::Bullets => bullets::game(library),
            Self::Fog => fog::game(library),
            Self::Match => football::game(library),
            Self::World => world::game(library),
            Self::Stats | Self::Idle | Self::Join => stats::game(library),
        }
    }

    /// Whether each client has the same entities throughout.
    pub(crate) fn has_fixed_cast(self) -> bool {
        !matches!(self, Self::Bullets | Self::Fog | Self::World)
    }

    /// What the game does in each tick, which is the same for every library.
    pub(crate) fn script(self, entities: usize, clients: usize, log: Option<&Log>) -> Script<'_> {
        match self {
            Self::Stats => only_writes(stats::script(entities)),
            Self::Movers | Self::Avatars => only_writes(movers::script(entities)),
            Self::Bullets => Box::new(bullets::script(entities)),
            Self::Fog => Box::new(fog::script(entities, clients)),
            Self::Match => {
                only_writes(football::script(log.expect("`match` has a log"), WARM_UP_TICKS))
            }
            Self::World => only_writes(world::script(entities)),
            Self::Idle | Self::Join => Box::new(Turn::default),
        }
    }
}

pub(crate) type Script<'a> = Box<dyn FnMut() -> Turn + 'a>;

fn only_writes<'a>(mut script: impl FnMut() -> Vec<Write> + 'a) -> Script<'a> {
    Box::new(move || Turn { writes: script(), ..default() })
}

/// What the game does in one tick, in this order.
#[derive(Default)]
pub(crate) struct Turn {
    /// This many of the oldest entities are despawned, and as many are spawned with the next keys.
    pub(crate) replaced: usize,
    pub(crate) writes: Vec<Write>,
    pub(crate) sights: Vec<fog::Sight>,
}

/// One thing that an entity holds, as numbers.
pub(crate) type Value = [f32; 3];

#[derive(Clone, Copy)]
pub(crate) struct Write {
    /// The entity's number.
    pub(crate) key: usize,
    pub(crate) field: usize,
    pub(crate) value: Value,
}

/// A workload's components under one library.
pub(crate) struct Game {
    pub(crate) grid: Option<netsync::InterestGrid>,
    pub(crate) register: fn(&mut App),
    pub(crate) spawn: fn(&mut World, key: usize) -> Entity,
    /// The number of a replica, before the first write.
    pub(crate) key: fn(EntityRef) -> Option<usize>,
    pub(crate) fields: usize,
    pub(crate) read: fn(EntityRef, field: usize) -> Value,
    pub(crate) write: fn(EntityWorldMut, Write),
    /// Whether a client's value is as near to the server's as the workload asks.
    pub(crate) agrees: fn(field: usize, Value, Value) -> bool,
    /// The fields whose latency is measured.
    pub(crate) timed_fields: std::ops::RangeTo<usize>,
}
