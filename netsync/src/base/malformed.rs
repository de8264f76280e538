//! The error for bytes that can't be read.

use std::borrow::Cow;

/// Says how the bytes from a peer break the protocol.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Malformed(pub(crate) Cow<'static, str>);

impl Malformed {
    pub(crate) const fn new(what: &'static str) -> Self {
        Self(Cow::Borrowed(what))
    }
}
