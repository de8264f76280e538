//! Reads what the server sent into the received copy, and lists what the game is to see of it.

mod adoption;
pub(crate) mod apply;
mod calls;
mod motion;
mod structure;
mod values;

use std::collections::BTreeSet;

use bevy_ecs::{prelude::*, world::CommandQueue};

pub(super) use self::calls::Schedule;
use self::{calls::Action, values::Part};
use super::{
    connection::pending::Pending,
    replicas::{Departure, Presence, Replica, Replicas},
};
use crate::{
    base::{malformed::Malformed, session::Deferred},
    schema::{
        hook::{FieldKey, HookQueue, Occasion},
        nested::NestedChanges,
    },
    wire::{
        Reader,
        frame::{ListReader, Mask, Section},
        message::CallMessage,
    },
    world::lifecycle::JoinProgress,
};

/// What one step does to the game, in the order in which it is to happen.
#[derive(Default)]
pub(super) struct Effects {
    pub(super) structure: CommandQueue,
    pub(super) entered: Vec<Entity>,
    pub(super) new_owners: Vec<Entity>,
    pub(super) hooks: HookQueue,
    pub(super) caught_up: bool,
    /// With whether each ends a request.
    pub(super) calls: Vec<(Deferred, bool)>,
    /// By the server's id. One that has arrived again stays.
    pub(super) departures: Vec<(Entity, Departure)>,
    pub(super) rooms: Vec<(Section, Entity)>,
}

/// The server's tick and clock, in milliseconds, as of a frame.
#[derive(Clone, Copy, Default)]
pub(super) struct Stamp {
    pub(super) tick: u64,
    pub(super) time: u64,
}

pub(super) struct Decoder<'a> {
    replicas: &'a mut Replicas,
    schedule: &'a mut Schedule,
    pending: &'a mut Pending,
    world: &'a mut World,
    frame: Stamp,
    effects: Effects,
    /// The entities in the value that was read last.
    named: Vec<Entity>,
    /// Those that this frame takes away, now or at their time. Its RPCs still reach them.
    departing: bevy_ecs::entity::EntityHashSet,
    /// New to the player, by the server's id, with whether each is new to the world.
    arrived: Vec<(Entity, bool)>,
    /// By the server's id: the private tables that go unless the frame has them again.
    concealed: BTreeSet<(Entity, usize)>,
    /// Made at the end, when both halves of a type are known.
    insertions: Vec<(Replica, usize)>,
    nested: NestedChanges,
    /// A new parent is not delayed, so neither is the `Transform` that goes with it.
    reparented: Vec<Entity>,
    /// Set once the frame has reached its part of a snapshot.
    in_snapshot: bool,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(client: &'a mut super::Client, world: &'a mut World) -> Self {
        Self {
            replicas: &mut client.replicas,
            schedule: &mut client.schedule,
            pending: &mut client.pending,
            world,
            frame: client.frame,
            effects: Effects::default(),
            named: Vec::new(),
            departing: Default::default(),
            arrived: Vec::new(),
            concealed: BTreeSet::new(),
            insertions: Vec::new(),
            nested: NestedChanges::default(),
            reparented: Vec::new(),
            in_snapshot: false,
        }
    }

    pub(super) fn sections(&mut self, reader: &mut Reader) -> Result<(), Malformed> {
        while !reader.is_empty() {
            let section = Section::read(reader)?;
            if matches!(
                section,
                Section::Call | Section::Answer | Section::LoadRoom | Section::RoomReady
            ) {
                self.end_state()?;
            }
            match section {
                Section::Remove
                | Section::Insert
                | Section::Update
                | Section::Reveal
                | Section::Resettle => self.components(section, reader)?,
                Section::Conceal => self.concealments(reader)?,
                Section::Despawn => self.departures(Departure::Despawned, reader)?,
                Section::Leave => self.departures(Departure::Hidden, reader)?,
                Section::Spawn => self.arrivals(true, reader)?,
                Section::Enter => self.arrivals(false, reader)?,
                Section::Call => self.call(CallMessage::read(reader)?)?,
                Section::Answer => self.answer(reader)?,
                Section::Reset => {
                    self.replicas.current.clear();
                    self.replicas.has_stale = true;
                    *self.progress() = JoinProgress::default();
                }
                Section::Remaining => {
                    let (remaining, progress) = (reader.varint()?, self.progress());
                    let received = if progress.complete { 0 } else { progress.received };
                    *progress = JoinProgress { received, remaining, complete: false };
                    self.in_snapshot = true;
                }
                Section::CaughtUp => {
                    let progress = self.progress();
                    (progress.remaining, progress.complete) = (0, true);
                    self.effects.caught_up = true;
                }
                Section::LoadRoom | Section::RoomReady => self.room(section, reader)?,
            }
        }
        self.end_state()
    }

    /// Adds what a snapshot left stale, and the hooks of fields whose references have resolved.
    pub(super) fn finish(mut self) -> Effects {
        if self.effects.caught_up && std::mem::take(&mut self.replicas.has_stale) {
            let stale = self
                .replicas
                .ids
                .all_received()
                .filter(|&server| !self.replicas.is_current(server));
            // One that waits for its time to vanish is not stale.
            let vanishing = self.schedule.vanishing();
            let stale = stale.filter(|server| !vanishing.contains(server));
            self.effects.departures.extend(stale.map(|server| (server, Departure::Hidden)));
        }
        self.play_last_calls();
        let Self { replicas, mut effects, insertions, mut nested, .. } = self;
        replicas.queue_insertions(insertions, &mut effects.structure);
        for key in effects.entered.iter().flat_map(|&target| replicas.references.to(target)) {
            let FieldKey { entity, table, field } = key;
            if let Some((row, server)) =
                replicas.store.row(entity, table).zip(replicas.ids.server_id(entity))
                && replicas.ids.presence(entity) == Presence::InScope
            {
                let column = &replicas.store.tables[table].columns[field];
                let occasion = Occasion { entity, live: false };
                effects.hooks.push_unless_called(server, column.announce(row, false, occasion));
                nested.note(
                    (&replicas.schema, &replicas.store),
                    (server, table),
                    Mask::from_iter([field]),
                    occasion,
                );
            }
        }
        nested.call(&replicas.schema, &mut replicas.store, &mut effects.hooks);
        effects
    }

    /// After an error, only the requests that were answered are still owed their ending.
    pub(super) fn abandon(mut self) -> Effects {
        self.effects.calls.retain(|&(_, ends_request)| ends_request);
        Effects { calls: self.effects.calls, ..Effects::default() }
    }

    fn progress(&mut self) -> &mut JoinProgress {
        self.world.resource_mut::<JoinProgress>().into_inner()
    }

    fn table(&self, table: usize) -> Result<usize, Malformed> {
        let known = table < self.replicas.store.tables.len();
        known.then_some(table).ok_or(Malformed::new("an unknown component"))
    }

    fn components(&mut self, section: Section, reader: &mut Reader) -> Result<(), Malformed> {
        let table = self.table(reader.varint()?)?;
        let len = self.replicas.store.tables[table].columns.len();
        let mut list = ListReader::default();
        while let Some(index) = list.index(reader)? {
            let replica = self.replicas.current.get(&index).copied();
            let part = match section {
                Section::Update => Part::Fields(Mask::read(len, reader)?),
                Section::Insert | Section::Reveal => Part::Whole,
                Section::Resettle => Part::Motion,
                _ => {
                    replica.into_iter().for_each(|replica| self.remove(replica.local, table));
                    continue;
                }
            };
            match replica {
                Some(replica) => {
                    let live = section != Section::Reveal
                        || self.replicas.store.row(replica.local, table).is_some();
                    self.component(replica, table, part, live, reader)?
                }
                // The snapshot has yet to bring this entity.
                None => self.skip(table, part, reader)?,
            }
        }
        Ok(())
    }

    fn room(&mut self, section: Section, reader: &mut Reader) -> Result<(), Malformed> {
        let (room, join) = (reader.entity()?, reader.varint()?);
        if let Some(room) = self.replicas.ids.received(room) {
            self.unveil(room, false);
            if self.replicas.announced.insert(room.local, (section, join)) == Some((section, join))
            {
                let is_done = section == Section::LoadRoom
                    && !self.replicas.loading.contains_key(&room.local);
                self.replicas.loaded_already.extend(is_done.then_some(join));
                return Ok(());
            }
            match section {
                Section::LoadRoom => self.replicas.loading.insert(room.local, join),
                _ => self.replicas.loading.remove(&room.local),
            };
            self.effects.rooms.push((section, room.local));
        }
        Ok(())
    }
}
