//! What the profiler reads of a connection.

use std::time::Duration;

use bytes::Bytes;

use super::{lanes::Lanes, report::Losses};
use crate::base::{ids::ClientId, side::Side, traffic::Volume};

/// The delays that a client measures. A server knows them only from the client's pings.
#[derive(Clone, Copy, Default)]
pub(crate) struct ClientDelays {
    pub(crate) round_trip: Duration,
    /// How far the shown time trails the server's clock.
    pub(crate) interpolation: Duration,
}

/// The state of one connection at one moment.
pub(crate) struct Reading {
    pub(crate) id: ClientId,
    pub(crate) delays: ClientDelays,
    /// The reliable bytes that the peer has not acknowledged.
    pub(crate) backlog: usize,
    /// The totals of the server's datagrams.
    pub(crate) losses: Losses,
}

impl Reading {
    pub(crate) fn new(id: ClientId, delays: ClientDelays, lanes: &Lanes, side: Side) -> Self {
        Self { id, delays, backlog: lanes.backlog(), losses: lanes.losses_to_client(side) }
    }
}

/// Copies of a connection's messages, which are made only while the game profiles.
#[derive(Default)]
pub(crate) struct Tap {
    pub(crate) sent: Vec<Bytes>,
    pub(crate) received: Vec<Bytes>,
    /// What was sent as repeats, which is not in `sent`.
    pub(crate) repeated: Volume,
}
