//! The times in which nothing was heard from a client.
//!
//! What an owner did during one arrives all at once, so its speed check has to allow for it.

use std::{collections::VecDeque, time::Duration};

use crate::base::pace::HEARTBEAT_INTERVAL;

/// A gap between datagrams is a silence if it is longer than this.
const SHORTEST: Duration = HEARTBEAT_INTERVAL.saturating_mul(2);
/// A silence counts for this long after its end. That is time enough for the writes to follow.
const COUNTS_FOR: Duration = Duration::from_secs(3);

struct Silence {
    length: Duration,
    ended_at: Duration,
}

#[derive(Default)]
pub(super) struct Silences {
    heard_at: Option<Duration>,
    /// Oldest first.
    recent: VecDeque<Silence>,
}

impl Silences {
    /// Nobody has listened before `watched_since`, so that time is no silence.
    pub(super) fn note_heard(&mut self, now: Duration, watched_since: Duration) {
        let length = now - self.heard_at.replace(now).unwrap_or(now).max(watched_since);
        if length > SHORTEST {
            self.recent.push_back(Silence { length, ended_at: now });
        }
        while self.recent.pop_front_if(|silence| now - silence.ended_at > COUNTS_FOR).is_some() {}
    }

    /// The length of the silences that still count.
    pub(super) fn total(&self) -> Duration {
        self.recent.iter().map(|silence| silence.length).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_long_gaps_count_and_only_for_a_while() {
        let mut silences = Silences::default();
        let mut total_after = |times: &mut dyn Iterator<Item = u64>| {
            for millis in times {
                silences.note_heard(Duration::from_millis(millis), Duration::ZERO);
            }
            silences.total().as_millis()
        };
        assert_eq!(total_after(&mut (1000..=2000).step_by(200)), 0);
        assert_eq!(total_after(&mut [4000, 4100, 4400].into_iter()), 2300);
        assert_eq!(total_after(&mut (4500..=7100).step_by(100)), 300);
        assert_eq!(total_after(&mut (7200..=7500).step_by(100)), 0);
    }
}
