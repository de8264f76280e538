//! When each datagram was sent, for as long as a report may yet name it.
use std::{collections::VecDeque, time::Duration};

/// How many flushes are remembered for a peer that doesn't report.
const MAX_FLUSHES: usize = 1024;

#[derive(Clone, Copy, Default)]
struct SentFlush {
    last_datagram: u64,
    sent_at: Duration,
    /// The bytes of this flush and of all before it.
    total_bytes: u64,
}

/// The flushes that have sent datagrams which no report has covered yet.
#[derive(Default)]
pub(super) struct Departures {
    /// Oldest first.
    flushes: VecDeque<SentFlush>,
    /// The datagrams up to this one have been reported or forgotten.
    done: u64,
    /// The flush of the newest datagram that has been reported.
    reported: SentFlush,
}

impl Departures {
    /// Records a flush that has sent the datagrams up to `last_datagram`.
    pub(super) fn note_flush(&mut self, last_datagram: u64, bytes: usize, now: Duration) {
        let total_bytes = self.flushes.back().map_or(0, |last| last.total_bytes) + bytes as u64;
        if self.flushes.len() == MAX_FLUSHES
            && let Some(oldest) = self.flushes.pop_front()
        {
            self.done = self.done.max(oldest.last_datagram);
        }
        self.flushes.push_back(SentFlush { last_datagram, sent_at: now, total_bytes });
    }

    /// Returns when a datagram was sent, and forgets it with all before it. Returns `None` if it
    /// has been forgotten or never sent, as for a report that is out of date or made up.
    pub(super) fn take(&mut self, datagram: u64) -> Option<Duration> {
        if datagram <= self.done || datagram > self.flushes.back()?.last_datagram {
            return None;
        }
        self.done = datagram;
        while self.flushes.pop_front_if(|flush| flush.last_datagram < datagram).is_some() {}
        self.reported = *self.flushes.front()?;
        Some(self.reported.sent_at)
    }

    /// When the newest datagram that has been reported was sent.
    pub(super) fn reported_until(&self) -> Duration {
        self.reported.sent_at
    }

    /// How many bytes were sent after that datagram's flush and before `time`.
    pub(super) fn unreported_before(&self, time: Duration) -> u64 {
        let count = self.flushes.partition_point(|flush| flush.sent_at < time);
        let last = count.checked_sub(1).map_or(self.reported, |index| self.flushes[index]);
        last.total_bytes - self.reported.total_bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_flushes(count: u64) -> Departures {
        let mut departures = Departures::default();
        for flush in 1..=count {
            departures.note_flush(10 * flush, 100, Duration::from_secs(flush));
        }
        departures
    }

    #[test]
    fn only_a_newer_datagram_that_was_sent_has_a_time() {
        let mut departures = after_flushes(3);
        let times =
            [31, 11, 11, 5, 20, 30].map(|datagram| Some(departures.take(datagram)?.as_secs()));
        assert_eq!(times, [None, Some(2), None, None, Some(2), Some(3)]);
    }

    #[test]
    fn a_peer_that_never_reports_costs_bounded_memory() {
        let mut departures = after_flushes(5000);
        assert_eq!(departures.flushes.len(), MAX_FLUSHES);
        assert_eq!(departures.take(10), None);
    }
}
