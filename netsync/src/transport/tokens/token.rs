//! Connect tokens: a login service vouches for a player, and the server checks that it did.
//!
//! A token names a server and its key, and holds a *ticket* that only that server can open. The
//! client hands the ticket over once the server has proved that it has the key, or on the web that it
//! is the host of its URL.

use std::{fmt, net::SocketAddr, time::Duration};

use chacha20poly1305::aead::{Aead, Payload};

use super::keys::{PrivateKey, ServerKey};
use crate::{
    base::{ids::AccountId, malformed::Malformed, random::random, time::unix_time},
    wire::{Reader, Writer},
};

/// A token's first bytes, which name its format.
const MAGIC: &[u8] = b"netsync token 2\0";
/// No ticket is longer than this.
const MAX_TICKET: usize = 256;

/// The random nonce with which a ticket was sealed. It tells one ticket from another.
pub(super) type TicketId = [u8; 12];

/// What a ticket tells the server.
pub(super) struct Claims {
    pub(super) id: TicketId,
    pub(super) account: AccountId,
    /// When the ticket expires, as Unix time.
    pub(super) expiry: Duration,
    /// The public address of the server that it is for.
    pub(super) server: SocketAddr,
}

impl Claims {
    fn seal(&self, key: &PrivateKey) -> Result<Vec<u8>, TokenError> {
        let mut body = Vec::new();
        body.extend(self.account.0.to_le_bytes());
        body.varint(self.expiry.as_millis().try_into().unwrap_or(u64::MAX));
        write_address(&mut body, self.server);
        let sealed = key
            .token_key()
            .encrypt(&self.id.into(), Payload { msg: &body, aad: MAGIC })
            .map_err(|_| TokenError("it could not be sealed".into()))?;
        Ok([&self.id[..], &sealed].concat())
    }

    /// Returns `None` unless the ticket was sealed with this key.
    pub(super) fn open(ticket: &[u8], key: &PrivateKey) -> Option<Self> {
        let (&id, sealed) = ticket.split_first_chunk()?;
        let body = key.token_key().decrypt(&id.into(), Payload { msg: sealed, aad: MAGIC }).ok()?;
        let (&account, rest) = body.split_first_chunk()?;
        let mut reader = Reader::new(rest);
        Some(Self {
            id,
            account: AccountId(u64::from_le_bytes(account)),
            expiry: Duration::from_millis(reader.varint().ok()?),
            server: read_address(&mut reader).ok()?,
        })
    }
}

fn write_address(out: &mut Vec<u8>, address: SocketAddr) {
    out.sized(address.to_string().as_bytes());
}

fn read_address(reader: &mut Reader) -> Result<SocketAddr, Malformed> {
    let address = str::from_utf8(reader.sized()?).ok().and_then(|text| text.parse().ok());
    address.ok_or(Malformed::new("it names no server"))
}

/// Lets one connection into a secure server. Whoever has it can play as its account, so hand it to
/// the player over TLS.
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
pub struct ConnectToken {
    pub(crate) server: SocketAddr,
    pub(crate) server_key: ServerKey,
    pub(crate) ticket: Vec<u8>,
}

/// Why a [`ConnectToken`] could not be made or read.
#[derive(Debug, thiserror::Error)]
#[error("The connect token is not valid: {0}.")]
pub struct TokenError(String);

impl ConnectToken {
    /// Makes a token for the server whose public address is `server`. It must be used within
    /// `valid_for`, by the clocks of this machine and the server, and is good on any of that server's
    /// listeners.
    pub fn issue(
        key: &PrivateKey,
        account: AccountId,
        server: SocketAddr,
        valid_for: Duration,
    ) -> Result<Self, TokenError> {
        let expiry = unix_time().saturating_add(valid_for);
        let ticket = Claims { id: random(), account, expiry, server }.seal(key)?;
        Ok(Self { server, server_key: key.server_key(), ticket })
    }

    /// Returns the token's bytes, so that it can be sent to the player.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = [MAGIC, &self.server_key.0].concat();
        write_address(&mut bytes, self.server);
        bytes.sized(&self.ticket);
        bytes
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, TokenError> {
        Self::read(bytes).map_err(|error| TokenError(error.to_string()))
    }

    fn read(bytes: &[u8]) -> Result<Self, Malformed> {
        const FOREIGN: Malformed = Malformed::new("this version of netsync did not issue it");

        let bytes = bytes.strip_prefix(MAGIC).ok_or(FOREIGN)?;
        let (&server_key, rest) =
            bytes.split_first_chunk().ok_or(Malformed::new("it is cut short"))?;
        let mut reader = Reader::new(rest);
        let server = read_address(&mut reader)?;
        let ticket = reader.sized()?.to_vec();
        if ticket.is_empty() || ticket.len() > MAX_TICKET {
            return Err(FOREIGN);
        }
        Ok(Self { server, server_key: ServerKey(server_key), ticket })
    }
}

impl fmt::Debug for ConnectToken {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("ConnectToken(..)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ticket_opens_only_whole_and_with_its_key() {
        let key = PrivateKey::generate();
        let server = "[ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff%4294967295]:65535".parse().unwrap();
        let issued = ConnectToken::issue(&key, AccountId(u64::MAX), server, Duration::MAX).unwrap();
        let ticket = ConnectToken::from_bytes(&issued.to_bytes()).unwrap().ticket;
        let claims = Claims::open(&ticket, &key).unwrap();
        assert_eq!((claims.account, claims.server), (AccountId(u64::MAX), server));

        assert!(Claims::open(&ticket, &PrivateKey::generate()).is_none());
        for index in 0..ticket.len() {
            let mut altered = ticket.clone();
            altered[index] ^= 1;
            assert!(Claims::open(&altered, &key).is_none());
            assert!(Claims::open(&ticket[..index], &key).is_none());
        }
    }
}
