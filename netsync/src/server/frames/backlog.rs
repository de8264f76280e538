//! Tells a client that falls behind from one that is working off a burst.
use std::time::Duration;

use super::overload::RecentChanges;

/// A backlog is compared with its earlier size this often, or once a timeout if that is longer.
const MIN_WINDOW: Duration = Duration::from_secs(1);
/// A client is behind once its backlog has failed to shrink in this many windows in a row.
const MAX_FAILURES: u32 = 2;

/// The course of a backlog that is too large.
pub(super) struct LongBacklog {
    /// Beyond this size the client is behind, even if the backlog shrinks between its bursts.
    ceiling: usize,
    /// Its size when the present window began, and how long ago that was.
    bytes: usize,
    age: Duration,
    failures: u32,
    /// What has been added to it.
    pub(super) changes: RecentChanges,
}

impl LongBacklog {
    /// A backlog of `bytes`, which is more than the `threshold` for a long one.
    pub(super) fn new(bytes: usize, threshold: usize) -> Self {
        let ceiling = bytes.saturating_add(threshold.saturating_mul(2));
        Self { ceiling, bytes, age: Duration::ZERO, failures: 0, changes: RecentChanges::default() }
    }

    /// Notes its size after a tick that took `elapsed`, and returns whether the client is behind.
    pub(super) fn update(&mut self, bytes: usize, elapsed: Duration, timeout: Duration) -> bool {
        self.age += elapsed;
        if bytes > self.ceiling {
            return true;
        }
        if self.age < MIN_WINDOW.max(timeout) {
            return false;
        }
        self.failures = if bytes < self.bytes { 0 } else { self.failures + 1 };
        self.bytes = bytes;
        self.age = Duration::ZERO;
        self.failures >= MAX_FAILURES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After how many seconds a client is behind, if its backlog changes by these steps in turn.
    fn seconds_until_behind(steps: &[isize]) -> Option<usize> {
        let mut bytes = 1000_usize;
        let mut backlog = LongBacklog::new(bytes, 100);
        let second = Duration::from_secs(1);
        let mut steps = steps.iter().cycle().take(100);
        let position = steps.position(|&step| {
            bytes = bytes.saturating_add_signed(step);
            backlog.update(bytes, second, Duration::ZERO)
        });
        position.map(|position| position + 1)
    }

    #[test]
    fn a_client_is_behind_if_its_backlog_grows_steadily_or_in_bursts() {
        assert_eq!(seconds_until_behind(&[-5]), None);
        assert_eq!(seconds_until_behind(&[20, -15, -15]), None);
        assert_eq!(seconds_until_behind(&[0]), Some(2));
        assert_eq!(seconds_until_behind(&[100, -20, -20]), Some(7));
    }
}
