//! Paths that are long, lossy or narrow, and that change.

use std::net::UdpSocket;

use super::*;

#[test]
fn a_player_whose_address_changes_plays_on() {
    let (mut net, a, relay) = relayed(base);
    for _ in 0..3 {
        relay.change_port().unwrap();
        assert_plays_on(&mut net, a);
    }
}

#[test]
fn an_address_that_never_answers_gets_at_most_three_times_what_it_sent() {
    let (mut net, a, relay) = relayed(base);
    let server = net.server().resource::<ListeningOn>().addresses()[0];
    let handshake = relay.take_recording().remove(0);
    // The client's next datagrams come from the victim's address, as if it had forged that.
    relay.set_conditions(Conditions { loss: 1.0, ..Conditions::default() });
    net.spawn(Blob(vec![7; 200_000]));
    let mut fresh = Vec::new();
    step_until(&mut net, |_| {
        fresh.extend(relay.take_recording().into_iter().filter(|datagram| datagram.way == Way::Up));
        fresh.len() >= 40
    });
    let (_other_net, other_server) = listen("127.0.0.1:0");
    let cases = [(&[handshake][..], other_server), (&fresh[5..6], server), (&fresh[6..], server)];
    for (datagrams, server) in cases {
        let victim = UdpSocket::bind("127.0.0.1:0").unwrap();
        victim.set_nonblocking(true).unwrap();
        for datagram in datagrams {
            victim.send_to(&datagram.bytes, server).unwrap();
        }
        net.set_frame_time(PAUSE);
        play(&mut net, 200, |_| {});
        let received: usize = std::iter::from_fn(|| victim.recv(&mut [0; 2000]).ok()).sum();
        let sent = bytes(datagrams, Way::Up);
        assert!((1..=3 * sent).contains(&received), "{received} for {sent}");
    }
    relay.set_conditions(Conditions::default());
    assert_plays_on(&mut net, a);
}

#[test]
fn a_restarted_server_is_noticed_long_before_the_timeout() {
    let (mut net, a, relay) = relayed(|app| {
        base(app.add_plugins(NetSyncPlugin::default().with_timeout(secs(1000))));
    });
    // A server that has never met the client is what a crash and a restart leave behind.
    let (_restarted, address) = listen("127.0.0.1:0");
    relay.set_server(address);
    relay.change_port().unwrap();
    step_until(&mut net, |net| net.state(a) == ConnectionState::Offline);
    assert_eq!(net.endings(a), [DisconnectReason::ConnectionLost]);
}

#[test]
fn every_datagram_fits_the_smallest_path_and_the_largest_packet_gets_through() {
    let (mut net, a, relay) = relayed(base);
    let blob = net.spawn(Blob(vec![7; 100_000]));
    step_until(&mut net, |net| net.seen::<Blob>(a, blob).is_some());
    let longest = relay.take_recording().iter().map(|datagram| datagram.bytes.len()).max();
    assert!((1100..=1200).contains(&longest.unwrap()), "{longest:?}");
}

#[test]
fn a_client_joins_over_a_round_trip_of_three_seconds() {
    let (mut net, address) = listen("127.0.0.1:0");
    let relay = Relay::start(address, 0).unwrap();
    relay.set_conditions(Conditions { delay: millis(1500), ..Conditions::default() });
    net.set_frame_time(PAUSE);
    let a = dial(&mut net, relay.address());
    assert_eq!((net.state(a), net.endings(a)), (ConnectionState::Online, vec![]));
}

#[test]
fn an_idle_connection_sends_only_small_datagrams() {
    let (mut net, _, relay) = relayed(base);
    net.set_frame_time(PAUSE);
    play(&mut net, 100, |_| {});
    relay.take_recording();
    play(&mut net, 500, |_| {});
    let recording = relay.take_recording();
    for way in [Way::Up, Way::Down] {
        assert!(
            (1000..4500).contains(&bytes(&recording, way)),
            "{way:?}: {}",
            bytes(&recording, way)
        );
    }
}

#[test]
fn clients_join_over_a_long_link_that_loses_a_third() {
    let (mut net, address) = listen("127.0.0.1:0");
    net.set_frame_time(PAUSE);
    let players = [1, 2, 3, 4, 5, 6, 7, 8].map(|seed| {
        let relay = Relay::start(address, seed).unwrap();
        relay.set_conditions(Conditions { delay: millis(300), loss: 0.3, ..Conditions::default() });
        let client = net.add_app(base);
        net.client(client).commands().connect(relay.address());
        (client, relay)
    });
    step_until(&mut net, |net| {
        players.iter().all(|&(client, _)| {
            assert_eq!(net.endings(client), []);
            net.state(client) == ConnectionState::Online
        })
    });
}
