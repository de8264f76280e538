//! Packs numbers into bits, lowest bit first, for the differences in a block.
//!
//! A *packed number* has a variable length. Its parameter `k`, from 0 to 63, is the number of bits
//! that it is expected to need, and its *excess* is how many more it does need.

use super::Reader;
use crate::base::malformed::Malformed;

/// Maps 0, -1, 1, -2 and so on to 0, 1, 2, 3, so that a small number of either sign stays small.
pub(crate) fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

/// The inverse of [`zigzag`].
pub(crate) fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

/// How many bits `value` has without its leading zeros.
pub(super) fn bit_length(value: u64) -> u32 {
    u64::BITS - value.leading_zeros()
}

/// The most bits that are moved at once. This many fit a `u64` at any bit offset.
const CHUNK: u32 = 32;

#[inline]
fn low_bits(value: u64, count: u32) -> u64 {
    value & ((1 << count) - 1)
}

/// The top bit of a packed number, which is left out if the number has an excess.
#[inline]
fn implied_bit(excess: u32, width: u32) -> u64 {
    u64::from(excess > 0) << width
}

/// Appends bits to a buffer. The last of them are written only by [`finish`](Self::finish).
pub(super) struct BitWriter<'a> {
    out: &'a mut Vec<u8>,
    /// The bits that are not in `out` yet, which are fewer than a [`CHUNK`].
    pending: u64,
    pending_len: u32,
}

impl<'a> BitWriter<'a> {
    pub(super) fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out, pending: 0, pending_len: 0 }
    }

    /// Writes the low `count` bits of `value`, up to a [`CHUNK`].
    #[inline]
    fn chunk(&mut self, value: u64, count: u32) {
        self.pending |= low_bits(value, count) << self.pending_len;
        self.pending_len += count;
        if self.pending_len >= CHUNK {
            self.out.extend_from_slice(&(self.pending as u32).to_le_bytes());
            self.pending >>= CHUNK;
            self.pending_len -= CHUNK;
        }
    }

    /// Writes the low `count` bits of `value`, up to all 64.
    #[inline]
    pub(super) fn bits(&mut self, value: u64, count: u32) {
        self.chunk(value, count.min(CHUNK));
        self.chunk(value >> CHUNK, count.saturating_sub(CHUNK));
    }

    /// Writes a packed number: a zero for each bit of excess, a one, and then the number without
    /// the top bit that an excess implies.
    ///
    /// That takes `k + 1` bits for a number under `2^k`, and about two more for each doubling.
    #[inline]
    pub(super) fn number(&mut self, value: u64, k: u32) {
        let excess = bit_length(value >> k);
        let width = k + excess.saturating_sub(1);
        if excess + 1 + width <= CHUNK {
            // Most numbers are short enough to write all three parts at once.
            self.chunk((value << 1 | 1) << excess, excess + 1 + width);
        } else {
            self.bits(0, excess);
            self.bits(1, 1);
            self.bits(value, width);
        }
    }

    /// Writes many packed numbers. This is the server's innermost loop, so it has no branch that depends on
    /// how long they are, unless one is very long.
    pub(super) fn numbers(&mut self, values: &[u64], k: u32) {
        const BATCH: usize = 64;
        for batch in values.chunks(BATCH) {
            let longest = bit_length(batch.iter().fold(0, |all, value| all | value));
            if 2 * longest.saturating_sub(k) + k >= CHUNK {
                batch.iter().for_each(|&value| self.number(value, k));
                continue;
            }
            let mut bytes = [0; (BATCH + 3) * CHUNK as usize / 8];
            let (mut len, mut pending, mut pending_len) = (0, self.pending, self.pending_len);
            for &value in batch {
                let excess = bit_length(value >> k);
                let count = k + (2 * excess).max(1);
                pending |= low_bits((value << 1 | 1) << excess, count) << pending_len;
                pending_len += count;
                bytes[len..len + 8].copy_from_slice(&pending.to_le_bytes());
                len += (pending_len / 8) as usize;
                pending >>= pending_len & !7;
                pending_len %= 8;
            }
            self.out.extend_from_slice(&bytes[..len]);
            (self.pending, self.pending_len) = (pending, pending_len);
        }
    }

    /// Writes the pending bits, padded with zeros to a whole byte.
    pub(super) fn finish(self) {
        let bytes = self.pending_len.div_ceil(8) as usize;
        self.out.extend_from_slice(&self.pending.to_le_bytes()[..bytes]);
    }
}

/// Reads what a [`BitWriter`] wrote. Past the end of its bytes it reads zeros, and
/// [`finish`](Self::finish) then returns an error.
pub(super) struct BitReader<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> BitReader<'a> {
    pub(super) fn new(reader: &Reader<'a>) -> Self {
        Self { bytes: reader.rest(), position: 0 }
    }

    /// How many bits have been read.
    pub(super) fn position(&self) -> usize {
        self.position
    }

    /// Returns at least the next 57 bits, without moving past them.
    #[inline]
    fn peek(&self) -> u64 {
        let rest = self.bytes.get(self.position / 8..).unwrap_or_default();
        let word = match rest.first_chunk() {
            Some(word) => u64::from_le_bytes(*word),
            None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        word >> (self.position % 8)
    }

    /// Reads `count` bits, up to a [`CHUNK`].
    fn chunk(&mut self, count: u32) -> u64 {
        let value = low_bits(self.peek(), count);
        self.position += count as usize;
        value
    }

    /// Reads `count` bits, up to 64.
    #[inline]
    pub(super) fn bits(&mut self, count: u32) -> u64 {
        let low = self.chunk(count.min(CHUNK));
        let high = self.chunk(count.saturating_sub(CHUNK));
        high << CHUNK | low
    }

    /// Reads a packed number that was written with the same `k`.
    #[inline]
    pub(super) fn number(&mut self, k: u32) -> Result<u64, Malformed> {
        let word = self.peek();
        let excess = word.trailing_zeros();
        let width = k + excess.saturating_sub(1);
        if excess + 1 + width > CHUNK {
            return self.long_number(k);
        }
        self.position += (excess + 1 + width) as usize;
        Ok(low_bits(word >> (excess + 1), width) | implied_bit(excess, width))
    }

    /// Reads a packed number that takes more than a [`CHUNK`].
    #[cold]
    fn long_number(&mut self, k: u32) -> Result<u64, Malformed> {
        let mut excess = 0;
        while self.chunk(1) == 0 {
            excess += 1;
            if k + excess > u64::BITS {
                return Err(Malformed::new("a packed number is too long"));
            }
        }
        let width = k + excess.saturating_sub(1);
        Ok(self.bits(width) | implied_bit(excess, width))
    }

    /// Moves `reader` past the last bit that was read, and fails if it has too few bytes.
    pub(super) fn finish(self, reader: &mut Reader) -> Result<(), Malformed> {
        reader.take(self.position.div_ceil(8))?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(write: impl FnOnce(&mut BitWriter)) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut bits = BitWriter::new(&mut bytes);
        write(&mut bits);
        bits.finish();
        bytes
    }

    /// Reads one packed number, which must fill `bytes`.
    fn read_number(bytes: &[u8], k: u32) -> Result<u64, Malformed> {
        let mut reader = Reader::new(bytes);
        let mut bits = BitReader::new(&reader);
        let number = bits.number(k)?;
        bits.finish(&mut reader)?;
        assert!(reader.is_empty());
        Ok(number)
    }

    /// The largest number of `width` bits.
    fn ones(width: u32) -> u64 {
        ((1_u128 << width) - 1) as u64
    }

    #[test]
    fn zigzag_orders_by_magnitude_and_is_undone() {
        let cases =
            [(0, 0), (-1, 1), (1, 2), (-2, 3), (i64::MAX, u64::MAX - 1), (i64::MIN, u64::MAX)];
        for (signed, unsigned) in cases {
            assert_eq!(zigzag(signed), unsigned);
            assert_eq!(unzigzag(unsigned), signed);
        }
    }

    #[test]
    fn bits_of_every_width_round_trip_at_every_offset() {
        let mut rng = fastrand::Rng::with_seed(1);
        for offset in 0..=CHUNK {
            for width in 0..=64 {
                for value in [0, u64::MAX, rng.u64(..)] {
                    let bytes = written(|bits| {
                        bits.bits(0, offset);
                        bits.bits(value, width);
                        bits.bits(0b10, 2);
                    });
                    assert_eq!(bytes.len() as u32, (offset + width + 2).div_ceil(8));
                    let mut bits = BitReader::new(&Reader::new(&bytes));
                    assert_eq!(bits.bits(offset), 0);
                    assert_eq!(bits.bits(width), value & ones(width), "{width} bits at {offset}");
                    assert_eq!(bits.bits(2), 0b10);
                }
            }
        }
    }

    #[test]
    fn numbers_of_every_length_round_trip_with_every_k() {
        let mut rng = fastrand::Rng::with_seed(2);
        let mut values = vec![0];
        for length in 1..=64 {
            let least = 1 << (length - 1);
            values.extend([least, rng.u64(least..=ones(length)), ones(length)]);
        }
        for k in 0..64 {
            let bytes = written(|bits| {
                for &value in &values {
                    bits.number(value, k);
                }
            });
            let mut bits = BitReader::new(&Reader::new(&bytes));
            for &value in &values {
                let start = bits.position();
                assert_eq!(bits.number(k).unwrap(), value, "k = {k}");
                let excess = bit_length(value).saturating_sub(k);
                let expected_len = k + (2 * excess).max(1);
                assert_eq!(bits.position() - start, expected_len as usize, "{value}, k = {k}");
            }
        }
    }

    #[test]
    fn a_truncated_number_is_refused() {
        for k in 0..64 {
            for value in [0, 1000, u64::MAX] {
                let bytes = written(|bits| bits.number(value, k));
                assert_eq!(read_number(&bytes, k).unwrap(), value);
                for len in 0..bytes.len() {
                    assert!(
                        read_number(&bytes[..len], k).is_err(),
                        "{value}, k = {k}, {len} bytes"
                    );
                }
            }
        }
    }

    #[test]
    fn a_number_of_over_64_bits_is_refused() {
        for k in 0..64 {
            let bytes = written(|bits| {
                bits.bits(0, 64 - k);
                bits.bits(0b10, 2);
                bits.bits(u64::MAX, 64);
            });
            let error = read_number(&bytes, k).unwrap_err();
            assert_eq!(error.to_string(), "a packed number is too long");
        }
    }
}
