//! The packets between a [`TestNet`](super::TestNet)'s apps. It uses only the transport trait.
//!
//! Each client has a *line*, which lasts as long as the net. Each of its attempts to connect has a
//! *wire*, which lasts until both ends are done with it.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use super::{
    TestClient,
    tunnel::{End, Tunnel},
};
use crate::{
    base::{ids::PeerId, lock::lock},
    link::lanes::payload_len,
    transport::{Link, Transport, TransportEvent, simulator::Pipe},
};

/// What a client calls its only peer.
const SERVER: PeerId = PeerId(0);

/// The state that the transports of all the apps share.
#[derive(Default)]
pub(super) struct Network {
    /// The virtual time.
    pub(super) now: Duration,
    /// The key is what the server calls the client at the other end.
    wires: BTreeMap<PeerId, Wire>,
    /// How many wires there have been.
    attempts: u64,
    /// A line for each [`TestClient`], in order.
    pub(super) lines: Vec<Line>,
    tunnel: Option<Tunnel>,
}

/// One client's link, and its traffic over all its connections.
#[derive(Default)]
pub(super) struct Line {
    up: Link,
    down: Link,
    /// Whether a link has ever done more to its packets than delay them, which no stream does.
    has_faults: bool,
    pub(super) address: Option<IpAddr>,
    pub(super) bytes_received: u64,
    pub(super) bytes_sent: u64,
}

/// One connection, or one attempt to make it.
struct Wire {
    client: TestClient,
    /// The packets to the server.
    up: Pipe,
    /// The packets to the client.
    down: Pipe,
    /// The address that the server was last told.
    address: Option<IpAddr>,
    /// Whether the server has been told of the connection.
    is_accepted: bool,
    /// Each of these is cleared when its end hangs up, and nothing more is then sent to that end.
    server_listens: bool,
    client_listens: bool,
}

impl End {
    /// The number of the pipe that leads to this end. No two pipes share one, so that each makes
    /// its own random choices.
    fn pipe_number(self, peer: PeerId) -> u64 {
        match self {
            Self::Server => 2 * peer.0,
            Self::Client => 2 * peer.0 + 1,
        }
    }
}

pub(super) type SharedNetwork = Arc<Mutex<Network>>;

impl Network {
    pub(super) fn new() -> SharedNetwork {
        Arc::new(Mutex::new(Self { tunnel: Tunnel::from_environment(), ..Self::default() }))
    }

    fn is_stream(&self, peer: PeerId) -> bool {
        self.tunnel.as_ref().is_some_and(Tunnel::is_stream)
            && self.wires.get(&peer).is_some_and(|wire| !self.lines[wire.client.0].has_faults)
    }

    pub(super) fn set_links(&mut self, client: TestClient, up: Link, down: Link) {
        self.lines[client.0].has_faults |= !up.only_delays() || !down.only_delays();
        (self.lines[client.0].up, self.lines[client.0].down) = (up, down);
        for (&peer, wire) in &mut self.wires {
            if wire.client == client {
                wire.up.set_link(up, End::Server.pipe_number(peer));
                wire.down.set_link(down, End::Client.pipe_number(peer));
            }
        }
    }

    /// Adds a wire at which neither end listens yet.
    fn add_wire(&mut self, client: TestClient) -> PeerId {
        let peer = PeerId(self.attempts);
        let Line { up, down, address, .. } = self.lines[client.0];
        self.attempts += 1;
        let wire = Wire {
            client,
            up: Pipe::new(up, End::Server.pipe_number(peer)),
            down: Pipe::new(down, End::Client.pipe_number(peer)),
            address,
            is_accepted: false,
            server_listens: false,
            client_listens: false,
        };
        self.wires.insert(peer, wire);
        peer
    }

    fn hang_up(&mut self, peer: PeerId, end: End) {
        let Some(wire) = self.wires.get_mut(&peer) else { return };
        match end {
            End::Server => wire.server_listens = false,
            End::Client => wire.client_listens = false,
        }
        if !wire.server_listens && !wire.client_listens {
            self.wires.remove(&peer);
        }
    }

    /// Whether a packet that does more than keep a link alive is on its way to an end that listens.
    pub(super) fn carries_messages(&self) -> bool {
        let has_messages = |pipe: &Pipe| pipe.in_flight().any(|packet| payload_len(packet) > 0);
        self.wires.values().any(|wire| {
            (wire.server_listens && has_messages(&wire.up))
                || (wire.client_listens && has_messages(&wire.down))
        })
    }
}

/// Takes the packets that have crossed a pipe by `now`.
fn arrivals(pipe: &mut Pipe, now: Duration, tunnel: &mut Option<Tunnel>, to: End) -> Vec<Vec<u8>> {
    let packets: Vec<_> = std::iter::from_fn(|| pipe.receive(now)).collect();
    match tunnel {
        Some(tunnel) => tunnel.carry(&packets, to),
        None => packets,
    }
}

/// The server's transport.
pub(super) struct ServerEnd {
    network: SharedNetwork,
    /// The connections that it has accepted and not closed.
    peers: Vec<PeerId>,
}

impl ServerEnd {
    pub(super) fn new(network: &SharedNetwork) -> Self {
        Self { network: network.clone(), peers: Vec::new() }
    }
}

impl Transport for ServerEnd {
    fn poll(&mut self, _: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        let Network { now, wires, lines, tunnel, .. } = &mut *lock(&self.network);
        for (&peer, wire) in wires.iter_mut() {
            if !wire.is_accepted && wire.client_listens {
                wire.is_accepted = true;
                wire.server_listens = true;
                self.peers.push(peer);
                report(TransportEvent::Opened(peer));
            }
        }
        for &peer in &self.peers {
            let Some(wire) = wires.get_mut(&peer) else { continue };
            let address = lines[wire.client.0].address;
            if std::mem::replace(&mut wire.address, address) != address {
                report(TransportEvent::AddressChanged(peer));
            }
            for packet in arrivals(&mut wire.up, *now, tunnel, End::Server) {
                report(TransportEvent::Packet(peer, &packet));
            }
        }
    }

    fn send(&mut self, peer: PeerId, packet: &[u8]) {
        let Network { now, wires, .. } = &mut *lock(&self.network);
        if let Some(wire) = wires.get_mut(&peer)
            && wire.client_listens
        {
            wire.down.send(*now, packet);
        }
    }

    fn close(&mut self, peer: PeerId) {
        self.peers.retain(|&open| open != peer);
        lock(&self.network).hang_up(peer, End::Server);
    }

    fn address(&self, peer: PeerId) -> Option<IpAddr> {
        lock(&self.network).wires.get(&peer)?.address
    }

    fn is_stream(&self, peer: PeerId) -> bool {
        lock(&self.network).is_stream(peer)
    }
}

/// A client's transport for one attempt to connect.
pub(super) struct ClientEnd {
    network: SharedNetwork,
    /// The key of its wire.
    peer: PeerId,
    /// Whether the connection has been reported as open.
    is_open: bool,
}

impl ClientEnd {
    pub(super) fn new(network: &SharedNetwork, client: TestClient) -> Self {
        let peer = lock(network).add_wire(client);
        Self { network: network.clone(), peer, is_open: false }
    }
}

impl Transport for ClientEnd {
    fn poll(&mut self, _: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        let Network { now, wires, lines, tunnel, .. } = &mut *lock(&self.network);
        let Some(wire) = wires.get_mut(&self.peer) else { return };
        if !self.is_open {
            self.is_open = true;
            wire.client_listens = true;
            report(TransportEvent::Opened(SERVER));
        }
        for packet in arrivals(&mut wire.down, *now, tunnel, End::Client) {
            lines[wire.client.0].bytes_received += payload_len(&packet) as u64;
            report(TransportEvent::Packet(SERVER, &packet));
        }
    }

    fn send(&mut self, _: PeerId, packet: &[u8]) {
        let Network { now, wires, lines, .. } = &mut *lock(&self.network);
        let Some(wire) = wires.get_mut(&self.peer) else { return };
        lines[wire.client.0].bytes_sent += payload_len(packet) as u64;
        if wire.server_listens || !wire.is_accepted {
            wire.up.send(*now, packet);
        }
    }

    fn close(&mut self, _: PeerId) {
        lock(&self.network).hang_up(self.peer, End::Client);
    }

    fn is_stream(&self, _: PeerId) -> bool {
        lock(&self.network).is_stream(self.peer)
    }
}

impl Drop for ClientEnd {
    fn drop(&mut self) {
        self.close(SERVER);
    }
}
