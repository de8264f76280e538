//! The server's side of all of one socket's connections, as its driver runs them.
//!
//! Whatever goes to an address that is not proved answers one datagram from it, and is at most
//! twice as long. So nobody can use the server to flood someone else.

use std::{
    collections::{BTreeSet, HashMap},
    net::IpAddr,
    time::Duration,
};

use super::{
    answers::Answerer,
    cookie::{Cookie, Cookies},
    driver::{Io, Protocol},
    format::{ConnectionId, Datagram, Frame, MAX_DATAGRAM, Opening, Sealed},
    noise::{self, Cipher},
    socket::Route,
};
use crate::{
    base::{ids::PeerId, random::random, reason::DisconnectReason},
    transport::{
        gate::{Gate, Request, Verdict},
        inbox::News,
        listen::SharedStatus,
        roster::Credentials,
        tokens::{PrivateKey, Security},
    },
};

/// The most handshakes that are unfinished, beyond which the oldest is dropped. The fastest flood
/// leaves each of them four seconds.
const MAX_HANDSHAKES: usize = 4096;
/// No handshake is begun while this many new connections wait for the game's next frame.
const MAX_UNSEEN: usize = 512;
/// For how long frames from a new address count before it is proved.
const LONGEST_MOVE: Duration = Duration::from_secs(4);
const LONGEST_HANDSHAKE: Duration = Duration::from_secs(15);
/// For how long a client that goes on sending is told again why its connection was closed.
const LONGEST_GOODBYE: Duration = Duration::from_secs(3);

enum Stage {
    /// The server has sent this answer to the opening, and waits for the ticket.
    Handshake {
        opening: Opening,
        answer: Vec<u8>,
    },
    Open,
    Closed {
        goodbye: Frame<'static>,
    },
}

struct Connection {
    id: ConnectionId,
    /// Where the client is. Its receipt proves the first route, and a challenge each later one.
    route: Route,
    /// When a frame last came by that route.
    route_used_at: Duration,
    cipher: Cipher,
    stage: Stage,
    stage_began: Duration,
}

impl Connection {
    fn send_to(&mut self, route: Route, frame: Frame, io: &mut Io) {
        if let Some(sealed) = self.cipher.seal(frame, &mut io.scratch) {
            io.batch.add(&io.socket, route, Datagram::ToClient(sealed));
        }
    }

    fn send(&mut self, frame: Frame, io: &mut Io) {
        self.send_to(self.route, frame, io);
    }

    fn is_over(&self, now: Duration) -> bool {
        match self.stage {
            Stage::Handshake { .. } => now - self.stage_began > LONGEST_HANDSHAKE,
            Stage::Closed { .. } => now - self.stage_began > LONGEST_GOODBYE,
            // The game has its own timeouts.
            Stage::Open => false,
        }
    }
}

/// What all of a server's sockets have in common.
pub(in crate::transport) struct Terms {
    pub(in crate::transport) identity: PrivateKey,
    /// This is `None` except on a secure server.
    pub(in crate::transport) security: Option<Security>,
    /// A player who moves here from another server has no token, and proves its account later.
    pub(in crate::transport) takes_moves: bool,
    pub(in crate::transport) status: SharedStatus,
}

pub(super) struct Listener {
    key: noise::Key,
    /// This is `None` except on a secure server.
    security: Option<Security>,
    needs_ticket: bool,
    gate: Gate,
    answerer: Answerer,
    cookies: Cookies,
    connections: bevy_platform::collections::HashMap<PeerId, Connection>,
    /// Strangers choose the keys of this map and the next, so their hashes are not predictable.
    by_id: HashMap<ConnectionId, PeerId>,
    /// These two have the connections that are in their handshake. A later one has a greater id.
    by_request: HashMap<(Route, Opening), PeerId>,
    handshakes: BTreeSet<PeerId>,
    next_peer: PeerId,
}

impl Listener {
    pub(super) fn new(terms: &Terms) -> Self {
        Self {
            key: terms.identity.handshake_key(),
            security: terms.security.clone(),
            needs_ticket: terms.security.is_some() && !terms.takes_moves,
            answerer: Answerer::new(terms.status.clone()),
            gate: Gate::new(),
            cookies: Cookies::new(),
            connections: Default::default(),
            by_id: HashMap::new(),
            by_request: HashMap::new(),
            handshakes: BTreeSet::new(),
            next_peer: PeerId(0),
        }
    }

    fn read_request(&mut self, route: Route, opening: Opening, cookie: Cookie, io: &mut Io) {
        let is_proved =
            cookie != Cookie::default() && self.cookies.proves(cookie, route.peer, io.now);
        if !is_proved && !self.gate.has_time_for_stranger(io.now) {
            return;
        }
        if let Some(peer) = self.by_request.get(&(route, opening))
            && let Some(Connection { stage: Stage::Handshake { answer, .. }, .. }) =
                self.connections.get(peer)
        {
            io.send(route, Datagram::Accept(answer));
            return;
        }
        if io.unseen_connections >= MAX_UNSEEN {
            return;
        }
        let request = Request { from: route.peer.ip(), is_proved };
        match self.gate.judge(request, self.handshakes.len(), io.now) {
            Verdict::Accept => self.accept(route, opening, io),
            Verdict::AskForProof => {
                let cookie = self.cookies.make(route.peer, io.now);
                io.send(route, Datagram::Prove { opening, cookie });
            }
            Verdict::Ignore => {}
        }
    }

    fn accept(&mut self, route: Route, opening: Opening, io: &mut Io) {
        if self.handshakes.len() >= MAX_HANDSHAKES
            && let Some(&oldest) = self.handshakes.first()
        {
            self.forget(oldest);
        }
        let id = ConnectionId(random());
        // The client asks again, and then gets another id.
        if self.by_id.contains_key(&id) {
            return;
        }
        let Some((cipher, answer)) = noise::respond(&self.key, &opening, id) else { return };
        io.send(route, Datagram::Accept(&answer));
        let peer = self.next_peer;
        self.next_peer.0 += 1;
        self.by_id.insert(id, peer);
        self.by_request.insert((route, opening), peer);
        self.handshakes.insert(peer);
        let stage = Stage::Handshake { opening, answer };
        let now = io.now;
        let connection =
            Connection { id, route, route_used_at: now, cipher, stage, stage_began: now };
        self.connections.insert(peer, connection);
    }

    fn read_sealed(&mut self, route: Route, id: ConnectionId, sealed: Sealed, io: &mut Io) {
        let Some(&peer) = self.by_id.get(&id) else {
            if let Some(&echo) = sealed.ciphertext.last_chunk()
                && self.gate.has_time_for_stranger(io.now)
            {
                io.send(route, Datagram::Gone(echo));
            }
            return;
        };
        let Some(connection) = self.connections.get_mut(&peer) else { return };
        let mut buffer = [0; MAX_DATAGRAM];
        let Some(frame) = connection.cipher.open(sealed, &mut buffer) else { return };
        if route == connection.route {
            connection.route_used_at = io.now;
        }
        match (&connection.stage, frame) {
            (Stage::Handshake { .. }, Frame::Ticket { receipt, ticket })
                if receipt == connection.cipher.receipt =>
            {
                let address = connection.route.peer.ip();
                self.check_ticket(peer, address, ticket, io);
            }
            (Stage::Open, Frame::Close) => {
                io.news.push(News::Closed(peer, DisconnectReason::ConnectionLost));
                self.forget(peer);
            }
            (_, Frame::Close) => self.forget(peer),
            (Stage::Open, Frame::Challenge(cookie)) => {
                if self.cookies.proves(cookie, route.peer, io.now) {
                    if route.peer.ip() != connection.route.peer.ip() {
                        io.news.push(News::AddressChanged(peer, route.peer.ip()));
                    }
                    connection.route = route;
                    connection.route_used_at = io.now;
                }
            }
            (Stage::Open, _) => {
                if route != connection.route {
                    let challenge = Frame::Challenge(self.cookies.make(route.peer, io.now));
                    connection.send_to(route, challenge, io);
                }
                match frame {
                    // Otherwise the game would go on sending to an address that the client has left.
                    _ if io.now - connection.route_used_at > LONGEST_MOVE => {}
                    Frame::Packet(packet) => io.news.push(News::Packet(peer, packet.into())),
                    Frame::Busy => io.news.push(News::Busy(peer)),
                    _ => {}
                }
            }
            (&Stage::Closed { goodbye }, _) => connection.send_to(route, goodbye, io),
            // The ticket was lost, and the client will send both again.
            (Stage::Handshake { .. }, _) => {}
        }
    }

    fn check_ticket(&mut self, peer: PeerId, address: IpAddr, ticket: &[u8], io: &mut Io) {
        let account = self.security.as_ref().and_then(|security| security.redeem(ticket));
        if account.is_some() || (!self.needs_ticket && ticket.is_empty()) {
            self.enter(peer, Stage::Open, io.now);
            io.news.push(News::Opened(peer, Credentials { account, address: Some(address) }));
        } else {
            self.say_goodbye(peer, Frame::Refuse, io);
        }
    }

    fn say_goodbye(&mut self, peer: PeerId, goodbye: Frame<'static>, io: &mut Io) {
        if let Some(connection) = self.enter(peer, Stage::Closed { goodbye }, io.now) {
            connection.send(goodbye, io);
        }
    }

    /// Moves a connection to a stage that is past the handshake.
    fn enter(&mut self, peer: PeerId, stage: Stage, now: Duration) -> Option<&mut Connection> {
        self.unlist_handshake(peer);
        let connection = self.connections.get_mut(&peer)?;
        connection.stage = stage;
        connection.stage_began = now;
        Some(connection)
    }

    fn forget(&mut self, peer: PeerId) {
        self.unlist_handshake(peer);
        if let Some(connection) = self.connections.remove(&peer) {
            self.by_id.remove(&connection.id);
        }
    }

    fn unlist_handshake(&mut self, peer: PeerId) {
        if let Some(&Connection { route, stage: Stage::Handshake { opening, .. }, .. }) =
            self.connections.get(&peer)
        {
            self.by_request.remove(&(route, opening));
            self.handshakes.remove(&peer);
        }
    }
}

impl Protocol for Listener {
    fn receive(&mut self, route: Route, datagram: Datagram, io: &mut Io) {
        match datagram {
            Datagram::Request { opening, cookie } => self.read_request(route, opening, cookie, io),
            Datagram::ToServer(id, sealed) => self.read_sealed(route, id, sealed, io),
            Datagram::Query(tag) => self.answerer.answer(route, tag, io),
            _ => {}
        }
    }

    fn send(&mut self, peer: PeerId, packet: &[u8], io: &mut Io) {
        if let Some(connection @ Connection { stage: Stage::Open, .. }) =
            self.connections.get_mut(&peer)
        {
            connection.send(Frame::Packet(packet), io);
        }
    }

    fn close(&mut self, peer: PeerId, io: &mut Io) {
        self.say_goodbye(peer, Frame::Close, io);
    }

    fn sweep(&mut self, is_busy: bool, io: &mut Io) {
        let mut over = Vec::new();
        for (&peer, connection) in &mut self.connections {
            if connection.is_over(io.now) {
                over.push(peer);
            } else if is_busy && matches!(connection.stage, Stage::Open) {
                connection.send(Frame::Busy, io);
            }
        }
        for peer in over {
            self.forget(peer);
        }
    }

    fn is_crowded(&self) -> bool {
        const CROWD: usize = 32;
        self.connections.len() - self.handshakes.len() >= CROWD
    }
}
