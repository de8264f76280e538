//! One file for each behaviour, linked as one binary.

mod bad_input;
mod clock;
mod commands;
mod connections;
mod derive;
mod fields;
mod handshake;
mod hooks;
mod interpolation;
mod intervals;
mod joining;
mod motion;
mod owner_writes;
mod ownership;
mod property;
mod references;
mod requests;
mod rooms;
mod rpcs;
mod structure;
mod support;
mod test_kit;
mod timed;
mod transform;
mod udp;
