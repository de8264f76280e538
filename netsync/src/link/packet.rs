//! The format of a datagram: its number, and then packets, each of which starts with its kind.

use smallvec::SmallVec;

use super::{
    halves::Half,
    reliable::format::{ACK, PIECES, check_pieces},
};
use crate::{
    base::{limits::MAX_PACKET, malformed::Malformed},
    wire::{Reader, Writer},
};

// A packet of one of these kinds is a single message, after its length. It needs none of the
// reliable lane's bookkeeping.
pub(super) const UNRELIABLE: u8 = 8;
pub(super) const CLOCK: u8 = 9;
pub(super) const REPORT: u8 = 10;
const HALF: u8 = 11;

/// The longest packet that fits a datagram, whatever its number.
const MAX_WHOLE: usize = MAX_PACKET - 10;

/// What a packet holds.
pub(super) enum Content<'a> {
    /// Pieces of the reliable stream, of which `newest` has the highest number.
    Pieces { newest: u64 },
    /// The reliable lane's acknowledgement.
    Ack,
    /// A message of the unreliable lane.
    Unreliable(&'a [u8]),
    /// A ping or its answer. It is unreliable too, but is told apart from the game's traffic.
    Clock(&'a [u8]),
    /// A [`Report`](super::report::Report).
    Report(&'a [u8]),
    /// A part of a packet; see [`halves`](super::halves).
    Half(Half<'a>),
}

/// One packet of a datagram that has arrived.
pub(super) struct Packet<'a> {
    pub(super) content: Content<'a>,
    /// The whole packet, from its kind on.
    pub(super) bytes: &'a [u8],
}

impl<'a> Packet<'a> {
    /// Takes the next packet of a datagram.
    pub(super) fn read(datagram: &mut Reader<'a>) -> Result<Self, Malformed> {
        let start = datagram.rest();
        let content = match datagram.byte()? {
            ACK => {
                // An acknowledgement is always the last packet of its datagram.
                datagram.take_rest();
                Content::Ack
            }
            PIECES => Content::Pieces { newest: check_pieces(datagram)? },
            UNRELIABLE => Content::Unreliable(datagram.sized()?),
            CLOCK => Content::Clock(datagram.sized()?),
            REPORT => Content::Report(datagram.sized()?),
            HALF => Content::Half(Half::read(datagram.sized()?)?),
            _ => return Err(Malformed::new("a packet is of a kind that netsync never sends")),
        };
        let len = start.len() - datagram.rest().len();
        Ok(Self { content, bytes: &start[..len] })
    }
}

/// Packs packets into numbered datagrams, and passes each full one to `emit`.
pub(super) struct DatagramWriter<F> {
    /// The datagram that is being filled. It is empty until it is begun.
    open: SmallVec<[u8; 2048]>,
    next_number: u64,
    emit: F,
}

impl<F: FnMut(&[u8])> DatagramWriter<F> {
    pub(super) fn new(next_number: u64, emit: F) -> Self {
        Self { open: SmallVec::new(), next_number, emit }
    }

    /// Starts a datagram, which is emitted even if it gets no packet.
    pub(super) fn begin(&mut self) {
        self.make_room(0);
    }

    /// Adds a finished packet of the reliable lane.
    pub(super) fn add_packet(&mut self, packet: &[u8]) {
        self.add(&[], packet);
    }

    /// Adds a packet that consists of one message.
    pub(super) fn add_message(&mut self, kind: u8, message: &[u8]) {
        let mut head = SmallVec::<[u8; 16]>::from_slice(&[kind]);
        head.varint(message.len() as u64);
        self.add(&head, message);
    }

    fn add(&mut self, head: &[u8], body: &[u8]) {
        if head.len() + body.len() > MAX_WHOLE {
            self.add_halves(&[head, body].concat());
            return;
        }
        self.make_room(head.len() + body.len());
        self.open.extend_from_slice(head);
        self.open.extend_from_slice(body);
    }

    fn add_halves(&mut self, packet: &[u8]) {
        for half in Half::split(packet) {
            self.add_message(HALF, &half.to_bytes());
        }
    }

    /// Starts a datagram, unless the open one has room for `len` more bytes.
    fn make_room(&mut self, len: usize) {
        if self.open.len() + len > MAX_PACKET {
            self.end_datagram();
        }
        if self.open.is_empty() {
            self.open.varint(self.next_number);
            self.next_number += 1;
        }
    }

    /// Emits the last datagram, and returns the number of the next.
    pub(super) fn finish(&mut self) -> u64 {
        self.end_datagram();
        self.next_number
    }

    /// Emits the open datagram, if there is one.
    fn end_datagram(&mut self) {
        if !self.open.is_empty() {
            (self.emit)(&self.open);
            self.open.clear();
        }
    }
}
