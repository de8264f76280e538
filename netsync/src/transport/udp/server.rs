//! A listening socket.

use std::{
    io,
    io::ErrorKind,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket},
    time::Duration,
};

use super::{
    Address, address::AddressForm, bind, drain, resolve, security::Security, send_to,
    shards::Shards, socket_error,
};
use crate::{
    base::{
        ids::{AccountId, PeerId},
        reason::DisconnectReason,
    },
    transport::{Transport, TransportEvent},
};

/// A server's transport on one socket.
pub(crate) struct UdpServer {
    /// The address that the socket is bound to.
    pub(crate) address: SocketAddr,
    socket: UdpSocket,
    shards: Shards,
    datagrams_per_poll: usize,
}

/// Binds a socket for each family that `address` covers, all on one port.
pub(crate) fn listen(
    address: &Address,
    security: Option<&Security>,
    datagrams_per_poll: usize,
) -> Result<Vec<UdpServer>, DisconnectReason> {
    let addresses = match &address.0 {
        &AddressForm::Port(port) => {
            vec![(Ipv4Addr::UNSPECIFIED, port).into(), (Ipv6Addr::UNSPECIFIED, port).into()]
        }
        AddressForm::Text(text) => resolve(text)?,
    };
    let mut servers: Vec<UdpServer> = Vec::new();
    for mut address in addresses {
        if address.ip().is_unspecified()
            && security.is_some_and(|security| security.public_addresses.is_empty())
        {
            let detail = format!("no token can name {address}; call `with_public_address`");
            return Err(DisconnectReason::Transport { detail });
        }
        let any_port = address.port() == 0;
        if let Some(first) = servers.first() {
            address.set_port(first.address.port());
        }
        match UdpServer::bind(address, security, datagrams_per_poll) {
            Ok(server) => servers.push(server),
            Err(error)
                if servers.is_empty() || (error.kind() == ErrorKind::AddrInUse && !any_port) =>
            {
                return Err(socket_error(address, &error));
            }
            // Many machines have no IPv6.
            Err(error) => log::debug!("not listening on {address}: {error}"),
        }
    }
    Ok(servers)
}

impl UdpServer {
    fn bind(
        address: SocketAddr,
        security: Option<&Security>,
        datagrams_per_poll: usize,
    ) -> io::Result<Self> {
        let socket = bind(address)?;
        let address = socket.local_addr()?;
        let mut security = security.cloned();
        if let Some(security) = &mut security {
            security.public_addresses.push(address);
        }
        Ok(Self { address, socket, shards: Shards::new(security), datagrams_per_poll })
    }
}

fn sender(socket: &UdpSocket) -> impl FnMut(SocketAddr, &[u8]) {
    |address, datagram| send_to(socket, address, datagram)
}

impl Transport for UdpServer {
    fn poll(&mut self, elapsed: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        let Self { socket, shards, .. } = self;
        drain(socket, self.datagrams_per_poll, |from, datagram| {
            shards.receive(from, datagram, &mut sender(socket), report)
        });
        shards.update(elapsed, &mut sender(socket));
    }

    fn send(&mut self, peer: PeerId, packet: &[u8]) {
        self.shards.send(peer, packet, &mut sender(&self.socket));
    }

    fn close(&mut self, peer: PeerId) {
        self.shards.close(peer, &mut sender(&self.socket));
    }

    fn account(&self, peer: PeerId) -> Option<AccountId> {
        self.shards.account(peer)
    }
}
