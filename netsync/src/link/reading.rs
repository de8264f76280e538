//! What the profiler reads of a connection.

use std::time::Duration;

use bytes::Bytes;

use super::lanes::Lanes;
use crate::base::ids::ClientId;

/// The delays that a client measures. A server knows them only from the client's pings.
#[derive(Clone, Copy, Default)]
pub(crate) struct ClientDelays {
    pub(crate) round_trip: Duration,
    /// How far the shown time trails the server's clock.
    pub(crate) interpolation: Duration,
}

/// Which of the server's datagrams have reached a client. A later count compares as greater.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct Delivered {
    /// The number of the newest that has arrived.
    pub(crate) newest: u64,
    /// How many have arrived.
    pub(crate) count: u64,
}

/// The state of one connection at one moment.
pub(crate) struct Reading {
    pub(crate) id: ClientId,
    pub(crate) delays: ClientDelays,
    /// The reliable bytes that the peer has not acknowledged.
    pub(crate) backlog: usize,
    pub(crate) delivered: Delivered,
}

impl Reading {
    pub(crate) fn new(id: ClientId, delays: ClientDelays, lanes: &Lanes) -> Self {
        Self { id, delays, backlog: lanes.backlog(), delivered: lanes.delivered() }
    }
}

/// Copies of a connection's messages, which are made only while the game profiles.
#[derive(Default)]
pub(crate) struct Tap {
    pub(crate) sent: Vec<Bytes>,
    pub(crate) received: Vec<Bytes>,
}
