//! Each side's reports of what has arrived, from which the other learns what the link carries.
use std::{collections::VecDeque, ops::Range, time::Duration};

use crate::{
    base::{malformed::Malformed, time::Millis},
    wire::{Reader, Writer},
};

/// Reports are this far apart if there is news: a loss, or at least [`NEWSWORTHY_BYTES`].
pub(super) const REPORT_INTERVAL: Duration = Duration::from_millis(200);
pub(super) const NEWSWORTHY_BYTES: u64 = 2000;
const QUIET_INTERVAL: Duration = Duration::from_secs(1);
/// For how long a missing datagram may merely be late. That doubles whenever one turns up later.
const FIRST_PATIENCE: Duration = Duration::from_millis(100);
const MAX_PATIENCE: Duration = Duration::from_millis(800);
/// Beyond this many gaps, the oldest count as lost at once.
const MAX_GAPS: usize = 512;

/// How many of a run of datagrams were lost.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Losses {
    /// The datagrams that have arrived or count as lost. A link's totals count from the number zero.
    pub(crate) settled: u64,
    pub(crate) lost: u64,
}

impl Losses {
    /// What these totals have added to `earlier` ones.
    pub(crate) fn since(self, earlier: Self) -> Self {
        let settled = self.settled.saturating_sub(earlier.settled);
        Self { settled, lost: self.lost.saturating_sub(earlier.lost).min(settled) }
    }

    /// The share that was lost, from 0 to 1.
    pub(super) fn share(self) -> f64 {
        self.lost as f64 / self.settled.max(1) as f64
    }
}

/// What has arrived since the link opened. The counts are totals, so a lost report costs nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Report {
    /// The highest number of a datagram, or zero before the first.
    pub(super) newest: u64,
    /// When that datagram was read, by the receiver's clock.
    pub(super) newest_at: Millis,
    /// The length of the receiver's frame then, for which the datagram may have waited.
    pub(super) frame: Millis,
    pub(super) bytes: u64,
    pub(super) losses: Losses,
}

impl Report {
    pub(super) fn read(bytes: &[u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new(bytes);
        let newest: u64 = reader.varint()?;
        Ok(Self {
            newest,
            newest_at: Millis(reader.varint()?),
            frame: Millis(reader.varint()?),
            bytes: reader.varint()?,
            losses: Losses {
                settled: newest.saturating_sub(reader.varint()?),
                lost: reader.varint()?,
            },
        })
    }

    pub(super) fn to_bytes(self) -> Vec<u8> {
        let mut out = Vec::new();
        out.varint(self.newest);
        out.varint(self.newest_at.0);
        out.varint(self.frame.0);
        out.varint(self.bytes);
        out.varint(self.newest - self.losses.settled);
        out.varint(self.losses.lost);
        out
    }
}

/// Datagrams that have been overtaken, and are either late or lost.
struct Gap {
    numbers: Range<u64>,
    noticed_at: Duration,
}

/// Counts the datagrams that arrive, and decides when to report them.
pub(super) struct Reporter {
    report: Report,
    /// In order.
    gaps: VecDeque<Gap>,
    patience: Duration,
    now: Duration,
    frame: Duration,
    /// The report that was taken last, and when that was.
    last_sent: Report,
    last_sent_at: Duration,
}

impl Reporter {
    pub(super) fn new() -> Self {
        Self {
            report: Report::default(),
            gaps: VecDeque::new(),
            patience: FIRST_PATIENCE,
            now: Duration::ZERO,
            frame: Duration::ZERO,
            last_sent: Report::default(),
            last_sent_at: Duration::ZERO,
        }
    }

    pub(super) fn advance(&mut self, elapsed: Duration) {
        self.now += elapsed;
        self.frame = elapsed;
    }

    /// The totals as of the last report.
    pub(super) fn losses(&self) -> Losses {
        self.last_sent.losses
    }

    /// Counts a datagram of `len` bytes, which must not be a repeat.
    pub(super) fn note_datagram(&mut self, number: u64, len: usize) {
        let newest = self.report.newest;
        self.report.bytes += len as u64;
        if number <= newest {
            self.note_late(number);
            return;
        }
        if newest != 0 && number - newest > 1 {
            self.gaps.push_back(Gap { numbers: newest + 1..number, noticed_at: self.now });
            self.settle();
        }
        self.report.newest = number;
        self.report.newest_at = self.now.into();
        self.report.frame = self.frame.into();
    }

    fn note_late(&mut self, number: u64) {
        let index = self.gaps.partition_point(|gap| gap.numbers.end <= number);
        let Some(gap) = self.gaps.get_mut(index).filter(|gap| gap.numbers.contains(&number)) else {
            self.report.losses.lost = self.report.losses.lost.saturating_sub(1);
            self.patience = MAX_PATIENCE.min(2 * self.patience);
            return;
        };
        let above = Gap { numbers: number + 1..gap.numbers.end, noticed_at: gap.noticed_at };
        gap.numbers.end = number;
        self.gaps.insert(index + 1, above);
        self.gaps.retain(|gap| !gap.numbers.is_empty());
        self.settle();
    }

    /// Counts the gaps as lost that have been open for too long.
    fn settle(&mut self) {
        while let Some(gap) = self.gaps.front()
            && (self.now - gap.noticed_at > self.patience || self.gaps.len() > MAX_GAPS)
        {
            self.report.losses.lost += gap.numbers.end - gap.numbers.start;
            self.gaps.pop_front();
        }
    }

    /// Returns a report if it is time to send one.
    pub(super) fn take_due(&mut self) -> Option<Report> {
        let waited = self.now - self.last_sent_at;
        if waited < REPORT_INTERVAL {
            return None;
        }
        self.settle();
        let has_news = self.report.bytes - self.last_sent.bytes >= NEWSWORTHY_BYTES
            || self.report.losses.lost != self.last_sent.losses.lost;
        if !has_news && waited < QUIET_INTERVAL {
            return None;
        }
        self.report.losses.settled =
            self.gaps.front().map_or(self.report.newest, |gap| gap.numbers.start - 1);
        self.last_sent = self.report;
        self.last_sent_at = self.now;
        Some(self.report)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lets each number arrive after a pause of so many milliseconds, and returns the last report.
    fn losses_after(arrivals: &[(u64, u64)]) -> Losses {
        let mut reporter = Reporter::new();
        for &(pause, number) in arrivals {
            reporter.advance(Duration::from_millis(pause));
            reporter.take_due();
            reporter.note_datagram(number, 1000);
        }
        reporter.advance(QUIET_INTERVAL);
        let report = reporter.take_due().unwrap();
        assert_eq!(Report::read(&report.to_bytes()).unwrap(), report);
        report.losses
    }

    #[test]
    fn a_datagram_that_is_only_late_is_no_loss() {
        let losses = losses_after(&[(0, 50), (0, 55), (20, 53), (20, 51), (500, 54)]);
        assert_eq!(losses, Losses { settled: 55, lost: 1 });
    }

    #[test]
    fn the_widest_gaps_overflow_nothing() {
        let losses = losses_after(&[(0, 1), (0, u64::MAX), (0, u64::MAX - 1), (0, 0)]);
        assert_eq!(losses, Losses { settled: u64::MAX, lost: u64::MAX - 3 });
    }

    #[test]
    fn gaps_take_bounded_memory() {
        let mut reporter = Reporter::new();
        for number in 1..10_000 {
            reporter.note_datagram(4 * number, 1);
            reporter.note_datagram(4 * number - 2, 1);
            assert!(reporter.gaps.len() <= MAX_GAPS);
        }
    }
}
