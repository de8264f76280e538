//! How much a client may ask of a server.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::bandwidth::Bandwidth;

/// The most that one field or one RPC may take, in bytes.
pub(crate) const MAX_VALUE: usize = 1 << 20;

/// How large a value may be.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Bounds {
    /// In bytes.
    pub(crate) size: usize,
    /// Counts every level of the serde data model, an `Option` or a newtype too.
    pub(crate) depth: u32,
    pub(crate) elements: usize,
}

impl Bounds {
    pub(crate) const WIDEST: Self = Self { size: MAX_VALUE, depth: 128, elements: usize::MAX };
}

/// The longest packet that netsync hands to a [`Transport`](crate::transport::Transport), in bytes.
pub const MAX_PACKET: usize = 1232;

/// The longest message that fits a packet.
pub(crate) const MAX_PIECE: usize = 1180;

/// What a server takes from each client; see [`with_limits`](crate::NetSyncPlugin::with_limits).
///
/// ```
/// # use netsync::prelude::*;
/// let limits = Limits::default().with_command_size(1000).with_calls_per_second(50);
/// let plugin = NetSyncPlugin::default().with_limits(limits);
/// ```
///
/// A client learns the server's as it joins, and keeps to them by itself.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub(crate) shared: SharedLimits,
    pub(crate) waiting_connections: usize,
    pub(crate) admission_time: Duration,
    pub(crate) datagrams_per_frame: usize,
    pub(crate) strikes: u32,
}

/// Those that a client can keep to.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct SharedLimits {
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
            admission_time: Duration::from_secs(30),
            datagrams_per_frame: 16_384,
            strikes: 20,
        }
    }
}

impl Limits {
    /// The bytes of one command, sign-in or owner's write. The default is 64 KiB, and more than
    /// 1 MiB counts as that.
    pub fn with_command_size(mut self, bytes: usize) -> Self {
        self.shared.value.size = bytes.min(Bounds::WIDEST.size);
        self
    }

    /// How deeply one of those may be nested, counting every `Option` and newtype. The default is
    /// 128, and more counts as that.
    pub fn with_depth(mut self, levels: u32) -> Self {
        self.shared.value.depth = levels.min(Bounds::WIDEST.depth);
        self
    }

    /// The elements in all the collections of one of those. The default is 100,000. At most 4,096
    /// of them may be zero-sized, whatever this says.
    pub fn with_elements(mut self, elements: usize) -> Self {
        self.shared.value.elements = elements;
        self
    }

    /// Commands of all types together. The default is 1,000, and a second's worth may come at once.
    pub fn with_calls_per_second(mut self, calls: u32) -> Self {
        self.shared.calls_per_second = calls;
        self
    }

    /// All that a client sends. The default is 1 MB a second. Clients aim at half of it.
    pub fn with_bandwidth(mut self, bandwidth: Bandwidth) -> Self {
        self.shared.bytes_per_second = bandwidth.get();
        self
    }

    /// The requests of one client that have no answer yet. The default is 256.
    pub fn with_pending_requests(mut self, requests: usize) -> Self {
        self.shared.pending_requests = requests;
        self
    }

    /// Connections that are not admitted yet. One more ends the oldest. The default is 512.
    pub fn with_waiting_connections(mut self, connections: usize) -> Self {
        self.waiting_connections = connections.max(1);
        self
    }

    /// How long the game may take to decide on an [`Applicant`](crate::Applicant). The default is 30 s.
    pub fn with_admission_time(mut self, time: Duration) -> Self {
        self.admission_time = time;
        self
    }

    /// How many datagrams a UDP socket is read for in one frame. The default is 16,384.
    pub fn with_datagrams_per_frame(mut self, datagrams: usize) -> Self {
        self.datagrams_per_frame = datagrams.max(1);
        self
    }

    /// How many [`Strike`](crate::Strike)s a client may have before the next drops it. The default
    /// is 20. One is forgiven every ten seconds.
    pub fn with_strikes(mut self, strikes: u32) -> Self {
        self.strikes = strikes;
        self
    }
}
