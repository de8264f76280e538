//! A *blob* is the encoded value of a field that is not quantized.
//!
//! The blobs of a block's changed slots are counted through, one slot after another. The bits of the block
//! end with how many of them have changed, a column of the gaps before those, and a column of their lengths.
//! Their bytes follow.

use std::{ops::Deref, sync::Arc};

use smallvec::SmallVec;

use super::{BlockValues, COUNT_K, column, write::ChangedSlot};
use crate::{
    base::malformed::Malformed,
    wire::{
        Reader,
        bits::{BitReader, BitWriter},
    },
};

/// The most bytes that a blob holds without an allocation.
const SHORT: usize = 22;

/// Every version of a block has its own copy of each blob, and most are a few bytes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Blob {
    Short { len: u8, padded: [u8; SHORT] },
    Long(Arc<[u8]>),
}

impl Blob {
    pub(crate) const EMPTY: Self = Self::Short { len: 0, padded: [0; SHORT] };

    pub(crate) fn new(bytes: &[u8]) -> Self {
        let mut padded = [0; SHORT];
        match padded.get_mut(..bytes.len()) {
            Some(start) => {
                start.copy_from_slice(bytes);
                Self::Short { len: bytes.len() as u8, padded }
            }
            None => Self::Long(bytes.into()),
        }
    }
}

impl Deref for Blob {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Short { len, padded } => &padded[..usize::from(*len)],
            Self::Long(bytes) => bytes,
        }
    }
}

/// Ends the `bits` of a block, and returns the blobs whose bytes have to follow.
pub(super) fn write<'a>(changed: &[ChangedSlot<'a>], bits: &mut BitWriter) -> Vec<&'a Blob> {
    let mut blobs = Vec::with_capacity(2 * changed.len());
    let mut numbers = SmallVec::<[u64; 64]>::new();
    let mut gap = 0;
    for ChangedSlot { new, old, .. } in changed {
        for (index, blob) in new.blobs.iter().enumerate() {
            if blob == old.blobs.get(index).unwrap_or(&Blob::EMPTY) {
                gap += 1;
            } else {
                numbers.push(std::mem::take(&mut gap));
                blobs.push(blob);
            }
        }
    }
    bits.number(blobs.len() as u64, COUNT_K);
    column::write(&numbers, bits);
    for (len, blob) in numbers.iter_mut().zip(&blobs) {
        *len = blob.len() as u64;
    }
    column::write(&numbers, bits);
    blobs
}

/// Reads the rest of the `bits`, and then the bytes that follow them in `reader`.
pub(super) fn read(
    values: &mut BlockValues,
    changed: &[usize],
    mut bits: BitReader,
    reader: &mut Reader,
) -> Result<(), Malformed> {
    const BEYOND: Malformed = Malformed::new("a block has a value beyond its slots");

    let each_slot = values.shape.blobs;
    let count = bits.number(COUNT_K)?;
    if count > (changed.len() * each_slot) as u64 {
        return Err(BEYOND);
    }
    let mut entries = SmallVec::<[(u64, u64); 64]>::from_elem((0, 0), count as usize);
    column::read(0..entries.len(), &mut bits, |at, gap| entries[at].0 = gap)?;
    column::read(0..entries.len(), &mut bits, |at, len| entries[at].1 = len)?;
    bits.finish(reader)?;

    let clamped = |number: u64| usize::try_from(number).unwrap_or(usize::MAX);
    let mut next: usize = 0;
    for (gap, len) in entries {
        let position = next.saturating_add(clamped(gap));
        let slot = *changed.get(position / each_slot).ok_or(BEYOND)?;
        let (_, blobs) = values.slot_mut(slot);
        blobs[position % each_slot] = Blob::new(reader.take(clamped(len))?);
        next = position + 1;
    }
    Ok(())
}
