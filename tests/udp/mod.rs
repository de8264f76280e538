//! Real sockets, on loopback.

mod dialling;
mod floods;
mod keys;
mod long_frames;
mod observers;
mod paths;
mod queries;

use std::{net::SocketAddr, thread::sleep};

use udp_relay::{Conditions, Recorded, Relay, Way};

use crate::support::*;

/// The real time that each step leaves to the sockets' threads. The game's clock so runs at most a
/// few times faster than theirs.
const PAUSE: Duration = Duration::from_millis(4);

#[track_caller]
pub(crate) fn step_until(net: &mut TestNet, mut done: impl FnMut(&mut TestNet) -> bool) {
    for _ in 0..5000 {
        if done(net) {
            return;
        }
        net.step();
        sleep(PAUSE);
    }
    panic!("it never happened");
}

/// Runs `frames` steps, and has `each` act before every one.
pub(crate) fn play(net: &mut TestNet, frames: u32, mut each: impl FnMut(&mut TestNet)) {
    for _ in 0..frames {
        each(net);
        net.step();
        sleep(PAUSE);
    }
}

fn restart(net: &mut TestNet, config: impl Into<ServerConfig>) -> SocketAddr {
    net.server().commands().disconnect();
    net.server().commands().start_server(config);
    net.step();
    net.server().resource::<ListeningOn>().addresses()[0]
}

fn listen(config: impl Into<ServerConfig>) -> (TestNet, SocketAddr) {
    let mut net = TestNet::new(base);
    let address = restart(&mut net, config);
    (net, address)
}

/// Returns once the client is online, or has given up.
pub(crate) fn dial(net: &mut TestNet, config: impl Into<ClientConfig>) -> TestClient {
    dial_as(net, base, config)
}

pub(crate) fn dial_as(
    net: &mut TestNet,
    game: impl FnOnce(&mut App),
    config: impl Into<ClientConfig>,
) -> TestClient {
    let client = net.add_app(game);
    net.client(client).commands().connect(config);
    net.step();
    step_until(net, |net| {
        matches!(net.state(client), ConnectionState::Online | ConnectionState::Offline)
    });
    client
}

/// A server, and a client that has joined it through a relay.
fn relayed(game: impl Fn(&mut App) + Copy + 'static) -> (TestNet, TestClient, Relay) {
    let mut net = TestNet::new(game);
    let relay = Relay::start(restart(&mut net, "127.0.0.1:0"), 0).unwrap();
    let client = dial_as(&mut net, game, relay.address());
    assert_eq!(net.state(client), ConnectionState::Online);
    (net, client, relay)
}

/// Asserts that a change still reaches the client, and that no connection has ended.
#[track_caller]
pub(crate) fn assert_plays_on(net: &mut TestNet, client: TestClient) {
    let unit = net.spawn(health(1));
    step_until(net, |net| {
        net.seen::<Health>(client, unit).is_some() || net.state(client) == ConnectionState::Offline
    });
    assert_eq!(net.endings(client), []);
    assert_eq!(net.server().resource::<Endings>().clients, []);
}

fn bytes(recording: &[Recorded], way: Way) -> usize {
    let sent = recording.iter().filter(|datagram| datagram.way == way);
    sent.map(|datagram| datagram.bytes.len()).sum()
}
