//! The server's side of `unreliable` and `from_owner` fields.

pub(crate) mod blocks;
pub(crate) mod history;
pub(crate) mod meta;
pub(crate) mod owner_writes;
pub(crate) mod sender;
