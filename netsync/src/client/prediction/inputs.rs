//! Keeps the player's inputs for replays, and sends those that the server may lack.

use std::collections::VecDeque;

use bevy_ecs::prelude::*;

use super::{PredictedEntity, Prediction};
use crate::{
    base::{index::InputIndex, limits::MAX_PIECE, malformed::Malformed},
    client::{Client, replicas::Ids},
    schema::{
        Schema,
        input::{InputFields, InputType, InputValues},
    },
    wire::{
        Reader,
        confirmation::{Handle, StateHead},
        input::{Aged, InputEntry, Inputs, LowBits, MAX_STEPS},
        value::EntityMap,
    },
    world::simulation::latch::Latch,
};

/// A change is sent for at least this many steps, so that a late one is not lost too.
const LEAST_COVERED: u64 = 3;

/// Values, and the step from which or in which they count.
type Stamped = (u64, InputValues);

/// One input of one entity, over the latest steps. A value never changes once its step has run.
pub(super) struct InputLog {
    pub(super) input: InputIndex,
    pub(super) latch: Latch,
    /// Each change of the held values, oldest first. It is never empty.
    held: VecDeque<Stamped>,
    presses: VecDeque<Stamped>,
    /// In a replay: the presses that wait for a step, as they will on the server.
    overdue: VecDeque<InputValues>,
    /// The latest step with a change or a press.
    pub(super) changed_at: u64,
}

impl InputLog {
    /// It is sent from `step` on, as the server may have other values than the default.
    pub(super) fn new(input: InputIndex, ty: &InputType, step: u64) -> Self {
        let held = [(0, ty.held.defaults.clone())].into();
        let (presses, overdue) = Default::default();
        Self { input, latch: Latch::new(ty), held, presses, overdue, changed_at: step }
    }

    pub(super) fn drop_presses(&mut self) {
        self.presses.clear();
        self.latch.press = None;
    }

    pub(super) fn held_at(&self, step: u64) -> &InputValues {
        &self.held[self.held.partition_point(|(from, _)| *from <= step).saturating_sub(1)].1
    }

    fn hold(&mut self, step: u64, values: InputValues, ty: &InputType) {
        if !ty.held.same(self.held_at(step), &values) {
            self.held.push_back((step, values));
            self.changed_at = self.changed_at.max(step);
        }
    }

    /// Gives a new step what the game has written.
    pub(super) fn record(&mut self, step: u64, ty: &InputType) {
        self.hold(step, self.latch.held.clone(), ty);
        if let Some(press) = self.latch.press.take() {
            self.presses.push_back((step, press));
            self.changed_at = self.changed_at.max(step);
        }
    }

    /// Gives a new step what the server has for a client that has fallen silent.
    pub(super) fn record_rest(&mut self, step: u64, ty: &InputType) {
        self.hold(step, ty.held.at_rest(self.held_at(step)), ty);
    }

    /// Begins a replay in which the presses of these steps have yet to count.
    pub(super) fn set_overdue(&mut self, steps: std::ops::Range<u64>) {
        let overdue = self.presses.iter().filter(|(step, _)| steps.contains(step));
        self.overdue = overdue.map(|(_, press)| press.clone()).collect();
    }

    /// Whether anything has changed in these steps.
    pub(super) fn has_changes_in(&self, steps: std::ops::Range<u64>) -> bool {
        self.held.iter().skip(1).chain(&self.presses).any(|(step, _)| steps.contains(step))
    }

    /// Puts the input of a step into the entity's component.
    pub(super) fn apply(&mut self, world: &mut World, entity: Entity, ty: &InputType, step: u64) {
        ty.held.write(world, entity, self.held_at(step));
        let own = self.presses.iter().find(|(made_for, _)| *made_for == step);
        self.overdue.extend(own.map(|(_, press)| press.clone()));
        ty.press.write(
            world,
            entity,
            self.overdue.pop_front().as_ref().unwrap_or(&ty.press.defaults),
        );
    }

    /// Drops what no step from this one on needs.
    pub(super) fn drop_before(&mut self, step: u64) {
        while self.held.get(1).is_some_and(|(from, _)| *from <= step) {
            self.held.pop_front();
        }
        while self.presses.pop_front_if(|(made_for, _)| *made_for < step).is_some() {}
    }

    /// `first` and `newest` are the steps that the message covers.
    fn entry(
        &self,
        handle: Handle,
        ty: &InputType,
        ids: &Ids,
        (first, newest): (u64, u64),
        presses_from: u64,
    ) -> Option<InputEntry> {
        let aged = |fields: &InputFields, step: u64, values| {
            let map = &mut |local| Some(ids.server_id(local).unwrap_or(Entity::PLACEHOLDER));
            Some(Aged { age: newest - step, values: fields.encode(values, map).ok()? })
        };
        let changes =
            self.held.iter().filter(|(step, _)| *step > first).map(|(step, held)| (*step, held));
        let held = [(first, self.held_at(first))].into_iter().chain(changes);
        let presses = self.presses.iter().filter(|(step, _)| *step >= presses_from);
        Some(InputEntry {
            handle,
            input: self.input,
            held: held.map(|(step, held)| aged(&ty.held, step, held)).collect::<Option<_>>()?,
            presses: presses.filter_map(|(step, press)| aged(&ty.press, *step, press)).collect(),
        })
    }
}

impl PredictedEntity {
    /// Reads the inputs of an entity that the player doesn't own. Returns whether they have changed.
    pub(super) fn take_others_inputs(
        &mut self,
        head: &StateHead,
        state: &mut Reader,
        schema: &Schema,
        map: EntityMap,
    ) -> Result<bool, Malformed> {
        let old = std::mem::take(&mut self.others_inputs);
        let mut has_changed = old.len() != head.inputs.len();
        for (at, &input) in head.inputs.iter().enumerate() {
            let held = &schema.inputs[input].held;
            let values = held.read_state(state, map)?;
            has_changed |=
                old.get(at).is_none_or(|(other, old)| *other != input || !held.same(old, &values));
            self.others_inputs.push((input, values));
        }
        Ok(has_changed)
    }
}

impl Prediction {
    /// The first step for which the server may have nothing.
    pub(super) fn first_unheard(&self) -> u64 {
        self.confirmations
            .head
            .and_then(|head| head.heard)
            .map_or(1, |heard| heard.saturating_add(1))
    }

    /// The inputs with a change that the server may lack.
    fn unheard(&self) -> impl Iterator<Item = (Handle, &InputLog)> {
        let granted =
            self.entities.values().filter_map(|entity| Some((entity.handle?, &entity.inputs)));
        let logs = granted.flat_map(|(handle, logs)| logs.iter().map(move |log| (handle, log)));
        logs.filter(|(_, log)| log.changed_at >= self.first_unheard())
    }

    /// Whether a step has run that should be sent at once.
    pub(in crate::client) fn has_urgent_inputs(&self) -> bool {
        self.last_sent < self.last_step && self.is_stepping() && self.unheard().next().is_some()
    }
}

impl Client {
    /// Sends the inputs of the latest steps, and acknowledges the latest confirmation.
    pub(in crate::client) fn send_inputs(&mut self) {
        let prediction = &mut self.prediction;
        let Some(confirmed) = prediction.confirmations.head else { return };
        let is_stepping = prediction.is_stepping() && !prediction.steps.is_empty();
        if !std::mem::take(&mut prediction.confirmations.owes_acknowledgement) && !is_stepping {
            return;
        }
        let mut message =
            Inputs { acknowledged: LowBits::of(confirmed.tick.0), ..Inputs::default() };
        if is_stepping {
            self.add_steps(&mut message);
        }
        let bytes = message.to_bytes(|input| self.schema.inputs[input].layouts());
        let Some(link) = self.connection.admitted_link() else { return };
        if message.entries.is_empty() {
            link.send_idle(bytes);
        } else if bytes.len() <= MAX_PIECE {
            link.send_unreliable(bytes.into());
        } else if link.unsent() == 0 {
            link.send(&bytes);
        }
    }

    fn add_steps(&mut self, message: &mut Inputs) {
        let prediction = &mut self.prediction;
        let newest = prediction.last_step;
        let first_timely = prediction.clock.first_timely;
        let first = if prediction.unheard().next().is_some() {
            first_timely.min((newest + 1).saturating_sub(LEAST_COVERED))
        } else {
            first_timely.max(prediction.last_sent + 1).min(newest)
        };
        message.newest_step = LowBits::of(newest);
        message.steps = (newest + 1 - first).min(MAX_STEPS).min(prediction.steps.len() as u64);
        prediction.last_sent = newest;

        let covered = prediction.steps.len() - message.steps as usize..;
        for record in prediction.steps.range_mut(covered.clone()) {
            record.sent_at.get_or_insert(self.clock.local());
        }
        let views =
            prediction.steps.range(covered).map(|record| Some(LowBits::of_time(record.view?)));
        message.views = views.collect::<Option<_>>().unwrap_or_default();

        let patience = self.settings.step.patience(self.game_clock.pace.speed);
        let presses_from = prediction
            .first_unheard()
            .max(first_timely.saturating_sub(patience))
            .max(newest.saturating_sub(MAX_STEPS));
        let steps = (newest + 1 - message.steps, newest);
        let entries = prediction.unheard().filter_map(|(handle, log)| {
            log.entry(
                handle,
                &self.schema.inputs[log.input],
                &self.replicas.ids,
                steps,
                presses_from,
            )
        });
        message.entries = entries.collect();
        message.entries.sort_unstable_by_key(|entry| (entry.handle, entry.input));
    }
}
