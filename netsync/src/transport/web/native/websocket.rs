//! WebSocket, on tungstenite.

use std::{
    io::{self, ErrorKind},
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures_util::{
    SinkExt, StreamExt,
    stream::{SplitSink, SplitStream},
};
use rustls::pki_types::ServerName;
use socket2::Type;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    time::sleep,
};
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Error, Message,
        handshake::server::{self as handshake, ErrorResponse},
        protocol::WebSocketConfig,
    },
};

use super::{
    connection::{self, Accepted, FrameReader, FrameWriter},
    door::Door,
    driver::Hub,
    proxies::Proxies,
    server::{Hashes, Setup, bind},
    throttle::Throttled,
    tls,
};
use crate::{
    base::reason::DisconnectReason,
    transport::{
        address::bind_all,
        failure,
        gate::{Request, Verdict},
        web::{
            WebOptions,
            frame::{Greeting, MAX_FRAME, Offer},
            url::{Scheme, WebUrl},
        },
    },
};

const PROTOCOL: &[u8] = b"http/1.1";
/// How many connections the system keeps until they are accepted.
const BACKLOG: i32 = 1024;
/// How long a listener or a handshake waits before it tries again.
const PAUSE: Duration = Duration::from_millis(20);

/// A TCP connection, with or without TLS.
pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

type Socket = WebSocketStream<Box<dyn Stream>>;
type ReadHalf = SplitStream<Socket>;
type WriteHalf = SplitSink<Socket, Message>;

impl<S: Stream> FrameReader for SplitStream<WebSocketStream<S>> {
    async fn next(&mut self) -> Option<Bytes> {
        match StreamExt::next(self).await?.ok()? {
            Message::Binary(frame) => Some(frame),
            // The answer to a ping or a close leaves with the next read.
            Message::Ping(_) | Message::Pong(_) | Message::Close(_) => Some(Bytes::new()),
            Message::Text(_) | Message::Frame(_) => None,
        }
    }
}

impl<S: Stream> FrameWriter for SplitSink<WebSocketStream<S>, Message> {
    async fn write(&mut self, frames: Vec<Bytes>) {
        for frame in frames {
            let _ = self.feed(Message::Binary(frame)).await;
        }
        let _ = self.flush().await;
    }

    async fn finish(&mut self) {
        let _ = self.close().await;
    }
}

fn config() -> Option<WebSocketConfig> {
    const BUFFER: usize = 16 << 10;
    let config = WebSocketConfig::default()
        .read_buffer_size(BUFFER)
        .write_buffer_size(BUFFER)
        .max_write_buffer_size(4 * BUFFER)
        .max_frame_size(Some(MAX_FRAME))
        .max_message_size(Some(MAX_FRAME));
    Some(config)
}

pub(super) fn listen(options: &WebOptions, setup: &mut Setup) -> Result<(), DisconnectReason> {
    let has_certificate = setup.certificate.is_some();
    let bind = |address: SocketAddr, is_proxied: bool| {
        if !has_certificate && !is_proxied && !address.ip().is_loopback() {
            return Err(io::Error::other(
                "ws:// would not be encrypted there; call `with_certificate`, listen on 127.0.0.1, \
                 or call `with_proxied_websocket` if a proxy encrypts it",
            ));
        }
        let (address, socket) = bind(address, Type::STREAM)?;
        socket.listen(BACKLOG)?;
        Ok((address, socket))
    };
    let direct = setup.certificate.clone().map(|certificate| tls::server(certificate, PROTOCOL));
    let direct = direct.transpose()?.map(|config| TlsAcceptor::from(Arc::new(config)));
    for (addresses, is_proxied) in [(&options.websocket, false), (&options.proxied_websocket, true)]
    {
        let tls = direct.clone().filter(|_| !is_proxied);
        for (address, socket) in bind_all(addresses, |address| bind(address, is_proxied))? {
            let scheme = if tls.is_some() { Scheme::Wss } else { Scheme::Ws };
            let (tls, offer) = (tls.clone(), setup.offer.clone());
            let proxies = Proxies { trusted: options.trusted_proxies.clone(), is_proxied };
            setup.start(scheme, address, Arc::new(Vec::new), |hub, door| {
                let socket = TcpListener::from_std(socket.into()).map_err(failure)?;
                Ok(Arc::new(Listener { hub, door, tls, proxies, offer }).run(socket))
            })?;
        }
    }
    Ok(())
}

struct Listener {
    hub: Hub,
    door: Arc<Door>,
    tls: Option<TlsAcceptor>,
    proxies: Proxies,
    offer: Option<(u16, Hashes)>,
}

impl Listener {
    async fn run(self: Arc<Self>, socket: TcpListener) {
        loop {
            while self.hub.unseen_connections() >= self.door.max_unfinished {
                sleep(PAUSE).await;
            }
            // An error concerns one connection, or passes when a file has been closed.
            let Ok((stream, from)) = socket.accept().await else {
                sleep(PAUSE).await;
                continue;
            };
            let Some(place) = self.door.enter(from.ip(), self.proxies.include(from.ip())) else {
                continue;
            };
            let listener = self.clone();
            tokio::spawn(async move {
                if let Some((client, reader, writer)) =
                    place.run(listener.shake_hands(stream, from)).await
                {
                    connection::serve(listener.hub.clone(), Some(client), reader, writer).await;
                }
            });
        }
    }

    async fn shake_hands(
        &self,
        stream: TcpStream,
        from: SocketAddr,
    ) -> Option<(Accepted, ReadHalf, WriteHalf)> {
        stream.set_nodelay(true).ok()?;
        let (incoming, outgoing) = stream.into_split();
        let stream = tokio::io::join(Throttled::new(incoming, self.door.read_rate), outgoing);
        let stream: Box<dyn Stream> = match &self.tls {
            Some(tls) => {
                while self.door.judge(Request { from: from.ip(), is_proved: true })
                    != Verdict::Accept
                {
                    sleep(PAUSE).await;
                }
                Box::new(tls.accept(stream).await.ok()?)
            }
            None => Box::new(stream),
        };
        let mut address = None;
        let check = RequestCheck { listener: self, from: from.ip(), address: &mut address };
        let socket = tokio_tungstenite::accept_hdr_async_with_config(stream, check, config());
        let (mut writer, mut reader) = socket.await.ok()?.split();
        let offer =
            self.offer.as_ref().map(|(port, hashes)| Offer { port: *port, hashes: hashes() });
        writer.write(vec![Greeting { offer }.to_bytes().into()]).await;
        let first_frame = FrameReader::next(&mut reader).await?;
        Some((Accepted { first_frame, address }, reader, writer))
    }
}

/// Reads the headers of a client's HTTP request.
struct RequestCheck<'a> {
    listener: &'a Listener,
    from: IpAddr,
    /// Where the player's address is put.
    address: &'a mut Option<IpAddr>,
}

impl handshake::Callback for RequestCheck<'_> {
    fn on_request(
        self,
        request: &handshake::Request,
        response: handshake::Response,
    ) -> Result<handshake::Response, ErrorResponse> {
        let origin = request.headers().get(http::header::ORIGIN);
        let origin = origin.map(|origin| String::from_utf8_lossy(origin.as_bytes()));
        if self.listener.door.allows_origin(origin.as_deref()) {
            *self.address = self.listener.proxies.player_address(self.from, request.headers());
            return Ok(response);
        }
        let mut refusal = ErrorResponse::new(None);
        *refusal.status_mut() = http::StatusCode::FORBIDDEN;
        Err(refusal)
    }
}

pub(super) async fn connect(
    url: &WebUrl,
    addresses: &[SocketAddr],
) -> Result<(Greeting, ReadHalf, WriteHalf), DisconnectReason> {
    let failed =
        |error: &dyn std::fmt::Display| failure(format!("can't connect to {url}: {error}"));
    let stream = TcpStream::connect(addresses).await.map_err(|error| match error.kind() {
        ErrorKind::ConnectionRefused => DisconnectReason::NoServer,
        _ => failed(&error),
    })?;
    stream.set_nodelay(true).map_err(|error| failed(&error))?;
    let stream: Box<dyn Stream> = if url.scheme.is_encrypted() {
        let name =
            ServerName::try_from(url.bare_host().to_owned()).map_err(|error| failed(&error))?;
        let tls = TlsConnector::from(Arc::new(tls::client(&url.hashes, PROTOCOL)?));
        Box::new(tls.connect(name, stream).await.map_err(|error| match error.kind() {
            ErrorKind::InvalidData => failed(&error),
            _ => failed(
                &"it doesn't answer in TLS; a server without a certificate takes ws:// and http://",
            ),
        })?)
    } else {
        Box::new(stream)
    };
    let request = tokio_tungstenite::client_async_with_config(url.to_string(), stream, config());
    let (socket, _) = request.await.map_err(|error| match error {
        Error::Protocol(_) if !url.scheme.is_encrypted() => failed(
            &"it doesn't answer in HTTP; a server with a certificate takes wss:// and https://",
        ),
        error => failed(&error),
    })?;
    let (writer, mut reader) = socket.split();
    let greeting = FrameReader::next(&mut reader).await.ok_or_else(|| failed(&"it hung up"))?;
    Ok((Greeting::read(&greeting)?, reader, writer))
}

#[cfg(test)]
mod tests {
    use super::{
        super::{door::Origins, driver::Driver},
        *,
    };
    use crate::{base::settings::Settings, transport::inbox::InboxLimits};

    #[tokio::test]
    async fn an_accepted_socket_sends_without_delay() {
        let socket = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        drop(std::net::TcpStream::connect(socket.local_addr().unwrap()).unwrap());
        let (stream, from) = socket.accept().unwrap();
        stream.set_nonblocking(true).unwrap();
        let mut shared = None;
        let _driver = Driver::start(InboxLimits::OF_CLIENT, |hub| {
            shared = Some(hub);
            Ok(async {})
        });
        let door = Door::new(Origins::Any, &Settings::default());
        let listener = Listener {
            hub: shared.unwrap(),
            door,
            tls: None,
            proxies: Proxies::default(),
            offer: None,
        };
        listener.shake_hands(TcpStream::from_std(stream.try_clone().unwrap()).unwrap(), from).await;
        assert!(stream.nodelay().unwrap());
    }
}
