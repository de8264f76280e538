//! The transport between a host's server and its own player.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use super::{Transport, TransportEvent};
use crate::base::{ids::PeerId, lock::lock};

type Queue = Arc<Mutex<Vec<Vec<u8>>>>;

/// One end of a pair that loses nothing.
pub(crate) struct MemoryTransport {
    inbox: Queue,
    outbox: Queue,
    opened: bool,
}

const PEER: PeerId = PeerId(0);

impl MemoryTransport {
    pub(crate) fn pair() -> (Self, Self) {
        let (a, b) = (Queue::default(), Queue::default());
        let end = |inbox, outbox| Self { inbox, outbox, opened: false };
        (end(a.clone(), b.clone()), end(b, a))
    }
}

impl Transport for MemoryTransport {
    fn poll(&mut self, _: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        if !std::mem::replace(&mut self.opened, true) {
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
