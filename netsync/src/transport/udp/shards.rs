//! netcode's handshakes and sessions, spread over many small servers.
//!
//! One renetcode server searches all its clients for every packet, and keeps an abandoned handshake
//! for as long as its sender likes. A shard takes a few handshakes, and is dropped once it has no
//! client left.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use bevy_platform::collections::HashMap;
use renetcode::{NetcodeServer, ServerAuthentication, ServerConfig, ServerResult};

use super::{
    PROTOCOL_ID,
    secure::{self, PrivateKey, Request, Seal},
};
use crate::{
    AccountId, DisconnectReason,
    transport::{PeerId, TransportEvent, memory::lock},
};

const HANDSHAKES_PER_SHARD: usize = 32;
/// A flood of handshakes pushes out the oldest beyond this many shards without a client.
const MAX_IDLE_SHARDS: usize = 64;
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);

/// What makes a server secure.
#[derive(Clone)]
pub(crate) struct Security {
    pub(crate) key: PrivateKey,
    /// Those that tokens may name, besides the one that is bound.
    pub(crate) public_addresses: Vec<SocketAddr>,
    /// Until each expires. All of a server's sockets share them.
    pub(crate) used_tokens: Arc<Mutex<HashMap<Seal, Duration>>>,
}

/// How far an address has got.
enum Stage {
    /// With the request that was accepted.
    Handshake(Box<[u8]>),
    Connected(PeerId),
}

struct Shard {
    netcode: NetcodeServer,
    addresses: Vec<SocketAddr>,
    idle_for: Duration,
}

struct Session {
    shard: u64,
    client: u64,
    account: AccountId,
}

pub(super) struct Shards {
    security: Option<Security>,
    shards: BTreeMap<u64, Shard>,
    /// Counts shards and peers.
    made: u64,
    /// Each address with its shard. Senders choose the
    /// keys, so this is the standard library's map, whose hashes they can't predict.
    routes: std::collections::HashMap<SocketAddr, (u64, Stage)>,
    sessions: HashMap<PeerId, Session>,
    until_sweep: Duration,
}

pub(super) type Send<'a> = &'a mut dyn FnMut(SocketAddr, &[u8]);

impl Shards {
    pub(super) fn new(security: Option<Security>) -> Self {
        let (shards, made, routes, sessions, until_sweep) = Default::default();
        Self { security, shards, made, routes, sessions, until_sweep }
    }

    pub(super) fn account(&self, peer: PeerId) -> Option<AccountId> {
        self.security.as_ref().and(self.sessions.get(&peer)).map(|session| session.account)
    }

    /// Returns the shard for a new handshake.
    fn open(&mut self, from: SocketAddr, request: &[u8]) -> u64 {
        if self
            .shards
            .last_key_value()
            .is_none_or(|(_, shard)| shard.addresses.len() == HANDSHAKES_PER_SHARD)
        {
            let mut idle = self
                .shards
                .iter()
                .rev()
                .filter(|(_, shard)| shard.netcode.connected_clients() == 0);
            idle.nth(MAX_IDLE_SHARDS - 1)
                .map(|(&id, _)| id)
                .into_iter()
                .for_each(|id| self.drop_shard(id));
            let netcode = NetcodeServer::new(ServerConfig {
                // Expiry is checked before a request gets here.
                current_time: Duration::ZERO,
                max_clients: HANDSHAKES_PER_SHARD,
                protocol_id: PROTOCOL_ID,
                public_addresses: self
                    .security
                    .iter()
                    .flat_map(|of| of.public_addresses.clone())
                    .collect(),
                authentication: match &self.security {
                    Some(security) => ServerAuthentication::Secure { private_key: security.key.0 },
                    None => ServerAuthentication::Unsecure,
                },
            });
            self.made += 1;
            self.shards.insert(
                self.made,
                Shard { netcode, addresses: Vec::new(), idle_for: Duration::ZERO },
            );
        }
        let mut newest =
            self.shards.last_entry().expect("one has just been made if there was none");
        newest.get_mut().addresses.push(from);
        newest.get_mut().idle_for = Duration::ZERO;
        self.routes.insert(from, (*newest.key(), Stage::Handshake(request.into())));
        *newest.key()
    }

    fn drop_shard(&mut self, id: u64) {
        for address in self.shards.remove(&id).into_iter().flat_map(|shard| shard.addresses) {
            if self.routes.get(&address).is_some_and(|&(shard, _)| shard == id) {
                self.routes.remove(&address);
            }
        }
    }

    /// Without a key, no client's token has expired, however wrong its clock is.
    fn accepts(&self, request: &Request) -> bool {
        let Some(Security { key, used_tokens, .. }) = &self.security else {
            return request.is_issued_with(&PrivateKey::PUBLIC);
        };
        request.expiry() > secure::unix_time()
            && request.is_issued_with(key)
            && lock(used_tokens).insert(request.seal(), request.expiry()).is_none()
    }

    pub(super) fn receive(
        &mut self,
        from: SocketAddr,
        datagram: &mut [u8],
        send: Send,
        report: &mut dyn FnMut(TransportEvent<'_>),
    ) {
        let request = Request::parse(datagram);
        // netcode would take any datagram of this kind for a request, and check far less.
        let is_request = datagram.first().is_some_and(|prefix| prefix & 0x0f == 0);
        let (id, peer) = match (self.routes.get(&from), &request) {
            (Some((id, Stage::Connected(peer))), _) if !is_request => (*id, Some(*peer)),
            (Some((id, Stage::Handshake(accepted))), _)
                if !is_request || **accepted == *datagram =>
            {
                (*id, None)
            }
            (Some(_), _) | (None, None) => return,
            (None, Some(request)) if self.accepts(request) => (self.open(from, datagram), None),
            (None, Some(request)) => return send(from, &secure::refusal(request.seal())),
        };
        let (seal, Some(shard)) = (request.map(|request| request.seal()), self.shards.get_mut(&id))
        else {
            return;
        };
        match (shard.netcode.process_packet(from, datagram), peer) {
            (ServerResult::Payload { payload, .. }, Some(peer)) => {
                report(TransportEvent::Packet(peer, payload))
            }
            (ServerResult::PacketToSend { payload, .. }, _) => send(from, payload),
            (ServerResult::ClientConnected { client_id, user_data, payload, .. }, None) => {
                send(from, payload);
                self.made += 1;
                let (peer, account) = (PeerId(self.made), secure::account(&user_data));
                self.routes.insert(from, (id, Stage::Connected(peer)));
                self.sessions.insert(peer, Session { shard: id, client: client_id, account });
                report(TransportEvent::Opened(peer));
            }
            (ServerResult::ClientDisconnected { .. }, _) => self.lose(from, report),
            // The token names another server.
            (ServerResult::None, _) => {
                seal.into_iter().for_each(|seal| send(from, &secure::refusal(seal)))
            }
            _ => {}
        }
    }

    fn lose(&mut self, address: SocketAddr, report: &mut dyn FnMut(TransportEvent<'_>)) {
        if let Some((_, Stage::Connected(peer))) = self.routes.remove(&address) {
            self.sessions.remove(&peer);
            report(TransportEvent::Closed(peer, DisconnectReason::ConnectionLost));
        }
    }

    pub(super) fn update(
        &mut self,
        elapsed: Duration,
        send: Send,
        report: &mut dyn FnMut(TransportEvent<'_>),
    ) {
        let (mut lost, mut abandoned) = (Vec::new(), Vec::new());
        for (&id, Shard { netcode, idle_for, .. }) in &mut self.shards {
            netcode.update(elapsed);
            *idle_for += elapsed;
            let clients = netcode.clients_id();
            abandoned.extend((clients.is_empty() && *idle_for > HANDSHAKE_TIME).then_some(id));
            for client in clients {
                match netcode.update_client(client) {
                    ServerResult::PacketToSend { addr, payload } => send(addr, payload),
                    ServerResult::ClientDisconnected { addr, .. } => lost.push(addr),
                    _ => {}
                }
            }
        }
        lost.into_iter().for_each(|address| self.lose(address, report));
        abandoned.into_iter().for_each(|id| self.drop_shard(id));
        self.until_sweep = self.until_sweep.checked_sub(elapsed).unwrap_or_else(|| {
            let now = secure::unix_time();
            self.security
                .iter()
                .for_each(|of| lock(&of.used_tokens).retain(|_, expiry| *expiry > now));
            HANDSHAKE_TIME
        });
    }

    pub(super) fn send(&mut self, peer: PeerId, packet: &[u8], send: Send) {
        if let Some(session) = self.sessions.get(&peer)
            && let Some(shard) = self.shards.get_mut(&session.shard)
            && let Ok((address, datagram)) =
                shard.netcode.generate_payload_packet(session.client, packet)
        {
            send(address, datagram);
        }
    }

    pub(super) fn close(&mut self, peer: PeerId, send: Send) {
        if let Some(session) = self.sessions.remove(&peer)
            && let Some(shard) = self.shards.get_mut(&session.shard)
            && let ServerResult::ClientDisconnected { addr, payload, .. } =
                shard.netcode.disconnect(session.client)
        {
            self.routes.remove(&addr);
            payload.into_iter().for_each(|payload| send(addr, payload));
        }
    }
}
