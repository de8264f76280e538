//! Someone between a real server and a real client on a WebSocket, who also has connections of their own.
//! WebTransport carries the same frames.

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    thread,
    time::{Duration, Instant},
};

use netsync::{ConnectToken, PrivateKey, prelude::*};

use crate::{
    Reached,
    input::{self, Step},
    machine::{self, Client, Server},
};

/// The real time that the sockets' threads get after each frame.
const PAUSE: Duration = Duration::from_micros(300);
const END_OF_HEADERS: &[u8] = b"\r\n\r\n";

/// A step's bytes are put into the connection as they are.
const RAW_TO_SERVER: u8 = 0;
const RAW_TO_CLIENT: u8 = 1;
/// They are put into it as one message.
const MESSAGE_TO_SERVER: u8 = 2;
const MESSAGE_TO_CLIENT: u8 = 3;
/// They are all that a new connection sends, or the origin of its request.
const REQUEST: u8 = 4;
const ORIGIN: u8 = 5;
/// The client gets the time to join, the first time. After that, only a frame passes.
const JOIN: u8 = 6;
/// They reach the client before the server's greeting, if that has yet to pass.
const GREETING: u8 = 7;

/// A client's messages are masked, here with a key that changes nothing.
fn message(bytes: &[u8], is_masked: bool) -> Vec<u8> {
    let bytes = &bytes[..bytes.len().min(u16::MAX.into())];
    let (flag, key): (u8, &[u8]) = if is_masked { (0x80, &[0; 4]) } else { (0, &[]) };
    [&[0x82, flag | 126][..], &(bytes.len() as u16).to_be_bytes(), key, bytes].concat()
}

fn prepare(stream: TcpStream) -> Option<TcpStream> {
    stream.set_nonblocking(true).and(stream.set_nodelay(true)).ok()?;
    Some(stream)
}

fn write(stream: Option<&TcpStream>, bytes: &[u8]) {
    if let Some(mut stream) = stream {
        let _ = stream.write_all(bytes);
    }
}

fn read(stream: Option<&TcpStream>) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Some(mut stream) = stream {
        let _ = stream.read_to_end(&mut bytes);
    }
    bytes
}

struct Path {
    front: TcpListener,
    address: SocketAddr,
    client: Option<TcpStream>,
    server: Option<TcpStream>,
    greeting: Option<Vec<u8>>,
}

impl Path {
    fn connect(&self) -> Option<TcpStream> {
        prepare(TcpStream::connect(self.address).ok()?)
    }

    fn forward(&mut self) {
        if let Ok((client, _)) = self.front.accept() {
            (self.client, self.server) = (prepare(client), self.connect());
        }
        write(self.server.as_ref(), &read(self.client.as_ref()));
        let mut down = read(self.server.as_ref());
        if let Some(end) =
            down.windows(END_OF_HEADERS.len()).position(|bytes| bytes == END_OF_HEADERS)
            && let Some(greeting) = self.greeting.take()
        {
            let end = end + END_OF_HEADERS.len();
            down.splice(end..end, message(&greeting, false));
        }
        write(self.client.as_ref(), &down);
    }

    fn run_frame(&mut self, server: &mut Server, client: &mut Client, elapsed: Duration) {
        if !elapsed.is_zero() {
            machine::run_frame(server, client, elapsed);
            thread::sleep(PAUSE);
            self.forward();
        }
    }
}

/// The first step's action says whether the server is secure.
pub(crate) fn attack(server: &mut Server, client: &mut Client, steps: &[Step]) -> Reached {
    let Some((first, steps)) = steps.split_first() else { return Reached::default() };
    let front = TcpListener::bind("127.0.0.1:0").unwrap();
    front.set_nonblocking(true).unwrap();
    let public = front.local_addr().unwrap();
    let config = ServerConfig::closed().with_websocket("127.0.0.1:0");
    // With `ws://`, no greeting can make the client dial another port.
    let dial = ClientConfig::new(format!("ws://{public}"));
    if first.action % 2 == 0 {
        server.start(config);
        client.start(dial);
    } else {
        let key = PrivateKey::generate();
        let token = ConnectToken::issue(&key, AccountId(1), public, Duration::from_secs(600));
        server.start(config.with_private_key(key).with_public_address(public));
        client.start(dial.with_token(token.unwrap()));
    }
    let url = server.machine.world().resource::<ListeningOn>().urls().remove(0);
    let address = url.trim_start_matches("ws://").parse().unwrap();
    let mut path = Path { front, address, client: None, server: None, greeting: None };
    let mut has_waited = false;
    for step in steps {
        match step.action {
            RAW_TO_SERVER => write(path.server.as_ref(), step.bytes),
            RAW_TO_CLIENT => write(path.client.as_ref(), step.bytes),
            MESSAGE_TO_SERVER => write(path.server.as_ref(), &message(step.bytes, true)),
            MESSAGE_TO_CLIENT => write(path.client.as_ref(), &message(step.bytes, false)),
            REQUEST => write(path.connect().as_ref(), step.bytes),
            ORIGIN => write(path.connect().as_ref(), &request(step.bytes)),
            GREETING => path.greeting = Some(step.bytes.into()),
            JOIN if !has_waited => {
                has_waited = true;
                let start = Instant::now();
                while client.is_joining() && start.elapsed() < Duration::from_secs(3) {
                    path.run_frame(server, client, Duration::from_millis(2));
                }
            }
            _ => {}
        }
        path.run_frame(server, client, step.pause);
    }
    client.stop();
    server.stop()
}

fn request(origin: &[u8]) -> Vec<u8> {
    let head = b"GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
        Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nOrigin: ";
    [head, origin, END_OF_HEADERS].concat()
}

/// A join, a few frames of play, and one of each attack.
pub(crate) fn seed(variant: u64) -> Vec<u8> {
    let mut steps = vec![(variant as u8 % 2, Vec::new())];
    steps.extend(vec![(JOIN, Vec::new()); 20]);
    steps.extend([
        (GREETING, [&b"netsync web 1\0"[..], &[1; 34]].concat()),
        (REQUEST, request(b"null")),
        (ORIGIN, format!("https://[::1]:1/a?b#sha256={}", "0".repeat(64)).into()),
        (MESSAGE_TO_SERVER, vec![2]),
        (MESSAGE_TO_CLIENT, vec![0, 1]),
        (RAW_TO_SERVER, vec![0x89, 0x80, 0, 0, 0, 0]),
        (RAW_TO_CLIENT, vec![0x88, 0]),
    ]);
    let mut input = Vec::new();
    for (action, bytes) in steps {
        input::push(&mut input, action, &bytes, true);
    }
    input
}
