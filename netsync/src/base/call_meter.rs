//! Holds a client's commands to their rates.

use std::time::Duration;

use typed_index_collections::TiVec;

use super::{
    index::CallIndex,
    limits::SharedLimits,
    token_bucket::{Rate, RateLimiter},
};

/// One command, as the meter needs to know it.
#[derive(Clone, Copy)]
pub(crate) struct MeteredCall {
    pub(crate) index: CallIndex,
    /// Its `rate` attribute, in calls a second.
    pub(crate) rate: Option<f64>,
}

/// How many seconds' worth of calls may come at once, beyond the one second that always may.
#[derive(Clone, Copy, Default)]
pub(crate) struct Slack {
    /// This applies to the rate of each command.
    pub(crate) each: Duration,
    /// This applies to the limit on all commands together.
    pub(crate) all: Duration,
}

/// Counts one client's commands against their rates. The client has one too, to keep to them.
#[derive(Default)]
pub(crate) struct CallMeter {
    all: RateLimiter,
    each: TiVec<CallIndex, RateLimiter>,
}

impl CallMeter {
    /// Counts a call, or names the limit that it passes.
    pub(crate) fn count(
        &mut self,
        call: MeteredCall,
        limits: &SharedLimits,
        now: Duration,
        slack: Slack,
    ) -> Result<(), String> {
        if let Some(per_second) = call.rate {
            if self.each.next_key() <= call.index {
                self.each.resize(usize::from(call.index) + 1, RateLimiter::default());
            }
            let burst = per_second.max(1.0) + per_second * slack.each.as_secs_f64();
            if !self.each[call.index].try_take(1.0, now, Rate { per_second, burst }) {
                return Err(format!("it is over its rate of {per_second} a second"));
            }
        }
        let per_second = f64::from(limits.calls_per_second);
        let burst = per_second * (1.0 + slack.all.as_secs_f64());
        if !self.all.try_take(1.0, now, Rate { per_second, burst }) {
            return Err(format!("it is over the limit of {per_second} calls a second"));
        }
        Ok(())
    }
}
