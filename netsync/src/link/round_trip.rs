//! How long to wait for an acknowledgement.
use std::time::Duration;

/// Acknowledgements leave once a flush. So with this margin, the loss of one causes no resend.
const MIN_MARGIN: Duration = Duration::from_millis(50);
/// No round trip counts as longer than this.
pub(super) const MAX_ROUND_TRIP: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
struct Estimate {
    smoothed: Duration,
    /// The mean distance of a sample from `smoothed`.
    deviation: Duration,
}

/// Estimates the time from the sending of a packet until its acknowledgement is read, as TCP does
/// (RFC 6298). That includes what each side waits for its next frame.
pub(super) struct RoundTrip {
    first_timeout: Duration,
    estimate: Option<Estimate>,
}

impl RoundTrip {
    pub(super) fn new(first_timeout: Duration) -> Self {
        Self { first_timeout, estimate: None }
    }

    pub(super) fn add_sample(&mut self, sample: Duration) {
        /// One long frame on either side must not slow down the repairs that follow it.
        const MAX_TIMEOUTS: u32 = 4;

        let sample = sample.min(MAX_ROUND_TRIP);
        let Some(Estimate { smoothed, deviation }) = self.estimate else {
            self.estimate = Some(Estimate { smoothed: sample, deviation: sample / 4 });
            return;
        };
        let sample = sample.min(MAX_TIMEOUTS * self.timeout());
        self.estimate = Some(Estimate {
            smoothed: (7 * smoothed + sample) / 8,
            deviation: (3 * deviation + smoothed.abs_diff(sample)) / 4,
        });
    }

    /// Starts over if a measurement shows the estimate to be far too long, as it is when the first
    /// sample has included a long frame.
    pub(super) fn check_against(&mut self, sample: Duration) {
        const SUSPICIOUS: Duration = Duration::from_secs(1);
        if self.smoothed() > SUSPICIOUS.max(4 * sample) {
            self.estimate = None;
            self.add_sample(sample);
        }
    }

    pub(super) fn is_measured(&self) -> bool {
        self.estimate.is_some()
    }

    /// The usual round trip, which is zero until one has been measured.
    pub(super) fn smoothed(&self) -> Duration {
        self.estimate.map_or(Duration::ZERO, |estimate| estimate.smoothed)
    }

    /// The time after which a packet without an acknowledgement counts as lost.
    pub(super) fn timeout(&self) -> Duration {
        match self.estimate {
            Some(Estimate { smoothed, deviation }) => smoothed + MIN_MARGIN.max(4 * deviation),
            None => self.first_timeout,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(samples: impl IntoIterator<Item = u64>) -> u128 {
        let mut round_trip = RoundTrip::new(Duration::from_millis(150));
        for sample in samples {
            round_trip.add_sample(Duration::from_millis(sample));
        }
        round_trip.timeout().as_millis()
    }

    #[test]
    fn the_timeout_starts_as_given_and_settles_just_above_a_steady_round_trip() {
        assert_eq!([after([]), after([20; 30]), after([3000; 30])], [150, 70, 3050]);
    }

    #[test]
    fn a_first_sample_that_held_a_long_frame_is_forgotten() {
        let mut round_trip = RoundTrip::new(Duration::from_millis(150));
        round_trip.add_sample(Duration::from_secs(6));
        round_trip.check_against(Duration::from_secs(2));
        assert_eq!(round_trip.smoothed(), Duration::from_secs(6));
        round_trip.check_against(Duration::from_millis(100));
        assert_eq!(round_trip.timeout(), Duration::from_millis(200));
    }

    #[test]
    fn the_timeout_covers_jitter() {
        let mut rng = fastrand::Rng::with_seed(1);
        assert!(after((0..200).map(|_| rng.u64(100..500))) > 500);
    }

    #[test]
    fn one_long_frame_counts_for_little_but_a_longer_route_is_followed() {
        assert!(after([20; 30].into_iter().chain([30_000])) < 400);
        assert!((3000..4000).contains(&after([20; 30].into_iter().chain([3000; 40]))));
    }
}
