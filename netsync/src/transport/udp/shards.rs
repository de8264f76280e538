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
    gate::{Gate, Opened},
    secure,
    secure::{ConnectRequest, Grant, PrivateKey, Seal},
};
use crate::{
    base::{
        ids::{AccountId, PeerId},
        lock::lock,
        reason::DisconnectReason,
    },
    transport::TransportEvent,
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
    Handshake {
        request: Seal,
        account: AccountId,
        /// As it is sent, and as it must come back. renetcode would take that of any handshake.
        challenge: [Box<[u8]>; 2],
    },
    Connected(PeerId),
}

struct Route {
    shard: u64,
    gate: Gate,
    stage: Stage,
}

struct Shard {
    netcode: NetcodeServer,
    /// Each that it has taken a request from, with the token.
    addresses: Vec<(SocketAddr, Seal)>,
    idle_for: Duration,
}

struct Connected {
    shard: u64,
    client: u64,
    account: AccountId,
}

pub(super) struct Shards {
    security: Option<Security>,
    shards: BTreeMap<u64, Shard>,
    /// Counts shards and peers.
    made: u64,
    /// Senders choose the keys, so this is the standard library's map, whose hashes they can't predict.
    routes: std::collections::HashMap<SocketAddr, Route>,
    sessions: HashMap<PeerId, Connected>,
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
    fn open(&mut self) -> (u64, &mut Shard) {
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
        let (&id, newest) =
            self.shards.iter_mut().next_back().expect("one has just been made if there was none");
        newest.idle_for = Duration::ZERO;
        (id, newest)
    }

    fn drop_shard(&mut self, id: u64) {
        for (address, _) in self.shards.remove(&id).into_iter().flat_map(|shard| shard.addresses) {
            if self.routes.get(&address).is_some_and(|route| route.shard == id) {
                self.routes.remove(&address);
            }
        }
    }

    fn check(&self, request: &ConnectRequest) -> Option<Grant> {
        let Some(Security { key, public_addresses, used_tokens }) = &self.security else {
            let taken =
                self.shards.values().next_back().map_or(&[][..], |newest| &newest.addresses);
            let is_fresh = request.expiry() >= secure::FOR_GOOD
                && taken.iter().all(|&(_, seal)| seal != request.seal());
            return request.open(&PrivateKey::PUBLIC).filter(|_| is_fresh);
        };
        request.open(key).filter(|grant| {
            public_addresses.contains(&grant.server)
                && request.expiry() > secure::unix_time()
                && lock(used_tokens).insert(request.seal(), request.expiry()).is_none()
        })
    }

    /// Returns the challenge, unless the token is refused.
    fn begin(&mut self, from: SocketAddr, request: &ConnectRequest) -> Option<Box<[u8]>> {
        let Grant { gates: [gate, mut outward], account, .. } = self.check(request)?;
        let ((id, shard), mut buffer) = (self.open(), [0; _]);
        shard.addresses.push((from, request.seal()));
        let ServerResult::PacketToSend { payload, .. } =
            shard.netcode.process_packet(from, &mut request.to_bytes())
        else {
            return None;
        };
        let sent = Box::<[u8]>::from(payload);
        let Opened::Challenge(due) = outward.open(&sent, &mut buffer)? else { return None };
        let stage = Stage::Handshake {
            request: request.seal(),
            account,
            challenge: [sent.clone(), due.into()],
        };
        self.routes.insert(from, Route { shard: id, gate, stage });
        Some(sent)
    }

    pub(super) fn receive(
        &mut self,
        from: SocketAddr,
        datagram: &mut [u8],
        send: Send,
        report: &mut dyn FnMut(TransportEvent<'_>),
    ) {
        let (request, mut buffer) = (ConnectRequest::parse(datagram), [0; _]);
        let Some(Route { shard: id, gate, stage }) = self.routes.get_mut(&from) else {
            let Some(request) = request else { return };
            return send(
                from,
                &self
                    .begin(from, &request)
                    .unwrap_or_else(|| secure::refusal(request.seal()).into()),
            );
        };
        match (&*stage, gate.open(datagram, &mut buffer)) {
            (&Stage::Connected(peer), Some(Opened::Payload(packet))) => {
                report(TransportEvent::Packet(peer, packet))
            }
            (&Stage::Connected(peer), Some(Opened::Disconnect)) => {
                self.close(peer, &mut |_, _| {});
                report(TransportEvent::Closed(peer, DisconnectReason::ConnectionLost));
            }
            (Stage::Handshake { request: first, challenge: [sent, _], .. }, None)
                if request.is_some_and(|again| again.seal() == *first) =>
            {
                send(from, sent)
            }
            (
                &Stage::Handshake { account, challenge: [_, ref due], .. },
                Some(Opened::Response(echo)),
            ) if echo == &**due => {
                let shard = self.shards.get_mut(id);
                let result = shard.map(|shard| shard.netcode.process_packet(from, datagram));
                let Some(ServerResult::ClientConnected { client_id, payload, .. }) = result else {
                    // Another has its id.
                    self.routes.remove(&from);
                    return;
                };
                send(from, payload);
                self.made += 1;
                let peer = PeerId(self.made);
                *stage = Stage::Connected(peer);
                self.sessions.insert(peer, Connected { shard: *id, client: client_id, account });
                report(TransportEvent::Opened(peer));
            }
            _ => {}
        }
    }

    pub(super) fn update(&mut self, elapsed: Duration, send: Send) {
        let mut abandoned = Vec::new();
        for (&id, Shard { netcode, idle_for, .. }) in &mut self.shards {
            netcode.update(elapsed);
            *idle_for += elapsed;
            let clients = netcode.clients_id();
            abandoned.extend((clients.is_empty() && *idle_for > HANDSHAKE_TIME).then_some(id));
            for client in clients {
                if let ServerResult::PacketToSend { addr, payload } = netcode.update_client(client)
                {
                    send(addr, payload);
                }
            }
        }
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
