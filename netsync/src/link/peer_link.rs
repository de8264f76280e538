//! The link to one peer, from its opening to its goodbye.

use std::time::Duration;

use bytes::Bytes;

use super::{
    capacity::Capacity,
    endpoint::{Incoming, LinkEnd},
    lanes::Lanes,
};
use crate::{
    base::{
        bandwidth::Bandwidth,
        ids::{AccountId, LinkId},
        limits::MAX_PIECE,
        malformed::Malformed,
        pace::{FLUSH_INTERVAL, LONGEST_FRAME, LONGEST_STEP},
        reason::DisconnectReason,
        settings::Settings,
        side::Side,
        token_bucket::{Rate, RateLimiter},
    },
    transport::Transport,
    wire::{
        Reader,
        message::{Farewell, Kind, Message},
    },
};

/// A goodbye waits for its acknowledgement for this many timeouts, within the two limits below.
const LINGER_TIMEOUTS: u32 = 3;
const MIN_LINGER: Duration = Duration::from_secs(1);
const MAX_LINGER: Duration = Duration::from_secs(10);

/// The lanes to one peer, with what is needed to limit them and to end them.
pub(super) struct PeerLink {
    id: LinkId,
    pub(super) lanes: Lanes,
    /// On a secure server, the account of the ticket that came over this link.
    pub(super) account: Option<AccountId>,
    /// Until it has proved an account there, how many more of the peer's bytes are read.
    pub(super) unproved_room: Option<usize>,
    /// How long it has been since a valid datagram arrived, or the peer was hidden.
    since_datagram: Duration,
    /// How long it has been since that, or since the transport said that the peer is busy.
    silence: Duration,
    /// The bytes that a client could send during the server's long frame are not counted against
    /// it. This is for how many seconds of that frame it has not been credited yet.
    excused_seconds: f64,
    /// On a server, this limits the bytes that the peer sends.
    intake: RateLimiter,
    /// On a server, this limits how often the peer is reported for sending too much.
    flood_reports: RateLimiter,
    /// Once this is set, the owner of the endpoint hears no more of the link.
    closing: Option<Closing>,
}

/// The state of a link that is about to hang up.
struct Closing {
    /// The goodbye message. There is none if the peer said goodbye first.
    farewell: Option<Bytes>,
    /// How much longer to wait for the peer to acknowledge what was sent.
    time_left: Duration,
}

impl PeerLink {
    /// A link between a host and its own player, which is not paced.
    pub(super) fn in_process(id: LinkId, settings: &Settings) -> Self {
        Self::new(id, Capacity::IN_PROCESS, Capacity::IN_PROCESS, settings)
    }

    /// A link over a network, of which this machine is the given side.
    pub(super) fn remote(id: LinkId, side: Side, settings: &Settings) -> Self {
        let to_server = Capacity::to_server(settings.limits.shared.value.size);
        let mut link = match side {
            Side::Server => Self::new(id, Capacity::TO_CLIENT, to_server, settings),
            Side::Client => Self::new(id, to_server, Capacity::TO_CLIENT, settings),
        };
        if side == Side::Server {
            link.lanes.start_pacing(settings.bandwidth, settings.send_interval);
        }
        link.lanes.start_reporting();
        link
    }

    fn new(id: LinkId, sending: Capacity, receiving: Capacity, settings: &Settings) -> Self {
        Self {
            id,
            lanes: Lanes::new(sending, receiving, settings),
            account: None,
            unproved_room: None,
            since_datagram: Duration::ZERO,
            silence: Duration::ZERO,
            excused_seconds: 0.0,
            intake: RateLimiter::default(),
            flood_reports: RateLimiter::default(),
            closing: None,
        }
    }

    pub(super) fn is_closing(&self) -> bool {
        self.closing.is_some()
    }

    pub(super) fn advance(&mut self, elapsed: Duration) {
        self.lanes.advance(elapsed);
        self.since_datagram += elapsed.min(LONGEST_STEP);
        self.silence += elapsed.min(LONGEST_STEP);
        self.excused_seconds = 0.0;
    }

    /// Lets through, in this frame, what the peer could send in a frame of this length.
    pub(super) fn excuse_long_frame(&mut self, length: Duration) {
        self.excused_seconds = length.as_secs_f64();
    }

    pub(super) fn note_busy(&mut self) {
        // A peer whose frames are merely slow still needs its resends.
        self.lanes.is_peer_busy = self.since_datagram > LONGEST_STEP;
        self.silence = Duration::ZERO;
    }

    pub(super) fn note_hidden(&mut self) {
        // A goodbye has to wait on the peer's side, since this one won't be there when it returns.
        self.lanes.is_peer_hidden = !self.is_closing();
        self.since_datagram = Duration::ZERO;
        self.silence = Duration::ZERO;
    }

    /// Counts a datagram against a client's limit, and returns whether it may be read.
    pub(super) fn try_admit(&mut self, len: usize, settings: &Settings, now: Duration) -> bool {
        /// What a client may send in each flush outside its budget: headers, acknowledgements,
        /// pings and reports.
        const UPKEEP_PER_FLUSH: f64 = 100.0;
        const SHORTEST_FLUSH: Duration = Duration::from_millis(4);
        const MIN_OUTAGE_SECONDS: f64 = 2.0;

        // A client's budget is half of its limit, but never below the least bandwidth.
        let limit = settings.limits.shared.bytes_per_second.max(2 * Bandwidth::MIN.get());
        let flush = settings.send_interval.clamp(SHORTEST_FLUSH, FLUSH_INTERVAL);
        let per_second = f64::from(limit) + UPKEEP_PER_FLUSH / flush.as_secs_f64();
        if self.excused_seconds > 0.0 {
            self.excused_seconds -= len as f64 / per_second;
            return true;
        }
        // So this lets through all that it has sent during the longest outage.
        let burst = per_second * settings.timeout.as_secs_f64().max(MIN_OUTAGE_SECONDS) / 2.0;
        self.intake.try_take(len as f64, now, Rate { per_second, burst })
    }

    /// Counts a datagram against what a stranger may send, and returns whether it may be read. An honest
    /// client's ticket comes first, and it sends again what was too much.
    pub(super) fn has_room_for(&mut self, len: usize) -> bool {
        let Some(room) = &mut self.unproved_room else { return true };
        room.checked_sub(len).map(|left| *room = left).is_some()
    }

    /// Reports that the peer sends too much, unless that was done within the last second.
    pub(super) fn report_flood(&mut self, now: Duration, incoming: &mut Vec<Incoming>) {
        const ONCE_A_SECOND: Rate = Rate { per_second: 1.0, burst: 1.0 };
        if self.flood_reports.try_take(1.0, now, ONCE_A_SECOND) {
            incoming.push(Incoming::Flooded(self.id));
        }
    }

    /// Appends the messages that a datagram completes, or ends the link if it is malformed.
    pub(super) fn receive(&mut self, datagram: &[u8], incoming: &mut Vec<Incoming>) {
        if let Err(error) = self.try_receive(datagram, incoming) {
            let farewell = Farewell::Malformed(error.to_string());
            self.end(LinkEnd::Noticed(error.into()), Some(&farewell), incoming);
        }
    }

    fn try_receive(
        &mut self,
        datagram: &[u8],
        incoming: &mut Vec<Incoming>,
    ) -> Result<(), Malformed> {
        self.lanes.receive(datagram)?;
        self.since_datagram = Duration::ZERO;
        self.silence = Duration::ZERO;
        while let Some(message) = self.lanes.next_reliable()? {
            self.deliver(message, Incoming::Reliable, incoming)?;
        }
        while let Some(message) = self.lanes.next_unreliable() {
            self.deliver(message, Incoming::Unreliable, incoming)?;
        }
        Ok(())
    }

    /// Acts on a goodbye, and passes any other message on as the event that `to_event` makes.
    fn deliver(
        &mut self,
        message: Bytes,
        to_event: fn(LinkId, Bytes) -> Incoming,
        incoming: &mut Vec<Incoming>,
    ) -> Result<(), Malformed> {
        let mut reader = Reader::new(&message);
        if Kind::read(&mut reader)? == Kind::Farewell {
            self.end(LinkEnd::Told(Farewell::read(&mut reader)?), None, incoming);
        } else if !self.is_closing() {
            incoming.push(to_event(self.id, message));
        }
        Ok(())
    }

    /// Ends the link if the peer has been silent for longer than `timeout`, or its game has hung.
    pub(super) fn check_timeout(&mut self, timeout: Duration, incoming: &mut Vec<Incoming>) {
        if self.silence > timeout || self.since_datagram > timeout.max(LONGEST_FRAME) {
            let cause = LinkEnd::Noticed(DisconnectReason::TimedOut);
            self.end(cause, Some(&Farewell::TimedOut), incoming);
        }
    }

    /// Ends a link whose peer is not worth waiting for. One that is already closing keeps its
    /// goodbye, and only stops waiting.
    fn end(&mut self, cause: LinkEnd, reply: Option<&Farewell>, incoming: &mut Vec<Incoming>) {
        if let Some(closing) = &mut self.closing {
            closing.time_left = Duration::ZERO;
            return;
        }
        incoming.push(Incoming::Closed(self.id, cause));
        let farewell = reply.map(|reply| Bytes::from(reply.to_bytes()));
        self.closing = Some(Closing { farewell, time_left: Duration::ZERO });
    }

    /// Says goodbye after what was already sent, and starts to wait for the acknowledgement.
    pub(super) fn close(&mut self, farewell: &Farewell) {
        let farewell = Bytes::from(farewell.to_bytes());
        self.lanes.is_peer_hidden = false;
        self.lanes.send(&farewell);
        let time_left =
            self.lanes.timeout().saturating_mul(LINGER_TIMEOUTS).clamp(MIN_LINGER, MAX_LINGER);
        self.closing = Some(Closing { farewell: Some(farewell), time_left });
    }

    /// Counts down the wait of a closing link, and returns whether it is time to hang up.
    pub(super) fn advance_closing(&mut self, elapsed: Duration) -> bool {
        let Some(closing) = &mut self.closing else { return false };
        closing.time_left = closing.time_left.saturating_sub(elapsed);
        closing.time_left.is_zero() || self.lanes.backlog() == 0
    }

    /// Flushes one last time, and closes the transport's connection.
    pub(super) fn hang_up(&mut self, transport: &mut dyn Transport) {
        const FAREWELL_REPEATS: usize = 3;

        let peer = self.id.peer;
        self.lanes.stop_pacing();
        self.lanes.is_peer_hidden = false;
        self.lanes.flush(|datagram| transport.send(peer, datagram));
        // The reliable goodbye may be lost, or be stuck behind a backlog.
        if let Some(Closing { farewell: Some(farewell), .. }) = &self.closing
            && farewell.len() <= MAX_PIECE
        {
            for _ in 0..FAREWELL_REPEATS {
                self.lanes.send_unreliable(farewell.clone());
                self.lanes.flush(|datagram| transport.send(peer, datagram));
            }
        }
        transport.flush();
        transport.close(peer);
    }
}
