//! A client's estimate of the server's game time.

use std::time::Duration;

use super::clock::steer;
use crate::base::clock::{GamePace, NetClock};

/// A client hears of a pause only after a while. It then waits where it is for the server to catch
/// up, unless it is further ahead than this.
const MAX_LEAD: Duration = Duration::from_secs(1);

pub(crate) struct GameClock {
    /// The latest pace that the server has sent.
    pub(crate) pace: GamePace,
    /// A host's server sets the game time itself.
    is_remote: bool,
    /// Until the game has a world to see, its time may jump.
    pub(crate) is_watched: bool,
}

impl GameClock {
    pub(crate) fn new(is_remote: bool) -> Self {
        Self { pace: GamePace::REAL, is_remote, is_watched: false }
    }

    /// Takes on a new pace, in time for the hooks of the frame that brings it.
    pub(crate) fn set_pace(&mut self, pace: GamePace, clock: &mut NetClock) {
        self.pace = pace;
        self.advance(clock, Duration::ZERO);
    }

    /// Moves the game time on, after the server's clock has moved on by `elapsed`.
    pub(crate) fn advance(&self, clock: &mut NetClock, elapsed: Duration) {
        if !self.is_remote {
            return;
        }
        let target = self.pace.at(clock.now);
        let has_kept_pace = clock.game_time == self.pace.at(clock.now.saturating_sub(elapsed));
        if has_kept_pace || !self.is_watched || clock.game_time > target.saturating_add(MAX_LEAD) {
            clock.game_time = target;
            return;
        }
        let seconds = elapsed.as_secs_f64();
        let step = seconds * f64::from(self.pace.speed);
        let behind = target.as_secs_f64() - (clock.game_time.as_secs_f64() + step);
        let correction = steer(seconds, behind) - seconds;
        let step = Duration::try_from_secs_f64(step + correction).unwrap_or_default();
        clock.game_time = clock.game_time.saturating_add(step);
    }
}
