//! Bytes: what goes over the network and how it is read back. Nothing here knows a `World`.

pub(crate) mod bits;
pub(crate) mod block;
mod cursor;
pub(crate) mod frame;
pub(crate) mod message;
pub(crate) mod motion_meta;
pub(crate) mod sign_in;
pub(crate) mod value;

pub(crate) use self::cursor::{Reader, Writer, entity_from_parts, entity_order};
use crate::base::malformed::Malformed;

impl From<value::ValueError> for Malformed {
    fn from(error: value::ValueError) -> Self {
        Self(error.to_string().into())
    }
}
