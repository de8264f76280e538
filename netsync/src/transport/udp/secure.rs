//! Connect tokens: a login service vouches for a player, and the server checks that it did.

use std::{
    fmt,
    net::SocketAddr,
    time::{Duration, SystemTime},
};

use renetcode::{NETCODE_KEY_BYTES, NETCODE_USER_DATA_BYTES};

use super::{PROTOCOL_ID, TAG_LEN};
use crate::base::ids::AccountId;

/// The tag that authenticates a token's private part. It also tells one token from another, and
/// only someone who has seen the token knows it.
pub(super) type TokenTag = [u8; TAG_LEN];

/// Turns netcode's timeout off. The endpoint has its own, which is the same for every transport.
pub(super) const NO_TIMEOUT: i32 = -1;

/// How long the token is valid that a client makes for a server without a key. Such a server
/// ignores expiry, as a client's clock may be wrong, and so must renetcode.
pub(super) const FOREVER: Duration = Duration::from_secs(u32::MAX as u64);

/// The secret that a login service shares with its servers. No client may have it.
#[derive(Clone)]
pub struct PrivateKey(pub(super) [u8; NETCODE_KEY_BYTES]);

impl PrivateKey {
    /// The key that a server and its clients use if the server was given none.
    pub(super) const PUBLIC: Self = Self([0; NETCODE_KEY_BYTES]);

    /// Makes a new, random key.
    pub fn generate() -> Self {
        Self(renetcode::generate_random_bytes())
    }

    /// Restores a key from the bytes that [`to_bytes`](Self::to_bytes) returned.
    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    /// Returns the key's bytes, so that it can be stored.
    pub fn to_bytes(&self) -> [u8; 32] {
        self.0
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("PrivateKey(..)")
    }
}

/// Lets one connection into a secure server. It holds that connection's keys, so hand it to the
/// player over TLS.
///
/// ```
/// # use std::time::Duration;
/// # use netsync::{ConnectToken, PrivateKey, prelude::*};
/// # let (key, address) = (PrivateKey::generate(), "203.0.113.7:5000".parse()?);
/// // The login service.
/// let bytes = ConnectToken::issue(&key, AccountId(42), address, Duration::from_secs(30))?.to_bytes();
/// // The player.
/// let config = ClientConfig::from_token(ConnectToken::from_bytes(&bytes)?);
/// # Ok::<_, Box<dyn std::error::Error>>(())
/// ```
pub struct ConnectToken(pub(super) Box<renetcode::ConnectToken>);

/// Why a [`ConnectToken`] could not be made or read.
#[derive(Debug, thiserror::Error)]
#[error("The connect token is not valid: {0}.")]
pub struct TokenError(String);

pub(super) fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl ConnectToken {
    /// Makes a token for the server whose public address is `server`. It must be used within
    /// `valid_for`, by the clocks of this machine and the server.
    pub fn issue(
        key: &PrivateKey,
        account: AccountId,
        server: SocketAddr,
        valid_for: Duration,
    ) -> Result<Self, TokenError> {
        let mut data = [0; NETCODE_USER_DATA_BYTES];
        data[..size_of::<u64>()].copy_from_slice(&account.0.to_le_bytes());
        let client_id = u64::from_le_bytes(renetcode::generate_random_bytes());
        let seconds = valid_for.min(FOREVER).as_secs();
        renetcode::ConnectToken::generate(
            unix_time(),
            PROTOCOL_ID,
            seconds,
            client_id,
            NO_TIMEOUT,
            vec![server],
            Some(&data),
            &key.0,
        )
        .map(|token| Self(Box::new(token)))
        .map_err(|error| TokenError(error.to_string()))
    }

    /// Returns the token's bytes, so that it can be sent to the player.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.0.write(&mut bytes).expect("writing to a `Vec` can't fail");
        bytes
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(mut bytes: &[u8]) -> Result<Self, TokenError> {
        let token = renetcode::ConnectToken::read(&mut bytes)
            .map_err(|error| TokenError(error.to_string()))?;
        if token.server_addresses[0].is_none() {
            return Err(TokenError("it names no server".into()));
        }
        if token.timeout_seconds != NO_TIMEOUT
            || token.protocol_id != PROTOCOL_ID
            || token.expire_timestamp < token.create_timestamp
        {
            return Err(TokenError("netsync did not issue it".into()));
        }
        Ok(Self(Box::new(token)))
    }

    pub(super) fn tag(&self) -> TokenTag {
        let private_part = &self.0.private_data;
        let start = private_part.len() - TAG_LEN;
        std::array::from_fn(|index| private_part[start + index])
    }
}

impl fmt::Debug for ConnectToken {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("ConnectToken(..)")
    }
}
