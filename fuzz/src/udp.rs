//! Someone on the path between a real server and a real client, who also supplies the client's token,
//! and has a connection of their own.

use std::{
    net::{SocketAddr, UdpSocket},
    thread,
    time::{Duration, Instant},
};

use netsync::{ConnectToken, PrivateKey, ServerKey, prelude::*};

use crate::{
    Reached,
    input::{self, Step},
    machine::{self, Client, Server},
};

const SECRET: [u8; 32] = [7; 32];
/// This many of a token's last bytes are part of its ticket. Those before it name an address, which
/// an input must not choose.
const TICKET_TAIL: usize = 48;
/// The real time that the sockets' threads get after each frame.
const PAUSE: Duration = Duration::from_micros(300);

/// A step's bytes are sent as they are.
const RAW_TO_SERVER: u8 = 0;
const RAW_TO_CLIENT: u8 = 1;
/// A step's first byte picks a datagram that has passed, and the rest say which of its bits to flip.
const REPLAY_TO_SERVER: u8 = 2;
const REPLAY_TO_CLIENT: u8 = 3;
/// The server sees the client at a new address from now on.
const MOVE: u8 = 4;
/// A step's bytes are read as a token and as a server's key.
const PARSE: u8 = 5;
/// The client gets the time to join, the first time. After that, only a frame passes.
const JOIN: u8 = 6;
/// A step's bytes are encrypted, and sent as a frame of the attacker's own connection.
const FRAME: u8 = 7;

/// The attacker's own connection, once its handshake is done.
struct Insider {
    socket: UdpSocket,
    id: [u8; 4],
    receipt: Vec<u8>,
    keys: snow::StatelessTransportState,
    /// It stays below 128, and so is its own varint.
    nonce: u8,
}

impl Insider {
    fn connect(server: SocketAddr) -> Option<Self> {
        let builder = snow::Builder::new("Noise_NX_25519_ChaChaPoly_SHA256".parse().unwrap());
        let mut handshake = builder.prologue(b"netsync udp 1").unwrap().build_initiator().unwrap();
        let mut request = [0; 128];
        request[..8].copy_from_slice(b"\x01netsync");
        handshake.write_message(&[], &mut request[8..]).unwrap();
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(1))).unwrap();
        socket.send_to(&request, server).unwrap();
        let (mut answer, mut payload) = ([0; 128], [0; 128]);
        let len = socket.recv(&mut answer).ok()?;
        // The input may have made the server so busy that it asks for a cookie.
        if answer[0] != 3 {
            return None;
        }
        handshake.read_message(&answer[1..len], &mut payload).expect("the format has changed");
        let receipt = handshake.get_handshake_hash()[..16].into();
        let keys = handshake.into_stateless_transport_mode().unwrap();
        Some(Self { socket, id: *payload.first_chunk()?, receipt, keys, nonce: 0 })
    }

    fn send(&mut self, frame: &[u8], server: SocketAddr) {
        let mut sealed = [0; 2048];
        // No input could guess the receipt that comes before a ticket.
        let frame = match frame {
            [2, ticket @ ..] => &[&[2][..], &self.receipt, ticket].concat(),
            _ => frame,
        };
        self.nonce += 1;
        if let Ok(len) = self.keys.write_message(self.nonce.into(), frame, &mut sealed) {
            let datagram = [&[4][..], &self.id, &[self.nonce], &sealed[..len]].concat();
            let _ = self.socket.send_to(&datagram, server);
        }
    }
}

struct Path {
    /// The socket that the client dials, and the one from which the server is reached.
    front: UdpSocket,
    back: UdpSocket,
    server: SocketAddr,
    client: Option<SocketAddr>,
    passed: Vec<Vec<u8>>,
}

fn bind() -> UdpSocket {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_nonblocking(true).unwrap();
    socket
}

fn flip<'a>(bytes: impl Iterator<Item = &'a mut u8>, flips: &[u8]) {
    for (byte, flip) in bytes.zip(flips) {
        *byte ^= flip;
    }
}

impl Path {
    fn send_to_server(&self, datagram: &[u8]) {
        let _ = self.back.send_to(datagram, self.server);
    }

    fn send_to_client(&self, datagram: &[u8]) {
        if let Some(client) = self.client {
            let _ = self.front.send_to(datagram, client);
        }
    }

    fn forward(&mut self) {
        let mut buffer = [0; 2048];
        while let Ok((len, from)) = self.front.recv_from(&mut buffer) {
            self.client = Some(from);
            self.send_to_server(&buffer[..len]);
            self.passed.push(buffer[..len].into());
        }
        while let Ok(len) = self.back.recv(&mut buffer) {
            self.send_to_client(&buffer[..len]);
            self.passed.push(buffer[..len].into());
        }
    }

    fn altered(&self, bytes: &[u8]) -> Vec<u8> {
        let Some((&index, flips)) = bytes.split_first() else { return Vec::new() };
        let mut datagram = self.passed.get(usize::from(index)).cloned().unwrap_or_default();
        flip(datagram.iter_mut(), flips);
        datagram
    }

    fn run_frame(&mut self, server: &mut Server, client: &mut Client, elapsed: Duration) {
        if !elapsed.is_zero() {
            machine::run_frame(server, client, elapsed);
            thread::sleep(PAUSE);
            self.forward();
        }
    }

    fn let_join(&mut self, server: &mut Server, client: &mut Client) {
        let start = Instant::now();
        while client.is_joining() && start.elapsed() < Duration::from_secs(3) {
            self.run_frame(server, client, Duration::from_millis(2));
        }
    }
}

/// The first step's action says whether the server is secure, and its bytes which bits of the
/// client's ticket to flip.
pub(crate) fn attack(server: &mut Server, client: &mut Client, steps: &[Step]) -> Reached {
    let Some((first, steps)) = steps.split_first() else { return Reached::default() };
    let front = bind();
    let public = front.local_addr().unwrap();
    let config = ServerConfig::new("127.0.0.1:0");
    if first.action % 2 == 0 {
        server.start(config);
        client.start(public.into());
    } else {
        let key = PrivateKey::from_bytes(SECRET);
        let token = ConnectToken::issue(&key, AccountId(1), public, Duration::from_secs(600));
        let mut bytes = token.unwrap().to_bytes();
        flip(bytes.iter_mut().rev().take(TICKET_TAIL), first.bytes);
        server.start(config.with_private_key(key).with_public_address(public));
        client.start(ClientConfig::from_token(ConnectToken::from_bytes(&bytes).unwrap()));
    }
    let address = server.machine.world().resource::<ListeningOn>().addresses()[0];
    let mut path = Path { front, back: bind(), server: address, client: None, passed: Vec::new() };
    let mut has_waited = false;
    let mut insider = None;
    for step in steps {
        match step.action {
            RAW_TO_SERVER => path.send_to_server(step.bytes),
            RAW_TO_CLIENT => path.send_to_client(step.bytes),
            REPLAY_TO_SERVER => path.send_to_server(&path.altered(step.bytes)),
            REPLAY_TO_CLIENT => path.send_to_client(&path.altered(step.bytes)),
            MOVE => path.back = bind(),
            PARSE => {
                let _ = ConnectToken::from_bytes(step.bytes);
                let _ = String::from_utf8_lossy(step.bytes).parse::<ServerKey>();
            }
            JOIN if !has_waited => {
                has_waited = true;
                path.let_join(server, client);
            }
            FRAME => {
                if let Some(insider) = insider.get_or_insert_with(|| Insider::connect(address)) {
                    insider.send(step.bytes, address);
                }
            }
            _ => {}
        }
        path.run_frame(server, client, step.pause);
    }
    client.stop();
    server.stop()
}

/// A join, a few frames of play, and one of each attack.
pub(crate) fn seed(variant: u64) -> Vec<u8> {
    let key = PrivateKey::from_bytes(SECRET);
    let address = SocketAddr::from(([127, 0, 0, 1], 1));
    let token = ConnectToken::issue(&key, AccountId(1), address, Duration::ZERO).unwrap();
    let replay = [&[variant as u8][..], &[0; 40]].concat();
    let mut steps = vec![(variant as u8 % 2, vec![0; 8]), (JOIN, Vec::new())];
    steps.extend(vec![(JOIN, Vec::new()); 20]);
    steps.extend([
        (RAW_TO_SERVER, vec![4; 40]),
        (RAW_TO_CLIENT, [&[6][..], &[0; 16]].concat()),
        (REPLAY_TO_SERVER, replay.clone()),
        (REPLAY_TO_CLIENT, replay),
        (PARSE, token.to_bytes()),
        (PARSE, key.server_key().to_string().into()),
        (MOVE, Vec::new()),
        (FRAME, vec![2]),
        (FRAME, vec![0, 1]),
        (FRAME, vec![3; 17]),
        (FRAME, vec![4]),
    ]);
    let mut input = Vec::new();
    for (action, bytes) in steps {
        input::push(&mut input, action, &bytes, true);
    }
    input
}
