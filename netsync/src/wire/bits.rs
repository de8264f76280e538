//! Numbers packed to the bit.

use super::{Malformed, Reader};

pub(crate) fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

pub(crate) fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

pub(super) fn bit_length(value: u64) -> u32 {
    u64::BITS - value.leading_zeros()
}

fn low_bits(value: u64, count: u32) -> u64 {
    value & u64::MAX.checked_shr(u64::BITS - count).unwrap_or(0)
}

pub(super) struct BitWriter<'a> {
    out: &'a mut Vec<u8>,
    pending: u128,
    len: u32,
}

impl<'a> BitWriter<'a> {
    pub(super) fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out, pending: 0, len: 0 }
    }

    /// The low `count` bits of `value`, up to all 64.
    #[inline]
    pub(super) fn bits(&mut self, value: u64, count: u32) {
        self.pending |= u128::from(low_bits(value, count)) << self.len;
        self.len += count;
        if self.len >= 64 {
            self.out.extend_from_slice(&(self.pending as u64).to_le_bytes());
            self.pending >>= 64;
            self.len -= 64;
        }
    }

    /// Takes `k + 1` bits for a number under `2^k`, and about two more for each doubling.
    #[inline]
    pub(super) fn number(&mut self, value: u64, k: u32) {
        let excess = bit_length(value >> k);
        self.bits(0, excess);
        self.bits(1, 1);
        // The top bit of a number with any excess is known to be set.
        self.bits(value, k + excess.saturating_sub(1));
    }

    pub(super) fn finish(self) {
        self.out.extend_from_slice(&self.pending.to_le_bytes()[..self.len.div_ceil(8) as usize]);
    }
}

pub(super) struct BitReader<'r, 'a> {
    reader: &'r mut Reader<'a>,
    pending: u128,
    len: u32,
}

impl<'r, 'a> BitReader<'r, 'a> {
    /// Takes no byte before it needs it, so `reader` ends up just past the last bit.
    pub(super) fn new(reader: &'r mut Reader<'a>) -> Self {
        Self { reader, pending: 0, len: 0 }
    }

    #[inline]
    pub(super) fn bits(&mut self, count: u32) -> Result<u64, Malformed> {
        while self.len < count {
            self.pending |= u128::from(self.reader.byte()?) << self.len;
            self.len += 8;
        }
        let value = low_bits(self.pending as u64, count);
        self.pending >>= count;
        self.len -= count;
        Ok(value)
    }

    #[inline]
    pub(super) fn number(&mut self, k: u32) -> Result<u64, Malformed> {
        let mut excess = 0;
        while self.bits(1)? == 0 {
            excess += 1;
            if k + excess > u64::BITS {
                return Err(Malformed::new("a packed number is too long"));
            }
        }
        let width = k + excess.saturating_sub(1);
        Ok(self.bits(width)? | u64::from(excess > 0) << width)
    }
}
