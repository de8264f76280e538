#![allow(dead_code, unused_imports)]
use bevy_ecs::prelude::*;
use netsync::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Component, NetSync)]
struct Counter {
    #[sync(hook = takes_a_string)] // wrong
    count: u32,
    #[sync(server_hook = takes_nothing)] // wrong
    other: u32,
    #[sync(hook = missing)] // wrong
    third: u32,
}

fn takes_a_string(_: FieldChange<String>) {}

fn takes_nothing() {}

fn main() {}
