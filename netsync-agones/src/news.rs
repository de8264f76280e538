//! What the game is told.

use std::{
    collections::BTreeMap,
    fmt,
    net::{IpAddr, Ipv6Addr, SocketAddr},
};

use bevy_ecs::prelude::*;

use crate::api::{GameServer, State, Status};

/// Where players reach this server. The resource exists once Agones has placed the server on a node.
///
/// It prints as `host:port`, with the first of the server's ports.
#[derive(Resource, Clone, Debug, PartialEq, Eq)]
pub struct PublicAddress {
    /// The node's name or IP address, whichever Agones prefers.
    host: String,
    ip: Option<IpAddr>,
    /// There is at least one.
    ports: Vec<(String, u16)>,
}

impl PublicAddress {
    pub(crate) fn of(status: &Status) -> Option<Self> {
        if status.address.is_empty() || status.ports.is_empty() {
            return None;
        }
        let of_kind = |kind: &str| {
            let nodes = status.addresses.iter().filter(|node| node.kind == kind);
            nodes.filter_map(|node| node.address.parse().ok()).next()
        };
        Some(Self {
            host: status.address.clone(),
            ip: status.address.parse().ok().or(of_kind("ExternalIP")).or(of_kind("InternalIP")),
            ports: status.ports.iter().map(|port| (port.name.clone(), port.port)).collect(),
        })
    }

    /// The node's IP address with the first port, as `ServerConfig::with_public_address` takes it. This
    /// is `None` if Agones knows the node only by name.
    pub fn socket_address(&self) -> Option<SocketAddr> {
        Some(SocketAddr::new(self.ip?, self.ports[0].1))
    }

    /// The public number of the port that has this name in the manifest.
    pub fn port(&self, name: &str) -> Option<u16> {
        self.ports.iter().find(|(own, _)| own == name).map(|&(_, port)| port)
    }
}

impl fmt::Display for PublicAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (host, port) = (&self.host, self.ports[0].1);
        if host.parse::<Ipv6Addr>().is_ok() {
            write!(formatter, "[{host}]:{port}")
        } else {
            write!(formatter, "{host}:{port}")
        }
    }
}

/// Agones has given this server to a match. It is triggered again if the server is allocated again, as
/// one that holds several matches is, but only once for allocations within a quarter of a second.
#[derive(Event, Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Allocated {
    /// The server's labels, with those that the allocation has set.
    pub labels: BTreeMap<String, String>,
    /// Likewise its annotations.
    pub annotations: BTreeMap<String, String>,
}

impl Allocated {
    pub(crate) fn of(server: &GameServer) -> Option<Self> {
        (server.status.state == State::Allocated).then(|| Self {
            labels: server.object_meta.labels.clone(),
            annotations: server.object_meta.annotations.clone(),
        })
    }

    /// Tells one allocation from the next.
    pub(crate) fn time(&self) -> Option<&String> {
        self.annotations.get("agones.dev/last-allocated")
    }
}
