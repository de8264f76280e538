//! The server's side of `unreliable` and `from_owner` fields.
//!
//! The *motion lane* carries unreliable fields. Each component that has any occupies a *slot* in a
//! *block*. A tick in which a block changes makes a new *version* of it, which each client is sent
//! as the difference from its *base*, the version that it last acknowledged.

pub(crate) mod bases;
pub(crate) mod blocks;
mod encodings;
mod held;
mod history;
pub(crate) mod meta;
pub(crate) mod owner_writes;
mod packer;
pub(crate) mod rings;
pub(crate) mod sender;
pub(crate) mod shares;
mod sight;
pub(crate) mod speed;
mod trails;
