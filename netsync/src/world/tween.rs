//! A move that is sent once and read from the shared clock.

use std::time::Duration;

use bevy_reflect::Reflect;
use serde::{Deserialize, Serialize};

use crate::base::{clock::NetClock, interpolate::Interpolate};

/// The type of a synced field that reaches a value in a given time, at a steady pace.
///
/// A move is sent once. Every machine works out the rest from its [`NetClock`], so all of them see
/// it at the same point, including a client that joins during the move. It runs on the server's
/// [game time](NetClock::game_time), and so stands still while the server's game is paused.
///
/// ```
/// # use std::time::Duration;
/// # use bevy_ecs_0_19::{self as bevy_ecs, prelude::*};
/// # use bevy_math_0_19::Vec3;
/// # use bevy_transform_0_19::components::Transform;
/// # use netsync::prelude::*;
/// #[derive(Component, NetSync)]
/// #[require(Transform)]
/// struct Lift {
///     #[sync]
///     position: Tween<Vec3>,
/// }
///
/// // On the server.
/// fn go_up(mut lift: Single<&mut Lift>, clock: Res<NetClock>) {
///     lift.position.move_to(Vec3::Y * 10.0, Duration::from_secs(4), &clock);
/// }
///
/// // Everywhere.
/// fn place(mut lifts: Query<(&Lift, &mut Transform)>, clock: Res<NetClock>) {
///     for (lift, mut transform) in &mut lifts {
///         transform.translation = lift.position.value(&clock);
///     }
/// }
/// ```
///
/// For an angle use `Tween<Rot2>` or `Tween<Quat>`, which turn the short way round.
///
/// A move ends when the server that it began on stops. A `Tween` that outlasts that server, on a
/// level object or in a saved game, is at its target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, Reflect)]
#[type_path = "netsync::tween"]
pub struct Tween<T> {
    target: T,
    /// The latest move. It is `None` before the first one, and after a jump.
    way: Option<Way<T>>,
}

/// Where and when a move began, and how long it takes.
///
/// Saved games store this and [`Tween`] through serde or reflection, so the names of both types, and
/// the names, types and order of their fields, must stay as they are.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Reflect)]
#[type_path = "netsync::tween"]
struct Way<T> {
    from: T,
    /// Identifies the run of the server whose clock `start` was read from, or is [`ANY_RUN`].
    run: u32,
    start: Duration,
    duration: Duration,
}

/// The run of a clock that is offline. A move that began then is valid on any clock.
const ANY_RUN: u32 = 0;

impl<T> Tween<T> {
    /// A tween that is at rest at `value`.
    pub const fn new(value: T) -> Self {
        Self { target: value, way: None }
    }

    /// The value at which the move ends, or has ended.
    pub fn target(&self) -> &T {
        &self.target
    }

    /// The time until the target is reached, which is zero from then on.
    pub fn remaining(&self, clock: &NetClock) -> Duration {
        let Some(way) = self.way(clock) else { return Duration::ZERO };
        way.start.saturating_add(way.duration).saturating_sub(clock.game_time())
    }

    /// The latest move, unless it was timed by the clock of another run of a server.
    fn way(&self, clock: &NetClock) -> Option<&Way<T>> {
        self.way.as_ref().filter(|way| way.run == clock.run || way.run == ANY_RUN)
    }
}

impl<T: Interpolate + Clone> Tween<T> {
    /// Starts a move from the present value that reaches `target` after `duration`. With a duration
    /// of zero it jumps there.
    pub fn move_to(&mut self, target: T, duration: Duration, clock: &NetClock) {
        let way =
            Way { from: self.value(clock), run: clock.run, start: clock.game_time(), duration };
        let way = if duration.is_zero() { None } else { Some(way) };
        *self = Self { target, way };
    }

    /// The present value.
    ///
    /// A client hears of a move a little after it began, and picks it up there.
    pub fn value(&self, clock: &NetClock) -> T {
        let Some(Way { from, start, duration, .. }) = self.way(clock) else {
            return self.target.clone();
        };
        let elapsed = clock.game_time().saturating_sub(*start);
        if elapsed >= *duration {
            self.target.clone()
        } else if elapsed.is_zero() {
            from.clone()
        } else {
            from.interpolate(&self.target, elapsed.div_duration_f64(*duration) as f32)
        }
    }
}
