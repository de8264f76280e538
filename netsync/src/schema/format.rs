//! How a field's value is compared and written: through serde, or as quantized numbers.

use super::quantize::Quantizer;
use crate::wire::{
    Reader,
    codes::{read_codes, write_codes},
    value::{Codec, EntityMap, ValueError},
};

/// The encoding of a field of type `T`.
pub(crate) enum Format<T> {
    Serde { same: fn(&T, &T) -> bool, codec: Codec<T> },
    Quantized(Quantizer<T>),
}

impl<T> Clone for Format<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Format<T> {}

impl<T> Format<T> {
    /// Whether the two values would arrive as the same value.
    pub(crate) fn same(&self, a: &T, b: &T) -> bool {
        match self {
            Self::Serde { same, .. } => same(a, b),
            Self::Quantized(quantizer) => quantizer.codes(a) == quantizer.codes(b),
        }
    }

    /// The same format for values that have been encoded before, or were decoded.
    pub(crate) fn without_read_back(self) -> Self {
        match self {
            Self::Serde { same, codec } => Self::Serde { same, codec: codec.without_read_back() },
            Self::Quantized(_) => self,
        }
    }

    pub(crate) fn encode(
        &self,
        value: &T,
        out: &mut Vec<u8>,
        map: EntityMap,
    ) -> Result<(), ValueError> {
        match self {
            Self::Serde { codec, .. } => codec.encode(value, out, map),
            Self::Quantized(quantizer) => {
                let codes = quantizer.codes(value).ok_or(ValueError::NotFinite)?;
                write_codes(&codes[..quantizer.len], out);

                Ok(())
            }
        }
    }

    pub(crate) fn decode(&self, reader: &mut Reader, map: EntityMap) -> Result<T, ValueError> {
        match self {
            Self::Serde { codec, .. } => codec.decode(reader, map),
            Self::Quantized(quantizer) => Ok(quantizer.value(&read_codes(quantizer.len, reader)?)),
        }
    }
}
