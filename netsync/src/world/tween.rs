//! A move that is sent once and read from the shared clock.

use std::time::Duration;

use bevy_reflect::Reflect;
use serde::{Deserialize, Serialize};

use crate::base::{clock::NetClock, interpolate::Interpolate};

/// The type of a synced field that reaches a value in a given time, at a steady pace.
///
/// A move is sent once. Every machine works out the rest from its [`NetClock`], so all of them see
/// it at the same point, also one that joins on the way.
///
/// ```
/// # use std::time::Duration;
/// # use bevy_ecs_0_19::{self as bevy_ecs, prelude::*};
/// # use bevy_math_0_19::Vec3;
/// # use bevy_transform_0_19::components::Transform;
/// # use netsync::prelude::*;
/// #[derive(Component, NetSync)]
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
/// A move ends with the server that it began on. One that outlasts it, on a level object or in a
/// saved game, is on its target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, Reflect)]
#[type_path = "netsync::tween"]
pub struct Tween<T> {
    target: T,
    /// `None` after a jump.
    way: Option<Way<T>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Reflect)]
#[type_path = "netsync::tween"]
struct Way<T> {
    from: T,
    /// The run of the server whose clock `start` is on, or zero for any.
    run: u32,
    start: Duration,
    duration: Duration,
}

impl<T> Tween<T> {
    /// Stands at `value`.
    pub const fn new(value: T) -> Self {
        Self { target: value, way: None }
    }

    /// Where it ends, or has ended.
    pub fn target(&self) -> &T {
        &self.target
    }

    /// How long until it is on the target; zero from then on.
    pub fn remaining(&self, clock: &NetClock) -> Duration {
        let end = self.way(clock).map(|way| way.start.saturating_add(way.duration));
        end.unwrap_or_default().saturating_sub(clock.now())
    }

    fn way(&self, clock: &NetClock) -> Option<&Way<T>> {
        self.way.as_ref().filter(|way| way.run == clock.run || way.run == 0)
    }
}

impl<T: Interpolate + Clone> Tween<T> {
    /// Sets off from the present value, to be on `target` after `duration`. Zero is a jump.
    pub fn move_to(&mut self, target: T, duration: Duration, clock: &NetClock) {
        let way = Way { from: self.value(clock), run: clock.run, start: clock.now(), duration };
        *self = Self { target, way: Some(way).filter(|_| !duration.is_zero()) };
    }

    /// The present value.
    ///
    /// A client hears of a move a little after it began, and picks it up there.
    pub fn value(&self, clock: &NetClock) -> T {
        let Some(Way { from, start, duration, .. }) = self.way(clock) else {
            return self.target.clone();
        };
        match clock.now().saturating_sub(*start) {
            gone if gone >= *duration => self.target.clone(),
            Duration::ZERO => from.clone(),
            gone => from.interpolate(&self.target, gone.div_duration_f64(*duration) as f32),
        }
    }
}
