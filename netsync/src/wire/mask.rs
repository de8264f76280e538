//! Sets of a component's fields.

use super::Reader;
use crate::base::{index::FieldIndex, malformed::Malformed};

/// A set of the fields of one table, with a bit for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Mask(u128);

impl Mask {
    pub(crate) const NONE: Self = Self(0);
    /// The most fields that a table can have.
    pub(crate) const BITS: usize = u128::BITS as usize;

    /// In a table of over eight fields, this byte says that all the bits follow.
    const BITS_FOLLOW: u8 = u8::MAX;

    /// All the fields of a table that has this many.
    pub(crate) fn all(fields: usize) -> Self {
        Self(u128::MAX.checked_shr(u128::BITS - fields as u32).unwrap_or(0))
    }

    pub(crate) fn only(field: FieldIndex) -> Self {
        Self(1 << field.0)
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub(crate) fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(crate) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Whether the two have a field in common.
    pub(crate) fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub(crate) fn contains(self, field: FieldIndex) -> bool {
        self.0 >> field.0 & 1 == 1
    }

    pub(crate) fn insert(&mut self, field: FieldIndex) {
        self.0 |= 1 << field.0;
    }

    /// The fields in ascending order.
    pub(crate) fn iter(mut self) -> impl Iterator<Item = FieldIndex> {
        std::iter::from_fn(move || {
            let field = FieldIndex(self.0.trailing_zeros());
            self.0 &= self.0.checked_sub(1)?;
            Some(field)
        })
    }

    /// Writes nothing for a table of one field, and one byte for up to eight. For more, one byte
    /// names a single field, or says that all the bits follow.
    pub(super) fn write(self, fields: usize, out: &mut Vec<u8>) {
        match fields {
            ..=1 => {}
            2..=8 => out.push(self.0 as u8),
            _ if self.0.is_power_of_two() => out.push(self.0.trailing_zeros() as u8),
            _ => {
                out.push(Self::BITS_FOLLOW);
                out.extend_from_slice(&self.0.to_le_bytes()[..fields.div_ceil(8)]);
            }
        }
    }

    pub(super) fn read(fields: usize, reader: &mut Reader) -> Result<Self, Malformed> {
        let mask = Self(match fields {
            ..=1 => 1,
            2..=8 => reader.byte()?.into(),
            _ => match reader.byte()? {
                field if usize::from(field) < Self::BITS => 1 << field,
                _ => {
                    let bytes = reader.take(fields.div_ceil(8))?;
                    bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte))
                }
            },
        });
        if !mask.without(Self::all(fields)).is_empty() {
            return Err(Malformed::new("a mask names a field that doesn't exist"));
        }
        Ok(mask)
    }
}

impl FromIterator<FieldIndex> for Mask {
    fn from_iter<I: IntoIterator<Item = FieldIndex>>(fields: I) -> Self {
        fields.into_iter().map(Self::only).fold(Self::NONE, Self::or)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mask(fields: &[u32]) -> Mask {
        fields.iter().copied().map(FieldIndex).collect()
    }

    #[track_caller]
    fn assert_form(fields: usize, mask: Mask, expected: &[u8]) {
        let mut bytes = Vec::new();
        mask.write(fields, &mut bytes);
        assert_eq!(bytes, expected, "if the format changed, raise `PROTOCOL`");
        let mut reader = Reader::new(&bytes);
        assert_eq!(Mask::read(fields, &mut reader).unwrap(), mask);
        assert!(reader.is_empty());
        for len in 0..bytes.len() {
            assert!(Mask::read(fields, &mut Reader::new(&bytes[..len])).is_err());
        }
    }

    #[test]
    fn a_small_table_takes_at_most_a_byte() {
        assert_form(1, mask(&[0]), &[]);
        assert_form(2, mask(&[1]), &[0b10]);
        assert_form(8, mask(&[0, 7]), &[0b1000_0001]);
    }

    #[test]
    fn a_large_table_names_a_single_field_or_has_all_the_bits() {
        assert_form(9, mask(&[0]), &[0]);
        assert_form(9, mask(&[8]), &[8]);
        assert_form(128, mask(&[127]), &[127]);
        assert_form(9, Mask::NONE, &[0xff, 0, 0]);
        assert_form(9, mask(&[1, 8]), &[0xff, 0b10, 1]);
        assert_form(128, Mask::all(128), &[0xff; 17]);
    }

    #[test]
    fn a_field_that_does_not_exist_is_refused() {
        let cases: [(usize, &[u8]); 4] =
            [(0, &[]), (3, &[0b1000]), (9, &[9]), (9, &[0xff, 1, 0b10])];
        for (fields, bytes) in cases {
            let error = Mask::read(fields, &mut Reader::new(bytes)).unwrap_err();
            assert_eq!(error.to_string(), "a mask names a field that doesn't exist");
        }
    }

    #[test]
    fn fields_are_listed_in_ascending_order() {
        assert_eq!(Vec::from_iter(mask(&[127, 0, 64]).iter()), [0, 64, 127].map(FieldIndex));
        for fields in 0..=Mask::BITS {
            assert!(Mask::all(fields).iter().eq((0..fields).map(FieldIndex::from)));
        }
    }
}
