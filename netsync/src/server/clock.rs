//! The server's time.

use std::time::Duration;

use crate::base::{
    settings::Settings,
    time::{Millis, Tick},
};

/// The clock and the count of ticks. `NetClock` shows them to the game.
#[derive(Clone, Copy)]
pub(crate) struct ServerClock {
    /// How long the server has run, at the start of this frame.
    pub(crate) now: Duration,
    /// The latest tick that has begun.
    pub(crate) tick: Tick,
    /// What `now` was at the latest tick that has ended.
    pub(crate) last_tick_time: Duration,
    /// Tells this run of the server from any other, since each counts its time from zero.
    pub(crate) run: u32,
}

impl ServerClock {
    pub(crate) fn start(settings: &Settings) -> Self {
        Self {
            now: settings.uptime,
            tick: Tick(settings.first_count()),
            last_tick_time: settings.uptime,
            // With the top bit set it is never zero, and always takes the same number of bytes.
            run: fastrand::u32(1 << 31..),
        }
    }

    pub(crate) fn advance(&mut self, elapsed: Duration) {
        self.now += elapsed;
    }

    pub(crate) fn begin_tick(&mut self) {
        self.tick = self.tick.next();
    }

    pub(crate) fn end_tick(&mut self) {
        self.last_tick_time = self.now;
    }

    /// The time of this frame, as it is sent.
    pub(crate) fn millis(&self) -> Millis {
        self.now.into()
    }
}
