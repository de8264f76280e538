//! Two lanes to one peer, over renet: an ordered stream of messages of any size, and small
//! messages that may be lost.

use std::{collections::VecDeque, time::Duration};

use bytes::{Buf, Bytes, BytesMut};
use renet::{ChannelConfig, ConnectionConfig, RenetClient, SendType};
use smallvec::SmallVec;

use super::{
    Malformed, Reader, Writer,
    packet::{self, CLOCK, Kind, RELIABLE, Recent, UNRELIABLE},
};

/// The longest packet that netsync hands to a [`Transport`](crate::transport::Transport), in bytes.
pub const MAX_PACKET: usize = 1232;
/// The longest message that fits a packet.
pub(crate) const MAX_PIECE: usize = 1180;

/// What one direction of a link may carry.
#[derive(Clone, Copy)]
pub(crate) struct Capacity {
    /// New reliable bytes in one flush.
    pub(crate) per_flush: usize,
    /// The longest reliable message.
    pub(crate) message: usize,
    /// Bytes that the receiver keeps behind a lost packet. It must cover many resends.
    pub(crate) waiting: usize,
}

impl Capacity {
    fn channels(self, resend_time: Duration) -> Vec<ChannelConfig> {
        let channel = |channel_id, send_type| ChannelConfig {
            channel_id,
            max_memory_usage_bytes: self.waiting,
            send_type,
        };
        // The order is renet's priority.
        vec![
            channel(RELIABLE, SendType::ReliableOrdered { resend_time }),
            channel(CLOCK, SendType::Unreliable),
            channel(UNRELIABLE, SendType::Unreliable),
        ]
    }

    fn in_flight(self) -> usize {
        (8 * self.per_flush).min(self.waiting / 2)
    }

    /// renet counts only payload, so the number of waiting pieces needs a bound of its own.
    fn pieces_ahead(self) -> u64 {
        (self.waiting / 256) as u64
    }
}

pub(crate) struct Link {
    renet: RenetClient,
    sending: Capacity,
    receiving: Capacity,
    /// The reliable stream that renet has not been given yet: bytes that other links have too,
    /// then its own.
    shared: Bytes,
    outgoing: BytesMut,
    /// Reliable bytes that renet has, kept here because asking it is slow.
    in_flight: usize,
    /// The reliable stream that doesn't make a whole message yet.
    incoming: BytesMut,
    unread: VecDeque<Bytes>,
    next_piece: u64,
    recent: Recent,
}

impl Link {
    pub(crate) fn new(sending: Capacity, receiving: Capacity, resend_time: Duration) -> Self {
        let mut renet = RenetClient::new(ConnectionConfig {
            // Room for resends and the unreliable lane beside the new bytes.
            available_bytes_per_tick: 3 * sending.per_flush as u64,
            client_channels_config: sending.channels(resend_time),
            server_channels_config: receiving.channels(resend_time),
        });
        renet.set_connected();
        Self {
            renet,
            sending,
            receiving,
            outgoing: BytesMut::new(),
            incoming: BytesMut::new(),
            unread: VecDeque::new(),
            next_piece: 0,
            recent: Recent::new(),
            shared: Bytes::new(),
            in_flight: 0,
        }
    }

    pub(crate) fn advance(&mut self, elapsed: Duration) {
        self.renet.update(elapsed);
    }

    pub(crate) fn send(&mut self, message: &[u8]) {
        self.outgoing.extend_from_slice(&length_prefix(message));
        self.outgoing.extend_from_slice(message);
    }

    /// As `send`, but without a copy if `last` holds the same message, as most ticks' frames are.
    pub(crate) fn send_shared(&mut self, message: &[u8], last: &mut Bytes) {
        if !self.shared.is_empty() || !self.outgoing.is_empty() {
            return self.send(message);
        }
        let prefix = length_prefix(message);
        if last.strip_prefix(&*prefix) != Some(message) {
            *last = [&prefix, message].concat().into();
        }
        self.shared = last.clone();
    }

    pub(crate) fn send_unreliable(&mut self, message: Bytes) {
        debug_assert!((1..=MAX_PIECE).contains(&message.len()));
        if self.renet.can_send_message(UNRELIABLE, message.len()) {
            self.renet.send_message(UNRELIABLE, message);
        }
    }

    pub(crate) fn send_clock(&mut self, message: Vec<u8>) {
        self.renet.send_message(CLOCK, message);
    }

    /// Reliable bytes that the peer has not acknowledged.
    pub(crate) fn backlog(&self) -> usize {
        self.shared.len() + self.outgoing.len() + self.in_flight
    }

    /// Emits what is due. Small packets share a datagram, since each one costs a system call.
    pub(crate) fn flush(&mut self, mut emit: impl FnMut(&[u8])) {
        let room =
            self.sending.in_flight().saturating_sub(self.in_flight).min(self.sending.per_flush);
        let shared = self.shared.split_to(room.min(self.shared.len()));
        let own = match self.outgoing.len().min(room - shared.len()) {
            0 => Bytes::new(),
            len => self.outgoing.split_to(len).freeze(),
        };
        for mut fresh in [shared, own] {
            self.in_flight += fresh.len();
            while !fresh.is_empty() {
                self.renet.send_message(RELIABLE, fresh.split_to(fresh.len().min(MAX_PIECE)));
            }
        }

        let mut datagram = SmallVec::<[u8; 2048]>::new();
        // Only a list of acknowledgements can be too long, and a later one repeats it.
        for packet in self.renet.get_packets_to_send().iter().filter(|p| p.len() <= MAX_PACKET) {
            if datagram.len() + packet.len() > MAX_PACKET {
                emit(&datagram);
                datagram.clear();
            }
            datagram.extend_from_slice(packet);
        }
        if !datagram.is_empty() {
            emit(&datagram);
        }
    }

    pub(crate) fn receive(&mut self, mut datagram: &[u8]) -> Result<(), Malformed> {
        let mut has_pieces = false;
        while !datagram.is_empty() {
            let packet = packet::inspect(datagram)?;
            let wanted = match packet.kind {
                Kind::Reliable { newest_message }
                    if newest_message > self.next_piece + self.receiving.pieces_ahead() =>
                {
                    return Err(Malformed::new("too many messages wait behind a missing one"));
                }
                Kind::Unreliable { sequence } => self.recent.first_sight(sequence),
                Kind::Reliable { .. } | Kind::Clock | Kind::Ack => true,
            };
            if wanted {
                self.renet.process_packet(&datagram[..packet.len]);
            }
            match packet.kind {
                Kind::Reliable { .. } => has_pieces = true,
                Kind::Unreliable { .. } => self
                    .unread
                    .extend(std::iter::from_fn(|| self.renet.receive_message(UNRELIABLE))),
                Kind::Clock => {
                    self.unread.extend(std::iter::from_fn(|| self.renet.receive_message(CLOCK)))
                }
                Kind::Ack if self.in_flight == 0 => {}
                Kind::Ack => {
                    self.in_flight =
                        self.sending.waiting - self.renet.channel_available_memory(RELIABLE)
                }
            }
            datagram = &datagram[packet.len..];
        }
        while has_pieces && let Some(piece) = self.renet.receive_message(RELIABLE) {
            self.next_piece += 1;
            self.incoming.extend_from_slice(&piece);
        }
        match self.renet.disconnect_reason() {
            Some(reason) => Err(Malformed(reason.to_string().into())),
            None => Ok(()),
        }
    }

    pub(crate) fn next_message(&mut self) -> Result<Option<Bytes>, Malformed> {
        const LONGEST_VARINT: usize = 10;
        let mut reader = Reader::new(&self.incoming);
        let len: usize = match reader.varint() {
            Ok(len) => len,
            Err(_) if self.incoming.len() < LONGEST_VARINT => return Ok(None),
            Err(error) => return Err(error),
        };
        if len > self.receiving.message {
            let limit = self.receiving.message;
            return Err(Malformed(format!("a message of {len} bytes is over {limit}").into()));
        }
        if reader.rest().len() < len {
            return Ok(None);
        }
        self.incoming.advance(self.incoming.len() - reader.rest().len());
        Ok(Some(self.incoming.split_to(len).freeze()))
    }

    pub(crate) fn next_unreliable(&mut self) -> Option<Bytes> {
        self.unread.pop_front()
    }
}

fn length_prefix(message: &[u8]) -> SmallVec<[u8; 16]> {
    let mut prefix = SmallVec::new();
    prefix.varint(message.len() as u64);
    prefix
}

/// The bytes of a datagram that carry messages rather than keep the link alive.
#[cfg(feature = "testing")]
pub(crate) fn payload_len(datagram: &[u8]) -> usize {
    match packet::inspect(datagram) {
        Ok(packet::Packet { kind: Kind::Ack, .. }) | Err(_) => 0,
        Ok(packet::Packet { kind: Kind::Clock, len }) => payload_len(&datagram[len..]),
        Ok(packet) => packet.len + payload_len(&datagram[packet.len..]),
    }
}
