//! Fuzz targets: a server or a client, and a peer that sends it whatever the input says.
//!
//! Random bytes would seldom get past the outermost layer, so there are targets at three depths:
//! `udp` and `web` take what passes between both sides, `packets` what that carries to one side, and
//! `messages` what those do. `fleet` takes what comes from outside a session.

mod fleet;
mod game;
mod input;
mod machine;
mod play;
mod recording;
mod udp;
mod web;
mod wire;

use std::cell::RefCell;

pub use game::Reached;
use input::Step;
use machine::{Client, Machine, Server};
use wire::{Framer, Pipe};

/// The name of each target: whom it attacks, and at what depth.
pub const TARGETS: [&str; 7] = [
    "both_fleet",
    "both_udp",
    "both_web",
    "server_packets",
    "server_messages",
    "client_packets",
    "client_messages",
];

thread_local! {
    // Building an app takes far longer than an input does.
    static SERVER: RefCell<Server> = RefCell::new(Server::new());
    static CLIENT: RefCell<Client> = RefCell::new(Client::new());
}

/// Plays one input to a target.
///
/// # Panics
/// If netsync does, leaves entities behind, drops a bystander, or lets the peer write to the log
/// without a limit.
pub fn run(target: &str, input: &[u8]) -> Reached {
    let (side, depth) = target.split_once('_').expect("a target is named `side_depth`");
    let (steps, (ours, theirs)) = (input::steps(input), Pipe::pair());
    match (side, depth) {
        (_, "fleet") => SERVER.with_borrow_mut(|server| {
            CLIENT.with_borrow_mut(|client| fleet::attack(server, client, &steps))
        }),
        (_, "udp") => SERVER.with_borrow_mut(|server| {
            CLIENT.with_borrow_mut(|client| udp::attack(server, client, &steps))
        }),
        (_, "web") => SERVER.with_borrow_mut(|server| {
            CLIENT.with_borrow_mut(|client| web::attack(server, client, &steps))
        }),
        ("server", _) => SERVER.with_borrow_mut(|server| {
            server.start(netsync::ServerConfig::closed().with_transport(theirs));
            feed(&mut server.machine, &ours, &steps, depth);
            server.stop()
        }),
        _ => CLIENT.with_borrow_mut(|client| {
            client.start(netsync::ClientConfig::from_transport(theirs));
            feed(&mut client.machine, &ours, &steps, depth);
            client.stop()
        }),
    }
}

fn feed(machine: &mut Machine, pipe: &Pipe, steps: &[Step], depth: &str) {
    let mut framer = Framer::default();
    for step in steps {
        match depth {
            "messages" => framer.frame(step.action == 0, step.bytes, |packet| pipe.put(packet)),
            _ => pipe.put(step.bytes),
        }
        machine.wait(step.pause);
    }
}

/// Inputs to start from: what honest peers send.
pub fn seeds(target: &str) -> Vec<Vec<u8>> {
    let (side, depth) = target.split_once('_').expect("a target is named `side_depth`");
    let of_session = |seed| {
        let [up, down] = recording::record(seed);
        let frames = if side == "server" { up } else { down };
        match depth {
            "fleet" => fleet::seed(),
            "udp" => udp::seed(seed),
            "web" => web::seed(seed),
            "messages" => recording::as_input(&wire::messages(&frames)),
            _ => recording::as_input(&recording::packets(&frames)),
        }
    };
    (0..24).map(of_session).collect()
}

/// What an honest client says first, in hex: the number of the protocol, and the hello with the
/// fingerprint of the game's types. An input that was saved under another stamp means something else.
pub fn format_stamp() -> String {
    let [from_client, _] = recording::record(0);
    let messages = wire::messages(&from_client).concat();
    let opening = messages.iter().take(2).flat_map(|(_, message)| message);
    opening.map(|byte| format!("{byte:02x}")).collect()
}
