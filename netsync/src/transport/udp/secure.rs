//! Connect tokens: a login service vouches for a player, and the server checks that it did.

use std::{
    fmt,
    net::{IpAddr, SocketAddr},
    time::{Duration, SystemTime},
};

use chacha20poly1305::{AeadInPlace, KeyInit, XChaCha20Poly1305};
use renetcode::{NETCODE_KEY_BYTES, NETCODE_USER_DATA_BYTES};

use super::{PROTOCOL_ID, VERSION, gate::Gate};
use crate::{base::ids::AccountId, wire::Reader};

/// The endpoint keeps the timeout, the same for every transport.
const NO_TIMEOUT: i32 = -1;

/// How long the token is valid that a client makes for a server without a key. Such a server
/// ignores expiry, as a client's clock may be wrong, and so must renetcode.
pub(super) const FOR_GOOD: Duration = Duration::from_secs(u32::MAX as u64);

/// The secret that a login service shares with its servers. No client may have it.
#[derive(Clone)]
pub struct PrivateKey(pub(super) [u8; NETCODE_KEY_BYTES]);

impl PrivateKey {
    /// What a server without a key goes by, and so its clients.
    pub(super) const PUBLIC: Self = Self([0; NETCODE_KEY_BYTES]);

    /// A new, random one.
    pub fn generate() -> Self {
        Self(renetcode::generate_random_bytes())
    }

    /// One that was stored.
    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    /// For storing it.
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
    /// A token for the server whose public address is `server`. It must be used within `valid_for`,
    /// by the clocks of this machine and the server.
    pub fn issue(
        key: &PrivateKey,
        account: AccountId,
        server: SocketAddr,
        valid_for: Duration,
    ) -> Result<Self, TokenError> {
        let mut data = [0; NETCODE_USER_DATA_BYTES];
        data[..8].copy_from_slice(&account.0.to_le_bytes());
        let (id, seconds) = (
            u64::from_le_bytes(renetcode::generate_random_bytes()),
            valid_for.min(FOR_GOOD).as_secs(),
        );
        renetcode::ConnectToken::generate(
            unix_time(),
            PROTOCOL_ID,
            seconds,
            id,
            NO_TIMEOUT,
            vec![server],
            Some(&data),
            &key.0,
        )
        .map(|token| Self(Box::new(token)))
        .map_err(|error| TokenError(error.to_string()))
    }

    /// For sending it to the player.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.0.write(&mut bytes).expect("writing to a `Vec` can't fail");
        bytes
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(mut bytes: &[u8]) -> Result<Self, TokenError> {
        match renetcode::ConnectToken::read(&mut bytes)
            .map_err(|error| TokenError(error.to_string()))?
        {
            token if token.server_addresses[0].is_none() => {
                Err(TokenError("it names no server".into()))
            }
            token
                if token.timeout_seconds != NO_TIMEOUT
                    || token.protocol_id != PROTOCOL_ID
                    || token.expire_timestamp < token.create_timestamp =>
            {
                Err(TokenError("netsync did not issue it".into()))
            }
            token => Ok(Self(Box::new(token))),
        }
    }
}

impl fmt::Debug for ConnectToken {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("ConnectToken(..)")
    }
}

/// What a token tells the server.
pub(super) struct Grant {
    pub(super) server: SocketAddr,
    /// For what the client sends, and for what it is sent.
    pub(super) gates: [Gate; 2],
    pub(super) account: AccountId,
}

impl Grant {
    /// `None` unless it is laid out as [`ConnectToken::issue`] does it.
    fn read(mut token: Reader) -> Option<Self> {
        fn next<const N: usize>(token: &mut Reader) -> Option<[u8; N]> {
            token.take(N).ok()?.try_into().ok()
        }
        let _client_id = next::<8>(&mut token)?;
        let [timeout, addresses] = [next(&mut token)?, next(&mut token)?].map(i32::from_le_bytes);
        let ip = match (timeout, addresses, next(&mut token)?) {
            (NO_TIMEOUT, 1, [1]) => IpAddr::V4(next::<4>(&mut token)?.into()),
            (NO_TIMEOUT, 1, [2]) => IpAddr::V6(next::<16>(&mut token)?.into()),
            _ => return None,
        };
        Some(Self {
            server: SocketAddr::new(ip, u16::from_le_bytes(next(&mut token)?)),
            gates: [Gate::new(&next(&mut token)?), Gate::new(&next(&mut token)?)],
            account: AccountId(u64::from_le_bytes(next(&mut token)?)),
        })
    }
}

/// Tells one token from another, to those who have seen it.
pub(super) type Seal = [u8; 16];

/// netcode's first datagram, which carries the token.
pub(super) struct ConnectRequest<'a>(&'a [u8; 1078]);

impl<'a> ConnectRequest<'a> {
    pub(super) fn parse(datagram: &'a [u8]) -> Option<Self> {
        let bytes: &[u8; 1078] = datagram.try_into().ok()?;
        (bytes[0] == 0 && bytes[1..14] == *VERSION && bytes[14..22] == PROTOCOL_ID.to_le_bytes())
            .then_some(Self(bytes))
    }

    pub(super) fn to_bytes(&self) -> [u8; 1078] {
        *self.0
    }

    pub(super) fn expiry(&self) -> Duration {
        Duration::from_secs(u64::from_le_bytes(std::array::from_fn(|at| self.0[22 + at])))
    }

    pub(super) fn seal(&self) -> Seal {
        std::array::from_fn(|at| self.0[1062 + at])
    }

    /// `None` unless it was issued with this key.
    pub(super) fn open(&self, key: &PrivateKey) -> Option<Grant> {
        let (header, nonce, mut sealed) =
            (&self.0[1..30], &self.0[30..54], self.0[54..1062].to_vec());
        let cipher = XChaCha20Poly1305::new(&key.0.into());
        cipher
            .decrypt_in_place_detached(nonce.into(), header, &mut sealed, &self.seal().into())
            .ok()?;
        Grant::read(Reader::new(&sealed))
    }
}

/// netcode answers a bad token with silence. This is far shorter than the request, and only one who
/// has seen that can forge it.
pub(super) fn refusal(seal: Seal) -> Vec<u8> {
    [&b"\x0fbad token"[..], &seal].concat()
}

impl ConnectToken {
    pub(super) fn seal(&self) -> Seal {
        std::array::from_fn(|at| self.0.private_data[1008 + at])
    }
}
