//! Reads what the server sent into the received copy, and lists what the game is to see of it.

mod calls;
mod motion;
mod values;

use bevy_ecs::{prelude::*, world::CommandQueue};
use smallvec::SmallVec;

use super::{
    pending::Pending,
    replicas::{Departure, Replicas},
};
use crate::{
    JoinProgress,
    schema::{
        Deferred,
        hook::{FieldKey, HookQueue, Occasion},
    },
    wire::{
        Malformed, Reader,
        frame::{ListReader, Mask, Section},
        message::CallMessage,
    },
};
use calls::Action;
pub(super) use calls::Schedule;
use values::Part;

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
            in_snapshot: false,
        }
    }

    pub(super) fn sections(&mut self, reader: &mut Reader) -> Result<(), Malformed> {
        while !reader.is_empty() {
            match Section::read(reader)? {
                section @ (Section::Remove | Section::Insert | Section::Update) => {
                    self.components(section, reader)?
                }
                Section::Despawn => self.departures(Departure::Despawned, reader)?,
                Section::Leave => self.departures(Departure::Hidden, reader)?,
                Section::Spawn => self.arrivals(true, reader)?,
                Section::Enter => self.arrivals(false, reader)?,
                Section::Call => self.call(CallMessage::read(reader)?)?,
                Section::Answer => self.answer(reader)?,
                Section::Reset => {
                    self.replicas.current.clear();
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
                section @ (Section::LoadRoom | Section::RoomReady) => self.room(section, reader)?,
            }
        }
        Ok(())
    }

    /// Adds what a snapshot left stale, and the hooks of fields whose references have resolved.
    pub(super) fn finish(mut self) -> Effects {
        if self.effects.caught_up {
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
        let Self { replicas, mut effects, .. } = self;
        for key in effects.entered.iter().flat_map(|&target| replicas.references.to(target)) {
            let FieldKey { entity, table, field } = key;
            if let Some((row, server)) =
                replicas.store.row(entity, table).zip(replicas.ids.server_id(entity))
                && replicas.ids.presence(entity) == super::replicas::Presence::InScope
            {
                let column = &replicas.store.tables[table].columns[field];
                let call = column.announce(row, false, Occasion { entity, live: false });
                effects.hooks.push_unless_called(FieldKey { entity: server, ..key }, call);
            }
        }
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
                Section::Insert => Part::Whole,
                _ => {
                    replica.into_iter().for_each(|replica| self.remove(replica.local, table));
                    continue;
                }
            };
            match replica {
                Some(replica) => self.component(replica, table, part, true, reader)?,
                // The snapshot has yet to bring this entity.
                None => self.skip(table, part, reader)?,
            }
        }
        Ok(())
    }

    fn departures(&mut self, how: Departure, reader: &mut Reader) -> Result<(), Malformed> {
        let mut list = ListReader::default();
        while let Some(index) = list.index(reader)? {
            let Some(replica) = self.replicas.current.remove(&index) else { continue };
            self.departing.insert(replica.server);
            if how == Departure::Despawned && self.is_on_a_timeline(replica.local) {
                self.plan(self.frame.time, Some(replica), Action::Vanish);
            } else {
                self.effects.departures.push((replica.server, how));
            }
        }
        Ok(())
    }

    fn arrivals(&mut self, live: bool, reader: &mut Reader) -> Result<(), Malformed> {
        let mut list = ListReader::default();
        let mut count = 0;
        while let Some(server) = list.arrival(reader)? {
            let (replica, is_new) = self.replicas.enter(self.world, server);
            // For one that the player has already, this comes down to the differences.
            let mut unlisted: SmallVec<[_; 8]> = self.replicas.store.rows(replica.local).collect();
            for &table in &list.tables {
                // One that merely changed places was watched all along.
                self.component(
                    replica,
                    self.table(table)?,
                    Part::Whole,
                    !self.in_snapshot,
                    reader,
                )?;
                unlisted.retain(|(of, _)| *of != table);
            }
            unlisted.into_iter().for_each(|(table, _)| self.remove(replica.local, table));
            if is_new && live && self.is_on_a_timeline(replica.local) {
                self.plan(self.frame.time, Some(replica), Action::Appear);
            } else if is_new {
                self.unveil(replica, live);
            }
            count += 1;
        }
        if self.in_snapshot {
            self.progress().received += count;
        }
        Ok(())
    }

    /// A host's world can't be made to wait.
    fn is_on_a_timeline(&self, entity: Entity) -> bool {
        !self.replicas.on_host && self.replicas.smoothing.source(entity).is_some()
    }

    fn room(&mut self, section: Section, reader: &mut Reader) -> Result<(), Malformed> {
        let (room, join) = (reader.entity()?, reader.varint()?);
        if let Some(room) = self.replicas.ids.received(room) {
            self.unveil(room, false);
            match section {
                Section::LoadRoom => self.replicas.loading.insert(room.local, join),
                _ => self.replicas.loading.remove(&room.local),
            };
            self.effects.rooms.push((section, room.local));
        }
        Ok(())
    }
}
