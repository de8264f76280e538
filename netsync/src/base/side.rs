//! The two ends of a connection.

/// Which end of a connection some code or data belongs to. A host has both.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Server,
    Client,
}
