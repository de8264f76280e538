//! The game time up to which a client runs its steps. It changes how often they run, and never their length.

use std::time::Duration;

use super::lead::Offsets;
use crate::{
    base::{clock::GamePace, step::StepInterval},
    client::connection::clock::{MAX_PACE_CHANGE, steer},
};

/// An input counts up to the frame that runs its step. A slow server's frames, and the margin that a fast
/// one asks for, make that up to this many steps after its arrival as it is reported.
const SPARE_STEPS: u32 = 2;

#[derive(Default)]
pub(super) struct StepClock {
    /// This is `None` while the client runs no steps.
    pub(super) game_time: Option<Duration>,
    /// The earliest step whose input may still be in time if it is sent now.
    pub(super) first_timely: u64,
}

/// What the clock goes by in one frame.
pub(super) struct Frame {
    pub(super) local_time: Duration,
    pub(super) elapsed: Duration,
    pub(super) offsets: Offsets,
    pub(super) pace: GamePace,
    pub(super) interval: StepInterval,
    /// The game time that it may not pass.
    pub(super) limit: Duration,
}

impl StepClock {
    /// Moves on by a frame, and returns the new game time.
    pub(super) fn advance(&mut self, frame: &Frame) -> Duration {
        let game_time_at = |offset_secs: f64| {
            let time = Duration::try_from_secs_f64(frame.local_time.as_secs_f64() + offset_secs);
            frame.pace.at(time.unwrap_or_default())
        };
        let target = game_time_at(frame.offsets.lead_secs);
        let too_late =
            game_time_at(frame.offsets.arrival_secs).saturating_sub(frame.interval.0 * SPARE_STEPS);
        self.first_timely = frame.interval.last_due(too_late).saturating_add(1);

        let elapsed_secs = frame.elapsed.as_secs_f64() * f64::from(frame.pace.speed);
        let after = |time: Duration, seconds| {
            time.saturating_add(Duration::try_from_secs_f64(seconds).unwrap_or_default())
        };
        let time = match self.game_time {
            Some(time) if after(time, elapsed_secs) >= too_late => {
                let behind_secs = target.as_secs_f64() - (time.as_secs_f64() + elapsed_secs);
                if behind_secs > 0.0 {
                    // Too little lead risks mispredictions, so it is made up at the fastest pace.
                    after(time, elapsed_secs + behind_secs.min(MAX_PACE_CHANGE * elapsed_secs))
                } else {
                    after(time, steer(elapsed_secs, behind_secs))
                }
            }
            // One jump is better than the many corrections of a slow approach.
            _ => target,
        };
        *self.game_time.insert(time.min(frame.limit))
    }
}
