//! How far ahead of the server a client has to be, so that its inputs are in time.
//!
//! The server reports when inputs arrive, and the client knows when it has sent them. The difference is
//! a *trip*. It is measured from the local clock to the server's, so it holds the offset between those
//! too, and nothing that the client does to its pace feeds back into it.

use std::{collections::VecDeque, time::Duration};

/// The lead covers the worst trip of this long ago,
const WINDOW: Duration = Duration::from_secs(5);
/// but adds no more than this to what the median needs.
const MAX_EXTRA_SECS: f64 = 0.1;
/// If this many trips in a row are longer than before, the link has changed.
const LATEST: usize = 6;

#[derive(Clone, Copy)]
struct Sample {
    taken_at: Duration,
    trip_secs: f64,
    /// A step waits up to this long for the frame that runs and sends it.
    frame_secs: f64,
}

/// What to add to the local clock to get a time of the server's.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Offsets {
    /// The time whose step the client should be running now.
    pub(super) lead_secs: f64,
    /// The earliest at which what is sent now can arrive.
    pub(super) arrival_secs: f64,
}

#[derive(Default)]
pub(super) struct Lead {
    /// Oldest first.
    samples: VecDeque<Sample>,
    pub(super) offsets: Offsets,
}

impl Lead {
    /// Whether there are no samples that are fresh enough.
    pub(super) fn is_unknown(&self, now: Duration) -> bool {
        self.samples.back().is_none_or(|newest| now - newest.taken_at > WINDOW)
    }

    pub(super) fn add(&mut self, now: Duration, trip_secs: f64, frame: Duration) {
        while self.samples.pop_front_if(|sample| now - sample.taken_at > WINDOW).is_some() {}
        self.samples.push_back(Sample {
            taken_at: now,
            trip_secs,
            frame_secs: frame.as_secs_f64(),
        });
        let need = |sample: &Sample| sample.trip_secs + sample.frame_secs;
        let mut needs: Vec<_> = self.samples.iter().map(need).collect();
        let worst = needs.iter().copied().fold(f64::MIN, f64::max);
        let middle = (needs.len() - 1) / 2;
        let (_, &mut median, _) = needs.select_nth_unstable_by(middle, f64::total_cmp);
        let latest = || self.samples.iter().rev().take(LATEST);
        self.offsets = Offsets {
            lead_secs: worst
                .min(median + MAX_EXTRA_SECS)
                .max(latest().map(need).fold(f64::MAX, f64::min)),
            arrival_secs: latest().map(|sample| sample.trip_secs).fold(f64::MAX, f64::min),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The lead in milliseconds after these trips, which come ten a second from frames of 10 ms.
    fn lead_after(trips: impl IntoIterator<Item = u32>) -> f64 {
        let mut lead = Lead::default();
        for (tenths, trip) in (0..).zip(trips) {
            lead.add(
                Duration::from_millis(100 * tenths),
                f64::from(trip) / 1000.0,
                Duration::from_millis(10),
            );
        }
        (lead.offsets.lead_secs * 1000.0).round()
    }

    #[test]
    fn the_lead_covers_the_worst_recent_trip_but_not_a_freak() {
        let steady = |count| std::iter::repeat_n(50, count);
        assert_eq!(lead_after(steady(20).chain([90]).chain(steady(49))), 100.0);
        assert_eq!(lead_after(steady(20).chain([90]).chain(steady(51))), 60.0);
        assert_eq!(lead_after(steady(20).chain([2000])), 160.0);
    }

    #[test]
    fn a_longer_link_is_followed_at_once() {
        assert_eq!(lead_after([50; 40].into_iter().chain([400; LATEST])), 410.0);
    }
}
