//! A block is the motion lane's unit: the unreliable fields of one component type for some
//! entities, each of which has a *slot*. A block is written as the difference from an earlier
//! version, its *base*, and can be read without knowing the entities.
//!
//! A slot holds *numbers*, such as the codes of quantized fields, and *blobs*, which are the encoded
//! values of other fields. The format is:
//!
//! 1. The count of the changed slots, and a [`column`] of the gaps before them.
//! 2. The differences of each number, as a column. Those of the [`timing`] have a form of their own.
//! 3. Zero bits up to a whole byte.
//! 4. For each blob of each changed slot, a zero if it is unchanged, and otherwise its length plus
//!    one and its bytes.

mod column;
mod timing;

use bytes::Bytes;

use super::{
    Reader, Writer,
    bits::{BitReader, BitWriter, unzigzag, zigzag},
};
use crate::base::malformed::Malformed;

/// The most slots of one block. A set of them fits a `u64`.
pub(crate) const MAX_SLOTS: usize = 64;

/// The indices of some slots, in ascending order.
type Slots = smallvec::SmallVec<[usize; MAX_SLOTS]>;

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
    pub(crate) blobs: &'a [Bytes],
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
    blobs: Vec<Bytes>,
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
        self.blobs.resize(self.slots * self.shape.blobs, Bytes::new());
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
    #[inline]
    pub(crate) fn slot(&self, slot: usize) -> SlotValues<'_> {
        let Shape { numbers, blobs, .. } = self.shape;
        SlotValues {
            numbers: self.numbers.get(slot * numbers..(slot + 1) * numbers).unwrap_or_default(),
            blobs: self.blobs.get(slot * blobs..(slot + 1) * blobs).unwrap_or_default(),
        }
    }

    /// Returns the numbers and the blobs of a slot, which must exist.
    #[inline]
    pub(crate) fn slot_mut(&mut self, slot: usize) -> (&mut [i64], &mut [Bytes]) {
        let Shape { numbers, blobs, .. } = self.shape;
        (&mut self.numbers[slot * numbers..][..numbers], &mut self.blobs[slot * blobs..][..blobs])
    }

    /// Turns a copy of the base into the version that was written.
    ///
    /// `measure` is called with the index of each column that has changed, and the bits it took.
    pub(crate) fn read(
        mut self,
        reader: &mut Reader,
        mut measure: impl FnMut(usize, usize),
    ) -> Result<Self, Malformed> {
        let mut bits = BitReader::new(reader);
        let changed = read_changed_slots(&mut bits)?;
        self.grow_to(changed.last().map_or(0, |last| last + 1));
        let stride = self.shape.numbers;
        for number in 0..stride {
            let start = bits.position();
            let numbers = self.numbers.as_mut_slice();
            if self.shape.has_timing && number == timing::TIME {
                timing::read(numbers, stride, &changed, &mut bits)?;
            } else if !(self.shape.has_timing && number == timing::STILL_UNTIL) {
                let has_changed = column::read(&changed, &mut bits, |slot, difference| {
                    let value = &mut numbers[slot * stride + number];
                    *value = value.wrapping_add(unzigzag(difference));
                })?;
                if has_changed {
                    measure(number, bits.position() - start);
                }
            }
        }
        bits.finish(reader)?;
        if self.shape.blobs > 0 {
            self.read_blobs(&changed, reader)?;
        }
        Ok(self)
    }

    fn read_blobs(&mut self, changed: &[usize], reader: &mut Reader) -> Result<(), Malformed> {
        for &slot in changed {
            let (_, blobs) = self.slot_mut(slot);
            for blob in blobs {
                if let Some(len) = reader.varint::<usize>()?.checked_sub(1) {
                    *blob = Bytes::copy_from_slice(reader.take(len)?);
                }
            }
        }
        Ok(())
    }
}

#[inline]
fn read_changed_slots(bits: &mut BitReader) -> Result<Slots, Malformed> {
    const TOO_MANY: Malformed = Malformed::new("a block has too many slots");
    let count = bits.number(COUNT_K)?;
    if count > MAX_SLOTS as u64 {
        return Err(TOO_MANY);
    }
    let positions: Slots = (0..count as usize).collect();
    let mut gaps = [0; MAX_SLOTS];
    if !column::read(&positions, bits, |at, gap| gaps[at] = gap.min(MAX_SLOTS as u64) as usize)? {
        return Ok(positions);
    }
    let mut skipped = 0;
    let slots = positions.iter().map(|&at| {
        skipped += gaps[at];
        at + skipped
    });
    let slots: Slots = slots.collect();
    if slots.last().is_some_and(|&last| last >= MAX_SLOTS) { Err(TOO_MANY) } else { Ok(slots) }
}

/// A slot whose values differ from those in the base.
pub(crate) struct ChangedSlot<'a> {
    pub(crate) index: usize,
    pub(crate) new: SlotValues<'a>,
    pub(crate) old: SlotValues<'a>,
}

impl ChangedSlot<'_> {
    #[inline]
    fn old_number(&self, number: usize) -> i64 {
        self.old.numbers.get(number).copied().unwrap_or(0)
    }

    #[inline]
    fn difference(&self, number: usize) -> u64 {
        zigzag(self.new.numbers[number].wrapping_sub(self.old_number(number)))
    }
}

/// Writes a version of a block, for [`BlockValues::read`].
///
/// `changed` has each slot that differs from the base, in order.
pub(crate) fn write_difference(shape: Shape, changed: &[ChangedSlot], out: &mut Vec<u8>) {
    let mut bits = BitWriter::new(out);
    let mut values = [0; MAX_SLOTS];
    let values = &mut values[..changed.len()];
    let mut next = 0;
    for (gap, slot) in values.iter_mut().zip(changed) {
        *gap = (slot.index - std::mem::replace(&mut next, slot.index + 1)) as u64;
    }
    bits.number(changed.len() as u64, COUNT_K);
    column::write(values, &mut bits);

    for number in 0..shape.numbers {
        if shape.has_timing && number == timing::TIME {
            timing::write(changed, values, &mut bits);
        } else if !(shape.has_timing && number == timing::STILL_UNTIL) {
            for (difference, slot) in values.iter_mut().zip(changed) {
                *difference = slot.difference(number);
            }
            column::write(values, &mut bits);
        }
    }
    bits.finish();
    if shape.blobs > 0 {
        for ChangedSlot { new, old, .. } in changed {
            write_blobs(new.blobs, old.blobs, out);
        }
    }
}

fn write_blobs(new: &[Bytes], old: &[Bytes], out: &mut Vec<u8>) {
    for (index, blob) in new.iter().enumerate() {
        if old.get(index) == Some(blob) {
            out.push(0);
        } else {
            out.varint(blob.len() as u64 + 1);
            out.extend_from_slice(blob);
        }
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn copy(block: &BlockValues) -> BlockValues {
        let mut copy = BlockValues::new(block.shape);
        copy.copy_from(block);
        copy
    }

    /// A version after `base` that may have more slots, and whose columns take all forms.
    fn next_version(base: &BlockValues, rng: &mut Rng) -> BlockValues {
        let mut block = copy(base);
        block.grow_to(rng.usize(..=MAX_SLOTS));
        let share = [0.0, 0.3, 1.0][rng.usize(..3)];
        let slots: Slots = (0..block.len()).filter(|_| rng.f64() < share).collect();
        for column in 0..block.shape.numbers {
            let (shift, density) = (rng.u32(..64), rng.u8(..4));
            let shared_step = [Some(0), Some(rng.i64(..) >> shift), None][rng.usize(..3)];
            for &slot in &slots {
                let (numbers, _) = block.slot_mut(slot);
                let step = shared_step
                    .unwrap_or_else(|| (rng.i64(..) >> shift) * i64::from(rng.u8(..4) <= density));
                numbers[column] = numbers[column].wrapping_add(step);
            }
        }
        for slot in slots {
            let (_, blobs) = block.slot_mut(slot);
            for blob in blobs {
                if rng.bool() {
                    *blob = vec![rng.u8(..); [0, 1, 127][rng.usize(..3)]].into();
                }
            }
        }
        block
    }

    fn difference(base: &BlockValues, new: &BlockValues) -> Vec<u8> {
        let changed: Vec<_> = (0..new.len())
            .map(|index| ChangedSlot { index, new: new.slot(index), old: base.slot(index) })
            .filter(|ChangedSlot { new, old, .. }| new.differs(*old))
            .collect();
        let mut bytes = Vec::new();
        write_difference(new.shape, &changed, &mut bytes);
        bytes
    }

    #[test]
    fn a_base_and_a_difference_give_the_new_values() {
        for seed in 0..200 {
            let mut rng = Rng::with_seed(seed);
            let mut base = BlockValues::new(Shape {
                numbers: rng.usize(3..8),
                blobs: rng.usize(..3),
                has_timing: rng.bool(),
            });
            for _ in 0..5 {
                let new = next_version(&base, &mut rng);
                let bytes = difference(&base, &new);
                let mut reader = Reader::new(&bytes);
                let read = copy(&base).read(&mut reader, |_, _| {}).unwrap();
                assert!(reader.is_empty(), "seed {seed}");
                assert_eq!(read.len(), new.len(), "seed {seed}");
                assert_eq!(read.numbers, new.numbers, "seed {seed}");
                assert_eq!(read.blobs, new.blobs, "seed {seed}");

                let truncated = &bytes[..rng.usize(..bytes.len())];
                assert!(base.read(&mut Reader::new(truncated), |_, _| {}).is_err(), "seed {seed}");
                base = new;
            }
        }
    }

    #[test]
    fn each_form_of_a_column_has_its_bits() {
        let base = BlockValues::new(Shape { numbers: 3, blobs: 1, has_timing: false });
        let mut new = copy(&base);
        new.push(SlotValues { numbers: &[0, 1, -1], blobs: &[Bytes::from_static(&[9])] });
        new.push(SlotValues { numbers: &[0, 1, 1], blobs: &[Bytes::new()] });
        let bytes = difference(&base, &new);
        assert_eq!(bytes, [0x45, 0xc6, 0x5b, 2, 9, 1], "if the format changed, raise `PROTOCOL`");

        let mut measured = Vec::new();
        base.read(&mut Reader::new(&bytes), |column, bits| measured.push((column, bits))).unwrap();
        assert_eq!(measured, [(1, 8), (2, 10)]);
    }

    #[test]
    fn too_many_slots_are_refused() {
        let read = |count: usize, gap| {
            let mut bytes = Vec::new();
            let mut bits = BitWriter::new(&mut bytes);
            bits.number(count as u64, COUNT_K);
            column::write(&vec![gap; count], &mut bits);
            bits.finish();
            BlockValues::new(Shape::default()).read(&mut Reader::new(&bytes), |_, _| {})
        };
        assert!(read(MAX_SLOTS, 0).is_ok() && read(MAX_SLOTS / 2, 1).is_ok());
        assert!(read(MAX_SLOTS + 1, 0).is_err() && read(MAX_SLOTS / 2 + 1, 1).is_err());
        assert!(read(2, u64::MAX).is_err());
    }
}
