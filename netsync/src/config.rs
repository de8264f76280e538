//! Where a server listens, and where a client connects.

#[cfg(feature = "udp")]
use crate::Address;
use crate::{
    DisconnectReason,
    transport::{Link, Transport},
};

pub(crate) enum Route {
    #[cfg(feature = "udp")]
    Udp(Address),
    Custom(Box<dyn Transport>),
}

impl Route {
    pub(crate) fn dial(self) -> Result<Box<dyn Transport>, DisconnectReason> {
        match self {
            #[cfg(feature = "udp")]
            Self::Udp(address) => Ok(Box::new(crate::transport::udp::UdpClient::new(&address)?)),
            Self::Custom(transport) => Ok(transport),
        }
    }
}

/// How to run a server. A port or a `"host:port"` converts to this.
///
/// ```
/// # use netsync::prelude::*;
/// let config = ServerConfig::new("127.0.0.1:5000").with_address("[::1]:5000").with_max_clients(8);
/// ```
pub struct ServerConfig {
    pub(crate) routes: Vec<Route>,
    pub(crate) max_clients: usize,
}

impl ServerConfig {
    /// Listens on nothing, as a solo game does.
    pub(crate) fn closed() -> Self {
        Self { routes: Vec::new(), max_clients: 64 }
    }

    /// Listens for UDP on `address`. Port 0 picks a free one; see [`ListeningOn`](crate::ListeningOn).
    #[cfg(feature = "udp")]
    pub fn new(address: impl Into<Address>) -> Self {
        Self::closed().with_address(address)
    }

    /// Listens on a transport of your own.
    pub fn from_transport(transport: impl Transport) -> Self {
        Self::closed().with_transport(transport)
    }

    /// Listens for UDP on this address too.
    #[cfg(feature = "udp")]
    pub fn with_address(mut self, address: impl Into<Address>) -> Self {
        self.routes.push(Route::Udp(address.into()));
        self
    }

    /// Listens on this transport too.
    pub fn with_transport(mut self, transport: impl Transport) -> Self {
        self.routes.push(Route::Custom(Box::new(transport)));
        self
    }

    /// How many clients may join, a host's own player included. The default is 64, and UDP takes
    /// up to 1,024. The next client gets [`ServerFull`](crate::DisconnectReason::ServerFull).
    pub fn with_max_clients(mut self, max_clients: usize) -> Self {
        self.max_clients = max_clients;
        self
    }
}

#[cfg(feature = "udp")]
impl<A: Into<Address>> From<A> for ServerConfig {
    fn from(address: A) -> Self {
        Self::new(address)
    }
}

/// How to join a server. A port or a `"host:port"` converts to this.
pub struct ClientConfig {
    pub(crate) route: Route,
    pub(crate) hold_snapshot: bool,
    pub(crate) simulated_link: Option<Link>,
}

impl ClientConfig {
    /// Connects over UDP to `address`.
    #[cfg(feature = "udp")]
    pub fn new(address: impl Into<Address>) -> Self {
        Self { route: Route::Udp(address.into()), hold_snapshot: false, simulated_link: None }
    }

    /// Connects over a transport of your own.
    pub fn from_transport(transport: impl Transport) -> Self {
        Self {
            route: Route::Custom(Box::new(transport)),
            hold_snapshot: false,
            simulated_link: None,
        }
    }

    /// Joins, but receives no entity and no RPC until
    /// [`release_snapshot`](crate::NetSyncCommandsExt::release_snapshot), so that a level can load.
    pub fn with_held_snapshot(mut self) -> Self {
        self.hold_snapshot = true;
        self
    }

    /// Makes the connection as bad as `link`, on top of what it really is, to try a game on.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use netsync::{prelude::*, transport::Link};
    /// let bad = Link::ideal().with_delay(Duration::from_millis(75)).with_loss(0.05);
    /// let config = ClientConfig::new("localhost:5000").with_simulated_link(bad);
    /// ```
    pub fn with_simulated_link(mut self, link: Link) -> Self {
        self.simulated_link = Some(link);
        self
    }
}

#[cfg(feature = "udp")]
impl<A: Into<Address>> From<A> for ClientConfig {
    fn from(address: A) -> Self {
        Self::new(address)
    }
}
