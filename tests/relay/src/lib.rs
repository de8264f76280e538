//! A relay between one UDP client and its server, which delays, drops and records datagrams in real
//! time, and can change its source port as a router with NAT does.

mod tcp;

use std::{
    collections::BTreeMap,
    io,
    net::{SocketAddr, UdpSocket},
    sync::{Arc, Mutex, MutexGuard},
    thread,
    time::{Duration, Instant},
};

pub use self::tcp::TcpRelay;

/// The bytes of the IP and UDP headers, which a bottleneck has to carry too.
const HEADERS: usize = 28;
const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// The direction of a datagram.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    /// From the client to the server.
    Up,
    /// From the server to the client.
    Down,
}

/// The narrowest part of a path.
#[derive(Clone, Copy, PartialEq)]
pub struct Bottleneck {
    /// What it carries.
    pub bytes_per_second: u32,
    /// A datagram that would wait longer than this is dropped.
    pub queue: Duration,
}

/// What the relay does to each direction.
#[derive(Clone, Copy, Default)]
pub struct Conditions {
    /// How long every datagram is held.
    pub delay: Duration,
    /// The most that is added to the delay at random.
    pub jitter: Duration,
    /// The share of datagrams that is dropped.
    pub loss: f64,
    /// The limit on the rate, if there is one.
    pub bottleneck: Option<Bottleneck>,
}

/// A datagram that has reached the relay, whether or not it was passed on.
#[derive(Clone)]
pub struct Recorded {
    /// Where it was going.
    pub way: Way,
    /// The payload of the UDP datagram.
    pub bytes: Vec<u8>,
}

/// The relay stops when this is dropped.
pub struct Relay {
    state: Arc<Mutex<State>>,
    address: SocketAddr,
}

struct State {
    /// The socket that the client dials, and the one from which the server is reached.
    front: UdpSocket,
    back: UdpSocket,
    client: Option<SocketAddr>,
    server: SocketAddr,
    conditions: Conditions,
    rng: fastrand::Rng,
    /// For each way, when its bottleneck will be free.
    free_at: [Instant; 2],
    /// The datagrams by when they are due, and then in order of arrival.
    in_flight: BTreeMap<(Instant, u64), Recorded>,
    arrivals: u64,
    recording: Vec<Recorded>,
}

fn bind() -> io::Result<UdpSocket> {
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    socket.set_nonblocking(true)?;
    // The relay must lose only what it is told to. The system may grant less.
    let _ = socket2::SockRef::from(&socket).set_recv_buffer_size(4 << 20);
    Ok(socket)
}

impl Relay {
    /// Starts a relay to a server on this machine. The seed decides the losses and the jitter.
    pub fn start(server: SocketAddr, seed: u64) -> io::Result<Self> {
        let front = bind()?;
        let address = front.local_addr()?;
        let state = Arc::new(Mutex::new(State {
            front,
            back: bind()?,
            client: None,
            server,
            conditions: Conditions::default(),
            rng: fastrand::Rng::with_seed(seed),
            free_at: [Instant::now(); 2],
            in_flight: BTreeMap::new(),
            arrivals: 0,
            recording: Vec::new(),
        }));
        let weak = Arc::downgrade(&state);
        thread::spawn(move || {
            while let Some(state) = weak.upgrade() {
                lock(&state).forward();
                thread::sleep(POLL_INTERVAL);
            }
        });
        Ok(Self { state, address })
    }

    /// The address that the client has to dial.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Applies to the datagrams that arrive from now on.
    pub fn set_conditions(&self, conditions: Conditions) {
        lock(&self.state).conditions = conditions;
    }

    /// Passes the client's datagrams to another server.
    pub fn set_server(&self, server: SocketAddr) {
        lock(&self.state).server = server;
    }

    /// Reaches the server from a new port. What it sends to the old one is lost.
    pub fn change_port(&self) -> io::Result<()> {
        lock(&self.state).back = bind()?;
        Ok(())
    }

    /// Takes the datagrams that have arrived since the last call.
    pub fn take_recording(&self) -> Vec<Recorded> {
        std::mem::take(&mut lock(&self.state).recording)
    }

    /// Sends a datagram at once, as if it had come from the other side.
    pub fn inject(&self, datagram: &Recorded) {
        lock(&self.state).send(datagram);
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().expect("the relay doesn't panic")
}

impl State {
    fn forward(&mut self) {
        let mut buffer = [0; 2048];
        while let Ok((len, from)) = self.front.recv_from(&mut buffer) {
            self.client = Some(from);
            self.accept(Recorded { way: Way::Up, bytes: buffer[..len].into() });
        }
        while let Ok(len) = self.back.recv(&mut buffer) {
            self.accept(Recorded { way: Way::Down, bytes: buffer[..len].into() });
        }
        while let Some(first) = self.in_flight.first_entry()
            && first.key().0 <= Instant::now()
        {
            let datagram = first.remove();
            self.send(&datagram);
        }
    }

    fn accept(&mut self, datagram: Recorded) {
        self.recording.push(datagram.clone());
        let Conditions { delay, jitter, loss, bottleneck } = self.conditions;
        let mut leaves = Instant::now();
        if let Some(Bottleneck { bytes_per_second, queue }) = bottleneck {
            let free_at = &mut self.free_at[datagram.way as usize];
            if *free_at > leaves + queue {
                return;
            }
            let bytes = (datagram.bytes.len() + HEADERS) as u64;
            *free_at = leaves.max(*free_at) + Duration::from_secs(bytes) / bytes_per_second;
            leaves = *free_at;
        }
        if self.rng.f64() >= loss {
            self.arrivals += 1;
            let due = leaves + delay + jitter.mul_f64(self.rng.f64());
            self.in_flight.insert((due, self.arrivals), datagram);
        }
    }

    /// A datagram that can't be sent is one more loss.
    fn send(&self, datagram: &Recorded) {
        let _ = match (datagram.way, self.client) {
            (Way::Up, _) => self.back.send_to(&datagram.bytes, self.server),
            (Way::Down, Some(client)) => self.front.send_to(&datagram.bytes, client),
            (Way::Down, None) => return,
        };
    }
}
