//! The unit of time in which interpolation works.

use std::{
    cmp::Ordering,
    ops::{Add, AddAssign, Div, Mul, Sub},
    time::Duration,
};

use crate::base::time::Millis;

const MILLIS_PER_SECOND: f64 = 1000.0;

/// Fractional milliseconds: a moment on the server's clock, or the time between two.
///
/// Unlike [`Millis`] it can fall between two samples, and it can be negative, as the shown time is
/// just after a server has started.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub(crate) struct FloatMillis(pub(super) f64);

impl FloatMillis {
    pub(super) const ZERO: Self = Self(0.0);
    /// Comes before every real moment.
    pub(super) const MIN: Self = Self(f64::MIN);
    /// Comes after every real moment.
    pub(super) const MAX: Self = Self(f64::MAX);

    pub(super) fn from_secs(seconds: f64) -> Self {
        Self(seconds * MILLIS_PER_SECOND)
    }

    pub(super) fn as_secs(self) -> f64 {
        self.0 / MILLIS_PER_SECOND
    }

    /// Returns zero for a time that a `Duration` can't hold, such as a negative one.
    pub(crate) fn to_duration(self) -> Duration {
        Duration::try_from_secs_f64(self.as_secs()).unwrap_or_default()
    }

    /// Drops the fraction.
    pub(crate) fn to_millis(self) -> Millis {
        Millis(self.0 as u64)
    }

    pub(super) fn min(self, other: Self) -> Self {
        Self(self.0.min(other.0))
    }

    pub(super) fn max(self, other: Self) -> Self {
        Self(self.0.max(other.0))
    }

    pub(super) fn clamp(self, min: Self, max: Self) -> Self {
        Self(self.0.clamp(min.0, max.0))
    }

    pub(super) fn total_cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0)
    }

    /// How far this moment lies on the way from `start`, which is 0, to `end`, which is 1.
    pub(super) fn fraction_between(self, start: Self, end: Self) -> f64 {
        (self.0 - start.0) / (end.0 - start.0)
    }
}

impl From<Millis> for FloatMillis {
    fn from(time: Millis) -> Self {
        Self(time.as_f64())
    }
}

impl From<Duration> for FloatMillis {
    fn from(time: Duration) -> Self {
        Self::from_secs(time.as_secs_f64())
    }
}

impl Add for FloatMillis {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl AddAssign for FloatMillis {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl Sub for FloatMillis {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl Mul<f64> for FloatMillis {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self(self.0 * factor)
    }
}

impl Div<f64> for FloatMillis {
    type Output = Self;

    fn div(self, divisor: f64) -> Self {
        Self(self.0 / divisor)
    }
}
