//! The reliable lane: messages of any size, which arrive once and in order.
//!
//! Each message is appended, after its length, to one *stream* of bytes. The stream is cut into
//! *pieces* that fit a packet, and renet resends and orders those. No other file uses renet or
//! knows the format of its packets.

use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use octets::Octets;
use renet::{ChannelConfig, ConnectionConfig, RenetClient, SendType};
use smallvec::SmallVec;

use super::capacity::Capacity;
use crate::{
    base::{limits::MAX_PIECE, malformed::Malformed},
    wire::{Reader, Writer},
};

/// The first byte of a packet of renet's that carries pieces.
///
/// A link accepts only this kind and [`ACK`]. renet's slices can make it panic, and no peer needs
/// them, since pieces are short.
pub(super) const PIECES: u8 = 0;
/// The first byte of renet's acknowledgement.
pub(super) const ACK: u8 = 4;

/// The only one of renet's channels that is used.
const CHANNEL: u8 = 0;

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
    /// The part of the peer's stream that has arrived and has not been taken as messages.
    incoming: BytesMut,
    /// The number of the first piece that has not reached `incoming`.
    next_piece: u64,
    /// How many flushes there have been since a piece last arrived.
    flushes_since_piece: u64,
}

/// The packets that the lane has for one flush.
#[derive(Default)]
pub(super) struct DuePackets {
    /// New pieces, and all those whose resend is overdue, whatever the link's rate. A packet may be
    /// left unsent, and its pieces then come up again.
    pub(super) pieces: Vec<Vec<u8>>,
    pub(super) ack: Option<Vec<u8>>,
}

impl Reliable {
    pub(super) fn new(sending: Capacity, receiving: Capacity, resend_time: Duration) -> Self {
        let channel = |capacity: Capacity| ChannelConfig {
            channel_id: CHANNEL,
            max_memory_usage_bytes: capacity.max_waiting,
            send_type: SendType::ReliableOrdered { resend_time },
        };
        let mut renet = RenetClient::new(ConnectionConfig {
            // This leaves room for resends beside the new bytes.
            available_bytes_per_tick: 2 * sending.per_flush as u64,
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
            incoming: BytesMut::new(),
            next_piece: 0,
            flushes_since_piece: 0,
        }
    }

    pub(super) fn advance(&mut self, elapsed: Duration) {
        self.renet.update(elapsed);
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

    /// Cuts up to `allowance` bytes of the unsent stream into pieces, for the next flush.
    pub(super) fn cut_pieces(&mut self, allowance: usize) {
        /// A shorter piece would be mostly headers, so it is cut only at the end of the stream.
        const MIN_PIECE: usize = MAX_PIECE / 2;

        let window = self.sending.max_in_flight().saturating_sub(self.in_flight);
        let room = window.min(self.sending.per_flush).min(allowance);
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

    /// Takes the packets for one flush. `has_other_traffic` says whether that flush sends something
    /// else that keeps the link alive.
    pub(super) fn take_due(&mut self, has_other_traffic: bool) -> DuePackets {
        let mut due = DuePackets::default();
        if self.needs_renet(has_other_traffic) {
            due.pieces = self.renet.get_packets_to_send();
            let ack = due.pieces.pop_if(|packet| packet[0] == ACK);
            // An acknowledgement that is too long is left out, as a later one repeats its list.
            due.ack = ack.filter(|packet| packet.len() <= MAX_PIECE);
        }
        self.flushes_since_piece += 1;
        due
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

    /// Takes in a packet that has passed [`check_pieces`], which also gave `newest_piece`.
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

    pub(super) fn receive_ack(&mut self, packet: &[u8]) {
        self.renet.process_packet(packet);
        if self.in_flight > 0 {
            let free = self.renet.channel_available_memory(CHANNEL);
            self.in_flight = self.sending.max_waiting - free;
        }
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

/// Reads past a [`PIECES`] packet, from after its first byte, and returns the highest number of a
/// piece in it.
///
/// This comes before renet sees the packet, because some shapes make renet panic or hoard memory.
pub(super) fn check_pieces(datagram: &mut Reader) -> Result<u64, Malformed> {
    let mut bytes = Octets::with_slice(datagram.rest());
    let _sequence = bytes.get_varint()?;
    if bytes.get_u8()? != CHANNEL {
        return Err(Malformed::new("a packet is on the wrong channel"));
    }
    let count = bytes.get_u16()?;
    let mut newest_piece = 0;
    for _ in 0..count {
        newest_piece = newest_piece.max(bytes.get_varint()?);
        // Empty pieces would not count against renet's memory limits.
        if bytes.get_bytes_with_varint_length()?.is_empty() {
            return Err(Malformed::new("a message is empty"));
        }
    }
    datagram.take(bytes.off())?;
    Ok(newest_piece)
}

impl From<octets::BufferTooShortError> for Malformed {
    fn from(_: octets::BufferTooShortError) -> Self {
        Self::new("a packet ends too early")
    }
}
