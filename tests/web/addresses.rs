//! The address that a server sees for a client, on each transport and behind a proxy.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{IpAddr, Ipv4Addr, TcpListener, TcpStream},
    thread,
};

use super::*;

const LOCALHOST: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

fn address_by(net: &mut TestNet, way: &str) -> Option<IpAddr> {
    let client = dial(net, way);
    let entity = net.client_entity(client);
    net.server().get::<ClientAddress>(entity).map(|address| address.ip())
}

/// Passes on one connection, and adds a header to its request.
fn proxy(server: SocketAddr, forwarded_for: &'static str) -> String {
    let listener = TcpListener::bind(LOOPBACK).unwrap();
    let url = format!("ws://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        let (mut down, _) = listener.accept()?;
        let mut up = TcpStream::connect(server)?;
        let (mut from_client, mut from_server) =
            (BufReader::new(down.try_clone()?), up.try_clone()?);
        let mut first_line = String::new();
        from_client.read_line(&mut first_line)?;
        write!(up, "{first_line}X-Forwarded-For: {forwarded_for}\r\n")?;
        thread::spawn(move || io::copy(&mut from_server, &mut down));
        io::copy(&mut from_client, &mut up)
    });
    url
}

#[test]
fn every_transport_gives_the_address_and_honours_a_ban_on_it() {
    let (mut net, mut ways) =
        listen(ServerConfig::new(LOOPBACK).with_websocket(LOOPBACK).with_webtransport(LOOPBACK));
    ways.push(net.server().resource::<ListeningOn>().addresses()[0].to_string());
    for way in &ways {
        assert_eq!(address_by(&mut net, way), Some(LOCALHOST), "{way}");
    }
    net.server().resource_mut::<Bans>().add(Ban::new(LOCALHOST, "Spam."));
    for way in &ways {
        assert_eq!(why_refused(&mut net, way).to_string(), "Banned from the server: Spam.");
    }
}

#[test]
fn only_a_trusted_proxy_can_name_a_players_address() {
    let proxied = || ServerConfig::closed().with_proxied_websocket(LOOPBACK);
    for (config, expected) in [
        (proxied().with_trusted_proxy(LOCALHOST), "192.0.2.1".parse().ok()),
        (proxied().with_trusted_proxy(IpAddr::from([10, 0, 0, 1])), Some(LOCALHOST)),
        (proxied(), None),
        (ServerConfig::closed().with_websocket(LOOPBACK), Some(LOCALHOST)),
    ] {
        let (mut net, urls) = listen(config);
        let url = proxy(socket_of(&urls[0]), "198.51.100.1, 192.0.2.1");
        assert_eq!(address_by(&mut net, &url), expected);
    }
}
