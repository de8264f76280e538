//! What the profiler reads of a connection.

use std::time::Duration;

use super::lanes::Lanes;
use crate::base::ids::ClientId;

/// The state of one connection at one moment.
pub(crate) struct Reading {
    pub(crate) id: ClientId,
    pub(crate) round_trip: Duration,
    pub(crate) interpolation_delay: Duration,
    /// The reliable bytes that the peer has not acknowledged.
    pub(crate) backlog: usize,
    pub(crate) arrivals: [u64; 2],
}

impl Reading {
    pub(crate) fn new(
        id: ClientId,
        [round_trip, interpolation_delay]: [Duration; 2],
        link: &Lanes,
    ) -> Self {
        Self {
            id,
            round_trip,
            interpolation_delay,
            backlog: link.backlog(),
            arrivals: link.arrivals(),
        }
    }
}
