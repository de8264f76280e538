//! Has a home router forward a port, with UPnP. Its requests block, so they have a thread.

use std::{
    io,
    net::{IpAddr, SocketAddr, UdpSocket},
    sync::{Arc, Condvar, Mutex, PoisonError},
    thread,
    time::Duration,
};

use igd_next::{AddPortError, Gateway, PortMappingProtocol::UDP, RequestError, SearchOptions};

use crate::base::{lock::lock, port_mapping::PortMappingError};

/// For how many seconds a port stays open after a crash.
const LEASE: u32 = 600;
const PERMANENT: u32 = 0;
const SEARCH_TIME: Duration = Duration::from_secs(3);
/// How many public ports are tried, if other machines have taken the server's own number.
const ATTEMPTS: usize = 8;
/// For how long an app that exits waits until the port is given back.
const LONGEST_EXIT: Duration = Duration::from_secs(2);

type Outcome = Result<SocketAddr, PortMappingError>;

enum Order {
    /// Opens a port to this socket, or renews the lease.
    Open(SocketAddr),
    Close,
    Exit,
}

#[derive(Default)]
struct Mailbox {
    /// Only the latest order counts.
    order: Option<Order>,
    outcome: Option<Outcome>,
    /// Whether the router may be forwarding a port for this app.
    may_hold_port: bool,
}

type Shared = Arc<(Mutex<Mailbox>, Condvar)>;

/// The game's end of the thread. One serves all of an app's sessions, so that a port is given back
/// before the next server asks for it.
pub(crate) struct Router(Shared);

impl Router {
    pub(crate) fn start() -> io::Result<Self> {
        let shared = Shared::default();
        let mut worker = Worker { shared: shared.clone(), held: None };
        thread::Builder::new().name("netsync router".into()).spawn(move || worker.run())?;
        Ok(Self(shared))
    }

    fn order(&self, order: Order) {
        let mut mailbox = lock(&self.0.0);
        mailbox.order = Some(order);
        mailbox.outcome = None;
        self.0.1.notify_all();
    }

    pub(crate) fn open(&self, socket: SocketAddr) {
        self.order(Order::Open(socket));
    }

    pub(crate) fn close(&self) {
        self.order(Order::Close);
    }

    pub(crate) fn take_outcome(&self) -> Option<Outcome> {
        lock(&self.0.0).outcome.take()
    }
}

impl Drop for Router {
    fn drop(&mut self) {
        self.order(Order::Exit);
        let (mailbox, changed) = &*self.0;
        drop(
            changed
                .wait_timeout_while(lock(mailbox), LONGEST_EXIT, |mailbox| mailbox.may_hold_port),
        );
    }
}

/// A port that a router forwards.
struct Mapping {
    gateway: Gateway,
    local: SocketAddr,
    port: u16,
}

struct Worker {
    shared: Shared,
    held: Option<Mapping>,
}

fn refused(error: impl ToString) -> PortMappingError {
    PortMappingError::Refused { detail: error.to_string() }
}

impl Worker {
    fn run(&mut self) {
        let shared = self.shared.clone();
        let (mailbox, changed) = &*shared;
        loop {
            let waiting = changed.wait_while(lock(mailbox), |mailbox| mailbox.order.is_none());
            let order = waiting.unwrap_or_else(PoisonError::into_inner).order.take();
            let outcome = if let Some(Order::Open(socket)) = order {
                Some(self.open(socket))
            } else {
                self.give_back();
                None
            };
            let mut mailbox = lock(mailbox);
            mailbox.outcome = outcome.filter(|_| mailbox.order.is_none());
            mailbox.may_hold_port = self.held.is_some();
            changed.notify_all();
            if matches!(order, Some(Order::Exit)) {
                return;
            }
        }
    }

    fn give_back(&mut self) {
        if let Some(Mapping { gateway, port, .. }) = self.held.take()
            && let Err(error) = gateway.remove_port(UDP, port)
        {
            log::warn!(target: "netsync", "port {port} may still be open. {}", refused(error));
        }
    }

    fn open(&mut self, socket: SocketAddr) -> Outcome {
        let (gateway, public_ip) = self.find_router(socket)?;
        if !is_public(public_ip) {
            return Err(PortMappingError::NoPublicAddress { address: public_ip });
        }
        let local = address_towards(gateway.addr, socket).map_err(refused)?;
        if self.held.as_ref().is_some_and(|held| held.local != local) {
            self.give_back();
        }
        let mut mailbox = lock(&self.shared.0);
        // The app may have exited during the search, and would not have waited.
        if matches!(mailbox.order, Some(Order::Close | Order::Exit)) {
            return Err(PortMappingError::NotListening);
        }
        mailbox.may_hold_port = true;
        drop(mailbox);

        let mut port = self.held.as_ref().map_or(local.port(), |held| held.port);
        for _ in 0..ATTEMPTS {
            let add = |lease| gateway.add_port(UDP, port, local, lease, "netsync");
            let result = match add(LEASE) {
                Err(AddPortError::OnlyPermanentLeasesSupported) => add(PERMANENT),
                result => result,
            };
            match result {
                Ok(()) => {
                    self.held = Some(Mapping { gateway, local, port });
                    return Ok(SocketAddr::new(public_ip, port));
                }
                Err(AddPortError::PortInUse) => {
                    // If that was this server's port, it is no longer, and must not be given back.
                    self.held = None;
                    port = fastrand::u16(49_152..);
                }
                Err(AddPortError::RequestError(error))
                    if !matches!(error, RequestError::ErrorCode(..)) =>
                {
                    // Only the answer may have been lost.
                    self.held = Some(Mapping { gateway, local, port });
                    return Err(refused(error));
                }
                Err(error) => return Err(refused(error)),
            }
        }
        Err(refused(AddPortError::PortInUse))
    }

    /// Returns the router with its public address. One that has restarted may have to be searched for anew.
    fn find_router(&self, socket: SocketAddr) -> Result<(Gateway, IpAddr), PortMappingError> {
        if let Some(Mapping { gateway, .. }) = &self.held
            && let Ok(address) = gateway.get_external_ip()
        {
            return Ok((gateway.clone(), address));
        }
        let mut options = SearchOptions::default();
        options.bind_addr = SocketAddr::new(socket.ip(), 0);
        options.timeout = Some(SEARCH_TIME);
        let gateway = igd_next::search_gateway(options).map_err(|_| PortMappingError::NoRouter)?;
        let address = gateway.get_external_ip().map_err(refused)?;
        Ok((gateway, address))
    }
}

/// The address at which the router reaches a socket, which may be bound to all interfaces.
fn address_towards(router: SocketAddr, socket: SocketAddr) -> io::Result<SocketAddr> {
    // Connecting a UDP socket chooses its interface, and sends nothing.
    let probe = UdpSocket::bind((socket.ip(), 0))?;
    probe.connect(router)?;
    Ok(SocketAddr::new(probe.local_addr()?.ip(), socket.port()))
}

fn is_public(address: IpAddr) -> bool {
    let IpAddr::V4(ip) = address else { return false };
    // Providers that share one address among customers use 100.64.0.0/10 or 192.0.0.0/24 inside.
    let is_shared = matches!(ip.octets(), [100, 64..=127, ..] | [192, 0, 0, _]);
    !(is_shared || ip.is_private() || ip.is_link_local() || ip.is_loopback() || ip.is_unspecified())
}
