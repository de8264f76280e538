//! netsync's end of the benchmark's network, through its public transport trait.

use std::time::Duration;

use bevy::prelude::*;
use netsync::{
    prelude::*,
    transport::{PeerId, Transport, TransportEvent},
};

use crate::link::Network;

pub(crate) struct End {
    network: Network,
    client: Option<usize>,
    opened: usize,
}

impl End {
    /// Starts the server, or connects the client with this number.
    pub(crate) fn start(app: &mut App, network: &Network, client: Option<usize>) {
        let end = Self { network: network.clone(), client, opened: 0 };
        let mut commands = app.world_mut().commands();
        match client {
            None => commands.start_server(
                ServerConfig::closed().with_transport(end).with_max_clients(usize::MAX),
            ),
            Some(_) => commands.connect(ClientConfig::from_transport(end)),
        }
        app.world_mut().flush();
    }
}

impl Transport for End {
    fn poll(&mut self, _: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        let mut wires = self.network.wires();
        let mine = self.client.map_or(0..wires.len(), |client| client..client + 1);
        for number in mine {
            let peer = PeerId(number as u64);
            if number >= self.opened {
                self.opened = number + 1;
                report(TransportEvent::Opened(peer));
            }
            let wire = &mut wires[number];
            let lane = if self.client.is_some() { &mut wire.down } else { &mut wire.up };
            while let Some(packet) = lane.receive() {
                report(TransportEvent::Packet(peer, &packet));
            }
        }
    }

    fn send(&mut self, peer: PeerId, packet: &[u8]) {
        let wire = &mut self.network.wires()[peer.0 as usize];
        if self.client.is_some() { wire.up.send(packet) } else { wire.down.send(packet) }
    }

    fn close(&mut self, _: PeerId) {}
}
