//! A block's current values, and those of its recent versions.
//!
//! Versions are not stored whole. Before a slot's first change after a version, its old values are
//! appended to a log, so entities that stand still cost nothing beside those that move. A slot's
//! values in some version are its first entry in the log from that version on, or else its current
//! values.

#[cfg(test)]
mod tests;

use std::ops::Range;

use bytes::Bytes;
use smallvec::SmallVec;

use crate::{
    base::time::Tick,
    wire::block::{BlockValues, ChangedSlot, MAX_SLOTS, Shape, SlotValues, write_difference},
};

/// A history starts with this depth, which grows in steps as clients prove to lag.
const INITIAL_DEPTH: usize = 6;
const DEPTH_STEP: usize = 2;
const MAX_DEPTH: usize = 30;

/// The values of one block over time.
pub(super) struct History {
    current: BlockValues,
    /// What slots held before their first change after each version.
    log: BlockValues,
    /// The slot that each entry of `log` belongs to.
    logged_slots: Vec<u8>,
    /// The versions that are kept, oldest first.
    versions: Vec<Version>,
    /// A bit for each slot that has been edited since the latest version.
    edited: u64,
    /// How many slots the latest version has.
    latest_len: usize,
    /// At least this many versions are kept. A client whose base is gone gets absolute values.
    depth: usize,
}

#[derive(Clone, Copy)]
struct Version {
    tick: Tick,
    /// How long the log was when the version was sealed.
    log_len: usize,
}

/// A version that [`History::find`] has found. It is valid until the next seal or `forget`.
#[derive(Clone, Copy)]
pub(super) struct Base {
    /// Where the log goes on from that version.
    log_start: usize,
}

/// The first entry of each slot in some part of the log.
struct FirstEntries {
    /// A bit for each slot that has an entry.
    slots: u64,
    /// By slot, the position of that entry in the log.
    positions: [u16; MAX_SLOTS],
}

impl History {
    pub(super) fn new(shape: Shape) -> Self {
        Self {
            current: BlockValues::new(shape),
            log: BlockValues::new(shape),
            logged_slots: Vec::new(),
            versions: Vec::new(),
            edited: 0,
            latest_len: 0,
            depth: INITIAL_DEPTH,
        }
    }

    pub(super) fn grow_to(&mut self, slots: usize) {
        self.current.grow_to(slots);
    }

    /// Reads a little of all that an edit of the slot will touch, to bring it into the cache. The
    /// result means nothing, and only keeps the reads from being optimized away.
    #[inline]
    pub(super) fn touch(&self, slot: usize) -> i64 {
        let current = self.current.slot(slot).numbers.first().unwrap_or(&0);
        let logged = self.log.numbers().last().unwrap_or(&0);
        let logged_slot = self.logged_slots.last().unwrap_or(&0);
        current ^ logged ^ i64::from(*logged_slot) ^ self.latest().0 as i64
    }

    #[inline]
    fn is_edited(&self, slot: usize) -> bool {
        self.edited >> slot & 1 == 1
    }

    /// Returns the slot's current numbers and blobs, for the caller to change.
    #[inline]
    pub(super) fn edit(&mut self, slot: usize) -> (&mut [i64], &mut [Bytes]) {
        if !self.is_edited(slot) && !self.versions.is_empty() {
            self.edited |= 1 << slot;
            self.logged_slots.push(slot as u8);
            self.log.push(self.current.slot(slot));
        }
        self.current.slot_mut(slot)
    }

    /// Makes the current values the version of `tick`.
    pub(super) fn seal(&mut self, tick: Tick) {
        self.versions.push(Version { tick, log_len: self.log.len() });
        self.edited = 0;
        self.latest_len = self.current.len();
        // Dropping versions moves the whole log, so it is done for many at once.
        if self.versions.len() >= 2 * self.depth {
            self.drop_oldest(self.depth);
        }
    }

    fn drop_oldest(&mut self, versions: usize) {
        self.versions.drain(..versions);
        let unused = self.versions[0].log_len;
        for version in &mut self.versions {
            version.log_len -= unused;
        }
        self.logged_slots.drain(..unused);
        self.log.remove_first(unused);
    }

    /// Drops all but the current values, for a block that nobody watches.
    pub(super) fn forget(&mut self) {
        if !self.versions.is_empty() {
            let mut emptied = Self::new(self.current.shape());
            std::mem::swap(&mut emptied.current, &mut self.current);
            *self = emptied;
        }
    }

    /// The tick of the latest version, or [`Tick::NEVER`] if there is none.
    pub(super) fn latest(&self) -> Tick {
        self.versions.last().map_or(Tick::NEVER, |version| version.tick)
    }

    /// Finds the version of `tick`, if it is still kept. If that version is at the limit of the
    /// depth or beyond it, a client lags, and so the depth grows.
    pub(super) fn find(&mut self, tick: Tick) -> Option<Base> {
        let age = self.versions.iter().rev().take_while(|version| version.tick > tick).count();
        if tick != Tick::NEVER && age + 1 >= self.depth {
            self.depth = (self.depth + DEPTH_STEP).min(MAX_DEPTH);
        }
        let version = self.versions.iter().nth_back(age)?;
        (version.tick == tick).then_some(Base { log_start: version.log_len })
    }

    fn first_entries(&self, part: Range<usize>) -> FirstEntries {
        let mut first = FirstEntries { slots: 0, positions: [0; MAX_SLOTS] };
        for position in part.rev() {
            // The remainder changes no value, and spares the bounds check below.
            let slot = usize::from(self.logged_slots[position]) % MAX_SLOTS;
            first.slots |= 1 << slot;
            first.positions[slot] = position as u16;
        }
        first
    }

    /// Writes the latest version as the difference from `base`, or absolutely if there is none.
    pub(super) fn write(&self, base: Option<Base>, out: &mut Vec<u8>) {
        let sealed_len = self.versions.last().map_or(0, |version| version.log_len);
        let base_start = base.map_or(sealed_len, |base| base.log_start);
        let since_latest = self.first_entries(sealed_len..self.log.len());
        let since_base = self.first_entries(base_start..sealed_len);

        // A bit for each slot that may differ from the base.
        let mut candidates = if base.is_some() { since_base.slots } else { u64::MAX };
        let mut changed = SmallVec::<[_; MAX_SLOTS]>::new();
        while let slot = candidates.trailing_zeros() as usize
            && slot < self.latest_len
        {
            // This clears the lowest bit that is set.
            candidates &= candidates - 1;
            let new = if self.is_edited(slot) {
                self.log.slot(since_latest.positions[slot].into())
            } else {
                self.current.slot(slot)
            };
            let old = match base {
                Some(_) => self.log.slot(since_base.positions[slot].into()),
                None => SlotValues::default(),
            };
            if new.differs(old) {
                changed.push(ChangedSlot { index: slot, new, old });
            }
        }
        write_difference(self.current.shape(), &changed, out);
    }
}
