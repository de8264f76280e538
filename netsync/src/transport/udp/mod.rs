//! UDP, encrypted with the Noise protocol.
//!
//! This layer supplies the keys, the proof of an address and the move to a new one. Reliability,
//! pacing and timeouts are the link's. Each socket has a thread, the [*driver*](driver), so that
//! encryption, a flood of handshakes and a long frame don't hold each other up.

mod answers;
mod batch;
mod caller;
mod client;
mod cookie;
mod driver;
mod format;
mod listener;
mod mailbox;
mod noise;
pub(crate) mod prober;
mod server;
mod socket;

pub(crate) use self::client::UdpClient;
pub(super) use self::{listener::Terms, server::listen};

const LOG_TARGET: &str = "netsync::udp";
