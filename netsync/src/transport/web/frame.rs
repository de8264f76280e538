//! What the two ends of a channel tell each other. The browser's worker has the same numbers.

use super::url::CertificateHash;
use crate::{
    base::{ids::PeerId, limits::MAX_PACKET, reason::DisconnectReason},
    transport::inbox::News,
};

/// The longest frame. It fits a datagram of QUIC on its smallest path, which holds 1,169 bytes.
pub(super) const MAX_FRAME: usize = 1 + MAX_PACKET;

/// One of netsync's packets follows.
pub(super) const PACKET: u8 = 0;
/// The sender's game is in a long frame.
pub(super) const BUSY: u8 = 1;
/// The client's game stands still in a hidden tab. The server sends this back, since a proxy ends a
/// connection on which it is silent.
pub(super) const HIDDEN: u8 = 2;
/// The sender has no more to say. QUIC's own close would overtake the goodbye before it.
pub(super) const CLOSE: u8 = 3;

/// What a frame means to the game. Whatever can't be read ends the connection.
pub(super) fn news(peer: PeerId, frame: &[u8]) -> News {
    match frame {
        [PACKET, packet @ ..] if frame.len() <= MAX_FRAME => News::Packet(peer, packet.into()),
        [BUSY] => News::Busy(peer),
        [HIDDEN] => News::Hidden(peer),
        _ => News::Closed(peer, DisconnectReason::ConnectionLost),
    }
}

/// Where the server of a WebSocket takes WebTransport.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Offer {
    pub(super) port: u16,
    /// These name the certificates if the server makes its own.
    pub(super) hashes: Vec<CertificateHash>,
}

/// The server's first message on a WebSocket.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Greeting {
    pub(super) offer: Option<Offer>,
}

/// This names the format of the frames.
const GREETING: &[u8] = b"netsync web 1\0";

impl Greeting {
    pub(super) fn read(message: &[u8]) -> Result<Self, DisconnectReason> {
        let foreign = || crate::transport::failure("what answered is not this version of netsync");
        let rest = message.strip_prefix(GREETING).filter(|_| message.len() <= MAX_FRAME);
        let rest = rest.ok_or_else(foreign)?;
        if rest.is_empty() {
            return Ok(Self { offer: None });
        }
        let (&port, rest) = rest.split_first_chunk().ok_or_else(foreign)?;
        let (hashes, []) = rest.as_chunks() else { return Err(foreign()) };
        Ok(Self { offer: Some(Offer { port: u16::from_le_bytes(port), hashes: hashes.into() }) })
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = GREETING.to_vec();
        if let Some(offer) = &self.offer {
            bytes.extend(offer.port.to_le_bytes());
            bytes.extend(offer.hashes.as_flattened());
        }
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_greeting_reads_back_only_at_the_end_of_one_of_its_parts() {
        let greeting =
            Greeting { offer: Some(Offer { port: 443, hashes: vec![[1; 32], [2; 32]] }) };
        let bytes = greeting.to_bytes();
        assert_eq!(Greeting::read(&bytes), Ok(greeting));
        let readable = (0..bytes.len()).filter(|&len| Greeting::read(&bytes[..len]).is_ok());
        assert_eq!(Vec::from_iter(readable), [14, 16, 48]);
    }
}
