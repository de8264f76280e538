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
    #[reflect(ignore)]
    pub(crate) game_time: Duration,
    /// During a fixed step: how much game time lies between that step and the frame.
    #[reflect(ignore)]
    pub(crate) overstep: Duration,
}

impl NetClock {
    /// How long the server has been running, at the start of this frame. On a client it is an
    /// estimate, which is corrected by running a little faster or slower, and never runs backwards.
    /// In [`Simulate`](crate::Simulate) it is the time at which the step is due on the server.
    pub fn now(&self) -> Duration {
        self.now
    }

    /// The server's game time, which a [`Tween`](crate::Tween) follows. It is [`now`](Self::now),
    /// except that it pauses and changes speed with the server's `Time<Virtual>`. In the fixed
    /// timestep's schedules and in [`Simulate`](crate::Simulate) it is the time of that step.
    pub fn game_time(&self) -> Duration {
        self.game_time.saturating_sub(self.overstep)
    }

    /// The moment that most of the server's interpolated entities are shown at, not counting those
    /// with an interval above 0.25 s. It trails [`now`](Self::now) on a client, equals it on a
    /// server, and never runs backwards.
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

/// How the server's game time runs from some moment on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct GamePace {
    /// That moment, on the server's clock.
    pub(crate) since: Duration,
    /// The game time then.
    pub(crate) game_time: Duration,
    /// How many seconds of game time pass in a second. It is finite, and zero in a pause.
    pub(crate) speed: f32,
}

impl GamePace {
    /// Game time is the server's clock.
    pub(crate) const REAL: Self =
        Self { since: Duration::ZERO, game_time: Duration::ZERO, speed: 1.0 };

    /// The game time when the server's clock shows `now`.
    pub(crate) fn at(self, now: Duration) -> Duration {
        let mut passed = now.saturating_sub(self.since);
        // At the usual speed nothing is to be lost to rounding.
        if self.speed != 1.0 {
            let seconds = passed.as_secs_f64() * f64::from(self.speed);
            passed = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
        }
        self.game_time.saturating_add(passed)
    }

    /// What the server's clock shows at this game time, unless that is not reached at this pace.
    pub(crate) fn when(self, game_time: Duration) -> Option<Duration> {
        let seconds = game_time.checked_sub(self.game_time)?.as_secs_f64() / f64::from(self.speed);
        self.since.checked_add(Duration::try_from_secs_f64(seconds).ok()?)
    }
}
