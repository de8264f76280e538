//! What netsync reads of renet's packets. The format is private to renet, whose version is pinned.
use std::ops::RangeInclusive;

use octets::{Octets, OctetsMut};

use crate::{base::malformed::Malformed, wire::Reader};

/// The first byte of a packet that carries pieces.
///
/// A link accepts only this kind and [`ACK`]. renet's slices can make it panic, and no peer needs
/// them, since pieces are short.
pub(in crate::link) const PIECES: u8 = 0;
/// The first byte of an acknowledgement.
pub(in crate::link) const ACK: u8 = 4;
/// The only one of renet's channels that is used.
pub(super) const CHANNEL: u8 = 0;

/// renet's number for a packet of either kind. A piece that is resent goes in a new packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Sequence(u64);

/// Splits a packet that renet has made into its sequence number, and what follows that.
fn split(packet: &[u8]) -> (Sequence, &[u8]) {
    let mut bytes = Octets::with_slice(&packet[1..]);
    let sequence = bytes.get_varint().expect("each of renet's packets has a sequence number");
    (Sequence(sequence), &packet[1 + bytes.off()..])
}

/// The number of a packet that renet has made.
pub(super) fn sequence_of(packet: &[u8]) -> Sequence {
    split(packet).0
}

/// Returns a packet that renet has made, with another number.
pub(super) fn renumbered(packet: &[u8], sequence: Sequence) -> Vec<u8> {
    let mut number = vec![0; octets::varint_len(sequence.0)];
    OctetsMut::with_slice(&mut number).put_varint(sequence.0).expect("the buffer has its length");
    [&packet[..1], &number, split(packet).1].concat()
}

/// Reads past a [`PIECES`] packet, from after its first byte, and returns the highest number of a
/// piece in it.
///
/// This comes before renet sees the packet, because some shapes make renet panic or hoard memory.
pub(in crate::link) fn check_pieces(datagram: &mut Reader) -> Result<u64, Malformed> {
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

/// Passes each run of packets that an [`ACK`] acknowledges to `each`, from the newest back.
pub(super) fn read_ack(
    packet: &[u8],
    mut each: impl FnMut(RangeInclusive<Sequence>),
) -> Result<(), Malformed> {
    const BELOW_ZERO: Malformed = Malformed::new("an acknowledgement reaches below zero");

    let mut bytes = Octets::with_slice(packet);
    let _kind = bytes.get_u8()?;
    let _sequence = bytes.get_varint()?;
    let last = bytes.get_varint()?;
    let mut first = last.checked_sub(bytes.get_varint()?).ok_or(BELOW_ZERO)?;
    each(Sequence(first)..=Sequence(last));
    for _ in 0..bytes.get_varint()? {
        // Two runs have at least one packet between them, which the gap doesn't count.
        let last = first.checked_sub(bytes.get_varint()? + 2).ok_or(BELOW_ZERO)?;
        first = last.checked_sub(bytes.get_varint()?).ok_or(BELOW_ZERO)?;
        each(Sequence(first)..=Sequence(last));
    }
    Ok(())
}

impl From<octets::BufferTooShortError> for Malformed {
    fn from(_: octets::BufferTooShortError) -> Self {
        Self::new("a packet ends too early")
    }
}

#[cfg(test)]
mod tests {
    use renet::{ConnectionConfig, DefaultChannel, RenetClient};

    use super::*;

    #[test]
    fn an_acknowledgement_lists_the_packets_that_renet_got_under_any_number() {
        let [mut sender, mut receiver] =
            [(); 2].map(|()| RenetClient::new(ConnectionConfig::default()));
        for number in 0..100 {
            sender.send_message(DefaultChannel::ReliableOrdered, vec![1]);
            let packet = sender.get_packets_to_send().remove(0);
            assert_eq!(sequence_of(&packet), Sequence(number));
            if ![0, 7, 70, 71, 99].contains(&number) {
                receiver.process_packet(&packet);
            }
        }
        let ack = renumbered(&receiver.get_packets_to_send()[0], Sequence(5000));
        assert_eq!(sequence_of(&ack), Sequence(5000));
        let mut runs = Vec::new();
        read_ack(&ack, |run| runs.push((run.start().0, run.end().0))).unwrap();
        assert_eq!(runs, [(72, 98), (8, 69), (1, 6)]);
    }
}
