//! Finds out how much a link carries, from what its receiver reports.
//!
//! When loss or delay rises above what is *usual* for the link, the sender *cuts* its limit to less
//! than what arrived. But loss and delay need not come from sending too much: Wi-Fi loses packets
//! at any rate, and routes change. So a cut is an experiment. If several in a row are *futile*,
//! that much loss and delay count as usual.

#[cfg(test)]
mod tests;

use std::{collections::VecDeque, time::Duration};

use super::report::Report;
use crate::base::{bandwidth::Bandwidth, time::Millis};

/// How far the delay may grow past the usual before a queue is blamed.
const MAX_QUEUE_SECONDS: f64 = 0.1;
/// Loss is judged over at least this many datagrams.
const MIN_LOSS_SAMPLE: f64 = 20.0;
/// After this many datagrams without trouble, the measurement of loss starts afresh.
const MAX_LOSS_SAMPLE: f64 = 300.0;
/// How many flushes are remembered for a peer that doesn't report.
const MAX_FLUSHES: usize = 1024;

/// When a run of datagrams was sent.
#[derive(Clone, Copy)]
struct SentFlush {
    first_datagram: u64,
    sent_at: Millis,
}

/// What the link did between two reports.
#[derive(Clone, Copy)]
struct Measurement {
    /// The time over which `rate` was measured.
    seconds: f64,
    /// How many bytes a second arrived.
    rate: f64,
    /// The delay of the newest datagram, measured like [`Congestion::usual_delay_seconds`].
    delay_seconds: f64,
    /// The number of datagrams over which `loss` was measured.
    sent: f64,
    /// The fraction of them that did not arrive.
    loss: f64,
}

/// The sender's estimate of what a link carries. Rates are in bytes a second.
pub(super) struct Congestion {
    /// The most that should be sent. It is infinite until the first cut.
    limit: f64,
    /// The flushes that are not fully reported yet, oldest first.
    flushes: VecDeque<SentFlush>,
    /// The report at which the measurement of the rate begins.
    rate_from: Report,
    /// The report at which the measurement of the loss begins.
    loss_from: Report,
    /// Datagrams before this one were sent ahead of the last cut, and say nothing about its effect.
    first_after_cut: u64,
    /// The one-way delay without a queue. It includes the difference between the two clocks, and
    /// so may be negative.
    usual_delay_seconds: f64,
    /// The fraction of datagrams that the link loses at any rate.
    usual_loss: f64,
    /// What the link carried at the last cut, or zero if that cut proved futile.
    known_rate: f64,
    /// How many cuts in a row have shown no effect yet.
    futile_cuts: u32,
}

impl Congestion {
    pub(super) fn new() -> Self {
        Self {
            limit: f64::INFINITY,
            flushes: VecDeque::new(),
            rate_from: Report::default(),
            loss_from: Report::default(),
            first_after_cut: 0,
            usual_delay_seconds: f64::INFINITY,
            usual_loss: 0.0,
            known_rate: 0.0,
            futile_cuts: 0,
        }
    }

    /// The most bytes a second that should be sent.
    pub(super) fn limit(&self) -> f64 {
        self.limit
    }

    /// Records that the datagrams from `first_datagram` on are sent at `now`.
    pub(super) fn note_flush(&mut self, first_datagram: u64, now: Duration) {
        if self.flushes.len() == MAX_FLUSHES {
            self.flushes.pop_front();
        }
        self.flushes.push_back(SentFlush { first_datagram, sent_at: Millis::from(now) });
    }

    /// Learns from a report. `next_datagram` is the number of the next datagram to be sent.
    pub(super) fn note_report(&mut self, report: Report, next_datagram: u64) {
        /// The usual delay creeps up by this much with each report, as two clocks drift apart.
        const DRIFT_SECONDS: f64 = 0.0001;
        /// A rate is measured over `FULL_SECONDS`, or over `MIN_SECONDS` if `ENOUGH_BYTES` arrived.
        const FULL_SECONDS: f64 = 1.0;
        const MIN_SECONDS: f64 = 0.1;
        const ENOUGH_BYTES: u64 = 6000;
        /// A longer gap is a stall of the receiver or an outage, from which nothing can be learned.
        const STALL_SECONDS: f64 = 1.5;

        let Some(sent_at) = self.forget_flushes_before(report.newest) else { return };
        if report.newest <= self.rate_from.newest {
            return;
        }
        let delay_seconds = (report.newest_at.as_f64() - sent_at.as_f64()) / 1000.0;
        self.usual_delay_seconds = (self.usual_delay_seconds + DRIFT_SECONDS).min(delay_seconds);

        let seconds = report.newest_at.saturating_sub(self.rate_from.newest_at).as_f64() / 1000.0;
        let bytes = report.bytes.saturating_sub(self.rate_from.bytes);
        let is_first = self.rate_from.newest == 0;
        let began_before_cut = self.rate_from.newest < self.first_after_cut;
        if is_first || began_before_cut || seconds > STALL_SECONDS {
            self.rate_from = report;
            self.loss_from = report;
        } else if seconds >= FULL_SECONDS || (seconds > MIN_SECONDS && bytes >= ENOUGH_BYTES) {
            self.rate_from = report;
            let rate = bytes as f64 / seconds;
            let sent = report.newest.saturating_sub(self.loss_from.newest) as f64;
            let arrived = report.datagrams.saturating_sub(self.loss_from.datagrams) as f64;
            let loss = 1.0 - arrived / sent;
            let measured = Measurement { seconds, rate, delay_seconds, sent, loss };
            if self.is_congested(measured) {
                self.back_off(measured, report, next_datagram);
            } else {
                self.grow(measured, report);
            }
        }
    }

    /// Forgets the flushes before the one that sent `datagram`, and returns the time of that one if
    /// it is still known.
    fn forget_flushes_before(&mut self, datagram: u64) -> Option<Millis> {
        while self.flushes.get(1).is_some_and(|next| next.first_datagram <= datagram) {
            self.flushes.pop_front();
        }
        let flush = self.flushes.front()?;
        (flush.first_datagram <= datagram).then_some(flush.sent_at)
    }

    fn is_congested(&self, measured: Measurement) -> bool {
        (self.is_lossy(measured) || self.is_delayed(measured)) && !self.is_mild_trickle(measured)
    }

    /// Whether more was lost than chance explains in a sample of that size.
    fn is_lossy(&self, measured: Measurement) -> bool {
        const MARGIN: f64 = 0.04;
        let chance = measured.sent.sqrt().recip();
        measured.sent >= MIN_LOSS_SAMPLE && measured.loss > self.usual_loss + MARGIN + chance
    }

    fn is_delayed(&self, measured: Measurement) -> bool {
        measured.delay_seconds > self.usual_delay_seconds + MAX_QUEUE_SECONDS
    }

    /// On a link that carries very little, only heavy loss or a long delay is blamed on the sender.
    fn is_mild_trickle(&self, measured: Measurement) -> bool {
        const TRICKLE_RATE: f64 = 6000.0;
        const HEAVY_LOSS: f64 = 0.6;
        const LONG_QUEUE_SECONDS: f64 = 5.0 * MAX_QUEUE_SECONDS;
        measured.rate < TRICKLE_RATE
            && measured.loss < HEAVY_LOSS
            && measured.delay_seconds < self.usual_delay_seconds + LONG_QUEUE_SECONDS
    }

    /// Raises the limit after a measurement that showed no congestion.
    fn grow(&mut self, measured: Measurement, report: Report) {
        /// Below this multiple of the rate that the link is known to carry, the limit grows slowly.
        const NEAR_KNOWN_RATE: f64 = 1.2;
        /// The factors by which the limit grows in a second.
        const SLOW_GROWTH: f64 = 1.2;
        const FAST_GROWTH: f64 = 4.0;
        /// One measurement earns at most this much time's growth.
        const MAX_GROWTH_SECONDS: f64 = 0.6;

        if measured.sent >= MAX_LOSS_SAMPLE {
            self.usual_loss = self.usual_loss.min((self.usual_loss + measured.loss) / 2.0);
            self.loss_from = report;
        }
        // A short calm at a low rate may be luck, and doesn't show that the cuts have helped.
        let has_recovered = measured.sent >= MAX_LOSS_SAMPLE / 2.0 || self.limit >= self.known_rate;
        if has_recovered {
            self.futile_cuts = 0;
        }
        let is_careful = self.limit < NEAR_KNOWN_RATE * self.known_rate;
        let growth = if is_careful { SLOW_GROWTH } else { FAST_GROWTH };
        self.limit *= growth.powf(measured.seconds.min(MAX_GROWTH_SECONDS));
    }

    /// Answers congestion with a cut, unless cuts have proved futile.
    fn back_off(&mut self, measured: Measurement, report: Report, next_datagram: u64) {
        /// When this many times the limit arrives, a queue is draining, so the last cut has worked.
        const DRAINING: f64 = 1.15;
        const MAX_FUTILE_CUTS: u32 = 2;
        /// So much loss never counts as usual.
        const UNBEARABLE_LOSS: f64 = 0.5;

        if measured.rate > DRAINING * self.limit {
            self.futile_cuts = 0;
        } else {
            self.futile_cuts += 1;
        }
        self.loss_from = report;
        if self.futile_cuts > MAX_FUTILE_CUTS && measured.loss < UNBEARABLE_LOSS {
            self.accept_as_usual(measured);
        } else {
            self.cut(measured, next_datagram);
        }
    }

    fn cut(&mut self, measured: Measurement, next_datagram: u64) {
        /// The fractions of the measured rate that a cut keeps. A queue needs room to drain.
        const KEPT_AFTER_DELAY: f64 = 0.7;
        const KEPT_AFTER_LOSS: f64 = 0.85;

        let kept = if self.is_delayed(measured) { KEPT_AFTER_DELAY } else { KEPT_AFTER_LOSS };
        self.limit = (measured.rate * kept).max(Bandwidth::MIN.get().into());
        self.known_rate = measured.rate;
        self.first_after_cut = next_datagram;
    }

    /// Takes the measured loss and delay as the link's own, and wins back what the cuts took.
    fn accept_as_usual(&mut self, measured: Measurement) {
        if self.is_delayed(measured) {
            self.usual_delay_seconds = measured.delay_seconds;
        }
        self.usual_loss = self.usual_loss.max(measured.loss);
        self.limit *= 2.0;
        self.known_rate = 0.0;
        self.futile_cuts = 0;
    }
}
