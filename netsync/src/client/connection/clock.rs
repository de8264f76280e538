//! A client's estimate of the server's clock.
//!
//! The client pings the server, and each answer is a sample of how far the server's clock is ahead
//! of its own. That offset can be negative, so the estimate is worked out in `f64` seconds.

use std::{collections::VecDeque, time::Duration};

use crate::wire::message::{Ping, Pong};

/// The estimate rests on this many of the latest samples.
const MAX_SAMPLES: usize = 16;
/// Until there are this many samples, an error in the estimate is corrected at once.
const SAMPLES_TO_SETTLE: usize = 4;
/// The time between pings for the first half of the samples, which are taken quickly.
const FIRST_PING_INTERVAL: Duration = Duration::from_millis(100);
const PING_INTERVAL: Duration = Duration::from_millis(500);

/// A clock that is this far behind jumps forwards.
const JUMP_WHEN_BEHIND_SECS: f64 = 0.25;
/// A clock that is further ahead than this runs at [`SLOWEST_PACE`].
const SLOW_WHEN_AHEAD_SECS: f64 = 0.1;
/// A clock never stops or runs backwards, and keeps at least this share of its normal pace.
const SLOWEST_PACE: f64 = 0.5;
/// A smaller error is corrected at this many times its size a second.
const CORRECTION_PER_SECOND: f64 = 2.0;
/// That correction changes the clock's pace by no more than this share.
pub(crate) const MAX_PACE_CHANGE: f64 = 0.06;

/// Returns by how many seconds a clock is to advance. It is brought to where it should be by
/// changing its pace, so that nothing is seen to jump. `behind_secs` is negative if it is ahead.
pub(crate) fn steer(elapsed_secs: f64, behind_secs: f64) -> f64 {
    if behind_secs >= JUMP_WHEN_BEHIND_SECS {
        elapsed_secs + behind_secs
    } else if behind_secs < -SLOW_WHEN_AHEAD_SECS {
        elapsed_secs * SLOWEST_PACE
    } else {
        let limit = MAX_PACE_CHANGE * elapsed_secs;
        elapsed_secs + (behind_secs * elapsed_secs * CORRECTION_PER_SECOND).clamp(-limit, limit)
    }
}

/// What one ping and its answer have measured.
#[derive(Clone, Copy)]
struct ClockSample {
    round_trip_secs: f64,
    /// How far the server's clock is ahead of the local one.
    offset_secs: f64,
}

/// Estimates the server's clock and the round trip.
#[derive(Default)]
pub(crate) struct ClockSync {
    /// The local clock, which counts from when the client started.
    local: Duration,
    /// When the next ping is due, on the local clock.
    next_ping: Duration,
    /// Oldest first.
    samples: VecDeque<ClockSample>,
    /// How far the server's clock is ahead of the local one. This is `None` until the welcome.
    offset_secs: Option<f64>,
    /// The estimate, which is steered towards the local clock plus the offset.
    now_secs: f64,
    /// Whether there were [`SAMPLES_TO_SETTLE`] samples when the clock last advanced.
    settled: bool,
    round_trip: Duration,
}

impl ClockSync {
    /// Starts the estimate from the time in the server's welcome.
    pub(crate) fn start(&mut self, server_time: Duration) {
        self.now_secs = server_time.as_secs_f64();
        self.offset_secs = Some(self.now_secs - self.local.as_secs_f64());
    }

    pub(crate) fn advance(&mut self, elapsed: Duration) {
        self.local += elapsed;
        let Some(offset_secs) = self.offset_secs else { return };
        let target_secs = self.local.as_secs_f64() + offset_secs;
        let elapsed_secs = elapsed.as_secs_f64();
        self.now_secs += if self.settled {
            steer(elapsed_secs, target_secs - (self.now_secs + elapsed_secs))
        } else {
            (target_secs - self.now_secs).max(elapsed_secs * SLOWEST_PACE)
        };
        self.settled = self.samples.len() >= SAMPLES_TO_SETTLE;
    }

    /// The local clock, which is never steered.
    pub(crate) fn local(&self) -> Duration {
        self.local
    }

    /// The server's clock, as estimated.
    pub(crate) fn now(&self) -> Duration {
        Duration::try_from_secs_f64(self.now_secs).unwrap_or_default()
    }

    /// The median of the latest round trips.
    pub(crate) fn round_trip(&self) -> Duration {
        self.round_trip
    }

    /// The ping to send now, if one is due. It carries `interpolation_delay` for the server's
    /// profile.
    pub(crate) fn ping(&mut self, interpolation_delay: Duration) -> Option<Ping> {
        if self.offset_secs.is_none() || self.local < self.next_ping {
            return None;
        }
        let is_starting = self.samples.len() < MAX_SAMPLES / 2;
        let interval = if is_starting { FIRST_PING_INTERVAL } else { PING_INTERVAL };
        self.next_ping = self.local + interval;
        Some(Ping { sent_at: self.local, round_trip: self.round_trip, interpolation_delay })
    }

    /// Takes the server's answer to a ping as a sample.
    pub(crate) fn pong(&mut self, pong: Pong) {
        let round_trip = self.local.saturating_sub(pong.ping_sent_at).saturating_sub(pong.held);
        let round_trip_secs = round_trip.as_secs_f64();
        let offset_secs =
            pong.server_time.as_secs_f64() + round_trip_secs / 2.0 - self.local.as_secs_f64();
        if self.samples.len() == MAX_SAMPLES {
            self.samples.pop_front();
        }
        self.samples.push_back(ClockSample { round_trip_secs, offset_secs });

        // Only the quicker half of the samples counts, as those waited least in either direction.
        let mut sorted: Vec<_> = self.samples.iter().copied().collect();
        sorted.sort_by(|a, b| a.round_trip_secs.total_cmp(&b.round_trip_secs));
        let quick = &sorted[..sorted.len().div_ceil(2)];
        if let Some(offset_secs) = &mut self.offset_secs {
            let total_secs: f64 = quick.iter().map(|sample| sample.offset_secs).sum();
            *offset_secs = total_secs / quick.len() as f64;
        }
        self.round_trip = Duration::from_secs_f64(quick[quick.len() - 1].round_trip_secs);
    }
}
