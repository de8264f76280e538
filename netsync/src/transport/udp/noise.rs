//! The handshake and the encryption, both of the Noise protocol. No other module uses `snow`.
//!
//! In the pattern NX, the client sends a fresh key. The server answers with a fresh one of its own,
//! and with proof that it has its lasting key.

use snow::{Builder, HandshakeState, StatelessTransportState};

use super::format::{ConnectionId, Frame, MAX_DATAGRAM, Opening, Receipt, Sealed};
use crate::base::replay_window::ReplayWindow;

const PROTOCOL: &str = "Noise_NX_25519_ChaChaPoly_SHA256";
/// This names the transport's format. The game's own is compared by the hello, which can give a reason.
const PROLOGUE: &[u8] = b"netsync udp 1";

/// An X25519 key, private or public.
pub(super) type Key = [u8; 32];

fn builder<'a>() -> Result<Builder<'a>, snow::Error> {
    Builder::new(PROTOCOL.parse()?).prologue(PROLOGUE)
}

/// The client's side of a handshake.
pub(super) struct Initiator {
    state: HandshakeState,
    pub(super) opening: Opening,
}

/// What a client learns from the server's answer.
pub(super) struct Accepted {
    pub(super) id: ConnectionId,
    /// The key that the server has proved to have.
    pub(super) server_key: Key,
}

impl Initiator {
    pub(super) fn new() -> Result<Self, snow::Error> {
        let mut state = builder()?.build_initiator()?;
        let mut opening = Opening::default();
        state.write_message(&[], &mut opening)?;
        Ok(Self { state, opening })
    }

    /// Returns `None`, and goes on waiting, if the message is no answer to this handshake.
    pub(super) fn read_answer(&mut self, message: &[u8]) -> Option<Accepted> {
        /// Two keys, the id, and a tag for each of the last two. No other length may finish the handshake.
        const LEN: usize = 32 + 32 + 4 + 2 * 16;

        let mut payload = [0; MAX_DATAGRAM];
        if message.len() != LEN {
            return None;
        }
        self.state.read_message(message, &mut payload).ok()?;
        let server_key = self.state.get_remote_static()?.try_into().ok()?;
        Some(Accepted { id: ConnectionId(*payload.first_chunk()?), server_key })
    }

    /// Fails unless the answer has been read.
    pub(super) fn into_cipher(self) -> Option<Cipher> {
        Cipher::new(self.state)
    }
}

/// Does the server's side of a handshake, and returns the answer for the client.
pub(super) fn respond(key: &Key, opening: &Opening, id: ConnectionId) -> Option<(Cipher, Vec<u8>)> {
    let mut state = builder().ok()?.local_private_key(key).ok()?.build_responder().ok()?;
    state.read_message(opening, &mut []).ok()?;
    let mut answer = [0; MAX_DATAGRAM];
    let len = state.write_message(&id.0, &mut answer).ok()?;
    Some((Cipher::new(state)?, answer[..len].into()))
}

/// Room for one frame, in the clear and encrypted.
pub(super) struct Scratch {
    plain: Vec<u8>,
    output: [u8; MAX_DATAGRAM],
}

impl Scratch {
    pub(super) fn new() -> Self {
        Self { plain: Vec::new(), output: [0; MAX_DATAGRAM] }
    }
}

/// The keys of one connection, which has one for each direction.
pub(super) struct Cipher {
    keys: StatelessTransportState,
    pub(super) receipt: Receipt,
    /// Each is used once. There are too many for any connection to run out.
    next_nonce: u64,
    received: ReplayWindow,
}

impl Cipher {
    fn new(state: HandshakeState) -> Option<Self> {
        let receipt = *state.get_handshake_hash().first_chunk()?;
        let keys = state.into_stateless_transport_mode().ok()?;
        Some(Self { keys, receipt, next_nonce: 1, received: ReplayWindow::default() })
    }

    /// Returns `None` if the frame is too long for a datagram.
    pub(super) fn seal<'a>(
        &mut self,
        frame: Frame,
        scratch: &'a mut Scratch,
    ) -> Option<Sealed<'a>> {
        let nonce = self.next_nonce;
        self.next_nonce += 1;
        scratch.plain.clear();
        frame.write(&mut scratch.plain);
        let len = self.keys.write_message(nonce, &scratch.plain, &mut scratch.output).ok()?;
        Some(Sealed { nonce, ciphertext: &scratch.output[..len] })
    }

    /// Returns `None` for a frame that is forged, or that has been opened before.
    pub(super) fn open<'a>(&mut self, sealed: Sealed, buffer: &'a mut [u8]) -> Option<Frame<'a>> {
        let len = self.keys.read_message(sealed.nonce, sealed.ciphertext, buffer).ok()?;
        if self.received.insert(sealed.nonce) { Frame::read(&buffer[..len]) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    use crate::transport::tokens::PrivateKey;

    const KEY: Key = [7; 32];
    const ID: ConnectionId = ConnectionId([1, 2, 3, 4]);

    #[test]
    fn a_handshake_proves_the_servers_key_and_outlasts_altered_answers() {
        let mut client = Initiator::new().unwrap();
        let key = PrivateKey::generate();
        let (_, answer) = respond(&key.handshake_key(), &client.opening, ID).unwrap();
        for index in [0, 40, 99] {
            let mut altered = answer.clone();
            altered[index] ^= 1;
            assert!(client.read_answer(&altered).is_none());
        }
        let accepted = client.read_answer(&answer).unwrap();
        assert_eq!((accepted.id, accepted.server_key), (ID, key.server_key().0));
    }

    #[test]
    fn a_degenerate_opening_does_not_make_the_receipt_predictable() {
        let receipts = [(); 2].map(|()| respond(&KEY, &[0; 32], ID).unwrap().0.receipt);
        assert_ne!(receipts[0], receipts[1]);
    }

    #[test]
    fn a_frame_opens_once_and_only_on_the_other_side() {
        let mut client = Initiator::new().unwrap();
        let (mut server, answer) = respond(&KEY, &client.opening, ID).unwrap();
        client.read_answer(&answer).unwrap();
        let mut client = client.into_cipher().unwrap();
        let (mut scratch, mut buffer) = (Scratch::new(), [0; MAX_DATAGRAM]);
        let first_nonce = client.seal(Frame::Busy, &mut scratch).unwrap().nonce;
        let sealed = client.seal(Frame::Busy, &mut scratch).unwrap();
        assert_ne!(sealed.nonce, first_nonce);

        assert_eq!(client.open(sealed, &mut buffer), None);
        assert_eq!(server.open(Sealed { nonce: u64::MAX - 1, ..sealed }, &mut buffer), None);
        assert_eq!(server.open(sealed, &mut buffer), Some(Frame::Busy));
        assert_eq!(server.open(sealed, &mut buffer), None);
    }
}
