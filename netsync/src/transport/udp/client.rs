//! A connecting socket.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket},
    thread,
    thread::JoinHandle,
    time::Duration,
};

use renetcode::{ClientAuthentication, NetcodeClient};

use super::{
    Address, ConnectToken, PrivateKey,
    address::AddressForm,
    bind, drain,
    gate::{Gate, Opened},
    resolve, secure, socket_error,
};
use crate::{
    base::{
        ids::{AccountId, PeerId},
        reason::DisconnectReason,
    },
    transport::{Transport, TransportEvent},
};

const SERVER: PeerId = PeerId(0);
const DATAGRAMS_PER_POLL: usize = 16_384;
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
    gate: Gate,
    is_dropped: bool,
    /// What the server says if it doesn't take the token, and whether it has.
    refusal: Vec<u8>,
    is_refused: bool,
}

fn failure(error: impl ToString) -> DisconnectReason {
    DisconnectReason::Transport { detail: error.to_string() }
}

impl UdpClient {
    pub(crate) fn new(address: &Address) -> Result<Self, DisconnectReason> {
        let (untried, lookup) = match address.0.clone() {
            AddressForm::Port(port) => (vec![(Ipv4Addr::LOCALHOST, port).into()], None),
            AddressForm::Text(text) => match text.parse() {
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

    pub(crate) fn with_token(token: ConnectToken) -> Result<Self, DisconnectReason> {
        let attempts = vec![Attempt::with_token(token)?];
        Ok(Self {
            lookup: None,
            untried: Vec::new(),
            until_next: Duration::ZERO,
            attempts,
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
            // Before it connects, renetcode gives up only when the token expires.
            if attempt.is_refused || attempt.netcode.is_disconnected() {
                return Err(DisconnectReason::TokenRefused);
            }
        }
        Ok(None)
    }

    fn stop_trying(&mut self) {
        self.untried.clear();
        self.attempts.clear();
    }
}

/// The loopback address and the unspecified one of the server's family.
fn local_ips(server: SocketAddr) -> (IpAddr, IpAddr) {
    match server {
        SocketAddr::V4(_) => (Ipv4Addr::LOCALHOST.into(), Ipv4Addr::UNSPECIFIED.into()),
        SocketAddr::V6(_) => (Ipv6Addr::LOCALHOST.into(), Ipv6Addr::UNSPECIFIED.into()),
    }
}

impl Attempt {
    fn new(mut server: SocketAddr) -> Result<Self, DisconnectReason> {
        // People dial the address that a server bound; its replies would come from another.
        if server.ip().is_unspecified() {
            server.set_ip(local_ips(server).0);
        }
        let token =
            ConnectToken::issue(&PrivateKey::PUBLIC, AccountId(0), server, secure::FOR_GOOD);
        Self::with_token(token.map_err(failure)?)
    }

    fn with_token(token: ConnectToken) -> Result<Self, DisconnectReason> {
        let (refusal, now) = (
            secure::refusal(token.seal()),
            Duration::from_secs(token.0.create_timestamp.min(u32::MAX.into())),
        );
        let gate = Gate::new(&token.0.server_to_client_key);
        let netcode =
            NetcodeClient::new(now, ClientAuthentication::Secure { connect_token: *token.0 })
                .map_err(failure)?;
        let (server, (loopback, any)) = (netcode.server_addr(), local_ips(netcode.server_addr()));
        let local = SocketAddr::new(if server.ip().is_loopback() { loopback } else { any }, 0);
        let socket = bind(local).map_err(|error| socket_error(local, &error))?;
        Ok(Self { socket, netcode, gate, is_dropped: false, refusal, is_refused: false })
    }

    fn poll(&mut self, elapsed: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        let Self { socket, netcode, gate, is_dropped, refusal, is_refused } = self;
        let (server, mut buffer) = (netcode.server_addr(), [0; _]);
        drain(socket, DATAGRAMS_PER_POLL, |from, datagram| {
            if (from.ip(), from.port()) != (server.ip(), server.port()) {
                return;
            }
            *is_refused |= datagram == refusal;
            match (gate.open(datagram, &mut buffer), netcode.is_connected()) {
                (Some(Opened::Payload(packet)), true) => {
                    report(TransportEvent::Packet(SERVER, packet))
                }
                (Some(Opened::Disconnect), true) => *is_dropped = true,
                (Some(Opened::Challenge(_) | Opened::KeepAlive), false) => {
                    _ = netcode.process_packet(datagram)
                }
                _ => {}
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
            if attempt.is_dropped {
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
        if let Some(Attempt { socket, netcode, .. }) = &mut self.connected
            && let Ok((address, datagram)) = netcode.generate_payload_packet(packet)
        {
            let _ = socket.send_to(datagram, address);
        }
    }

    fn close(&mut self, _: PeerId) {
        if let Some(Attempt { socket, mut netcode, .. }) = self.connected.take()
            && let Ok((address, datagram)) = netcode.disconnect()
        {
            let _ = socket.send_to(datagram, address);
        }
    }
}
