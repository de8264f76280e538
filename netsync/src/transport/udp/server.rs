//! A listening socket.

use std::{net::IpAddr, time::Duration};

use super::{
    driver::Driver,
    listener::{Listener, Terms},
    mailbox::DriverHandle,
    socket::Socket,
};
use crate::{
    base::{
        ids::{AccountId, PeerId},
        reason::DisconnectReason,
    },
    transport::{
        Transport, TransportEvent,
        address::{Address, bind_all},
        inbox::InboxLimits,
        listen::Listeners,
        roster::Roster,
    },
};

/// A server's transport on one socket.
struct UdpServer {
    driver: DriverHandle,
    roster: Roster,
}

/// Starts a transport for each socket that the addresses call for.
pub(in crate::transport) fn listen(
    addresses: &[Address],
    terms: &Terms,
    limits: InboxLimits,
    listeners: &mut Listeners,
) -> Result<(), DisconnectReason> {
    let bind = |address| Socket::bind(address).map(|socket| (socket.address, socket));
    for (address, socket) in bind_all(addresses, bind)? {
        socket.log_small_buffer();
        let driver = Driver::new(socket, Listener::new(terms), limits)?;
        let driver = DriverHandle::start(driver)?;
        let server = UdpServer { driver, roster: Roster::default() };
        listeners.transports.push(Box::new(server));
        listeners.bound.udp.push(address);
    }
    Ok(())
}

impl Transport for UdpServer {
    fn poll(&mut self, _: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        report(TransportEvent::Waited(self.driver.since_last_frame()));
        self.roster.report(self.driver.take_news(), report);
    }

    fn send(&mut self, peer: PeerId, packet: &[u8]) {
        self.driver.send(peer, packet);
    }

    fn flush(&mut self) {
        self.driver.flush();
    }

    fn close(&mut self, peer: PeerId) {
        self.roster.forget(peer);
        self.driver.close(peer);
    }

    fn account(&self, peer: PeerId) -> Option<AccountId> {
        self.roster.get(peer).account
    }

    fn address(&self, peer: PeerId) -> Option<IpAddr> {
        self.roster.get(peer).address
    }
}
