//! What one side knows of the way to its peer, and how fast it therefore sends.
use std::{ops::Range, time::Duration};

use super::{
    congestion::{Mark, SenderState},
    departures::Departures,
    pacer::Pacer,
    repeats::Repeats,
    report::{Losses, NEWSWORTHY_BYTES, REPORT_INTERVAL, Report},
    round_trip::RoundTrip,
};
use crate::base::settings::Settings;

/// The measurements of one direction of a link.
pub(super) struct Sender {
    /// Over a network, a server paces what it sends from the start. A client does so once it knows
    /// the server's limit.
    pub(super) pacer: Option<Pacer>,
    pub(super) round_trip: RoundTrip,
    /// The totals of the peer's latest report.
    pub(super) losses: Losses,
    departures: Departures,
    /// Whether the transport keeps the order of datagrams, and loses only those that it drops.
    pub(super) is_stream: bool,
    /// Whether the peer's report of what was sent is overdue, as of the latest flush or report.
    is_overdue: bool,
    /// This is `None` if the game has turned repeats off.
    repeats: Option<Repeats>,
}

impl Sender {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            pacer: None,
            round_trip: RoundTrip::new(settings.resend_time),
            losses: Losses::default(),
            departures: Departures::default(),
            is_stream: false,
            is_overdue: false,
            repeats: settings.repeats.then(Repeats::default),
        }
    }

    /// How many reliable bytes may be sent now. The last packet may reach past that.
    pub(super) fn reliable_credit(&self) -> usize {
        if self.is_backed_up() {
            return 0;
        }
        self.pacer.as_ref().map_or(usize::MAX, Pacer::reliable_credit)
    }

    /// Whether datagrams are piling up in a stream, be it in this machine, a proxy or the peer. What is
    /// sent now would only wait behind them.
    pub(super) fn is_backed_up(&self) -> bool {
        self.is_stream && self.is_overdue && self.pacer.is_some()
    }

    /// For a stream, when the newest datagram that the peer has reported was sent. Those before it
    /// have arrived or never will.
    pub(super) fn stream_position(&self) -> Option<Duration> {
        self.is_stream.then_some(self.departures.reported_until())
    }

    pub(super) fn copies(&self, now: Duration) -> u8 {
        match &self.repeats {
            Some(repeats) if !self.is_stream => repeats.copies(now),
            _ => 0,
        }
    }

    /// Records a flush, which has sent these `datagrams` with so many `bytes`.
    pub(super) fn note_flush(&mut self, datagrams: Range<u64>, bytes: usize, now: Duration) {
        if let Some(pacer) = &mut self.pacer {
            pacer.note_flush();
        }
        if let Some(last) = datagrams.into_iter().next_back() {
            self.departures.note_flush(last, bytes, now);
        }
        self.check_overdue(now);
    }

    /// A peer that has read enough to be news reports that within the interval of its reports.
    fn check_overdue(&mut self, now: Duration) {
        if self.is_stream {
            let due_by = now.saturating_sub(self.round_trip.timeout() + REPORT_INTERVAL);
            self.is_overdue = self.departures.unreported_before(due_by) >= NEWSWORTHY_BYTES;
        }
    }

    /// Learns from a report, unless it is out of date. Returns the round trip that it measures.
    pub(super) fn note_report(
        &mut self,
        report: Report,
        next_datagram: u64,
        now: Duration,
    ) -> Option<Duration> {
        let sent_at = self.departures.take(report.newest)?;
        self.check_overdue(now);
        self.losses = report.losses;
        let congestion = &mut self.pacer.as_mut()?.congestion;
        let state = SenderState { next_datagram, round_trip: self.round_trip.smoothed() };
        congestion.note_report(Mark { report, sent_at }, state);
        if let Some(repeats) = &mut self.repeats {
            repeats.note_losses(report.losses, now);
            if congestion.take_finding() {
                repeats.note_congestion(now);
            }
        }
        Some(now - sent_at)
    }
}
