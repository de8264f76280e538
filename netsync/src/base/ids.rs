//! The ids of players, accounts, connections, requests and joins.

use std::{fmt, net::IpAddr};

use bevy_ecs::prelude::*;
use bevy_reflect::Reflect;
use serde::{Deserialize, Serialize};

use super::index::TransportIndex;

/// A player's id: the same on every machine, and never reused while the server runs.
///
/// On the server it is also a component of that client's entity, which
/// [`Clients`](crate::Clients) finds.
#[derive(
    Component,
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Reflect,
)]
#[reflect(Component, Debug)]
#[component(immutable)]
#[type_path = "netsync::components"]
pub struct ClientId(pub(crate) u64);

impl ClientId {
    /// The id as a number. The first player is 1.
    pub fn get(self) -> u64 {
        self.0
    }
}

impl fmt::Display for ClientId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// A player's account with your login service, as a connect token has proved it.
#[derive(
    Component,
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Reflect,
)]
#[reflect(Component, Debug)]
#[component(immutable)]
#[type_path = "netsync::admission"]
pub struct AccountId(pub u64);

/// On a client's entity on the server: the IP address that the client has proved to be its own.
///
/// It follows a client whose address changes. A host's own player has none, and neither has a client
/// whose transport doesn't know.
#[derive(Component, Clone, Copy, Debug, PartialEq, Eq)]
#[component(immutable, clone_behavior = Ignore)]
pub struct ClientAddress(pub(crate) IpAddr);

impl ClientAddress {
    /// The address.
    pub fn ip(self) -> IpAddr {
        self.0
    }
}

/// The secret with which a client resumes as the same player after its connection was lost.
///
/// It is a resource on a client of a server with a
/// [grace period](crate::NetSyncPlugin::with_grace_period), and it outlasts a lost connection.
/// Anyone who has it can take over that player.
#[derive(Resource, Clone, Copy, Eq, Serialize, Deserialize, Reflect)]
#[reflect(opaque, Resource, Debug)]
#[type_path = "netsync::admission"]
pub struct ResumeSecret([u8; 16]);

impl ResumeSecret {
    /// Returns `None` if the system has no random numbers.
    pub(crate) fn generate() -> Option<Self> {
        let mut bytes = [0; 16];
        getrandom::getrandom(&mut bytes).ok()?;
        Some(Self(bytes))
    }
}

impl PartialEq for ResumeSecret {
    /// Takes the same time wherever the secrets differ, so that timing gives nothing away.
    fn eq(&self, other: &Self) -> bool {
        u128::from_le_bytes(self.0) ^ u128::from_le_bytes(other.0) == 0
    }
}

impl fmt::Debug for ResumeSecret {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("ResumeSecret(..)")
    }
}

/// One connection of a [`Transport`](crate::transport::Transport), which chooses the number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PeerId(pub u64);

/// One connection of an endpoint, which may have several transports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LinkId {
    pub(crate) transport: TransportIndex,
    pub(crate) peer: PeerId,
}

/// The number of a request among those of its sender.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RequestId(pub(crate) u64);

/// Tells one time that a client joins a room from the next, since each ends in its own event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct JoinId(pub(crate) u64);
