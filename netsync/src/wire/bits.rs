//! Numbers packed to the bit.

use super::Reader;
use crate::base::malformed::Malformed;

pub(crate) fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

pub(crate) fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

pub(super) fn bit_length(value: u64) -> u32 {
    u64::BITS - value.leading_zeros()
}

/// The most that is moved at once, so that it fits a word at any bit offset.
const CHUNK: u32 = 32;

#[inline]
fn low_bits(value: u64, count: u32) -> u64 {
    value & ((1 << count) - 1)
}

pub(super) struct BitWriter<'a> {
    out: &'a mut Vec<u8>,
    pending: u64,
    len: u32,
}

impl<'a> BitWriter<'a> {
    pub(super) fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out, pending: 0, len: 0 }
    }

    #[inline]
    fn chunk(&mut self, value: u64, count: u32) {
        self.pending |= low_bits(value, count) << self.len;
        self.len += count;
        if self.len >= CHUNK {
            self.out.extend_from_slice(&(self.pending as u32).to_le_bytes());
            self.pending >>= CHUNK;
            self.len -= CHUNK;
        }
    }

    /// The low `count` bits of `value`, up to all 64.
    pub(super) fn bits(&mut self, value: u64, count: u32) {
        self.chunk(value, count.min(CHUNK));
        self.chunk(value >> CHUNK, count.saturating_sub(CHUNK));
    }

    /// Takes `k + 1` bits for a number under `2^k`, and about two more for each doubling: a zero
    /// for each bit of excess, a one, and the number without the top bit that an excess implies.
    #[inline]
    pub(super) fn number(&mut self, value: u64, k: u32) {
        let excess = bit_length(value >> k);
        let width = k + excess.saturating_sub(1);
        if excess + 1 + width <= CHUNK {
            self.chunk((value << 1 | 1) << excess, excess + 1 + width);
        } else {
            self.bits(0, excess);
            self.bits(1, 1);
            self.bits(value, width);
        }
    }

    pub(super) fn finish(self) {
        self.out.extend_from_slice(&self.pending.to_le_bytes()[..self.len.div_ceil(8) as usize]);
    }
}

/// Reads zeros past the end, which [`finish`](Self::finish) then reports.
pub(super) struct BitReader<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> BitReader<'a> {
    pub(super) fn new(reader: &Reader<'a>) -> Self {
        Self { bytes: reader.rest(), position: 0 }
    }

    pub(super) fn position(&self) -> usize {
        self.position
    }

    /// The next 57 bits at least.
    #[inline]
    fn peek(&self) -> u64 {
        let rest = self.bytes.get(self.position / 8..).unwrap_or_default();
        let word = match rest.first_chunk() {
            Some(word) => u64::from_le_bytes(*word),
            None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        word >> (self.position % 8)
    }

    fn chunk(&mut self, count: u32) -> u64 {
        let value = low_bits(self.peek(), count);
        self.position += count as usize;
        value
    }

    pub(super) fn bits(&mut self, count: u32) -> u64 {
        self.chunk(count.min(CHUNK)) | self.chunk(count.saturating_sub(CHUNK)) << CHUNK
    }

    #[inline]
    pub(super) fn number(&mut self, k: u32) -> Result<u64, Malformed> {
        let word = self.peek();
        let excess = word.trailing_zeros();
        let width = k + excess.saturating_sub(1);
        if excess + 1 + width > CHUNK {
            return self.long_number(k);
        }
        self.position += (excess + 1 + width) as usize;
        Ok(low_bits(word >> (excess + 1), width) | u64::from(excess > 0) << width)
    }

    #[cold]
    fn long_number(&mut self, k: u32) -> Result<u64, Malformed> {
        let excess = (0..=u64::BITS - k).find(|_| self.chunk(1) == 1);
        let excess = excess.ok_or(Malformed::new("a packed number is too long"))?;
        let width = k + excess.saturating_sub(1);
        Ok(self.bits(width) | u64::from(excess > 0) << width)
    }

    /// Moves `reader` past the last bit.
    pub(super) fn finish(self, reader: &mut Reader) -> Result<(), Malformed> {
        reader.take(self.position.div_ceil(8)).map(drop)
    }
}
