//! How much a client may ask of a server.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::bandwidth::Bandwidth;

/// The most that one field or one RPC may take, in bytes.
pub(crate) const MAX_VALUE: usize = 1 << 20;

/// Cuts a limit down to what a client in a browser can count to.
fn portable(count: usize) -> usize {
    count.min(u32::MAX as usize - 1)
}

/// How large a value may be.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Bounds {
    /// The most bytes that it may take.
    pub(crate) size: usize,
    /// How deeply it may be nested. Every level of serde's data model counts, even an `Option` or a
    /// newtype.
    pub(crate) depth: u32,
    /// The most elements in all of its collections together.
    pub(crate) elements: usize,
}

impl Bounds {
    /// The bounds that no setting can exceed.
    pub(crate) const WIDEST: Self = Self { size: MAX_VALUE, depth: 128, elements: usize::MAX };
}

/// The longest packet that netsync hands to a [`Transport`](crate::transport::Transport), in bytes.
///
/// With a transport's headers, that fits the smallest path which the internet allows.
pub const MAX_PACKET: usize = 1150;

/// The longest unreliable message, or piece of the reliable stream, that always fits a packet.
pub(crate) const MAX_PIECE: usize = 1118;

/// How much a server accepts from each client; see
/// [`with_limits`](crate::NetSyncPlugin::with_limits).
///
/// ```
/// # use netsync::prelude::*;
/// let limits = Limits::default().with_command_size(1000).with_calls_per_second(50);
/// let plugin = NetSyncPlugin::default().with_limits(limits);
/// ```
///
/// A client learns the server's limits as it joins, and keeps to them by itself.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub(crate) shared: SharedLimits,
    pub(crate) waiting_connections: usize,
    places_per_address: Option<usize>,
    pub(crate) admission_time: Duration,
    pub(crate) datagrams_per_frame: usize,
    pub(crate) strikes: u32,
    pub(crate) rewind: Duration,
}

/// The limits that a server tells its clients, so that they can keep to them.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct SharedLimits {
    /// The bounds of one command, sign-in or owner's write.
    pub(crate) value: Bounds,
    pub(crate) calls_per_second: u32,
    pub(crate) bytes_per_second: u32,
    pub(crate) pending_requests: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            shared: SharedLimits {
                value: Bounds { size: 64 << 10, elements: 100_000, ..Bounds::WIDEST },
                calls_per_second: 1000,
                bytes_per_second: 1_000_000,
                pending_requests: 256,
            },
            waiting_connections: 512,
            places_per_address: None,
            admission_time: Duration::from_secs(30),
            datagrams_per_frame: 16_384,
            strikes: 20,
            rewind: Duration::from_millis(400),
        }
    }
}

impl Limits {
    /// Sets the most bytes in one command, sign-in or owner's write. The default is 64 KiB, and
    /// more than 1 MiB counts as 1 MiB.
    pub fn with_command_size(mut self, bytes: usize) -> Self {
        self.shared.value.size = bytes.min(Bounds::WIDEST.size);
        self
    }

    /// Sets how deeply a command, sign-in or owner's write may be nested, counting every `Option`
    /// and newtype. The default is 128, and more counts as 128.
    pub fn with_depth(mut self, levels: u32) -> Self {
        self.shared.value.depth = levels.min(Bounds::WIDEST.depth);
        self
    }

    /// Sets the most elements in all the collections of one command, sign-in or owner's write. The
    /// default is 100,000. At most 4,096 of them may be zero-sized, whatever this says.
    pub fn with_elements(mut self, elements: usize) -> Self {
        self.shared.value.elements = portable(elements);
        self
    }

    /// Sets how many commands a client may send in a second, of all types together. The default is
    /// 1,000, and a second's worth may come at once.
    pub fn with_calls_per_second(mut self, calls: u32) -> Self {
        self.shared.calls_per_second = calls;
        self
    }

    /// Sets how much data a client may send in all. The default is 1 MB a second. Clients aim at
    /// half of it.
    pub fn with_bandwidth(mut self, bandwidth: Bandwidth) -> Self {
        self.shared.bytes_per_second = bandwidth.get();
        self
    }

    /// Sets how many requests of one client may be waiting for an answer. The default is 256.
    pub fn with_pending_requests(mut self, requests: usize) -> Self {
        self.shared.pending_requests = portable(requests);
        self
    }

    /// Sets how many connections may be waiting for admission. If one more arrives, the oldest that
    /// has not said hello is ended, or else the oldest of all. The default is 512.
    pub fn with_waiting_connections(mut self, connections: usize) -> Self {
        self.waiting_connections = connections.max(1);
        self
    }

    /// Sets how many seats the clients from one address may hold, and how many of the waiting places.
    /// The default is 32 or half of them, whichever is more. Loopback has no such limit.
    pub fn with_places_per_address(mut self, places: usize) -> Self {
        self.places_per_address = Some(places.max(1));
        self
    }

    /// How many of these places one address may hold.
    pub(crate) fn share_of_address(&self, places: usize) -> usize {
        self.places_per_address.unwrap_or((places / 2).max(32))
    }

    /// Sets how long the game may take to decide on an [`Applicant`](crate::Applicant). The default
    /// is 30 seconds.
    pub fn with_admission_time(mut self, time: Duration) -> Self {
        self.admission_time = time;
        self
    }

    /// Sets how many datagrams from a UDP socket may wait for the next frame, of which one client may
    /// have an eighth. Further ones count as lost. The default is 16,384.
    pub fn with_datagrams_per_frame(mut self, datagrams: usize) -> Self {
        self.datagrams_per_frame = datagrams.max(1);
        self
    }

    /// Sets how many [`Strike`](crate::Strike)s a client may have before the next one drops it. The
    /// default is 20. One is forgiven every ten seconds.
    pub fn with_strikes(mut self, strikes: u32) -> Self {
        self.strikes = strikes;
        self
    }

    /// Sets how far into the past a [`Rewind`](crate::Rewind) may look for a client. The default is
    /// 0.4 s, and more than 5 s counts as 5 s.
    pub fn with_rewind(mut self, time: Duration) -> Self {
        self.rewind = time.min(Duration::from_secs(5));
        self
    }
}
