//! A *column* is one number for each changed slot of a block. It begins with its form:
//!
//! | Bits | The numbers are | What follows |
//! |---|---|---|
//! | 0 | All zero | Nothing |
//! | 1, 1 | Various | A `k`, and each number packed with that |
//! | 1, 0, 0 | All alike | That number, less one |
//! | 1, 0, 1 | Often zero | A `k`, and for each number a bit that is set if it follows, less one |

use crate::{
    base::malformed::Malformed,
    wire::bits::{BitReader, BitWriter, bit_length},
};

/// The forms, lowest bit first.
const VARIOUS: u64 = 0b11;
const ALIKE: u64 = 0b001;
const OFTEN_ZERO: u64 = 0b101;

/// How many bits the number of [`ALIKE`] is expected to need, and a `k`.
const ALIKE_K: u32 = 4;
const K_OF_K: u32 = 2;
const MAX_K: u32 = 63;

#[inline]
pub(super) fn write(numbers: &[u64], bits: &mut BitWriter) {
    let first = numbers.first().copied().unwrap_or(0);
    if numbers.iter().any(|&number| number != first) {
        write_unlike(numbers, bits);
    } else if first == 0 {
        bits.bits(0, 1);
    } else {
        bits.bits(ALIKE, 3);
        bits.number(first - 1, ALIKE_K);
    }
}

fn write_unlike(numbers: &[u64], bits: &mut BitWriter) {
    let (mut total_length, mut set) = (0, 0);
    for &number in numbers {
        total_length += bit_length(number);
        set += u32::from(number != 0);
    }
    // The mean length is a good `k`.
    let count = numbers.len() as u32;
    if 4 * set > 3 * count || total_length <= count / 2 + set {
        let k = (total_length / count).min(MAX_K);
        bits.bits(VARIOUS, 2);
        bits.number(k.into(), K_OF_K);
        bits.numbers(numbers, k);
        return;
    }
    let k = (total_length / set - 1).min(MAX_K);
    bits.bits(OFTEN_ZERO, 3);
    bits.number(k.into(), K_OF_K);
    for &number in numbers {
        bits.bits(u64::from(number != 0), 1);
        if number != 0 {
            bits.number(number - 1, k);
        }
    }
}

/// Calls `take` with each of the `slots` and its number, but perhaps not for a zero.
#[inline]
pub(super) fn read(
    slots: impl Iterator<Item = usize>,
    bits: &mut BitReader,
    mut take: impl FnMut(usize, u64),
) -> Result<(), Malformed> {
    if bits.bits(1) == 0 {
        return Ok(());
    }
    if bits.bits(1) == 1 {
        let k = read_k(bits)?;
        for slot in slots {
            take(slot, bits.number(k)?);
        }
    } else if bits.bits(1) == 0 {
        let number = bits.number(ALIKE_K)?.wrapping_add(1);
        for slot in slots {
            take(slot, number);
        }
    } else {
        let k = read_k(bits)?;
        for slot in slots {
            if bits.bits(1) == 1 {
                take(slot, bits.number(k)?.wrapping_add(1));
            }
        }
    }
    Ok(())
}

fn read_k(bits: &mut BitReader) -> Result<u32, Malformed> {
    let k = u32::try_from(bits.number(K_OF_K)?).ok().filter(|&k| k <= MAX_K);
    k.ok_or(Malformed::new("a column's numbers are too long"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_long_numbers_among_zeros_cost_a_bit_for_each_zero() {
        let mut bytes = Vec::new();
        let mut bits = BitWriter::new(&mut bytes);
        write(&[0, 0, 200, 0], &mut bits);
        bits.finish();
        assert_eq!(bytes, [0x75, 0x7a, 0x04], "if the format changed, raise `PROTOCOL`");
    }
}
