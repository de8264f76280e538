//! When to tick and when to send, in real time and whatever the frame rate.

use std::time::Duration;

/// New acknowledgements, resends and commands wait no longer than this, however slow the tick.
pub(crate) const FLUSH_INTERVAL: Duration = Duration::from_nanos(1_000_000_000 / 30);

/// An owner whose speed is checked sends a datagram at least this often, so that the server can tell
/// standing still from being cut off.
pub(crate) const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(100);

/// A slow machine sends as much in each frame as that frame's time has earned, up to this much.
pub(crate) const LONGEST_PAID_FRAME: Duration = Duration::from_millis(250);

/// A connection outlasts a frame of up to this length on either side, if its transport can say that
/// the game is busy. After that the game counts as hung.
pub(crate) const LONGEST_FRAME: Duration = Duration::from_secs(60);

/// The most that one frame counts towards a timeout. A long frame on this machine is no sign that
/// the peer is gone.
pub(crate) const LONGEST_STEP: Duration = Duration::from_secs(1);

/// Fires once an interval on average, and at most once a frame.
pub(crate) struct Ticker {
    interval: Duration,
    /// The time that has passed and has not been used up by a firing.
    owed: Duration,
}

impl Ticker {
    /// The ticker fires on its first frame.
    pub(crate) fn new(interval: Duration) -> Self {
        Self { interval, owed: interval }
    }

    /// Lets a frame's time pass, and returns whether the ticker fires in that frame.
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
    /// The next span, which starts where this one ends.
    pub(crate) fn followed_until(self, end: Duration) -> Self {
        Self { start: self.end, end }
    }

    /// Whether a multiple of `interval` falls in this span, not counting its start. All fields with
    /// the same interval are thus sent together, and no entity needs a timer.
    pub(crate) fn is_due(self, interval: Duration) -> bool {
        if interval.is_zero() {
            return true;
        }
        // This is asked for each moving entity, and a division of 128 bits is slow. 64 last for centuries.
        let nanos = |time: Duration| u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
        let period = |time: Duration| nanos(time) / nanos(interval);
        period(self.start) != period(self.end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ms(millis: u64) -> Duration {
        Duration::from_millis(millis)
    }

    #[test]
    fn a_ticker_keeps_its_rate_under_uneven_frames() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut ticker = Ticker::new(ms(30));
        assert!(ticker.fires(Duration::ZERO));
        let mut now = 0;
        let mut firings = 0;
        for _ in 0..1000 {
            let frame = rng.u64(1..30);
            now += frame;
            if ticker.fires(ms(frame)) {
                firings += 1;
                assert_eq!(ticker.lateness(), ms(now % 30));
            }
            assert_eq!(firings, now / 30);
        }
    }

    #[test]
    fn a_stall_earns_one_extra_firing() {
        let mut ticker = Ticker::new(ms(30));
        assert!(ticker.fires(Duration::MAX));
        assert!(ticker.fires(ms(1)));
        assert!(!ticker.fires(ms(1)));
    }

    #[test]
    fn each_multiple_of_an_interval_is_due_in_exactly_one_span() {
        let mut span = Span::default();
        let mut due = Vec::new();
        for end in (40..=400).step_by(40) {
            span = span.followed_until(ms(end));
            if span.is_due(ms(100)) {
                due.push(end);
            }
        }
        assert_eq!(due, [120, 200, 320, 400]);
    }

    #[test]
    fn only_a_zero_interval_is_due_in_an_empty_span() {
        assert!(Span::default().is_due(Duration::ZERO));
        assert!(!Span::default().is_due(ms(1)));
    }
}
