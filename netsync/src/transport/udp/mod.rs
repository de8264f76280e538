//! UDP with netcode's handshake and encryption. The socket loop is netsync's own, so that every
//! datagram is checked before renetcode sees it.

mod address;
mod client;
mod gate;
mod request;
mod secure;
mod security;
mod server;
mod shards;

use std::{
    io,
    io::ErrorKind,
    net::{SocketAddr, ToSocketAddrs, UdpSocket},
};

use socket2::{Domain, Socket, Type};

pub use self::{
    address::{Address, ListeningOn},
    secure::{ConnectToken, PrivateKey, TokenError},
};
pub(crate) use self::{client::UdpClient, security::Security, server::listen};
use crate::base::reason::DisconnectReason;

/// netcode's id of the game. It never changes, because netcode answers a wrong one with silence.
/// The hello compares versions instead.
const PROTOCOL_ID: u64 = u64::from_le_bytes(*b"netsync\0");
/// The version of the netcode standard, which every datagram is authenticated with.
const VERSION: &[u8; 13] = b"NETCODE 1.02\0";
/// The bytes that a socket's buffers are asked to hold, since Linux's default holds only a few
/// hundred datagrams. The system may grant less.
const SOCKET_BUFFER: usize = 4 << 20;
/// The bytes of the tag that authenticates an encrypted datagram or token.
const TAG_LEN: usize = 16;

/// Opens a socket that never blocks.
fn bind(address: SocketAddr) -> io::Result<UdpSocket> {
    let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
    if address.is_ipv6() {
        // Each family has a socket of its own, on every system alike.
        socket.set_only_v6(true)?;
    }
    let _ = socket.set_recv_buffer_size(SOCKET_BUFFER);
    let _ = socket.set_send_buffer_size(SOCKET_BUFFER);
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    Ok(socket.into())
}

/// Ignores errors, as a transport drops a packet that it can't send.
fn send_to(socket: &UdpSocket, address: SocketAddr, datagram: &[u8]) {
    let _ = socket.send_to(datagram, address);
}

/// Calls `handle` with each waiting datagram, up to `limit`, so that a flood can't keep a frame
/// from ending.
fn drain(socket: &UdpSocket, limit: usize, mut handle: impl FnMut(SocketAddr, &mut [u8])) {
    let mut buffer = [0; renetcode::NETCODE_MAX_PACKET_BYTES];
    for _ in 0..limit {
        match socket.recv_from(&mut buffer) {
            Ok((len, from)) => handle(from, &mut buffer[..len]),
            Err(error) if error.kind() == ErrorKind::WouldBlock => break,
            // An error concerns one earlier datagram, such as one that found no listener.
            Err(_) => {}
        }
    }
}

/// The first address of each family that `text` names, IPv4 first. This may block.
fn resolve(text: &str) -> Result<Vec<SocketAddr>, DisconnectReason> {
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

fn socket_error(address: SocketAddr, error: &io::Error) -> DisconnectReason {
    match error.kind() {
        ErrorKind::AddrInUse => DisconnectReason::AddressInUse { address: address.to_string() },
        _ => DisconnectReason::Transport { detail: format!("can't use {address}: {error}") },
    }
}
