//! Decides who may begin a connection with a listener, and bounds the handshakes.
//!
//! A *handshake* lasts until the client's first frame. It includes TLS and the HTTP request.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use tokio::{sync::oneshot, time::timeout};

use crate::{
    base::{
        address_range::AddressRange,
        lock::lock,
        reason::DisconnectReason,
        report::printable,
        settings::Settings,
        token_bucket::{Rate, RateLimiter},
    },
    transport::{
        failure,
        gate::{Gate, Request, Verdict},
        web::url::{Scheme, WebUrl},
    },
};

/// The most handshakes from one IPv4 address or IPv6 network.
const PER_SOURCE: usize = 64;

/// The pages that may connect, beside those from a player's own machine.
#[derive(Clone)]
pub(super) enum Origins {
    Any,
    Listed(Vec<WebUrl>),
}

impl Origins {
    pub(super) fn parse(origins: &[String]) -> Result<Self, DisconnectReason> {
        let mut listed = Vec::new();
        for origin in origins {
            if origin == "*" {
                return Ok(Self::Any);
            }
            let url = WebUrl::parse(origin.trim()).ok();
            let url = url.filter(|url| matches!(url.scheme, Scheme::Http | Scheme::Https));
            listed.push(url.filter(|url| !url.host.contains('*')).ok_or_else(|| {
                failure(format!(
                    "\"{origin}\" is not an origin; write one such as https://game.example"
                ))
            })?);
        }
        Ok(Self::Listed(listed))
    }

    fn allow(&self, origin: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Listed(listed) => WebUrl::parse(origin).is_ok_and(|origin| {
                origin.is_loopback() || listed.iter().any(|allowed| allowed.has_origin_of(&origin))
            }),
        }
    }
}

struct Unfinished {
    /// This is `None` for a proxy, from which all players come.
    source: Option<AddressRange>,
    /// Dropping this ends the handshake.
    _allowed: oneshot::Sender<()>,
}

struct State {
    gate: Gate,
    /// A later one has a greater key.
    unfinished: BTreeMap<u64, Unfinished>,
    begun: u64,
    warnings: RateLimiter,
}

pub(super) struct Door {
    origins: Origins,
    pub(super) max_unfinished: usize,
    /// How fast a client's TCP connection is read.
    #[cfg(feature = "websocket")]
    pub(super) read_rate: Rate,
    longest_handshake: Duration,
    started: Instant,
    state: Mutex<State>,
}

/// A client that floods has to get past its limit of bytes, or it would not be struck for that.
#[cfg(feature = "websocket")]
fn read_rate(settings: &Settings) -> Rate {
    const LEAST: f64 = 1_000_000.0;
    let per_second = LEAST.max(4.0 * f64::from(settings.limits.shared.bytes_per_second));
    Rate { per_second, burst: per_second }
}

impl Door {
    pub(super) fn new(origins: Origins, settings: &Settings) -> Arc<Self> {
        Arc::new(Self {
            origins,
            max_unfinished: settings.limits.waiting_connections,
            #[cfg(feature = "websocket")]
            read_rate: read_rate(settings),
            longest_handshake: settings.connect_timeout.saturating_mul(2),
            started: Instant::now(),
            state: Mutex::new(State {
                gate: Gate::new(),
                unfinished: BTreeMap::new(),
                begun: 0,
                warnings: RateLimiter::default(),
            }),
        })
    }

    /// Decides whether there is time for a handshake's cryptography now.
    pub(super) fn judge(&self, request: Request) -> Verdict {
        let State { gate, unfinished, .. } = &mut *lock(&self.state);
        gate.judge(request, unfinished.len(), self.started.elapsed())
    }

    /// Makes room for a handshake, by ending the oldest if need be. Returns `None` if too many come
    /// from the same source.
    pub(super) fn enter(self: &Arc<Self>, from: IpAddr, is_proxy: bool) -> Option<Place> {
        let State { unfinished, begun, .. } = &mut *lock(&self.state);
        let source = AddressRange::to_limit(from).filter(|_| !is_proxy);
        let is_same = |other: &&Unfinished| source.is_some() && other.source == source;
        if unfinished.values().filter(is_same).count() >= PER_SOURCE {
            return None;
        }
        if unfinished.len() >= self.max_unfinished {
            unfinished.pop_first();
        }
        let (allowed, ended) = oneshot::channel();
        *begun += 1;
        unfinished.insert(*begun, Unfinished { source, _allowed: allowed });
        Some(Place { door: self.clone(), key: *begun, ended })
    }

    /// Whether a request with this `Origin` header may connect. Only browsers send one.
    pub(super) fn allows_origin(&self, origin: Option<&str>) -> bool {
        const WARNINGS: Rate = Rate { per_second: 0.2, burst: 1.0 };

        let Some(origin) = origin.filter(|origin| !self.origins.allow(origin)) else { return true };
        if lock(&self.state).warnings.try_take(1.0, self.started.elapsed(), WARNINGS) {
            log::warn!(
                target: "netsync",
                "refused a page; if it is the game's, call `with_origin(\"{:.200}\")` on the `ServerConfig`",
                printable(origin),
            );
        }
        false
    }
}

/// The room for one handshake.
pub(super) struct Place {
    door: Arc<Door>,
    key: u64,
    ended: oneshot::Receiver<()>,
}

impl Place {
    /// Returns `None` if the handshake fails, takes too long or has to make room for another.
    pub(super) async fn run<T>(mut self, handshake: impl Future<Output = Option<T>>) -> Option<T> {
        tokio::select! {
            result = timeout(self.door.longest_handshake, handshake) => result.ok()?,
            _ = &mut self.ended => None,
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        lock(&self.door.state).unfinished.remove(&self.key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_source_has_only_its_share_of_the_handshakes_unless_it_is_a_proxy() {
        let door = Door::new(Origins::Any, &Settings::default());
        let enter = |host: u8, is_proxy| -> Vec<Place> {
            (0..100).filter_map(|_| door.enter([10, 0, 0, host].into(), is_proxy)).collect()
        };
        let places = [enter(1, false), enter(2, false), enter(3, true)];
        assert_eq!(places.each_ref().map(Vec::len), [64, 64, 100]);
        drop(places);
        assert_eq!(enter(1, false).len(), 64);
    }

    #[test]
    fn an_origin_has_to_match_in_its_scheme_host_and_port() {
        let origins = Origins::parse(&["HTTPS://Game.Example:443/play/".into()]).unwrap();
        for origin in ["https://game.example", "http://localhost:8080"] {
            assert!(origins.allow(origin), "{origin}");
        }
        for origin in
            ["http://game.example", "https://game.example:1", "https://game.example.org", "null"]
        {
            assert!(!origins.allow(origin), "{origin}");
        }
        for origin in ["game.example", "wss://game.example", "https://*.example"] {
            assert!(Origins::parse(&[origin.into()]).is_err(), "{origin}");
        }
    }
}
