//! Opens netcode's encrypted datagrams. renetcode logs an error for each one that it can't read,
//! and panics on some, so it is given only the few that a handshake needs, once they have passed here.

use chacha20poly1305::{AeadInPlace, ChaCha20Poly1305, KeyInit};
use renetcode::{NETCODE_KEY_BYTES, NETCODE_MAX_PACKET_BYTES};

use super::{PROTOCOL_ID, VERSION};
use crate::base::replay_window::ReplayWindow;

pub(super) type Buffer = [u8; NETCODE_MAX_PACKET_BYTES];

/// What an authentic datagram says.
#[derive(PartialEq)]
pub(super) enum Opened<'a> {
    Challenge(&'a [u8]),
    /// It repeats the challenge.
    Response(&'a [u8]),
    KeepAlive,
    Payload(&'a [u8]),
    Disconnect,
}

/// One direction of one connection.
pub(super) struct Gate {
    cipher: ChaCha20Poly1305,
    recent: ReplayWindow,
}

impl Gate {
    pub(super) fn new(key: &[u8; NETCODE_KEY_BYTES]) -> Self {
        Self { cipher: ChaCha20Poly1305::new(key.into()), recent: ReplayWindow::default() }
    }

    /// `None` for what is forged, repeated or of the wrong length.
    pub(super) fn open<'a>(
        &mut self,
        datagram: &[u8],
        buffer: &'a mut Buffer,
    ) -> Option<Opened<'a>> {
        const CHALLENGE_LEN: usize = 308;
        let (&prefix, rest) = datagram.split_first()?;
        // A sequence of eight bytes could overflow in renetcode.
        let sequence_len = Some(usize::from(prefix >> 4)).filter(|&len| len < 8)?;
        let (sequence_bytes, rest) = rest.split_at_checked(sequence_len)?;
        let (sealed, tag) = rest.split_last_chunk::<16>()?;

        let (mut nonce, mut header) = ([0; 12], [prefix; 22]);
        nonce[4..][..sequence_len].copy_from_slice(sequence_bytes);
        header[..13].copy_from_slice(VERSION);
        header[13..21].copy_from_slice(&PROTOCOL_ID.to_le_bytes());
        let body = buffer.get_mut(..sealed.len())?;
        body.copy_from_slice(sealed);
        self.cipher.decrypt_in_place_detached(&nonce.into(), &header, body, tag.into()).ok()?;

        let sequence = u64::from_le_bytes(std::array::from_fn(|at| nonce[4 + at]));
        match (prefix & 0x0f, body.len()) {
            (2, CHALLENGE_LEN) => Some(Opened::Challenge(body)),
            (3, CHALLENGE_LEN) => Some(Opened::Response(body)),
            // Challenges are numbered apart from the rest.
            _ if !self.recent.first_sight(sequence) => None,
            (4, 8) => Some(Opened::KeepAlive),
            (5, _) => Some(Opened::Payload(body)),
            (6, 0) => Some(Opened::Disconnect),
            _ => None,
        }
    }
}
