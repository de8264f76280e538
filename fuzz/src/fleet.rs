//! Strangers to a session: one who queries its server, a server that its client queries, a proxy, and
//! the target of a move.

use std::{
    io::Write,
    net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream, UdpSocket},
    thread,
    time::Duration,
};

use bevy_ecs::prelude::*;
use netsync::{AddressRange, prelude::*};

use crate::{
    Reached,
    game::Value,
    input::{self, FRAME, Step},
    machine::{self, Client, Server},
    wire::{Framer, Pipe},
};

/// A step's bytes are the start of a datagram as long as a query.
const QUERY: u8 = 0;
/// They follow the right tag in the answer to a query of the client's.
const ANSWER: u8 = 1;
/// They are a trusted proxy's `X-Forwarded-For`, and are read as a range of addresses.
const FORWARD: u8 = 2;
/// The server begins to move its player.
const MOVE: u8 = 3;
/// They are a reliable message from the target of that move.
const FROM_TARGET: u8 = 4;

/// The real time that the sockets' threads get after a step.
const PAUSE: Duration = Duration::from_micros(300);
const LOCALHOST: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

/// Has the client ask a socket, which answers with `status`, and reads the details in that.
fn answer(client: &mut Client, status: &[u8]) {
    let socket = UdpSocket::bind((LOCALHOST, 0)).unwrap();
    socket.set_nonblocking(true).unwrap();
    let asker = client.machine.world().spawn(ServerQuery::new(socket.local_addr().unwrap())).id();
    let mut query = [0; 1200];
    for _ in 0..6 {
        client.machine.wait(Duration::from_millis(10));
        if let Ok((_, from)) = socket.recv_from(&mut query) {
            let _ = socket.send_to(&[&[8], &query[8..24], status].concat(), from);
        }
        thread::sleep(PAUSE);
    }
    let info = client.machine.world().get::<ServerInfo>(asker);
    let _ = info.map(ServerInfo::details::<Value>);
    client.machine.world().despawn(asker);
}

fn forward(listener: SocketAddr, header: &[u8]) {
    const HEAD: &[u8] = b"GET / HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
        Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nX-Forwarded-For: ";
    let _ = String::from_utf8_lossy(header).parse::<AddressRange>();
    if let Ok(mut stream) = TcpStream::connect(listener) {
        let _ = stream.write_all(&[HEAD, header, b"\r\n\r\n"].concat());
        thread::sleep(PAUSE);
    }
}

fn move_player(world: &mut World) {
    let host = world.resource::<LocalClient>().id();
    let guest = world.query::<(Entity, &ClientId)>().iter(world).find(|&(_, &id)| id != host);
    if let Some((guest, _)) = guest {
        world.commands().move_to_server(guest, Destination::new("other", 1), Value::Nothing);
        world.flush();
    }
}

pub(crate) fn attack(server: &mut Server, client: &mut Client, steps: &[Step]) -> Reached {
    let [(servers, clients), (target, couriers)] = [(); 2].map(|()| Pipe::pair());
    let any_port = SocketAddr::new(LOCALHOST, 0);
    let config = ServerConfig::new(any_port).with_proxied_websocket(any_port);
    server.start(config.with_trusted_proxy(LOCALHOST).with_transport(servers));
    server.machine.world().insert_resource(Listing::new("fuzz").with_details(&Value::Nothing));
    client.start_with_target(ClientConfig::from_transport(clients), Some(couriers));
    for _ in 0..12 {
        machine::run_frame(server, client, FRAME);
    }

    let listening = server.machine.world().resource::<ListeningOn>().clone();
    let websocket = listening.urls()[0].trim_start_matches("ws://").parse().unwrap();
    let stranger = UdpSocket::bind(any_port).unwrap();
    let mut framer = Framer::default();
    for step in steps {
        match step.action {
            QUERY => {
                let mut query = step.bytes.to_vec();
                query.resize(1200, 0);
                let _ = stranger.send_to(&query, listening.addresses()[0]);
            }
            ANSWER => answer(client, step.bytes),
            FORWARD => forward(websocket, step.bytes),
            MOVE => move_player(server.machine.world()),
            FROM_TARGET => framer.frame(true, step.bytes, |packet| target.put(packet)),
            _ => {}
        }
        machine::run_frame(server, client, step.pause);
    }
    client.stop();
    server.stop()
}

/// One of each attack.
pub(crate) fn seed() -> Vec<u8> {
    let steps: [(u8, &[u8]); 10] = [
        (QUERY, b"\x07netsync"),
        (ANSWER, b"\x01\x01a\x01b\x02\x03\x0a\x05Value\x01\x01\x01\x00"),
        (FORWARD, b"::ffff:192.0.2.1/120"),
        (FORWARD, b"[2001:db8::1]:1, 192.0.2.1, 127.0.0.1"),
        (MOVE, b""),
        (7, b""),
        // A proof, a wait, an offer and a receipt.
        (FROM_TARGET, &[1, 4, 0, 0]),
        (FROM_TARGET, &[1, 0, 8, 9]),
        (FROM_TARGET, &[1, 4, 1, 2, 7, 7]),
        (FROM_TARGET, &[1, 4, 2, 2, 7, 7, 1]),
    ];
    let mut input = Vec::new();
    for (action, bytes) in steps {
        input::push(&mut input, action, bytes, true);
    }
    input
}
