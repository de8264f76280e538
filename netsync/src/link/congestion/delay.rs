//! Tells a queue from a link's own delay and jitter.
use super::Mark;

/// The shortest queue that counts as congestion on a link without jitter.
const MIN_QUEUE_SECONDS: f64 = 0.08;
/// The most that jitter adds to that.
const MAX_JITTER_SECONDS: f64 = 0.3;
/// With each report, the measure of jitter keeps this share of its value.
const JITTER_MEMORY: f64 = 0.98;
/// The usual delay creeps up by this much with each report, as two clocks drift apart.
const DRIFT_SECONDS: f64 = 0.0001;

/// What is usual for the one-way delay. A delay includes the difference between the two sides'
/// clocks, and so may be negative.
pub(super) struct DelayWatch {
    /// The delay without a queue.
    usual_seconds: f64,
    /// The largest recent fall of the delay from one report to the next.
    jitter_seconds: f64,
    previous_seconds: f64,
}

impl DelayWatch {
    pub(super) fn new() -> Self {
        Self { usual_seconds: f64::INFINITY, jitter_seconds: 0.0, previous_seconds: f64::MIN }
    }

    /// While the sender lets a queue drain, the fall of the delay is no jitter.
    pub(super) fn note(&mut self, mark: Mark, is_draining: bool) {
        let seconds = mark.delay_seconds();
        self.usual_seconds = (self.usual_seconds + DRIFT_SECONDS).min(seconds);
        self.jitter_seconds *= JITTER_MEMORY;
        if !is_draining {
            let fall = (self.previous_seconds - seconds).min(MAX_JITTER_SECONDS);
            self.jitter_seconds = self.jitter_seconds.max(fall);
        }
        self.previous_seconds = seconds;
    }

    /// For how long, at least, the mark's datagram has waited in a queue.
    pub(super) fn queue_seconds(&self, mark: Mark) -> f64 {
        mark.delay_seconds() - mark.report.frame.as_f64() / 1000.0 - self.usual_seconds
    }

    /// A longer queue than this counts as congestion.
    pub(super) fn threshold_seconds(&self) -> f64 {
        MIN_QUEUE_SECONDS + self.jitter_seconds
    }

    /// Takes the mark's delay to be the link's own, as after a change of route.
    pub(super) fn accept(&mut self, mark: Mark) {
        self.usual_seconds = mark.delay_seconds();
    }
}
