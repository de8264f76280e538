//! Decides which tickets a server accepts.

use std::{
    collections::BTreeSet,
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use super::{
    keys::PrivateKey,
    token::{Claims, TicketId, unix_time},
};
use crate::base::{ids::AccountId, lock::lock};

/// What a secure server needs to check tickets.
#[derive(Clone)]
pub(super) struct Security {
    key: PrivateKey,
    /// The addresses that a ticket may name. Each socket adds the one that it is bound to.
    pub(super) public_addresses: Vec<SocketAddr>,
    /// The tickets that have been used, in the order in which they expire and can be forgotten. All
    /// of a server's sockets share them.
    used: Arc<Mutex<BTreeSet<(Duration, TicketId)>>>,
}

impl Security {
    pub(super) fn new(key: PrivateKey, public_addresses: Vec<SocketAddr>) -> Self {
        Self { key, public_addresses, used: Arc::default() }
    }

    /// Uses up a ticket, if it is authentic, for this server, unexpired and unused.
    pub(super) fn redeem(&self, ticket: &[u8]) -> Option<AccountId> {
        let claims = Claims::open(ticket, &self.key)?;
        let mut used = lock(&self.used);
        let now = unix_time();
        if !self.public_addresses.contains(&claims.server) || claims.expiry <= now {
            return None;
        }
        while used.first().is_some_and(|&(expiry, _)| expiry <= now) {
            used.pop_first();
        }
        used.insert((claims.expiry, claims.id)).then_some(claims.account)
    }
}
