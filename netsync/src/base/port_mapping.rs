//! What a host learns when it asks its router for a port.

use std::net::{IpAddr, SocketAddr};

use bevy_ecs::prelude::*;

use super::report::printable;

/// Whether players on the internet can reach this server. The resource exists while a server runs that was
/// started [`with_port_mapping`](crate::ServerConfig::with_port_mapping).
#[derive(Resource, Clone, Debug, PartialEq, Eq)]
pub enum PortMapping {
    /// The router has yet to answer.
    Asking,
    /// The router forwards this public address to the server.
    Open(SocketAddr),
    /// It doesn't. netsync tries again every two minutes.
    Failed(PortMappingError),
}

/// Why a server has no public address. It prints as a sentence for the player who hosts.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PortMappingError {
    /// The server has no UDP socket for IPv4 that the router could reach.
    #[error("The server listens on no IPv4 address that other machines can reach.")]
    NotListening,
    /// No router has answered within three seconds.
    #[error("No router answered. Turn on UPnP in its settings, or forward the port by hand.")]
    NoRouter,
    /// The router's own address is not a public one.
    #[error(
        "The router's address {address} is not public. It is offline, or behind another router such as the provider's."
    )]
    #[non_exhaustive]
    NoPublicAddress {
        /// The address that the router has given.
        address: IpAddr,
    },
    /// The router has declined, or has failed.
    #[error("The router did not open the port: {}", printable(detail))]
    #[non_exhaustive]
    Refused {
        /// What the router or the system said.
        detail: String,
    },
}
