//! Compares the latest confirmation with the history. If they differ, all that the player predicts goes
//! back to that step, since whatever stayed could act on the rest from the future.

use std::collections::BTreeMap;

use bevy_ecs::{prelude::*, world::CommandQueue};

use super::{
    Life, PredictedEntity,
    history::{Confirmed, Difference, State},
    steps,
};
use crate::{
    base::{index::TableIndex, running::Running, session::Current},
    client::{
        Client,
        replicas::{ComponentKey, disabling},
    },
    schema::{Schema, access::Boxed, hook::FieldKey},
    world::{
        simulation::{
            Mispredicted,
            roll_back::{RollBacks, Saved},
        },
        steps::note_jump as forget_blend,
        transform::{riding, velocity},
    },
};

/// A difference in one entity.
struct Miss {
    entity: Entity,
    step: u64,
    difference: Difference,
}

/// What the comparison has found.
#[derive(Default)]
struct Verdict {
    misses: Vec<Miss>,
    /// Whether the history is of no use for the confirmed step, although nothing was mispredicted.
    has_gap: bool,
    had_late_input: bool,
}

/// How an entity stood before a replay.
pub(super) struct Before {
    entity: Entity,
    state: Confirmed,
    interpolated: Vec<(TableIndex, Vec<Boxed>)>,
}

/// Replays if the latest confirmation calls for it. If the player has fallen behind the confirmed step,
/// this only goes there, and returns how things stood for when it has caught up.
pub(super) fn run(world: &mut World, current: Current) -> Option<Vec<Before>> {
    let client = Running::<Client>::get_mut(world).filter(|client| !client.prediction.is_idle)?;
    if !std::mem::take(&mut client.prediction.confirmations.is_unchecked) {
        return None;
    }
    let confirmed = client.prediction.confirmations.head?.step;
    let last_step = client.prediction.last_step;
    let mut verdict = client.compare(confirmed);
    let is_wrong = verdict.has_gap || !verdict.misses.is_empty() || last_step < confirmed;
    let mut queue = CommandQueue::default();
    if !is_wrong && !client.prediction.forces_replays {
        client.accept_endings(confirmed, &mut queue);
        queue.apply(world);
        return None;
    }
    let before = Running::<Client>::with(world, |client, world| client.how_things_stand(world))?;
    let old = roll_back(world, current, confirmed)?;
    for number in confirmed + 1..=last_step {
        if !steps::run_step(world, current, number, true) {
            return None;
        }
    }
    let restart = Running::<Client>::with(world, |client, world| {
        client.end_replay(&mut queue);
        if !is_wrong {
            verdict.misses.extend(client.first_change(&old));
        }
        let steps_replayed = last_step.saturating_sub(confirmed);
        client.report(verdict, steps_replayed, &mut queue);
        if last_step < confirmed {
            return Some(before);
        }
        client.note_correction(world, before);
        None
    });
    queue.apply(world);
    restart.flatten()
}

/// Puts all that the player predicts as it was after the `confirmed` step. Returns the states of the later
/// steps, or `None` if the session has ended.
fn roll_back(
    world: &mut World,
    current: Current,
    confirmed: u64,
) -> Option<Vec<(Entity, BTreeMap<u64, State>)>> {
    let mut queue = CommandQueue::default();
    let (later, saved) = Running::<Client>::with(world, |client, world| {
        client.restore(world, confirmed, &mut queue)
    })?;
    let roll_backs = world.resource::<RollBacks>().clone();
    for (entity, saved) in &saved {
        roll_backs.restore(world, *entity, saved);
    }
    // This comes second, as a component that is new in the confirmation may require a local one.
    queue.apply(world);
    if !current.holds(world) {
        return None;
    }
    Running::<Client>::with(world, |Client { prediction, replicas, .. }, world| {
        for &entity in prediction.entities.keys() {
            let machine = replicas.smoothing_and_machine().2;
            if riding::Machine::moves(&machine, world, entity) {
                riding::follow_pose(world, entity, &machine, &mut queue);
            }
        }
    });
    queue.apply(world);
    Running::<Client>::with(world, |client, world| client.save_restored(world, confirmed));
    current.holds(world).then_some(later)
}

impl PredictedEntity {
    /// Whether the server would have the entity after this step, if all had gone as predicted.
    fn should_exist(&self, step: u64) -> bool {
        match self.history.get(&step) {
            Some(state) => !state.is_despawned,
            None => {
                !matches!(self.life, Life::Gone(_))
                    && self.spawn.is_none_or(|spawn| spawn.step <= step)
            }
        }
    }
}

impl Client {
    fn compare(&mut self, step: u64) -> Verdict {
        let mut verdict = Verdict::default();
        // No confirmation follows one without grants, so that has to end the spawns that are left.
        let mut entities = self.prediction.entities.values();
        verdict.has_gap = std::mem::take(&mut self.replicas.predicted.is_out_of_step)
            | std::mem::take(&mut self.prediction.confirmations.has_new_inputs)
            || (self.prediction.confirmations.grants.is_empty()
                && entities.any(|entity| {
                    entity.server.is_none() && !matches!(entity.life, Life::Gone(_))
                }));
        let unheard = self.prediction.first_unheard()..step + 1;
        for (&entity, predicted) in &mut self.prediction.entities {
            if let Some(grant) = predicted
                .handle
                .and_then(|handle| self.prediction.confirmations.grants.get(&handle))
            {
                let counted = std::mem::replace(&mut predicted.late_inputs, grant.head.late_inputs);
                verdict.had_late_input |= counted != grant.head.late_inputs
                    || predicted.inputs.iter().any(|log| log.has_changes_in(unheard.clone()));
            }
            let differences = match (&predicted.confirmed, predicted.history.get(&step)) {
                (Some(_), Some(state)) if state.is_despawned => vec![Difference::Despawn],
                (Some(confirmed), Some(state)) => state.synced.differences(confirmed, &self.schema),
                (None, _) if !predicted.should_exist(step) => Vec::new(),
                (None, Some(_)) if predicted.server.is_some() => vec![Difference::Despawn],
                // Its spawner tells of a spawn that the server has refused, unless that has gone too.
                _ => {
                    verdict.has_gap = true;
                    Vec::new()
                }
            };
            verdict.misses.extend(differences.into_iter().map(|difference| Miss {
                entity,
                step,
                difference,
            }));
        }
        verdict
    }

    /// Without a replay: gives up the entities that have ended by the confirmed step, as predicted.
    fn accept_endings(&mut self, confirmed: u64, queue: &mut CommandQueue) {
        let gone = Life::Gone(self.prediction.confirmations.awaited_frame);
        for (&entity, predicted) in &mut self.prediction.entities {
            let has_ended = predicted.confirmed.take().is_none()
                && (predicted.has_ended || predicted.history.contains_key(&confirmed));
            if has_ended && !matches!(predicted.life, Life::Gone(_)) {
                predicted.set_life(entity, gone, queue);
                predicted.history.clear();
            }
        }
    }

    fn how_things_stand(&self, world: &World) -> Vec<Before> {
        let alive =
            self.prediction.entities.iter().filter(|(_, predicted)| predicted.life == Life::Alive);
        let stands = |(&entity, _): (&Entity, _)| {
            let interpolated = self.schema.predicted().filter_map(|(table, ty)| {
                let is_interpolated = ty.predicted_on(world, entity).meets(ty.roles.interpolated);
                Some((table, ty.read_interpolated(world, entity).filter(|_| is_interpolated)?))
            });
            Before {
                entity,
                state: Confirmed::of(world, &self.schema, entity),
                interpolated: interpolated.collect(),
            }
        };
        alive.map(stands).collect()
    }

    /// Writes the confirmed values. Returns each entity's states after that step, and the local state of
    /// that step, which is `None`'s for the resources.
    fn restore(
        &mut self,
        world: &mut World,
        step: u64,
        queue: &mut CommandQueue,
    ) -> (Vec<(Entity, BTreeMap<u64, State>)>, Vec<(Option<Entity>, Saved)>) {
        let prediction = &mut self.prediction;
        let patience = self.settings.step.patience(self.game_clock.pace.speed);
        let overdue = prediction.first_unheard().max((step + 1).saturating_sub(patience))..step + 1;
        let (mut later, mut saved) = (Vec::new(), Vec::new());
        for (&entity, predicted) in &mut prediction.entities {
            later.push((entity, predicted.history.split_off(&(step + 1))));
            let Some(confirmed) = predicted.confirmed.take() else {
                let life = match predicted.life {
                    Life::Gone(awaited) => Life::Gone(awaited),
                    _ if predicted.server.is_none() => Life::Unborn,
                    _ => Life::Gone(prediction.confirmations.awaited_frame),
                };
                predicted.set_life(entity, life, queue);
                predicted.history.clear();
                continue;
            };
            predicted.set_life(entity, Life::Alive, queue);
            confirmed.restore(world, &self.replicas, entity, queue);
            // The replay makes the blend anew.
            forget_blend(world, entity);
            if let Some(state) = predicted.history.get(&step) {
                saved.push((Some(entity), state.local.clone()));
            }
            for log in &mut predicted.inputs {
                log.set_overdue(if prediction.last_step > step { overdue.clone() } else { 0..0 });
            }
        }
        if let Some(record) = prediction.record(step) {
            saved.push((None, record.resources.clone()));
        }
        if prediction.last_step < step {
            prediction.restart_from(step);
        }
        (later, saved)
    }

    /// Makes the restored state that of the history, since a paused server confirms one step many times.
    fn save_restored(&mut self, world: &World, step: u64) {
        let prediction = &mut self.prediction;
        for (&entity, predicted) in
            prediction.entities.iter_mut().filter(|(_, predicted)| predicted.life == Life::Alive)
        {
            predicted.history.insert(step, State::of(world, &self.schema, entity, false));
        }
    }

    /// Gives up the predicted spawns that the replay has not spawned again.
    fn end_replay(&mut self, queue: &mut CommandQueue) {
        let gone = Life::Gone(self.prediction.confirmations.awaited_frame);
        for (&entity, predicted) in &mut self.prediction.entities {
            if predicted.life == Life::Unborn {
                predicted.set_life(entity, gone, queue);
            }
            for log in &mut predicted.inputs {
                log.set_overdue(0..0);
            }
        }
    }

    /// The earliest state that a replay from the right values has changed.
    fn first_change(&self, old: &[(Entity, BTreeMap<u64, State>)]) -> Option<Miss> {
        let first_of = |(entity, old): &(Entity, BTreeMap<u64, State>)| {
            let history = &self.prediction.entities.get(entity)?.history;
            old.iter().find_map(|(&step, old)| {
                let difference = first_difference(old, history.get(&step), &self.schema)?;
                Some(Miss { entity: *entity, step, difference })
            })
        };
        old.iter().filter_map(first_of).min_by_key(|miss| miss.step)
    }

    fn report(&mut self, verdict: Verdict, steps_replayed: u64, queue: &mut CommandQueue) {
        let Verdict { misses, had_late_input, .. } = verdict;
        let totals = self.prediction.totals.get_or_insert_default();
        totals.replays += u64::from(steps_replayed > 0);
        totals.replayed_steps += steps_replayed;
        for Miss { entity, step, difference } in misses {
            let field = difference.name(&self.schema);
            let misses = totals.misses.entry(field.clone()).or_default();
            misses.count += 1;
            misses.with_late_input += u64::from(had_late_input);
            let event = Mispredicted { entity, field, step, steps_replayed, had_late_input };
            queue.push(move |world: &mut World| world.trigger(event));
        }
    }

    /// Has the hooks told that the server has changed what differs from `before`, and fades that in.
    pub(super) fn note_correction(&mut self, world: &mut World, before: Vec<Before>) {
        for Before { entity, state, interpolated } in before {
            let after = Confirmed::of(world, &self.schema, entity);
            for difference in state.differences(&after, &self.schema) {
                if let Difference::Field(table, field) = difference {
                    self.prediction.corrected.insert(FieldKey { entity, table, field });
                }
            }
            for (table, values) in interpolated {
                let component = ComponentKey { entity, table };
                if state.counts.jumps == after.counts.jumps || state.counts.key != after.counts.key
                {
                    let (ty, time) =
                        (&self.schema.components[table], self.settings.correction_time);
                    self.replicas.smoothing.correct(world, component, ty, values, time);
                } else {
                    self.replicas.smoothing.drop_fade(component);
                    velocity::note_jump(world, entity);
                }
            }
        }
    }
}

fn first_difference(old: &State, new: Option<&State>, schema: &Schema) -> Option<Difference> {
    match new {
        None => Some(Difference::Spawn),
        Some(new) if new.is_despawned != old.is_despawned => Some(Difference::Despawn),
        Some(new) => old.synced.differences(&new.synced, schema).first().copied(),
    }
}

impl PredictedEntity {
    /// Queues the enabling or disabling that goes with the change.
    pub(super) fn set_life(&mut self, entity: Entity, life: Life, queue: &mut CommandQueue) {
        match (std::mem::replace(&mut self.life, life) == Life::Alive, life == Life::Alive) {
            (true, false) => queue.push(move |world: &mut World| disabling::disable(world, entity)),
            (false, true) => queue.push(move |world: &mut World| disabling::enable(world, entity)),
            _ => {}
        }
    }
}
