//! Advertises and finds servers on the local network, with DNS-SD over multicast DNS.
//!
//! An advertisement says only which game a server runs and where it is. All else comes from a query, which
//! also shows within seconds that a server has crashed.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use mdns_sd::{Error, IfKind, Receiver, ServiceDaemon, ServiceEvent, ServiceInfo};

use crate::base::{fingerprint::fingerprint, random::random};

const SERVICE: &str = "_netsync._udp.local.";
/// The TXT key for the game, whose value is a hash, so that any name fits.
const GAME: &str = "game";
/// The most addresses of one server that are tried.
const MAX_ADDRESSES: usize = 8;

fn tag_of(game: &str) -> String {
    format!("{:016x}", fingerprint([&game.to_owned()]))
}

/// The thread of mdns-sd. Dropping this withdraws its advertisement, and ends it.
struct Daemon(ServiceDaemon);

impl Daemon {
    fn start() -> Result<Self, Error> {
        let daemon = Self(ServiceDaemon::new()?);
        daemon.0.disable_interface(IfKind::IPv6)?;
        Ok(daemon)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        /// The goodbye takes about a millisecond, and an app that exits would cut it off.
        const LONGEST_GOODBYE: Duration = Duration::from_millis(20);
        if let Ok(done) = self.0.shutdown() {
            let _ = done.recv_timeout(LONGEST_GOODBYE);
        }
    }
}

pub(crate) struct Advertisement {
    _daemon: Daemon,
}

impl Advertisement {
    /// `socket` is an IPv4 address that the server has bound.
    pub(crate) fn start(game: &str, socket: SocketAddr) -> Result<Self, Error> {
        let daemon = Daemon::start()?;
        let name = format!("netsync-{}", hex::encode(random::<8>()));
        let host = format!("{name}.local.");
        let is_everywhere = socket.ip().is_unspecified();
        let addresses: &[IpAddr] = if is_everywhere { &[] } else { &[socket.ip()] };
        let text = [(GAME, tag_of(game))];
        let mut service =
            ServiceInfo::new(SERVICE, &name, &host, addresses, socket.port(), &text[..])?;
        if is_everywhere {
            service = service.enable_addr_auto();
        }
        // No other machine has that random name.
        service.set_requires_probe(false);
        daemon.0.register(service)?;
        Ok(Self { _daemon: daemon })
    }
}

/// A change in what is advertised. The text tells one server from another.
pub(crate) enum Sighting {
    Found(String, Vec<SocketAddr>),
    Withdrawn(String),
}

pub(crate) struct Browser {
    daemon: Daemon,
    tag: String,
    events: Receiver<ServiceEvent>,
}

impl Browser {
    pub(crate) fn start(game: &str) -> Result<Self, Error> {
        let daemon = Daemon::start()?;
        Ok(Self { events: daemon.0.browse(SERVICE)?, daemon, tag: tag_of(game) })
    }

    /// Has every server found anew. By itself, a search asks ever more seldom, and so could miss for an
    /// hour a server whose announcement was lost. It also ends if a long frame leaves its events unread.
    pub(crate) fn ask_again(&mut self) {
        if self.daemon.0.stop_browse(SERVICE).is_ok()
            && let Ok(events) = self.daemon.0.browse(SERVICE)
        {
            self.events = events;
        }
    }

    pub(crate) fn sightings(&self) -> impl Iterator<Item = Sighting> {
        self.events.try_iter().filter_map(|event| match event {
            ServiceEvent::ServiceResolved(service)
                if service.get_property_val_str(GAME) == Some(&self.tag) =>
            {
                let mut addresses: Vec<SocketAddr> = service
                    .get_addresses_v4()
                    .into_iter()
                    .filter(|ip| !ip.is_multicast() && !ip.is_broadcast())
                    .map(|ip| (ip, service.port).into())
                    .collect();
                addresses.sort_unstable();
                addresses.truncate(MAX_ADDRESSES);
                Some(Sighting::Found(service.fullname, addresses))
            }
            ServiceEvent::ServiceRemoved(_, name) => Some(Sighting::Withdrawn(name)),
            _ => None,
        })
    }
}
