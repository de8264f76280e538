//! Decides whether a client accepts the key that a server has proved.

use std::sync::{Arc, OnceLock};

use super::keys::ServerKey;
use crate::base::reason::DisconnectReason;

#[derive(Clone)]
pub(crate) enum Trust {
    /// Any server is accepted for a session's first connection, and only that one afterwards.
    /// Otherwise whoever caused an outage could collect the resume secret. Clones share the key.
    FirstUse(Arc<OnceLock<ServerKey>>),
    Pinned(ServerKey),
    /// The key is that of a token.
    Token(ServerKey),
}

impl Default for Trust {
    fn default() -> Self {
        Self::FirstUse(Arc::default())
    }
}

impl Trust {
    pub(crate) fn check(&self, key: ServerKey) -> Result<(), DisconnectReason> {
        let (expected, reason) = match self {
            // A server without an identity has another key once it has restarted.
            Self::FirstUse(first) => (first.get_or_init(|| key), DisconnectReason::CannotResume),
            Self::Pinned(expected) => (expected, DisconnectReason::WrongServerKey),
            Self::Token(expected) => (expected, DisconnectReason::TokenRefused),
        };
        if key == *expected { Ok(()) } else { Err(reason) }
    }
}
