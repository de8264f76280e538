//! Addresses, as a game gives and reads them.

use std::{
    fmt,
    io::{self, ErrorKind},
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs},
    sync::Arc,
};

use bevy_ecs::prelude::*;
use bevy_reflect::Reflect;

use super::failure;
use crate::base::reason::DisconnectReason;

/// A port, `"host:port"` or a `SocketAddr`, or for a client a URL.
///
/// A port alone means every interface to a server, and this machine to a client. A client uses UDP
/// unless it is given a URL; see [Shipping to the web](crate::manual::web#addresses).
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

    pub(crate) fn as_url(&self) -> Option<&str> {
        match self {
            Self::Text(text) if text.contains("://") => Some(text),
            _ => None,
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
        && !host.contains('/')
        && host.contains(':') == host.starts_with('[');
    is_valid.then_some(host)
}

/// Binds a socket for each family that each address covers. Those of one address share a port.
pub(super) fn bind_all<S>(
    addresses: &[Address],
    bind: impl Fn(SocketAddr) -> io::Result<(SocketAddr, S)>,
) -> Result<Vec<(SocketAddr, S)>, DisconnectReason> {
    let mut sockets: Vec<(SocketAddr, S)> = Vec::new();
    for address in addresses {
        let families = match &address.0 {
            &AddressForm::Port(port) => {
                vec![(Ipv4Addr::UNSPECIFIED, port).into(), (Ipv6Addr::UNSPECIFIED, port).into()]
            }
            AddressForm::Text(text) => resolve(text)?,
        };
        let first = sockets.len();
        for mut address in families {
            let any_port = address.port() == 0;
            if let Some((bound, _)) = sockets.get(first) {
                address.set_port(bound.port());
            }
            let is_first = sockets.len() == first;
            match bind(address) {
                Ok(socket) => sockets.push(socket),
                Err(error) if is_first || (error.kind() == ErrorKind::AddrInUse && !any_port) => {
                    return Err(bind_error(address, &error));
                }
                // Many machines have no IPv6.
                Err(error) => log::debug!(target: "netsync", "not listening on {address}: {error}"),
            }
        }
    }
    Ok(sockets)
}

pub(super) fn bind_error(address: SocketAddr, error: &io::Error) -> DisconnectReason {
    match error.kind() {
        ErrorKind::AddrInUse => DisconnectReason::AddressInUse { address: address.to_string() },
        _ => failure(format!("can't use {address}: {error}")),
    }
}

/// The address by which this machine reaches a socket that is bound to `address`. People dial the
/// `0.0.0.0` that a server has bound, but its replies come from another address.
pub(super) fn reachable(address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        SocketAddr::new(loopback_ip(address), address.port())
    } else {
        address
    }
}

/// The loopback address of the server's family.
fn loopback_ip(server: SocketAddr) -> IpAddr {
    match server {
        SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
        SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
    }
}

/// The address to bind in order to reach `server`. The system chooses the port.
pub(super) fn local_address(server: SocketAddr) -> SocketAddr {
    let ip = match server {
        _ if server.ip().is_loopback() => loopback_ip(server),
        SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    SocketAddr::new(ip, 0)
}

/// A socket that listens for WebSocket or WebTransport.
#[derive(Clone)]
pub(super) struct WebAddress {
    pub(super) scheme: &'static str,
    pub(super) address: SocketAddr,
    /// Returns the end of the URL, which changes with a certificate that the server makes itself.
    pub(super) fragment: Arc<dyn Fn() -> String + Send + Sync>,
}

impl WebAddress {
    fn url(&self) -> String {
        format!("{}://{}{}", self.scheme, reachable(self.address), (self.fragment)())
    }
}

impl fmt::Debug for WebAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.url())
    }
}

/// What the server has bound. This resource exists while a server is running and listens on UDP,
/// WebSocket or WebTransport.
#[derive(Resource, Clone, Debug, Reflect)]
#[reflect(opaque, Resource, Debug)]
#[type_path = "netsync::transport::udp::address"]
pub struct ListeningOn {
    pub(super) udp: Vec<SocketAddr>,
    pub(super) web: Vec<WebAddress>,
}

impl ListeningOn {
    /// The UDP addresses, in the order of the config.
    pub fn addresses(&self) -> &[SocketAddr] {
        &self.udp
    }

    /// The URL by which this machine reaches each WebSocket listener, and then each WebTransport
    /// one. If the server makes its own certificates, a URL names those that it has now, and is good
    /// for at least five days.
    pub fn urls(&self) -> Vec<String> {
        self.web.iter().map(WebAddress::url).collect()
    }

    pub(super) fn sockets(&self) -> impl Iterator<Item = SocketAddr> {
        self.udp.iter().copied().chain(self.web.iter().map(|web| web.address))
    }
}
