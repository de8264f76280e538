//! A block's current values, and those of its recent versions.
//!
//! Versions are not stored whole. Before a slot's first change after a version, its old values are
//! appended to a log, so entities that stand still cost nothing beside those that move. A slot's
//! values in some version are its first entry in the log from that version on, or else its current
//! values.

#[cfg(test)]
mod tests;

use smallvec::SmallVec;

use super::sight::SlotSight;
use crate::{
    base::time::Tick,
    wire::{
        block::{
            Blob, BlockValues, ChangedSlot, MAX_SLOTS, Origin, Reach, Shape, SlotValues,
            write_difference,
        },
        slot::SlotLayout,
    },
};

/// A history starts with this depth, which grows in steps as clients prove to lag.
const INITIAL_DEPTH: usize = 6;
const DEPTH_STEP: usize = 2;
pub(super) const MAX_DEPTH: usize = 30;

/// The values of one block over time.
pub(super) struct History {
    current: BlockValues,
    /// What slots held before their first change after each version.
    log: BlockValues,
    /// The versions that are kept, oldest first.
    versions: Vec<Version>,
    /// What has been edited since the latest version.
    edits: Edits,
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
    /// What was edited between the version before and this one.
    edits: Edits,
}

/// The slots whose values were logged after one version.
#[derive(Clone, Copy)]
struct Edits {
    /// A bit for each of them.
    slots: u64,
    /// By slot, its position among those entries of the log.
    positions: [u8; MAX_SLOTS],
}

impl Edits {
    const NONE: Self = Self { slots: 0, positions: [0; MAX_SLOTS] };

    #[inline]
    fn position(&self, slot: usize) -> Option<usize> {
        (self.slots >> slot & 1 == 1).then(|| self.positions[slot].into())
    }
}

/// A version that [`History::find`] has found. It is valid until the next seal or `forget`.
#[derive(Clone, Copy)]
pub(super) struct Base {
    /// Its position among the versions.
    position: usize,
}

impl History {
    pub(super) fn new(shape: Shape) -> Self {
        Self {
            current: BlockValues::new(shape),
            log: BlockValues::new(shape),
            versions: Vec::new(),
            edits: Edits::NONE,
            latest_len: 0,
            depth: INITIAL_DEPTH,
        }
    }

    /// A history that keeps [`MAX_DEPTH`] versions from the start.
    pub(super) fn deepest(shape: Shape) -> Self {
        Self { depth: MAX_DEPTH, ..Self::new(shape) }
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
        current ^ logged ^ i64::from(self.edits.positions[slot]) ^ self.latest().0 as i64
    }

    /// Returns the slot's current numbers and blobs, for the caller to change.
    #[inline]
    pub(super) fn edit(&mut self, slot: usize) -> (&mut [i64], &mut [Blob]) {
        if self.edits.position(slot).is_none()
            && let Some(latest) = self.versions.last()
        {
            self.edits.slots |= 1 << slot;
            self.edits.positions[slot] = (self.log.len() - latest.log_len) as u8;
            self.log.push(self.current.slot(slot));
        }
        self.current.slot_mut(slot)
    }

    /// Makes the current values the version of `tick`.
    pub(super) fn seal(&mut self, tick: Tick) {
        self.versions.push(Version { tick, log_len: self.log.len(), edits: self.edits });
        self.edits.slots = 0;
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
        let position = self.versions.len().checked_sub(age + 1)?;
        (self.versions[position].tick == tick).then_some(Base { position })
    }

    pub(super) fn shape(&self) -> Shape {
        self.current.shape()
    }

    /// The values that a slot has in a version.
    #[inline(always)]
    fn slot_in(&self, version: Base, slot: usize) -> SlotValues<'_> {
        let mut log_start = self.versions[version.position].log_len;
        for later in &self.versions[version.position + 1..] {
            if let Some(position) = later.edits.position(slot) {
                return self.log.slot(log_start + position);
            }
            log_start = later.log_len;
        }
        match self.edits.position(slot) {
            Some(position) => self.log.slot(log_start + position),
            None => self.current.slot(slot),
        }
    }

    /// Writes what is in `sight` of the latest version, as the difference from `base`, or absolutely if
    /// there is none. Numbers are predicted from `older`, which needs a base.
    pub(super) fn write(
        &self,
        base: Option<Base>,
        older: Option<Base>,
        sight: SlotSight,
        out: &mut Vec<u8>,
    ) {
        let latest = Base { position: self.versions.len().saturating_sub(1) };
        // A bit for each slot that may differ from the base.
        let mut candidates = match base {
            Some(base) => {
                let later = self.versions[base.position + 1..].iter();
                sight.visible & later.fold(0, |slots, later| slots | later.edits.slots)
                    | sight.since_base
            }
            None => sight.visible,
        };
        let mut changed = SmallVec::<[_; MAX_SLOTS]>::new();
        while let index = candidates.trailing_zeros() as usize
            && index < self.latest_len
        {
            let bit = 1 << index;
            candidates &= !bit;
            let new = self.slot_in(latest, index);
            let none = SlotValues::default();
            let (origin, old, older) = match base {
                _ if sight.visible & bit == 0 => (Origin::Cleared, none, none),
                _ if sight.since_base & bit != 0 => (Origin::Zero, none, none),
                None => (Origin::Trend, none, none),
                Some(base) => {
                    let old = self.slot_in(base, index);
                    if !new.differs(old) {
                        continue;
                    }
                    match older.map(|older| self.slot_in(older, index)) {
                        None => (Origin::Trend, old, none),
                        Some(older)
                            if sight.since_older & bit == 0
                                && SlotLayout::generation(older) == SlotLayout::generation(new)
                                && SlotLayout::generation(old) == SlotLayout::generation(new) =>
                        {
                            (Origin::Trend, old, older)
                        }
                        Some(_) => (Origin::Base, old, none),
                    }
                }
            };
            changed.push(ChangedSlot { index, origin, new, old, older: older.numbers });
        }
        let tick = |version: Base| self.versions[version.position].tick;
        let reach = older
            .zip(base)
            .map(|(older, base)| Reach::of_versions(tick(older), tick(base), self.latest()));
        write_difference(self.shape(), &changed, reach.unwrap_or_default(), out);
    }
}
