//! Addresses, as a game gives and reads them.

use std::net::SocketAddr;

use bevy_ecs::prelude::*;
use bevy_reflect::Reflect;

/// A UDP address: a port, `"host:port"` or a `SocketAddr`.
///
/// A port alone means every interface to a server, and this machine to a client.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address(pub(crate) AddressForm);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum AddressForm {
    Port(u16),
    Text(String),
}

impl From<u16> for Address {
    fn from(port: u16) -> Self {
        Self(AddressForm::Port(port))
    }
}

impl From<&str> for Address {
    fn from(text: &str) -> Self {
        let text = text.trim();
        Self(text.parse().map_or_else(|_| AddressForm::Text(text.into()), AddressForm::Port))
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

/// The UDP addresses that the server has bound. It exists while a server that has some runs.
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
