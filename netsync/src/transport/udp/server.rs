//! A listening socket.

use std::{
    io::ErrorKind,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use bevy_platform::collections::HashMap;

use super::{
    LOG_TARGET,
    address::{Address, AddressForm, resolve},
    driver::Driver,
    failure,
    keys::PrivateKey,
    listener::Listener,
    mailbox::{DriverHandle, InboxLimits, News},
    security::Security,
    socket::{Socket, bind_error},
};
use crate::{
    base::{
        ids::{AccountId, PeerId},
        reason::DisconnectReason,
    },
    transport::{Transport, TransportEvent},
};

/// What a game has said about all of its server's UDP sockets.
#[derive(Default)]
pub(crate) struct UdpOptions {
    pub(crate) addresses: Vec<Address>,
    /// The key of a secure server, which is its identity too.
    pub(crate) token_key: Option<PrivateKey>,
    pub(crate) identity: Option<PrivateKey>,
    pub(crate) public_addresses: Vec<SocketAddr>,
}

/// A server's transport on one socket.
pub(crate) struct UdpServer {
    /// The address that the socket is bound to.
    pub(crate) address: SocketAddr,
    driver: DriverHandle,
    accounts: HashMap<PeerId, AccountId>,
    /// The peers that left in the last frame. Their last messages still needed their accounts.
    gone: Vec<PeerId>,
}

/// Starts a transport for each socket that the options call for.
pub(crate) fn listen(
    options: UdpOptions,
    datagrams_per_frame: usize,
) -> Result<Vec<UdpServer>, DisconnectReason> {
    /// One client may fill at most this part of the room for datagrams.
    const SHARES: usize = 8;

    let UdpOptions { addresses, token_key, identity, public_addresses } = options;
    if let (Some(token_key), Some(identity)) = (&token_key, &identity)
        && token_key.server_key() != identity.server_key()
    {
        return Err(failure("a server with a private key has that as its identity, and no other"));
    }
    let identity = identity.or(token_key.clone()).unwrap_or_else(PrivateKey::generate);
    let security = token_key.map(|key| Security::new(key, public_addresses));
    let limits =
        InboxLimits { all: datagrams_per_frame, per_peer: datagrams_per_frame.div_ceil(SHARES) };
    let mut servers = Vec::new();
    for address in &addresses {
        for socket in bind_all(address)? {
            servers.push(UdpServer::start(socket, &identity, security.clone(), limits)?);
        }
    }
    Ok(servers)
}

/// Binds a socket for each family that `address` covers, all on one port.
fn bind_all(address: &Address) -> Result<Vec<Socket>, DisconnectReason> {
    let addresses = match &address.0 {
        &AddressForm::Port(port) => {
            vec![(Ipv4Addr::UNSPECIFIED, port).into(), (Ipv6Addr::UNSPECIFIED, port).into()]
        }
        AddressForm::Text(text) => resolve(text)?,
    };
    let mut sockets: Vec<Socket> = Vec::new();
    for mut address in addresses {
        let any_port = address.port() == 0;
        if let Some(first) = sockets.first() {
            address.set_port(first.address.port());
        }
        match Socket::bind(address) {
            Ok(socket) => sockets.push(socket),
            Err(error)
                if sockets.is_empty() || (error.kind() == ErrorKind::AddrInUse && !any_port) =>
            {
                return Err(bind_error(address, &error));
            }
            // Many machines have no IPv6.
            Err(error) => log::debug!(target: LOG_TARGET, "not listening on {address}: {error}"),
        }
    }
    Ok(sockets)
}

impl UdpServer {
    fn start(
        socket: Socket,
        identity: &PrivateKey,
        mut security: Option<Security>,
        limits: InboxLimits,
    ) -> Result<Self, DisconnectReason> {
        let address = socket.address;
        if let Some(security) = &mut security {
            if address.ip().is_unspecified() && security.public_addresses.is_empty() {
                return Err(failure(format!(
                    "no token can name {address}; call `with_public_address`"
                )));
            }
            security.public_addresses.push(address);
        }
        socket.log_small_buffer();
        let driver = Driver::new(socket, Listener::new(identity, security), limits)?;
        let driver = DriverHandle::start(driver)?;
        Ok(Self { address, driver, accounts: HashMap::new(), gone: Vec::new() })
    }
}

impl Transport for UdpServer {
    fn poll(&mut self, _: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        for peer in self.gone.drain(..) {
            self.accounts.remove(&peer);
        }
        report(TransportEvent::Waited(self.driver.since_last_frame()));
        for news in self.driver.take_news() {
            match news {
                News::Opened(peer, Some(account)) => {
                    self.accounts.insert(peer, account);
                }
                News::Closed(peer, _) => self.gone.push(peer),
                _ => {}
            }
            report(news.to_event());
        }
    }

    fn send(&mut self, peer: PeerId, packet: &[u8]) {
        self.driver.send(peer, packet);
    }

    fn flush(&mut self) {
        self.driver.flush();
    }

    fn close(&mut self, peer: PeerId) {
        self.gone.push(peer);
        self.driver.close(peer);
    }

    fn account(&self, peer: PeerId) -> Option<AccountId> {
        self.accounts.get(&peer).copied()
    }
}
