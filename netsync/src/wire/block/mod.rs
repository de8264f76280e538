//! A block is the motion lane's unit: the unreliable fields of one component type for some
//! entities, each of which has a *slot*. A block is written as the difference from an earlier
//! version, its *base*, and can be read without knowing the entities.
//!
//! A slot holds *numbers*, such as the codes of quantized fields, and *blobs*, which are the encoded
//! values of other fields. The format is:
//!
//! 1. The count of the changed slots, a [`column`] of the gaps before them, and one of their [`Origin`]s.
//! 2. For each number, a zero bit if it is unchanged in all those slots. Otherwise a one, a bit that is set
//!    if the differences are from the [`trend`] and not from the base, and a column of them. The numbers of
//!    the [`timing`] have a form of their own.
//! 3. The [`blobs`] that have changed.

mod blobs;
mod column;
mod read;
#[cfg(test)]
mod tests;
mod timing;
mod trend;
mod write;

pub(crate) use self::{
    blobs::Blob,
    read::ColumnSize,
    trend::Reach,
    write::{ChangedSlot, write_difference},
};

/// The most slots of one block. A set of them fits a `u64`.
pub(crate) const MAX_SLOTS: usize = 64;

/// A block's number, which the server never reuses.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct BlockId(pub(crate) u64);

/// How many numbers and blobs each slot of a block holds.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Shape {
    pub(crate) numbers: usize,
    pub(crate) blobs: usize,
    /// Whether the numbers include a sample's timing.
    pub(crate) has_timing: bool,
}

/// The values of one slot. Both lists are empty for a slot that doesn't exist yet, and its numbers
/// then count as zeros.
#[derive(Clone, Copy, Default)]
pub(crate) struct SlotValues<'a> {
    pub(crate) numbers: &'a [i64],
    pub(crate) blobs: &'a [Blob],
}

impl SlotValues<'_> {
    #[inline]
    pub(crate) fn differs(self, other: Self) -> bool {
        // For so few numbers this is quicker than the `memcmp` of comparing the slices.
        self.numbers.iter().ne(other.numbers) || self.blobs != other.blobs
    }
}

/// The values of all the slots in one version of a block, stored one slot after another.
pub(crate) struct BlockValues {
    shape: Shape,
    slots: usize,
    numbers: Vec<i64>,
    blobs: Vec<Blob>,
}

/// How many bits the count of changed slots is expected to need.
const COUNT_K: u32 = 3;

impl BlockValues {
    pub(crate) fn new(shape: Shape) -> Self {
        Self { shape, slots: 0, numbers: Vec::new(), blobs: Vec::new() }
    }

    /// Becomes a copy of `other`, which must have the same shape, and reuses its own memory.
    pub(crate) fn copy_from(&mut self, other: &Self) {
        self.slots = other.slots;
        self.numbers.clone_from(&other.numbers);
        self.blobs.clone_from(&other.blobs);
    }

    /// Adds slots of zeros and empty blobs until there are at least `slots`.
    pub(crate) fn grow_to(&mut self, slots: usize) {
        self.slots = self.slots.max(slots);
        self.numbers.resize(self.slots * self.shape.numbers, 0);
        self.blobs.resize(self.slots * self.shape.blobs, Blob::EMPTY);
    }

    /// The numbers of all slots, one slot after another.
    pub(crate) fn numbers(&self) -> &[i64] {
        &self.numbers
    }

    pub(crate) fn shape(&self) -> Shape {
        self.shape
    }

    /// The count of slots.
    pub(crate) fn len(&self) -> usize {
        self.slots
    }

    pub(crate) fn remove_first(&mut self, slots: usize) {
        self.slots -= slots;
        self.numbers.drain(..slots * self.shape.numbers);
        self.blobs.drain(..slots * self.shape.blobs);
    }

    #[inline]
    pub(crate) fn push(&mut self, slot: SlotValues) {
        self.slots += 1;
        self.numbers.extend_from_slice(slot.numbers);
        if !slot.blobs.is_empty() {
            self.blobs.extend_from_slice(slot.blobs);
        }
    }

    /// Returns no values for a slot that the block doesn't have.
    #[inline(always)]
    pub(crate) fn slot(&self, slot: usize) -> SlotValues<'_> {
        let Shape { numbers, blobs, .. } = self.shape;
        SlotValues {
            numbers: self.numbers.get(slot * numbers..(slot + 1) * numbers).unwrap_or_default(),
            blobs: self.blobs.get(slot * blobs..(slot + 1) * blobs).unwrap_or_default(),
        }
    }

    /// Returns the numbers and the blobs of a slot, which must exist.
    #[inline]
    pub(crate) fn slot_mut(&mut self, slot: usize) -> (&mut [i64], &mut [Blob]) {
        let Shape { numbers, blobs, .. } = self.shape;
        (&mut self.numbers[slot * numbers..][..numbers], &mut self.blobs[slot * blobs..][..blobs])
    }
}

/// What the values of a changed slot count from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    /// The base, and in some columns the trend from the older version, if there is one.
    Trend = 0,
    /// The base alone.
    Base = 1,
    /// Zeros and empty blobs.
    Zero = 2,
    /// The slot becomes empty, and nothing more is written of it.
    Cleared = 3,
}
