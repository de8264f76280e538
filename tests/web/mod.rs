//! WebSocket and WebTransport beside UDP, with native clients on loopback.

mod addresses;
mod alike;
mod certificates;
mod choosing;
mod listeners;
mod moves;
mod wide_numbers;

use std::{fs, net::SocketAddr};

use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::{
    support::*,
    udp::{assert_plays_on, dial, dial_as, play, step_until},
};

const LOOPBACK: &str = "127.0.0.1:0";
/// With this, the game's clock is no faster than the sockets', whose handshakes take real time.
const FRAME: Duration = Duration::from_millis(4);

/// A certificate for `localhost`, in files.
struct Certificate {
    folder: TempDir,
    hash: String,
}

impl Certificate {
    fn new() -> Self {
        let mut certificate = Self { folder: TempDir::new().unwrap(), hash: String::new() };
        certificate.renew(|text| text);
        certificate
    }

    fn renew(&mut self, as_saved: fn(String) -> String) {
        let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        self.write("chain.pem", as_saved(made.cert.pem()));
        self.write("key.pem", as_saved(made.signing_key.serialize_pem()));
        self.hash = hex::encode(Sha256::digest(made.cert.der()));
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.folder.path().join(name), content).unwrap();
    }

    fn give_to(&self, config: ServerConfig) -> ServerConfig {
        let folder = self.folder.path();
        config.with_certificate(folder.join("chain.pem"), folder.join("key.pem"))
    }

    fn pin(&self, url: &str) -> String {
        format!("{url}#sha256={}", self.hash)
    }
}

fn restart(net: &mut TestNet, config: ServerConfig) -> Option<ListeningOn> {
    net.set_frame_time(FRAME);
    net.server().commands().disconnect();
    net.server().commands().start_server(config);
    net.step();
    net.server().get_resource::<ListeningOn>().cloned()
}

fn listen(config: ServerConfig) -> (TestNet, Vec<String>) {
    let mut net = TestNet::new(base);
    let urls = restart(&mut net, config).unwrap().urls();
    (net, urls)
}

fn why_it_does_not_start(config: ServerConfig) -> String {
    let mut net = TestNet::new(base);
    assert!(restart(&mut net, config).is_none());
    net.endings(net.host_player()).pop().unwrap().to_string()
}

fn why_refused(net: &mut TestNet, config: impl Into<ClientConfig>) -> DisconnectReason {
    let client = dial(net, config);
    net.endings(client).pop().expect("it has joined")
}

fn socket_of(url: &str) -> SocketAddr {
    url.split(['/', '#']).nth(2).unwrap().parse().unwrap()
}
