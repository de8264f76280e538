//! A bad network on demand.

use std::{collections::BTreeMap, time::Duration};

use super::{Transport, TransportEvent};
use crate::base::{
    bandwidth::Bandwidth, ids::PeerId, pace::FLUSH_INTERVAL, reason::DisconnectReason,
};

/// What a simulated network does to packets, in each direction alike.
///
/// The methods that take a probability panic if it is not from 0 to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Link {
    delay: Duration,
    jitter: Duration,
    loss: f64,
    bursts: (f64, u32),
    duplicates: f64,
    bottleneck: Option<(Bandwidth, Duration)>,
    seed: u64,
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
        Self { bursts: (checked(probability), packets), ..self }
    }

    /// The probability that a packet arrives twice.
    pub fn with_duplicates(self, probability: f64) -> Self {
        Self { duplicates: checked(probability), ..self }
    }

    /// Passes no more than `bandwidth`. Packets wait their turn, and one that would have to wait
    /// longer than `queue` is lost.
    pub fn with_bottleneck(self, bandwidth: Bandwidth, queue: Duration) -> Self {
        Self { bottleneck: Some((bandwidth, queue)), ..self }
    }

    /// Chooses another sequence of chances. The same seed always gives the same one.
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }
}

fn checked(probability: f64) -> f64 {
    assert!((0.0..=1.0).contains(&probability), "a probability is from 0 to 1, not {probability}");
    probability
}

/// One direction of a simulated link.
pub(crate) struct Lane {
    link: Link,
    rng: fastrand::Rng,
    burst_left: u32,
    /// When the bottleneck has passed all that waits for it.
    free_at: Duration,
    sent: u64,
    in_flight: BTreeMap<(Duration, u64), Vec<u8>>,
}

impl Lane {
    /// Lanes with different `number`s have different luck on the same link.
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

    /// Packets on their way stay so.
    #[cfg(feature = "testing")]
    pub(crate) fn set_link(&mut self, link: Link, number: u64) {
        *self = Self {
            sent: self.sent,
            in_flight: std::mem::take(&mut self.in_flight),
            ..Self::new(link, number)
        };
    }

    pub(crate) fn send(&mut self, mut now: Duration, packet: &[u8]) {
        if let Some((bandwidth, queue)) = self.link.bottleneck {
            if self.free_at > now + queue {
                return;
            }
            now =
                now.max(self.free_at) + Duration::from_secs(packet.len() as u64) / bandwidth.get();
            self.free_at = now;
        }
        let Link { delay, jitter, loss, bursts, duplicates, .. } = self.link;
        if self.burst_left == 0 && self.rng.f64() < bursts.0 {
            self.burst_left = bursts.1;
        }
        if self.burst_left > 0 || self.rng.f64() < loss {
            self.burst_left = self.burst_left.saturating_sub(1);
            return;
        }
        for _ in 0..=u8::from(self.rng.f64() < duplicates) {
            self.sent += 1;
            let due = now + delay + jitter.mul_f64(self.rng.f64());
            self.in_flight.insert((due, self.sent), packet.to_vec());
        }
    }

    pub(crate) fn receive(&mut self, now: Duration) -> Option<Vec<u8>> {
        self.in_flight
            .first_entry()
            .filter(|first| first.key().0 <= now)
            .map(|first| first.remove())
    }

    pub(crate) fn in_flight(&self) -> impl Iterator<Item = &[u8]> {
        self.in_flight.values().map(Vec::as_slice)
    }
}

/// A client's transport behind a [`Link`].
pub(crate) struct Simulated {
    inner: Box<dyn Transport>,
    now: Duration,
    server: PeerId,
    up: Lane,
    down: Lane,
    /// Reported after the packets that came before it.
    closed: Option<DisconnectReason>,
}

impl Simulated {
    pub(crate) fn new(inner: Box<dyn Transport>, link: Link) -> Self {
        let (up, down) = (Lane::new(link, 0), Lane::new(link, 1));
        Self { inner, now: Duration::ZERO, server: PeerId(0), up, down, closed: None }
    }

    fn send_due(&mut self, until: Duration) {
        while let Some(packet) = self.up.receive(until) {
            self.inner.send(self.server, &packet);
        }
    }
}

impl Transport for Simulated {
    fn poll(&mut self, elapsed: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        self.now += elapsed;
        self.inner.poll(elapsed, &mut |event| match event {
            TransportEvent::Packet(_, packet) => self.down.send(self.now, packet),
            TransportEvent::Closed(_, reason) => self.closed = Some(reason),
            TransportEvent::Opened(server) => {
                self.server = server;
                report(event);
            }
            TransportEvent::Failed(_) => report(event),
        });
        self.send_due(self.now);
        while let Some(packet) = self.down.receive(self.now) {
            report(TransportEvent::Packet(self.server, &packet));
        }
        if let Some(reason) = self.closed.take_if(|_| self.down.in_flight().next().is_none()) {
            report(TransportEvent::Closed(self.server, reason));
        }
    }

    fn send(&mut self, _: PeerId, packet: &[u8]) {
        self.up.send(self.now, packet);
        self.send_due(self.now);
    }

    fn close(&mut self, peer: PeerId) {
        // There will be no later poll to send the goodbye.
        self.send_due(Duration::MAX);
        self.inner.close(peer);
    }
}
