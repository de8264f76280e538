//! The server's clients: their handshake, their messages and their conduct.

pub(crate) mod belongings;
mod commands;
pub(crate) mod conduct;
pub(crate) mod handshake;
pub(crate) mod naming;
pub(crate) mod peers;
pub(crate) mod receive;
mod resume;
mod silences;
