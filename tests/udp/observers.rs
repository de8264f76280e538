//! Someone on the path, who sees every datagram and can send any.

use std::net::UdpSocket;

use super::*;

const SECRET: &str = "swordfish swordfish";

#[derive(ServerCommand, ClientRpc, Serialize, Deserialize)]
struct Say(String);

fn chat(app: &mut App) {
    base(app);
    app.add_server_command(|say: FromClient<Say>, mut journal: ResMut<Journal>| {
        journal.note(&say.0)
    })
    .add_client_rpc(|say: FromServer<Say>, mut journal: ResMut<Journal>| journal.note(&say.0));
}

/// Has each side say the secret once, and returns all datagrams since the client dialled.
fn record_a_chat(net: &mut TestNet, client: TestClient, relay: &Relay) -> Vec<Recorded> {
    net.client(client).commands().send_command(Say(SECRET.into()));
    net.server().commands().send_rpc(To::All, Say(SECRET.into()));
    step_until(net, |net| !take_journal(net.server()).is_empty());
    step_until(net, |net| !net.journal(client).is_empty());
    relay.take_recording()
}

#[test]
fn by_default_nothing_is_readable_and_no_two_sessions_look_alike() {
    let recordings = [(); 2].map(|()| {
        let (mut net, a, relay) = relayed(chat);
        record_a_chat(&mut net, a, &relay)
    });
    let mut tags = std::collections::HashSet::new();
    for datagram in recordings.iter().flatten() {
        assert!(!datagram.bytes.windows(9).any(|window| window == b"swordfish"));
        // The steps of a handshake may be repeated.
        let is_frame = matches!(datagram.bytes[0], 4 | 5);
        assert!(!is_frame || tags.insert(datagram.bytes.last_chunk::<16>()));
    }
}

#[test]
fn a_recording_achieves_nothing_when_it_is_played_again_or_altered() {
    let (mut net, a, relay) = relayed(chat);
    let server = net.server().resource::<ListeningOn>().addresses()[0];
    let recording = record_a_chat(&mut net, a, &relay);
    let elsewhere = UdpSocket::bind("127.0.0.1:0").unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut attack = |net: &mut TestNet| {
        for datagram in &recording {
            let mut flipped = datagram.clone();
            flipped.bytes[rng.usize(..datagram.bytes.len())] ^= 1 << rng.u8(..8);
            let mut cut = datagram.clone();
            cut.bytes.truncate(rng.usize(..datagram.bytes.len()));
            for datagram in [datagram, &flipped, &cut] {
                relay.inject(datagram);
                elsewhere.send_to(&datagram.bytes, server).unwrap();
            }
            play(net, 1, |_| {});
        }
    };
    for _ in 0..5 {
        attack(&mut net);
    }
    assert_plays_on(&mut net, a);
    assert_eq!((take_journal(net.server()), net.journal(a)), (vec![], vec![]));
    assert_eq!(count::<ClientId>(net.server()), 1);

    net.client(a).commands().disconnect();
    step_until(&mut net, |net| count::<ClientId>(net.server()) == 0);
    attack(&mut net);
    assert_eq!((take_journal(net.server()), count::<ClientId>(net.server())), (vec![], 0));
    assert_nothing_logged();
}

#[test]
fn a_false_notice_of_a_restart_ends_no_working_connection() {
    let (mut net, a, relay) = relayed(base);
    play(&mut net, 400, |_| {
        for datagram in relay.take_recording() {
            let bytes = [&[6], &datagram.bytes[datagram.bytes.len() - 16..]].concat();
            relay.inject(&Recorded { way: Way::Down, bytes });
        }
    });
    assert_plays_on(&mut net, a);
}
