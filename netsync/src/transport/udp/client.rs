//! A connecting socket.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket},
    thread::{self, JoinHandle},
    time::{Duration, SystemTime},
};

use renetcode::{ClientAuthentication, ConnectToken, NetcodeClient};

use super::{Address, PROTOCOL_ID, address::Place, bind, drain, resolve, socket_error};
use crate::{
    DisconnectReason,
    transport::{PeerId, Transport, TransportEvent},
};

const SERVER: PeerId = PeerId(0);
/// How long IPv4 has to itself when a name has both families.
const HEAD_START: Duration = Duration::from_millis(500);

pub(crate) struct UdpClient {
    /// A name lookup can block for seconds, so it has a thread.
    lookup: Option<JoinHandle<Result<Vec<SocketAddr>, DisconnectReason>>>,
    /// Addresses still to try, the next one last.
    untried: Vec<SocketAddr>,
    until_next: Duration,
    attempts: Vec<Attempt>,
    connected: Option<Attempt>,
}

struct Attempt {
    socket: UdpSocket,
    netcode: NetcodeClient,
}

fn failure(error: impl ToString) -> DisconnectReason {
    DisconnectReason::Transport { detail: error.to_string() }
}

impl UdpClient {
    pub(crate) fn new(address: &Address) -> Result<Self, DisconnectReason> {
        let (untried, lookup) = match address.0.clone() {
            Place::Port(port) => (vec![(Ipv4Addr::LOCALHOST, port).into()], None),
            Place::Text(text) => match text.parse() {
                Ok(address) => (vec![address], None),
                Err(_) => {
                    let lookup = thread::Builder::new().spawn(move || resolve(&text));
                    (Vec::new(), Some(lookup.map_err(failure)?))
                }
            },
        };
        Ok(Self {
            lookup,
            untried,
            until_next: Duration::ZERO,
            attempts: Vec::new(),
            connected: None,
        })
    }

    fn connect(&mut self, elapsed: Duration) -> Result<Option<Attempt>, DisconnectReason> {
        if let Some(lookup) = self.lookup.take_if(|lookup| lookup.is_finished()) {
            self.untried = lookup.join().map_err(|_| failure("the name lookup panicked"))??;
            self.untried.reverse();
        }
        self.until_next = self.until_next.saturating_sub(elapsed);
        if let Some(address) = self.untried.pop_if(|_| self.until_next.is_zero()) {
            self.until_next = HEAD_START;
            match Attempt::new(address) {
                Ok(attempt) => self.attempts.push(attempt),
                Err(reason) if self.attempts.is_empty() && self.untried.is_empty() => {
                    return Err(reason);
                }
                Err(_) => {}
            }
        }
        for index in 0..self.attempts.len() {
            let attempt = &mut self.attempts[index];
            attempt.poll(elapsed, &mut |_| {});
            if attempt.netcode.is_connected() {
                return Ok(Some(self.attempts.swap_remove(index)));
            }
            if attempt.netcode.disconnect_reason()
                == Some(renetcode::DisconnectReason::ConnectionDenied)
            {
                return Err(DisconnectReason::ServerFull);
            }
        }
        Ok(None)
    }

    fn stop_trying(&mut self) {
        self.untried.clear();
        self.attempts.clear();
    }
}

impl Attempt {
    fn new(mut server: SocketAddr) -> Result<Self, DisconnectReason> {
        const TOKEN_LIFE_SECONDS: u64 = 3600;
        /// The endpoint keeps the timeout, the same for every transport.
        const NO_TIMEOUT: i32 = -1;
        let (loopback, any): (IpAddr, IpAddr) = match server {
            SocketAddr::V4(_) => (Ipv4Addr::LOCALHOST.into(), Ipv4Addr::UNSPECIFIED.into()),
            SocketAddr::V6(_) => (Ipv6Addr::LOCALHOST.into(), Ipv6Addr::UNSPECIFIED.into()),
        };
        // People dial the address that a server bound; its replies would come from another.
        if server.ip().is_unspecified() {
            server.set_ip(loopback);
        }
        let local = SocketAddr::new(if server.ip().is_loopback() { loopback } else { any }, 0);
        let socket = bind(local).map_err(|error| socket_error(local, &error))?;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let id = u64::from_le_bytes(renetcode::generate_random_bytes());
        let key = [0; renetcode::NETCODE_KEY_BYTES];
        let connect_token = ConnectToken::generate(
            now,
            PROTOCOL_ID,
            TOKEN_LIFE_SECONDS,
            id,
            NO_TIMEOUT,
            vec![server],
            None,
            &key,
        )
        .map_err(failure)?;
        let netcode = NetcodeClient::new(now, ClientAuthentication::Secure { connect_token });
        Ok(Self { socket, netcode: netcode.map_err(failure)? })
    }

    fn poll(&mut self, elapsed: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        let Self { socket, netcode } = self;
        let server = netcode.server_addr();
        drain(socket, |from, datagram| {
            if (from.ip(), from.port()) == (server.ip(), server.port())
                && let Some(packet) = netcode.process_packet(datagram)
            {
                report(TransportEvent::Packet(SERVER, packet));
            }
        });
        if let Some((datagram, address)) = netcode.update(elapsed) {
            let _ = socket.send_to(datagram, address);
        }
    }
}

impl Transport for UdpClient {
    fn poll(&mut self, elapsed: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        if let Some(attempt) = &mut self.connected {
            attempt.poll(elapsed, report);
            if attempt.netcode.is_disconnected() {
                self.connected = None;
                report(TransportEvent::Closed(SERVER, DisconnectReason::ConnectionLost));
            }
            return;
        }
        match self.connect(elapsed) {
            Ok(None) => return,
            Ok(Some(attempt)) => {
                self.connected = Some(attempt);
                report(TransportEvent::Opened(SERVER));
            }
            Err(reason) => report(TransportEvent::Failed(reason)),
        }
        self.stop_trying();
    }

    fn send(&mut self, _: PeerId, packet: &[u8]) {
        if let Some(Attempt { socket, netcode }) = &mut self.connected
            && let Ok((address, datagram)) = netcode.generate_payload_packet(packet)
        {
            let _ = socket.send_to(datagram, address);
        }
    }

    fn close(&mut self, _: PeerId) {
        if let Some(Attempt { socket, mut netcode }) = self.connected.take()
            && let Ok((address, datagram)) = netcode.disconnect()
        {
            let _ = socket.send_to(datagram, address);
        }
    }
}
