//! The value of a quantized field outside a block. Its codes are the whole numbers that it is
//! rounded to.

use super::{
    Reader, Writer,
    bits::{unzigzag, zigzag},
    value::ValueError,
};

/// The most codes that one field turns into.
pub(crate) const MAX_CODES: usize = 12;

pub(crate) fn write_codes(codes: &[i64], out: &mut Vec<u8>) {
    for &code in codes {
        out.varint(zigzag(code));
    }
}

/// Returns `len` codes, followed by zeros.
pub(crate) fn read_codes(len: usize, reader: &mut Reader) -> Result<[i64; MAX_CODES], ValueError> {
    let mut codes = [0; MAX_CODES];
    for code in &mut codes[..len] {
        *code = unzigzag(reader.varint().map_err(|error| ValueError::Other(error.to_string()))?);
    }
    Ok(codes)
}
