//! Reads netcode's connection request, so that a server can check a token before renetcode sees it.

use std::{
    net::{IpAddr, SocketAddr},
    ops::Range,
    time::Duration,
};

use chacha20poly1305::{AeadInPlace, KeyInit, XChaCha20Poly1305};

use super::{
    PROTOCOL_ID, TAG_LEN, VERSION,
    gate::Gate,
    secure::{NO_TIMEOUT, PrivateKey, TokenTag},
};
use crate::{base::ids::AccountId, wire::Reader};

/// A client's first datagram, which carries the private part of its token.
pub(super) struct ConnectRequest<'a>(&'a [u8; ConnectRequest::LEN]);

impl<'a> ConnectRequest<'a> {
    /// The first byte of a request. Its other parts follow in this order.
    const PREFIX: u8 = 0;
    const VERSION: Range<usize> = 1..14;
    const PROTOCOL_ID: Range<usize> = 14..22;
    const EXPIRY: Range<usize> = 22..30;
    const NONCE: Range<usize> = 30..54;
    const ENCRYPTED: Range<usize> = 54..1062;
    const TAG: Range<usize> = 1062..1062 + TAG_LEN;
    const LEN: usize = Self::TAG.end;

    /// Returns `None` for any other datagram.
    pub(super) fn parse(datagram: &'a [u8]) -> Option<Self> {
        let bytes: &[u8; ConnectRequest::LEN] = datagram.try_into().ok()?;
        let is_request = bytes[0] == Self::PREFIX
            && bytes[Self::VERSION] == *VERSION
            && bytes[Self::PROTOCOL_ID] == PROTOCOL_ID.to_le_bytes();
        is_request.then_some(Self(bytes))
    }

    pub(super) fn to_bytes(&self) -> [u8; ConnectRequest::LEN] {
        *self.0
    }

    /// When the token expires, as Unix time.
    pub(super) fn expiry(&self) -> Duration {
        Duration::from_secs(u64::from_le_bytes(self.part(Self::EXPIRY)))
    }

    pub(super) fn tag(&self) -> TokenTag {
        self.part(Self::TAG)
    }

    fn part<const N: usize>(&self, range: Range<usize>) -> [u8; N] {
        let bytes = &self.0[range];
        std::array::from_fn(|index| bytes[index])
    }

    /// Decrypts the token. Returns `None` unless it was issued with this key.
    pub(super) fn open(&self, key: &PrivateKey) -> Option<Grant> {
        let header = &self.0[Self::VERSION.start..Self::EXPIRY.end];
        let nonce = &self.0[Self::NONCE];
        let mut token = self.0[Self::ENCRYPTED].to_vec();
        let cipher = XChaCha20Poly1305::new(&key.0.into());
        cipher
            .decrypt_in_place_detached(nonce.into(), header, &mut token, &self.tag().into())
            .ok()?;
        Grant::read(&mut Reader::new(&token))
    }
}

/// What a token tells the server.
pub(super) struct Grant {
    /// The address of the server that the token is for.
    pub(super) server: SocketAddr,
    /// Opens the datagrams that the client sends.
    pub(super) from_client: Gate,
    /// Opens the datagrams that the client is sent.
    pub(super) to_client: Gate,
    pub(super) account: AccountId,
}

impl Grant {
    /// Returns `None` unless the token is laid out as [`issue`](super::ConnectToken::issue) does it.
    fn read(token: &mut Reader) -> Option<Self> {
        const IPV4: u8 = 1;
        const IPV6: u8 = 2;

        let _client_id = u64::from_le_bytes(take(token)?);
        let timeout = i32::from_le_bytes(take(token)?);
        let address_count = i32::from_le_bytes(take(token)?);
        if timeout != NO_TIMEOUT || address_count != 1 {
            return None;
        }
        let ip = match token.byte().ok()? {
            IPV4 => IpAddr::V4(take::<4>(token)?.into()),
            IPV6 => IpAddr::V6(take::<16>(token)?.into()),
            _ => return None,
        };
        Some(Self {
            server: SocketAddr::new(ip, u16::from_le_bytes(take(token)?)),
            from_client: Gate::new(&take(token)?),
            to_client: Gate::new(&take(token)?),
            account: AccountId(u64::from_le_bytes(take(token)?)),
        })
    }
}

fn take<const N: usize>(reader: &mut Reader) -> Option<[u8; N]> {
    reader.take(N).ok()?.try_into().ok()
}

/// The datagram with which a server refuses a token, where netcode would stay silent. It is far
/// shorter than the request, and only someone who has seen the request can forge it.
pub(super) fn refusal(tag: TokenTag) -> Vec<u8> {
    [&b"\x0fbad token"[..], &tag].concat()
}
