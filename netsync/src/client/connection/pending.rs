//! This player's requests that have no answer yet.
//!
//! Each request ends exactly once. Its *ending* is the game code that learns the outcome, which is
//! returned to the caller to run later.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    base::{ids::RequestId, session::Deferred},
    schema::{
        call_type::Outgoing,
        requests::{Finish, RequestEnd},
    },
};

/// A request that has been sent.
struct OpenRequest {
    call: Outgoing,
    /// Makes its ending.
    finish: Finish,
    /// How long until it times out.
    time_left: Duration,
}

impl OpenRequest {
    fn end(self, how: RequestEnd) -> Deferred {
        self.finish.0(self.call.value, self.call.target, how)
    }
}

/// The open requests, in the order in which they were sent.
pub(crate) struct PendingRequests {
    open: BTreeMap<RequestId, OpenRequest>,
    next_id: RequestId,
}

impl PendingRequests {
    pub(crate) fn new(first_id: RequestId) -> Self {
        Self { open: BTreeMap::new(), next_id: first_id }
    }

    /// The id that [`add`](Self::add) will give to the next request.
    pub(crate) fn next_id(&self) -> RequestId {
        self.next_id
    }

    pub(crate) fn len(&self) -> usize {
        self.open.len()
    }

    pub(crate) fn add(&mut self, call: Outgoing, finish: Finish, timeout: Duration) {
        self.open.insert(self.next_id, OpenRequest { call, finish, time_left: timeout });
        self.next_id.0 += 1;
    }

    /// Returns the request's ending, or `None` if it has timed out already.
    pub(crate) fn end(&mut self, id: RequestId, how: RequestEnd) -> Option<Deferred> {
        Some(self.open.remove(&id)?.end(how))
    }

    /// Lets time pass, and returns the endings of the requests that time out.
    pub(crate) fn expire(&mut self, elapsed: Duration) -> Vec<Deferred> {
        let times_out = |_: &RequestId, request: &mut OpenRequest| {
            request.time_left = request.time_left.saturating_sub(elapsed);
            request.time_left.is_zero()
        };
        self.open
            .extract_if(.., times_out)
            .map(|(_, request)| request.end(RequestEnd::TimedOut))
            .collect()
    }

    /// Returns the endings of all requests, for when the connection is gone.
    pub(crate) fn abandon(&mut self) -> Vec<Deferred> {
        std::mem::take(&mut self.open)
            .into_values()
            .map(|request| request.end(RequestEnd::Disconnected))
            .collect()
    }
}
