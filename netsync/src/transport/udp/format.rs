//! The datagrams of the UDP transport, and the frames that travel encrypted in them.

use super::cookie::Cookie;
use crate::wire::{Reader, Writer};

/// The longest datagram. With the headers of IPv6 and UDP, it fits a path of 1,280 bytes.
pub(super) const MAX_DATAGRAM: usize = 1200;
/// A request is padded to this length, so that no answer to it is longer than it is.
const REQUEST_LEN: usize = 128;
/// A request starts with this, so that a server answers nothing that was meant for another program.
const REQUEST: &[u8] = b"\x01netsync";
const PROVE: u8 = 2;
const ACCEPT: u8 = 3;
const TO_SERVER: u8 = 4;
const TO_CLIENT: u8 = 5;
const GONE: u8 = 6;
/// A query is padded to the longest datagram, for the same reason as a request. Its format and that of
/// its answer never change, so that any two releases can list each other.
const QUERY: &[u8] = b"\x07netsync";
const ANSWER: u8 = 8;

/// The bytes that the asker has chosen, by which it knows the answer to its query.
pub(super) type QueryTag = [u8; 16];

/// The first message of the Noise handshake, which is a key that the client uses only once.
pub(super) type Opening = [u8; 32];
/// The last bytes of a datagram, by which an answer that can't be authenticated names it.
pub(super) type Echo = [u8; 16];

/// The start of the handshake's hash, which shows that the client got the server's answer. Having the
/// keys doesn't show that, since with a degenerate opening they are always the same.
pub(super) type Receipt = [u8; 16];

/// The random number by which a server finds a connection, whatever the client's address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ConnectionId(pub(super) [u8; 4]);

/// An encrypted [`Frame`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Sealed<'a> {
    /// Counts the frames of one direction.
    pub(super) nonce: u64,
    pub(super) ciphertext: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Datagram<'a> {
    /// A client asks for a connection. The cookie is all zeros until it has been given one.
    Request {
        opening: Opening,
        cookie: Cookie,
    },
    /// A crowded server asks the client to repeat its request with a cookie.
    Prove {
        opening: Opening,
        cookie: Cookie,
    },
    /// The second and last message of the Noise handshake, which holds the connection's id.
    Accept(&'a [u8]),
    ToServer(ConnectionId, Sealed<'a>),
    ToClient(Sealed<'a>),
    /// The server doesn't know the connection of the datagram that this names.
    Gone(Echo),
    /// Anyone asks for the server's status.
    Query(QueryTag),
    Answer(QueryTag, &'a [u8]),
}

fn take<const N: usize>(reader: &mut Reader) -> Option<[u8; N]> {
    reader.take(N).ok()?.try_into().ok()
}

impl<'a> Sealed<'a> {
    fn read(mut reader: Reader<'a>) -> Option<Self> {
        Some(Self { nonce: reader.varint().ok()?, ciphertext: reader.rest() })
    }

    fn write(self, out: &mut Vec<u8>) {
        out.varint(self.nonce);
        out.extend_from_slice(self.ciphertext);
    }
}

impl<'a> Datagram<'a> {
    pub(super) fn read(bytes: &'a [u8]) -> Option<Self> {
        if let Some(rest) = bytes.strip_prefix(REQUEST) {
            let mut reader = Reader::new(rest);
            let request = Self::Request { opening: take(&mut reader)?, cookie: take(&mut reader)? };
            return (bytes.len() == REQUEST_LEN).then_some(request);
        }
        if let Some(rest) = bytes.strip_prefix(QUERY) {
            return (bytes.len() == MAX_DATAGRAM).then_some(Self::Query(*rest.first_chunk()?));
        }
        let mut reader = Reader::new(bytes);
        match reader.byte().ok()? {
            PROVE => Some(Self::Prove { opening: take(&mut reader)?, cookie: take(&mut reader)? }),
            ACCEPT => Some(Self::Accept(reader.rest())),
            TO_SERVER => {
                let id = ConnectionId(take(&mut reader)?);
                Some(Self::ToServer(id, Sealed::read(reader)?))
            }
            TO_CLIENT => Some(Self::ToClient(Sealed::read(reader)?)),
            GONE => Some(Self::Gone(take(&mut reader)?)),
            ANSWER => Some(Self::Answer(take(&mut reader)?, reader.rest())),
            _ => None,
        }
    }

    pub(super) fn write(self, out: &mut Vec<u8>) {
        match self {
            Self::Request { opening, cookie } => {
                let end = out.len() + REQUEST_LEN;
                out.extend([REQUEST, &opening, &cookie].concat());
                out.resize(end, 0);
            }
            Self::Prove { opening, cookie } => {
                out.extend([&[PROVE][..], &opening, &cookie].concat())
            }
            Self::Accept(message) => out.extend([&[ACCEPT], message].concat()),
            Self::ToServer(id, sealed) => {
                out.push(TO_SERVER);
                out.extend(id.0);
                sealed.write(out);
            }
            Self::ToClient(sealed) => {
                out.push(TO_CLIENT);
                sealed.write(out);
            }
            Self::Gone(echo) => out.extend([&[GONE][..], &echo].concat()),
            Self::Query(tag) => {
                let end = out.len() + MAX_DATAGRAM;
                out.extend([QUERY, &tag].concat());
                out.resize(end, 0);
            }
            Self::Answer(tag, status) => out.extend([&[ANSWER][..], &tag, status].concat()),
        }
    }
}

/// What one side of a connection tells the other.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Frame<'a> {
    /// One of netsync's packets.
    Packet(&'a [u8]),
    /// The sender's game is in a long frame.
    Busy,
    /// The client's first frame. The ticket is empty if the client has no token.
    Ticket {
        receipt: Receipt,
        ticket: &'a [u8],
    },
    /// The server sends this to a new address of the client, which proves that by sending it back.
    Challenge(Cookie),
    Close,
    /// The server closes the connection because of the ticket.
    Refuse,
}

impl<'a> Frame<'a> {
    pub(super) fn read(bytes: &'a [u8]) -> Option<Self> {
        match bytes {
            [0, packet @ ..] => Some(Self::Packet(packet)),
            [1] => Some(Self::Busy),
            [2, rest @ ..] => {
                let (&receipt, ticket) = rest.split_first_chunk()?;
                Some(Self::Ticket { receipt, ticket })
            }
            [3, cookie @ ..] => Some(Self::Challenge(cookie.try_into().ok()?)),
            [4] => Some(Self::Close),
            [5] => Some(Self::Refuse),
            _ => None,
        }
    }

    pub(super) fn write(self, out: &mut Vec<u8>) {
        let (kind, body): (u8, &[u8]) = match &self {
            Self::Packet(packet) => (0, packet),
            Self::Busy => (1, &[]),
            Self::Ticket { receipt, ticket } => (2, &[receipt, *ticket].concat()),
            Self::Challenge(cookie) => (3, cookie),
            Self::Close => (4, &[]),
            Self::Refuse => (5, &[]),
        };
        out.push(kind);
        out.extend_from_slice(body);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{base::limits::MAX_PACKET, wire::status::MAX_STATUS};

    #[test]
    fn every_datagram_reads_back_and_fits() {
        let (opening, cookie) = ([1; 32], [2; 16]);
        let sealed = Sealed { nonce: u64::MAX, ciphertext: &[3; 1 + MAX_PACKET + 16] };
        for datagram in [
            Datagram::Request { opening, cookie },
            Datagram::Prove { opening, cookie },
            Datagram::Accept(&[4; 100]),
            Datagram::ToServer(ConnectionId([5; 4]), sealed),
            Datagram::ToClient(sealed),
            Datagram::Gone([6; 16]),
            Datagram::Query([7; 16]),
            Datagram::Answer([7; 16], &[8; MAX_STATUS]),
        ] {
            let mut bytes = Vec::new();
            datagram.write(&mut bytes);
            assert_eq!(Datagram::read(&bytes), Some(datagram));
            assert!(bytes.len() <= MAX_DATAGRAM);
        }
    }

    #[test]
    fn a_request_without_its_padding_is_not_one() {
        let mut bytes = Vec::new();
        Datagram::Request { opening: [1; 32], cookie: [2; 16] }.write(&mut bytes);
        assert_eq!(Datagram::read(&bytes[..REQUEST_LEN - 1]), None);
    }

    #[test]
    fn every_frame_reads_back() {
        use Frame::*;
        for frame in [
            Packet(b"a"),
            Busy,
            Ticket { receipt: [8; 16], ticket: b"b" },
            Challenge([7; 16]),
            Close,
            Refuse,
        ] {
            let mut bytes = Vec::new();
            frame.write(&mut bytes);
            assert_eq!(Frame::read(&bytes), Some(frame));
        }
    }
}
