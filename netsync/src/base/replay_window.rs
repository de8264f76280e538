//! Finds the datagrams that arrive a second time.

const WORD_BITS: u64 = u128::BITS as u64;
/// How many numbers are remembered, counting back from the newest.
const WINDOW: u64 = 2 * WORD_BITS;

/// Remembers the numbers of the recent datagrams, since a transport may repeat one.
#[derive(Default)]
pub(crate) struct ReplayWindow {
    newest: u64,
    /// Bit `n` is set if the number `newest - n` has been seen.
    near: u128,
    /// Bit `n` is set if the number `newest - WORD_BITS - n` has been seen.
    far: u128,
}

impl ReplayWindow {
    /// Records a number. Returns false for a repeat, and for a number that is too old to tell.
    pub(crate) fn insert(&mut self, number: u64) -> bool {
        if number > self.newest {
            self.slide_to(number);
        }
        let age = self.newest - number;
        let word = match age {
            0..WORD_BITS => &mut self.near,
            WORD_BITS..WINDOW => &mut self.far,
            _ => return false,
        };
        let bit = 1 << (age % WORD_BITS);
        let is_new = *word & bit == 0;
        *word |= bit;
        is_new
    }

    /// Shifts the two words as one, for a `newest` that is higher than the present one.
    fn slide_to(&mut self, newest: u64) {
        let shift = newest - self.newest;
        self.newest = newest;
        if shift < WORD_BITS {
            self.far = (self.far << shift) | (self.near >> (WORD_BITS - shift));
            self.near <<= shift;
        } else {
            self.far = if shift < WINDOW { self.near << (shift - WORD_BITS) } else { 0 };
            self.near = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_agrees_with_a_set_of_all_numbers() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut window = ReplayWindow::default();
        let mut seen = BTreeSet::new();
        let mut newest: u64 = 0;
        for _ in 0..20_000 {
            let number = match rng.u8(..40) {
                0 => newest + rng.u64(..300),
                1 => newest + rng.choice([127, 128, 129, 255, 256, 257]).unwrap(),
                2..10 => newest + rng.u64(..5),
                _ => newest.saturating_sub(rng.u64(..300)),
            };
            newest = newest.max(number);
            let expected = seen.insert(number) && newest - number < 256;
            assert_eq!(window.insert(number), expected, "{number} with {newest} the newest");
        }
    }

    #[test]
    fn the_extreme_numbers_are_seen_once() {
        let mut window = ReplayWindow::default();
        let sights = [0, 0, u64::MAX, u64::MAX, u64::MAX - 1, 1].map(|n| window.insert(n));
        assert_eq!(sights, [true, false, true, false, true, false]);
    }
}
