//! Finds out how much a link carries, from what its receiver reports.
//!
//! Loss and delay need not come from sending too much: Wi-Fi loses packets at any rate, and routes
//! change. So backing off is an experiment. If it doesn't help, that much counts as usual.

use std::{collections::VecDeque, time::Duration};

use super::reading::Delivered;
use crate::{
    base::{bandwidth::Bandwidth, malformed::Malformed},
    wire::{Reader, Writer},
};

const REPORT_INTERVAL: Duration = Duration::from_millis(200);
/// In seconds: how far the delay may grow past the usual.
const MAX_QUEUE: f64 = 0.1;
/// A rate is measured over this many bytes, or over a second.
const ENOUGH_BYTES: u64 = 6000;
/// Loss is judged over at least and at most this many datagrams.
const LOSS_SAMPLE: (f64, f64) = (20.0, 300.0);
const MAX_FUTILE_CUTS: u32 = 2;
/// In bytes a second. On a link that carries less, only heavy loss or a long delay is blamed on
/// the sender.
const TRICKLE: f64 = 6000.0;

/// What has arrived so far. Times are the receiver's, in milliseconds.
#[derive(Clone, Copy, Default)]
pub(super) struct Report {
    newest: u64,
    newest_at: u64,
    datagrams: u64,
    bytes: u64,
}

impl Report {
    pub(super) fn delivered(self) -> Delivered {
        Delivered { newest: self.newest, count: self.datagrams }
    }

    pub(super) fn read(bytes: &[u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new(bytes);
        let mut next = || reader.varint();
        Ok(Self { newest: next()?, newest_at: next()?, datagrams: next()?, bytes: next()? })
    }
}

/// The receiver's side.
#[derive(Default)]
pub(super) struct Reporter {
    pub(super) report: Report,
    due: Duration,
}

impl Reporter {
    pub(super) fn note(&mut self, number: u64, bytes: usize, now: Duration) {
        let report = &mut self.report;
        (report.datagrams, report.bytes) = (report.datagrams + 1, report.bytes + bytes as u64);
        if number > report.newest {
            (report.newest, report.newest_at) = (number, now.as_millis() as u64);
        }
    }

    pub(super) fn take_due(&mut self, now: Duration) -> Option<Vec<u8>> {
        (now >= self.due).then(|| {
            self.due = now + REPORT_INTERVAL;
            let (Report { newest, newest_at, datagrams, bytes }, mut out) =
                (self.report, Vec::new());
            [newest, newest_at, datagrams, bytes].into_iter().for_each(|number| out.varint(number));
            out
        })
    }
}

/// The sender's side. Rates are in bytes a second, and delays in seconds.
pub(super) struct Congestion {
    pub(super) limit: f64,
    /// The first datagram of each flush that is not reported yet, and its time in milliseconds.
    flushes: VecDeque<(u64, u64)>,
    /// Where the measurements of the rate and of the loss begin.
    rate_from: Report,
    loss_from: Report,
    /// Datagrams before this one were sent ahead of the last cut, and say nothing of it.
    judged_from: u64,
    /// One way, and with the difference of the clocks in it.
    usual_delay: f64,
    usual_loss: f64,
    /// What the link carried at the last cut.
    capacity: f64,
    futile_cuts: u32,
}

impl Congestion {
    pub(super) fn new() -> Self {
        Self {
            limit: f64::INFINITY,
            flushes: VecDeque::new(),
            rate_from: Report::default(),
            loss_from: Report::default(),
            judged_from: 0,
            usual_delay: f64::INFINITY,
            usual_loss: 0.0,
            capacity: 0.0,
            futile_cuts: 0,
        }
    }

    pub(super) fn note_flush(&mut self, first: u64, now: Duration) {
        const MAX_FLUSHES: usize = 1024;
        if self.flushes.len() == MAX_FLUSHES {
            self.flushes.pop_front();
        }
        self.flushes.push_back((first, now.as_millis() as u64));
    }

    /// `next` is the number of the next datagram to be sent.
    pub(super) fn hear(&mut self, report: Report, next: u64) {
        while self.flushes.get(1).is_some_and(|&(first, _)| first <= report.newest) {
            self.flushes.pop_front();
        }
        let flush = self.flushes.front().filter(|&&(first, _)| first <= report.newest);
        let Some(&(_, sent_at)) = flush.filter(|_| report.newest > self.rate_from.newest) else {
            return;
        };
        let delay = (report.newest_at as f64 - sent_at as f64) / 1000.0;
        // It creeps upwards, as two clocks drift apart.
        self.usual_delay = (self.usual_delay + 0.0001).min(delay);

        let seconds = report.newest_at.saturating_sub(self.rate_from.newest_at) as f64 / 1000.0;
        let bytes = report.bytes.saturating_sub(self.rate_from.bytes);
        // After a stall of the receiver or an outage there is nothing to learn.
        if self.rate_from.newest == 0 || self.rate_from.newest < self.judged_from || seconds > 1.5 {
            (self.rate_from, self.loss_from) = (report, report);
        } else if seconds >= 1.0 || seconds > 0.1 && bytes >= ENOUGH_BYTES {
            self.rate_from = report;
            self.judge(report, delay, (bytes as f64 / seconds, seconds), next);
        }
    }

    fn judge(&mut self, report: Report, delay: f64, (delivered, seconds): (f64, f64), next: u64) {
        let sent = report.newest.saturating_sub(self.loss_from.newest) as f64;
        let loss = 1.0 - report.datagrams.saturating_sub(self.loss_from.datagrams) as f64 / sent;
        // Beyond what chance would do to so few.
        let lossy = sent >= LOSS_SAMPLE.0 && loss > self.usual_loss + 0.04 + sent.sqrt().recip();
        let delayed = delay > self.usual_delay + MAX_QUEUE;
        let is_mild =
            delivered < TRICKLE && loss < 0.6 && delay < self.usual_delay + 5.0 * MAX_QUEUE;
        if !lossy && !delayed || is_mild {
            if sent >= LOSS_SAMPLE.1 {
                (self.usual_loss, self.loss_from) =
                    (self.usual_loss.min((self.usual_loss + loss) / 2.0), report);
            }
            self.futile_cuts *= u32::from(sent < LOSS_SAMPLE.1 / 2.0 && self.limit < self.capacity);
            // Carefully near what it is known to carry.
            let growth: f64 = if self.limit < 1.2 * self.capacity { 1.2 } else { 4.0 };
            self.limit *= growth.powf(seconds.min(0.6));
            return;
        }
        // A queue that is draining delivers more than is being sent.
        let is_draining = delivered > 1.15 * self.limit;
        self.futile_cuts = if is_draining { 0 } else { self.futile_cuts + 1 };
        self.loss_from = report;
        if self.futile_cuts > MAX_FUTILE_CUTS && loss < 0.5 {
            self.usual_delay = if delayed { delay } else { self.usual_delay };
            self.usual_loss = self.usual_loss.max(loss);
            (self.limit, self.capacity, self.futile_cuts) = (2.0 * self.limit, 0.0, 0);
        } else {
            self.limit =
                (delivered * if delayed { 0.7 } else { 0.85 }).max(Bandwidth::MIN.get().into());
            (self.capacity, self.judged_from) = (delivered, next);
        }
    }
}
