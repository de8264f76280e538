//! WebSocket and WebTransport.
//!
//! Both carry the same [frames](frame), one in each message or datagram, and TLS encrypts them. A
//! client's connection is a *channel*. Natively it runs on a thread, and in a browser in a worker,
//! so that it is served while the game is not.

#[cfg(target_family = "wasm")]
mod browser;
mod client;
mod frame;
#[cfg(not(target_family = "wasm"))]
mod native;
mod url;

use std::path::PathBuf;

#[cfg(target_family = "wasm")]
use self::browser as platform;
pub(crate) use self::client::WebClient;
#[cfg(not(target_family = "wasm"))]
use self::native as platform;
pub(super) use self::platform::listen;
use super::address::Address;
use crate::base::address_range::AddressRange;

/// What a game has said about its server's web listeners.
#[derive(Default)]
pub(crate) struct WebOptions {
    pub(crate) websocket: Vec<Address>,
    pub(crate) proxied_websocket: Vec<Address>,
    pub(crate) webtransport: Vec<Address>,
    pub(crate) certificate: Option<CertificateFiles>,
    pub(crate) origins: Vec<String>,
    pub(crate) trusted_proxies: Vec<AddressRange>,
}

impl WebOptions {
    fn has_listeners(&self) -> bool {
        !self.websocket.is_empty()
            || !self.proxied_websocket.is_empty()
            || !self.webtransport.is_empty()
    }
}

/// Two PEM files.
pub(crate) struct CertificateFiles {
    pub(crate) chain: PathBuf,
    pub(crate) key: PathBuf,
}
