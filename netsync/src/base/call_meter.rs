//! Holds a client's commands to their rates.

use std::time::Duration;

use typed_index_collections::TiVec;

use super::{index::CallIndex, limits::SharedLimits, token_bucket::RateLimiter};

/// One client's commands against their rates, on either side.
#[derive(Default)]
pub(crate) struct CallMeter {
    all: RateLimiter,
    /// By the command's place in the schema.
    each: TiVec<CallIndex, RateLimiter>,
}

impl CallMeter {
    /// Counts a call, or names the limit that it passes. A second's worth may come at once, and
    /// `slack` seconds' more.
    pub(crate) fn count(
        &mut self,
        (index, rate): (CallIndex, Option<f64>),
        limits: &SharedLimits,
        now: Duration,
        slack: [f64; 2],
    ) -> Result<(), String> {
        if let Some(rate) = rate {
            self.each.resize(self.each.len().max(usize::from(index) + 1), RateLimiter::default());
            if !self.each[index].take(1.0, now, rate, rate.max(1.0) + rate * slack[0]) {
                return Err(format!("it is over its rate of {rate} a second"));
            }
        }
        let all = f64::from(limits.calls_per_second);
        let fits = self.all.take(1.0, now, all, all * (1.0 + slack[1]));
        fits.then_some(()).ok_or_else(|| format!("it is over the limit of {all} calls a second"))
    }
}
