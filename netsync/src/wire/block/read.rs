//! Reads a version of a block.

use smallvec::SmallVec;

use super::{Blob, BlockValues, COUNT_K, MAX_SLOTS, Origin, Reach, blobs, column, timing};
use crate::{
    base::malformed::Malformed,
    wire::{
        Reader,
        bits::{BitReader, unzigzag},
    },
};

/// The indices of some slots, in ascending order.
type Slots = SmallVec<[usize; MAX_SLOTS]>;

/// A slot whose numbers are predicted.
struct Trend<'a> {
    slot: usize,
    older: &'a [i64],
    base_time: i64,
    reach: Reach,
}

/// What the column of one number has taken.
#[derive(Clone, Copy, Default)]
pub(crate) struct ColumnSize {
    pub(crate) number: usize,
    pub(crate) bits: usize,
    /// For how many slots it has the difference from a prediction.
    pub(crate) predicted: usize,
}

impl BlockValues {
    /// Turns a copy of the base into the version that was written.
    ///
    /// `measure` is called for each number that has changed.
    pub(crate) fn read(
        mut self,
        older: Option<(&Self, Reach)>,
        reader: &mut Reader,
        mut measure: impl FnMut(ColumnSize),
    ) -> Result<Self, Malformed> {
        let mut bits = BitReader::new(reader);
        let mut changed = read_changed_slots(&mut bits)?;
        self.grow_to(changed.last().map_or(0, |last| last + 1));
        let untrended = self.read_origins(&mut changed, &mut bits)?;

        let (stride, has_timing) = (self.shape.numbers, self.shape.has_timing);
        let mut trends = SmallVec::<[Trend; MAX_SLOTS]>::new();
        if let Some((older, reach)) = older {
            for &slot in &changed {
                let older = older.slot(slot).numbers;
                if untrended >> slot & 1 == 0 && !older.is_empty() {
                    let base_time =
                        if has_timing { self.numbers[slot * stride + timing::TIME] } else { 0 };
                    trends.push(Trend { slot, older, base_time, reach });
                }
            }
        }

        let numbers = self.numbers.as_mut_slice();
        for number in 0..stride {
            let start = bits.position();
            if has_timing && number == timing::TIME {
                timing::read(numbers, stride, &changed, &mut bits)?;
                for Trend { slot, older, base_time, reach } in &mut trends {
                    let time = numbers[*slot * stride + number];
                    *reach = Reach::of_samples(older[number], *base_time, time);
                }
            } else if !(has_timing && number == timing::STILL_UNTIL) && bits.bits(1) == 1 {
                let follows_trend = bits.bits(1) == 1;
                if follows_trend {
                    for Trend { slot, older, reach, .. } in &trends {
                        let value = &mut numbers[slot * stride + number];
                        *value = value.wrapping_add(reach.project(older[number], *value));
                    }
                }
                column::read(changed.iter().copied(), &mut bits, |slot, difference| {
                    let value = &mut numbers[slot * stride + number];
                    *value = value.wrapping_add(unzigzag(difference));
                })?;
                let predicted = if follows_trend { changed.len() } else { 0 };
                measure(ColumnSize { number, bits: bits.position() - start, predicted });
            }
        }
        if self.shape.blobs > 0 {
            blobs::read(&mut self, &changed, bits, reader)?;
        } else {
            bits.finish(reader)?;
        }
        Ok(self)
    }

    /// Empties the slots that don't count from the base, and takes those out of `changed` that stay
    /// empty. Returns a bit for each slot that has no trend.
    fn read_origins(
        &mut self,
        changed: &mut Slots,
        bits: &mut BitReader,
    ) -> Result<u64, Malformed> {
        let (mut untrended, mut cleared) = (0, 0_u64);
        column::read(changed.iter().copied(), bits, |slot, origin| {
            untrended |= u64::from(origin != Origin::Trend as u64) << slot;
            cleared |= u64::from(origin >= Origin::Cleared as u64) << slot;
            if origin >= Origin::Zero as u64 {
                let (numbers, blobs) = self.slot_mut(slot);
                numbers.fill(0);
                blobs.fill(Blob::EMPTY);
            }
        })?;
        if cleared != 0 {
            changed.retain(|slot| cleared >> *slot & 1 == 0);
        }
        Ok(untrended)
    }
}

#[inline]
fn read_changed_slots(bits: &mut BitReader) -> Result<Slots, Malformed> {
    const TOO_MANY: Malformed = Malformed::new("a block has too many slots");
    let count = bits.number(COUNT_K)?;
    if count > MAX_SLOTS as u64 {
        return Err(TOO_MANY);
    }
    let positions = 0..count as usize;
    let mut gaps = [0; MAX_SLOTS];
    column::read(positions.clone(), bits, |at, gap| gaps[at] = gap.min(MAX_SLOTS as u64) as usize)?;
    let mut skipped = 0;
    let slots = positions.map(|at| {
        skipped += gaps[at];
        at + skipped
    });
    let slots: Slots = slots.collect();
    if slots.last().is_some_and(|&last| last >= MAX_SLOTS) { Err(TOO_MANY) } else { Ok(slots) }
}
