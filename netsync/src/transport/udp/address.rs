//! Addresses, as a game gives and reads them.

use std::net::{SocketAddr, ToSocketAddrs};

use bevy_ecs::prelude::*;
use bevy_reflect::Reflect;

use crate::base::reason::DisconnectReason;

/// A UDP address: a port, `"host:port"` or a `SocketAddr`.
///
/// A port alone means every interface to a server, and this machine to a client.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address(pub(crate) AddressForm);

/// An address as the game gave it. Text is checked and resolved only when it is used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum AddressForm {
    Port(u16),
    Text(String),
}

impl AddressForm {
    /// The address as a client understands it.
    pub(crate) fn as_dialled(&self) -> String {
        match self {
            Self::Port(port) => format!("127.0.0.1:{port}"),
            Self::Text(text) => text.clone(),
        }
    }
}

impl From<u16> for Address {
    fn from(port: u16) -> Self {
        Self(AddressForm::Port(port))
    }
}

impl From<&str> for Address {
    fn from(text: &str) -> Self {
        let text = text.trim();
        match text.parse() {
            Ok(port) => Self(AddressForm::Port(port)),
            Err(_) => Self(AddressForm::Text(text.into())),
        }
    }
}

impl From<String> for Address {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<&String> for Address {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        address.to_string().into()
    }
}

/// The first address of each family that `text` names, IPv4 first. This may block.
pub(super) fn resolve(text: &str) -> Result<Vec<SocketAddr>, DisconnectReason> {
    let Some(host) = host_of(text) else {
        return Err(DisconnectReason::InvalidAddress { address: text.into() });
    };
    let mut addresses: Vec<_> = text.to_socket_addrs().map(Iterator::collect).unwrap_or_default();
    addresses.sort_by_key(SocketAddr::is_ipv6);
    addresses.dedup_by_key(|address| address.is_ipv6());
    if addresses.is_empty() {
        return Err(DisconnectReason::UnknownHost { host: host.into() });
    }
    Ok(addresses)
}

/// Returns the host of a well-formed `host:port`, in which an IPv6 address must have brackets.
fn host_of(text: &str) -> Option<&str> {
    let (host, port) = text.rsplit_once(':')?;
    let is_valid = port.parse::<u16>().is_ok()
        && !host.is_empty()
        && host.contains(':') == host.starts_with('[');
    is_valid.then_some(host)
}

/// The UDP addresses that the server has bound. This resource exists while a server is running
/// and listens on UDP.
#[derive(Resource, Clone, Debug, Reflect)]
#[reflect(opaque, Resource, Debug)]
#[type_path = "netsync::transport::udp::address"]
pub struct ListeningOn(pub(crate) Vec<SocketAddr>);

impl ListeningOn {
    /// The addresses, in the order of the config. There is at least one.
    pub fn addresses(&self) -> &[SocketAddr] {
        &self.0
    }
}
