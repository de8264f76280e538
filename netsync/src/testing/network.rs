//! The packets between a [`TestNet`](super::TestNet)'s apps. It uses only the transport trait.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use crate::{
    transport::{Link, PeerId, Transport, TransportEvent, memory::lock, simulator::Lane},
    wire::link::payload_len,
};

#[derive(Default)]
pub(super) struct Network {
    pub(super) now: Duration,
    /// By peer id. Each attempt to connect has its own.
    wires: Vec<Wire>,
    /// By client.
    pub(super) clients: Vec<Line>,
}

#[derive(Default)]
pub(super) struct Line {
    link: Link,
    pub(super) bytes_received: u64,
    pub(super) bytes_sent: u64,
}

struct Wire {
    client: usize,
    up: Lane,
    down: Lane,
    accepted: bool,
    /// Cleared when either end hangs up, after which nothing more is put on the wire for it.
    server_listens: bool,
    client_listens: bool,
}

pub(super) type Shared = Arc<Mutex<Network>>;

impl Network {
    pub(super) fn set_link(&mut self, client: usize, link: Link) {
        self.clients[client].link = link;
        for (peer, wire) in (0..).zip(&mut self.wires).filter(|(_, wire)| wire.client == client) {
            wire.up.set_link(link, 2 * peer);
            wire.down.set_link(link, 2 * peer + 1);
        }
    }

    pub(super) fn carries_messages(&self) -> bool {
        let lanes = self
            .wires
            .iter()
            .flat_map(|w| [(&w.up, w.server_listens), (&w.down, w.client_listens)]);
        lanes
            .filter(|(_, heard)| *heard)
            .flat_map(|(lane, _)| lane.in_flight())
            .any(|p| payload_len(p) > 0)
    }
}

pub(super) struct ServerEnd {
    network: Shared,
    peers: Vec<usize>,
}

impl ServerEnd {
    pub(super) fn new(network: &Shared) -> Self {
        Self { network: network.clone(), peers: Vec::new() }
    }
}

impl Transport for ServerEnd {
    fn poll(&mut self, _: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        let Network { now, wires, .. } = &mut *lock(&self.network);
        for (peer, wire) in
            wires.iter_mut().enumerate().filter(|(_, w)| !w.accepted && w.client_listens)
        {
            (wire.accepted, wire.server_listens) = (true, true);
            self.peers.push(peer);
            report(TransportEvent::Opened(PeerId(peer as u64)));
        }
        for &peer in &self.peers {
            while let Some(packet) = wires[peer].up.receive(*now) {
                report(TransportEvent::Packet(PeerId(peer as u64), &packet));
            }
        }
    }

    fn send(&mut self, peer: PeerId, packet: &[u8]) {
        let Network { now, wires, .. } = &mut *lock(&self.network);
        let wire = &mut wires[peer.0 as usize];
        if wire.client_listens {
            wire.down.send(*now, packet);
        }
    }

    fn close(&mut self, peer: PeerId) {
        self.peers.retain(|&open| open as u64 != peer.0);
        lock(&self.network).wires[peer.0 as usize].server_listens = false;
    }
}

pub(super) struct ClientEnd {
    network: Shared,
    peer: usize,
    opened: bool,
}

impl ClientEnd {
    pub(super) fn new(shared: &Shared, client: usize) -> Self {
        let mut network = lock(shared);
        let (peer, link) = (network.wires.len(), network.clients[client].link);
        let (up, down) = (Lane::new(link, 2 * peer as u64), Lane::new(link, 2 * peer as u64 + 1));
        network.wires.push(Wire {
            client,
            up,
            down,
            accepted: false,
            server_listens: false,
            client_listens: false,
        });
        Self { network: shared.clone(), peer, opened: false }
    }
}

impl Transport for ClientEnd {
    fn poll(&mut self, _: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        let Network { now, wires, clients } = &mut *lock(&self.network);
        let wire = &mut wires[self.peer];
        if !std::mem::replace(&mut self.opened, true) {
            wire.client_listens = true;
            report(TransportEvent::Opened(PeerId(0)));
        }
        while let Some(packet) = wire.down.receive(*now) {
            clients[wire.client].bytes_received += payload_len(&packet) as u64;
            report(TransportEvent::Packet(PeerId(0), &packet));
        }
    }

    fn send(&mut self, _: PeerId, packet: &[u8]) {
        let Network { now, wires, clients } = &mut *lock(&self.network);
        let wire = &mut wires[self.peer];
        clients[wire.client].bytes_sent += payload_len(packet) as u64;
        if wire.server_listens || !wire.accepted {
            wire.up.send(*now, packet);
        }
    }

    fn close(&mut self, _: PeerId) {
        lock(&self.network).wires[self.peer].client_listens = false;
    }
}
