//! The error for bytes that can't be read.

/// Bytes from a peer that don't follow the protocol.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Malformed(pub(crate) std::borrow::Cow<'static, str>);

impl Malformed {
    pub(crate) const fn new(what: &'static str) -> Self {
        Self(std::borrow::Cow::Borrowed(what))
    }
}
