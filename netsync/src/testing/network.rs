//! The packets between a [`TestNet`](super::TestNet)'s apps. It uses only the transport trait.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use crate::{
    base::{ids::PeerId, lock::lock},
    link::lanes::payload_len,
    transport::{Link, Transport, TransportEvent, simulator::Lane},
};

#[derive(Default)]
pub(super) struct Network {
    pub(super) now: Duration,
    /// By peer id. Each attempt to connect has its own, until both ends are done with it.
    wires: BTreeMap<u64, Wire>,
    attempts: u64,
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
        for (peer, wire) in self.wires.iter_mut().filter(|(_, wire)| wire.client == client) {
            wire.up.set_link(link, 2 * peer);
            wire.down.set_link(link, 2 * peer + 1);
        }
    }

    fn hang_up(&mut self, peer: u64, end: fn(&mut Wire) -> &mut bool) {
        let Some(wire) = self.wires.get_mut(&peer) else { return };
        *end(wire) = false;
        if !wire.server_listens && !wire.client_listens {
            self.wires.remove(&peer);
        }
    }

    pub(super) fn carries_messages(&self) -> bool {
        let lanes = self
            .wires
            .values()
            .flat_map(|w| [(&w.up, w.server_listens), (&w.down, w.client_listens)]);
        lanes
            .filter(|(_, heard)| *heard)
            .flat_map(|(lane, _)| lane.in_flight())
            .any(|p| payload_len(p) > 0)
    }
}

pub(super) struct ServerEnd {
    network: Shared,
    peers: Vec<u64>,
}

impl ServerEnd {
    pub(super) fn new(network: &Shared) -> Self {
        Self { network: network.clone(), peers: Vec::new() }
    }
}

impl Transport for ServerEnd {
    fn poll(&mut self, _: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        let Network { now, wires, .. } = &mut *lock(&self.network);
        for (&peer, wire) in wires.iter_mut().filter(|(_, w)| !w.accepted && w.client_listens) {
            (wire.accepted, wire.server_listens) = (true, true);
            self.peers.push(peer);
            report(TransportEvent::Opened(PeerId(peer)));
        }
        for &peer in &self.peers {
            while let Some(packet) = wires.get_mut(&peer).and_then(|wire| wire.up.receive(*now)) {
                report(TransportEvent::Packet(PeerId(peer), &packet));
            }
        }
    }

    fn send(&mut self, peer: PeerId, packet: &[u8]) {
        let Network { now, wires, .. } = &mut *lock(&self.network);
        if let Some(wire) = wires.get_mut(&peer.0).filter(|wire| wire.client_listens) {
            wire.down.send(*now, packet);
        }
    }

    fn close(&mut self, peer: PeerId) {
        self.peers.retain(|&open| open != peer.0);
        lock(&self.network).hang_up(peer.0, |wire| &mut wire.server_listens);
    }
}

pub(super) struct ClientEnd {
    network: Shared,
    peer: u64,
    opened: bool,
}

impl ClientEnd {
    pub(super) fn new(shared: &Shared, client: usize) -> Self {
        let mut network = lock(shared);
        let (peer, link) = (network.attempts, network.clients[client].link);
        network.attempts += 1;
        let (up, down) = (Lane::new(link, 2 * peer), Lane::new(link, 2 * peer + 1));
        network.wires.insert(
            peer,
            Wire {
                client,
                up,
                down,
                accepted: false,
                server_listens: false,
                client_listens: false,
            },
        );
        Self { network: shared.clone(), peer, opened: false }
    }
}

impl Transport for ClientEnd {
    fn poll(&mut self, _: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        let Network { now, wires, clients, .. } = &mut *lock(&self.network);
        let Some(wire) = wires.get_mut(&self.peer) else { return };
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
        let Network { now, wires, clients, .. } = &mut *lock(&self.network);
        let Some(wire) = wires.get_mut(&self.peer) else { return };
        clients[wire.client].bytes_sent += payload_len(packet) as u64;
        if wire.server_listens || !wire.accepted {
            wire.up.send(*now, packet);
        }
    }

    fn close(&mut self, _: PeerId) {
        lock(&self.network).hang_up(self.peer, |wire| &mut wire.client_listens);
    }
}

impl Drop for ClientEnd {
    fn drop(&mut self) {
        self.close(PeerId(0));
    }
}
