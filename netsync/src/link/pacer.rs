//! Shares a link's bytes a second between its two lanes.

use std::time::Duration;

use super::congestion::Congestion;
use crate::base::{
    bandwidth::Bandwidth, limits::MAX_PACKET, pace::LONGEST_PAID_FRAME, token_bucket::TokenBucket,
};

/// Holds the *credit* of each lane: how many bytes it may send now.
///
/// Each lane earns half of the rate, and also gets what the other leaves. A lane may send while its
/// credit is above zero, and so runs into debt by up to a packet.
pub(super) struct Pacer {
    /// The most that the game allows, whatever the link could carry.
    budget: Bandwidth,
    pub(super) congestion: Congestion,
    /// For how long a lane may save up credit, unless flushes are further apart than that.
    burst: Duration,
    since_flush: Duration,
    reliable: TokenBucket,
    unreliable: TokenBucket,
    /// The part of the unreliable lane's credit that calls may take while motion is short of it.
    ration: TokenBucket,
}

impl Pacer {
    pub(super) fn new(budget: Bandwidth, send_interval: Duration) -> Self {
        const MIN_BURST: Duration = Duration::from_millis(40);
        let burst = send_interval.max(MIN_BURST);
        let credit = TokenBucket::new(f64::from(budget.get()) * burst.as_secs_f64());
        Self {
            budget,
            congestion: Congestion::new(),
            burst,
            since_flush: Duration::ZERO,
            reliable: credit,
            unreliable: credit,
            ration: credit,
        }
    }

    pub(super) fn set_budget(&mut self, budget: Bandwidth) {
        self.budget = budget;
    }

    /// The bytes a second that the two lanes earn together.
    pub(super) fn rate(&self) -> f64 {
        f64::from(self.budget.get()).min(self.congestion.limit())
    }

    /// The most credit that a lane may save up.
    fn max_credit(&self) -> f64 {
        let time = self.burst.max(self.since_flush.min(LONGEST_PAID_FRAME));
        (self.rate() * time.as_secs_f64()).max(MAX_PACKET as f64)
    }

    pub(super) fn note_flush(&mut self) {
        self.since_flush = Duration::ZERO;
    }

    pub(super) fn advance(&mut self, elapsed: Duration) {
        self.since_flush += elapsed;
        let lane_share = self.rate() * elapsed.as_secs_f64() / 2.0;
        let max_credit = self.max_credit();
        self.ration.refill(lane_share / 2.0, max_credit);
        let spare_reliable = self.reliable.refill(lane_share, max_credit);
        let spare_unreliable = self.unreliable.refill(lane_share, max_credit);
        self.reliable.refill(spare_unreliable, max_credit);
        self.unreliable.refill(spare_reliable, max_credit);
    }

    /// This is zero while the lane is in debt.
    pub(super) fn reliable_credit(&self) -> usize {
        self.reliable.tokens() as usize
    }

    /// This is zero while the lane is in debt.
    pub(super) fn unreliable_credit(&self) -> usize {
        self.unreliable.tokens() as usize
    }

    /// Pays for a reliable packet.
    pub(super) fn spend_reliable(&mut self, len: usize) {
        self.reliable.spend(len as f64);
    }

    /// Pays for a repeat if both lanes have credit to spare, and returns whether it did.
    pub(super) fn try_spend_spare(&mut self, len: usize) -> bool {
        let has_room = self.reliable_credit() >= len && self.unreliable_credit() > 0;
        if has_room {
            self.spend_reliable(len);
        }
        has_room
    }

    /// Counts an unreliable call against the ration if any is left, and returns whether it did.
    pub(super) fn try_spend_ration(&mut self, len: usize) -> bool {
        let has_credit = self.ration.tokens() > 0.0;
        if has_credit {
            self.ration.spend(len as f64);
        }
        has_credit
    }

    /// Pays for an unreliable message unless the lane is deep in debt, and returns whether it did.
    pub(super) fn try_spend_unreliable(&mut self, len: usize) -> bool {
        /// The deepest debt, as a multiple of the most credit.
        const MAX_DEBT: f64 = 2.0;
        /// The kind and the length that come before the message in its packet.
        const HEADER_LEN: usize = 3;

        if self.unreliable.tokens() < -MAX_DEBT * self.max_credit() {
            return false;
        }
        self.unreliable.spend((len + HEADER_LEN) as f64);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUDGET: u32 = 100_000;
    const STEP: Duration = Duration::from_millis(20);
    const LEN: usize = 500;

    fn pacer() -> Pacer {
        Pacer::new(Bandwidth::bytes_per_second(BUDGET), STEP)
    }

    /// Sends on a lane for as long as it has credit, and returns how many bytes that was.
    fn exhaust(pacer: &mut Pacer, send: fn(&mut Pacer, usize) -> bool) -> usize {
        (0..1000).take_while(|_| send(pacer, LEN)).count() * LEN
    }

    fn send_reliable(pacer: &mut Pacer, len: usize) -> bool {
        let has_credit = pacer.reliable_credit() > 0;
        if has_credit {
            pacer.spend_reliable(len);
        }
        has_credit
    }

    fn send_motion(pacer: &mut Pacer, len: usize) -> bool {
        pacer.unreliable_credit() > 0 && pacer.try_spend_unreliable(len)
    }

    /// Asserts the share of the budget that `step` manages to send.
    #[track_caller]
    fn assert_share(expected: f64, mut step: impl FnMut(&mut Pacer) -> usize) {
        const STEPS: u32 = 1000;
        let mut pacer = pacer();
        let mut sent = 0;
        for _ in 0..STEPS {
            pacer.advance(STEP);
            sent += step(&mut pacer);
            pacer.note_flush();
        }
        let share = sent as f64 / (STEP * STEPS).as_secs_f64() / f64::from(BUDGET);
        assert!((share - expected).abs() < 0.01, "{share}");
    }

    #[test]
    fn a_lane_alone_gets_the_whole_budget() {
        assert_share(1.0, |pacer| exhaust(pacer, send_reliable));
        assert_share(1.0, |pacer| exhaust(pacer, send_motion));
    }

    #[test]
    fn two_busy_lanes_get_half_each() {
        assert_share(0.5, |pacer| {
            exhaust(pacer, send_motion);
            exhaust(pacer, send_reliable)
        });
        assert_share(0.5, |pacer| {
            exhaust(pacer, send_reliable);
            exhaust(pacer, send_motion)
        });
    }

    #[test]
    fn rationed_calls_get_a_quarter() {
        assert_share(0.25, |pacer| exhaust(pacer, Pacer::try_spend_ration));
    }

    #[test]
    fn an_idle_lane_saves_for_a_long_frame_or_one_burst_but_at_least_a_packet() {
        let mut pacer = pacer();
        pacer.advance(Duration::from_secs(60));
        assert_eq!(pacer.reliable_credit(), 25_000);
        pacer.note_flush();
        pacer.advance(STEP);
        assert_eq!(pacer.reliable_credit(), 4000);
        pacer.set_budget(Bandwidth::MIN);
        pacer.advance(Duration::from_secs(60));
        assert_eq!(pacer.reliable_credit(), MAX_PACKET);
    }

    #[test]
    fn the_unreliable_lane_borrows_two_bursts_and_no_more() {
        let mut pacer = pacer();
        assert_eq!(exhaust(&mut pacer, Pacer::try_spend_unreliable), 3 * 4000);
        assert_eq!(pacer.unreliable_credit(), 0);
    }
}
