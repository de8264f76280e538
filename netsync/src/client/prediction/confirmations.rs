//! Puts the server's confirmations together, each of which holds only what has changed.

use std::{collections::BTreeMap, time::Duration};

use bevy_ecs::prelude::*;

use crate::{
    base::{index::TableIndex, malformed::Malformed, time::Tick},
    client::Client,
    schema::Schema,
    wire::{
        Reader,
        confirmation::{Confirmation, ConfirmationHead, Ending, Handle, Slack, StateHead, Update},
    },
};

/// The latest state of one handle.
pub(super) struct Grant {
    pub(super) head: StateHead,
    state: Vec<u8>,
    /// Where the values begin in that.
    values_at: usize,
}

impl Grant {
    fn new(state: Vec<u8>, schema: &Schema) -> Result<Self, Malformed> {
        let mut reader = Reader::new(&state);
        let head = StateHead::read(&mut reader)?;
        let is_predicted = |&table: &TableIndex| {
            schema.components.get(table).is_some_and(|ty| !ty.predicted.is_empty())
        };
        if !head.tables.iter().all(is_predicted)
            || head.inputs.iter().any(|&input| schema.inputs.get(input).is_none())
        {
            return Err(Malformed::new("a confirmation of an unknown component"));
        }
        let values_at = state.len() - reader.rest().len();
        Ok(Self { head, state, values_at })
    }

    pub(super) fn values(&self) -> Reader<'_> {
        Reader::new(&self.state[self.values_at..])
    }
}

#[derive(Default)]
pub(super) struct Confirmations {
    /// That of the latest confirmation.
    pub(super) head: Option<ConfirmationHead>,
    /// Its step, which outlasts a connection.
    pub(super) step: u64,
    pub(super) grants: BTreeMap<Handle, Grant>,
    /// The server's ids of the entities whose grant has ended in a despawn, until they have been matched.
    pub(super) despawned: Vec<Entity>,
    /// By the frame of this tick the server has sent every entity that it has granted.
    pub(super) awaited_frame: Tick,
    /// Whether the grants have yet to be matched with local entities, and then compared with those.
    pub(super) is_unmatched: bool,
    pub(super) is_unchecked: bool,
    /// Whether another player's input has changed since the last comparison.
    pub(super) has_new_inputs: bool,
    pub(super) owes_acknowledgement: bool,
}

impl Confirmations {
    /// Those of a new connection to the same server.
    pub(super) fn started_over(&self) -> Self {
        Self { step: self.step, ..Self::default() }
    }
}

impl Client {
    /// Takes in a confirmation, unless a later one has come before it.
    pub(in crate::client) fn take_confirmation(
        &mut self,
        mut message: Confirmation,
    ) -> Result<(), Malformed> {
        let confirmations = &mut self.prediction.confirmations;
        let head = message.head;
        if confirmations.head.is_some_and(|latest| head.tick <= latest.tick) {
            return Ok(());
        } else if head.step < confirmations.step {
            return Err(Malformed::new("the server's steps go back"));
        }
        while let Some((handle, update)) = message.next_update()? {
            let old = confirmations.grants.remove(&handle);
            match update {
                Update::Changed(patch) => {
                    let mut state = old.map(|grant| grant.state).unwrap_or_default();
                    patch.apply(&mut state)?;
                    confirmations.grants.insert(handle, Grant::new(state, &self.schema)?);
                }
                Update::Ended(Ending::Despawned) => {
                    confirmations.despawned.extend(old.map(|grant| grant.head.entity))
                }
                Update::Ended(Ending::Released) => {}
            }
        }
        (confirmations.head, confirmations.step) = (Some(head), head.step);
        confirmations.awaited_frame =
            confirmations.awaited_frame.max(head.frame.unwrap_or_default());
        confirmations.is_unmatched = true;
        confirmations.owes_acknowledgement = true;
        if let Some(slack) = head.slack {
            self.measure_trip(slack);
        }
        Ok(())
    }

    fn measure_trip(&mut self, slack: Slack) -> Option<()> {
        let record = self.prediction.record(slack.step)?;
        let due = self.settings.step.time_of(slack.step);
        let spare = Duration::from_millis(slack.millis.unsigned_abs());
        let game_time =
            if slack.millis < 0 { due.checked_add(spare) } else { due.checked_sub(spare) };
        let arrived_at = self.game_clock.pace.when(game_time?)?;
        let trip_secs = arrived_at.as_secs_f64() - record.sent_at?.as_secs_f64();
        self.prediction.lead.add(self.clock.local(), trip_secs, record.frame_time);
        Some(())
    }
}
