//! A block's values now, and in its recent versions. It logs only the slots that change, so
//! entities that stand still cost nothing beside those that move.

use bytes::Bytes;
use smallvec::SmallVec;

use crate::{
    base::time::Tick,
    wire::block::{BlockValues, MAX_SLOTS, Shape, write_difference},
};

/// How many versions are kept at least: to begin with, and once clients have proved to lag. One
/// whose base is gone gets absolute values.
const DEPTH: std::ops::Range<usize> = 6..30;

pub(crate) struct History {
    now: BlockValues,
    /// What slots held before their first change after a version, and which slots these are.
    log: BlockValues,
    logged: Vec<u8>,
    /// The tick of each, and how long the log was then.
    versions: Vec<(Tick, usize)>,
    /// A bit for each slot that has changed since the latest version, which had this many.
    pending: u64,
    latest_len: usize,
    depth: usize,
}

impl History {
    pub(crate) fn new(shape: Shape) -> Self {
        let (now, log) = (BlockValues::new(shape), BlockValues::new(shape));
        Self {
            now,
            log,
            logged: Vec::new(),
            versions: Vec::new(),
            pending: 0,
            latest_len: 0,
            depth: DEPTH.start,
        }
    }

    pub(crate) fn grow_to(&mut self, slots: usize) {
        self.now.grow_to(slots);
    }

    /// Reads a little of all that an edit of the slot will touch.
    #[inline]
    pub(crate) fn peek(&self, slot: usize) -> i64 {
        let [now, log] = [self.now.slot(slot).numbers.first(), self.log.numbers().last()];
        let rest = self.logged.last().map_or(0, |&slot| slot.into()) ^ self.latest().0;
        now.unwrap_or(&0) ^ log.unwrap_or(&0) ^ rest as i64
    }

    #[inline]
    pub(crate) fn edit(&mut self, slot: usize) -> (&mut [i64], &mut [Bytes]) {
        if self.pending >> slot & 1 == 0 && !self.versions.is_empty() {
            self.pending |= 1 << slot;
            self.logged.push(slot as u8);
            self.log.push(self.now.slot(slot));
        }
        self.now.slot_mut(slot)
    }

    pub(crate) fn seal(&mut self, tick: Tick) {
        self.versions.push((tick, self.log.len()));
        (self.pending, self.latest_len) = (0, self.now.len());
        if self.versions.len() >= 2 * self.depth {
            self.versions.drain(..self.depth);
            let start = self.versions[0].1;
            self.versions.iter_mut().for_each(|(_, end)| *end -= start);
            self.logged.drain(..start);
            self.log.remove_first(start);
        }
    }

    /// For a block that nobody watches.
    pub(crate) fn forget(&mut self) {
        if !self.versions.is_empty() {
            let shape = self.now.shape();
            *self = Self {
                now: std::mem::replace(&mut self.now, BlockValues::new(shape)),
                ..Self::new(shape)
            };
        }
    }

    pub(crate) fn latest(&self) -> Tick {
        self.versions.last().map_or(Tick::NEVER, |&(tick, _)| tick)
    }

    /// Where the log goes on from a version, if that is still known.
    pub(crate) fn find(&mut self, tick: Tick) -> Option<usize> {
        let age = self.versions.iter().rev().take_while(|&&(made, _)| made > tick).count();
        if tick != Tick::NEVER && age + 1 >= self.depth {
            self.depth = (self.depth + 2).min(DEPTH.end);
        }
        self.versions.iter().nth_back(age).filter(|&&(made, _)| made == tick).map(|&(_, end)| end)
    }

    /// For each slot, its first entry in this part of the log; and a bit for each that has one.
    fn first_entries(&self, part: std::ops::Range<usize>) -> ([u16; MAX_SLOTS], u64) {
        let (mut entries, mut slots) = ([0; MAX_SLOTS], 0);
        for at in part.rev() {
            let slot = usize::from(self.logged[at]) % MAX_SLOTS;
            (entries[slot], slots) = (at as u16, slots | 1 << slot);
        }
        (entries, slots)
    }

    /// Writes the latest version against the one that `find` found, or absolutely.
    pub(crate) fn write(&self, base: Option<usize>, out: &mut Vec<u8>) {
        let end = self.versions.last().map_or(0, |&(_, end)| end);
        let (since, (before, slots)) = (
            self.first_entries(end..self.log.len()).0,
            self.first_entries(base.unwrap_or(end)..end),
        );
        let (mut slots, mut changed) =
            (base.map_or(u64::MAX, |_| slots), SmallVec::<[_; MAX_SLOTS]>::new());
        while let slot = slots.trailing_zeros() as usize
            && slot < self.latest_len
        {
            slots &= slots - 1;
            let new = match self.pending >> slot & 1 {
                0 => self.now.slot(slot),
                _ => self.log.slot(since[slot].into()),
            };
            let old = base.map(|_| self.log.slot(before[slot].into())).unwrap_or_default();
            if new.differs(old) {
                changed.push((slot, new, old));
            }
        }
        write_difference(self.now.shape(), self.latest_len, &changed, out);
    }
}
