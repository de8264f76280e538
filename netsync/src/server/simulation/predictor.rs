//! What one remote client predicts, and its confirmations.
//!
//! The client has a *grant* for each entity that it predicts, which a handle names.

use std::{collections::BTreeMap, mem::discriminant};

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use smallvec::SmallVec;

use super::{
    seats::Turn,
    states::{self, SharedStates},
    streams::Stream,
    views::Views,
};
use crate::{
    base::{index::InputIndex, limits::MAX_PIECE, time::Tick},
    link::lanes::Lanes,
    schema::{
        Schema,
        input::{InputType, InputValues},
    },
    wire::{
        confirmation::{Confirmation, ConfirmationHead, Ending, Handle, SentState, Slack},
        message::Message,
    },
};

/// A client that leaves this many ends of grants unacknowledged is given no new grants.
const MAX_ENDED: usize = 65_536;

/// Where the state of a grant is.
enum State {
    /// The client owns the entity.
    Own(SentState),
    /// It is among the [`SharedStates`], and was news to this client in these ticks.
    Shared { since: Tick, changed_at: Tick },
}

pub(super) struct Grant {
    pub(super) entity: Entity,
    state: State,
    /// The latest tick in which the client was to predict the entity.
    kept_at: Tick,
    /// A stream for each of the entity's inputs, in order.
    pub(super) streams: SmallVec<[(InputIndex, Stream); 1]>,
    pub(super) late_inputs: u8,
    /// Counts the changes of which inputs the entity has.
    input_changes: u8,
}

impl Grant {
    /// Gives it a stream for each of these inputs. Those that it has already go on.
    fn follow_inputs(&mut self, inputs: &[InputIndex], new_stream: impl Fn(InputIndex) -> Stream) {
        if self.streams.iter().map(|(input, _)| input).eq(inputs) {
            return;
        }
        self.input_changes = self.input_changes.wrapping_add(1);
        self.streams.retain(|(input, _)| inputs.contains(input));
        for (at, &input) in inputs.iter().enumerate() {
            if self.streams.get(at).is_none_or(|(other, _)| *other != input) {
                self.streams.insert(at, (input, new_stream(input)));
            }
        }
    }
}

/// The end of a grant, which is repeated until the client has it.
struct Ended {
    handle: Handle,
    ending: Ending,
    at: Tick,
}

#[derive(Default)]
pub(crate) struct Predictor {
    pub(super) grants: BTreeMap<Handle, Grant>,
    handles: EntityHashMap<Handle>,
    /// No handle from this one on has been given out.
    pub(super) next_handle: Handle,
    ended: Vec<Ended>,
    /// The latest tick in which a grant began or ended, and the tick of the client's latest frame by then.
    regranted_at: Tick,
    regranted_by_frame: Tick,
    /// The ticks of the latest confirmation that was sent, and of the latest that has arrived.
    pub(super) sent: Tick,
    pub(super) acknowledged: Tick,
    /// The latest tick in which the client was hidden. An acknowledgement names its tick by 16 bits, so
    /// one from before a long absence could pass for that of any tick since.
    pub(super) hidden_at: Tick,
    /// A confirmation that is too long for the unreliable lane waits until the link has delivered this
    /// many bytes, and with them the last such.
    reliable_until: u64,
    /// Whether the client has resumed, and has yet to be sent a confirmation.
    has_resumed: bool,
    /// The newest step that the client has sent inputs for.
    pub(super) heard: Option<u64>,
    /// The latest step that had run when those came, if that is later still.
    pub(super) heard_until: u64,
    /// The least slack since the last confirmation.
    pub(super) slack: Option<Slack>,
    pub(crate) views: Views,
}

impl Predictor {
    /// For a client that has resumed. It may still predict what it has lost meanwhile, so it gets a
    /// confirmation even if that is empty.
    pub(crate) fn resumed() -> Self {
        Self { has_resumed: true, ..Self::default() }
    }

    /// Whether the client has yet to acknowledge any change.
    #[cfg(feature = "testing")]
    pub(crate) fn is_busy(&self) -> bool {
        let has_news = |grant: &Grant| match &grant.state {
            State::Own(state) => state.has_changed_since(self.acknowledged),
            State::Shared { changed_at, .. } => *changed_at > self.acknowledged,
        };
        self.acknowledged == Tick::NEVER
            || self.grants.values().any(has_news)
            || self.ended.iter().any(|ended| ended.at > self.acknowledged)
    }

    /// The held values and the press of one input in a step, unless the client doesn't give it yet.
    pub(super) fn input(
        &mut self,
        entity: Entity,
        input: InputIndex,
        ty: &InputType,
        turn: Turn,
    ) -> Option<(InputValues, Option<InputValues>)> {
        let grant = self.grants.get_mut(self.handles.get(&entity)?)?;
        let (_, stream) = grant.streams.iter_mut().find(|(other, _)| *other == input)?;
        let (held, press) = stream.take(turn);
        let is_starved = turn.number > self.heard_until + turn.patience;
        Some((if is_starved { ty.held.at_rest(&held) } else { held }, press))
    }

    /// Has the client predict an entity that it owns in this tick, and takes its state.
    pub(super) fn keep(
        &mut self,
        world: &World,
        schema: &Schema,
        entity: Entity,
        tick: Tick,
        scratch: &mut Vec<u8>,
    ) {
        let Ok(found) = world.get_entity(entity) else { return };
        let mut head = states::head(world, schema, found, true);
        let has_resumed = self.has_resumed;
        let Some(grant) = self.grant(entity, tick, State::Own(SentState::default())) else {
            return;
        };
        grant.follow_inputs(&head.inputs, |input| {
            let ty = &schema.inputs[input];
            // A player who comes back still looks the same way.
            let last = ty.held.read_if_other(world, entity, &ty.held.defaults);
            Stream::new(ty, last.filter(|_| has_resumed).map(|last| ty.held.at_rest(&last)))
        });
        (head.late_inputs, head.input_changes) = (grant.late_inputs, grant.input_changes);
        states::write(world, schema, &mut head, scratch);
        if let State::Own(state) = &mut grant.state {
            state.set(scratch, tick);
        }
    }

    /// Has the client predict an entity that it only sees in this tick.
    pub(super) fn keep_shared(&mut self, entity: Entity, tick: Tick, has_changed: bool) {
        let new = State::Shared { since: tick, changed_at: tick };
        if let Some(Grant { state: State::Shared { changed_at, .. }, .. }) =
            self.grant(entity, tick, new)
            && has_changed
        {
            *changed_at = tick;
        }
    }

    /// Keeps the entity's grant in this tick. It is a new one with this `state`, unless there is one of that kind.
    fn grant(&mut self, entity: Entity, tick: Tick, state: State) -> Option<&mut Grant> {
        if let Some(&handle) = self.handles.get(&entity) {
            if discriminant(&self.grants.get(&handle)?.state) == discriminant(&state) {
                let grant = self.grants.get_mut(&handle)?;
                grant.kept_at = tick;
                return Some(grant);
            }
            self.grants.remove(&handle);
            self.handles.remove(&entity);
            self.ended.push(Ended { handle, ending: Ending::Released, at: tick });
        }
        if self.ended.len() >= MAX_ENDED {
            return None;
        }
        let handle = self.next_handle;
        self.next_handle.0 += 1;
        self.handles.insert(entity, handle);
        self.regranted_at = tick;
        let grant = Grant {
            entity,
            state,
            kept_at: tick,
            streams: SmallVec::new(),
            late_inputs: 0,
            input_changes: 0,
        };
        Some(self.grants.entry(handle).or_insert(grant))
    }

    /// Ends the grants that this tick has not kept. `frame` is the tick of the client's latest frame.
    pub(super) fn end_unkept(&mut self, world: &World, tick: Tick, frame: Tick) {
        self.ended.retain(|ended| ended.at > self.acknowledged);
        for (handle, Grant { entity, .. }) in
            self.grants.extract_if(.., |_, grant| grant.kept_at != tick)
        {
            self.handles.remove(&entity);
            self.regranted_at = tick;
            let ending =
                if world.get_entity(entity).is_ok() { Ending::Released } else { Ending::Despawned };
            self.ended.push(Ended { handle, ending, at: tick });
        }
        if self.regranted_at == tick {
            self.regranted_by_frame = frame;
        }
    }

    /// Sends the confirmation of this tick, unless there is nothing to confirm.
    pub(super) fn send(
        &mut self,
        link: &mut Lanes,
        shared: &SharedStates,
        (tick, step): (Tick, u64),
        updates: &mut Vec<u8>,
    ) {
        if link.is_peer_hidden {
            self.hidden_at = tick;
            return;
        }
        self.has_resumed = false;
        if self.grants.is_empty() && self.ended.is_empty() && self.acknowledged != Tick::NEVER {
            return;
        }
        updates.clear();
        for ended in &self.ended {
            Confirmation::write_ending(ended.handle, ended.ending, updates);
        }
        for (&handle, grant) in &self.grants {
            match grant.state {
                State::Own(ref state) => state.write_update(handle, self.acknowledged, updates),
                State::Shared { since, changed_at } if changed_at > self.acknowledged => {
                    let known =
                        if since > self.acknowledged { Tick::NEVER } else { self.acknowledged };
                    if let Some(state) = shared.get(grant.entity) {
                        state.write_update(handle, known, updates);
                    }
                }
                State::Shared { .. } => {}
            }
        }
        let frame = (self.regranted_at > self.acknowledged).then_some(self.regranted_by_frame);
        let head = ConfirmationHead { tick, step, heard: self.heard, slack: self.slack, frame };
        let message = Confirmation { head, updates }.to_bytes();
        if updates.is_empty() {
            link.send_idle(message);
        } else if message.len() <= MAX_PIECE {
            link.send_unreliable(message.into());
        } else if link.delivered() >= self.reliable_until {
            link.send(&message);
            self.reliable_until = link.delivered() + link.backlog() as u64;
        } else {
            return;
        }
        (self.sent, self.slack) = (tick, None);
    }
}
