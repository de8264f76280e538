//! WebTransport's datagrams, on wtransport.

use std::{net::SocketAddr, pin::Pin, sync::Arc, time::Duration};

use bytes::Bytes;
use socket2::Type;
use tokio::time::sleep;
use wtransport::{
    ClientConfig, Connection, Endpoint, ServerConfig,
    config::{DnsLookupFuture, DnsResolver, QuicTransportConfig},
    endpoint::{IncomingSession, endpoint_side},
};

use super::{
    connection::{self, Accepted, FrameReader, FrameWriter},
    door::Door,
    driver::Hub,
    self_made::SelfMade,
    server::{Hashes, Setup, bind},
    tls,
};
use crate::{
    base::reason::DisconnectReason,
    transport::{
        address::{Address, bind_all, local_address},
        failure,
        gate::{Request, Verdict},
        web::{
            frame::Greeting,
            url::{Scheme, WebUrl},
        },
    },
};

const PROTOCOL: &[u8] = b"h3";
/// The bytes of datagrams that may wait for QUIC's own congestion control. The oldest make room.
const SEND_BUFFER: usize = 128 << 10;
/// The bytes that the socket's buffers are asked to hold. The system may grant less.
const SOCKET_BUFFER: usize = 4 << 20;

impl FrameReader for Connection {
    async fn next(&mut self) -> Option<Bytes> {
        Some(self.receive_datagram().await.ok()?.payload())
    }
}

impl FrameWriter for Connection {
    async fn write(&mut self, frames: Vec<Bytes>) {
        for frame in frames {
            let _ = self.send_datagram(frame);
        }
    }

    async fn finish(&mut self) {
        let quic = self.quic_connection();
        // With nothing waiting, the buffer has all but a header's room.
        let is_empty = || quic.datagram_send_buffer_space() + 64 >= SEND_BUFFER;
        loop {
            sleep(Duration::from_millis(1)).await;
            if is_empty() {
                return;
            }
        }
    }
}

/// A peer gets room for HTTP/3's own streams and little more, since only datagrams are read.
fn transport_config() -> QuicTransportConfig {
    let mut config = QuicTransportConfig::default();
    config
        .max_concurrent_bidi_streams(4_u8.into())
        .max_concurrent_uni_streams(8_u8.into())
        .receive_window((64_u32 << 10).into())
        .datagram_receive_buffer_size(Some(512 << 10))
        .datagram_send_buffer_size(SEND_BUFFER)
        // Every frame fits the smallest path.
        .mtu_discovery_config(None)
        .keep_alive_interval(Some(Duration::from_secs(5)));
    config
}

fn bind_udp(address: SocketAddr) -> std::io::Result<(SocketAddr, std::net::UdpSocket)> {
    let (address, socket) = bind(address, Type::DGRAM)?;
    let _ = socket.set_recv_buffer_size(SOCKET_BUFFER);
    let _ = socket.set_send_buffer_size(SOCKET_BUFFER);
    Ok((address, socket.into()))
}

pub(super) fn listen(addresses: &[Address], setup: &mut Setup) -> Result<(), DisconnectReason> {
    /// The most connections that wait to be judged, and the most bytes that each may send meanwhile.
    const MAX_INCOMING: usize = 4096;
    const INCOMING_BUFFER: u64 = 8 << 10;

    if addresses.is_empty() {
        return Ok(());
    }
    let (certificates, hashes): (_, Hashes) = match setup.certificate.clone() {
        Some(files) => (files, Arc::new(Vec::new)),
        None => {
            let made = Arc::new(SelfMade::new()?);
            (made.clone() as _, Arc::new(move || made.hashes()))
        }
    };
    for (address, socket) in bind_all(addresses, bind_udp)? {
        setup.offer.get_or_insert((address.port(), hashes.clone()));
        let tls = tls::server(certificates.clone(), PROTOCOL)?;
        let mut config = ServerConfig::builder()
            .with_bind_socket(socket)
            .with_custom_tls_and_transport(tls, transport_config())
            .build();
        config.quic_config_mut().max_incoming(MAX_INCOMING).incoming_buffer_size(INCOMING_BUFFER);
        setup.start(Scheme::Https, address, hashes.clone(), |hub, door| {
            Ok(accept(Endpoint::server(config).map_err(failure)?, hub, door))
        })?;
    }
    Ok(())
}

async fn accept(endpoint: Endpoint<endpoint_side::Server>, hub: Hub, door: Arc<Door>) {
    loop {
        let incoming = endpoint.accept().await;
        let from = incoming.remote_address().ip();
        if hub.unseen_connections() >= door.max_unfinished {
            incoming.ignore();
            continue;
        }
        match door.judge(Request { from, is_proved: incoming.remote_address_validated() }) {
            Verdict::AskForProof => incoming.retry(),
            Verdict::Ignore => incoming.ignore(),
            Verdict::Accept => {
                let Some(place) = door.enter(from, false) else {
                    incoming.ignore();
                    continue;
                };
                let (hub, door) = (hub.clone(), door.clone());
                tokio::spawn(async move {
                    if let Some((first_frame, session)) =
                        place.run(shake_hands(incoming, &door)).await
                    {
                        // QUIC has proved the address at which the handshake began.
                        let client = Accepted { first_frame, address: Some(from) };
                        connection::serve(hub, Some(client), session.clone(), session).await;
                    }
                });
            }
        }
    }
}

async fn shake_hands(incoming: IncomingSession, door: &Door) -> Option<(Bytes, Connection)> {
    let request = incoming.await.ok()?;
    if !door.allows_origin(request.origin()) {
        request.forbidden().await;
        return None;
    }
    let mut session = request.accept().await.ok()?;
    Some((session.next().await?, session))
}

/// Gives wtransport the address that has been looked up already.
#[derive(Debug)]
struct Resolved(SocketAddr);

impl DnsResolver for Resolved {
    fn resolve(&self, _: &str) -> Pin<Box<dyn DnsLookupFuture>> {
        Box::pin(std::future::ready(Ok(Some(self.0))))
    }
}

pub(super) async fn connect(
    url: &WebUrl,
    server: SocketAddr,
) -> Result<(Greeting, Connection, Connection), DisconnectReason> {
    let failed =
        |error: &dyn std::fmt::Display| failure(format!("can't connect to {url}: {error}"));
    let (_, socket) = bind_udp(local_address(server)).map_err(|error| failed(&error))?;
    let config = ClientConfig::builder()
        .with_bind_socket(socket)
        .with_custom_tls_and_transport(tls::client(&url.hashes, PROTOCOL)?, transport_config())
        .dns_resolver(Resolved(server))
        .build();
    let endpoint = Endpoint::client(config).map_err(|error| failed(&error))?;
    let session = endpoint.connect(url.to_string()).await.map_err(|error| failed(&error))?;
    Ok((Greeting::default(), session.clone(), session))
}

#[cfg(test)]
mod tests {
    use wtransport::{endpoint::ConnectOptions, error::ConnectingError};

    use super::*;
    use crate::{
        base::settings::Settings,
        transport::{
            listen::{ListenOptions, Listeners},
            web::WebOptions,
        },
    };

    // netsync's own client never sends an origin.
    #[tokio::test]
    async fn a_page_of_another_origin_is_refused() {
        let web = WebOptions {
            webtransport: vec!["127.0.0.1:0".into()],
            origins: vec!["https://game.example".into()],
            ..WebOptions::default()
        };
        let options = ListenOptions { web, ..ListenOptions::default() };
        let server = Listeners::open(options, Vec::new(), &Settings::default()).unwrap();
        let url = WebUrl::parse(&server.bound.urls()[0]).unwrap();
        let config = ClientConfig::builder()
            .with_bind_address("127.0.0.1:0".parse().unwrap())
            .with_custom_tls(tls::client(&url.hashes, PROTOCOL).unwrap());
        let client = Endpoint::client(config.build()).unwrap();
        let from =
            |origin| client.connect(ConnectOptions::builder(&url).add_header("origin", origin));
        assert!(from("https://game.example").await.is_ok());
        assert!(matches!(
            from("https://other.example").await,
            Err(ConnectingError::SessionRejected)
        ));
    }
}
