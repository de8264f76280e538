//! A block is the motion lane's unit: the unreliable fields of one component type for some
//! entities, each of which has a *slot*. A block is written as the difference from an earlier
//! version, its *base*, and can be read without knowing the entities.
//!
//! A slot holds *numbers*, such as the codes of quantized fields, and *blobs*, which are the encoded
//! values of other fields. A *column* is the same number of every changed slot. The format is:
//!
//! 1. A byte with the count of slots.
//! 2. A bit that is set if all slots have changed, and otherwise a bit for each slot.
//! 3. The differences of each column, as bits.
//! 4. For each blob of each changed slot, a zero if it is unchanged, and otherwise its length plus
//!    one and its bytes.

use bytes::Bytes;

use super::{
    Reader, Writer,
    bits::{BitReader, BitWriter, bit_length, unzigzag, zigzag},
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

// A column begins with one of three forms, in this many bits.
const FORM_BITS: u32 = 2;
/// No slot's number has changed, and nothing follows.
const ALL_ZERO: u64 = 0;
/// Every slot's number has changed by the same difference, which follows once.
const ALL_ALIKE: u64 = 1;
/// A `k` follows, and then each slot's difference, packed with that `k`.
const EACH: u64 = 2;

/// The `k` with which the difference of [`ALL_ALIKE`] is packed.
const ALIKE_K: u32 = 6;
/// The bits that the `k` of [`EACH`] takes.
const K_BITS: u32 = 6;
const MAX_K: u32 = (1 << K_BITS) - 1;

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
        let Shape { numbers, blobs } = self.shape;
        SlotValues {
            numbers: self.numbers.get(slot * numbers..(slot + 1) * numbers).unwrap_or_default(),
            blobs: self.blobs.get(slot * blobs..(slot + 1) * blobs).unwrap_or_default(),
        }
    }

    /// Returns the numbers and the blobs of a slot, which must exist.
    #[inline]
    pub(crate) fn slot_mut(&mut self, slot: usize) -> (&mut [i64], &mut [Bytes]) {
        let Shape { numbers, blobs } = self.shape;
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
        let slots = usize::from(reader.byte()?);
        if slots > MAX_SLOTS {
            return Err(Malformed::new("a block has too many slots"));
        }
        self.grow_to(slots);
        let mut bits = BitReader::new(reader);
        let changed = read_changed_slots(slots, &mut bits);
        for column in 0..self.shape.numbers {
            let start = bits.position();
            let form = bits.bits(FORM_BITS);
            if form != ALL_ZERO {
                self.read_column(column, form, &changed, &mut bits)?;
                measure(column, bits.position() - start);
            }
        }
        bits.finish(reader)?;
        if self.shape.blobs > 0 {
            self.read_blobs(&changed, reader)?;
        }
        Ok(self)
    }

    /// Adds the differences of one column to the numbers of the `changed` slots.
    #[inline]
    fn read_column(
        &mut self,
        column: usize,
        form: u64,
        changed: &[usize],
        bits: &mut BitReader,
    ) -> Result<(), Malformed> {
        let stride = self.shape.numbers;
        let numbers = self.numbers.as_mut_slice();
        let mut add = |slot: usize, difference: u64| {
            let number = &mut numbers[slot * stride + column];
            *number = number.wrapping_add(unzigzag(difference));
        };
        if form == ALL_ALIKE {
            let difference = bits.number(ALIKE_K)?;
            for &slot in changed {
                add(slot, difference);
            }
        } else {
            let k = bits.bits(K_BITS) as u32;
            for &slot in changed {
                add(slot, bits.number(k)?);
            }
        }
        Ok(())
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
fn read_changed_slots(slots: usize, bits: &mut BitReader) -> Slots {
    let all_changed = bits.bits(1) == 1;
    let set = if all_changed { u64::MAX } else { bits.bits(slots as u32) };
    (0..slots).filter(|slot| set >> slot & 1 == 1).collect()
}

/// A slot whose values differ from those in the base.
pub(crate) struct ChangedSlot<'a> {
    pub(crate) index: usize,
    pub(crate) new: SlotValues<'a>,
    pub(crate) old: SlotValues<'a>,
}

/// Writes a version of a block that has `slots` slots, for [`BlockValues::read`].
///
/// `changed` has each slot that differs from the base, in order.
pub(crate) fn write_difference(
    shape: Shape,
    slots: usize,
    changed: &[ChangedSlot],
    out: &mut Vec<u8>,
) {
    out.push(slots as u8);
    let mut bits = BitWriter::new(out);
    let all_changed = changed.len() == slots;
    bits.bits(all_changed.into(), 1);
    if changed.len() < slots {
        let set = changed.iter().fold(0, |set, slot| set | 1 << slot.index);
        bits.bits(set, slots as u32);
    }
    let mut differences = [0; MAX_SLOTS];
    let differences = &mut differences[..changed.len()];
    for column in 0..shape.numbers {
        for (difference, ChangedSlot { new, old, .. }) in differences.iter_mut().zip(changed) {
            let old_number = old.numbers.get(column).copied().unwrap_or(0);
            *difference = zigzag(new.numbers[column].wrapping_sub(old_number));
        }
        write_column(differences, &mut bits);
    }
    bits.finish();
    if shape.blobs > 0 {
        for ChangedSlot { new, old, .. } in changed {
            write_blobs(new.blobs, old.blobs, out);
        }
    }
}

fn write_column(differences: &[u64], bits: &mut BitWriter) {
    let first = differences.first().copied().unwrap_or(0);
    if differences.iter().any(|&difference| difference != first) {
        // The mean length of the differences is a good `k`.
        let total: u32 = differences.iter().map(|&difference| bit_length(difference)).sum();
        let k = (total / differences.len() as u32).min(MAX_K);
        bits.bits(EACH, FORM_BITS);
        bits.bits(k.into(), K_BITS);
        for &difference in differences {
            bits.number(difference, k);
        }
    } else if first == 0 {
        bits.bits(ALL_ZERO, FORM_BITS);
    } else {
        bits.bits(ALL_ALIKE, FORM_BITS);
        bits.number(first, ALIKE_K);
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

    /// A version after `base` that may have more slots, and whose columns take all three forms.
    fn next_version(base: &BlockValues, rng: &mut Rng) -> BlockValues {
        let mut block = copy(base);
        block.grow_to(rng.usize(..=MAX_SLOTS));
        let share = [0.0, 0.3, 1.0][rng.usize(..3)];
        let slots: Slots = (0..block.len()).filter(|_| rng.f64() < share).collect();
        for column in 0..block.shape.numbers {
            let shift = rng.u32(..64);
            let shared_step = [Some(0), Some(rng.i64(..) >> shift), None][rng.usize(..3)];
            for &slot in &slots {
                let (numbers, _) = block.slot_mut(slot);
                let step = shared_step.unwrap_or_else(|| rng.i64(..) >> shift);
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
        write_difference(new.shape, new.len(), &changed, &mut bytes);
        bytes
    }

    #[test]
    fn a_base_and_a_difference_give_the_new_values() {
        for seed in 0..200 {
            let mut rng = Rng::with_seed(seed);
            let mut base =
                BlockValues::new(Shape { numbers: rng.usize(..8), blobs: rng.usize(..3) });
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
        let base = BlockValues::new(Shape { numbers: 3, blobs: 1 });
        let mut new = copy(&base);
        new.push(SlotValues { numbers: &[0, 1, -1], blobs: &[Bytes::from_static(&[9])] });
        new.push(SlotValues { numbers: &[0, 1, 1], blobs: &[Bytes::new()] });
        let bytes = difference(&base, &new);
        assert_eq!(
            bytes,
            [2, 0xa9, 0x60, 0xb0, 0, 2, 9, 1],
            "if the format changed, raise `PROTOCOL`"
        );

        let mut measured = Vec::new();
        base.read(&mut Reader::new(&bytes), |column, bits| measured.push((column, bits))).unwrap();
        assert_eq!(measured, [(1, 9), (2, 13)]);
    }

    #[test]
    fn too_many_slots_are_refused() {
        let read = |slots: usize| {
            BlockValues::new(Shape::default()).read(&mut Reader::new(&[slots as u8, 1]), |_, _| {})
        };
        assert!(read(MAX_SLOTS).is_ok());
        assert!(read(MAX_SLOTS + 1).is_err());
    }
}
