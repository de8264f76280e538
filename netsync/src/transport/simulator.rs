//! Simulates a bad network: delay, jitter, loss, duplicates and limited bandwidth.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use super::{Transport, TransportEvent};
use crate::base::{
    bandwidth::Bandwidth, ids::PeerId, lock::lock, pace::FLUSH_INTERVAL, reason::DisconnectReason,
};

/// What a simulated network does to packets, in each direction alike.
///
/// The methods that take a probability panic if it is not from 0 to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Link {
    delay: Duration,
    jitter: Duration,
    loss: f64,
    bursts: Bursts,
    duplicates: f64,
    bottleneck: Option<Bottleneck>,
    seed: u64,
}

/// Runs of lost packets.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Bursts {
    /// The probability that a packet starts a run.
    probability: f64,
    /// The length of a run.
    packets: u32,
}

/// A limit on bandwidth, with a queue before it.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Bottleneck {
    bandwidth: Bandwidth,
    /// The longest that a packet may wait.
    queue: Duration,
}

impl Link {
    /// Delivers every packet at once.
    pub fn ideal() -> Self {
        Self::default()
    }

    /// A fair internet connection: 67 ms each way, which is two default ticks, and 2% loss.
    pub fn wan() -> Self {
        Self::ideal().with_delay(2 * FLUSH_INTERVAL).with_loss(0.02)
    }

    pub(crate) fn only_delays(self) -> bool {
        self == Self { delay: self.delay, seed: self.seed, ..Self::ideal() }
    }

    /// The time that a packet takes one way.
    pub fn with_delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Adds up to this much to each packet's delay, which also reorders them.
    pub fn with_jitter(self, jitter: Duration) -> Self {
        Self { jitter, ..self }
    }

    /// The probability that a packet is lost.
    pub fn with_loss(self, probability: f64) -> Self {
        Self { loss: checked(probability), ..self }
    }

    /// The probability that a packet starts a run of `packets` lost ones.
    pub fn with_bursts(self, probability: f64, packets: u32) -> Self {
        Self { bursts: Bursts { probability: checked(probability), packets }, ..self }
    }

    /// The probability that a packet arrives twice.
    pub fn with_duplicates(self, probability: f64) -> Self {
        Self { duplicates: checked(probability), ..self }
    }

    /// Passes no more than `bandwidth`. Packets wait their turn, and one that would have to wait
    /// longer than `queue` is lost.
    pub fn with_bottleneck(self, bandwidth: Bandwidth, queue: Duration) -> Self {
        Self { bottleneck: Some(Bottleneck { bandwidth, queue }), ..self }
    }

    /// Seeds the random choices of loss, jitter and duplicates. The same seed always gives the same
    /// choices.
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }
}

fn checked(probability: f64) -> f64 {
    assert!((0.0..=1.0).contains(&probability), "a probability is from 0 to 1, not {probability}");
    probability
}

/// Orders the packets in flight.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ArrivalOrder {
    due: Duration,
    /// Keeps packets that are due together in the order in which they were sent.
    sequence: u64,
}

/// One direction of a simulated link.
pub(crate) struct Pipe {
    link: Link,
    rng: fastrand::Rng,
    /// How many more packets the current burst loses.
    burst_left: u32,
    /// When the bottleneck has passed all that waits for it.
    free_at: Duration,
    /// How many packets have been put in flight.
    sent: u64,
    in_flight: BTreeMap<ArrivalOrder, Vec<u8>>,
}

impl Pipe {
    /// Pipes with different `number`s make different random choices on the same link.
    pub(crate) fn new(link: Link, number: u64) -> Self {
        let rng = fastrand::Rng::with_seed(fastrand::Rng::with_seed(link.seed).u64(..) ^ number);
        Self {
            link,
            rng,
            burst_left: 0,
            free_at: Duration::ZERO,
            sent: 0,
            in_flight: BTreeMap::new(),
        }
    }

    /// Changes the link for later packets. Those in flight arrive as they would have.
    pub(crate) fn set_link(&mut self, link: Link, number: u64) {
        *self = Self {
            sent: self.sent,
            in_flight: std::mem::take(&mut self.in_flight),
            ..Self::new(link, number)
        };
    }

    pub(crate) fn send(&mut self, now: Duration, packet: &[u8]) {
        let Some(departure) = self.pass_bottleneck(now, packet.len()) else { return };
        if self.loses_packet() {
            return;
        }
        let copies = if self.rng.f64() < self.link.duplicates { 2 } else { 1 };
        for _ in 0..copies {
            self.sent += 1;
            let due = departure + self.link.delay + self.link.jitter.mul_f64(self.rng.f64());
            self.in_flight.insert(ArrivalOrder { due, sequence: self.sent }, packet.to_vec());
        }
    }

    /// Returns when a packet of `len` bytes has passed the bottleneck, or `None` if the queue is full.
    fn pass_bottleneck(&mut self, now: Duration, len: usize) -> Option<Duration> {
        let Some(Bottleneck { bandwidth, queue }) = self.link.bottleneck else { return Some(now) };
        if self.free_at > now + queue {
            return None;
        }
        self.free_at = now.max(self.free_at) + Duration::from_secs(len as u64) / bandwidth.get();
        Some(self.free_at)
    }

    /// Decides whether the next packet is lost, in a burst or by itself.
    fn loses_packet(&mut self) -> bool {
        if self.burst_left == 0 && self.rng.f64() < self.link.bursts.probability {
            self.burst_left = self.link.bursts.packets;
        }
        if self.burst_left > 0 {
            self.burst_left -= 1;
            return true;
        }
        self.rng.f64() < self.link.loss
    }

    /// Takes the next packet that has arrived by `now`.
    pub(crate) fn receive(&mut self, now: Duration) -> Option<Vec<u8>> {
        let first = self.in_flight.first_entry()?;
        if first.key().due <= now { Some(first.remove()) } else { None }
    }

    #[cfg(feature = "testing")]
    pub(crate) fn in_flight(&self) -> impl Iterator<Item = &[u8]> {
        self.in_flight.values().map(Vec::as_slice)
    }
}

/// A link that the game can change while a transport is behind it.
pub(crate) type SharedLink = Arc<Mutex<Link>>;

/// A client's transport behind a [`Link`].
pub(crate) struct Simulated {
    link: SharedLink,
    inner: Box<dyn Transport>,
    now: Duration,
    server: PeerId,
    /// The packets to the server.
    up: Pipe,
    /// The packets from the server.
    down: Pipe,
    /// Why the connection ended. This is reported after the packets that came before the end.
    closed: Option<DisconnectReason>,
}

impl Simulated {
    pub(crate) fn new(inner: Box<dyn Transport>, link: SharedLink) -> Self {
        let [up, down] = [0, 1].map(|number| Pipe::new(*lock(&link), number));
        Self { link, inner, now: Duration::ZERO, server: PeerId(0), up, down, closed: None }
    }

    /// Hands the real transport the packets that have crossed the link by `until`.
    fn send_due(&mut self, until: Duration) {
        while let Some(packet) = self.up.receive(until) {
            self.inner.send(self.server, &packet);
        }
    }
}

impl Transport for Simulated {
    fn poll(&mut self, elapsed: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        self.now += elapsed;
        let link = *lock(&self.link);
        if link != self.up.link {
            self.up.set_link(link, 0);
            self.down.set_link(link, 1);
        }
        self.inner.poll(elapsed, &mut |event| match event {
            TransportEvent::Packet(_, packet) => self.down.send(self.now, packet),
            TransportEvent::Closed(_, reason) => self.closed = Some(reason),
            TransportEvent::Opened(server) => {
                self.server = server;
                report(event);
            }
            TransportEvent::Busy(_) if self.down.link.loss >= 1.0 => {}
            _ => report(event),
        });
        self.send_due(self.now);
        self.inner.flush();
        while let Some(packet) = self.down.receive(self.now) {
            report(TransportEvent::Packet(self.server, &packet));
        }
        if self.down.in_flight.is_empty()
            && let Some(reason) = self.closed.take()
        {
            report(TransportEvent::Closed(self.server, reason));
        }
    }

    fn send(&mut self, _: PeerId, packet: &[u8]) {
        self.up.send(self.now, packet);
        self.send_due(self.now);
    }

    fn flush(&mut self) {
        self.inner.flush();
    }

    fn close(&mut self, peer: PeerId) {
        // There will be no later poll to send the goodbye.
        self.send_due(Duration::MAX);
        self.inner.close(peer);
    }

    fn is_stream(&self, peer: PeerId) -> bool {
        self.up.link.only_delays() && self.inner.is_stream(peer)
    }
}
