//! Tells a client that falls behind from one that is working off a burst.
use std::time::Duration;

use super::overload::RecentChanges;

/// A backlog is compared with its earlier size this often, or once a timeout if that is longer.
const MIN_WINDOW: Duration = Duration::from_secs(1);
/// A client is behind once its backlog has failed to shrink in this many windows in a row.
const MAX_FAILURES: u32 = 2;

/// The course of a backlog that is too large.
pub(super) struct LongBacklog {
    /// Its size when the present window began, and how long ago that was.
    bytes: usize,
    age: Duration,
    failures: u32,
    /// What has been added to it since it last shrank.
    pub(super) changes: RecentChanges,
}

impl LongBacklog {
    pub(super) fn new(bytes: usize) -> Self {
        Self { bytes, age: Duration::ZERO, failures: 0, changes: RecentChanges::default() }
    }

    /// Notes its size after a tick that took `elapsed`, and returns whether the client is behind.
    pub(super) fn update(&mut self, bytes: usize, elapsed: Duration, timeout: Duration) -> bool {
        self.age += elapsed;
        if self.age < MIN_WINDOW.max(timeout) {
            return false;
        }
        if bytes < self.bytes {
            *self = Self::new(bytes);
        } else {
            self.bytes = bytes;
            self.age = Duration::ZERO;
            self.failures += 1;
        }
        self.failures >= MAX_FAILURES
    }
}
