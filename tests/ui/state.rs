#![allow(dead_code, unused_imports)]
use bevy_ecs::prelude::*;
use netsync::prelude::*;

#[derive(Component, NetSync)]
struct NoCollection(#[sync(diff)] String); // wrong

#[derive(Component, NetSync)]
struct LossyEdits(#[sync(diff, unreliable)] Vec<u8>); // wrong

#[derive(Component, NetSync)]
struct NotDerived(#[sync(nested)] u32); // wrong

#[derive(NetSync)]
struct Inner(#[sync] f32);

#[derive(Component, NetSync)]
struct RoundedStruct(#[sync(nested, precision = 0.1)] Inner); // wrong

#[derive(Component, NetSync)]
struct NoDefault(#[sync(private)] Entity); // wrong

#[derive(Component, NetSync)]
struct EditsOfAnother(#[sync(diff, hook = count)] Vec<u8>); // wrong

fn count(_: Edits<Vec<u32>>) {}

fn main() {}
