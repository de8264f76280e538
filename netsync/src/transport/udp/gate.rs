//! Opens netcode's encrypted datagrams. renetcode logs an error for each one that it can't read,
//! and panics on some, so it is given only the few that a handshake needs, once they have passed here.
//!
//! A datagram is a prefix byte, a sequence number, the encrypted body and a tag. The prefix has the
//! length of the sequence number in its high four bits, and the kind of datagram in its low four.

use chacha20poly1305::{AeadInPlace, ChaCha20Poly1305, KeyInit};
use renetcode::{NETCODE_KEY_BYTES, NETCODE_MAX_PACKET_BYTES};

use super::{PROTOCOL_ID, TAG_LEN, VERSION};
use crate::base::replay_window::ReplayWindow;

// The kinds of datagram, as netcode numbers them.
const CHALLENGE: u8 = 2;
const RESPONSE: u8 = 3;
const KEEP_ALIVE: u8 = 4;
const PAYLOAD: u8 = 5;
const DISCONNECT: u8 = 6;

/// The bytes in the body of a challenge, and of its response.
const CHALLENGE_LEN: usize = 308;
const KEEP_ALIVE_LEN: usize = 8;
/// A sequence number of eight bytes could overflow in renetcode.
const MAX_SEQUENCE_LEN: usize = 7;

/// Room for the decrypted body of any datagram.
pub(super) type Buffer = [u8; NETCODE_MAX_PACKET_BYTES];

/// What an authentic datagram says.
#[derive(PartialEq)]
pub(super) enum Opened<'a> {
    Challenge(&'a [u8]),
    /// The client's answer to a challenge, which repeats it.
    Response(&'a [u8]),
    KeepAlive,
    Payload(&'a [u8]),
    Disconnect,
}

/// Decrypts the datagrams of one direction of one connection, and drops those that are repeated.
pub(super) struct Gate {
    cipher: ChaCha20Poly1305,
    recent: ReplayWindow,
}

impl Gate {
    pub(super) fn new(key: &[u8; NETCODE_KEY_BYTES]) -> Self {
        Self { cipher: ChaCha20Poly1305::new(key.into()), recent: ReplayWindow::default() }
    }

    /// Returns `None` for a datagram that is forged, repeated or of the wrong length.
    pub(super) fn open<'a>(
        &mut self,
        datagram: &[u8],
        buffer: &'a mut Buffer,
    ) -> Option<Opened<'a>> {
        let (&prefix, rest) = datagram.split_first()?;
        let kind = prefix & 0x0f;
        let sequence_len = usize::from(prefix >> 4);
        if sequence_len > MAX_SEQUENCE_LEN {
            return None;
        }
        let (sequence_bytes, rest) = rest.split_at_checked(sequence_len)?;
        let (encrypted, tag) = rest.split_last_chunk::<TAG_LEN>()?;
        let mut padded = [0; size_of::<u64>()];
        padded[..sequence_len].copy_from_slice(sequence_bytes);
        let sequence = u64::from_le_bytes(padded);

        let body = buffer.get_mut(..encrypted.len())?;
        body.copy_from_slice(encrypted);
        let header = associated_data(prefix);
        self.cipher
            .decrypt_in_place_detached(&nonce(sequence).into(), &header, body, tag.into())
            .ok()?;

        match (kind, body.len()) {
            (CHALLENGE, CHALLENGE_LEN) => Some(Opened::Challenge(body)),
            (RESPONSE, CHALLENGE_LEN) => Some(Opened::Response(body)),
            // Challenges are numbered apart from the rest, so only the rest go through the window.
            _ if !self.recent.insert(sequence) => None,
            (KEEP_ALIVE, KEEP_ALIVE_LEN) => Some(Opened::KeepAlive),
            (PAYLOAD, _) => Some(Opened::Payload(body)),
            (DISCONNECT, 0) => Some(Opened::Disconnect),
            _ => None,
        }
    }
}

/// A datagram's nonce is four zeros and then its sequence number.
fn nonce(sequence: u64) -> [u8; 12] {
    let mut nonce = [0; 12];
    nonce[4..].copy_from_slice(&sequence.to_le_bytes());
    nonce
}

/// What a datagram's tag covers besides its body: the version, the protocol id and the prefix.
fn associated_data(prefix: u8) -> [u8; 22] {
    let mut data = [0; 22];
    data[..13].copy_from_slice(VERSION);
    data[13..21].copy_from_slice(&PROTOCOL_ID.to_le_bytes());
    data[21] = prefix;
    data
}
