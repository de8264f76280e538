//! This player's requests that have no answer yet.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    requests::{Ending, Finish},
    schema::{Deferred, call::Outgoing},
};

struct Request {
    call: Outgoing,
    finish: Finish,
    time_left: Duration,
}

impl Request {
    fn end(self, ending: Ending) -> Deferred {
        self.finish.0(self.call.value, self.call.target, ending)
    }
}

pub(super) struct Pending {
    requests: BTreeMap<u64, Request>,
    sent: u64,
}

impl Pending {
    pub(super) fn new(sent: u64) -> Self {
        Self { requests: BTreeMap::new(), sent }
    }

    pub(super) fn next_number(&self) -> u64 {
        self.sent
    }

    pub(super) fn add(&mut self, call: Outgoing, finish: Finish, timeout: Duration) {
        self.requests.insert(self.sent, Request { call, finish, time_left: timeout });
        self.sent += 1;
    }

    /// `None` if it has timed out already.
    pub(super) fn end(&mut self, number: u64, ending: Ending) -> Option<Deferred> {
        Some(self.requests.remove(&number)?.end(ending))
    }

    pub(super) fn expire(&mut self, elapsed: Duration) -> Vec<Deferred> {
        let is_over = |_: &u64, request: &mut Request| {
            request.time_left = request.time_left.saturating_sub(elapsed);
            request.time_left.is_zero()
        };
        self.requests
            .extract_if(.., is_over)
            .map(|(_, request)| request.end(Ending::TimedOut))
            .collect()
    }

    pub(super) fn len(&self) -> usize {
        self.requests.len()
    }

    pub(super) fn abandon(&mut self) -> Vec<Deferred> {
        std::mem::take(&mut self.requests)
            .into_values()
            .map(|request| request.end(Ending::Disconnected))
            .collect()
    }
}
