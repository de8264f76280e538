#![allow(dead_code, unused_imports)]
use bevy_ecs::prelude::*;
use netsync::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(NetSync)]
union Either { // wrong
    a: u8,
}

#[derive(Component, NetSync)]
enum Phase {
    Playing(#[sync] u8), // wrong
}

#[derive(ServerCommand, Serialize, Deserialize)]
struct Say {
    #[sync] // wrong
    text: String,
}

#[derive(NetSync)]
struct Borrowed<'a>(#[sync] &'a str); // wrong

#[derive(Component, NetSync)]
struct TooWide(
    #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8,
    #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8,
    #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8,
    #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8,
    #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8,
    #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8,
    #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8,
    #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8,
    #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8,
    #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8,
    #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8,
    #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8,
    #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8,
    #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8,
    #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8,
    #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8, #[sync] u8,
    #[sync] u16, // wrong
);

fn main() {}
