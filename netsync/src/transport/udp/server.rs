//! A listening socket.

use std::{
    io::ErrorKind,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket},
    time::Duration,
};

use super::{
    Address,
    address::AddressForm,
    bind, drain, resolve,
    shards::{Security, Shards},
    socket_error,
};
use crate::{
    base::{
        ids::{AccountId, PeerId},
        reason::DisconnectReason,
    },
    transport::{Transport, TransportEvent},
};

pub(crate) struct UdpServer {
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
            && security.is_some_and(|of| of.public_addresses.is_empty())
        {
            let detail = format!("no token can name {address}; call `with_public_address`");
            return Err(DisconnectReason::Transport { detail });
        }
        let any_port = address.port() == 0;
        if let Some(first) = servers.first() {
            address.set_port(first.address.port());
        }
        match bind(address).and_then(|socket| Ok((socket.local_addr()?, socket))) {
            Ok((address, socket)) => {
                let mut security = security.cloned();
                security.iter_mut().for_each(|security| security.public_addresses.push(address));
                servers.push(UdpServer {
                    address,
                    socket,
                    shards: Shards::new(security),
                    datagrams_per_poll,
                });
            }
            Err(error)
                if servers.is_empty() || error.kind() == ErrorKind::AddrInUse && !any_port =>
            {
                return Err(socket_error(address, &error));
            }
            // Many machines have no IPv6.
            Err(error) => log::debug!("not listening on {address}: {error}"),
        }
    }
    Ok(servers)
}

fn sender(socket: &UdpSocket) -> impl FnMut(SocketAddr, &[u8]) {
    |address, datagram| _ = socket.send_to(datagram, address)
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
