//! The web transports outside a browser, on tokio and rustls.

mod certificates;
mod channel;
mod connection;
mod door;
mod driver;
#[cfg(feature = "websocket")]
mod proxies;
#[cfg(feature = "webtransport")]
mod self_made;
mod server;
#[cfg(feature = "websocket")]
mod throttle;
mod tls;
#[cfg(feature = "websocket")]
mod websocket;
#[cfg(feature = "webtransport")]
mod webtransport;

pub(super) use self::channel::Channel;
pub(in crate::transport) use self::server::listen;
