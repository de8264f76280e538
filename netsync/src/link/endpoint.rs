//! All the links of a server or a client, over all of its transports.
//!
//! Links open, time out and say goodbye in the same way on both sides.

use std::{collections::BTreeMap, net::IpAddr, time::Duration};

use bytes::Bytes;
use typed_index_collections::TiVec;

use super::{lanes::Lanes, peer_link::PeerLink, reading::Tap};
use crate::{
    base::{
        ids::{AccountId, LinkId, PeerId},
        index::TransportIndex,
        pace::LONGEST_STEP,
        reason::DisconnectReason,
        settings::Settings,
        side::Side,
        traffic::NetTraffic,
    },
    transport::{TicketCheck, Transport, TransportEvent},
    wire::message::Farewell,
};

/// How many bytes a secure server reads from a peer that has not proved an account.
const UNPROVED_BYTES: usize = 128 << 10;

/// What an endpoint tells its owner.
pub(crate) enum Incoming {
    Opened(LinkId),
    AddressChanged(LinkId),
    /// A message has arrived on the reliable lane.
    Reliable(LinkId, Bytes),
    /// A message has arrived on the unreliable lane.
    Unreliable(LinkId, Bytes),
    /// The peer sends too many bytes, and its datagrams are being dropped. This is reported at most
    /// once a second.
    Flooded(LinkId),
    /// The peer's game is in a long frame, or hidden.
    Busy(LinkId),
    /// This machine's own frame has been long, so that what follows has piled up. The times that are
    /// reported in one frame add up to its length.
    LongFrame(Duration),
    /// The link has ended, and the owner did not ask for that.
    Closed(LinkId, LinkEnd),
    /// No transport can go on.
    Failed(DisconnectReason),
}

/// How this side learned that a link has ended.
pub(crate) enum LinkEnd {
    /// The peer said why.
    Told(Farewell),
    /// This side or its transport found out by itself.
    Noticed(DisconnectReason),
}

/// What a transport's packets travel through.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Medium {
    Network,
    /// The transport joins a host to its own player.
    InProcess,
}

/// Which links a flush covers. Packets go over a network at a steady pace, while those of a host's
/// own player go in every frame.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Flush {
    All,
    InProcessOnly,
}

/// One of an endpoint's transports.
struct Carrier {
    transport: Box<dyn Transport>,
    in_process: bool,
    has_failed: bool,
}

/// The transports of a server or a client, and the links that they carry.
pub(crate) struct Endpoint {
    side: Side,
    settings: Settings,
    pub(crate) traffic: NetTraffic,
    /// This exists on a secure server.
    pub(crate) ticket_check: Option<TicketCheck>,
    unproved_bytes: usize,
    /// Whether messages are copied for the profiler.
    is_tapped: bool,
    /// How long the endpoint has existed.
    now: Duration,
    carriers: TiVec<TransportIndex, Carrier>,
    links: BTreeMap<LinkId, PeerLink>,
}

impl Endpoint {
    pub(crate) fn new(side: Side, settings: &Settings) -> Self {
        Self {
            side,
            settings: settings.clone(),
            traffic: NetTraffic::default(),
            ticket_check: None,
            unproved_bytes: UNPROVED_BYTES,
            is_tapped: false,
            now: Duration::ZERO,
            carriers: TiVec::new(),
            links: BTreeMap::new(),
        }
    }

    pub(crate) fn add(&mut self, transport: Box<dyn Transport>, medium: Medium) {
        self.carriers.push(Carrier {
            transport,
            in_process: medium == Medium::InProcess,
            has_failed: false,
        });
    }

    /// Lets a peer send a move's pass, and resend it, before it has proved an account.
    pub(crate) fn expect_passes(&mut self) {
        self.unproved_bytes += 4 * self.settings.limits.shared.value.size;
    }

    pub(crate) fn is_in_process(&self, id: LinkId) -> bool {
        self.carriers[id.transport].in_process
    }

    /// The account that the peer has proved, with a ticket or to its transport.
    pub(crate) fn account(&self, id: LinkId) -> Option<AccountId> {
        let of_ticket = self.links.get(&id).and_then(|link| link.account);
        of_ticket.or_else(|| self.carriers[id.transport].transport.account(id.peer))
    }

    pub(crate) fn address(&self, id: LinkId) -> Option<IpAddr> {
        Some(self.carriers[id.transport].transport.address(id.peer)?.to_canonical())
    }

    /// Uses up a peer's ticket, and returns whether that has proved its account.
    pub(crate) fn redeem(&mut self, id: LinkId, ticket: &[u8]) -> bool {
        let account = self.ticket_check.as_ref().and_then(|check| check(ticket));
        account.is_some_and(|account| self.vouch(id, account))
    }

    /// Takes an account as proved. Returns `false` if the peer has proved another one.
    pub(crate) fn vouch(&mut self, id: LinkId, account: AccountId) -> bool {
        if self.account(id).is_some_and(|proved| proved != account) {
            return false;
        }
        let Some(link) = self.links.get_mut(&id) else { return false };
        link.account = Some(account);
        link.unproved_room = None;
        true
    }

    /// Whether the server is secure, and the peer has not proved an account.
    pub(crate) fn lacks_token(&self, id: LinkId) -> bool {
        self.ticket_check.is_some() && !self.is_in_process(id) && self.account(id).is_none()
    }

    /// Starts or stops copying the messages that cross a network, and passes each link's copies
    /// since the last call to `take`.
    pub(crate) fn tap(&mut self, is_on: bool, mut take: impl FnMut(Tap)) {
        if !self.is_tapped && !is_on {
            return;
        }
        self.is_tapped = is_on;
        for (id, link) in &mut self.links {
            if self.carriers[id.transport].in_process {
                continue;
            }
            if let Some(copies) = link.lanes.tap.take() {
                take(*copies);
            }
            if is_on {
                link.lanes.tap = Some(Box::default());
            }
        }
    }

    /// Ends every link without a goodbye.
    pub(crate) fn abandon(mut self) {
        self.links.clear();
    }

    /// Whether there are no links, not even closing ones.
    pub(crate) fn is_idle(&self) -> bool {
        self.links.is_empty()
    }

    #[cfg(feature = "testing")]
    pub(crate) fn has_backlog(&self) -> bool {
        self.links.values().any(|link| link.lanes.backlog() > 0)
    }

    pub(crate) fn round_trip(&self, id: LinkId) -> Option<Duration> {
        Some(self.links.get(&id)?.lanes.round_trip())
    }

    /// The lanes of a link, unless it is closing or gone.
    pub(crate) fn link(&mut self, id: LinkId) -> Option<&mut Lanes> {
        let link = self.links.get_mut(&id)?;
        if link.is_closing() { None } else { Some(&mut link.lanes) }
    }

    /// Lets time pass, and returns what has happened on the transports.
    pub(crate) fn receive(&mut self, elapsed: Duration) -> Vec<Incoming> {
        self.now += elapsed;
        for link in self.links.values_mut() {
            link.advance(elapsed);
        }
        let mut incoming = Vec::new();
        self.poll_transports(elapsed, &mut incoming);
        self.remove_ended_links(elapsed, &mut incoming);
        incoming
    }

    fn poll_transports(&mut self, elapsed: Duration, incoming: &mut Vec<Incoming>) {
        let mut waited = Duration::ZERO;
        let mut failures = Vec::new();
        for (transport, carrier) in self.carriers.iter_mut_enumerated() {
            if carrier.has_failed {
                continue;
            }
            let mut handler = EventHandler {
                transport,
                in_process: carrier.in_process,
                unproved_room: self.ticket_check.is_some().then_some(self.unproved_bytes),
                side: self.side,
                settings: &self.settings,
                is_tapped: self.is_tapped,
                now: self.now,
                traffic: &mut self.traffic,
                links: &mut self.links,
                incoming,
                waited: &mut waited,
                failures: &mut failures,
            };
            handler.note_wait(elapsed);
            carrier.transport.poll(elapsed, &mut |event| handler.handle(event));
        }
        for (transport, reason) in failures {
            self.give_up(transport, reason, incoming);
        }
    }

    /// Goes on without a transport that has failed, unless it was the last way to the network.
    fn give_up(
        &mut self,
        transport: TransportIndex,
        reason: DisconnectReason,
        incoming: &mut Vec<Incoming>,
    ) {
        self.carriers[transport].has_failed = true;
        if self.carriers.iter().all(|carrier| carrier.has_failed || carrier.in_process) {
            incoming.push(Incoming::Failed(reason));
            return;
        }
        log::error!(target: "netsync", "one listener has stopped, and the others go on. {reason}");
        for (id, link) in self.links.extract_if(.., |id, _| id.transport == transport) {
            if !link.is_closing() {
                incoming
                    .push(Incoming::Closed(id, LinkEnd::Noticed(DisconnectReason::ConnectionLost)));
            }
        }
    }

    /// Times out the silent links, and hangs up on those whose goodbye is over.
    fn remove_ended_links(&mut self, elapsed: Duration, incoming: &mut Vec<Incoming>) {
        self.links.retain(|id, link| {
            let carrier = &mut self.carriers[id.transport];
            if link.unproved_room.is_some() && carrier.transport.account(id.peer).is_some() {
                link.unproved_room = None;
            }
            if !carrier.in_process {
                link.check_timeout(self.settings.timeout, incoming);
            }
            let is_over = link.advance_closing(elapsed);
            if is_over {
                link.hang_up(carrier.transport.as_mut());
            }
            !is_over
        });
    }

    /// Sends what is due.
    pub(crate) fn flush(&mut self, flush: Flush) {
        for (transport, carrier) in self.carriers.iter_mut_enumerated() {
            if flush == Flush::InProcessOnly && !carrier.in_process {
                continue;
            }
            let first = LinkId { transport, peer: PeerId(0) };
            let last = LinkId { transport, peer: PeerId(u64::MAX) };
            for (id, link) in self.links.range_mut(first..=last) {
                link.lanes.set_stream(carrier.transport.is_stream(id.peer));
                link.lanes.flush(|datagram| {
                    if !carrier.in_process {
                        self.traffic.sent.count(datagram.len());
                    }
                    carrier.transport.send(id.peer, datagram);
                });
            }
            carrier.transport.flush();
        }
    }

    /// Says goodbye after what was already sent, and hangs up once the peer has it all.
    pub(crate) fn close(&mut self, id: LinkId, farewell: &Farewell) {
        if let Some(link) = self.links.get_mut(&id)
            && !link.is_closing()
        {
            link.close(farewell);
            if self.is_in_process(id) {
                self.links.remove(&id);
            }
        }
    }

    pub(crate) fn close_all(&mut self, farewell: &Farewell) {
        let ids: Vec<LinkId> = self.links.keys().copied().collect();
        for id in ids {
            self.close(id, farewell);
        }
    }

    /// Carries on with the goodbyes after the session has ended. Returns whether any are left.
    pub(crate) fn linger(&mut self, elapsed: Duration) -> bool {
        self.receive(elapsed);
        // A peer that connects this late must not keep the endpoint alive.
        self.links.retain(|_, link| link.is_closing());
        !self.is_idle()
    }
}

/// An app that ended without a goodbye would leave its peers to time out.
impl Drop for Endpoint {
    fn drop(&mut self) {
        let farewell = match self.side {
            Side::Server => Farewell::Shutdown,
            Side::Client => Farewell::Left,
        };
        self.close_all(&farewell);
        for (id, link) in &mut self.links {
            link.hang_up(self.carriers[id.transport].transport.as_mut());
        }
    }
}

/// Applies the events of one transport to the rest of the endpoint, while that transport is
/// borrowed for polling.
struct EventHandler<'a> {
    transport: TransportIndex,
    in_process: bool,
    /// This exists on a secure server.
    unproved_room: Option<usize>,
    side: Side,
    settings: &'a Settings,
    is_tapped: bool,
    now: Duration,
    traffic: &'a mut NetTraffic,
    links: &'a mut BTreeMap<LinkId, PeerLink>,
    incoming: &'a mut Vec<Incoming>,
    /// The longest wait that has been noted in this frame, on any transport.
    waited: &'a mut Duration,
    failures: &'a mut Vec<(TransportIndex, DisconnectReason)>,
}

impl EventHandler<'_> {
    fn handle(&mut self, event: TransportEvent) {
        match event {
            TransportEvent::Opened(peer) => self.open(self.link_id(peer)),
            TransportEvent::AddressChanged(peer) => {
                self.incoming.push(Incoming::AddressChanged(self.link_id(peer)));
            }
            TransportEvent::Packet(peer, datagram) => self.receive(self.link_id(peer), datagram),
            TransportEvent::Busy(peer) => self.note_absence(peer, PeerLink::note_busy),
            TransportEvent::Hidden(peer) => self.note_absence(peer, PeerLink::note_hidden),
            TransportEvent::Waited(time) => self.note_wait(time),
            TransportEvent::Closed(peer, reason) => self.remove(self.link_id(peer), reason),
            TransportEvent::Failed(reason) => self.failures.push((self.transport, reason)),
        }
    }

    fn link_id(&self, peer: PeerId) -> LinkId {
        LinkId { transport: self.transport, peer }
    }

    fn open(&mut self, id: LinkId) {
        if self.links.contains_key(&id) {
            return;
        }
        let mut link = if self.in_process {
            PeerLink::in_process(id, self.settings)
        } else {
            PeerLink::remote(id, self.side, self.settings)
        };
        if self.is_tapped && !self.in_process {
            link.lanes.tap = Some(Box::default());
        }
        link.unproved_room = self.unproved_room.filter(|_| !self.in_process);
        self.links.insert(id, link);
        self.incoming.push(Incoming::Opened(id));
    }

    fn receive(&mut self, id: LinkId, datagram: &[u8]) {
        if !self.in_process {
            self.traffic.received.count(datagram.len());
        }
        let Some(link) = self.links.get_mut(&id) else { return };
        let is_limited = self.side == Side::Server && !self.in_process;

        if is_limited && !link.try_admit(datagram.len(), self.settings, self.now) {
            link.report_flood(self.now, self.incoming);
        } else if link.has_room_for(datagram.len()) {
            link.receive(datagram, self.incoming);
        }
    }

    fn note_wait(&mut self, time: Duration) {
        if time <= LONGEST_STEP.max(*self.waited) {
            return;
        }
        self.incoming.push(Incoming::LongFrame(time - *self.waited));
        *self.waited = time;
        for link in self.links.values_mut() {
            link.excuse_long_frame(time);
        }
    }

    fn note_absence(&mut self, peer: PeerId, note: fn(&mut PeerLink)) {
        let id = self.link_id(peer);
        if let Some(link) = self.links.get_mut(&id) {
            note(link);
            self.incoming.push(Incoming::Busy(id));
        }
    }

    fn remove(&mut self, id: LinkId, reason: DisconnectReason) {
        if let Some(link) = self.links.remove(&id)
            && !link.is_closing()
        {
            self.incoming.push(Incoming::Closed(id, LinkEnd::Noticed(reason)));
        }
    }
}
