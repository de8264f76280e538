//! What each client is sent on the reliable lane: its frames, its snapshot and its RPCs.

mod backlog;
pub(crate) mod budget;
pub(crate) mod outbox;
pub(crate) mod overload;
pub(crate) mod remains;
pub(crate) mod rpc;
pub(crate) mod sender;
pub(crate) mod subscriptions;
