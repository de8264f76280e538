//! UDP, encrypted with the Noise protocol.
//!
//! This layer supplies the keys, the proof of an address and the move to a new one. Reliability,
//! pacing and timeouts are the link's. Each socket has a thread, the [*driver*](driver), so that
//! encryption, a flood of handshakes and a long frame don't hold each other up.

mod address;
mod batch;
mod caller;
mod client;
mod cookie;
mod driver;
mod format;
mod gate;
mod keys;
mod listener;
mod mailbox;
mod noise;
mod security;
mod server;
mod socket;
mod token;
mod trust;

pub use self::{
    address::{Address, ListeningOn},
    keys::{InvalidServerKey, PrivateKey, ServerKey},
    token::{ConnectToken, TokenError},
};
pub(crate) use self::{
    client::UdpClient,
    server::{UdpOptions, listen},
    trust::Trust,
};
use crate::base::reason::DisconnectReason;

const LOG_TARGET: &str = "netsync::udp";

fn failure(error: impl ToString) -> DisconnectReason {
    DisconnectReason::Transport { detail: error.to_string() }
}
