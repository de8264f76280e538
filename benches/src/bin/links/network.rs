//! What joins the clients to the server: the test kit's links, or real sockets and relays.

use std::{
    thread,
    time::{Duration, Instant},
};

use netsync::{prelude::*, testing::*};
use udp_relay::{Bottleneck, Conditions, Relay, Way};

use crate::{case::Case, game};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Medium {
    /// Links in memory, on a virtual clock.
    Simulated,
    /// UDP on loopback, in real time.
    Udp,
}

pub(crate) struct Network {
    pub(crate) clients: Vec<TestClient>,
    /// Over UDP there is one for each client.
    relays: Vec<Relay>,
    seed: u64,
    started: Instant,
}

impl Network {
    /// Adds the case's clients, and has them connect.
    pub(crate) fn new(net: &mut TestNet, case: Case, medium: Medium, seed: u64) -> Self {
        let mut network =
            Self { clients: Vec::new(), relays: Vec::new(), seed, started: Instant::now() };
        match medium {
            Medium::Simulated => {
                network.clients.extend((0..case.clients).map(|_| net.add_client()))
            }
            Medium::Udp => network.connect_over_udp(net, case),
        }
        network.set_conditions(net, case.conditions());
        network.started = Instant::now();
        network
    }

    fn connect_over_udp(&mut self, net: &mut TestNet, case: Case) {
        let server = net.server();
        server.commands().disconnect();
        server.commands().start_server("127.0.0.1:0");
        server.flush();
        let address = server.resource::<ListeningOn>().addresses()[0];
        for _ in 0..case.clients {
            let relay = Relay::start(address, self.seed).expect("loopback has a free port");
            let client = net.add_app(|app| game::build(app, case));
            net.client(client).commands().connect(relay.address());
            self.clients.push(client);
            self.relays.push(relay);
        }
    }

    pub(crate) fn set_conditions(&self, net: &mut TestNet, conditions: Conditions) {
        for relay in &self.relays {
            relay.set_conditions(conditions);
        }
        let Conditions { delay, jitter, loss, bottleneck } = conditions;
        let mut link = Link::ideal()
            .with_delay(delay)
            .with_jitter(jitter)
            .with_loss(loss)
            .with_seed(self.seed);
        if let Some(Bottleneck { bytes_per_second, queue }) = bottleneck {
            link = link.with_bottleneck(Bandwidth::bytes_per_second(bytes_per_second), queue);
        }
        for &client in &self.clients {
            net.set_link(client, link);
        }
    }

    pub(crate) fn change_addresses(&self) {
        for relay in &self.relays {
            relay.change_port().expect("loopback has a free port");
        }
    }

    /// Over UDP, waits until the run is as old in real time as by its own clock.
    pub(crate) fn keep_pace(&self, now: Duration) {
        if !self.relays.is_empty() {
            thread::sleep(now.saturating_sub(self.started.elapsed()));
        }
    }

    /// The bytes of UDP payload that the server and the clients have sent since the last call.
    pub(crate) fn take_udp_bytes(&self) -> [u64; 2] {
        let mut totals = [0; 2];
        for datagram in self.relays.iter().flat_map(Relay::take_recording) {
            totals[usize::from(datagram.way == Way::Up)] += datagram.bytes.len() as u64;
        }
        totals
    }
}
