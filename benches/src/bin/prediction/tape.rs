//! Transports that record what a server receives, and play that to another server.
//!
//! Clients that run between a server's frames empty the processor's caches, which those of a real server
//! don't. A server that is fed from a tape runs alone.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use fastrand::Rng;
use netsync::transport::{PeerId, Transport, TransportEvent};

/// Each way takes this many frames, and loses this share of the packets, as `wan` does.
const DELAY: usize = 4;
const LOSS: f64 = 0.02;

/// The packets that arrive in one frame, each with the client that it comes from or goes to.
type Arrivals = Vec<(PeerId, Vec<u8>)>;

/// What a server has received in each of its frames.
pub(crate) type Tape = Vec<Arrivals>;

struct Traffic {
    rng: Rng,
    tape: Tape,
    /// What is on its way to the server, and to the clients. The first of each arrives in this frame.
    up: VecDeque<Arrivals>,
    down: VecDeque<Arrivals>,
}

/// A network between a server and its clients, which must all have frames of one length.
#[derive(Clone)]
pub(crate) struct Studio(Arc<Mutex<Traffic>>);

impl Studio {
    pub(crate) fn new() -> Self {
        let empty = VecDeque::from(vec![Vec::new(); DELAY + 1]);
        let (rng, tape) = (Rng::with_seed(1), Tape::new());
        Self(Arc::new(Mutex::new(Traffic { rng, tape, up: empty.clone(), down: empty })))
    }

    fn traffic(&self) -> MutexGuard<'_, Traffic> {
        self.0.lock().expect("no thread has panicked")
    }

    pub(crate) fn server_end(&self, clients: u64) -> impl Transport + use<> {
        ServerEnd { studio: self.clone(), unopened: clients }
    }

    pub(crate) fn client_end(&self, client: u64) -> impl Transport + use<> {
        ClientEnd { studio: self.clone(), client: PeerId(client), is_open: false }
    }

    pub(crate) fn take_tape(&self) -> Tape {
        std::mem::take(&mut self.traffic().tape)
    }
}

fn deliver(unopened: &mut u64, arrivals: &Arrivals, report: &mut dyn FnMut(TransportEvent<'_>)) {
    for client in 0..std::mem::take(unopened) {
        report(TransportEvent::Opened(PeerId(client)));
    }
    for (client, packet) in arrivals {
        report(TransportEvent::Packet(*client, packet));
    }
}

struct ServerEnd {
    studio: Studio,
    unopened: u64,
}

impl Transport for ServerEnd {
    fn poll(&mut self, _: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        let Traffic { tape, up, down, .. } = &mut *self.studio.traffic();
        for way in [&mut *up, down] {
            way.pop_front();
            way.push_back(Vec::new());
        }
        deliver(&mut self.unopened, &up[0], report);
        tape.push(up[0].clone());
    }

    fn send(&mut self, client: PeerId, packet: &[u8]) {
        let Traffic { rng, down, .. } = &mut *self.studio.traffic();
        if rng.f64() >= LOSS {
            down[DELAY].push((client, packet.to_vec()));
        }
    }

    fn close(&mut self, _: PeerId) {}
}

struct ClientEnd {
    studio: Studio,
    client: PeerId,
    is_open: bool,
}

impl Transport for ClientEnd {
    fn poll(&mut self, _: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        if !std::mem::replace(&mut self.is_open, true) {
            report(TransportEvent::Opened(self.client));
        }
        for (_, packet) in self.studio.traffic().down[0].iter().filter(|(to, _)| *to == self.client)
        {
            report(TransportEvent::Packet(self.client, packet));
        }
    }

    fn send(&mut self, _: PeerId, packet: &[u8]) {
        let Traffic { rng, up, .. } = &mut *self.studio.traffic();
        if rng.f64() >= LOSS {
            up[DELAY].push((self.client, packet.to_vec()));
        }
    }

    fn close(&mut self, _: PeerId) {}
}

/// Gives a server what is on a tape, and drops what the server sends.
pub(crate) struct Player {
    tape: Arc<Tape>,
    frame: usize,
    unopened: u64,
}

impl Player {
    pub(crate) fn new(tape: Arc<Tape>, clients: u64) -> Self {
        Self { tape, frame: 0, unopened: clients }
    }
}

impl Transport for Player {
    fn poll(&mut self, _: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        if let Some(arrivals) = self.tape.get(self.frame) {
            deliver(&mut self.unopened, arrivals, report);
        }
        self.frame += 1;
    }

    fn send(&mut self, _: PeerId, _: &[u8]) {}

    fn close(&mut self, _: PeerId) {}
}
