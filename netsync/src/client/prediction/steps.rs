//! Runs a remote client's steps: a replay if one is needed, and then the new ones.

use std::time::Duration;

use bevy_ecs::{prelude::*, world::CommandQueue};
use bevy_time::{Real, Time};

use super::{Life, StepRecord, history::State, mistakes, replay};
use crate::{
    base::{clock::NetClock, running::Running, session::Current},
    client::{self, Client, replicas::riders},
    world::{
        simulation::{self, StepRun, roll_back::RollBacks},
        steps::{Key, Moment, Stepper, Steps},
    },
};

pub(super) fn run(world: &mut World, current: Current) {
    let mut queue = CommandQueue::default();
    let game_time = Running::<Client>::with(world, |client, world| {
        client.drop_departed(world, &mut queue);
        client.begin_frame(world)
    });
    queue.apply(world);
    let Some(game_time) = game_time.flatten().filter(|_| current.holds(world)) else { return };
    riders::place(world);
    mistakes::begin(world);

    let restart = replay::run(world, current);
    let Some(client) = Running::<Client>::get(world).filter(|_| current.holds(world)) else {
        return;
    };
    let (interval, speed) = (client.settings.step, f64::from(client.game_clock.pace.speed));
    let (first, last) = (client.prediction.last_step + 1, interval.last_due(game_time));
    if first <= last {
        let view = Running::<Client>::with(world, Client::keep_view).flatten();
        for number in first..=last {
            Running::<Client>::with(world, |client, world| {
                client.add_step(world, number, number == last, view)
            });
            let overstep = game_time - interval.time_of(number);
            let now = world.resource::<NetClock>().now();
            let moment = Moment::of_step(now, overstep, interval.0, speed);
            if !run_new_step(world, current, number, moment) {
                return;
            }
        }
    }
    simulation::set_fraction(world, interval.fraction_after(last.max(first - 1), game_time));
    Running::<Client>::with(world, |client, world| {
        if let Some(before) = restart {
            client.note_correction(world, before);
        }
        client.end_frame(world);
    });
    mistakes::end(world);
}

/// Runs a step for the first time. What it does to the player's `from_owner` fields is true at `moment`,
/// and not ahead of the server.
fn run_new_step(world: &mut World, current: Current, number: u64, moment: Moment) -> bool {
    let owned = client::owned_samples(world);
    Running::<Steps>::with(world, |steps, world| {
        steps.watch(Stepper::Owner).begin(world, owned, moment)
    });
    if !run_step(world, current, number, false) {
        return false;
    }
    let owned = client::owned_samples(world);
    Running::<Steps>::with(world, |steps, world| steps.watch(Stepper::Owner).end(world, owned));
    true
}

/// Runs one step with its inputs, and saves its results. Returns whether the session goes on.
pub(super) fn run_step(world: &mut World, current: Current, number: u64, is_replay: bool) -> bool {
    let step =
        Running::<Client>::with(world, |client, world| client.begin_step(world, number, is_replay));
    let Some(step) = step else { return false };
    step.run(world);
    if !current.holds(world) {
        return false;
    }
    Running::<Client>::with(world, |client, world| client.end_step(world, number));
    true
}

/// The interpolated components that the player predicts.
fn predicted_samples(world: &World) -> Vec<Key> {
    let Some(Client { prediction, schema, .. }) = Running::get(world) else { return Vec::new() };
    let mut keys = Vec::new();
    for (table, ty) in schema.predicted() {
        let entities = prediction.entities.keys().copied();
        let moved =
            entities.filter(|&entity| ty.predicted_on(world, entity).meets(ty.roles.interpolated));
        keys.extend(moved.map(|entity| (entity, table)));
    }
    keys
}

impl Client {
    /// Takes what the game has written to its inputs. In a pause, the presses are dropped.
    pub(super) fn collect_inputs(&mut self, world: &mut World, is_paused: bool) {
        for (&entity, predicted) in &mut self.prediction.entities {
            for log in &mut predicted.inputs {
                log.latch.collect(world, entity, &self.schema.inputs[log.input], is_paused);
            }
        }
    }

    /// Keeps what the player is shown of the rewindable entities, and returns the time of that.
    fn keep_view(&mut self, world: &mut World) -> Option<Duration> {
        let prediction = &mut self.prediction;
        prediction.pasts.drop_gone(world, &self.schema);
        let entities: Vec<_> = prediction.rewindable.iter(world).collect();
        let view = self.replicas.smoothing.usual_time_of(&entities)?;
        let base = prediction.base_step(self.settings.step.horizon(self.game_clock.pace.speed));
        let keep_from = prediction.record(base).and_then(|record| record.view).unwrap_or(view);
        for entity in entities {
            prediction.pasts.push_live(world, &self.schema, entity, (view, keep_from));
        }
        Some(view)
    }

    /// Fixes the inputs of a new step.
    fn add_step(&mut self, world: &World, number: u64, is_last: bool, view: Option<Duration>) {
        let prediction = &mut self.prediction;
        // After a long frame the server has run some steps already, and without this client's say.
        let is_missed = number < prediction.clock.first_timely && !is_last;
        let is_starved =
            number > prediction.last_sent + self.settings.step.patience(self.game_clock.pace.speed);
        for log in prediction.entities.values_mut().flat_map(|entity| &mut entity.inputs) {
            let ty = &self.schema.inputs[log.input];
            if !is_missed {
                log.record(number, ty);
            } else if is_starved {
                log.record_rest(number, ty);
            }
        }
        prediction.last_step = number;
        let frame_time = world.resource::<Time<Real>>().delta();
        prediction.steps.push_back(StepRecord {
            number,
            view,
            frame_time,
            sent_at: None,
            resources: Default::default(),
        });
    }

    fn begin_step(&mut self, world: &mut World, number: u64, is_replay: bool) -> StepRun {
        let prediction = &mut self.prediction;
        for (&entity, predicted) in &mut prediction.entities {
            for log in &mut predicted.inputs {
                log.apply(world, entity, &self.schema.inputs[log.input], number);
            }
            for (input, held) in &predicted.others_inputs {
                let ty = &self.schema.inputs[*input];
                ty.held.write(world, entity, held);
                ty.press.write(world, entity, &ty.press.defaults);
            }
        }
        prediction.view = prediction.record(number).and_then(|record| record.view);
        let interval = self.settings.step;
        let due_at = self.game_clock.pace.when(interval.time_of(number));
        let moment =
            Moment::at(due_at.unwrap_or(world.resource::<NetClock>().now()), Some(interval.0));
        StepRun {
            number,
            is_replay,
            interval,
            moment,
            replays_from: prediction.base_step(interval.horizon(self.game_clock.pace.speed)),
            moved: predicted_samples,
            place: riders::place,
        }
    }

    fn end_step(&mut self, world: &World, number: u64) {
        let prediction = &mut self.prediction;
        for (&entity, predicted) in &mut prediction.entities {
            if matches!(predicted.life, Life::Alive | Life::Despawned) {
                let state =
                    State::of(world, &self.schema, entity, predicted.life == Life::Despawned);
                if let Some((_, before)) = predicted.history.last_key_value() {
                    state.synced.note_toggled(&before.synced, entity, &mut self.replicas);
                }
                predicted.history.insert(number, state);
            }
        }
        if let Some(record) =
            prediction.steps.iter_mut().rev().find(|record| record.number == number)
        {
            record.resources = world.resource::<RollBacks>().save(world, None);
        }
    }

    /// Gives the game its inputs back, and drops what no replay can need.
    fn end_frame(&mut self, world: &mut World) {
        let prediction = &mut self.prediction;
        let horizon = self.settings.step.horizon(self.game_clock.pace.speed);
        let base = prediction.base_step(horizon);
        // A late press, or a report of a late input, may be of an earlier step than the confirmed one.
        let keep_from = base.saturating_sub(horizon);
        while prediction.steps.pop_front_if(|record| record.number < keep_from).is_some() {}
        for record in prediction.steps.iter_mut().take_while(|record| record.number < base) {
            record.resources = Default::default();
        }
        for (&entity, predicted) in &mut prediction.entities {
            while let Some(oldest) =
                predicted.history.first_entry().filter(|oldest| *oldest.key() < base)
            {
                oldest.remove();
            }
            for log in &mut predicted.inputs {
                let ty = &self.schema.inputs[log.input];
                log.latch.give_back(world, entity, ty, log.held_at(prediction.last_step));
                if ty.press.read_if_other(world, entity, &ty.press.defaults).is_some() {
                    ty.press.write(world, entity, &ty.press.defaults);
                }
                log.drop_before(keep_from);
            }
        }
    }
}
