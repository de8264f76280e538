#![allow(dead_code, unused_imports)]
use bevy_ecs::prelude::*;
use netsync::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Component, NetSync)]
struct NoOwner(#[sync(validate = check)] f32); // wrong

#[derive(Component, NetSync)]
struct BadValidator(#[sync(from_owner, validate = check)] u32); // wrong

fn check(_: OwnerWrite<f32>) -> Verdict<f32> {
    Verdict::Accept
}

#[derive(Component, NetSync)]
struct ZeroStep(#[sync(precision = 0)] f32); // wrong

#[derive(Component, NetSync)]
struct Switch(#[sync(precision = 0.1)] bool); // wrong

#[derive(Component, NetSync)]
struct NoAngle(#[sync(angle)] String); // wrong

#[derive(Component, NetSync)]
struct NoBlend(#[sync(interpolate)] String); // wrong

#[derive(Component, NetSync)]
struct TimedTwice(#[sync(interpolate, timed)] f32); // wrong

#[derive(Component, NetSync)]
struct TimedAndLossy(#[sync(unreliable, timed)] u8); // wrong

#[derive(Component, NetSync)]
struct TwoRates {
    #[sync(interpolate)]
    x: f32,
    #[sync(interpolate, interval = 0.5)] // wrong
    y: f32,
}

#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(reply = u32, unreliable)] // wrong
struct LossyRequest;

struct Opaque;

#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(reply = Opaque)] // wrong
struct BadReply;

#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(timed)] // wrong
struct TimedCommand;

fn main() {}
