//! Where a component's values are in its slot of a block.
//!
//! A slot's numbers are its generation, the timing if the component is interpolated, and then the
//! codes of each quantized field. Each other unreliable field is one blob.

use std::ops::Range;

use super::{
    block::{Shape, SlotValues},
    motion_meta::{Roles, Timing},
};
use crate::base::index::FieldIndex;

/// Counts the components that have had one slot of a block, from 1. It is sent with the slot's
/// values, so that a new occupant's values are not given to the old one if they arrive before the
/// frame that announces the change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct SlotGeneration(pub(crate) i64);

/// Where one field is in a slot.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum SlotPosition {
    /// A quantized field has these of the numbers.
    Numbers(Range<usize>),
    /// Any other field has this one of the blobs.
    Blob(usize),
}

/// An unreliable field and its position in a slot.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SlotField {
    pub(crate) field: FieldIndex,
    pub(crate) position: SlotPosition,
}

/// The layout of every slot of one table.
#[derive(Clone)]
pub(crate) struct SlotLayout {
    shape: Shape,
    fields: Vec<SlotField>,
}

impl SlotLayout {
    const GENERATION: usize = 0;
    const TIMING: Range<usize> = 1..1 + Timing::NUMBERS;

    /// `codes` tells how many numbers a field is quantized to, which is zero if it isn't.
    pub(crate) fn new(roles: Roles, codes: impl Fn(FieldIndex) -> usize) -> Self {
        let has_timing = !roles.interpolated.is_empty();
        let numbers = if has_timing { Self::TIMING.end } else { Self::TIMING.start };
        let mut shape = Shape { numbers, blobs: 0, has_timing };
        let mut fields = Vec::new();
        for field in roles.unreliable.iter() {
            let position = match codes(field) {
                0 => {
                    shape.blobs += 1;
                    SlotPosition::Blob(shape.blobs - 1)
                }
                len => {
                    shape.numbers += len;
                    SlotPosition::Numbers(shape.numbers - len..shape.numbers)
                }
            };
            fields.push(SlotField { field, position });
        }
        Self { shape, fields }
    }

    pub(crate) fn shape(&self) -> Shape {
        self.shape
    }

    /// The unreliable fields, in order.
    #[inline]
    pub(crate) fn fields(&self) -> &[SlotField] {
        &self.fields
    }

    /// Fills the numbers that come before those of the fields.
    #[inline]
    pub(crate) fn write_head(
        &self,
        generation: SlotGeneration,
        timing: &Timing,
        numbers: &mut [i64],
    ) {
        numbers[Self::GENERATION] = generation.0;
        if self.shape.has_timing {
            numbers[Self::TIMING].copy_from_slice(&timing.to_numbers());
        }
    }

    /// Returns `None` for a slot that the block doesn't have.
    #[inline]
    pub(crate) fn generation(slot: SlotValues) -> Option<SlotGeneration> {
        slot.numbers.get(Self::GENERATION).copied().map(SlotGeneration)
    }

    /// Returns `None` unless the component is interpolated.
    pub(crate) fn timing(&self, slot: SlotValues) -> Option<Timing> {
        if !self.shape.has_timing {
            return None;
        }
        Some(Timing::from_numbers(slot.numbers.get(Self::TIMING)?.try_into().ok()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{base::time::Millis, wire::mask::Mask};

    const TIMING: Timing =
        Timing { time: Millis(40), still_until: Millis(30), interval: Millis(20), jumps: 10 };

    /// Field 1 is reliable. Of the others, 0 and 3 are quantized, to three codes and to one.
    fn layout(interpolated: Mask) -> SlotLayout {
        let unreliable = Mask::all(5).without(Mask::only(FieldIndex(1)));
        let roles = Roles { unreliable, interpolated, ..Roles::default() };
        SlotLayout::new(roles, |field| [3, 2, 0, 1, 0][usize::from(field)])
    }

    fn positions(layout: &SlotLayout) -> Vec<(u32, SlotPosition)> {
        layout.fields().iter().map(|field| (field.field.0, field.position.clone())).collect()
    }

    #[test]
    fn fields_follow_the_generation_and_any_timing() {
        use SlotPosition::{Blob, Numbers};
        let plain = layout(Mask::NONE);
        assert_eq!(
            positions(&plain),
            [(0, Numbers(1..4)), (2, Blob(0)), (3, Numbers(4..5)), (4, Blob(1))]
        );
        assert!(plain.shape() == Shape { numbers: 5, blobs: 2, has_timing: false });

        let timed = layout(Mask::only(FieldIndex(0)));
        assert_eq!(
            positions(&timed),
            [(0, Numbers(5..8)), (2, Blob(0)), (3, Numbers(8..9)), (4, Blob(1))]
        );
        assert!(timed.shape() == Shape { numbers: 9, blobs: 2, has_timing: true });
    }

    #[test]
    fn the_head_is_read_back_and_leaves_the_fields_alone() {
        let cases = [
            (Mask::NONE, &[7, -1, -1, -1, -1][..], None),
            (Mask::only(FieldIndex(0)), &[7, 40, 30, 20, 10, -1, -1, -1, -1], Some(TIMING)),
        ];
        for (interpolated, expected, timing) in cases {
            let layout = layout(interpolated);
            let mut numbers = vec![-1; layout.shape().numbers];
            layout.write_head(SlotGeneration(7), &TIMING, &mut numbers);
            assert_eq!(numbers, expected);
            let slot = SlotValues { numbers: &numbers, blobs: &[] };
            assert_eq!(SlotLayout::generation(slot), Some(SlotGeneration(7)));
            assert_eq!(layout.timing(slot), timing);

            assert_eq!(SlotLayout::generation(SlotValues::default()), None);
            assert_eq!(layout.timing(SlotValues::default()), None);
        }
    }
}
