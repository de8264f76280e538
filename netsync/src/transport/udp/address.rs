//! Addresses, as a game gives and reads them.

use std::net::SocketAddr;

use bevy_ecs::prelude::*;
use bevy_reflect::Reflect;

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
