//! Looks into renet's packets before renet does, because some shapes make it panic or hoard.

use octets::Octets;

use super::Malformed;

/// These two are renet's packet kinds, and also our channel for each.
pub(super) const RELIABLE: u8 = 0;
pub(super) const UNRELIABLE: u8 = 1;
/// A second unreliable channel, so that keeping time can be told from the game's traffic.
pub(super) const CLOCK: u8 = 2;
const ACK: u8 = 4;

/// One renet packet at the start of a datagram.
pub(crate) struct Packet {
    pub(crate) len: usize,
    pub(crate) kind: Kind,
}

pub(crate) enum Kind {
    Reliable { newest_message: u64 },
    Unreliable { sequence: u64 },
    Clock,
    Ack,
}

impl From<octets::BufferTooShortError> for Malformed {
    fn from(_: octets::BufferTooShortError) -> Self {
        Self::new("a packet ends too early")
    }
}

pub(crate) fn inspect(datagram: &[u8]) -> Result<Packet, Malformed> {
    let mut bytes = Octets::with_slice(datagram);
    let kind = bytes.get_u8()?;
    match kind {
        RELIABLE | UNRELIABLE => {}
        // An acknowledgement is always the last packet of its datagram.
        ACK => return Ok(Packet { len: datagram.len(), kind: Kind::Ack }),
        // Slices can panic renet. The link cuts long messages up itself, so no peer needs them.
        _ => return Err(Malformed::new("a packet is of a kind that netsync never sends")),
    }
    let sequence = bytes.get_varint()?;
    let channel = bytes.get_u8()?;
    if channel != kind && (kind, channel) != (UNRELIABLE, CLOCK) {
        return Err(Malformed::new("a packet is on the wrong channel"));
    }
    let mut newest_message = 0;
    for _ in 0..bytes.get_u16()? {
        if kind == RELIABLE {
            newest_message = newest_message.max(bytes.get_varint()?);
        }
        // Empty messages don't count against renet's memory limits.
        if bytes.get_bytes_with_varint_length()?.is_empty() {
            return Err(Malformed::new("a message is empty"));
        }
    }
    let kind = match kind {
        RELIABLE => Kind::Reliable { newest_message },
        _ if channel == CLOCK => Kind::Clock,
        _ => Kind::Unreliable { sequence },
    };
    Ok(Packet { len: bytes.off(), kind })
}

/// Remembers the recent sequence numbers, since a transport may repeat a packet.
pub(crate) struct Recent(Box<[u64; Self::LEN]>);

impl Recent {
    const LEN: usize = 256;

    pub(crate) fn new() -> Self {
        Self(Box::new([0; Self::LEN]))
    }

    /// False for a repeat, and for a packet too old to tell.
    pub(crate) fn first_sight(&mut self, sequence: u64) -> bool {
        let next = &mut self.0[(sequence % Self::LEN as u64) as usize];
        let first = sequence >= *next;
        *next = (*next).max(sequence + 1);
        first
    }
}
