//! The transport that a client's address leads to.

use std::net::TcpListener;

use super::*;

fn both() -> ServerConfig {
    ServerConfig::closed().with_websocket(LOOPBACK).with_webtransport(LOOPBACK)
}

/// Joins through a relay for the WebSocket, and returns whether the game runs through that.
fn stays_on_websocket(config: ServerConfig, scheme: &str, relay_ip: &str) -> bool {
    let (mut net, urls) = listen(config);
    let relay = udp_relay::TcpRelay::start(relay_ip.parse().unwrap(), socket_of(&urls[0])).unwrap();
    net.spawn(Blob(vec![7; 20_000]));
    let client = dial(&mut net, format!("{scheme}://{}/any/path", relay.address()));
    assert_plays_on(&mut net, client);
    relay.bytes_to_clients() > 20_000
}

#[test]
fn http_takes_the_webtransport_that_the_websocket_offers_and_ws_does_not() {
    assert!(!stays_on_websocket(both(), "http", "127.0.0.1"));
    assert!(stays_on_websocket(both(), "ws", "127.0.0.1"));
}

#[test]
fn a_client_falls_back_if_the_server_has_no_webtransport() {
    assert!(stays_on_websocket(
        ServerConfig::closed().with_websocket(LOOPBACK),
        "http",
        "127.0.0.1"
    ));
}

/// Linux gives the whole of 127.0.0.0/8 to loopback, and the server is on only one address of that.
#[cfg(target_os = "linux")]
#[test]
fn a_client_falls_back_within_the_connect_timeout_if_webtransport_is_silent() {
    assert!(stays_on_websocket(both(), "http", "127.0.0.2"));
}

#[test]
fn a_scheme_that_the_server_does_not_speak_is_named() {
    let certificate = Certificate::new();
    for (config, scheme, advice) in
        [(both(), "wss", "takes ws://"), (certificate.give_to(both()), "http", "takes wss://")]
    {
        let (mut net, urls) = listen(config);
        let reason =
            why_refused(&mut net, format!("{scheme}://{}", socket_of(&urls[0]))).to_string();
        assert!(reason.contains(advice), "{reason}");
    }
}

#[test]
fn a_url_that_leads_nowhere_is_a_reason() {
    let mut net = TestNet::new(base);
    let silent = TcpListener::bind(LOOPBACK).unwrap();
    let url = format!("ws://{}", silent.local_addr().unwrap());
    assert_eq!(why_refused(&mut net, &url), DisconnectReason::NoServer);
    let cases = [
        ("ftp://localhost:1", "is not an address"),
        ("wss://localhost:99999", "is not an address"),
        ("wss://no..host", "No host called"),
        ("ws://no..host", "would not be encrypted"),
        ("https://localhost:1#abc", "sha256="),
    ];
    net.set_frame_time(FRAME);
    for (url, expected) in cases {
        let reason = why_refused(&mut net, url).to_string();
        assert!(reason.contains(expected), "{url}: {reason}");
    }
    let pinned =
        ClientConfig::new(&url).with_server_key(netsync::PrivateKey::generate().server_key());
    assert!(why_refused(&mut net, pinned).to_string().contains("with_server_key"));
}
