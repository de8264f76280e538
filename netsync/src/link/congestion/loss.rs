//! Tells a rise in loss from chance, and from a dropout.
use crate::link::report::Losses;

/// Loss is judged over at least this many datagrams.
const MIN_SAMPLE: u64 = 30;
/// A rise of less than this share is never blamed on the sender.
pub(super) const MARGIN: f64 = 0.03;
/// How far the usual loss moves towards each sample.
const GAIN: f64 = 0.03;
/// So much loss never counts as usual.
const MAX_USUAL: f64 = 0.5;

/// What is usual for the share of datagrams that a link loses.
#[derive(Default)]
pub(super) struct LossWatch {
    usual: f64,
    /// The totals at which the present sample began.
    start: Losses,
    /// Whether the sample before it was high.
    was_high: bool,
}

impl LossWatch {
    pub(super) fn usual(&self) -> f64 {
        self.usual
    }

    /// Begins a new sample at these totals, and forgets the one before.
    pub(super) fn restart(&mut self, totals: Losses) {
        self.start = totals;
        self.was_high = false;
    }

    /// Returns the loss if it has now been unusually high for two samples in a row. A dropout
    /// spoils only one, since all its losses are noticed at once.
    pub(super) fn note(&mut self, totals: Losses) -> Option<f64> {
        let sample = totals.since(self.start);
        if sample.settled < MIN_SAMPLE {
            return None;
        }
        self.start = totals;
        let count = sample.settled as f64;
        let chance = 2.0 * (count * self.usual * (1.0 - self.usual) + 1.0).sqrt() / count;
        let most = self.usual + MARGIN + chance;
        let is_high = sample.share() > most;
        self.accept(self.usual + GAIN * (sample.share().min(most) - self.usual));
        let was_high = std::mem::replace(&mut self.was_high, is_high);
        (was_high && is_high).then_some(sample.share())
    }

    /// Takes this loss to be the link's own.
    pub(super) fn accept(&mut self, loss: f64) {
        self.usual = loss.min(MAX_USUAL);
    }
}
