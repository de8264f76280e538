//! A connecting socket.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    thread::{self, JoinHandle},
    time::Duration,
};

use super::{
    address::{Address, AddressForm, resolve},
    caller::Caller,
    driver::Driver,
    failure,
    mailbox::{DriverHandle, InboxLimits, News},
    socket::{Socket, bind_error},
    token::ConnectToken,
    trust::Trust,
};
use crate::{
    base::{ids::PeerId, reason::DisconnectReason},
    transport::{Transport, TransportEvent},
};

/// The most datagrams that wait for a frame.
const INBOX_LIMITS: InboxLimits = InboxLimits { all: 16_384, per_peer: 16_384 };
/// How long IPv4 has to itself when a name has both families.
const HEAD_START: Duration = Duration::from_millis(500);

/// A client's transport. It tries each of the server's addresses, and keeps the first that connects.
#[derive(Default)]
pub(crate) struct UdpClient {
    trust: Trust,
    /// This is empty without a token.
    ticket: Vec<u8>,
    /// A name lookup can block for seconds, so it has a thread.
    lookup: Option<JoinHandle<Result<Vec<SocketAddr>, DisconnectReason>>>,
    /// Addresses still to try, the next one last.
    untried: Vec<SocketAddr>,
    until_next_attempt: Duration,
    /// The handshakes that are under way.
    attempts: Vec<DriverHandle>,
    connected: Option<DriverHandle>,
}

impl UdpClient {
    pub(crate) fn new(address: &Address, trust: Trust) -> Result<Self, DisconnectReason> {
        let mut client = Self { trust, ..Self::default() };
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

    pub(crate) fn with_token(token: ConnectToken, trust: Trust) -> Result<Self, DisconnectReason> {
        if matches!(trust, Trust::Pinned(key) if key != token.server_key) {
            return Err(DisconnectReason::WrongServerKey);
        }
        Ok(Self {
            trust: Trust::Token(token.server_key),
            ticket: token.ticket,
            untried: vec![token.server],
            ..Self::default()
        })
    }

    /// Advances the lookup and the handshakes. Once one has ended well, returns its first news.
    fn connect(&mut self, elapsed: Duration) -> Result<Vec<News>, DisconnectReason> {
        if let Some(lookup) = self.lookup.take_if(|lookup| lookup.is_finished()) {
            self.untried = lookup.join().map_err(|_| failure("the name lookup panicked"))??;
            self.untried.reverse();
        }
        self.until_next_attempt = self.until_next_attempt.saturating_sub(elapsed);
        if self.until_next_attempt.is_zero()
            && let Some(address) = self.untried.pop()
        {
            self.until_next_attempt = HEAD_START;
            match self.attempt(address) {
                Ok(attempt) => self.attempts.push(attempt),
                Err(reason) => self.note_failure(reason)?,
            }
        }
        for index in (0..self.attempts.len()).rev() {
            let news = self.attempts[index].take_news();
            let Some(first) = news.first() else { continue };
            let attempt = self.attempts.remove(index);
            if let News::Failed(reason) = first {
                self.note_failure(reason.clone())?;
            } else {
                self.connected = Some(attempt);
                self.stop_trying();
                return Ok(news);
            }
        }
        Ok(Vec::new())
    }

    /// Fails unless only a socket has failed, and there is another address to hope for.
    fn note_failure(&mut self, reason: DisconnectReason) -> Result<(), DisconnectReason> {
        let has_hope = !self.attempts.is_empty() || !self.untried.is_empty();
        if has_hope && matches!(reason, DisconnectReason::Transport { .. }) {
            return Ok(());
        }
        self.stop_trying();
        Err(reason)
    }

    fn attempt(&self, mut server: SocketAddr) -> Result<DriverHandle, DisconnectReason> {
        // People dial the `0.0.0.0` that a server bound, but its replies come from another address.
        if server.ip().is_unspecified() {
            server.set_ip(loopback_ip(server));
        }
        let local = local_address(server);
        let socket = Socket::bind(local).map_err(|error| bind_error(local, &error))?;
        let caller = Caller::new(server, self.trust.clone(), self.ticket.clone())?;
        DriverHandle::start(Driver::new(socket, caller, INBOX_LIMITS)?)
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

impl Transport for UdpClient {
    fn poll(&mut self, elapsed: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        let news = match &mut self.connected {
            Some(driver) => driver.take_news(),
            None => self.connect(elapsed).unwrap_or_else(|reason| vec![News::Failed(reason)]),
        };
        for news in news {
            report(news.to_event());
        }
    }

    fn send(&mut self, peer: PeerId, packet: &[u8]) {
        if let Some(driver) = &mut self.connected {
            driver.send(peer, packet);
        }
    }

    fn flush(&mut self) {
        if let Some(driver) = &mut self.connected {
            driver.flush();
        }
    }

    fn close(&mut self, peer: PeerId) {
        if let Some(mut driver) = self.connected.take() {
            driver.close(peer);
        }
    }
}
