//! How much has crossed the network.

use bevy_ecs::prelude::*;
use bevy_reflect::Reflect;

/// What this machine has sent and received since it last started or connected, without the
/// transport's own headers and without a host's own player.
#[derive(Resource, Clone, Copy, Debug, Default, PartialEq, Eq, Reflect)]
#[reflect(Resource, Debug)]
#[non_exhaustive]
#[type_path = "netsync::traffic"]
pub struct NetTraffic {
    /// What was sent to all peers, resends included.
    pub sent: Volume,
    /// What was received from all peers.
    pub received: Volume,
}

/// An amount of [`NetTraffic`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Reflect)]
#[non_exhaustive]
#[type_path = "netsync::traffic"]
pub struct Volume {
    /// The number of packets.
    pub packets: u64,
    /// The total size of those packets, in bytes.
    pub bytes: u64,
}

impl Volume {
    pub(crate) fn count(&mut self, len: usize) {
        self.packets += 1;
        self.bytes += len as u64;
    }
}
