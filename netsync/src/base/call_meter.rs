//! Holds a client's commands to their rates.

use std::time::Duration;

use typed_index_collections::TiVec;

use super::{
    index::CallIndex,
    limits::SharedLimits,
    token_bucket::{Rate, RateLimiter},
};

/// What the meter needs to know about a type of command.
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
    /// Counts all commands together.
    all: RateLimiter,
    /// Counts each command that has a rate of its own. The list grows as they are used.
    each: TiVec<CallIndex, RateLimiter>,
}

impl CallMeter {
    /// Counts a call, or returns a phrase that names the limit that it exceeds.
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
            // Even a rate below one a second must let a whole call through.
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::limits::Limits;

    const UNRATED: MeteredCall = MeteredCall { index: CallIndex(0), rate: None };

    fn rated(index: u32, rate: f64) -> MeteredCall {
        MeteredCall { index: CallIndex(index), rate: Some(rate) }
    }

    fn limits() -> SharedLimits {
        Limits::default().with_calls_per_second(50).shared
    }

    /// Makes many calls at the given second, and returns how many were accepted.
    fn burst(meter: &mut CallMeter, call: MeteredCall, second: u64, slack: Slack) -> usize {
        let now = Duration::from_secs(second);
        (0..1000).filter(|_| meter.count(call, &limits(), now, slack).is_ok()).count()
    }

    #[test]
    fn each_command_has_its_own_rate_within_the_limit_on_all() {
        let mut meter = CallMeter::default();
        assert_eq!(burst(&mut meter, rated(3, 10.0), 0, Slack::default()), 10);
        assert_eq!(burst(&mut meter, rated(1, 5.0), 0, Slack::default()), 5);
        // The calls that were refused have not used up the limit on all.
        assert_eq!(burst(&mut meter, UNRATED, 0, Slack::default()), 35);
    }

    #[test]
    fn slack_widens_the_burst_but_not_the_rate() {
        let slack = Slack { each: Duration::from_millis(500), all: Duration::from_secs(2) };
        let mut meter = CallMeter::default();
        assert_eq!(burst(&mut meter, rated(1, 10.0), 0, slack), 15);
        assert_eq!(burst(&mut meter, rated(1, 10.0), 1, slack), 10);
        assert_eq!(burst(&mut CallMeter::default(), UNRATED, 0, slack), 150);
    }

    #[test]
    fn a_slow_rate_lets_single_calls_through() {
        let mut meter = CallMeter::default();
        let accepted = [0, 3, 4].map(|at| burst(&mut meter, rated(0, 0.25), at, Slack::default()));
        assert_eq!(accepted, [1, 0, 1]);
    }

    #[test]
    fn a_refusal_names_its_limit() {
        let refusal = |call| {
            let mut meter = CallMeter::default();
            burst(&mut meter, call, 0, Slack::default());
            meter.count(call, &limits(), Duration::ZERO, Slack::default()).unwrap_err()
        };
        assert_eq!(refusal(rated(0, 2.0)), "it is over its rate of 2 a second");
        assert_eq!(refusal(UNRATED), "it is over the limit of 50 calls a second");
    }
}
