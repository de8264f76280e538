//! A listening socket.

use std::time::Duration;

use bevy_platform::collections::HashMap;

use super::{driver::Driver, listener::Listener, mailbox::DriverHandle, socket::Socket};
use crate::{
    base::{
        ids::{AccountId, PeerId},
        reason::DisconnectReason,
    },
    transport::{
        Transport, TransportEvent,
        address::{Address, bind_all},
        inbox::{InboxLimits, News},
        listen::Listeners,
        tokens::{PrivateKey, Security},
    },
};

/// A server's transport on one socket.
struct UdpServer {
    driver: DriverHandle,
    accounts: HashMap<PeerId, AccountId>,
    /// The peers that left in the last frame. Their last messages still needed their accounts.
    gone: Vec<PeerId>,
}

/// Starts a transport for each socket that the addresses call for.
pub(in crate::transport) fn listen(
    addresses: &[Address],
    identity: &PrivateKey,
    security: Option<&Security>,
    limits: InboxLimits,
    listeners: &mut Listeners,
) -> Result<(), DisconnectReason> {
    let bind = |address| Socket::bind(address).map(|socket| (socket.address, socket));
    for (address, socket) in bind_all(addresses, bind)? {
        socket.log_small_buffer();
        let driver = Driver::new(socket, Listener::new(identity, security.cloned()), limits)?;
        let driver = DriverHandle::start(driver)?;
        let server = UdpServer { driver, accounts: HashMap::new(), gone: Vec::new() };
        listeners.transports.push(Box::new(server));
        listeners.bound.udp.push(address);
    }
    Ok(())
}

impl Transport for UdpServer {
    fn poll(&mut self, _: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        for peer in self.gone.drain(..) {
            self.accounts.remove(&peer);
        }
        report(TransportEvent::Waited(self.driver.since_last_frame()));
        for news in self.driver.take_news() {
            match news {
                News::Opened(peer, Some(account)) => {
                    self.accounts.insert(peer, account);
                }
                News::Closed(peer, _) => self.gone.push(peer),
                _ => {}
            }
            report(news.to_event());
        }
    }

    fn send(&mut self, peer: PeerId, packet: &[u8]) {
        self.driver.send(peer, packet);
    }

    fn flush(&mut self) {
        self.driver.flush();
    }

    fn close(&mut self, peer: PeerId) {
        self.gone.push(peer);
        self.driver.close(peer);
    }

    fn account(&self, peer: PeerId) -> Option<AccountId> {
        self.accounts.get(&peer).copied()
    }
}
