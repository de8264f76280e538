//! Finds the datagrams that arrive a second time.

/// Remembers the numbers of the recent datagrams, since a transport may repeat one.
#[derive(Default)]
pub(crate) struct ReplayWindow {
    newest: u64,
    /// Bit `n` of word `w` stands for `newest - 128 * w - n`.
    seen: [u128; 2],
}

impl ReplayWindow {
    /// False for a repeat, and for a datagram too old to tell.
    pub(crate) fn first_sight(&mut self, number: u64) -> bool {
        let [near, far] = self.seen;
        self.seen = match number.saturating_sub(self.newest) {
            0 => self.seen,
            ahead @ 1..128 => [near << ahead, far << ahead | near >> (128 - ahead)],
            ahead @ 128..256 => [0, near << (ahead - 128)],
            _ => [0; 2],
        };
        self.newest = self.newest.max(number);
        let age = self.newest - number;
        let Some(word) = usize::try_from(age / 128).ok().and_then(|at| self.seen.get_mut(at))
        else {
            return false;
        };
        let bit = 1 << (age % 128);
        std::mem::replace(word, *word | bit) & bit == 0
    }
}
