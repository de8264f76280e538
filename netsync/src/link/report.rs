//! A client's reports of what has arrived, from which the server learns what the link carries.

use std::time::Duration;

use super::reading::Delivered;
use crate::{
    base::{malformed::Malformed, time::Millis},
    wire::{Reader, Writer},
};

const REPORT_INTERVAL: Duration = Duration::from_millis(200);

/// What has arrived since the link opened. The counts are totals, so a lost report costs nothing.
#[derive(Clone, Copy, Default)]
pub(super) struct Report {
    /// The highest number of a datagram, or zero before the first.
    pub(super) newest: u64,
    /// When that datagram arrived, by the receiver's clock.
    pub(super) newest_at: Millis,
    pub(super) datagrams: u64,
    pub(super) bytes: u64,
}

impl Report {
    pub(super) fn delivered(self) -> Delivered {
        Delivered { newest: self.newest, count: self.datagrams }
    }

    pub(super) fn read(bytes: &[u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new(bytes);
        Ok(Self {
            newest: reader.varint()?,
            newest_at: Millis(reader.varint()?),
            datagrams: reader.varint()?,
            bytes: reader.varint()?,
        })
    }

    pub(super) fn to_bytes(self) -> Vec<u8> {
        let mut out = Vec::new();
        out.varint(self.newest);
        out.varint(self.newest_at.0);
        out.varint(self.datagrams);
        out.varint(self.bytes);
        out
    }
}

/// Counts the datagrams that arrive, and decides when to report them.
#[derive(Default)]
pub(super) struct Reporter {
    report: Report,
    due_at: Duration,
}

impl Reporter {
    pub(super) fn report(&self) -> Report {
        self.report
    }

    /// Counts a datagram of `len` bytes, which must not be a repeat.
    pub(super) fn note_datagram(&mut self, number: u64, len: usize, now: Duration) {
        self.report.datagrams += 1;
        self.report.bytes += len as u64;
        if number > self.report.newest {
            self.report.newest = number;
            self.report.newest_at = Millis::from(now);
        }
    }

    /// Returns a report if it is time to send one.
    pub(super) fn take_due(&mut self, now: Duration) -> Option<Report> {
        if now < self.due_at {
            return None;
        }
        self.due_at = now + REPORT_INTERVAL;
        Some(self.report)
    }
}
