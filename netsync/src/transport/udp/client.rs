//! A connecting socket.

use std::{
    net::{Ipv4Addr, SocketAddr},
    thread::{self, JoinHandle},
    time::Duration,
};

use super::{caller::Caller, driver::Driver, mailbox::DriverHandle, socket::Socket};
use crate::{
    base::{ids::PeerId, reason::DisconnectReason},
    transport::{
        Transport, TransportEvent,
        address::{Address, AddressForm, bind_error, local_address, reachable, resolve},
        failure,
        inbox::{InboxLimits, News},
        tokens::Trust,
    },
};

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
    pub(crate) fn new(
        address: &Address,
        trust: Trust,
        ticket: Vec<u8>,
    ) -> Result<Self, DisconnectReason> {
        let mut client = Self { trust, ticket, ..Self::default() };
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

    fn attempt(&self, server: SocketAddr) -> Result<DriverHandle, DisconnectReason> {
        let server = reachable(server);
        let local = local_address(server);
        let socket = Socket::bind(local).map_err(|error| bind_error(local, &error))?;
        let caller = Caller::new(server, self.trust.clone(), self.ticket.clone())?;
        DriverHandle::start(Driver::new(socket, caller, InboxLimits::OF_CLIENT)?)
    }

    fn stop_trying(&mut self) {
        self.untried.clear();
        self.attempts.clear();
    }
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
