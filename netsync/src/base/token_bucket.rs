//! The token bucket, on which every limit of a rate is built.

use std::time::Duration;

/// Lets something happen at a steady rate, or in bursts that are made up for.
#[derive(Clone, Copy, Default)]
pub(crate) struct RateLimiter {
    /// What has been used and not yet earned back, as of `at`.
    used: f64,
    at: Duration,
}

impl RateLimiter {
    /// How much is used as of `now`.
    pub(crate) fn used(&mut self, now: Duration, per_second: f64) -> f64 {
        let earned =
            now.saturating_sub(std::mem::replace(&mut self.at, now)).as_secs_f64() * per_second;
        self.used = (self.used - earned).max(0.0);
        self.used
    }

    /// Uses `amount`, unless more than `most` would then be used.
    pub(crate) fn take(&mut self, amount: f64, now: Duration, per_second: f64, most: f64) -> bool {
        let fits = self.used(now, per_second) + amount <= most + 1e-6;
        self.used += if fits { amount } else { 0.0 };
        fits
    }
}
