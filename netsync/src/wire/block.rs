//! The motion lane's unit: the unreliable fields of a block of entities, written as differences
//! from an earlier version. It decodes without knowing the entities.

use bytes::Bytes;

use super::{
    Reader, Writer,
    bits::{BitReader, BitWriter, bit_length, unzigzag, zigzag},
};
use crate::base::malformed::Malformed;

pub(crate) const MAX_SLOTS: usize = 64;

type Slots = smallvec::SmallVec<[usize; MAX_SLOTS]>;

/// What one slot holds.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Shape {
    pub(crate) numbers: usize,
    /// Encoded values of fields that are not quantized.
    pub(crate) blobs: usize,
}

/// One slot's. One that doesn't exist yet has none, which counts as zeros.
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

pub(crate) struct BlockValues {
    shape: Shape,
    slots: usize,
    numbers: Vec<i64>,
    blobs: Vec<Bytes>,
}

/// How the differences of one number are written for all changed slots.
const ALL_ZERO: u64 = 0;
const ALL_ALIKE: u64 = 1;
const EACH: u64 = 2;
const TYPICAL_WIDTH: u32 = 6;

impl BlockValues {
    pub(crate) fn new(shape: Shape) -> Self {
        Self { shape, slots: 0, numbers: Vec::new(), blobs: Vec::new() }
    }

    /// As `clone_from`, for a sheet of the same shape.
    pub(crate) fn copy_from(&mut self, other: &Self) {
        self.slots = other.slots;
        self.numbers.clone_from(&other.numbers);
        self.blobs.clone_from(&other.blobs);
    }

    pub(crate) fn grow_to(&mut self, slots: usize) {
        self.slots = self.slots.max(slots);
        self.numbers.resize(self.slots * self.shape.numbers, 0);
        self.blobs.resize(self.slots * self.shape.blobs, Bytes::new());
    }

    /// Those of all slots, one slot after another.
    pub(crate) fn numbers(&self) -> &[i64] {
        &self.numbers
    }

    pub(crate) fn shape(&self) -> Shape {
        self.shape
    }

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

    #[inline]
    pub(crate) fn slot(&self, slot: usize) -> SlotValues<'_> {
        let Shape { numbers, blobs } = self.shape;
        SlotValues {
            numbers: self.numbers.get(slot * numbers..(slot + 1) * numbers).unwrap_or_default(),
            blobs: self.blobs.get(slot * blobs..(slot + 1) * blobs).unwrap_or_default(),
        }
    }

    #[inline]
    pub(crate) fn slot_mut(&mut self, slot: usize) -> (&mut [i64], &mut [Bytes]) {
        let Shape { numbers, blobs } = self.shape;
        (&mut self.numbers[slot * numbers..][..numbers], &mut self.blobs[slot * blobs..][..blobs])
    }

    /// Turns a copy of the base into the version that was written. `measure` is told the bits
    /// that each of a slot's numbers took in all.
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
        let set = if bits.bits(1) == 1 { u64::MAX } else { bits.bits(slots as u32) };
        let changed: Slots = (0..slots).filter(|slot| set >> slot & 1 == 1).collect();
        let (numbers, stride) = (self.numbers.as_mut_slice(), self.shape.numbers);
        for lane in 0..stride {
            let start = bits.position();
            let (alike, k) = match bits.bits(2) {
                ALL_ZERO => continue,
                ALL_ALIKE => (Some(bits.number(TYPICAL_WIDTH)?), 0),
                _ => (None, bits.bits(6) as u32),
            };
            for slot in changed.as_slice() {
                let difference = alike.map_or_else(|| bits.number(k), Ok)?;
                let number = &mut numbers[slot * stride + lane];
                *number = number.wrapping_add(unzigzag(difference));
            }
            measure(lane, bits.position() - start);
        }
        bits.finish(reader)?;
        for slot in changed.into_iter().take(if self.shape.blobs == 0 { 0 } else { slots }) {
            for blob in self.slot_mut(slot).1 {
                if let Some(len) = reader.varint::<usize>()?.checked_sub(1) {
                    *blob = Bytes::copy_from_slice(reader.take(len)?);
                }
            }
        }
        Ok(self)
    }
}

/// `changed` has each slot that differs from the base, in order, with its new and its old values.
pub(crate) fn write_difference(
    shape: Shape,
    slots: usize,
    changed: &[(usize, SlotValues, SlotValues)],
    out: &mut Vec<u8>,
) {
    out.push(slots as u8);
    let mut bits = BitWriter::new(out);
    bits.bits(u64::from(changed.len() == slots), 1);
    if changed.len() < slots {
        bits.bits(changed.iter().fold(0, |set, (slot, ..)| set | 1 << slot), slots as u32);
    }
    let mut differences = [0; MAX_SLOTS];
    let differences = &mut differences[..changed.len()];
    for lane in 0..shape.numbers {
        for (difference, (_, new, old)) in differences.iter_mut().zip(changed) {
            *difference =
                zigzag(new.numbers[lane].wrapping_sub(*old.numbers.get(lane).unwrap_or(&0)));
        }
        write_lane(differences, &mut bits);
    }
    bits.finish();
    for (_, new, old) in changed.iter().filter(|_| shape.blobs > 0) {
        for (at, blob) in new.blobs.iter().enumerate() {
            if old.blobs.get(at) == Some(blob) {
                out.push(0);
            } else {
                out.varint(blob.len() as u64 + 1);
                out.extend_from_slice(blob);
            }
        }
    }
}

fn write_lane(differences: &[u64], bits: &mut BitWriter) {
    let first = differences.first().copied().unwrap_or(0);
    if differences.iter().any(|&difference| difference != first) {
        let total: u32 = differences.iter().map(|&difference| bit_length(difference)).sum();
        let k = (total / differences.len() as u32).min(63);
        bits.bits(EACH, 2);
        bits.bits(k.into(), 6);
        differences.iter().for_each(|&difference| bits.number(difference, k));
    } else if first == 0 {
        bits.bits(ALL_ZERO, 2);
    } else {
        bits.bits(ALL_ALIKE, 2);
        bits.number(first, TYPICAL_WIDTH);
    }
}

/// A block's number, which the server never reuses.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct BlockId(pub(crate) u64);
