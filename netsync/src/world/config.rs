//! Where a server listens, and where a client connects.

use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};

use super::{dialler::Dialler, moves::Fleet};
#[cfg(feature = "tokens")]
use crate::transport::tokens::{ConnectToken, PrivateKey, ServerKey, Trust};
use crate::{
    base::ids::ResumeSecret,
    transport::{Link, Transport, address::Address, listen::ListenOptions, simulator::SharedLink},
    wire::typed_value::TypedValue,
};

const DEFAULT_MAX_CLIENTS: usize = 64;

/// How to run a server. A port or a `"host:port"` converts to this.
///
/// ```
/// # use netsync::prelude::*;
/// let config = ServerConfig::new("127.0.0.1:5000").with_address("[::1]:5000").with_max_clients(8);
/// ```
pub struct ServerConfig {
    pub(crate) listen: ListenOptions,
    pub(crate) transports: Vec<Box<dyn Transport>>,
    pub(crate) max_clients: usize,
    pub(crate) fleet: Option<Fleet>,
    #[cfg(feature = "port_mapping")]
    pub(crate) maps_port: bool,
    /// The sign-in of a host's own player, or the reason why it could not be encoded.
    pub(crate) sign_in: Option<Result<TypedValue, String>>,
}

impl ServerConfig {
    /// Listens on nothing. A host with this config is a solo game, and unlike one from `start_solo`
    /// it can be given a sign-in.
    pub fn closed() -> Self {
        Self {
            listen: ListenOptions::default(),
            transports: Vec::new(),
            max_clients: DEFAULT_MAX_CLIENTS,
            fleet: None,
            #[cfg(feature = "port_mapping")]
            maps_port: false,
            sign_in: None,
        }
    }

    /// Listens for UDP on `address`. Port 0 picks a free one; see [`ListeningOn`](crate::ListeningOn).
    pub fn new(address: impl Into<Address>) -> Self {
        Self::closed().with_address(address)
    }

    /// Listens for UDP on this address too.
    pub fn with_address(mut self, address: impl Into<Address>) -> Self {
        self.listen.udp.push(address.into());
        self
    }

    /// Listens for WebSocket on this address too. With a [certificate](Self::with_certificate) that is
    /// `wss://`. Without one it is `ws://`, and the server starts only if the address is on loopback.
    #[cfg(feature = "websocket")]
    pub fn with_websocket(mut self, address: impl Into<Address>) -> Self {
        self.listen.web.websocket.push(address.into());
        self
    }

    /// Listens for plain `ws://` on any address, for a reverse proxy that encrypts what players send.
    /// Nobody but that proxy should be able to reach the address.
    #[cfg(feature = "websocket")]
    pub fn with_proxied_websocket(mut self, address: impl Into<Address>) -> Self {
        self.listen.web.proxied_websocket.push(address.into());
        self
    }

    /// Believes the `X-Forwarded-For` header of a WebSocket that comes from these addresses, so that a
    /// player behind that proxy has its own [address](crate::ClientAddress). Call it for each proxy on the way.
    #[cfg(feature = "websocket")]
    pub fn with_trusted_proxy(
        mut self,
        proxy: impl Into<crate::base::address_range::AddressRange>,
    ) -> Self {
        self.listen.web.trusted_proxies.push(proxy.into());
        self
    }

    /// Listens for WebTransport on this address too, which takes a UDP port of its own. Without a
    /// [certificate](Self::with_certificate), the server makes its own and renews them.
    #[cfg(feature = "webtransport")]
    pub fn with_webtransport(mut self, address: impl Into<Address>) -> Self {
        self.listen.web.webtransport.push(address.into());
        self
    }

    /// Gives the WebSocket and WebTransport listeners a certificate, from two PEM files: its chain,
    /// and its private key. A renewed one is taken up within ten seconds.
    #[cfg(feature = "__web")]
    pub fn with_certificate(
        mut self,
        chain: impl Into<std::path::PathBuf>,
        key: impl Into<std::path::PathBuf>,
    ) -> Self {
        let files =
            crate::transport::web::CertificateFiles { chain: chain.into(), key: key.into() };
        self.listen.web.certificate = Some(files);
        self
    }

    /// Lets the pages of an origin, such as `"https://game.example"`, connect. `"*"` lets any page
    /// connect. Native clients, and pages that come from a player's own machine, always may.
    #[cfg(feature = "__web")]
    pub fn with_origin(mut self, origin: impl Into<String>) -> Self {
        self.listen.web.origins.push(origin.into());
        self
    }

    /// Listens on this transport too.
    pub fn with_transport(mut self, transport: impl Transport) -> Self {
        self.transports.push(Box::new(transport));
        self
    }

    /// Makes the server secure: only a client with a [`ConnectToken`] of this key gets in, on any listener.
    /// The key is the server's [identity](Self::with_identity) too.
    #[cfg(feature = "tokens")]
    pub fn with_private_key(mut self, key: PrivateKey) -> Self {
        self.listen.keys.token_key = Some(key);
        self
    }

    /// Lets clients recognise this server by the key's [`server_key`](PrivateKey::server_key). They
    /// need no token. Without an identity, a server has another key each time that it starts.
    #[cfg(feature = "tokens")]
    pub fn with_identity(mut self, key: PrivateKey) -> Self {
        self.listen.keys.identity = Some(key);
        self
    }

    /// Adds an address by which tokens name this server. It is needed if that is not the address
    /// that the server listens on, as behind NAT or when it listens on all interfaces.
    #[cfg(feature = "tokens")]
    pub fn with_public_address(mut self, address: std::net::SocketAddr) -> Self {
        self.listen.keys.public_addresses.push(address);
        self
    }

    /// Lets players [move](crate::NetSyncCommandsExt::move_to_server) between this server and the others
    /// that have the same key. It takes only the moves whose [`Destination`](crate::Destination) has its `name`.
    #[cfg(feature = "tokens")]
    pub fn with_fleet(mut self, key: PrivateKey, name: impl Into<String>) -> Self {
        self.fleet = Some(Fleet { name: name.into(), key: Box::new(key) });
        self
    }

    /// Asks the home router to forward a port to this server's first UDP socket for IPv4, for as long as
    /// the server runs. [`PortMapping`](crate::PortMapping) tells how that went.
    #[cfg(feature = "port_mapping")]
    pub fn with_port_mapping(mut self) -> Self {
        self.maps_port = true;
        self
    }

    /// On a host: sets the sign-in of its own player, which
    /// [`ClientJoined::sign_in`](crate::ClientJoined::sign_in) returns.
    pub fn with_sign_in<T: Serialize + DeserializeOwned>(mut self, data: T) -> Self {
        self.sign_in = Some(TypedValue::new(&data, "sign-in"));
        self
    }

    /// How many clients may join, a host's own player and those who are away included. The default
    /// is 64. The next client gets [`ServerFull`](crate::DisconnectReason::ServerFull).
    pub fn with_max_clients(mut self, max_clients: usize) -> Self {
        self.max_clients = max_clients;
        self
    }
}

impl<A: Into<Address>> From<A> for ServerConfig {
    fn from(address: A) -> Self {
        Self::new(address)
    }
}

/// How to join a server. A port, a `"host:port"` or a URL converts to this.
pub struct ClientConfig {
    pub(crate) dialler: Dialler,
    pub(crate) hold_snapshot: bool,
    pub(crate) simulated_link: Option<SharedLink>,
    /// The sign-in, or the reason why it could not be encoded.
    pub(crate) sign_in: Option<Result<TypedValue, String>>,
    pub(crate) resume: Option<ResumeSecret>,
    pub(crate) reconnect: bool,
    /// Says how to reach a server to which the player is moved.
    pub(crate) route: Option<Arc<dyn Fn(&str) -> Option<ClientConfig> + Send + Sync>>,
}

impl ClientConfig {
    fn dialling(dialler: Dialler) -> Self {
        Self {
            dialler,
            hold_snapshot: false,
            simulated_link: None,
            sign_in: None,
            resume: None,
            reconnect: false,
            route: None,
        }
    }

    /// Connects to `address`: over UDP, or by the transport that its URL names.
    pub fn new(address: impl Into<Address>) -> Self {
        Self::dialling(Dialler::to_address(address.into()))
    }

    /// Connects over UDP to the secure server that the token names.
    #[cfg(feature = "tokens")]
    pub fn from_token(token: ConnectToken) -> Self {
        Self::from_tokens([token])
    }

    /// As [`from_token`](Self::from_token). A token opens one connection, so each attempt to
    /// [reconnect](Self::with_reconnect) takes the next. The iterator is asked only then, and so
    /// can hand over a token that was fetched since. If it has none yet, it is asked again twice a
    /// second until the grace period is over.
    #[cfg(feature = "tokens")]
    pub fn from_tokens(
        tokens: impl IntoIterator<Item = ConnectToken, IntoIter: Send + Sync + 'static>,
    ) -> Self {
        Self::dialling(Dialler::to_token()).with_tokens(tokens)
    }

    /// Gives a secure server this token, at whatever address or URL this config connects to.
    #[cfg(feature = "tokens")]
    pub fn with_token(self, token: ConnectToken) -> Self {
        self.with_tokens([token])
    }

    /// As [`with_token`](Self::with_token), with a token for each attempt as in
    /// [`from_tokens`](Self::from_tokens).
    #[cfg(feature = "tokens")]
    pub fn with_tokens(
        mut self,
        tokens: impl IntoIterator<Item = ConnectToken, IntoIter: Send + Sync + 'static>,
    ) -> Self {
        self.dialler.tokens = Some(Box::new(tokens.into_iter()));
        self
    }

    /// Connects over a transport of your own, once.
    pub fn from_transport(transport: impl Transport) -> Self {
        let mut transport = Some(transport);
        Self::dialling(Dialler::custom(move || transport.take()))
    }

    /// Connects over a transport of your own, and makes another for each attempt to
    /// [reconnect](Self::with_reconnect).
    pub fn from_transports<T: Transport>(
        mut make: impl FnMut() -> T + Send + Sync + 'static,
    ) -> Self {
        Self::dialling(Dialler::custom(move || Some(make())))
    }

    /// Connects only if the server proves that it has this key, and otherwise ends with
    /// [`WrongServerKey`](crate::DisconnectReason::WrongServerKey) before it has sent anything of the
    /// game's. A token holds its server's key already. Only UDP can check one, so with any other
    /// transport the attempt fails.
    #[cfg(feature = "tokens")]
    pub fn with_server_key(mut self, key: ServerKey) -> Self {
        self.dialler.trust = Trust::Pinned(key);
        self
    }

    /// Gives the server's [admission system](crate::NetSyncAppExt::add_admission) and
    /// [`ClientJoined`](crate::ClientJoined) this data: a name, a password, a ticket.
    pub fn with_sign_in<T: Serialize + DeserializeOwned>(mut self, data: T) -> Self {
        self.sign_in = Some(TypedValue::new(&data, "sign-in"));
        self
    }

    /// When the connection drops, keeps the world and connects again, for as long as the server's
    /// grace period allows. See [`Resumed`](crate::Resumed).
    pub fn with_reconnect(mut self) -> Self {
        self.reconnect = true;
        self
    }

    /// Joins as the player who had this secret, for example after a crash.
    pub fn with_resume(mut self, secret: ResumeSecret) -> Self {
        self.resume = Some(secret);
        self
    }

    /// Joins, but receives only resources until
    /// [`release_snapshot`](crate::NetSyncCommandsExt::release_snapshot), so that a level can load.
    pub fn with_held_snapshot(mut self) -> Self {
        self.hold_snapshot = true;
        self
    }

    /// Adds the delay, loss and other faults of `link` to those of the real connection, so that you
    /// can try a game on a bad network.
    /// [`set_simulated_link`](crate::NetSyncCommandsExt::set_simulated_link) changes it later.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use netsync::{prelude::*, transport::Link};
    /// let bad = Link::ideal().with_delay(Duration::from_millis(75)).with_loss(0.05);
    /// let config = ClientConfig::new("localhost:5000").with_simulated_link(bad);
    /// ```
    pub fn with_simulated_link(mut self, link: Link) -> Self {
        self.simulated_link = Some(SharedLink::new(link.into()));
        self
    }

    /// Decides how to reach the server to which the player is [moved](crate::NetSyncCommandsExt::move_to_server),
    /// given its address. `None` declines the move. This is for a transport of your own, or for tokens with
    /// which to reconnect there.
    ///
    /// The player keeps its other options, and its sign-in unless the new config has one.
    pub fn with_moves(
        mut self,
        route: impl Fn(&str) -> Option<ClientConfig> + Send + Sync + 'static,
    ) -> Self {
        self.route = Some(Arc::new(route));
        self
    }

    /// The config for a move to this address.
    pub(crate) fn for_move(&self, address: &str) -> Option<Self> {
        let next = match &self.route {
            Some(route) => route(address)?,
            // A server on UDP must not be able to have a player send HTTP requests into its own network.
            None if Address::from(address).0.as_url().is_some() && !self.dialler.is_to_url() => {
                return None;
            }
            None => Self::new(address),
        };
        Some(Self {
            dialler: next.dialler,
            hold_snapshot: self.hold_snapshot || next.hold_snapshot,
            simulated_link: next.simulated_link.or(self.simulated_link.clone()),
            sign_in: next.sign_in.or(self.sign_in.clone()),
            resume: None,
            reconnect: self.reconnect || next.reconnect,
            route: next.route.or(self.route.clone()),
        })
    }
}

impl<A: Into<Address>> From<A> for ClientConfig {
    fn from(address: A) -> Self {
        Self::new(address)
    }
}
