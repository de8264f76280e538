//! The token bucket, on which every limit of a rate is built.

use std::time::Duration;

/// A store of tokens, such as bytes or calls, that is refilled at some rate and spent on sending.
///
/// It may go into debt, since the size of a packet is often known only once it is made.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TokenBucket {
    tokens: f64,
}

impl TokenBucket {
    pub(crate) fn new(tokens: f64) -> Self {
        Self { tokens }
    }

    /// This is below zero while the bucket is in debt.
    pub(crate) fn tokens(self) -> f64 {
        self.tokens
    }

    /// Adds tokens, and returns those that are over `capacity` and so were not kept.
    pub(crate) fn refill(&mut self, tokens: f64, capacity: f64) -> f64 {
        let total = self.tokens + tokens;
        self.tokens = total.min(capacity);
        total - self.tokens
    }

    pub(crate) fn spend(&mut self, tokens: f64) {
        self.tokens -= tokens;
    }

    pub(crate) fn forgive_debt(&mut self) {
        self.tokens = self.tokens.max(0.0);
    }
}

/// How often something may happen.
#[derive(Clone, Copy)]
pub(crate) struct Rate {
    pub(crate) per_second: f64,
    /// How much may happen at once after a pause.
    pub(crate) burst: f64,
}

/// A bucket that refills itself by the clock.
///
/// It saves no tokens, and counts what was used as debt. So it starts with its whole burst to give,
/// whatever rate it is later asked about.
#[derive(Clone, Copy, Default)]
pub(crate) struct RateLimiter {
    bucket: TokenBucket,
    refilled_at: Duration,
}

impl RateLimiter {
    /// How much has been used, and not earned back by `now`.
    pub(crate) fn used(&mut self, now: Duration, per_second: f64) -> f64 {
        let elapsed = now.saturating_sub(self.refilled_at);
        self.refilled_at = now;
        self.bucket.refill(elapsed.as_secs_f64() * per_second, 0.0);
        -self.bucket.tokens()
    }

    /// Uses `amount` if the rate allows that, and returns whether it did.
    pub(crate) fn try_take(&mut self, amount: f64, now: Duration, rate: Rate) -> bool {
        /// Rounding must not refuse a sender that keeps exactly to the rate.
        const TOLERANCE: f64 = 1e-6;
        let fits = self.used(now, rate.per_second) + amount <= rate.burst + TOLERANCE;
        if fits {
            self.bucket.spend(amount);
        }
        fits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RATE: Rate = Rate { per_second: 10.0, burst: 3.0 };

    /// Takes single tokens until one is refused, and returns how many were given.
    fn drain(limiter: &mut RateLimiter, millis: u64) -> usize {
        (0..100).take_while(|_| limiter.try_take(1.0, Duration::from_millis(millis), RATE)).count()
    }

    #[test]
    fn a_refill_pays_the_debt_and_returns_the_overflow() {
        let mut bucket = TokenBucket::new(2.0);
        bucket.spend(5.0);
        assert_eq!(bucket.refill(4.0, 10.0), 0.0);
        assert_eq!(bucket.tokens(), 1.0);
        assert_eq!(bucket.refill(12.0, 10.0), 3.0);
        assert_eq!(bucket.tokens(), 10.0);
    }

    #[test]
    fn forgiving_debt_leaves_savings_alone() {
        let forgiven = |tokens| {
            let mut bucket = TokenBucket::new(tokens);
            bucket.forgive_debt();
            bucket.tokens()
        };
        assert_eq!([-5.0, 5.0].map(forgiven), [0.0, 5.0]);
    }

    #[test]
    fn a_limiter_gives_a_burst_then_its_rate_and_saves_no_more_than_the_burst() {
        let mut limiter = RateLimiter::default();
        assert_eq!([0, 50, 200, 60_000].map(|millis| drain(&mut limiter, millis)), [3, 0, 2, 3]);
    }

    #[test]
    fn a_refusal_uses_nothing() {
        let mut limiter = RateLimiter::default();
        assert!(!limiter.try_take(4.0, Duration::ZERO, RATE));
        assert_eq!(limiter.used(Duration::ZERO, RATE.per_second), 0.0);
    }

    #[test]
    fn a_sender_exactly_at_the_rate_is_never_refused() {
        let rate = Rate { per_second: 30.0, burst: 1.0 };
        let mut limiter = RateLimiter::default();
        for call in 0..1000 {
            assert!(limiter.try_take(1.0, Duration::from_secs(call) / 30, rate), "call {call}");
        }
    }
}
