//! The format of messages: everything that netsync sends is written and read here, and nothing here
//! knows a `World`. How messages are packed into datagrams is the business of `link`.

mod bits;
pub(crate) mod block;
pub(crate) mod codes;
pub(crate) mod component;
pub(crate) mod confirmation;
mod cursor;
pub(crate) mod frame;
pub(crate) mod input;
pub(crate) mod mask;
pub(crate) mod message;
pub(crate) mod motion_meta;
pub(crate) mod moves;
pub(crate) mod slot;
pub(crate) mod status;
mod tags;
pub(crate) mod typed_value;
pub(crate) mod value;

pub(crate) use self::cursor::{Reader, Writer, entity_from_parts, entity_order};
use crate::base::malformed::Malformed;

impl From<value::ValueError> for Malformed {
    fn from(error: value::ValueError) -> Self {
        Self(error.to_string().into())
    }
}
