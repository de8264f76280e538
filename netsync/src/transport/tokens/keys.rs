//! A server's secret, and the keys that are derived from it.

use std::{fmt, str::FromStr};

use chacha20poly1305::{ChaCha20Poly1305, KeyInit};
use curve25519_dalek::MontgomeryPoint;
use hkdf::Hkdf;
use sha2::Sha256;

use crate::base::random::random;

/// A server's secret, which a login service may share. No client may have it.
#[derive(Clone)]
pub struct PrivateKey([u8; 32]);

impl PrivateKey {
    /// Makes a new, random key.
    pub fn generate() -> Self {
        Self(random())
    }

    /// Restores a key from the bytes that [`to_bytes`](Self::to_bytes) returned.
    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    /// Returns the key's bytes, so that it can be stored.
    pub fn to_bytes(&self) -> [u8; 32] {
        self.0
    }

    /// Returns the public key by which clients can recognise a server that has this secret.
    pub fn server_key(&self) -> ServerKey {
        ServerKey(MontgomeryPoint::mul_base_clamped(self.handshake_key()).0)
    }

    /// The private half of the server's key, which is an X25519 key.
    pub(crate) fn handshake_key(&self) -> [u8; 32] {
        self.derive(b"server key")
    }

    /// The key that seals what a connect token tells the server.
    pub(super) fn token_key(&self) -> ChaCha20Poly1305 {
        ChaCha20Poly1305::new(&self.derive(b"connect token").into())
    }

    /// The key that seals what the servers of a fleet tell each other.
    pub(super) fn fleet_key(&self) -> ChaCha20Poly1305 {
        ChaCha20Poly1305::new(&self.derive(b"fleet").into())
    }

    /// Games ship their server's key, so neither the salt nor a purpose may ever change.
    pub(super) fn derive(&self, purpose: &[u8]) -> [u8; 32] {
        let mut key = [0; 32];
        Hkdf::<Sha256>::new(Some(b"netsync"), &self.0)
            .expand(purpose, &mut key)
            .expect("SHA-256 gives 32 bytes");
        key
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("PrivateKey(..)")
    }
}

/// The public key of a server, which is no secret. It prints and parses as 64 hexadecimal digits.
///
/// ```
/// # use netsync::{PrivateKey, ServerKey, prelude::*};
/// # let secret = PrivateKey::generate();
/// let text = secret.server_key().to_string();
/// let server = ServerConfig::new(5000).with_identity(secret);
/// let client = ClientConfig::new("localhost:5000").with_server_key(text.parse()?);
/// # Ok::<_, netsync::InvalidServerKey>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ServerKey(pub(crate) [u8; 32]);

/// A text is not a [`ServerKey`].
#[derive(Debug, thiserror::Error)]
#[error("A server key has to be 64 hexadecimal digits.")]
#[non_exhaustive]
pub struct InvalidServerKey;

impl FromStr for ServerKey {
    type Err = InvalidServerKey;

    fn from_str(text: &str) -> Result<Self, InvalidServerKey> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(text.trim(), &mut bytes).map_err(|_| InvalidServerKey)?;
        Ok(Self(bytes))
    }
}

impl fmt::Display for ServerKey {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for ServerKey {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "ServerKey({self})")
    }
}
