//! A socket that never blocks, and that reads and writes several datagrams with one system call.

use std::{
    io::{self, ErrorKind, IoSliceMut},
    net::{IpAddr, Ipv4Addr, SocketAddr},
};

use mio::{Interest, Registry, Token, net::UdpSocket};
use quinn_udp::{RecvMeta, Transmit, UdpSocketState};
use socket2::{Domain, Type};

use super::{LOG_TARGET, format::MAX_DATAGRAM};

/// The bytes that a socket's buffers are asked to hold. The system may grant less.
const SOCKET_BUFFER: usize = 4 << 20;
/// The system may join the datagrams of one sender into a block of up to this many bytes.
const BLOCK: usize = 1 << 16;
const BLOCKS_PER_READ: usize = 16;

/// The two ends of the way to a peer.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Route {
    pub(super) peer: SocketAddr,
    /// The address of this machine that the peer sends to, from which the answer has to come.
    pub(super) local: Option<IpAddr>,
}

impl Route {
    /// The system refuses to send by any other route, which quinn-udp takes as a sign that it can't
    /// send batches.
    fn can_be_answered(self) -> bool {
        let is_for_many = |local: IpAddr| local.is_multicast() || local == Ipv4Addr::BROADCAST;
        self.peer.port() != 0 && !self.local.is_some_and(is_for_many)
    }
}

/// Room for the datagrams of one read.
pub(super) struct ReadBuffer {
    blocks: Vec<u8>,
    metas: [RecvMeta; BLOCKS_PER_READ],
    filled: usize,
}

impl ReadBuffer {
    pub(super) fn new() -> Self {
        let blocks = vec![0; BLOCK * BLOCKS_PER_READ];
        Self { blocks, metas: Default::default(), filled: 0 }
    }

    /// The datagrams of the last read, without those that can't be netsync's.
    pub(super) fn datagrams(&self) -> impl Iterator<Item = (Route, &[u8])> {
        let blocks = self.blocks.chunks(BLOCK).zip(&self.metas[..self.filled]);
        let datagrams = blocks.flat_map(|(block, meta)| {
            let route = Route { peer: meta.addr, local: meta.dst_ip };
            block[..meta.len].chunks(meta.stride.max(1)).map(move |datagram| (route, datagram))
        });
        datagrams
            .filter(|(route, datagram)| datagram.len() <= MAX_DATAGRAM && route.can_be_answered())
    }
}

pub(super) struct Socket {
    socket: UdpSocket,
    state: UdpSocketState,
    pub(super) address: SocketAddr,
}

impl Socket {
    pub(super) fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = socket2::Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
        if address.is_ipv6() {
            // Each family has a socket of its own, on every system alike.
            socket.set_only_v6(true)?;
        }
        // What the system grants is checked later.
        let _ = socket.set_recv_buffer_size(SOCKET_BUFFER);
        let _ = socket.set_send_buffer_size(SOCKET_BUFFER);
        socket.bind(&address.into())?;
        let state = UdpSocketState::new((&socket).into())?;
        let socket = UdpSocket::from_std(socket.into());
        Ok(Self { address: socket.local_addr()?, socket, state })
    }

    pub(super) fn log_small_buffer(&self) {
        if let Ok(granted) = self.state.recv_buffer_size((&self.socket).into())
            && granted < SOCKET_BUFFER
        {
            log::info!(
                target: LOG_TARGET,
                "the system buffers only {granted} of {SOCKET_BUFFER} bytes for {}, so a crowded \
                 server may lose packets; on Linux, raise net.core.rmem_max and wmem_max",
                self.address,
            );
        }
    }

    pub(super) fn register(&mut self, registry: &Registry, token: Token) -> io::Result<()> {
        registry.register(&mut self.socket, token, Interest::READABLE)
    }

    /// Reads some of the datagrams that wait, and returns whether there may be more.
    pub(super) fn read(&self, buffer: &mut ReadBuffer) -> io::Result<bool> {
        buffer.filled = 0;
        let mut blocks = buffer.blocks.chunks_mut(BLOCK);
        let mut slices: [_; BLOCKS_PER_READ] =
            std::array::from_fn(|_| IoSliceMut::new(blocks.next().unwrap_or_default()));
        let receive = || self.state.recv((&self.socket).into(), &mut slices, &mut buffer.metas);
        match self.socket.try_io(receive) {
            Ok(filled) => buffer.filled = filled,
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
            Err(error) if concerns_an_earlier_datagram(&error) => {}
            Err(error) => return Err(error),
        }
        Ok(true)
    }

    /// How many datagrams one call of [`send`](Self::send) can take.
    pub(super) fn max_batch(&self) -> usize {
        /// Together they must be shorter than 64 kB.
        const MAX_BATCH: usize = 32;
        self.state.max_gso_segments().min(MAX_BATCH)
    }

    /// Sends `contents` as datagrams of `segment_len` bytes. Errors are ignored, as a transport drops
    /// what it can't send, and the network may come back.
    pub(super) fn send(&self, route: Route, contents: &[u8], segment_len: usize) {
        let transmit = Transmit {
            destination: route.peer,
            ecn: None,
            contents,
            segment_size: Some(segment_len),
            src_ip: route.local,
        };
        let result = self.state.try_send((&self.socket).into(), &transmit);
        // Some network drivers turn out not to take batches.
        if result.is_err_and(|error| error.kind() != ErrorKind::WouldBlock)
            && contents.len() > segment_len
        {
            for datagram in contents.chunks(segment_len) {
                self.send(route, datagram, segment_len);
            }
        }
    }
}

/// Windows reports on a read that something sent earlier found no listener, or ran out of hops.
fn concerns_an_earlier_datagram(error: &io::Error) -> bool {
    const WSAENETRESET: i32 = 10052;
    error.kind() == ErrorKind::ConnectionReset || error.raw_os_error() == Some(WSAENETRESET)
}
