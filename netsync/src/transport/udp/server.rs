//! A listening socket.

use std::{
    io::ErrorKind,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket},
    time::Duration,
};

use renetcode::{NetcodeServer, ServerAuthentication, ServerConfig, ServerResult};

use super::{Address, PROTOCOL_ID, address::Place, bind, drain, resolve, socket_error};
use crate::{
    DisconnectReason,
    transport::{PeerId, Transport, TransportEvent},
};

/// renetcode panics above this.
const MAX_SLOTS: usize = 1024;
/// Slots for connections that are saying hello or goodbye.
const SPARE_SLOTS: usize = 16;

pub(crate) struct UdpServer {
    pub(crate) address: SocketAddr,
    socket: UdpSocket,
    netcode: NetcodeServer,
}

/// Binds a socket for each family that `address` covers, all on one port.
pub(crate) fn listen(
    address: &Address,
    max_clients: usize,
) -> Result<Vec<UdpServer>, DisconnectReason> {
    if max_clients > MAX_SLOTS {
        let detail = format!("UDP holds at most {MAX_SLOTS} clients, not {max_clients}");
        return Err(DisconnectReason::Transport { detail });
    }
    let addresses = match &address.0 {
        &Place::Port(port) => {
            vec![(Ipv4Addr::UNSPECIFIED, port).into(), (Ipv6Addr::UNSPECIFIED, port).into()]
        }
        Place::Text(text) => resolve(text)?,
    };
    let mut servers: Vec<UdpServer> = Vec::new();
    for mut address in addresses {
        let any_port = address.port() == 0;
        if let Some(first) = servers.first() {
            address.set_port(first.address.port());
        }
        match bind(address).and_then(|socket| Ok((socket.local_addr()?, socket))) {
            Ok((address, socket)) => servers.push(UdpServer::new(address, socket, max_clients)),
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

impl UdpServer {
    fn new(address: SocketAddr, socket: UdpSocket, max_clients: usize) -> Self {
        let netcode = NetcodeServer::new(ServerConfig {
            // From zero, no client's token has expired, however wrong its clock is.
            current_time: Duration::ZERO,
            max_clients: (max_clients + SPARE_SLOTS).min(MAX_SLOTS),
            protocol_id: PROTOCOL_ID,
            public_addresses: vec![address],
            authentication: ServerAuthentication::Unsecure,
        });
        Self { address, socket, netcode }
    }
}

fn act(socket: &UdpSocket, result: ServerResult, report: &mut dyn FnMut(TransportEvent<'_>)) {
    let reply = match result {
        ServerResult::None => None,
        ServerResult::PacketToSend { addr, payload } => Some((addr, payload)),
        ServerResult::Payload { client_id, payload } => {
            report(TransportEvent::Packet(PeerId(client_id), payload));
            None
        }
        ServerResult::ClientConnected { client_id, addr, payload, .. } => {
            report(TransportEvent::Opened(PeerId(client_id)));
            Some((addr, payload))
        }
        ServerResult::ClientDisconnected { client_id, addr, payload } => {
            report(TransportEvent::Closed(PeerId(client_id), DisconnectReason::ConnectionLost));
            payload.map(|payload| (addr, payload))
        }
    };
    if let Some((address, datagram)) = reply {
        let _ = socket.send_to(datagram, address);
    }
}

impl Transport for UdpServer {
    fn poll(&mut self, elapsed: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        let Self { socket, netcode, .. } = self;
        netcode.update(elapsed);
        drain(socket, |from, datagram| act(socket, netcode.process_packet(from, datagram), report));
        for client in netcode.clients_id() {
            act(socket, netcode.update_client(client), report);
        }
    }

    fn send(&mut self, peer: PeerId, packet: &[u8]) {
        if let Ok((address, datagram)) = self.netcode.generate_payload_packet(peer.0, packet) {
            let _ = self.socket.send_to(datagram, address);
        }
    }

    fn close(&mut self, peer: PeerId) {
        act(&self.socket, self.netcode.disconnect(peer.0), &mut |_| {});
    }
}
