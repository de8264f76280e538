//! A client's transport, which chooses between WebTransport and WebSocket.
//!
//! For `http://` and `https://` it opens a WebSocket at once, as the fallback. The greeting on that says
//! where the server takes WebTransport, and with which certificates. It is as authentic as the
//! WebSocket, so a page needs no other way to learn of a certificate that the server has made.

use std::time::Duration;

use super::{
    frame::Greeting,
    platform::Channel,
    url::{Scheme, WebUrl},
};
use crate::{
    base::{ids::PeerId, pace::LONGEST_STEP, reason::DisconnectReason},
    transport::{Transport, TransportEvent, failure, unavailable},
};

const LOG_TARGET: &str = "netsync::web";

/// How far a channel has got with opening.
#[derive(Clone, Default)]
pub(super) enum Status {
    #[default]
    Opening,
    /// WebTransport has an empty greeting.
    Open(Greeting),
    Failed(DisconnectReason),
    /// It has opened and ended again before the game's next frame, as in a tab that was opened hidden.
    #[cfg_attr(not(target_family = "wasm"), allow(dead_code))]
    Missed,
}

struct Attempt {
    url: WebUrl,
    channel: Channel,
}

impl Attempt {
    fn status(&mut self) -> Status {
        match self.channel.status() {
            Status::Missed => match Channel::open(&self.url) {
                Ok(channel) => {
                    self.channel = channel;
                    Status::Opening
                }
                Err(reason) => Status::Failed(reason),
            },
            status => status,
        }
    }

    fn start(url: WebUrl) -> Result<Self, DisconnectReason> {
        Ok(Self { channel: Channel::open(&url)?, url })
    }
}

pub(crate) struct WebClient {
    /// Once one of these is chosen, the other is dropped.
    websocket: Option<Attempt>,
    webtransport: Option<Attempt>,
    /// Whether the WebSocket's offer has yet to be followed.
    awaits_offer: bool,
    /// How much longer an open WebSocket waits for WebTransport. That is the connect timeout's four
    /// fifths at first, and two at most once the offer is followed.
    patience: Duration,
    offer_patience: Duration,
    has_chosen: bool,
}

impl WebClient {
    pub(crate) fn new(url: &str, connect_timeout: Duration) -> Result<Self, DisconnectReason> {
        let url = WebUrl::parse(url)?;
        if !url.scheme.is_encrypted() && !url.is_loopback() {
            return Err(failure(format!(
                "{url} would not be encrypted; beyond this machine, use wss:// or https://"
            )));
        }
        let websocket = match url.scheme {
            Scheme::Ws | Scheme::Wss => url.clone(),
            Scheme::Http => url.by(Scheme::Ws, url.port, Vec::new()),
            Scheme::Https => url.by(Scheme::Wss, url.port, url.hashes.clone()),
        };
        let takes_webtransport = cfg!(feature = "webtransport") && websocket.scheme != url.scheme;
        let webtransport =
            Some(url).filter(|url| takes_webtransport && url.scheme == Scheme::Https);
        // A browser can't hold a WebSocket to the hashes, so there such a URL has no fallback.
        let ignores_hashes =
            cfg!(target_family = "wasm") && webtransport.is_some() && !websocket.hashes.is_empty();
        let websocket = Some(websocket).filter(|_| cfg!(feature = "websocket") && !ignores_hashes);
        if websocket.is_none() && webtransport.is_none() {
            return Err(unavailable("websocket"));
        }
        Ok(Self {
            websocket: websocket.map(Attempt::start).transpose()?,
            webtransport: webtransport.map(Attempt::start).transpose()?,
            awaits_offer: takes_webtransport,
            patience: connect_timeout / 5 * 4,
            offer_patience: connect_timeout / 5 * 2,
            has_chosen: false,
        })
    }

    /// Advances the attempts, and drops the other once one is chosen.
    fn choose(&mut self) -> Result<(), DisconnectReason> {
        let status = |attempt: &mut Option<Attempt>| attempt.as_mut().map(Attempt::status);
        match (status(&mut self.webtransport), status(&mut self.websocket)) {
            (Some(Status::Open(_)), _) => {
                self.websocket = None;
                self.has_chosen = true;
            }
            (_, Some(Status::Open(greeting))) if self.awaits_offer => {
                self.awaits_offer = false;
                self.patience = self.patience.min(self.offer_patience);
                self.follow(greeting);
                return self.choose();
            }
            (Some(Status::Opening), Some(Status::Open(_))) if !self.patience.is_zero() => {}
            (webtransport, Some(Status::Open(_))) => {
                match webtransport {
                    Some(Status::Failed(reason)) => {
                        log::info!(target: LOG_TARGET, "not using WebTransport. {reason}")
                    }
                    Some(_) => {
                        log::info!(target: LOG_TARGET, "not using WebTransport, which has not answered in time")
                    }
                    None => {}
                }
                self.webtransport = None;
                self.has_chosen = true;
            }
            (Some(Status::Opening), _) | (_, Some(Status::Opening)) => {}
            // A server that has only WebTransport has more to say through that.
            (Some(Status::Failed(reason)), Some(Status::Failed(DisconnectReason::NoServer))) => {
                return Err(reason);
            }
            (Some(Status::Failed(reason)), None) | (_, Some(Status::Failed(reason))) => {
                return Err(reason);
            }
            _ => {}
        }
        Ok(())
    }

    /// Tries WebTransport where the greeting offers it, and nowhere else.
    fn follow(&mut self, greeting: Greeting) {
        let offered = greeting.offer.zip(self.websocket.as_ref());
        let url = offered.map(|(offer, by)| by.url.by(Scheme::Https, offer.port, offer.hashes));
        if url.as_ref() != self.webtransport.as_ref().map(|attempt| &attempt.url) {
            self.webtransport = url.and_then(|url| Attempt::start(url).ok());
        }
    }

    fn chosen(&mut self) -> Option<&mut Attempt> {
        self.webtransport.as_mut().or(self.websocket.as_mut()).filter(|_| self.has_chosen)
    }
}

impl Transport for WebClient {
    fn poll(&mut self, elapsed: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        if !self.has_chosen {
            self.patience = self.patience.saturating_sub(elapsed.min(LONGEST_STEP));
            if let Err(reason) = self.choose() {
                (self.webtransport, self.websocket) = (None, None);
                report(TransportEvent::Failed(reason));
            }
            if let Some(Attempt { url, .. }) = self.chosen() {
                let name = if url.scheme == Scheme::Https { "WebTransport" } else { "WebSocket" };
                log::info!(target: LOG_TARGET, "connected by {name} to {}:{}", url.host, url.port);
            }
        }
        if let Some(attempt) = self.chosen() {
            for news in attempt.channel.take_news() {
                report(news.to_event());
            }
        }
    }

    fn send(&mut self, _: PeerId, packet: &[u8]) {
        if let Some(attempt) = self.chosen() {
            attempt.channel.send(packet);
        }
    }

    fn flush(&mut self) {
        if let Some(attempt) = self.chosen() {
            attempt.channel.flush();
        }
    }

    fn close(&mut self, _: PeerId) {
        self.flush();
        (self.webtransport, self.websocket) = (None, None);
    }

    fn is_stream(&self, _: PeerId) -> bool {
        self.webtransport.is_none()
    }
}
