//! How packets travel. UDP comes with the `udp` feature; implement [`Transport`] for anything else
//! and hand it to [`ServerConfig`](crate::ServerConfig) or [`ClientConfig`](crate::ClientConfig).

pub(crate) mod memory;
pub(crate) mod simulator;
#[cfg(feature = "udp")]
pub(crate) mod udp;

use std::time::Duration;

pub use self::simulator::Link;
use crate::base::{ids::AccountId, reason::DisconnectReason};
pub use crate::base::{ids::PeerId, limits::MAX_PACKET};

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
}

/// What a [`Transport`] reports.
#[derive(Debug)]
#[non_exhaustive]
pub enum TransportEvent<'a> {
    /// Packets can now be exchanged with this peer.
    Opened(PeerId),
    /// A packet arrived.
    Packet(PeerId, &'a [u8]),
    /// The peer is there, but its game is in a long frame. While a transport keeps reporting this,
    /// the connection doesn't time out, until the peer has sent no packet for a minute.
    Busy(PeerId),
    /// On a server, the packets that follow have waited for up to this long by the transport's own
    /// clock. After a long frame, they then don't count as a flood. A game with a window needs this,
    /// since Bevy's clock may show it a long frame only one frame later.
    Waited(Duration),
    /// The connection to this peer is over.
    Closed(PeerId, DisconnectReason),
    /// The transport can't go on, as when a client's host name doesn't resolve.
    Failed(DisconnectReason),
}
