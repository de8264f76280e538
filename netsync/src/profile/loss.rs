//! Estimates the share of the server's packets that one connection loses.

use crate::link::reading::Delivered;

/// How much of the past periods' packets still counts towards the loss. One period holds too few
/// packets for a steady figure.
const MEMORY: f64 = 0.8;

/// The recent packets of one connection. Those of each earlier period count for less.
#[derive(Clone, Copy)]
pub(super) struct LossEstimate {
    /// The connection's totals when the last period ended.
    delivered: Delivered,
    sent: f64,
    arrived: f64,
}

impl LossEstimate {
    /// Starts to count from these totals.
    pub(super) fn new(delivered: Delivered) -> Self {
        Self { delivered, sent: 0.0, arrived: 0.0 }
    }

    /// Returns the estimate after a period that has ended with these totals.
    pub(super) fn after_period(self, delivered: Delivered) -> Self {
        let before = self.delivered;
        // A connection's totals mean nothing until its first report, and start again if it resumes.
        if before.count == 0 || delivered.count < before.count {
            return Self::new(delivered);
        }
        Self {
            delivered,
            sent: MEMORY * self.sent + delivered.newest.saturating_sub(before.newest) as f64,
            arrived: MEMORY * self.arrived + (delivered.count - before.count) as f64,
        }
    }

    /// The share that was lost, from 0 to 1.
    pub(super) fn loss(self) -> f64 {
        (self.sent - self.arrived).max(0.0) / self.sent.max(1.0)
    }
}
