//! A client's connection to its server.

pub(crate) mod clock;
pub(crate) mod lane;
pub(crate) mod pending;
pub(crate) mod reconnect;
pub(crate) mod send;
