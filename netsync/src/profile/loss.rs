//! Estimates the share of the server's packets that one connection loses.

use crate::link::report::Losses;

/// How much of the past periods' packets still counts towards the loss. One period holds too few
/// packets for a steady figure.
const MEMORY: f64 = 0.8;

/// The recent packets of one connection. Those of each earlier period count for less.
#[derive(Clone, Copy)]
pub(super) struct LossEstimate {
    /// The connection's totals when the last period ended.
    totals: Losses,
    settled: f64,
    lost: f64,
}

impl LossEstimate {
    /// Starts to count from these totals.
    pub(super) fn new(totals: Losses) -> Self {
        Self { totals, settled: 0.0, lost: 0.0 }
    }

    /// Returns the estimate after a period that has ended with these totals.
    pub(super) fn after_period(self, totals: Losses) -> Self {
        // A connection's totals mean nothing until its first report, and start again if it resumes.
        if self.totals.settled == 0 || totals.settled < self.totals.settled {
            return Self::new(totals);
        }
        let period = totals.since(self.totals);
        Self {
            totals,
            settled: MEMORY * self.settled + period.settled as f64,
            lost: MEMORY * self.lost + period.lost as f64,
        }
    }

    /// The share that was lost, from 0 to 1.
    pub(super) fn loss(self) -> f64 {
        self.lost / self.settled.max(1.0)
    }
}
