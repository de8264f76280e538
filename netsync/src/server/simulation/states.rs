//! Takes the states of predicted entities, as confirmations hold them.

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use smallvec::SmallVec;

use crate::{
    base::{index::InputIndex, time::Tick},
    schema::Schema,
    wire::confirmation::{self, SentState, StateHead},
    world::simulation::spawning,
};

/// The inputs that the entity has.
fn inputs_of(entity: EntityRef, schema: &Schema) -> SmallVec<[InputIndex; 2]> {
    let inputs = schema.inputs.iter_enumerated().filter(|(_, ty)| entity.contains_id(ty.id));
    inputs.map(|(input, _)| input).collect()
}

/// The head of the entity's state, for its owner or for the others.
pub(super) fn head(world: &World, schema: &Schema, entity: EntityRef, is_owner: bool) -> StateHead {
    let tables = schema.predicted().filter(|(_, ty)| {
        entity.contains_id(ty.id)
            && (is_owner || !ty.is_private())
            && !ty.predicted_on(world, entity.id()).is_empty()
    });
    StateHead {
        entity: entity.id(),
        is_owner,
        counts: spawning::counts(world, entity.id()),
        late_inputs: 0,
        input_changes: 0,
        inputs: inputs_of(entity, schema),
        tables: tables.map(|(table, _)| table).collect(),
    }
}

/// Replaces `state` with the head and the predicted fields.
pub(super) fn write(world: &World, schema: &Schema, head: &mut StateHead, state: &mut Vec<u8>) {
    // The lanes report a value that can't be sent, so its table is only left out.
    while let Err(at) = try_to_write(world, schema, head, state) {
        head.tables.remove(at);
    }
}

/// An error is the position of a table that can't be written.
fn try_to_write(
    world: &World,
    schema: &Schema,
    head: &StateHead,
    state: &mut Vec<u8>,
) -> Result<(), usize> {
    state.clear();
    head.write(state);
    for (at, &table) in head.tables.iter().enumerate() {
        let ty = &schema.components[table];
        let written = ty.read(world, head.entity, |live| {
            ty.predicted.iter().all(|field| {
                let access = &ty.fields[field].access;
                let is_written = access.encode_exactly(access.get(live), state).is_ok();
                confirmation::pad(state);
                is_written
            })
        });
        if written != Some(true) {
            return Err(at);
        }
    }
    Ok(())
}

/// The states of the entities that all their viewers predict. Each is taken once for all of those.
#[derive(Default)]
pub(super) struct SharedStates(EntityHashMap<(SentState, Tick)>);

impl SharedStates {
    pub(super) fn get(&self, entity: Entity) -> Option<&SentState> {
        self.0.get(&entity).map(|(state, _)| state)
    }

    /// Takes the entity's state in this tick, and returns whether that has changed.
    pub(super) fn take(
        &mut self,
        world: &World,
        schema: &Schema,
        entity: EntityRef,
        tick: Tick,
        state: &mut Vec<u8>,
    ) -> bool {
        let mut head = head(world, schema, entity, false);
        write(world, schema, &mut head, state);
        for &input in &head.inputs {
            let held = &schema.inputs[input].held;
            let values = held.read_if_other(world, head.entity, &held.defaults);
            let values = values.and_then(|values| held.accept(world, &values));
            // What has been accepted can be written, and so can the defaults.
            let _ = held.write_state(values.as_ref().unwrap_or(&held.defaults), state);
        }
        let (sent, taken_at) = self.0.entry(head.entity).or_default();
        sent.set(state, tick);
        sent.has_changed_since(std::mem::replace(taken_at, tick))
    }

    /// Drops the states that this tick has not taken.
    pub(super) fn drop_untaken(&mut self, tick: Tick) {
        self.0.retain(|_, &mut (_, taken_at)| taken_at == tick);
    }
}
