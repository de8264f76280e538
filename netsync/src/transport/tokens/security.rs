//! Decides which tickets a server accepts.

use std::{
    collections::BTreeSet,
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use super::{
    keys::PrivateKey,
    token::{Claims, TicketId},
};
use crate::{
    base::{ids::AccountId, lock::lock, reason::DisconnectReason, time::unix_time},
    transport::{address::ListeningOn, failure},
};

/// What a game has said about its server's keys.
#[derive(Default)]
pub(crate) struct ServerKeys {
    /// The key of a secure server, which is its identity too.
    pub(crate) token_key: Option<PrivateKey>,
    pub(crate) identity: Option<PrivateKey>,
    pub(crate) public_addresses: Vec<SocketAddr>,
}

impl ServerKeys {
    /// This is `None` unless the server is secure.
    pub(crate) fn security(&self) -> Result<Option<Security>, DisconnectReason> {
        if let (Some(token_key), Some(identity)) = (&self.token_key, &self.identity)
            && token_key.server_key() != identity.server_key()
        {
            return Err(failure(
                "a server with a private key has that as its identity, and no other",
            ));
        }
        Ok(self.token_key.clone().map(|key| Security { key, state: Arc::default() }))
    }

    pub(crate) fn identity(&self) -> PrivateKey {
        self.identity.clone().or(self.token_key.clone()).unwrap_or_else(PrivateKey::generate)
    }

    /// The addresses by which a token may name a server that has bound these sockets.
    pub(crate) fn addresses_for_tokens(
        &self,
        bound: &ListeningOn,
    ) -> Result<Vec<SocketAddr>, DisconnectReason> {
        let unnamed = match bound.sockets().find(|address| address.ip().is_unspecified()) {
            Some(address) => Some(address.to_string()),
            None => bound.sockets().next().is_none().then(|| "this server".into()),
        };
        if let Some(unnamed) = unnamed
            && self.public_addresses.is_empty()
        {
            return Err(failure(format!(
                "no token can name {unnamed}; call `with_public_address`"
            )));
        }
        Ok(self.public_addresses.iter().copied().chain(bound.sockets()).collect())
    }
}

/// What a secure server needs to check tickets. All of its listeners share one.
#[derive(Clone)]
pub(crate) struct Security {
    key: PrivateKey,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// The addresses that a ticket may name.
    addresses: Vec<SocketAddr>,
    /// The tickets that have been used, in the order in which they expire and can be forgotten.
    used: BTreeSet<(Duration, TicketId)>,
}

impl Security {
    pub(crate) fn add_addresses(&self, addresses: impl IntoIterator<Item = SocketAddr>) {
        lock(&self.state).addresses.extend(addresses);
    }

    /// Uses up a ticket, if it is authentic, for this server, unexpired and unused.
    pub(crate) fn redeem(&self, ticket: &[u8]) -> Option<AccountId> {
        let claims = Claims::open(ticket, &self.key)?;
        let State { addresses, used } = &mut *lock(&self.state);
        let now = unix_time();
        if !addresses.contains(&claims.server) || claims.expiry <= now {
            return None;
        }
        while used.first().is_some_and(|&(expiry, _)| expiry <= now) {
            used.pop_first();
        }
        used.insert((claims.expiry, claims.id)).then_some(claims.account)
    }
}
