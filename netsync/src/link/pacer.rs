//! Spends a link's bytes a second on its two lanes.

use std::time::Duration;

use super::congestion::Congestion;
use crate::base::{limits::MAX_PACKET, token_bucket::TokenBucket};

/// Each lane earns half of the rate, and gets what the other leaves. A lane may send while its
/// credit is above zero, and so runs into debt by up to a packet.
pub(super) struct Pacer {
    /// In bytes a second.
    pub(super) budget: f64,
    pub(super) congestion: Congestion,
    /// For how many seconds a lane may save up.
    burst: f64,
    pub(super) reliable: TokenBucket,
    pub(super) unreliable: TokenBucket,
    /// What unreliable calls may take of that while motion is short of it.
    pub(super) calls: TokenBucket,
}

impl Pacer {
    pub(super) fn new(budget: f64, tick: Duration) -> Self {
        let burst = tick.max(Duration::from_millis(40)).as_secs_f64();
        let credit = TokenBucket::new(budget * burst);
        Self {
            budget,
            congestion: Congestion::new(),
            burst,
            reliable: credit,
            unreliable: credit,
            calls: credit,
        }
    }

    pub(super) fn rate(&self) -> f64 {
        self.budget.min(self.congestion.limit)
    }

    /// The most that a lane may have saved.
    pub(super) fn depth(&self) -> f64 {
        (self.rate() * self.burst).max(MAX_PACKET as f64)
    }

    pub(super) fn advance(&mut self, elapsed: Duration) {
        let (half, depth) = (self.rate() * elapsed.as_secs_f64() / 2.0, self.depth());
        self.calls.refill(half / 2.0, depth);
        let spare_reliable = self.reliable.refill(half, depth);
        let spare_unreliable = self.unreliable.refill(half, depth);
        self.reliable.refill(spare_unreliable, depth);
        self.unreliable.refill(spare_reliable, depth);
    }
}
