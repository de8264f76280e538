//! The behaviour of networked physics, on the virtual clock.

mod characters;
mod game;
mod owners;
mod plane;
mod prediction;
mod property;
mod rewinding;
mod server_bodies;
mod set_up;
mod support;
