#![allow(dead_code)]
use bevy_ecs::prelude::*;
use netsync::prelude::*;

#[derive(Component, NetSync)]
struct TwoMasters(#[sync(predict, from_owner)] f32); // wrong

#[derive(Component, NetSync)]
struct Edited(#[sync(predict, diff)] Vec<u8>); // wrong

#[derive(Component, NetSync)]
struct NoInput(#[sync(once)] bool); // wrong

#[derive(Component, NetSync, Default)]
#[sync(input)]
struct Smooth(#[sync(interpolate)] f32); // wrong

#[derive(Component, NetSync, Default)]
#[sync(input, interval = 0.1)] // wrong
struct Slow(#[sync] f32);

#[derive(Component, NetSync)]
struct HalfPredicted {
    #[sync(interpolate, predict)]
    height: f32,
    #[sync(interpolate)] // wrong
    width: f32,
}

#[derive(Component, NetSync)]
#[sync(input)]
struct NoDefault(#[sync] bool); // wrong

fn main() {}
