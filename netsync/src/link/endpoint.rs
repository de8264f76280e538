//! Links over transports: opening, timing out and saying goodbye, alike for both sides.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;

use super::{
    lanes::{Capacity, Lanes},
    reading::Tap,
};
use crate::{
    base::{
        ids::{AccountId, LinkId, PeerId},
        limits::MAX_PIECE,
        malformed::Malformed,
        reason::DisconnectReason,
        settings::Settings,
        side::Side,
        token_bucket::{Rate, RateLimiter},
        traffic::NetTraffic,
    },
    transport::{Transport, TransportEvent},
    wire::{
        Reader,
        message::{Farewell, Kind, Message},
    },
};

const TO_CLIENT: Capacity = Capacity { per_flush: 60_000, message: 256 << 20, waiting: 32 << 20 };
/// Its `message` is what goes beside the largest command.
const TO_SERVER: Capacity = Capacity { per_flush: 16_000, message: 1024, waiting: 4 << 20 };
/// A host's own player has no network to wait for.
const IN_PROCESS: Capacity = Capacity { per_flush: 16 << 20, ..TO_CLIENT };

/// A client sends at half of its limit, and after an outage twice this much time's worth may come at once.
const BURST_SECONDS: f64 = 5.0;
/// How long a goodbye may wait for its acknowledgement.
const LINGER: Duration = Duration::from_secs(1);
/// A long frame of our own is no sign that the peer is gone.
pub(crate) const LONGEST_STEP: Duration = Duration::from_secs(1);

pub(crate) enum Incoming {
    Opened(LinkId),
    Reliable(LinkId, Bytes),
    Unreliable(LinkId, Bytes),
    /// Its packets are being dropped for their number of bytes. Once a second at most.
    Flooded(LinkId),
    Closed(LinkId, LinkEnd),
    Failed(DisconnectReason),
}

pub(crate) enum LinkEnd {
    /// The peer said why.
    Told(Farewell),
    Noticed(DisconnectReason),
}

struct PeerLink {
    link: Lanes,
    silence: Duration,
    /// On a server: the bytes that it has sent, and the times that it was reported for them.
    intake: [RateLimiter; 2],
    /// Once set, the owner of the endpoint hears no more of this connection.
    closing: Option<Closing>,
}

struct Closing {
    farewell: Bytes,
    time_left: Duration,
}

struct Carrier {
    transport: Box<dyn Transport>,
    in_process: bool,
}

pub(crate) struct Endpoint {
    side: Side,
    settings: Settings,
    pub(crate) traffic: NetTraffic,
    is_tapped: bool,
    now: Duration,
    carriers: Vec<Carrier>,
    connections: BTreeMap<LinkId, PeerLink>,
}

impl Endpoint {
    pub(crate) fn new(side: Side, settings: &Settings) -> Self {
        Self {
            side,
            settings: settings.clone(),
            traffic: NetTraffic::default(),
            is_tapped: false,
            now: Duration::ZERO,
            carriers: Vec::new(),
            connections: BTreeMap::new(),
        }
    }

    pub(crate) fn add(&mut self, transport: Box<dyn Transport>, in_process: bool) {
        self.carriers.push(Carrier { transport, in_process });
    }

    pub(crate) fn is_in_process(&self, id: LinkId) -> bool {
        self.carriers[id.transport].in_process
    }

    pub(crate) fn account(&self, id: LinkId) -> Option<AccountId> {
        self.carriers[id.transport].transport.account(id.peer)
    }

    /// Starts or stops copying the messages that cross a network, and takes the copies: those that
    /// were sent, and those received.
    pub(crate) fn tap(&mut self, is_on: bool, mut take: impl FnMut(Tap)) {
        if std::mem::replace(&mut self.is_tapped, is_on) || is_on {
            for (_, connection) in self
                .connections
                .iter_mut()
                .filter(|(id, _)| !self.carriers[id.transport].in_process)
            {
                let copies = std::mem::replace(&mut connection.link.tap, is_on.then(Box::default));
                copies.into_iter().for_each(|copies| take(*copies));
            }
        }
    }

    /// Ends without a goodbye.
    pub(crate) fn abandon(mut self) {
        self.connections.clear();
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.connections.is_empty()
    }

    #[cfg(feature = "testing")]
    pub(crate) fn has_backlog(&self) -> bool {
        self.connections.values().any(|connection| connection.link.backlog() > 0)
    }

    pub(crate) fn link(&mut self, id: LinkId) -> Option<&mut Lanes> {
        let connection = self.connections.get_mut(&id)?;
        connection.closing.is_none().then_some(&mut connection.link)
    }

    pub(crate) fn receive(&mut self, elapsed: Duration) -> Vec<Incoming> {
        let mut incoming = Vec::new();
        self.now += elapsed;
        for connection in self.connections.values_mut() {
            connection.link.advance(elapsed);
            connection.silence += elapsed.min(LONGEST_STEP);
        }
        for index in 0..self.carriers.len() {
            self.poll(index, elapsed, &mut incoming);
        }
        self.connections.retain(|&id, connection| {
            let Carrier { transport, in_process } = &mut self.carriers[id.transport];
            if connection.silence > self.settings.timeout && !*in_process {
                let ending = LinkEnd::Noticed(DisconnectReason::TimedOut);
                connection.end(id, ending, Some(&Farewell::TimedOut), &mut incoming);
            }
            let Some(closing) = &mut connection.closing else { return true };
            closing.time_left = closing.time_left.saturating_sub(elapsed);
            let waiting = !closing.time_left.is_zero() && connection.link.backlog() > 0;
            if !waiting {
                connection.hang_up(id.peer, transport.as_mut());
            }
            waiting
        });
        incoming
    }

    fn poll(&mut self, index: usize, elapsed: Duration, incoming: &mut Vec<Incoming>) {
        let Self { carriers, connections, side, settings, traffic, now, is_tapped, .. } = self;
        let (carrier, limits) = (&mut carriers[index], settings.limits.shared);
        let (sending, receiving) = match side {
            _ if carrier.in_process => (IN_PROCESS, IN_PROCESS),
            Side::Server => (
                TO_CLIENT,
                Capacity { message: TO_SERVER.message + limits.value.size, ..TO_SERVER },
            ),
            Side::Client => (TO_SERVER, TO_CLIENT),
        };
        let id = |peer| LinkId { transport: index, peer };
        carrier.transport.poll(elapsed, &mut |event| match event {
            TransportEvent::Opened(peer) => {
                connections.entry(id(peer)).or_insert_with(|| {
                    incoming.push(Incoming::Opened(id(peer)));
                    let mut link = Lanes::new(
                        sending,
                        receiving,
                        settings.resend_time,
                        settings.first_count(),
                    );
                    link.tap = (*is_tapped && !carrier.in_process).then(Box::default);
                    match side {
                        _ if carrier.in_process => {}
                        Side::Server => {
                            link.start_pacing(settings.bandwidth, settings.send_interval)
                        }
                        Side::Client => link.start_reporting(),
                    }
                    PeerLink {
                        link,
                        silence: Duration::ZERO,
                        intake: Default::default(),
                        closing: None,
                    }
                });
            }
            TransportEvent::Packet(peer, packet) => {
                if !carrier.in_process {
                    traffic.received.count(packet);
                }
                let Some(connection) = connections.get_mut(&id(peer)) else { return };
                let (rate, [bytes, reports]) =
                    (f64::from(limits.bytes_per_second), &mut connection.intake);
                if *side == Side::Server
                    && !carrier.in_process
                    && !bytes.try_take(
                        packet.len() as f64,
                        *now,
                        Rate { per_second: rate, burst: rate * BURST_SECONDS },
                    )
                {
                    return incoming.extend(
                        reports
                            .try_take(1.0, *now, Rate { per_second: 1.0, burst: 1.0 })
                            .then_some(Incoming::Flooded(id(peer))),
                    );
                }
                if let Err(error) = connection.receive(id(peer), packet, incoming) {
                    let farewell = Farewell::Malformed(error.to_string());
                    let ending = LinkEnd::Noticed(error.into());
                    connection.end(id(peer), ending, Some(&farewell), incoming);
                }
            }
            TransportEvent::Closed(peer, reason) => {
                if connections.remove(&id(peer)).is_some_and(|c| c.closing.is_none()) {
                    incoming.push(Incoming::Closed(id(peer), LinkEnd::Noticed(reason)));
                }
            }
            TransportEvent::Failed(reason) => incoming.push(Incoming::Failed(reason)),
        });
    }

    /// Sends what is due; over a network only if `paced` says that it is time.
    pub(crate) fn flush(&mut self, paced: bool) {
        for (index, carrier) in
            self.carriers.iter_mut().enumerate().filter(|(_, c)| paced || c.in_process)
        {
            let [first, last] =
                [0, u64::MAX].map(|peer| LinkId { transport: index, peer: PeerId(peer) });
            for (id, connection) in self.connections.range_mut(first..=last) {
                connection.link.flush(|packet| {
                    if !carrier.in_process {
                        self.traffic.sent.count(packet);
                    }
                    carrier.transport.send(id.peer, packet)
                });
            }
        }
    }

    /// Says goodbye after what was already sent, and hangs up once the peer has it all.
    pub(crate) fn close(&mut self, id: LinkId, farewell: &Farewell) {
        let in_process = self.is_in_process(id);
        if let Some(connection) = self.connections.get_mut(&id).filter(|c| c.closing.is_none()) {
            let farewell = Bytes::from(farewell.to_bytes());
            connection.link.send(&farewell);
            connection.closing = Some(Closing { farewell, time_left: LINGER });
            if in_process {
                self.connections.remove(&id);
            }
        }
    }

    /// Carries on with the goodbyes after the session has ended. Returns whether any are left.
    pub(crate) fn linger(&mut self, elapsed: Duration) -> bool {
        self.receive(elapsed);
        // Whoever connects now must not keep the endpoint alive.
        self.connections.retain(|_, connection| connection.closing.is_some());
        !self.is_idle()
    }

    pub(crate) fn close_all(&mut self, farewell: &Farewell) {
        for id in self.connections.keys().copied().collect::<Vec<_>>() {
            self.close(id, farewell);
        }
    }
}

/// An app that ends without a word would leave its peers to time out.
impl Drop for Endpoint {
    fn drop(&mut self) {
        self.close_all(match self.side {
            Side::Server => &Farewell::Shutdown,
            Side::Client => &Farewell::Left,
        });
        for (id, connection) in &mut self.connections {
            connection.hang_up(id.peer, self.carriers[id.transport].transport.as_mut());
        }
    }
}

impl PeerLink {
    fn receive(
        &mut self,
        id: LinkId,
        packet: &[u8],
        incoming: &mut Vec<Incoming>,
    ) -> Result<(), Malformed> {
        self.link.receive(packet)?;
        self.silence = Duration::ZERO;
        while let Some(message) = self.link.next_message()? {
            self.deliver(id, message, Incoming::Reliable, incoming)?;
        }
        while let Some(message) = self.link.next_unreliable() {
            self.deliver(id, message, Incoming::Unreliable, incoming)?;
        }
        Ok(())
    }

    fn deliver(
        &mut self,
        id: LinkId,
        message: Bytes,
        lane: fn(LinkId, Bytes) -> Incoming,
        incoming: &mut Vec<Incoming>,
    ) -> Result<(), Malformed> {
        let mut reader = Reader::new(&message);
        if Kind::read(&mut reader)? == Kind::Farewell {
            self.end(id, LinkEnd::Told(Farewell::read(&mut reader)?), None, incoming);
        } else if self.closing.is_none() {
            incoming.push(lane(id, message));
        }
        Ok(())
    }

    /// Ends a connection whose peer is not worth waiting for.
    fn end(
        &mut self,
        id: LinkId,
        ending: LinkEnd,
        reply: Option<&Farewell>,
        incoming: &mut Vec<Incoming>,
    ) {
        if self.closing.is_none() {
            incoming.push(Incoming::Closed(id, ending));
        }
        let farewell = reply.map(|reply| reply.to_bytes()).unwrap_or_default();
        let closing = Closing { farewell: farewell.into(), time_left: Duration::ZERO };
        self.closing.get_or_insert(closing).time_left = Duration::ZERO;
    }

    fn hang_up(&mut self, peer: PeerId, transport: &mut dyn Transport) {
        const LAST_TRIES: usize = 3;
        self.link.stop_pacing();
        self.link.flush(|packet| transport.send(peer, packet));
        // The reliable goodbye may be lost, or stuck behind a backlog.
        let farewell = self.closing.as_ref().map(|closing| &closing.farewell);
        if let Some(farewell) = farewell.filter(|bytes| (1..=MAX_PIECE).contains(&bytes.len())) {
            for _ in 0..LAST_TRIES {
                self.link.send_unreliable(farewell.clone());
                self.link.flush(|packet| transport.send(peer, packet));
            }
        }
        transport.close(peer);
    }
}
