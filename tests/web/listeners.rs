//! What a WebSocket listener refuses, and what a bad client can't do to the others.

use std::{
    io::{BufRead, BufReader, ErrorKind, Read, Write},
    net::{TcpListener, TcpStream},
};

use super::*;

fn websocket() -> ServerConfig {
    ServerConfig::closed().with_websocket(LOOPBACK)
}

/// Asks for a WebSocket, and returns the status of the answer.
fn upgrade(url: &str, origin: &str) -> (String, TcpStream) {
    let mut stream = TcpStream::connect(socket_of(url)).unwrap();
    let request = format!(
        "GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nOrigin: {origin}\r\n\
         Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
    );
    stream.write_all(request.as_bytes()).unwrap();
    let status = BufReader::new(&stream).lines().next().unwrap().unwrap();
    (status.split(' ').nth(1).unwrap().into(), stream)
}

fn is_ended_within(mut stream: &TcpStream, time: Duration) -> bool {
    stream.set_read_timeout(Some(time)).unwrap();
    let error = stream.read_to_end(&mut Vec::new()).err().map(|error| error.kind());
    !matches!(error, Some(ErrorKind::WouldBlock | ErrorKind::TimedOut))
}

#[test]
fn plain_websocket_beyond_loopback_is_refused_before_it_listens() {
    for config in [ServerConfig::closed().with_websocket(0), websocket().with_websocket("[::]:0")] {
        let reason = why_it_does_not_start(config);
        assert!(reason.contains("would not be encrypted"), "{reason}");
    }
}

#[test]
fn a_port_in_use_is_named() {
    let taken = TcpListener::bind(LOOPBACK).unwrap();
    let address = taken.local_addr().unwrap();
    let reason = why_it_does_not_start(ServerConfig::new(LOOPBACK).with_websocket(address));
    assert_eq!(reason, format!("The address {address} is already in use."));
}

#[test]
fn only_pages_of_the_games_origins_get_in() {
    let origins =
        ["https://game.example", "https://other.example", "http://localhost:8000", "null"];
    let cases = [
        (websocket(), ["403", "403", "101", "403"]),
        (websocket().with_origin("https://game.example/"), ["101", "403", "101", "403"]),
        (websocket().with_origin("*"), ["101"; 4]),
    ];
    for (config, expected) in cases {
        let (_net, urls) = listen(config);
        assert_eq!(origins.map(|origin| upgrade(&urls[0], origin).0), expected);
    }
    assert!(
        why_it_does_not_start(websocket().with_origin("game.example")).contains("not an origin")
    );
}

#[test]
fn a_handshake_that_stands_still_is_ended_in_time() {
    let plugin = NetSyncPlugin::default().with_connect_timeout(millis(300));
    let mut net = TestNet::new(move |app| base(app.add_plugins(plugin.clone())));
    let url = restart(&mut net, websocket()).unwrap().urls().remove(0);
    let silent = TcpStream::connect(socket_of(&url)).unwrap();
    let (_, upgraded) = upgrade(&url, "http://localhost");
    assert!(is_ended_within(&silent, secs(5)) && is_ended_within(&upgraded, secs(5)));
}

#[test]
fn idle_handshakes_make_room_for_a_player() {
    let limits = Limits::default().with_waiting_connections(8);
    let plugin = NetSyncPlugin::default().with_limits(limits).with_connect_timeout(secs(60));
    let mut net = TestNet::new(move |app| base(app.add_plugins(plugin.clone())));
    let url = restart(&mut net, websocket()).unwrap().urls().remove(0);
    let idle = [(); 20].map(|()| TcpStream::connect(socket_of(&url)).unwrap());
    let client = dial(&mut net, &url);
    assert_plays_on(&mut net, client);
    assert_eq!(idle.iter().filter(|stream| !is_ended_within(stream, millis(20))).count(), 7);
}

#[test]
fn a_message_that_is_too_long_or_no_frame_ends_only_its_connection() {
    let (mut net, urls) = listen(websocket());
    let client = dial(&mut net, &urls[0]);
    let huge = [&[0x82, 0xff][..], &(1_u64 << 40).to_be_bytes(), &[0; 4]].concat();
    for message in [&huge[..], &[0x82, 0x81, 0, 0, 0, 0, 9], &[0x81, 0x81, 0, 0, 0, 0, b'a']] {
        let (_, mut stream) = upgrade(&urls[0], "http://localhost");
        stream.write_all(message).unwrap();
        assert!(is_ended_within(&stream, secs(5)));
    }
    assert_plays_on(&mut net, client);
}

#[derive(Component, NetSync)]
struct Motion(#[sync(unreliable)] [u64; 30]);

#[test]
fn a_client_that_stops_reading_is_sent_little_and_holds_nobody_up() {
    let game = game(|app| app.sync_component::<Motion>());
    let mut net = TestNet::new(game);
    let url = restart(&mut net, websocket()).unwrap().urls().remove(0);
    let relay = udp_relay::TcpRelay::start([127, 0, 0, 1].into(), socket_of(&url)).unwrap();
    let [slow, other] =
        [format!("ws://{}", relay.address()), url].map(|url| dial_as(&mut net, game, url));
    let unit = net.spawn(Motion([0; 30]));
    play(&mut net, 100, |_| {});
    relay.set_stalled(true);
    let before = relay.bytes_to_clients();
    play(&mut net, 1000, |net| {
        let mut motion = net.edit::<Motion>(unit);
        motion.0 = [motion.0[0].wrapping_sub(1); 30];
    });
    let last = net.edit::<Motion>(unit).0;
    step_until(&mut net, |net| net.seen::<Motion>(other, unit).unwrap().0 == last);
    relay.set_stalled(false);
    step_until(&mut net, |net| net.seen::<Motion>(slow, unit).unwrap().0 == last);
    // The four seconds of motion are 33 kB.
    let bytes = relay.bytes_to_clients() - before;
    assert!(bytes < 16_000, "{bytes}");
}
