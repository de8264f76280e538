//! What a datagram holds: its number, and then packets. renet's are looked into before renet does,
//! because some shapes make it panic or hoard.

use octets::Octets;
use smallvec::SmallVec;

use crate::{
    base::{limits::MAX_PACKET, malformed::Malformed},
    wire::{Reader, Writer},
};

/// These two are renet's packet kinds. The first is also our channel in it.
pub(super) const RELIABLE: u8 = 0;
pub(super) const ACK: u8 = 4;
/// The rest are one message each, after its length. They need none of renet's bookkeeping.
pub(super) const UNRELIABLE: u8 = 8;
/// Unreliable too, but told apart from the game's traffic.
pub(super) const CLOCK: u8 = 9;
/// A [`Report`](super::congestion::Report).
pub(super) const REPORT: u8 = 10;

pub(crate) enum Packet<'a> {
    Reliable { newest_message: u64 },
    Ack,
    Unreliable(&'a [u8]),
    Clock(&'a [u8]),
    Report(&'a [u8]),
}

impl From<octets::BufferTooShortError> for Malformed {
    fn from(_: octets::BufferTooShortError) -> Self {
        Self::new("a packet ends too early")
    }
}

/// Takes the next packet, and returns it with all its bytes.
pub(crate) fn next<'a>(datagram: &mut Reader<'a>) -> Result<(Packet<'a>, &'a [u8]), Malformed> {
    let start = datagram.rest();
    let packet = match datagram.byte()? {
        // An acknowledgement is always the last packet of its datagram.
        ACK => datagram.take(start.len() - 1).map(|_| Packet::Ack)?,
        RELIABLE => reliable(datagram)?,
        UNRELIABLE => Packet::Unreliable(datagram.sized()?),
        CLOCK => Packet::Clock(datagram.sized()?),
        REPORT => Packet::Report(datagram.sized()?),
        // Slices can panic renet. The link cuts long messages up itself, so no peer needs them.
        _ => return Err(Malformed::new("a packet is of a kind that netsync never sends")),
    };
    Ok((packet, &start[..start.len() - datagram.rest().len()]))
}

fn reliable(datagram: &mut Reader) -> Result<Packet<'static>, Malformed> {
    let mut bytes = Octets::with_slice(datagram.rest());
    let _sequence = bytes.get_varint()?;
    if bytes.get_u8()? != RELIABLE {
        return Err(Malformed::new("a packet is on the wrong channel"));
    }
    let mut newest_message = 0;
    for _ in 0..bytes.get_u16()? {
        newest_message = newest_message.max(bytes.get_varint()?);
        // Empty messages don't count against renet's memory limits.
        if bytes.get_bytes_with_varint_length()?.is_empty() {
            return Err(Malformed::new("a message is empty"));
        }
    }
    datagram.take(bytes.off())?;
    Ok(Packet::Reliable { newest_message })
}

/// Fills one datagram after another.
pub(super) struct Datagrams<'a, F> {
    open: SmallVec<[u8; 2048]>,
    next_number: &'a mut u64,
    emit: F,
}

impl<'a, F: FnMut(&[u8])> Datagrams<'a, F> {
    pub(super) fn new(next_number: &'a mut u64, emit: F) -> Self {
        Self { open: SmallVec::new(), next_number, emit }
    }

    /// Adds one packet, given in two parts.
    pub(super) fn add(&mut self, head: &[u8], body: &[u8]) {
        if self.open.len() + head.len() + body.len() > MAX_PACKET {
            self.end();
        }
        if self.open.is_empty() {
            self.open.varint(*self.next_number);
            *self.next_number += 1;
        }
        self.open.extend_from_slice(head);
        self.open.extend_from_slice(body);
    }

    pub(super) fn end(&mut self) {
        if !self.open.is_empty() {
            (self.emit)(&self.open);
            self.open.clear();
        }
    }
}
