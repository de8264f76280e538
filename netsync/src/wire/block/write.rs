//! Writes a version of a block.

use smallvec::{SmallVec, smallvec};

use super::{COUNT_K, MAX_SLOTS, Origin, Reach, Shape, SlotValues, blobs, column, timing};
use crate::wire::bits::{BitWriter, bit_length, zigzag};

/// A slot whose values differ from those in the base.
#[derive(Clone, Copy)]
pub(crate) struct ChangedSlot<'a> {
    pub(crate) index: usize,
    pub(crate) origin: Origin,
    pub(crate) new: SlotValues<'a>,
    /// Its values in the base, unless its origin ignores those.
    pub(crate) old: SlotValues<'a>,
    /// Its numbers in the older version, if there is one and its origin is the trend.
    pub(crate) older: &'a [i64],
}

impl ChangedSlot<'_> {
    #[inline]
    pub(super) fn old_number(&self, number: usize) -> i64 {
        self.old.numbers.get(number).copied().unwrap_or(0)
    }

    #[inline]
    pub(super) fn difference(&self, number: usize) -> u64 {
        zigzag(self.new.numbers[number].wrapping_sub(self.old_number(number)))
    }
}

/// Writes a version of a block, for [`BlockValues::read`](super::BlockValues::read).
///
/// `changed` has each slot that differs from the base, in order.
pub(crate) fn write_difference(
    shape: Shape,
    changed: &[ChangedSlot],
    reach: Reach,
    out: &mut Vec<u8>,
) {
    let mut bits = BitWriter::new(out);
    write_slots(changed, &mut bits);
    let is_filled = |slot: &ChangedSlot| slot.origin != Origin::Cleared;
    let filled: Vec<_>;
    let changed = if changed.iter().all(is_filled) {
        changed
    } else {
        filled = changed.iter().copied().filter(is_filled).collect();
        &filled
    };
    write_numbers(shape, changed, reach, &mut bits);
    let blobs = if shape.blobs > 0 { blobs::write(changed, &mut bits) } else { Vec::new() };
    bits.finish();
    for blob in blobs {
        out.extend_from_slice(blob);
    }
}

fn write_slots(changed: &[ChangedSlot], bits: &mut BitWriter) {
    let (mut gaps, mut origins) = ([0; MAX_SLOTS], [0; MAX_SLOTS]);
    let mut next = 0;
    for ((gap, origin), slot) in gaps.iter_mut().zip(&mut origins).zip(changed) {
        *gap = (slot.index - std::mem::replace(&mut next, slot.index + 1)) as u64;
        *origin = slot.origin as u64;
    }
    bits.number(changed.len() as u64, COUNT_K);
    column::write(&gaps[..changed.len()], bits);
    column::write(&origins[..changed.len()], bits);
}

fn write_numbers(shape: Shape, changed: &[ChangedSlot], reach: Reach, bits: &mut BitWriter) {
    let mut reaches = [reach; MAX_SLOTS];
    // Most columns are unchanged, and this finds them in one pass.
    let mut changed_bits: SmallVec<[i64; 32]> = smallvec![0; shape.numbers];
    for (slot, reach) in changed.iter().zip(&mut reaches) {
        if slot.old.numbers.is_empty() {
            changed_bits.iter_mut().zip(slot.new.numbers).for_each(|(bits, new)| *bits |= new);
        }
        for ((bits, new), old) in
            changed_bits.iter_mut().zip(slot.new.numbers).zip(slot.old.numbers)
        {
            *bits |= new ^ old;
        }
        if shape.has_timing
            && let Some(&older) = slot.older.get(timing::TIME)
        {
            let (base, new) = (slot.old_number(timing::TIME), slot.new.numbers[timing::TIME]);
            *reach = Reach::of_samples(older, base, new);
        }
    }

    let (mut steps, mut errors) = ([0; MAX_SLOTS], [0; MAX_SLOTS]);
    let (steps, errors) = (&mut steps[..changed.len()], &mut errors[..changed.len()]);
    for (number, &changed_bits) in changed_bits.iter().enumerate() {
        if shape.has_timing && number == timing::TIME {
            timing::write(changed, steps, bits);
        } else if shape.has_timing && number == timing::STILL_UNTIL {
            continue;
        } else if changed_bits == 0 {
            bits.bits(0, 1);
        } else {
            let mut saved_bits = 0;
            for (at, (slot, reach)) in changed.iter().zip(&reaches).enumerate() {
                let old = slot.old_number(number);
                let step = slot.new.numbers[number].wrapping_sub(old);
                let expected = slot.older.get(number).map_or(0, |&older| reach.project(older, old));
                (steps[at], errors[at]) = (zigzag(step), zigzag(step.wrapping_sub(expected)));
                saved_bits += bit_length(steps[at]) as i32 - bit_length(errors[at]) as i32;
            }
            let follows_trend = saved_bits > 0;
            bits.bits(1 | u64::from(follows_trend) << 1, 2);
            column::write(if follows_trend { errors } else { steps }, bits);
        }
    }
}
