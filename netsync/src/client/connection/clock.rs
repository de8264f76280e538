//! A client's estimate of the server's clock.

use std::{collections::VecDeque, time::Duration};

use crate::wire::message::{Ping, Pong};

const SAMPLES: usize = 16;
/// The first samples are taken quickly.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const PAUSE: Duration = Duration::from_millis(500);

/// Moves a clock towards where it should be, by its pace, so that nothing is seen to jump.
/// All in seconds; `behind` is negative for one that is ahead. Returns how far it advances.
pub(crate) fn steer(elapsed: f64, behind: f64) -> f64 {
    match behind {
        0.25.. => elapsed + behind,
        ..-0.1 => elapsed * 0.5,
        _ => elapsed + (behind * elapsed * 2.0).clamp(-0.06 * elapsed, 0.06 * elapsed),
    }
}

#[derive(Default)]
pub(crate) struct ClockSync {
    local: Duration,
    next_ping: Duration,
    /// Round trips, and how far the server's clock is ahead of `local` by each, in seconds.
    samples: VecDeque<(f64, f64)>,
    /// `None` until the welcome.
    offset: Option<f64>,
    now: f64,
    /// Errors are mended at once until the first samples are in.
    settled: bool,
    pub(crate) round_trip: Duration,
}

impl ClockSync {
    pub(crate) fn start(&mut self, server: Duration) {
        self.now = server.as_secs_f64();
        self.offset = Some(self.now - self.local.as_secs_f64());
    }

    pub(crate) fn advance(&mut self, elapsed: Duration) {
        self.local += elapsed;
        let Some(offset) = self.offset else { return };
        let (target, elapsed) = (self.local.as_secs_f64() + offset, elapsed.as_secs_f64());
        self.now += match self.settled {
            true => steer(elapsed, target - (self.now + elapsed)),
            false => (target - self.now).max(elapsed * 0.5),
        };
        self.settled = self.samples.len() >= 4;
    }

    pub(crate) fn now(&self) -> Duration {
        Duration::try_from_secs_f64(self.now).unwrap_or_default()
    }

    /// The message to send now, if one is due. The server's profile shows the `delay` of
    /// interpolation.
    pub(crate) fn ping(&mut self, delay: Duration) -> Option<Ping> {
        self.offset.filter(|_| self.local >= self.next_ping)?;
        self.next_ping =
            self.local + if self.samples.len() < SAMPLES / 2 { FIRST_PAUSE } else { PAUSE };
        Some(Ping { sent_at: self.local, round_trip: self.round_trip, interpolation_delay: delay })
    }

    pub(crate) fn pong(&mut self, pong: Pong) {
        let (server, local) = (pong.server_time.as_secs_f64(), self.local.as_secs_f64());
        let round_trip =
            self.local.saturating_sub(pong.ping_sent_at).saturating_sub(pong.held).as_secs_f64();
        if self.samples.len() == SAMPLES {
            self.samples.pop_front();
        }
        self.samples.push_back((round_trip, server + round_trip / 2.0 - local));

        // The quickest exchanges waited least, on either way.
        let mut sorted: Vec<_> = self.samples.iter().copied().collect();
        sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
        let quick = &sorted[..sorted.len().div_ceil(2)];
        self.offset = self
            .offset
            .map(|_| quick.iter().map(|sample| sample.1).sum::<f64>() / quick.len() as f64);
        self.round_trip = Duration::from_secs_f64(quick[quick.len() - 1].0);
    }
}
