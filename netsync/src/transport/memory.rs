//! The transport between a host's server and its own player.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use super::{Transport, TransportEvent};
use crate::base::{ids::PeerId, lock::lock};

/// The packets on their way in one direction.
type Queue = Arc<Mutex<Vec<Vec<u8>>>>;

/// One end of a pair that loses nothing.
pub(crate) struct MemoryTransport {
    inbox: Queue,
    outbox: Queue,
    /// Whether the connection has been reported as open.
    is_open: bool,
}

/// What each end calls the other.
const PEER: PeerId = PeerId(0);

impl MemoryTransport {
    pub(crate) fn pair() -> (Self, Self) {
        let first = Self { inbox: Queue::default(), outbox: Queue::default(), is_open: false };
        let second =
            Self { inbox: first.outbox.clone(), outbox: first.inbox.clone(), is_open: false };
        (first, second)
    }
}

impl Transport for MemoryTransport {
    fn poll(&mut self, _: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        if !self.is_open {
            self.is_open = true;
            report(TransportEvent::Opened(PEER));
        }
        for packet in lock(&self.inbox).drain(..) {
            report(TransportEvent::Packet(PEER, &packet));
        }
    }

    fn send(&mut self, _: PeerId, packet: &[u8]) {
        lock(&self.outbox).push(packet.to_vec());
    }

    // Both ends belong to one session and end with it.
    fn close(&mut self, _: PeerId) {}
}
