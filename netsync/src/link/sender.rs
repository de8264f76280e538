//! What one side knows of the way to its peer, and how fast it therefore sends.
use std::{ops::Range, time::Duration};

use super::{
    congestion::{Mark, SenderState},
    departures::Departures,
    pacer::Pacer,
    repeats::Repeats,
    report::{Losses, Report},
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
            repeats: settings.repeats.then(Repeats::default),
        }
    }

    /// How many reliable bytes may be sent now. The last packet may reach past that.
    pub(super) fn reliable_credit(&self) -> usize {
        self.pacer.as_ref().map_or(usize::MAX, Pacer::reliable_credit)
    }

    pub(super) fn copies(&self, now: Duration) -> u8 {
        self.repeats.as_ref().map_or(0, |repeats| repeats.copies(now))
    }

    /// Records a flush, which has sent these `datagrams`.
    pub(super) fn note_flush(&mut self, datagrams: Range<u64>, now: Duration) {
        let Some(pacer) = &mut self.pacer else { return };
        pacer.note_flush();
        if let Some(last) = datagrams.into_iter().next_back() {
            self.departures.note_flush(last, now);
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
