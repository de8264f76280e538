//! How the two times of a sample are written in a block.
//!
//! What begins to move has had its last sample at any time, so the differences of its times would be long.
//! But its new sample is mostly the block's latest, and it has stood still until just before that.

use super::{ChangedSlot, column};
use crate::{
    base::malformed::Malformed,
    wire::bits::{BitReader, BitWriter, unzigzag, zigzag},
};

/// Where the two are among a slot's numbers, as `SlotLayout` has them.
pub(super) const TIME: usize = 1;
pub(super) const STILL_UNTIL: usize = 2;

/// How many bits the step of the latest time is expected to need.
const STEP_K: u32 = 8;

/// `scratch` has a number for each changed slot.
pub(super) fn write(changed: &[ChangedSlot], scratch: &mut [u64], bits: &mut BitWriter) {
    let first = changed.first().map_or(0, |slot| slot.difference(TIME));
    let are_in_step = changed.iter().all(|slot| slot.difference(TIME) == first);
    bits.bits(are_in_step.into(), 1);
    if are_in_step {
        bits.number(first, STEP_K);
    } else {
        let latest = changed.iter().map(|slot| slot.new.numbers[TIME]).max().unwrap_or(0);
        let before = changed.iter().map(|slot| slot.old_number(TIME)).max().unwrap_or(0);
        bits.number(zigzag(latest.wrapping_sub(before)), STEP_K);
        for (age, slot) in scratch.iter_mut().zip(changed) {
            *age = latest.abs_diff(slot.new.numbers[TIME]);
        }
        column::write(scratch, bits);
    }

    // A zero stands for no change.
    for (code, slot) in scratch.iter_mut().zip(changed) {
        let (time, still_until) = (slot.new.numbers[TIME], slot.new.numbers[STILL_UNTIL]);
        let is_new = still_until != slot.old_number(STILL_UNTIL);
        *code = if is_new { zigzag(time.wrapping_sub(still_until)).wrapping_add(1) } else { 0 };
    }
    column::write(scratch, bits);
}

/// Sets both times in the `numbers` of the `changed` slots, each of which has `stride` of them.
pub(super) fn read(
    numbers: &mut [i64],
    stride: usize,
    changed: &[usize],
    bits: &mut BitReader,
) -> Result<(), Malformed> {
    let time = |slot: usize| slot * stride + TIME;
    let are_in_step = bits.bits(1) == 1;
    let step = unzigzag(bits.number(STEP_K)?);
    if are_in_step {
        for &slot in changed {
            numbers[time(slot)] = numbers[time(slot)].wrapping_add(step);
        }
    } else {
        let before = changed.iter().map(|&slot| numbers[time(slot)]).max().unwrap_or(0);
        for &slot in changed {
            numbers[time(slot)] = before.wrapping_add(step);
        }
        column::read(changed.iter().copied(), bits, |slot, age| {
            numbers[time(slot)] = numbers[time(slot)].wrapping_sub_unsigned(age);
        })?;
    }

    column::read(changed.iter().copied(), bits, |slot, code| {
        if let Some(since) = code.checked_sub(1) {
            numbers[slot * stride + STILL_UNTIL] =
                numbers[time(slot)].wrapping_sub(unzigzag(since));
        }
    })
}
