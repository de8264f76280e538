//! The clock that renet is given, by which netsync decides when it resends.

use std::time::Duration;

/// renet resends a piece after this time. It forgets a packet after 3 s, or 20 of these.
pub(super) const RENET_TIMEOUT: Duration = Duration::from_millis(150);
/// The clock always advances by this much, so that each flush has a stamp of its own.
const LEAST_STEP: Duration = Duration::from_micros(1);

#[derive(Default)]
pub(super) struct RenetClock {
    now: Duration,
    /// How far it has been put forward for losses. It gives that back, so that the packets that
    /// were on their way keep their timeout. Those that leave meanwhile have almost the same stamp, so
    /// if one of them is lost, the others wait only for about a round trip.
    lead: Duration,
}

impl RenetClock {
    /// The stamp of the packets that renet makes now.
    pub(super) fn now(&self) -> Duration {
        self.now
    }

    /// Advances by so many of the link's `timeouts`, and at least until the pieces with the stamp
    /// `lost` are due. Returns the step.
    pub(super) fn advance(&mut self, timeouts: f64, lost: Option<Duration>) -> Duration {
        let usual = RENET_TIMEOUT.mul_f64(timeouts.min(1.0));
        let until_due = lost.map(|stamp| (stamp + RENET_TIMEOUT).saturating_sub(self.now));
        let step =
            usual.saturating_sub(self.lead).max(until_due.unwrap_or_default()).max(LEAST_STEP);
        self.lead = (self.lead + step - usual).min(RENET_TIMEOUT);
        self.now += step;
        step
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loss_is_due_at_once_and_a_packet_on_its_way_keeps_its_timeout() {
        let mut clock = RenetClock::default();
        clock.advance(0.2, None);
        let later = clock.now();
        clock.advance(0.2, Some(Duration::ZERO));
        assert_eq!(clock.now(), RENET_TIMEOUT);
        let is_due = |_| {
            clock.advance(0.2, Some(Duration::ZERO));
            clock.now() >= later + RENET_TIMEOUT
        };
        assert_eq!([(); 4].map(is_due), [false, false, false, true]);
    }
}
