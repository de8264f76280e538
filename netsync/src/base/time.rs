//! The two measures of the server's time that go over the network.

use std::{
    ops::{Add, Sub},
    time::Duration,
};

/// The number of one of the server's ticks. It is too wide to wrap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Tick(pub(crate) u64);

impl Tick {
    /// Comes before every real tick, as those count from 1.
    pub(crate) const NEVER: Self = Self(0);

    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }

    pub(crate) fn previous(self) -> Self {
        Self(self.0 - 1)
    }
}

/// Whole milliseconds: a moment on the server's clock, or the time between two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Millis(pub(crate) u64);

impl Millis {
    pub(crate) const ONE: Self = Self(1);
    /// This is far beyond any uptime, and sums of such times are far from overflowing.
    pub(crate) const MAX: Self = Self(1 << 52);

    pub(crate) fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    pub(crate) fn as_f64(self) -> f64 {
        self.0 as f64
    }
}

impl From<Duration> for Millis {
    fn from(time: Duration) -> Self {
        Self(time.as_millis().min(Self::MAX.0.into()) as u64)
    }
}

impl From<Millis> for Duration {
    fn from(time: Millis) -> Self {
        Self::from_millis(time.0)
    }
}

impl Add for Millis {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl Sub for Millis {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

/// The time by this machine's calendar clock.
pub(crate) fn unix_time() -> Duration {
    web_time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
