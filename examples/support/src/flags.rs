//! The command line that every example takes.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    time::Duration,
};

use clap::{Args, ValueEnum};
use netsync::{Listing, ServerConfig, transport::Link};

const DEFAULT_PORT: u16 = 5000;

/// The part that this process plays.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Mode {
    /// Run a server, and play on it.
    Host,
    /// Run a dedicated server.
    Server,
    /// Play on the server at ADDR.
    Join,
    /// List the servers on the local network as they come and go.
    Find,
}

/// The flags that every example takes.
#[derive(Args, Clone)]
pub struct Flags {
    /// The part that this process plays [default: host].
    pub mode: Option<Mode>,
    /// The server to join, as HOST, HOST:PORT or a URL.
    #[arg(value_name = "ADDR", required_if_eq("mode", "join"))]
    pub address: Option<String>,
    /// The port to listen on, or to join if ADDR has none; 0 picks a free one [default: 5000].
    #[arg(long, value_name = "N")]
    pub port: Option<u16>,
    /// The address to listen on; 0.0.0.0 lets other machines join [default: 127.0.0.1].
    #[arg(long, value_name = "IP")]
    pub bind: Option<IpAddr>,
    /// Lets browsers on this machine join too, on this port; 0 picks a free one.
    #[arg(long, value_name = "N")]
    pub web_port: Option<u16>,
    /// Run in the terminal, with no window.
    #[arg(long)]
    pub headless: bool,
    /// Exit after this long.
    #[arg(long, value_name = "N", value_parser = seconds)]
    pub seconds: Option<Duration>,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or("expected a number of seconds, such as 10 or 0.5")
}

impl Flags {
    /// Exits with a usage error for what clap can't check.
    pub fn check(&self) {
        if let Some(address) = self.address.as_ref().filter(|_| self.mode() != Mode::Join) {
            let message =
                format!("'{address}' goes only with `join`; a server takes --bind and --port\n");
            clap::Error::raw(clap::error::ErrorKind::ArgumentConflict, message).exit();
        }
    }

    /// The part that this process plays.
    pub fn mode(&self) -> Mode {
        self.mode.unwrap_or(Mode::Host)
    }

    /// Where a server listens.
    pub fn server_config(&self) -> ServerConfig {
        let ip = self.bind.unwrap_or(Ipv4Addr::LOCALHOST.into());
        let config = ServerConfig::new(SocketAddr::new(ip, self.port.unwrap_or(DEFAULT_PORT)));
        match self.web_port.map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port))) {
            Some(address) => config.with_websocket(address).with_webtransport(address),
            None => config,
        }
    }

    /// What a server of `game` says of itself. It is advertised only if other machines can join it.
    pub fn listing(&self, game: &str, name: &str) -> Listing {
        let listing = Listing::new(name);
        if self.bind.is_some_and(|ip| !ip.is_loopback()) { listing.on_lan(game) } else { listing }
    }

    /// Where a client connects.
    pub fn join_address(&self) -> String {
        let address = self.address.as_deref().unwrap_or("127.0.0.1").trim();
        let port = self.port.unwrap_or(DEFAULT_PORT);
        match address.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(ip) => SocketAddr::new(ip, port).to_string(),
            Err(_) if address.contains(':') || address.parse::<u16>().is_ok() => address.into(),
            Err(_) => format!("{address}:{port}"),
        }
    }
}

/// The flags that make a connection worse than it is.
#[derive(Args, Clone)]
pub struct LinkFlags {
    /// Adds this round trip to the connections that this process opens.
    #[arg(long, value_name = "MS", default_value_t = 0, value_parser = clap::value_parser!(u64).range(..=3000))]
    pub latency: u64,
    /// Loses this share of their packets.
    #[arg(long, value_name = "PERCENT", default_value_t = 0.0, value_parser = percent)]
    pub loss: f64,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').parse().ok();
    percent
        .filter(|percent| (0.0..=100.0).contains(percent))
        .ok_or("expected a number from 0 to 100")
}

impl LinkFlags {
    /// The simulated link.
    pub fn link(&self) -> Link {
        Link::ideal()
            .with_delay(Duration::from_millis(self.latency) / 2)
            .with_loss(self.loss / 100.0)
    }
}
