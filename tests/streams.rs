//! A transport that is a stream, a peer that is hidden, and a listener that fails.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use netsync::transport::{PeerId, Transport, TransportEvent};

use crate::{
    prediction::{Boxer, Controls, boxer},
    support::*,
};

#[derive(Component, NetSync, Clone, Debug, PartialEq)]
struct Motion(#[sync(unreliable, hook = note_motion)] u32, #[sync(unreliable)] [u64; 30]);

fn note_motion(change: FieldChange<u32>, mut journal: ResMut<Journal>) {
    journal.note(change.new);
}

#[derive(ClientRpc, Serialize, Deserialize)]
struct Numbered(u32);

fn streamed(app: &mut App) {
    base(app);
    app.sync_component::<Motion>().add_client_rpc(
        |rpc: FromServer<Numbered>, mut journal: ResMut<Journal>| journal.note(rpc.0),
    );
}

#[derive(Default)]
struct Socket {
    up: VecDeque<Vec<u8>>,
    down: VecDeque<Vec<u8>>,
    /// Whether nothing reaches the client for now.
    is_stalled: bool,
    /// Whether the server's packets are dropped before the socket.
    is_dropping: bool,
    is_hidden: bool,
    has_failed: bool,
    /// The bytes that it has taken from the server.
    taken: usize,
}

struct End {
    socket: Arc<Mutex<Socket>>,
    is_server: bool,
}

const PEER: PeerId = PeerId(0);

impl Transport for End {
    fn poll(&mut self, _: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        let socket = &mut *self.socket.lock().unwrap();
        report(TransportEvent::Opened(PEER));
        let queue = match self.is_server {
            true => &mut socket.up,
            false if socket.is_stalled => return,
            false => &mut socket.down,
        };
        for packet in queue.drain(..) {
            report(TransportEvent::Packet(PEER, &packet));
        }
        if self.is_server && socket.is_hidden {
            report(TransportEvent::Hidden(PEER));
        }
        if self.is_server && socket.has_failed {
            report(TransportEvent::Failed(DisconnectReason::Transport { detail: "broken".into() }));
        }
    }

    fn send(&mut self, _: PeerId, packet: &[u8]) {
        let socket = &mut *self.socket.lock().unwrap();
        if !self.is_server {
            socket.up.push_back(packet.into());
        } else if !socket.is_dropping {
            socket.taken += packet.len();
            socket.down.push_back(packet.into());
        }
    }

    fn close(&mut self, _: PeerId) {}

    fn is_stream(&self, _: PeerId) -> bool {
        true
    }
}

struct Rig {
    net: TestNet,
    client: TestClient,
    socket: Arc<Mutex<Socket>>,
}

impl Rig {
    fn start(game: fn(&mut App), socket: Socket) -> Self {
        let mut net = TestNet::new(game);
        let socket = Arc::new(Mutex::new(socket));
        let config =
            net.server_config().with_transport(End { socket: socket.clone(), is_server: true });
        net.server().commands().disconnect();
        net.server().commands().start_server(config);
        let client = net.add_app(game);
        let end = End { socket: socket.clone(), is_server: false };
        net.client(client).commands().connect(ClientConfig::from_transport(end));
        net.run_for(millis(200));
        Self { net, client, socket }
    }

    fn joined() -> Self {
        let mut rig = Self::start(streamed, Socket::default());
        rig.net.run_for(secs(2));
        rig
    }

    fn socket(&self) -> std::sync::MutexGuard<'_, Socket> {
        self.socket.lock().unwrap()
    }

    fn set_hidden(&mut self, is_hidden: bool) {
        self.socket().is_hidden = is_hidden;
        self.net.set_frozen(self.client, is_hidden);
    }
}

#[test]
fn what_a_stream_has_taken_is_not_sent_again_however_late_it_arrives() {
    let mut rig = Rig::joined();
    rig.socket().is_stalled = true;
    rig.socket().taken = 0;
    let blob = rig.net.spawn(Blob(vec![7; 100_000]));
    rig.net.run_for(secs(5));
    rig.socket().is_stalled = false;
    rig.net.run_for(secs(1));
    assert!(rig.net.seen::<Blob>(rig.client, blob).is_some());
    let taken = rig.socket().taken;
    assert!((100_000..108_000).contains(&taken), "{taken}");
}

#[test]
fn what_is_dropped_before_a_stream_is_repaired_even_if_it_is_the_first_or_the_last() {
    let mut rig = Rig::start(streamed, Socket { is_dropping: true, ..Socket::default() });
    rig.socket().is_dropping = false;
    let unit = rig.net.spawn((health(1), Motion(0, [0; 30])));
    rig.net.run_for(secs(2));
    assert_eq!(rig.net.state(rig.client), ConnectionState::Online);

    rig.socket().is_dropping = true;
    rig.net.edit::<Health>(unit).hp = 2;
    rig.net.edit::<Motion>(unit).0 = 2;
    rig.net.run_for(millis(100));
    rig.socket().is_dropping = false;
    rig.net.run_for(millis(1500));
    rig.net.assert_in_sync();
}

#[test]
fn a_stream_that_drops_at_random_loses_no_call_and_ends_in_sync() {
    for seed in 0..10 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut rig = Rig::joined();
        let unit = rig.net.spawn(Blob(Vec::new()));
        for number in 0..300 {
            rig.socket().is_dropping = rng.u8(..10) == 0;
            rig.socket().is_stalled ^= rng.u8(..20) == 0;
            rig.net.edit::<Blob>(unit).0 = vec![number as u8; rng.usize(..3000)];
            rig.net.server().commands().send_rpc(To::All, Numbered(number));
            rig.net.step();
        }
        rig.socket().is_dropping = false;
        rig.socket().is_stalled = false;
        rig.net.settle();
        rig.net.assert_in_sync();
        let expected: Vec<_> = (0..300).map(|number| number.to_string()).collect();
        assert_eq!(rig.net.journal(rig.client), expected, "seed {seed}");
    }
}

#[test]
fn behind_a_stream_that_is_backed_up_newer_motion_replaces_older() {
    let mut rig = Rig::joined();
    let unit = rig.net.spawn(Motion(0, [0; 30]));
    rig.net.run_for(secs(1));
    rig.socket().is_stalled = true;
    rig.socket().taken = 0;
    for step in 1..=240 {
        *rig.net.edit(unit) = Motion(step, [u64::MAX - u64::from(step); 30]);
        rig.net.step();
    }
    // All of the motion would take 65 kB.
    let taken = rig.socket().taken;
    assert!(taken < 12_000, "{taken}");
    rig.socket().is_stalled = false;
    rig.net.run_for(millis(500));
    assert_eq!(rig.net.journal(rig.client).last().unwrap(), "240");
}

#[test]
fn a_hidden_client_is_sent_nothing_and_comes_back_to_the_present_with_every_call() {
    let mut rig = Rig::joined();
    let unit = rig.net.spawn(Blob(Vec::new()));
    rig.net.step();
    rig.set_hidden(true);
    rig.socket().taken = 0;
    for second in 0..600 {
        rig.net.edit::<Blob>(unit).0 = vec![second as u8; 5000];
        rig.net.server().commands().send_rpc(To::All, Numbered(second));
        rig.net.run_for(secs(1));
    }
    assert!(rig.socket().taken < 10_000);
    rig.set_hidden(false);
    rig.net.run_for(secs(1));
    rig.net.assert_in_sync();
    assert_eq!(rig.net.journal(rig.client).len(), 600);
    // The changes of those ten minutes are 3 MB.
    let taken = rig.socket().taken;
    assert!(taken < 100_000, "{taken}");
    assert_nothing_logged();
}

#[test]
fn the_calls_that_have_waited_for_a_hidden_client_come_over_several_frames() {
    let mut rig = Rig::joined();
    rig.set_hidden(true);
    for number in 0..100_000 {
        rig.net.server().commands().send_rpc(To::All, Numbered(number));
        if number % 1000 == 0 {
            rig.net.step();
        }
    }
    rig.net.step();
    rig.set_hidden(false);
    let mut calls = Vec::new();
    for _ in 0..60 {
        rig.net.step();
        let in_frame = rig.net.journal(rig.client);
        assert!(in_frame.len() < 25_000, "{}", in_frame.len());
        calls.extend(in_frame);
    }
    assert!(calls.into_iter().eq((0..100_000).map(|number| number.to_string())));
}

/// An acknowledgement names its tick by 16 bits, which wrap in 36 minutes.
#[test]
fn a_player_predicts_rightly_after_it_was_hidden_for_forty_minutes() {
    let game = |app: &mut App| {
        base(app.add_plugins(NetSyncPlugin::default().with_step_interval(millis(100))));
        app.sync_component::<Controls>().sync_component::<Boxer>();
    };
    let mut rig = Rig::start(game, Socket::default());
    let avatar = rig.net.spawn_for(rig.client, boxer());
    rig.net.run_for(secs(2));
    rig.set_hidden(true);
    rig.net.run_for(secs(60));
    rig.net.edit::<Boxer>(avatar).punches = 7;
    rig.net.run_for(secs(39 * 60));
    rig.set_hidden(false);
    rig.net.run_for(secs(2));
    assert_eq!(rig.net.seen::<Boxer>(rig.client, avatar).unwrap().punches, 7);
}

#[test]
fn a_hidden_client_that_is_kicked_finds_the_reason_when_it_returns() {
    let mut rig = Rig::joined();
    rig.set_hidden(true);
    rig.net.run_for(secs(5));
    let client = rig.net.client_entity(rig.client);
    rig.net.server().commands().kick(client, "idle");
    rig.net.run_for(secs(60));
    rig.set_hidden(false);
    rig.net.step();
    assert_eq!(rig.net.endings(rig.client)[0].to_string(), "Kicked from the server: idle");
}

#[test]
fn a_listener_that_fails_takes_only_its_own_clients_along() {
    let mut rig = Rig::joined();
    let other = rig.net.add_client();
    rig.net.settle();
    rig.socket().has_failed = true;
    let unit = rig.net.spawn(health(1));
    rig.net.run_for(secs(1));
    assert_eq!(rig.net.server().resource::<Endings>().clients, [DisconnectReason::ConnectionLost]);
    assert!(rig.net.seen::<Health>(other, unit).is_some());
    assert_logged_once("broken");
}

#[test]
fn a_server_ends_with_its_last_listener() {
    let mut net = TestNet::new(base);
    let socket = Arc::new(Mutex::new(Socket { has_failed: true, ..Socket::default() }));
    let host = net.add_app(base);
    let config = ServerConfig::closed().with_transport(End { socket, is_server: true });
    net.client(host).commands().start_host(config);
    net.step();
    assert_eq!(net.endings(host)[0].to_string(), "The network failed: broken.");
}
