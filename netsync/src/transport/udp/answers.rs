//! Answers the queries for a server's status, on the socket's thread.

use super::{
    driver::Io,
    format::{Datagram, QueryTag},
    socket::Route,
};
use crate::{
    base::{lock::lock, token_bucket::Rate},
    transport::{gate::SenderLimiter, listen::SharedStatus},
};

const ANSWERS: Rate = Rate { per_second: 1000.0, burst: 200.0 };
const ANSWERS_PER_SENDER: Rate = Rate { per_second: 50.0, burst: 50.0 };

pub(super) struct Answerer {
    status: SharedStatus,
    limiter: SenderLimiter,
}

impl Answerer {
    pub(super) fn new(status: SharedStatus) -> Self {
        Self { status, limiter: SenderLimiter::new() }
    }

    pub(super) fn answer(&mut self, route: Route, tag: QueryTag, io: &mut Io) {
        if !self.limiter.try_take(route.peer.ip(), io.now, ANSWERS_PER_SENDER, ANSWERS) {
            return;
        }
        // The lock is not held during the send, as the game's thread needs it.
        let status = lock(&self.status.0).clone();
        if let Some(status) = status {
            io.send(route, Datagram::Answer(tag, &status));
        }
    }
}
