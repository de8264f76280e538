//! One file for each behaviour, linked as one binary.

mod bad_input;
mod commands;
mod connections;
mod derive;
mod fields;
mod handshake;
mod hooks;
mod intervals;
mod joining;
mod ownership;
mod property;
mod references;
mod rpcs;
mod structure;
mod support;
mod test_kit;
mod udp;
