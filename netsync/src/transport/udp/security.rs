//! Decides which connect tokens a secure server accepts.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use bevy_platform::collections::HashMap;

use super::{
    request::{ConnectRequest, Grant},
    secure::{PrivateKey, TokenTag, unix_time},
};
use crate::base::lock::lock;

/// What a secure server needs to check tokens.
#[derive(Clone)]
pub(crate) struct Security {
    pub(crate) key: PrivateKey,
    /// The addresses that a token may name. Each socket adds the one that it is bound to.
    pub(crate) public_addresses: Vec<SocketAddr>,
    /// The tokens that have been used, each with the Unix time at which it expires and can be
    /// forgotten. All of a server's sockets share them.
    pub(crate) used_tokens: Arc<Mutex<HashMap<TokenTag, Duration>>>,
}

impl Security {
    /// Uses up the request's token, if it is authentic, for this server, unexpired and unused.
    pub(super) fn redeem(&self, request: &ConnectRequest) -> Option<Grant> {
        let grant = request.open(&self.key)?;
        if !self.public_addresses.contains(&grant.server) || request.expiry() <= unix_time() {
            return None;
        }
        let is_unused = lock(&self.used_tokens).insert(request.tag(), request.expiry()).is_none();
        is_unused.then_some(grant)
    }

    pub(super) fn forget_expired_tokens(&self) {
        let now = unix_time();
        lock(&self.used_tokens).retain(|_, expiry| *expiry > now);
    }
}
