//! The clock that the server and its clients share.

use std::time::Duration;

use bevy_ecs::prelude::*;
use bevy_reflect::Reflect;

/// The server's time, on every machine. It follows real time, and is zero while offline.
#[derive(Resource, Clone, Debug, Default, Reflect)]
#[reflect(Resource, Debug)]
#[type_path = "netsync::clock"]
pub struct NetClock {
    pub(crate) now: Duration,
    pub(crate) shown: Duration,
    pub(crate) tick: u64,
    pub(crate) round_trip: Duration,
    /// Tells one run of a server from another, as each counts from zero. It is zero while offline.
    pub(crate) run: u32,
}

impl NetClock {
    /// How long the server has been running, at the start of this frame. On a client it is an
    /// estimate, which is corrected by running a little faster or slower, and never runs backwards.
    pub fn now(&self) -> Duration {
        self.now
    }

    /// The moment that the server's interpolated entities are shown at, and timed RPCs are played
    /// at. It trails [`now`](Self::now) on a client, equals it on a server, and never runs
    /// backwards.
    pub fn shown(&self) -> Duration {
        self.shown
    }

    /// The number of the server's latest tick. On a client, it is the latest tick from which state
    /// has arrived.
    pub fn tick(&self) -> u64 {
        self.tick
    }

    /// The time that a packet takes to the server and back, or zero on a server.
    pub fn round_trip(&self) -> Duration {
        self.round_trip
    }
}
