//! A server's web listeners.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use rustls::server::ResolvesServerCert;
use socket2::{Domain, Socket, Type};

use super::{
    certificates::FromFiles,
    door::{Door, Origins},
    driver::{Driver, Hub},
};
use crate::{
    base::{ids::PeerId, reason::DisconnectReason, settings::Settings},
    transport::{
        Transport, TransportEvent,
        address::WebAddress,
        inbox::InboxLimits,
        listen::Listeners,
        roster::Roster,
        web::{
            WebOptions,
            url::{self, CertificateHash, Scheme},
        },
    },
};

/// Returns the hashes by which clients have to know the server's certificates now, if any.
pub(super) type Hashes = Arc<dyn Fn() -> Vec<CertificateHash> + Send + Sync>;

/// What all of a server's web listeners are started with.
pub(super) struct Setup<'a> {
    pub(super) certificate: Option<Arc<dyn ResolvesServerCert>>,
    /// The port and the certificates of the first WebTransport listener.
    pub(super) offer: Option<(u16, Hashes)>,
    origins: Origins,
    settings: &'a Settings,
    listeners: &'a mut Listeners,
}

impl Setup<'_> {
    /// Adds a listener, whose work is the future that `prepare` returns.
    pub(super) fn start<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        scheme: Scheme,
        address: SocketAddr,
        hashes: Hashes,
        prepare: impl FnOnce(Hub, Arc<Door>) -> Result<F, DisconnectReason>,
    ) -> Result<(), DisconnectReason> {
        let door = Door::new(self.origins.clone(), self.settings);
        let limits = InboxLimits::of_server(self.settings.limits.datagrams_per_frame);
        let driver = Driver::start(limits, |hub| prepare(hub, door))?;
        let server =
            WebServer { driver, roster: Roster::default(), is_stream: scheme != Scheme::Https };
        self.listeners.transports.push(Box::new(server));
        let fragment = Arc::new(move || url::fragment(&hashes()));
        self.listeners.bound.web.push(WebAddress { scheme: scheme.name(), address, fragment });
        Ok(())
    }
}

pub(in crate::transport) fn listen(
    mut options: WebOptions,
    settings: &Settings,
    listeners: &mut Listeners,
) -> Result<(), DisconnectReason> {
    if !options.has_listeners() {
        return Ok(());
    }
    let certificate = options.certificate.take().map(FromFiles::load).transpose()?;
    let mut setup = Setup {
        certificate: certificate.map(|files| Arc::new(files) as _),
        offer: None,
        origins: Origins::parse(&options.origins)?,
        settings,
        listeners,
    };
    // A WebSocket tells its clients of WebTransport, so that starts first.
    #[cfg(feature = "webtransport")]
    super::webtransport::listen(&options.webtransport, &mut setup)?;
    #[cfg(feature = "websocket")]
    super::websocket::listen(&options, &mut setup)?;
    setup.listeners.bound.web.sort_by_key(|web| web.scheme == Scheme::Https.name());
    Ok(())
}

/// Returns a socket that never blocks, with the address that it has bound.
pub(super) fn bind(address: SocketAddr, kind: Type) -> io::Result<(SocketAddr, Socket)> {
    let socket = Socket::new(Domain::for_address(address), kind, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    // Otherwise a server that restarts would find its port held by its old connections.
    if kind == Type::STREAM && cfg!(unix) {
        socket.set_reuse_address(true)?;
    }
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    Ok((socket.local_addr()?.as_socket().unwrap_or(address), socket))
}

/// A server's transport on one socket.
struct WebServer {
    driver: Driver,
    roster: Roster,
    is_stream: bool,
}

impl Transport for WebServer {
    fn poll(&mut self, _: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        report(TransportEvent::Waited(self.driver.note_frame()));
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

    fn address(&self, peer: PeerId) -> Option<IpAddr> {
        self.roster.get(peer).address
    }

    fn is_stream(&self, _: PeerId) -> bool {
        self.is_stream
    }
}
