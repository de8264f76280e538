//! Takes a test's packets through a real transport, if the environment names one.
//!
//! A packet enters the tunnel when the virtual network delivers it, and the test waits until it has
//! come out. So the test keeps its virtual clock and its simulated links.

use std::{
    thread,
    time::{Duration, Instant},
};

use crate::{
    base::{ids::PeerId, settings::Settings},
    transport::{Transport, TransportEvent, listen::Listeners},
    world::config::{ClientConfig, ServerConfig},
};

const VARIABLE: &str = "NETSYNC_TEST_TRANSPORT";
const LOOPBACK: &str = "127.0.0.1:0";
/// So many packets fit every buffer on the way.
const BATCH: usize = 32;
const PATIENCE: Duration = Duration::from_secs(30);

/// One end of a wire.
#[derive(Clone, Copy)]
pub(super) enum End {
    Server,
    Client,
}

/// A server's transport and a client's, connected over loopback.
pub(super) struct Tunnel {
    client: Box<dyn Transport>,
    server: Box<dyn Transport>,
}

/// Each end has one peer, and the built-in transports count from zero.
const PEER: PeerId = PeerId(0);

impl Tunnel {
    pub(super) fn from_environment() -> Option<Self> {
        let config = match std::env::var(VARIABLE).ok()?.as_str() {
            "udp" => ServerConfig::new(LOOPBACK),
            #[cfg(feature = "websocket")]
            "websocket" => ServerConfig::closed().with_websocket(LOOPBACK),
            #[cfg(feature = "webtransport")]
            "webtransport" => ServerConfig::closed().with_webtransport(LOOPBACK),
            other => panic!(
                "{VARIABLE} is `{other}`, which is not the feature of a transport that is on"
            ),
        };
        let settings = Settings::default();
        let mut listeners = Listeners::open(config.listen, Vec::new(), &settings)
            .unwrap_or_else(|reason| panic!("{reason}"));
        let bound = listeners.listening_on()?;
        let address = bound.urls().pop().unwrap_or_else(|| bound.addresses()[0].to_string());
        let client = ClientConfig::new(address).dialler.dial(&settings);
        let mut client = client.unwrap_or_else(|reason| panic!("{reason}"));
        wait_for(client.as_mut(), |event| matches!(event, TransportEvent::Opened(_)));
        let mut tunnel = Self { client, server: listeners.transports.pop()? };
        // A server knows of its client from the first packet on.
        tunnel.carry(&[vec![0]], End::Server);
        Some(tunnel)
    }

    pub(super) fn is_stream(&self) -> bool {
        self.server.is_stream(PEER)
    }

    /// Sends the packets to one end, and returns what has arrived there.
    pub(super) fn carry(&mut self, packets: &[Vec<u8>], to: End) -> Vec<Vec<u8>> {
        let (sender, receiver) = match to {
            End::Server => (&mut self.client, &mut self.server),
            End::Client => (&mut self.server, &mut self.client),
        };
        let mut arrived = Vec::new();
        for batch in packets.chunks(BATCH) {
            for packet in batch {
                sender.send(PEER, packet);
            }
            sender.flush();
            let expected = arrived.len() + batch.len();
            wait_for(receiver.as_mut(), |event| {
                if let TransportEvent::Packet(_, packet) = event {
                    arrived.push(packet.to_vec());
                }
                arrived.len() == expected
            });
        }
        arrived
    }
}

fn wait_for(transport: &mut dyn Transport, mut is_last: impl FnMut(TransportEvent) -> bool) {
    let started = Instant::now();
    let mut is_done = false;
    while !is_done {
        assert!(started.elapsed() < PATIENCE, "the transport of {VARIABLE} has lost a packet");
        thread::yield_now();
        transport.poll(Duration::ZERO, &mut |event| is_done |= is_last(event));
    }
}
