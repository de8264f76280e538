//! What a server says of itself to anyone who asks. The format never changes, except that more may
//! follow at its end.

// Only UDP has queries, and without it no answer is read.
#![cfg_attr(not(all(feature = "udp", not(target_family = "wasm"))), allow(dead_code))]

use super::{Reader, Writer, message::PROTOCOL};
use crate::base::{fingerprint::fingerprint, malformed::Malformed};

/// The most bytes of a name and of a version. The rest is cut off.
pub(crate) const MAX_NAME: usize = 256;
const MAX_VERSION: usize = 64;
pub(crate) const MAX_DETAILS: usize = 800;
/// The longest status, with its numbers and lengths.
#[cfg(test)]
pub(crate) const MAX_STATUS: usize = MAX_NAME + MAX_VERSION + MAX_DETAILS + 40;

#[derive(Debug, PartialEq)]
pub(crate) struct Status<'a> {
    /// What [`build_of`] gives on the server.
    pub(crate) build: u64,
    pub(crate) name: &'a str,
    pub(crate) version: &'a str,
    pub(crate) players: u64,
    pub(crate) capacity: u64,
    /// The game's own value, or nothing.
    pub(crate) details: &'a [u8],
}

/// A hash of all that a hello compares.
pub(crate) fn build_of(version: &str, schema: u64) -> u64 {
    fingerprint([&format!("{PROTOCOL} {schema} {version}")])
}

fn cut(text: &str, bytes: usize) -> &[u8] {
    &text.as_bytes()[..text.floor_char_boundary(bytes)]
}

fn read_text<'a>(reader: &mut Reader<'a>) -> Result<&'a str, Malformed> {
    str::from_utf8(reader.sized()?).map_err(|_| Malformed::new("a text is not UTF-8"))
}

impl<'a> Status<'a> {
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::new();
        out.varint(self.build);
        out.sized(cut(self.name, MAX_NAME));
        out.sized(cut(self.version, MAX_VERSION));
        out.varint(self.players);
        out.varint(self.capacity);
        out.sized(if self.details.len() <= MAX_DETAILS { self.details } else { &[] });
        out
    }

    pub(crate) fn read(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new(bytes);
        Ok(Self {
            build: reader.varint()?,
            name: read_text(&mut reader)?,
            version: read_text(&mut reader)?,
            players: reader.varint()?,
            capacity: reader.varint()?,
            details: reader.sized()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_keeps_its_bytes_and_may_be_followed_by_more() {
        let status =
            Status { build: 1, name: "a", version: "b", players: 2, capacity: 3, details: &[4] };
        assert_eq!(status.to_bytes(), [1, 1, b'a', 1, b'b', 2, 3, 1, 4]);
        assert_eq!(Status::read(&[status.to_bytes(), vec![9]].concat()).unwrap(), status);
    }

    #[test]
    fn no_status_is_longer_than_the_limit() {
        let (text, most) = ("€".repeat(1000), u64::MAX);
        for details in [&[0; MAX_DETAILS][..], &[0; 5000]] {
            let status = Status {
                build: most,
                name: &text,
                version: &text,
                players: most,
                capacity: most,
                details,
            };
            let bytes = status.to_bytes();
            assert!(bytes.len() <= MAX_STATUS);
            assert_eq!(Status::read(&bytes).unwrap().name, "€".repeat(85));
        }
    }
}
