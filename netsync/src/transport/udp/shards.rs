//! netcode's handshakes and sessions, spread over many small renetcode servers, the *shards*.
//!
//! One renetcode server searches all its clients for every packet, and keeps an abandoned handshake
//! for as long as its sender likes. A shard takes a few handshakes, and is dropped once it has no
//! client left.

use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use bevy_platform::collections::HashMap;
use renetcode::{NetcodeServer, ServerAuthentication, ServerConfig, ServerResult};

use super::{
    PROTOCOL_ID,
    gate::{Gate, Opened},
    request::{ConnectRequest, Grant, refusal},
    secure::{FOREVER, PrivateKey, TokenTag},
    security::Security,
};
use crate::{
    base::{
        ids::{AccountId, PeerId},
        reason::DisconnectReason,
    },
    transport::TransportEvent,
};

const HANDSHAKES_PER_SHARD: usize = 32;
/// A flood of handshakes pushes out the oldest beyond this many shards without a client.
const MAX_IDLE_SHARDS: usize = 64;
/// How long a shard without a client is kept after its latest request.
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// How often expired tokens are forgotten.
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

/// A shard's number. A later shard has a greater one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ShardId(u64);

/// A handshake that waits for the client's response to the challenge.
struct NetcodeHandshake {
    token: TokenTag,
    account: AccountId,
    /// The encrypted challenge, which is sent again if the client repeats its request.
    challenge: Box<[u8]>,
    /// What the response must hold. renetcode would accept the challenge of any handshake.
    expected_response: Box<[u8]>,
}

/// How far an address has got with connecting.
enum Stage {
    Handshake(NetcodeHandshake),
    Connected(PeerId),
}

/// What is done with the datagrams from one address.
struct Route {
    shard: ShardId,
    gate: Gate,
    stage: Stage,
}

/// A request that a shard has taken.
struct TakenRequest {
    from: SocketAddr,
    token: TokenTag,
}

/// A renetcode server for at most [`HANDSHAKES_PER_SHARD`] requests.
struct Shard {
    netcode: NetcodeServer,
    requests: Vec<TakenRequest>,
    since_last_request: Duration,
}

impl Shard {
    fn new(security: Option<&Security>) -> Self {
        let mut config = ServerConfig {
            // Expiry is checked before a request gets here.
            current_time: Duration::ZERO,
            max_clients: HANDSHAKES_PER_SHARD,
            protocol_id: PROTOCOL_ID,
            public_addresses: Vec::new(),
            authentication: ServerAuthentication::Unsecure,
        };
        if let Some(security) = security {
            config.public_addresses = security.public_addresses.clone();
            config.authentication = ServerAuthentication::Secure { private_key: security.key.0 };
        }
        Self {
            netcode: NetcodeServer::new(config),
            requests: Vec::new(),
            since_last_request: Duration::ZERO,
        }
    }

    fn is_full(&self) -> bool {
        self.requests.len() == HANDSHAKES_PER_SHARD
    }

    fn has_taken(&self, token: TokenTag) -> bool {
        self.requests.iter().any(|request| request.token == token)
    }
}

/// A client that has finished its handshake.
struct NetcodeSession {
    shard: ShardId,
    /// What the shard's renetcode server calls the client.
    client_id: u64,
    account: AccountId,
}

/// All the handshakes and sessions of one socket.
#[derive(Default)]
pub(super) struct Shards {
    /// This is `None` for a server without a key.
    security: Option<Security>,
    shards: BTreeMap<ShardId, Shard>,
    /// The latest number that a shard or a peer was given.
    last_id: u64,
    /// Senders choose the keys, so this is the standard library's map, whose hashes they can't predict.
    routes: std::collections::HashMap<SocketAddr, Route>,
    sessions: HashMap<PeerId, NetcodeSession>,
    until_sweep: Duration,
}

/// Sends a datagram to an address.
pub(super) type SendTo<'a> = &'a mut dyn FnMut(SocketAddr, &[u8]);

impl Shards {
    pub(super) fn new(security: Option<Security>) -> Self {
        Self { security, ..Self::default() }
    }

    pub(super) fn account(&self, peer: PeerId) -> Option<AccountId> {
        // Without a key, clients issue their own tokens, which prove nothing.
        match self.security {
            Some(_) => Some(self.sessions.get(&peer)?.account),
            None => None,
        }
    }

    /// Handles one datagram, which may be anything that anyone has sent.
    pub(super) fn receive(
        &mut self,
        from: SocketAddr,
        datagram: &mut [u8],
        send: SendTo,
        report: &mut dyn FnMut(TransportEvent<'_>),
    ) {
        let request = ConnectRequest::parse(datagram);
        let Some(route) = self.routes.get_mut(&from) else {
            if let Some(request) = request {
                match self.begin_handshake(from, &request) {
                    Some(challenge) => send(from, &challenge),
                    None => send(from, &refusal(request.tag())),
                }
            }
            return;
        };
        let mut buffer = [0; _];
        match (&route.stage, route.gate.open(datagram, &mut buffer)) {
            (&Stage::Connected(peer), Some(Opened::Payload(packet))) => {
                report(TransportEvent::Packet(peer, packet));
            }
            (&Stage::Connected(peer), Some(Opened::Disconnect)) => {
                self.close(peer, &mut |_, _| {});
                report(TransportEvent::Closed(peer, DisconnectReason::ConnectionLost));
            }
            (Stage::Handshake(handshake), None)
                if request.is_some_and(|repeated| repeated.tag() == handshake.token) =>
            {
                send(from, &handshake.challenge);
            }
            (Stage::Handshake(handshake), Some(Opened::Response(response)))
                if *response == *handshake.expected_response =>
            {
                let account = handshake.account;
                match self.finish_handshake(from, account, datagram, send) {
                    Some(peer) => report(TransportEvent::Opened(peer)),
                    None => {
                        self.routes.remove(&from);
                    }
                }
            }
            _ => {}
        }
    }

    /// Returns the challenge, unless the token is refused.
    fn begin_handshake(&mut self, from: SocketAddr, request: &ConnectRequest) -> Option<Box<[u8]>> {
        let Grant { from_client, mut to_client, account, .. } = self.accept_token(request)?;
        let token = request.tag();
        let (id, shard) = self.shard_with_room();
        shard.since_last_request = Duration::ZERO;
        shard.requests.push(TakenRequest { from, token });
        let ServerResult::PacketToSend { payload, .. } =
            shard.netcode.process_packet(from, &mut request.to_bytes())
        else {
            return None;
        };
        let challenge = Box::<[u8]>::from(payload);
        let mut buffer = [0; _];
        let Opened::Challenge(body) = to_client.open(&challenge, &mut buffer)? else { return None };
        let handshake = NetcodeHandshake {
            token,
            account,
            challenge: challenge.clone(),
            expected_response: body.into(),
        };
        self.routes.insert(
            from,
            Route { shard: id, gate: from_client, stage: Stage::Handshake(handshake) },
        );
        Some(challenge)
    }

    /// Passes on the right response to a challenge. Returns `None` if renetcode doesn't connect the
    /// client, as when another client has its id.
    fn finish_handshake(
        &mut self,
        from: SocketAddr,
        account: AccountId,
        response: &mut [u8],
        send: SendTo,
    ) -> Option<PeerId> {
        let route = self.routes.get_mut(&from)?;
        let shard = self.shards.get_mut(&route.shard)?;
        let ServerResult::ClientConnected { client_id, payload, .. } =
            shard.netcode.process_packet(from, response)
        else {
            return None;
        };
        send(from, payload);
        self.last_id += 1;
        let peer = PeerId(self.last_id);
        route.stage = Stage::Connected(peer);
        self.sessions.insert(peer, NetcodeSession { shard: route.shard, client_id, account });
        Some(peer)
    }

    /// Returns what the request's token grants, unless it is refused.
    fn accept_token(&self, request: &ConnectRequest) -> Option<Grant> {
        if let Some(security) = &self.security {
            return security.redeem(request);
        }
        let is_repeated = self.newest_shard().is_some_and(|shard| shard.has_taken(request.tag()));
        if is_repeated || request.expiry() < FOREVER {
            return None;
        }
        request.open(&PrivateKey::PUBLIC)
    }

    fn newest_shard(&self) -> Option<&Shard> {
        self.shards.values().next_back()
    }

    /// Returns the newest shard, after adding one if there is no room for another handshake.
    fn shard_with_room(&mut self) -> (ShardId, &mut Shard) {
        if self.newest_shard().is_none_or(Shard::is_full) {
            let mut idle = self
                .shards
                .iter()
                .rev()
                .filter(|(_, shard)| shard.netcode.connected_clients() == 0);
            if let Some((&oldest, _)) = idle.nth(MAX_IDLE_SHARDS - 1) {
                self.drop_shard(oldest);
            }
            self.last_id += 1;
            self.shards.insert(ShardId(self.last_id), Shard::new(self.security.as_ref()));
        }
        let (&id, newest) =
            self.shards.iter_mut().next_back().expect("one has just been made if there was none");
        (id, newest)
    }

    fn drop_shard(&mut self, id: ShardId) {
        let Some(shard) = self.shards.remove(&id) else { return };
        for TakenRequest { from, .. } in shard.requests {
            // The address may have begun again in another shard.
            if self.routes.get(&from).is_some_and(|route| route.shard == id) {
                self.routes.remove(&from);
            }
        }
    }

    /// Sends netcode's keep-alives, and forgets abandoned shards and expired tokens.
    pub(super) fn update(&mut self, elapsed: Duration, send: SendTo) {
        let mut abandoned = Vec::new();
        for (&id, shard) in &mut self.shards {
            shard.netcode.update(elapsed);
            shard.since_last_request += elapsed;
            let clients = shard.netcode.clients_id();
            if clients.is_empty() && shard.since_last_request > HANDSHAKE_TIME {
                abandoned.push(id);
            }
            for client in clients {
                if let ServerResult::PacketToSend { addr, payload } =
                    shard.netcode.update_client(client)
                {
                    send(addr, payload);
                }
            }
        }
        for id in abandoned {
            self.drop_shard(id);
        }
        self.sweep_tokens(elapsed);
    }

    fn sweep_tokens(&mut self, elapsed: Duration) {
        if let Some(left) = self.until_sweep.checked_sub(elapsed) {
            self.until_sweep = left;
            return;
        }
        self.until_sweep = SWEEP_INTERVAL;
        if let Some(security) = &self.security {
            security.forget_expired_tokens();
        }
    }

    pub(super) fn send(&mut self, peer: PeerId, packet: &[u8], send: SendTo) {
        if let Some(session) = self.sessions.get(&peer)
            && let Some(shard) = self.shards.get_mut(&session.shard)
            && let Ok((address, datagram)) =
                shard.netcode.generate_payload_packet(session.client_id, packet)
        {
            send(address, datagram);
        }
    }

    pub(super) fn close(&mut self, peer: PeerId, send: SendTo) {
        if let Some(session) = self.sessions.remove(&peer)
            && let Some(shard) = self.shards.get_mut(&session.shard)
            && let ServerResult::ClientDisconnected { addr, payload, .. } =
                shard.netcode.disconnect(session.client_id)
        {
            self.routes.remove(&addr);
            if let Some(goodbye) = payload {
                send(addr, goodbye);
            }
        }
    }
}
