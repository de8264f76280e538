//! Predicts a number from its values in the base and in an *older* version.
//!
//! Both sides must get the same result, so this uses only whole numbers.

use crate::base::time::Tick;

/// The bits of a [`Reach`] that are its fraction.
const FRACTION: u32 = 8;
/// A step that is projected further than this many times its length is mostly rounding.
const FURTHEST: u64 = 16;

/// The time from the base to the new version, as a multiple of that from the older version to the base.
#[derive(Clone, Copy, Default)]
pub(crate) struct Reach(i64);

impl Reach {
    pub(crate) fn of_versions(older: Tick, base: Tick, new: Tick) -> Self {
        Self::new(new.0.saturating_sub(base.0), base.0.saturating_sub(older.0))
    }

    /// For a slot whose samples have times of their own.
    #[inline]
    pub(super) fn of_samples(older: i64, base: i64, new: i64) -> Self {
        Self::new(new.abs_diff(base), base.abs_diff(older))
    }

    #[inline]
    fn new(ahead: u64, behind: u64) -> Self {
        let reach = ahead.saturating_mul(1 << FRACTION).checked_div(behind).unwrap_or(0);
        Self(reach.min(FURTHEST << FRACTION) as i64)
    }

    /// How far a number is expected to have gone from the `base`.
    #[inline]
    pub(super) fn project(self, older: i64, base: i64) -> i64 {
        const HALF: i64 = 1 << (FRACTION - 1);
        base.wrapping_sub(older).wrapping_mul(self.0).wrapping_add(HALF) >> FRACTION
    }
}
