//! When to tick and when to send, in real time and whatever the frame rate.

use std::time::Duration;

/// New acknowledgements, resends and commands wait no longer than this, however slow the tick.
pub(crate) const FLUSH_INTERVAL: Duration = Duration::from_nanos(1_000_000_000 / 30);

/// Fires once an interval on average, and at most once a frame.
pub(crate) struct Ticker {
    interval: Duration,
    owed: Duration,
}

impl Ticker {
    pub(crate) fn new(interval: Duration) -> Self {
        Self { interval, owed: interval }
    }

    pub(crate) fn fires(&mut self, elapsed: Duration) -> bool {
        self.owed = self.owed.saturating_add(elapsed);
        let Some(rest) = self.owed.checked_sub(self.interval) else { return false };
        // A stall is not made up for with a burst.
        self.owed = rest.min(self.interval);
        true
    }

    /// How long ago the latest firing was due.
    pub(crate) fn lateness(&self) -> Duration {
        self.owed
    }
}

/// The stretch of time that one tick stands for.
#[derive(Clone, Copy, Default)]
pub(crate) struct Span {
    start: Duration,
    end: Duration,
}

impl Span {
    pub(crate) fn followed_until(self, end: Duration) -> Self {
        Self { start: self.end, end }
    }

    /// Whether a multiple of `interval` falls in here. All that shares an interval is thus sent
    /// together, and no entity needs a timer.
    pub(crate) fn is_due(self, interval: Duration) -> bool {
        let period = |time: Duration| time.as_nanos().checked_div(interval.as_nanos());
        interval.is_zero() || period(self.start) != period(self.end)
    }
}
