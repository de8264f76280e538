//! Takes in a client's inputs. Nothing that they say makes the server wait, or run a step again.

use std::time::Duration;

use bevy_ecs::prelude::*;
use bevy_time::{Time, Virtual};

use super::predictor::Predictor;
use crate::{
    base::{
        limits::Bounds, malformed::Malformed, report, running::Running, strike::Offence, time::Tick,
    },
    schema::{Schema, field::FieldType, input::BadInput},
    server::{
        Server,
        connections::{conduct, naming::Naming},
    },
    wire::{
        Reader,
        confirmation::Slack,
        input::{Aged, InputEntry, Inputs},
    },
};

/// A client shows the past of a confirmation that it has by up to this, and two ticks' or steps' time.
const MAX_VIEW_LAG: Duration = Duration::from_millis(120);

/// The steps that a message brings.
#[derive(Clone, Copy)]
struct News {
    /// The first one for which nothing has arrived before, whether or not the message covers it.
    first_unheard: u64,
    newest: u64,
    /// The latest step that the server has run.
    last_run: u64,
}

/// Handles the inputs from `client`.
pub(crate) fn receive(
    world: &mut World,
    client: Entity,
    mut reader: Reader,
) -> Result<(), Malformed> {
    let offence = Running::<Server>::with(world, |server, world| {
        let message = Inputs::read(&mut reader, |input| {
            server.schema.inputs.get(input).map(|ty| ty.layouts())
        })?;
        let Some(peer) = server.peers.get_mut(client) else { return Ok(None) };
        // Judging an entity in an input needs the rest of the peer.
        let Some(mut predictor) = peer.predictor.take() else {
            return Ok(message.entries.first().map(|entry| not_theirs(&server.schema, entry)));
        };
        let offence = server.take_inputs(world, client, &mut predictor, &message).err();
        if let Some(peer) = server.peers.get_mut(client) {
            peer.predictor = Some(predictor);
        }
        Ok::<_, Malformed>(offence)
    });
    if let Some(offence) = offence.transpose()?.flatten() {
        conduct::strike(world, client, offence);
    }
    Ok(())
}

fn not_theirs(schema: &Schema, entry: &InputEntry) -> Offence {
    let command = schema.inputs[entry.input].identity.name.clone();
    Offence::NotTheirs { command, target: Entity::PLACEHOLDER }
}

impl Server {
    fn take_inputs(
        &mut self,
        world: &World,
        client: Entity,
        predictor: &mut Predictor,
        message: &Inputs,
    ) -> Result<(), Offence> {
        let (Some(simulation), Some(peer)) = (&self.simulation, self.peers.get(client)) else {
            return Ok(());
        };
        if let Some(tick) = message.acknowledged.near(predictor.sent.0).map(Tick)
            && tick > predictor.hidden_at
            && tick <= predictor.sent
        {
            predictor.acknowledged = predictor.acknowledged.max(tick);
        }
        let last_run = simulation.last_step;
        let first_unheard = predictor.heard.map_or(0, |heard| heard + 1);
        // A stall of the server's own can leave an honest client this far ahead.
        let farthest = last_run + self.settings.step.horizon(self.clock.game_pace.speed);
        let newest = message.newest_step.near(last_run);
        let Some(newest) = newest
            .filter(|&newest| message.steps > 0 && (first_unheard..=farthest).contains(&newest))
        else {
            return Ok(());
        };
        let news = News { first_unheard, newest, last_run };
        predictor.heard = Some(newest);
        predictor.heard_until = newest.max(last_run);
        let slack =
            self.slack(world, first_unheard.max((newest + 1).saturating_sub(message.steps)));
        if predictor.slack.is_none_or(|least| slack.millis < least.millis) {
            predictor.slack = Some(slack);
        }
        self.take_views(predictor, message, news);

        let mut naming = Naming::new(world, &self.groups, peer, &self.endpoint, self.clock.now);
        let warnings = &mut self.unseen_warnings;
        let name = &mut |field: &FieldType, entity| {
            let named = naming.map(entity, field.options.unseen_entities);
            naming.explain(&field.label, warnings);
            named
        };
        let bounds = self.settings.limits.shared.value;
        let mut last = None;
        for entry in &message.entries {
            // The order keeps an input from being named twice.
            let key = Some((entry.handle, entry.input));
            if entry.handle >= predictor.next_handle || std::mem::replace(&mut last, key) >= key {
                return Err(not_theirs(&self.schema, entry));
            }
            take_entry(&self.schema, predictor, entry, news, bounds, name).map_err(|error| {
                report::warn(
                    world,
                    (),
                    format_args!("refused an input from client {}: {error}", peer.id),
                );
                Offence::Malformed { detail: error.to_string() }
            })?;
        }
        Ok(())
    }

    /// How much time an input for `step` has to spare, if it arrives in this frame.
    fn slack(&self, world: &World, step: u64) -> Slack {
        let interval = self.settings.step;
        // An input is in time up to the frame that runs its step, which leaves a slow server a whole step
        // to spare by itself. A faster one asks for the rest.
        let margin = interval.0.saturating_sub(world.resource::<Time<Virtual>>().delta());
        let spare =
            interval.time_of(step).as_secs_f64() - (self.clock.game_time + margin).as_secs_f64();
        Slack { step, millis: (spare * 1000.0).floor() as i64 }
    }

    fn take_views(&self, predictor: &mut Predictor, message: &Inputs, news: News) {
        let Some(simulation) = self.simulation.as_ref().filter(|_| !message.views.is_empty())
        else {
            return;
        };
        let oldest_tick = simulation.ticks.front().map_or(0, |(tick, _)| tick.0);
        let at = predictor.acknowledged.0.checked_sub(oldest_tick);
        let acknowledged = at.and_then(|at| simulation.ticks.get(at as usize));
        let interval = self.settings.send_interval.max(self.settings.step.0);
        for (age, view) in (0..message.steps).rev().zip(&message.views) {
            let step = news.newest.checked_sub(age).filter(|&step| step >= news.first_unheard);
            let (Some(step), Some(view)) = (step, view.time_near(self.clock.now)) else {
                continue;
            };
            let lag = MAX_VIEW_LAG + interval.saturating_mul(2) + self.settings.step.time_of(age);
            let earliest =
                acknowledged.map_or(Duration::ZERO, |&(_, time)| time.saturating_sub(lag));
            predictor.views.claim(step, view.max(earliest), news.last_run);
        }
    }
}

/// Adds what is new in the entry to its stream. A grant that has ended is no fault of the client's.
fn take_entry(
    schema: &Schema,
    predictor: &mut Predictor,
    entry: &InputEntry,
    news: News,
    bounds: Bounds,
    name: &mut dyn FnMut(&FieldType, Entity) -> Entity,
) -> Result<(), BadInput> {
    let ty = &schema.inputs[entry.input];
    let Some(grant) = predictor.grants.get_mut(&entry.handle) else { return Ok(()) };
    let Some((_, stream)) = grant.streams.iter_mut().find(|(input, _)| *input == entry.input)
    else {
        return Ok(());
    };
    let step_of = |aged: &Aged| news.newest.saturating_sub(aged.age);
    let mut is_late = false;
    // The first values that arrive for a step stay.
    let in_force = entry.held.iter().rposition(|change| step_of(change) <= news.first_unheard);
    for change in &entry.held[in_force.unwrap_or(0)..] {
        if change.values != stream.newest {
            let step = step_of(change).max(news.first_unheard);
            stream.changes.push_back((step, ty.held.decode(&change.values, bounds, name)?));
            stream.newest.clone_from(&change.values);
            is_late |= step <= news.last_run;
        }
    }
    for press in entry.presses.iter().filter(|press| step_of(press) >= news.first_unheard) {
        stream.presses.push_back((step_of(press), ty.press.decode(&press.values, bounds, name)?));
        is_late |= step_of(press) <= news.last_run;
    }
    grant.late_inputs = grant.late_inputs.wrapping_add(is_late.into());
    Ok(())
}
