//! The reliable lane: messages of any size, which arrive once and in order.
//!
//! Each message is appended, after its length, to one *stream* of bytes. The stream is cut into
//! *pieces* that fit a packet, and renet resends and orders those. No other module uses renet or
//! knows the format of its packets.
//!
//! renet resends a piece after a fixed time. So that this follows the link, renet is given a clock
//! of its own, which advances by that fixed time for each of the link's timeouts. It is put
//! forward when a later packet's acknowledgement shows a loss. In a stream, it all but stands still
//! until a packet is known to have been dropped.
//!
//! renet makes all the resends that are due at once. Those for which the pacer has no room are
//! *held*, since dropping them would cost another timeout. The peer's renet would soon stop
//! acknowledging a packet that a higher number has overtaken, so meanwhile this side's
//! acknowledgements go out under an old number.

mod clock;
mod flight;
pub(super) mod format;

use std::{collections::VecDeque, time::Duration};

use bytes::{Buf, Bytes, BytesMut};
use renet::{ChannelConfig, ConnectionConfig, RenetClient, SendType};
use smallvec::SmallVec;

use self::{
    clock::{RENET_TIMEOUT, RenetClock},
    flight::Flight,
    format::{ACK, CHANNEL, Sequence},
};
use super::capacity::Capacity;
use crate::{
    base::{bandwidth::Bandwidth, limits::MAX_PIECE, malformed::Malformed},
    wire::{Reader, Writer},
};

/// renet keeps a record of each packet for 20 timeouts, so none is longer than this.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(10);

/// One end of the reliable lane.
pub(super) struct Reliable {
    renet: RenetClient,
    sending: Capacity,
    receiving: Capacity,
    /// The start of the stream that renet has not been given yet, in a buffer that other links
    /// have too.
    shared: Bytes,
    /// The rest of the stream that renet has not been given yet.
    outgoing: BytesMut,
    /// How many bytes renet holds until they are acknowledged. Asking renet for this is slow.
    in_flight: usize,
    /// How many bytes have been acknowledged in all.
    pub(super) delivered: u64,
    flight: Flight,
    /// The packets that renet has made, and for which the link has had no room yet.
    held: VecDeque<Vec<u8>>,
    /// The acknowledgement that renet has made for this flush.
    ack: Option<Vec<u8>>,
    /// The number of the last acknowledgement that overtook no held packet.
    last_ack: Option<Sequence>,
    clock: RenetClock,
    /// When renet's clock was last brought up to date.
    renet_updated_at: Duration,
    /// The part of the peer's stream that has arrived and has not been taken as messages.
    incoming: BytesMut,
    /// The number of the first piece that has not reached `incoming`.
    next_piece: u64,
    /// How many flushes there have been since a piece last arrived.
    flushes_since_piece: u64,
}

/// What the lane has to know for one flush.
#[derive(Clone, Copy)]
pub(super) struct Conditions {
    pub(super) now: Duration,
    /// How long a packet waits for its acknowledgement.
    pub(super) timeout: Duration,
    /// Whether `timeout` follows from a measured round trip, and is not the first guess.
    pub(super) is_measured: bool,
    /// If the transport is a stream, when the newest datagram that is known to have arrived was sent.
    pub(super) stream_position: Option<Duration>,
    /// How many new bytes may be sent.
    pub(super) allowance: usize,
    /// Whether the flush sends something else that keeps the link alive.
    pub(super) has_other_traffic: bool,
}

impl Reliable {
    pub(super) fn new(sending: Capacity, receiving: Capacity) -> Self {
        let channel = |capacity: Capacity| ChannelConfig {
            channel_id: CHANNEL,
            max_memory_usage_bytes: capacity.max_waiting,
            send_type: SendType::ReliableOrdered { resend_time: RENET_TIMEOUT },
        };
        let mut renet = RenetClient::new(ConnectionConfig {
            // The pacer decides how much is sent.
            available_bytes_per_tick: u64::MAX,
            client_channels_config: vec![channel(sending)],
            server_channels_config: vec![channel(receiving)],
        });
        renet.set_connected();
        Self {
            renet,
            sending,
            receiving,
            shared: Bytes::new(),
            outgoing: BytesMut::new(),
            in_flight: 0,
            delivered: 0,
            flight: Flight::default(),
            held: VecDeque::new(),
            ack: None,
            last_ack: None,
            clock: RenetClock::default(),
            renet_updated_at: Duration::ZERO,
            incoming: BytesMut::new(),
            next_piece: 0,
            flushes_since_piece: 0,
        }
    }

    pub(super) fn send(&mut self, message: &[u8]) {
        self.outgoing.extend_from_slice(&length_prefix(message));
        self.outgoing.extend_from_slice(message);
    }

    /// Like [`send`](Self::send), but makes no copy if `last` already holds the same message.
    /// Otherwise it may store the message in `last`, for the next link.
    pub(super) fn send_shared(&mut self, message: &[u8], last: &mut Bytes) {
        // Shared bytes go out first, so they can't be queued behind anything.
        if self.unsent() > 0 {
            self.send(message);
            return;
        }
        let prefix = length_prefix(message);
        if last.strip_prefix(&*prefix) != Some(message) {
            *last = [&prefix, message].concat().into();
        }
        self.shared = last.clone();
    }

    /// How many bytes the peer has not acknowledged, whether they were sent or not.
    pub(super) fn backlog(&self) -> usize {
        self.unsent() + self.in_flight
    }

    /// How many bytes wait for their first sending.
    pub(super) fn unsent(&self) -> usize {
        self.shared.len() + self.outgoing.len()
    }

    /// Whether anything, be it new or a resend, would have to wait if the lane had only this credit.
    pub(super) fn is_waiting_beyond(&self, credit: usize) -> bool {
        self.unsent() > credit || !self.held.is_empty()
    }

    /// Whether any piece has been sent, and not acknowledged.
    pub(super) fn has_pieces_in_flight(&self) -> bool {
        self.in_flight > 0
    }

    /// Cuts up to `allowance` bytes of the unsent stream into pieces, for the next flush.
    fn cut_pieces(&mut self, allowance: usize) {
        /// A shorter piece would be mostly headers, so it is cut only at the end of the stream.
        const MIN_PIECE: usize = MAX_PIECE / 2;

        let window = self.sending.max_in_flight.saturating_sub(self.in_flight);
        let room = window.min(allowance);
        if room < self.unsent().min(MIN_PIECE) {
            return;
        }
        let shared_len = room.min(self.shared.len());
        let shared = self.shared.split_to(shared_len);
        self.hand_to_renet(shared);

        let own_len = self.outgoing.len().min(room - shared_len);
        if own_len > 0 {
            let own = self.outgoing.split_to(own_len).freeze();
            self.hand_to_renet(own);
        }
    }

    fn hand_to_renet(&mut self, mut bytes: Bytes) {
        self.in_flight += bytes.len();
        while !bytes.is_empty() {
            let piece = bytes.split_to(bytes.len().min(MAX_PIECE));
            self.renet.send_message(CHANNEL, piece);
        }
    }

    /// Has renet make this flush's packets: the resends that are due, new pieces, and an
    /// acknowledgement. While earlier packets are held, it makes only the acknowledgement, and its
    /// clock stands still, so that resends don't pile up behind the pacer.
    pub(super) fn make_packets(&mut self, conditions: Conditions) {
        let elapsed = conditions.now - self.renet_updated_at;
        if self.held.is_empty() && self.unsent() > 0 {
            self.cut_pieces(conditions.allowance);
        }
        if self.needs_renet(conditions.has_other_traffic) {
            self.renet_updated_at = conditions.now;
            if self.held.is_empty() {
                let timeouts = elapsed.div_duration_f64(self.backed_off(conditions));
                let lost = match conditions.stream_position {
                    Some(position) => self.flight.latest_sent_before(position),
                    None => self.flight.latest_loss(conditions.now),
                };
                self.renet.update(self.clock.advance(timeouts, lost));
            }
            let mut packets = self.renet.get_packets_to_send();
            self.ack = packets.pop_if(|packet| packet[0] == ACK);
            self.held.extend(packets);
        }
        self.flushes_since_piece += 1;
    }

    /// While nothing is acknowledged, the timeout is as long as that has lasted, so each round of
    /// resends comes a few times later than the last. A few bytes, such as a hello, aren't slowed.
    fn backed_off(&self, conditions: Conditions) -> Duration {
        if conditions.stream_position.is_some() {
            return conditions.timeout.max(LONGEST_TIMEOUT);
        }
        let seconds_at_least_rate = self.in_flight as f64 / f64::from(Bandwidth::MIN.get());
        let longest = Duration::from_secs_f64(seconds_at_least_rate).min(LONGEST_TIMEOUT);
        // A join can wait for the round trip to be known. This side sends an acknowledgement in every
        // flush, and the first answer to one of those shows what was lost.
        let awaits_answer = !conditions.is_measured && self.last_ack.is_some();
        let silence = if awaits_answer { longest } else { self.flight.silence(conditions.now) };
        silence.min(longest).max(conditions.timeout).max(Duration::from_millis(1))
    }

    /// Takes the next packet with pieces, which has to be sent now.
    pub(super) fn next_packet(&mut self, now: Duration) -> Option<Vec<u8>> {
        let packet = self.held.pop_front()?;
        self.flight.note_sent(format::sequence_of(&packet), self.clock.now(), now);
        Some(packet)
    }

    /// Takes this flush's acknowledgement, which has to be sent after its other packets.
    pub(super) fn take_ack(&mut self) -> Option<Vec<u8>> {
        // One that is too long is left out, as a later one repeats its list.
        let ack = self.ack.take().filter(|ack| ack.len() <= MAX_PIECE)?;
        match self.last_ack {
            // The peer's renet soon stops acknowledging all numbers below one that it has seen. So
            // a packet that overtakes others must not have a higher number than they do.
            Some(last_ack) if !self.held.is_empty() => Some(format::renumbered(&ack, last_ack)),
            _ => {
                let sequence = format::sequence_of(&ack);
                self.last_ack = Some(sequence);
                self.flight.note_number(sequence);
                Some(ack)
            }
        }
    }

    /// Whether a packet from [`next_packet`](Self::next_packet) has yet to be acknowledged.
    pub(super) fn awaits_ack(&self, packet: &[u8]) -> bool {
        self.flight.contains(format::sequence_of(packet))
    }

    /// The round trip, if acknowledgements have measured it since the last call.
    pub(super) fn take_round_trip(&mut self) -> Option<Duration> {
        self.flight.take_sample()
    }

    /// Whether this flush must ask renet for packets.
    ///
    /// renet answers each acknowledgement with another. On an idle link those keep the connection
    /// alive, but beside unreliable messages they would take a fifth of a busy server's time.
    fn needs_renet(&self, has_other_traffic: bool) -> bool {
        /// A piece is acknowledged in this many flushes, since an acknowledgement may be lost.
        const ACK_REPEATS: u64 = 4;
        /// In flushes. renet's list of the packets that it has received must not grow for long.
        const LONGEST_PAUSE: u64 = 8;
        self.in_flight > 0
            || !has_other_traffic
            || self.flushes_since_piece < ACK_REPEATS
            || self.flushes_since_piece.is_multiple_of(LONGEST_PAUSE)
    }

    /// Takes in a packet that has passed [`format::check_pieces`], which also gave `newest_piece`.
    pub(super) fn receive_pieces(
        &mut self,
        packet: &[u8],
        newest_piece: u64,
    ) -> Result<(), Malformed> {
        /// renet counts only payload against its memory limit, so the number of waiting pieces
        /// needs a bound of its own: one piece for each so many bytes of that limit.
        const BYTES_PER_PIECE: usize = 256;

        let max_ahead = (self.receiving.max_waiting / BYTES_PER_PIECE) as u64;
        if newest_piece > self.next_piece + max_ahead {
            return Err(Malformed::new("too many messages wait behind a missing one"));
        }
        self.renet.process_packet(packet);
        self.flushes_since_piece = 0;
        Ok(())
    }

    pub(super) fn receive_ack(&mut self, packet: &[u8], now: Duration) -> Result<(), Malformed> {
        self.flight.note_ack(packet, now)?;
        self.renet.process_packet(packet);
        if self.in_flight > 0 {
            let free = self.renet.channel_available_memory(CHANNEL);
            let before = std::mem::replace(&mut self.in_flight, self.sending.max_waiting - free);
            self.delivered += before.saturating_sub(self.in_flight) as u64;
        }
        // The resends that are held may have turned out to be needless.
        if self.in_flight == 0 {
            self.held.clear();
        }
        Ok(())
    }

    /// Appends the pieces that have arrived in order to the incoming stream.
    pub(super) fn join_pieces(&mut self) {
        while let Some(piece) = self.renet.receive_message(CHANNEL) {
            self.next_piece += 1;
            self.incoming.extend_from_slice(&piece);
        }
    }

    /// Fails if renet has given up on the peer.
    pub(super) fn check_health(&self) -> Result<(), Malformed> {
        match self.renet.disconnect_reason() {
            Some(reason) => Err(Malformed(reason.to_string().into())),
            None => Ok(()),
        }
    }

    /// Takes the next message from the incoming stream, if all of it has arrived.
    pub(super) fn next_message(&mut self) -> Result<Option<Bytes>, Malformed> {
        const LONGEST_PREFIX: usize = 10;

        let mut reader = Reader::new(&self.incoming);
        let len: usize = match reader.varint() {
            Ok(len) => len,
            Err(_) if self.incoming.len() < LONGEST_PREFIX => return Ok(None),
            Err(error) => return Err(error),
        };
        let limit = self.receiving.max_message;
        if len > limit {
            return Err(Malformed(format!("a message of {len} bytes is over {limit}").into()));
        }
        if reader.rest().len() < len {
            return Ok(None);
        }
        let prefix_len = self.incoming.len() - reader.rest().len();
        self.incoming.advance(prefix_len);
        Ok(Some(self.incoming.split_to(len).freeze()))
    }
}

fn length_prefix(message: &[u8]) -> SmallVec<[u8; 16]> {
    let mut prefix = SmallVec::new();
    prefix.varint(message.len() as u64);
    prefix
}
