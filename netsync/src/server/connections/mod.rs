//! The server's clients: their handshake, their messages, their conduct and their moves.

mod arrivals;
pub(crate) mod bans;
pub(crate) mod belongings;
mod commands;
pub(crate) mod conduct;
pub(crate) mod departures;
pub(crate) mod handshake;
pub(crate) mod naming;
pub(crate) mod peers;
pub(crate) mod receive;
mod resume;
mod seating;
mod silences;
