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
    request::refusal,
    resolve, secure, send_to, socket_error,
};
use crate::{
    base::{
        ids::{AccountId, PeerId},
        reason::DisconnectReason,
    },
    transport::{Transport, TransportEvent},
};

const SERVER: PeerId = PeerId(0);
/// The most datagrams that a socket is read for in one frame.
const DATAGRAMS_PER_POLL: usize = 16_384;
/// How long IPv4 has to itself when a name has both families.
const HEAD_START: Duration = Duration::from_millis(500);

/// A client's transport. It tries each of the server's addresses, and keeps the first that connects.
#[derive(Default)]
pub(crate) struct UdpClient {
    /// A name lookup can block for seconds, so it has a thread.
    lookup: Option<JoinHandle<Result<Vec<SocketAddr>, DisconnectReason>>>,
    /// Addresses still to try, the next one last.
    untried: Vec<SocketAddr>,
    until_next_attempt: Duration,
    /// The handshakes that are under way.
    attempts: Vec<Attempt>,
    connected: Option<Attempt>,
}

/// A connection to one of the server's addresses, from the start of its handshake.
struct Attempt {
    socket: UdpSocket,
    netcode: NetcodeClient,
    gate: Gate,
    /// Whether the server has ended the connection.
    is_dropped: bool,
    /// The datagram that the server sends if it refuses the token.
    refusal: Vec<u8>,
    is_refused: bool,
}

fn failure(error: impl ToString) -> DisconnectReason {
    DisconnectReason::Transport { detail: error.to_string() }
}

impl UdpClient {
    pub(crate) fn new(address: &Address) -> Result<Self, DisconnectReason> {
        let mut client = Self::default();
        match address.0.clone() {
            AddressForm::Port(port) => client.untried.push((Ipv4Addr::LOCALHOST, port).into()),
            AddressForm::Text(text) => match text.parse() {
                Ok(address) => client.untried.push(address),
                Err(_) => {
                    let lookup = thread::Builder::new().spawn(move || resolve(&text));
                    client.lookup = Some(lookup.map_err(failure)?);
                }
            },
        }
        Ok(client)
    }

    pub(crate) fn with_token(token: ConnectToken) -> Result<Self, DisconnectReason> {
        Ok(Self { attempts: vec![Attempt::with_token(token)?], ..Self::default() })
    }

    /// Advances the lookup and the handshakes, and returns an attempt once it has connected.
    fn connect(&mut self, elapsed: Duration) -> Result<Option<Attempt>, DisconnectReason> {
        if let Some(lookup) = self.lookup.take_if(|lookup| lookup.is_finished()) {
            self.untried = lookup.join().map_err(|_| failure("the name lookup panicked"))??;
            self.untried.reverse();
        }
        self.until_next_attempt = self.until_next_attempt.saturating_sub(elapsed);
        if self.until_next_attempt.is_zero() {
            self.start_next_attempt()?;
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

    /// Fails only if the address can't be used and there is no other to hope for.
    fn start_next_attempt(&mut self) -> Result<(), DisconnectReason> {
        let Some(address) = self.untried.pop() else { return Ok(()) };
        self.until_next_attempt = HEAD_START;
        match Attempt::new(address) {
            Ok(attempt) => self.attempts.push(attempt),
            Err(reason) if self.attempts.is_empty() && self.untried.is_empty() => {
                return Err(reason);
            }
            Err(_) => {}
        }
        Ok(())
    }

    fn stop_trying(&mut self) {
        self.untried.clear();
        self.attempts.clear();
    }
}

/// The loopback address of the server's family.
fn loopback_ip(server: SocketAddr) -> IpAddr {
    match server {
        SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
        SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
    }
}

/// The address to bind in order to reach `server`. The system chooses the port.
fn local_address(server: SocketAddr) -> SocketAddr {
    let ip = match server {
        _ if server.ip().is_loopback() => loopback_ip(server),
        SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    SocketAddr::new(ip, 0)
}

impl Attempt {
    /// Connects to a server that has no key, with a token that the client issues itself.
    fn new(mut server: SocketAddr) -> Result<Self, DisconnectReason> {
        // People dial the `0.0.0.0` that a server bound, but its replies come from another address.
        if server.ip().is_unspecified() {
            server.set_ip(loopback_ip(server));
        }
        let token = ConnectToken::issue(&PrivateKey::PUBLIC, AccountId(0), server, secure::FOREVER);
        Self::with_token(token.map_err(failure)?)
    }

    fn with_token(token: ConnectToken) -> Result<Self, DisconnectReason> {
        let refusal = refusal(token.tag());
        let now = Duration::from_secs(token.0.create_timestamp.min(u32::MAX.into()));
        let gate = Gate::new(&token.0.server_to_client_key);
        let netcode =
            NetcodeClient::new(now, ClientAuthentication::Secure { connect_token: *token.0 })
                .map_err(failure)?;
        let local = local_address(netcode.server_addr());
        let socket = bind(local).map_err(|error| socket_error(local, &error))?;
        Ok(Self { socket, netcode, gate, is_dropped: false, refusal, is_refused: false })
    }

    fn poll(&mut self, elapsed: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        let Self { socket, netcode, gate, is_dropped, refusal, is_refused } = self;
        let server = netcode.server_addr();
        let mut buffer = [0; _];
        drain(socket, DATAGRAMS_PER_POLL, |from, datagram| {
            if from.ip() != server.ip() || from.port() != server.port() {
                return;
            }
            if datagram == refusal {
                *is_refused = true;
            }
            let is_connected = netcode.is_connected();
            match gate.open(datagram, &mut buffer) {
                Some(Opened::Payload(packet)) if is_connected => {
                    report(TransportEvent::Packet(SERVER, packet));
                }
                Some(Opened::Disconnect) if is_connected => *is_dropped = true,
                Some(Opened::Challenge(_) | Opened::KeepAlive) if !is_connected => {
                    netcode.process_packet(datagram);
                }
                _ => {}
            }
        });
        if let Some((datagram, address)) = netcode.update(elapsed) {
            send_to(socket, address, datagram);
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
            send_to(socket, address, datagram);
        }
    }

    fn close(&mut self, _: PeerId) {
        if let Some(Attempt { socket, mut netcode, .. }) = self.connected.take()
            && let Ok((address, datagram)) = netcode.disconnect()
        {
            send_to(&socket, address, datagram);
        }
    }
}
