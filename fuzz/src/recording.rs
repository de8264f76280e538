//! Honest sessions, which are where the fuzzer starts.

use fastrand::Rng;
use netsync::prelude::*;

use crate::{
    input::{self, FRAME},
    machine::{Client, Server, load_level},
    play,
    wire::Pipe,
};

/// What was sent in each frame.
pub(crate) type Frames<T> = Vec<Vec<T>>;

/// The client's packets, and the server's.
pub(crate) fn record(seed: u64) -> [Frames<Vec<u8>>; 2] {
    let (mut server, mut client, mut rng) = (Server::new(), Client::new(), Rng::with_seed(seed));
    let [(to_server, servers), (to_client, clients)] = [(); 2].map(|()| Pipe::pair());
    server.start(ServerConfig::closed().with_transport(servers));
    load_level(server.machine.world());
    client.start(ClientConfig::from_transport(clients));
    let (mut up, mut down) = (Frames::new(), Frames::new());
    for frame in 0..8 + seed {
        client.machine.wait(FRAME);
        up.push(to_client.take());
        up.last().into_iter().flatten().for_each(|packet| to_server.put(packet));
        (0..3).filter(|_| frame > 1).for_each(|_| play::server(server.machine.world(), &mut rng));
        server.machine.wait(FRAME);
        down.push(to_server.take());
        down.last().into_iter().flatten().for_each(|packet| to_client.put(packet));
    }
    [up, down]
}

pub(crate) fn packets(frames: &Frames<Vec<u8>>) -> Frames<(u8, Vec<u8>)> {
    frames.iter().map(|frame| frame.iter().map(|packet| (0, packet.clone())).collect()).collect()
}

/// From each step's action and bytes.
pub(crate) fn as_input(frames: &Frames<(u8, Vec<u8>)>) -> Vec<u8> {
    let mut input = Vec::new();
    for frame in frames {
        for (at, (action, bytes)) in frame.iter().enumerate() {
            input::push(&mut input, *action, bytes, at + 1 == frame.len());
        }
    }
    input
}
