//! How packets travel. UDP, WebSocket and WebTransport each come with a feature. Implement
//! [`Transport`] for anything else, and hand it to [`ServerConfig`](crate::ServerConfig) or
//! [`ClientConfig`](crate::ClientConfig).

// The built-in transports share code, of which a build without all of them uses only some.
#![cfg_attr(
    not(all(
        feature = "udp",
        feature = "websocket",
        feature = "webtransport",
        not(target_family = "wasm"),
    )),
    allow(dead_code)
)]

pub(crate) mod address;
mod gate;
mod inbox;
#[cfg(all(feature = "lan", not(target_family = "wasm")))]
pub(crate) mod lan;
pub(crate) mod listen;
pub(crate) mod memory;
mod roster;
#[cfg(all(feature = "port_mapping", not(target_family = "wasm")))]
pub(crate) mod router;
pub(crate) mod simulator;
#[cfg(feature = "tokens")]
pub(crate) mod tokens;
#[cfg(all(feature = "udp", not(target_family = "wasm")))]
pub(crate) mod udp;
#[cfg(feature = "__web")]
pub(crate) mod web;

use std::{net::IpAddr, time::Duration};

pub use self::simulator::Link;
pub use crate::base::{ids::PeerId, limits::MAX_PACKET};
use crate::{
    base::{ids::AccountId, reason::DisconnectReason},
    wire::moves::{MoveSecret, PublicKey},
};

/// Carries packets between a server and its clients.
///
/// A packet holds at most [`MAX_PACKET`] bytes. It may be lost, repeated or reordered, but must
/// not be altered. netsync does the rest: reliability, keep-alives, timeouts and the hello. No
/// method may block.
///
/// A server's transport has a peer for each client. A client's has one, the server.
pub trait Transport: Send + Sync + 'static {
    /// Reports what happened since the last call, which was `elapsed` ago. Called every frame.
    fn poll(&mut self, elapsed: Duration, report: &mut dyn FnMut(TransportEvent<'_>));

    /// Sends a packet, or drops it if it can't.
    fn send(&mut self, peer: PeerId, packet: &[u8]);

    /// Called after a run of [`send`](Self::send)s. A transport that collects packets has to send
    /// them now. The default does nothing.
    fn flush(&mut self) {}

    /// Forgets a peer, and if possible tells it. No event needs to follow.
    fn close(&mut self, peer: PeerId);

    /// On a server, returns the account that the peer has proved to be its own. The default is
    /// `None`, for a transport that doesn't authenticate its peers.
    fn account(&self, _peer: PeerId) -> Option<AccountId> {
        None
    }

    /// On a server, returns the IP address that the peer has proved to be its own. It is asked once
    /// the frame's [`Opened`](TransportEvent::Opened) has been reported. The default is `None`, which
    /// exempts the peer from bans and limits by address.
    fn address(&self, _peer: PeerId) -> Option<IpAddr> {
        None
    }

    /// Whether the packets for this peer travel in a stream, as over TCP: those that the transport
    /// doesn't drop all arrive, and in order. netsync then sends a packet again only if a later one
    /// has arrived without it, and holds new data back while the stream is backed up. The default is
    /// `false`.
    fn is_stream(&self, _peer: PeerId) -> bool {
        false
    }
}

/// Uses up the ticket of a connect token, and returns its account if the server accepts it.
pub(crate) type TicketCheck = Box<dyn Fn(&[u8]) -> Option<AccountId> + Send + Sync>;

/// Binds the key that a server has on UDP to the secret of a move. A build without `tokens` has no key.
#[allow(unused_variables, reason = "only some builds have keys")]
pub(crate) fn key_proof(secret: MoveSecret, key: Option<PublicKey>) -> Option<[u8; 32]> {
    cfg_select! {
        feature = "tokens" => key.map(|key| tokens::prove_key(secret, key)),
        _ => None,
    }
}

pub(crate) fn failure(error: impl ToString) -> DisconnectReason {
    DisconnectReason::Transport { detail: error.to_string() }
}

/// The error for a transport that this build can't use.
pub(crate) fn unavailable(feature: &str) -> DisconnectReason {
    if feature == "udp" && cfg!(target_family = "wasm") {
        failure("a browser has no UDP; connect to a URL that starts with wss:// or https://")
    } else {
        failure(format!("this address needs netsync's `{feature}` feature"))
    }
}

/// What a [`Transport`] reports.
#[derive(Debug)]
#[non_exhaustive]
pub enum TransportEvent<'a> {
    /// Packets can now be exchanged with this peer.
    Opened(PeerId),
    /// On a server, [`Transport::address`] now returns another address for this peer.
    AddressChanged(PeerId),
    /// A packet arrived.
    Packet(PeerId, &'a [u8]),
    /// The peer is there, but its game is in a long frame. While a transport keeps reporting this,
    /// the connection doesn't time out, until the peer has sent no packet for a minute.
    Busy(PeerId),
    /// The peer is there, but its game stands still for as long as its player likes, as in a hidden
    /// tab of a browser. While a transport keeps reporting this, the connection never times out, and
    /// netsync sends that peer nothing.
    Hidden(PeerId),
    /// On a server, the packets that follow have waited for up to this long by the transport's own
    /// clock. After a long frame, they then don't count as a flood. A game with a window needs this,
    /// since Bevy's clock may show it a long frame only one frame later.
    Waited(Duration),
    /// The connection to this peer is over.
    Closed(PeerId, DisconnectReason),
    /// The transport can't go on, as when a client's host name doesn't resolve. A server that has
    /// other transports goes on with those.
    Failed(DisconnectReason),
}
