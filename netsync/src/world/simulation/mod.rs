//! The [`Simulate`] schedule, and what its steps have in common on a server and on a client.
//!
//! - A [`latch`] carries what a game writes to an input in `Update` into the steps.
//! - [`roll_back`] has the local state that a replay restores.
//! - [`pasts`] keeps what `Rewind` looks at.

pub(crate) mod latch;
pub(crate) mod pasts;
pub(crate) mod roll_back;
pub(crate) mod spawning;

use std::time::Duration;

use bevy_app::App;
use bevy_ecs::{
    prelude::*,
    schedule::{
        InternedScheduleLabel, LogLevel, ScheduleBuildSettings, ScheduleLabel,
        SingleThreadedExecutor,
    },
};
use bevy_reflect::{Reflect, std_traits::ReflectDefault};
use bevy_time::Time;
use netsync_derive::NetSync;

use self::{
    pasts::Rewindable,
    roll_back::RollBacks,
    spawning::{SpawnKey, Tally},
};
use super::steps::{Key, Moment, Stepper, Steps};
use crate::{
    base::{clock::NetClock, running::Running, session::Current, step::StepInterval},
    schema::{component, description::NetSync as _, storage::Storage},
};

/// The schedule for the rules that an owner predicts and the server decides.
///
/// Each run is a *step* of a [fixed length](crate::NetSyncPlugin::with_step_interval), which
/// `Res<Time>` tells. It runs on a server, and on a client that predicts something, in
/// [`NetSyncSystems::Simulate`](crate::NetSyncSystems::Simulate). A client runs a step again after a
/// correction, so the systems must give the same result from the same state and input. See
/// [Prediction](crate::manual::prediction) in the manual.
#[derive(ScheduleLabel, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Simulate;

/// The schedule that begins each step, just before [`Simulate`]. It is meant for plugins that have to
/// prepare something for the game's rules.
#[derive(ScheduleLabel, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PreSimulate;

/// The schedule that ends each step, just after [`Simulate`]. It is the place for a physics engine.
#[derive(ScheduleLabel, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PostSimulate;

/// The schedules of one step, in order.
fn schedules() -> [InternedScheduleLabel; 3] {
    [PreSimulate.intern(), Simulate.intern(), PostSimulate.intern()]
}

/// Has a client run the steps even while it predicts nothing.
#[derive(Resource)]
pub(crate) struct OnEveryClient;

/// The step of [`Simulate`] that is running, or outside that schedule the latest one.
#[derive(Resource, Clone, Copy, Debug, Default, Reflect)]
#[reflect(Resource, Debug)]
#[type_path = "netsync::prediction"]
pub struct Step {
    number: u64,
    is_replay: bool,
    is_running: bool,
}

impl Step {
    /// The step's number, which is the same on every machine. Seed random choices with it.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Whether this machine has run the step before, and does so again after a correction.
    pub fn is_replay(&self) -> bool {
        self.is_replay
    }
}

/// Marks an entity that this machine simulates: the server has it, and so does the entity's owner.
///
/// Insert it on the server, unless the entity has an input, which requires it. The owner then predicts
/// the entity's `predict` fields, and its [`SyncTransform`](crate::SyncTransform) unless that is
/// `from_owner`. Filter on it in those systems of [`Simulate`] that query no input.
#[derive(Component, Clone, Copy, Debug, Default, Reflect)]
#[reflect(Component, Debug, Default)]
#[require(Tally)]
#[type_path = "netsync::prediction"]
pub struct Predicted;

/// Has every player who sees the entity predict it, as for a ball that several of them push.
///
/// Insert it on the server. Each of those players then has [`Predicted`] on it. One who doesn't own it
/// predicts only its public fields, and has its inputs with the held values that the server last used.
/// [`Rewind`](crate::Rewind) leaves the entity out, since nobody sees it in the past.
#[derive(Component, NetSync, Clone, Copy, Debug, Default, Reflect)]
#[reflect(Component, Debug, Default)]
#[require(Predicted)]
#[sync(name = "netsync::PredictedByAll")]
#[type_path = "netsync::prediction"]
pub struct PredictedByAll;

/// On a remote client: the server has had another value after some step than this machine predicted.
///
/// It is triggered once for each field that differs, after the replay.
#[derive(Event, Clone, Debug)]
#[non_exhaustive]
pub struct Mispredicted {
    /// The entity.
    pub entity: Entity,
    /// What differed: a field such as `Boxer.push`, a component that one side lacked, or one of
    /// `teleport`, `spawn_predicted` and `despawn_predicted`.
    pub field: String,
    /// The [number](Step::number) of the step.
    pub step: u64,
    /// How many steps this machine has run again.
    pub steps_replayed: u64,
    /// Whether one of this player's inputs has reached the server too late for its step. If so, the
    /// link is the likely cause, and not the game's rules.
    pub had_late_input: bool,
}

pub(crate) fn plugin(app: &mut App) {
    app.init_resource::<Step>().init_resource::<RollBacks>();
    for label in schedules() {
        app.edit_schedule(label, |schedule| {
            // Two systems without an order could otherwise run differently in two builds.
            schedule.set_executor(SingleThreadedExecutor::new());
        });
    }
    app.edit_schedule(Simulate, |schedule| {
        schedule.set_build_settings(ScheduleBuildSettings {
            ambiguity_detection: LogLevel::Warn,
            ..schedule.get_build_settings()
        });
    });
    let world = app.world_mut();
    component::register::<SpawnKey, _>(world, SpawnKey::describe(), Storage::of::<SpawnKey>());
    let storage = Storage::of::<Rewindable>();
    component::register::<Rewindable, _>(world, Rewindable::describe(), storage);
    let storage = Storage::of::<PredictedByAll>();
    component::register::<PredictedByAll, _>(world, PredictedByAll::describe(), storage);
}

/// Whether the game has put any system in a step.
pub(crate) fn has_systems(world: &World) -> bool {
    schedules().into_iter().any(|label| is_in_use(world, label))
}

fn is_in_use(world: &World, label: InternedScheduleLabel) -> bool {
    world.resource::<Schedules>().get(label).is_some_and(|schedule| schedule.systems_len() > 0)
}

/// Whether the caller is within a step of [`Simulate`].
pub(crate) fn is_running(world: &World) -> bool {
    world.get_resource::<Step>().is_some_and(|step| step.is_running)
}

/// One run of [`Simulate`].
pub(crate) struct StepRun {
    pub(crate) number: u64,
    pub(crate) is_replay: bool,
    /// The earliest step that this machine may yet go back to.
    pub(crate) replays_from: u64,
    pub(crate) interval: StepInterval,
    /// When it is due, on the server's clock.
    pub(crate) moment: Moment,
    /// On a client: lists the interpolated components that it predicts.
    pub(crate) moved: fn(&World) -> Vec<Key>,
    /// Brings riders in line with their platforms.
    pub(crate) place: fn(&mut World),
}

impl StepRun {
    /// Runs the game's systems, which may end the session.
    pub(crate) fn run(self, world: &mut World) {
        let Self { number, is_replay, replays_from, interval, moment, moved, place } = self;
        let current = Current::of(world);
        if Running::<Steps>::with(world, |steps, world| steps.platforms.begin(world, number))
            == Some(true)
        {
            place(world);
        }
        let keys = moved(world);
        Running::<Steps>::with(world, |steps, world| {
            steps.watch(Stepper::Simulate).begin(world, keys, moment);
        });
        let game_time = interval.time_of(number);
        let frame_time =
            std::mem::replace(&mut *world.resource_mut(), time_of_step(game_time, interval));
        let frame_clock = world.resource::<NetClock>().clone();
        *world.resource_mut() = NetClock { now: moment.exact_time(), game_time, ..frame_clock };
        *world.resource_mut() = Step { number, is_replay, is_running: true };

        for label in schedules() {
            if current.holds(world) && is_in_use(world, label) {
                world.run_schedule(label);
                world.flush();
            }
        }

        *world.resource_mut() = Step { number, is_replay: false, is_running: false };
        *world.resource_mut() = frame_time;
        if current.holds(world) {
            *world.resource_mut() = frame_clock;
            place(world);
            let keys = moved(world);
            Running::<Steps>::with(world, |steps, world| {
                steps.platforms.end(world, number, replays_from);
                steps.watch(Stepper::Simulate).end(world, keys)
            });
        }
    }
}

fn time_of_step(game_time: Duration, interval: StepInterval) -> Time {
    let mut time = Time::default();
    time.advance_to(game_time.saturating_sub(interval.0));
    time.advance_by(interval.0);
    time
}

/// Sets how far the frame is on the way from the latest step to the next.
pub(crate) fn set_fraction(world: &mut World, fraction: f32) {
    if let Some(steps) = Running::<Steps>::get_mut(world) {
        steps.simulated_fraction = fraction;
    }
}
