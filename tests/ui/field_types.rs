#![allow(dead_code, unused_imports)]
use bevy_ecs::prelude::*;
use netsync::prelude::*;
use serde::{Deserialize, Serialize};

struct Opaque;

#[derive(Serialize, Deserialize, Clone)]
struct Incomparable;

#[derive(Component, NetSync)]
struct NotSerializable {
    #[sync]
    value: Opaque, // wrong
}

#[derive(Component, NetSync)]
struct NotComparable(#[sync] Vec<Incomparable>); // wrong

#[derive(Component, NetSync)]
struct NoDefault {
    local: Opaque, // wrong
}

#[derive(Component, NetSync)]
enum Phase { // wrong
    Day,
}

fn main() {}
