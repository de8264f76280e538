//! The server's time.

use std::time::Duration;

use crate::base::{
    clock::GamePace,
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
    /// Like `now`, but it follows the game's `Time<Virtual>`.
    pub(crate) game_time: Duration,
    /// What clients are told, so that they can work out `game_time`.
    pub(crate) game_pace: GamePace,
}

impl ServerClock {
    pub(crate) fn start(settings: &Settings) -> Self {
        Self {
            now: settings.uptime,
            tick: Tick(settings.first_count()),
            last_tick_time: settings.uptime,
            // With the top bit set it is never zero, and always takes the same number of bytes.
            run: fastrand::u32(1 << 31..),
            game_time: settings.uptime,
            game_pace: GamePace::REAL,
        }
    }

    pub(crate) fn advance(&mut self, elapsed: Duration, game_elapsed: Duration) {
        self.now += elapsed;
        self.game_time += game_elapsed;
    }

    /// Starts a new pace if the game's `speed` has changed, or its time has strayed from the pace.
    /// Bevy drops game time in a long frame.
    pub(crate) fn keep_pace(&mut self, speed: f32) {
        const TOLERANCE: Duration = Duration::from_millis(1);
        let error = self.game_pace.at(self.now).abs_diff(self.game_time);
        if speed != self.game_pace.speed || error > TOLERANCE {
            self.game_pace = GamePace { since: self.now, game_time: self.game_time, speed };
        }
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
