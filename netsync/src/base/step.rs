//! The steps of `Simulate`, in the server's game time.

use std::time::Duration;

/// An input is held for this long after the last word from its client, and a press counts if it is
/// at most this late.
const PATIENCE: Duration = Duration::from_millis(250);
/// A client is never further ahead of its latest confirmation than this.
const HORIZON: Duration = Duration::from_secs(1);
/// Those two are real time. A game that is faster than this gets less of them, to bound its memory.
const FASTEST_SPEED: f32 = 10.0;

/// The game time from one step to the next. Step `n` is due when the game time reaches `n` of these.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StepInterval(pub(crate) Duration);

impl Default for StepInterval {
    fn default() -> Self {
        Self(Duration::from_secs(1) / 60)
    }
}

impl StepInterval {
    /// The game time at which the step is due.
    pub(crate) fn time_of(self, step: u64) -> Duration {
        Duration::from_nanos_u128(self.0.as_nanos() * u128::from(step))
    }

    /// The latest step that is due by this game time.
    pub(crate) fn last_due(self, game_time: Duration) -> u64 {
        (game_time.as_nanos() / self.0.as_nanos()).try_into().unwrap_or(u64::MAX)
    }

    /// How far the game time is on the way from `step` to the next, from 0 to 1.
    pub(crate) fn fraction_after(self, step: u64, game_time: Duration) -> f32 {
        game_time.saturating_sub(self.time_of(step)).div_duration_f32(self.0).min(1.0)
    }

    /// [`PATIENCE`] in steps, at the game's `speed`.
    pub(crate) fn patience(self, speed: f32) -> u64 {
        self.steps_in(PATIENCE, speed)
    }

    /// [`HORIZON`] in steps, at the game's `speed`.
    pub(crate) fn horizon(self, speed: f32) -> u64 {
        self.steps_in(HORIZON, speed)
    }

    fn steps_in(self, real_time: Duration, speed: f32) -> u64 {
        let steps = real_time.div_duration_f32(self.0) * speed.clamp(1.0, FASTEST_SPEED);
        (steps.round() as u64).max(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_is_due_exactly_at_its_time() {
        let interval = StepInterval::default();
        for step in [1, 60, 1 << 40] {
            let time = interval.time_of(step);
            assert_eq!(interval.last_due(time), step);
            assert_eq!(interval.last_due(time - Duration::from_nanos(1)), step - 1);
        }
    }

    #[test]
    fn the_limits_are_real_time_only_in_a_fast_game() {
        let patience = |speed| StepInterval::default().patience(speed);
        assert_eq!([0.0, 1.0, 2.0, 1e9].map(patience), [15, 15, 30, 150]);
    }
}
