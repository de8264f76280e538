//! The versions of a block that one client holds, and the choice among them.

use crate::base::time::Tick;

/// The versions from which an encoding counts. Without a base, it has absolute values.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Versions {
    pub(super) base: Option<Tick>,
    /// The version from which numbers are predicted.
    pub(super) older: Option<Tick>,
}

impl Versions {
    pub(super) fn oldest(self) -> Option<Tick> {
        self.older.or(self.base)
    }
}

/// The versions that were encoded for a client.
#[derive(Clone, Copy, Default)]
pub(super) struct Offered {
    pub(super) newest: Tick,
    /// Bit `n` stands for the version `n` ticks before the newest.
    ages: u64,
}

impl Offered {
    /// The version must not be older than the newest.
    #[inline]
    pub(super) fn add(&mut self, version: Tick) {
        self.ages = with_newer(self.ages, self.newest, version);
        self.newest = version;
    }

    /// A client that could acknowledge other versions of a shared block would learn from its next base
    /// which of them exist. One that is too old to be remembered is never such a base.
    #[inline]
    pub(super) fn may_contain(self, version: Tick) -> bool {
        let age = self.newest.0.checked_sub(version.0);
        age.is_some_and(|age| age >= u64::BITS.into() || self.ages >> age & 1 == 1)
    }
}

/// Has the `ages` that count from `newest` count from a `newer` version, and adds that.
#[inline]
fn with_newer(ages: u64, newest: Tick, newer: Tick) -> u64 {
    ages.unbounded_shl((newer.0 - newest.0).min(u64::BITS.into()) as u32) | 1
}

/// The versions that a client has acknowledged, and has not been led to drop.
#[derive(Clone, Copy)]
pub(super) struct Held {
    /// No earlier version counts. At first, one would give away what the block held before the client
    /// could see it. Later, the client drops all before the oldest that an update has used.
    pub(super) first: Tick,
    /// This is [`Tick::NEVER`] if it holds none.
    pub(super) newest: Tick,
    /// Bit `n` is set if it has acknowledged the version `n` ticks before the newest.
    ages: u64,
}

impl Held {
    pub(super) fn new(first: Tick) -> Self {
        Self { first, newest: Tick::NEVER, ages: 0 }
    }

    #[inline]
    pub(super) fn add(&mut self, version: Tick) {
        if version > self.newest && version >= self.first {
            self.ages = with_newer(self.ages, self.newest, version);
            self.newest = version;
        }
    }

    #[inline]
    fn contains(self, version: Tick) -> bool {
        let age = self.newest.0.wrapping_sub(version.0);
        version >= self.first && age < u64::BITS.into() && self.ages >> age & 1 == 1
    }

    /// The ages of the versions before the newest that count.
    #[inline]
    fn earlier(self) -> u64 {
        let span = self.newest.0.saturating_sub(self.first.0).min((u64::BITS - 1).into());
        self.ages & !1 & u64::MAX >> (u64::from(u64::BITS - 1) - span)
    }

    /// The versions from which `version` is likely to take the fewest bytes.
    pub(super) fn best_for(self, version: Tick) -> Versions {
        if self.ages == 0 || self.newest < self.first {
            return Versions::default();
        }
        // Over a short span, a speed is mostly rounding, and over a long one it is out of date.
        let span = version.0.saturating_sub(self.newest.0).div_ceil(2).min((u64::BITS - 1).into());
        let earlier = self.earlier();
        let age = match earlier >> span << span {
            0 => earlier.checked_ilog2(),
            far_enough => Some(far_enough.trailing_zeros()),
        };
        let older = age.map(|age| Tick(self.newest.0 - u64::from(age)));
        Versions { base: Some(self.newest), older }
    }

    /// Whether an encoding of `version` that was made for another client is nearly as short as this
    /// client's own. A base that is a quarter older costs about half a bit for each number.
    #[inline]
    pub(super) fn can_share(self, version: Tick, from: Versions) -> bool {
        let Some(base) = from.base else { return false };
        let age = |base: Tick| version.0.saturating_sub(base.0);
        self.contains(base)
            && age(base) - age(self.newest) <= age(self.newest) / 4
            && from.older.is_some_and(|older| self.contains(older))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn held(versions: &[u64]) -> Held {
        let mut held = Held::new(Tick(5));
        versions.iter().for_each(|&version| held.add(Tick(version)));
        held
    }

    #[test]
    fn a_recent_version_that_was_not_offered_cant_be_acknowledged() {
        let mut offered = Offered::default();
        for version in [100, 110, 110] {
            offered.add(Tick(version));
        }
        let accepted = [40, 100, 105, 110, 111].map(|version| offered.may_contain(Tick(version)));
        assert_eq!(accepted, [true, true, false, true, false]);
    }

    #[test]
    fn the_older_version_is_half_as_far_back_again_if_one_is_held() {
        let best = |versions| {
            let Versions { base, older } = held(versions).best_for(Tick(106));
            [base, older].map(|version| version.map_or(0, |tick| tick.0))
        };
        assert_eq!(best(&[4]), [0, 0]);
        assert_eq!(best(&[10, 100, 99]), [100, 0]);
        assert_eq!(best(&[95, 96, 98, 99, 100]), [100, 96]);
        assert_eq!(best(&[98, 99, 100]), [100, 98]);
    }

    #[test]
    fn only_a_recent_base_and_an_older_version_that_are_both_held_are_shared() {
        let mut held = held(&[90, 92, 94, 95, 98, 100]);
        held.first = Tick(92);
        let shares = |(base, older)| {
            held.can_share(Tick(108), Versions { base: Some(Tick(base)), older: Some(Tick(older)) })
        };
        let cases = [(98, 92), (98, 90), (98, 93), (99, 94), (95, 92), (101, 94)];
        assert_eq!(cases.map(shares), [true, false, false, false, false, false]);
    }
}
