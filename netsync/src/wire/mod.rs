//! Bytes: what goes over the network and how it is read back. Nothing here knows a `World`.

pub(crate) mod bits;
mod congestion;
mod cursor;
pub(crate) mod frame;
pub(crate) mod link;
pub(crate) mod message;
mod pacer;
pub(crate) mod packet;
pub(crate) mod sheet;
pub(crate) mod track;
pub(crate) mod value;

pub(crate) use cursor::{Reader, Writer, entity_from_parts, entity_order};

/// Bytes from a peer that don't follow the protocol.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Malformed(pub(crate) std::borrow::Cow<'static, str>);

impl Malformed {
    pub(crate) const fn new(what: &'static str) -> Self {
        Self(std::borrow::Cow::Borrowed(what))
    }
}

impl From<value::ValueError> for Malformed {
    fn from(error: value::ValueError) -> Self {
        Self(error.to_string().into())
    }
}
