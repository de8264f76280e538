use fastrand::Rng;

use super::*;
use crate::{
    base::time::Tick,
    wire::{Reader, bits::BitWriter},
};

fn copy(block: &BlockValues) -> BlockValues {
    let mut copy = BlockValues::new(block.shape);
    copy.copy_from(block);
    copy
}

/// A version after `base` that may have more slots, and whose columns take all forms.
fn next_version(older: &BlockValues, base: &BlockValues, rng: &mut Rng) -> BlockValues {
    let mut block = copy(base);
    block.grow_to(rng.usize(..=MAX_SLOTS));
    let share = [0.0, 0.3, 1.0][rng.usize(..3)];
    let slots: Vec<_> = (0..block.len()).filter(|_| rng.f64() < share).collect();
    for column in 0..block.shape.numbers {
        let (shift, density, goes_on) = (rng.u32(..64), rng.u8(..4), rng.bool());
        let shared_step = [Some(0), Some(rng.i64(..) >> shift), None][rng.usize(..3)];
        for &slot in &slots {
            let (numbers, _) = block.slot_mut(slot);
            let mut step = shared_step
                .unwrap_or_else(|| (rng.i64(..) >> shift) * i64::from(rng.u8(..4) <= density));
            if goes_on && let Some(&before) = older.slot(slot).numbers.get(column) {
                step = step.wrapping_add(numbers[column].wrapping_sub(before));
            }
            numbers[column] = numbers[column].wrapping_add(step);
        }
    }
    for slot in slots {
        let (_, blobs) = block.slot_mut(slot);
        for blob in blobs {
            if rng.bool() {
                *blob = Blob::new(&vec![rng.u8(..); [0, 1, 127][rng.usize(..3)]]);
            }
        }
    }
    block
}

fn one_step() -> Reach {
    Reach::of_versions(Tick(1), Tick(2), Tick(3))
}

fn difference(
    [older, base, new]: [&BlockValues; 3],
    mut origin: impl FnMut(usize) -> Origin,
) -> Vec<u8> {
    let mut changed = Vec::new();
    for index in 0..new.len() {
        let origin = origin(index);
        let has_base = matches!(origin, Origin::Trend | Origin::Base);
        let old = if has_base { base.slot(index) } else { SlotValues::default() };
        let has_trend = origin == Origin::Trend;
        let older = if has_trend { older.slot(index).numbers } else { &[] };
        if new.slot(index).differs(old) {
            changed.push(ChangedSlot { index, origin, new: new.slot(index), old, older });
        }
    }
    let mut bytes = Vec::new();
    write_difference(new.shape, &changed, one_step(), &mut bytes);
    bytes
}

#[test]
fn two_versions_and_a_difference_give_the_new_values() {
    use Origin::*;
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let shape =
            Shape { numbers: rng.usize(3..8), blobs: rng.usize(..3), has_timing: rng.bool() };
        let [mut older, mut base] = [shape; 2].map(BlockValues::new);
        for _ in 0..5 {
            let mut new = next_version(&older, &base, &mut rng);
            let origins: Vec<_> = (0..new.len())
                .map(|_| rng.choice([Trend, Trend, Base, Zero, Cleared]).unwrap())
                .collect();
            for (slot, &origin) in origins.iter().enumerate() {
                let (numbers, blobs) = new.slot_mut(slot);
                // The generation comes before the times, and never has a trend.
                numbers[0] = 0;
                if origin == Cleared {
                    numbers.fill(0);
                    blobs.fill(Blob::EMPTY);
                }
            }
            let bytes = difference([&older, &base, &new], |slot| origins[slot]);
            let trend = Some((&older, one_step()));
            let mut reader = Reader::new(&bytes);
            let read = copy(&base).read(trend, &mut reader, |_| {}).unwrap();
            assert!(reader.is_empty(), "seed {seed}");
            assert_eq!(read.numbers, new.numbers, "seed {seed}");
            assert_eq!(read.blobs, new.blobs, "seed {seed}");

            let mut truncated = Reader::new(&bytes[..rng.usize(..bytes.len())]);
            assert!(copy(&base).read(trend, &mut truncated, |_| {}).is_err(), "seed {seed}");
            (older, base) = (base, new);
        }
    }
}

#[test]
fn numbers_that_keep_their_speeds_take_no_bits_each() {
    let [older, base, new] = [0, 1, 2].map(|time| {
        let mut block = BlockValues::new(Shape { numbers: 2, blobs: 0, has_timing: false });
        for speed in 1..=64 {
            block.push(SlotValues { numbers: &[1, 100 * speed * time], blobs: &[] });
        }
        block
    });
    assert_eq!(difference([&older, &base, &new], |_| Origin::Trend).len(), 3);
    assert!(difference([&older, &base, &new], |_| Origin::Base).len() > 100);
}

#[test]
fn each_form_of_a_column_has_its_bits() {
    let base = BlockValues::new(Shape { numbers: 3, blobs: 1, has_timing: false });
    let mut new = copy(&base);
    new.push(SlotValues { numbers: &[0, 1, -1], blobs: &[Blob::new(&[9])] });
    new.push(SlotValues { numbers: &[0, 1, 1], blobs: &[Blob::EMPTY] });
    let bytes = difference([&base, &base, &new], |_| Origin::Trend);
    assert_eq!(bytes, [133, 50, 122, 107, 36, 0, 9], "if the format changed, raise `PROTOCOL`");

    let mut measured = Vec::new();
    let measure = |size: ColumnSize| measured.push((size.number, size.bits));
    base.read(None, &mut Reader::new(&bytes), measure).unwrap();
    assert_eq!(measured, [(1, 10), (2, 12)]);
}

#[test]
fn too_many_slots_are_refused() {
    let read = |count: usize, gap| {
        let mut bytes = Vec::new();
        let mut bits = BitWriter::new(&mut bytes);
        bits.number(count as u64, COUNT_K);
        column::write(&vec![gap; count], &mut bits);
        column::write(&[], &mut bits);
        bits.finish();
        BlockValues::new(Shape::default()).read(None, &mut Reader::new(&bytes), |_| {})
    };
    assert!(read(MAX_SLOTS, 0).is_ok() && read(MAX_SLOTS / 2, 1).is_ok());
    assert!(read(MAX_SLOTS + 1, 0).is_err() && read(MAX_SLOTS / 2 + 1, 1).is_err());
    assert!(read(2, u64::MAX).is_err());
}
