//! This player's requests that have no answer yet.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    base::{ids::RequestId, session::Deferred},
    schema::{
        call_type::Outgoing,
        requests::{Finish, RequestEnd},
    },
};

struct OpenRequest {
    call: Outgoing,
    finish: Finish,
    time_left: Duration,
}

impl OpenRequest {
    fn end(self, ending: RequestEnd) -> Deferred {
        self.finish.0(self.call.value, self.call.target, ending)
    }
}

pub(crate) struct Pending {
    requests: BTreeMap<RequestId, OpenRequest>,
    sent: u64,
}

impl Pending {
    pub(crate) fn new(sent: u64) -> Self {
        Self { requests: BTreeMap::new(), sent }
    }

    pub(crate) fn next_number(&self) -> RequestId {
        RequestId(self.sent)
    }

    pub(crate) fn add(&mut self, call: Outgoing, finish: Finish, timeout: Duration) {
        self.requests.insert(self.next_number(), OpenRequest { call, finish, time_left: timeout });
        self.sent += 1;
    }

    /// `None` if it has timed out already.
    pub(crate) fn end(&mut self, number: RequestId, ending: RequestEnd) -> Option<Deferred> {
        Some(self.requests.remove(&number)?.end(ending))
    }

    pub(crate) fn expire(&mut self, elapsed: Duration) -> Vec<Deferred> {
        let is_over = |_: &RequestId, request: &mut OpenRequest| {
            request.time_left = request.time_left.saturating_sub(elapsed);
            request.time_left.is_zero()
        };
        self.requests
            .extract_if(.., is_over)
            .map(|(_, request)| request.end(RequestEnd::TimedOut))
            .collect()
    }

    pub(crate) fn len(&self) -> usize {
        self.requests.len()
    }

    pub(crate) fn abandon(&mut self) -> Vec<Deferred> {
        std::mem::take(&mut self.requests)
            .into_values()
            .map(|request| request.end(RequestEnd::Disconnected))
            .collect()
    }
}
