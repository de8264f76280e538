//! Reads what the server sent into the received copy, and lists what the game is to see of it.

mod adoption;
pub(crate) mod apply;
mod calls;
mod motion;
mod structure;
mod values;

use std::collections::BTreeSet;

use bevy_ecs::{prelude::*, world::CommandQueue};

use self::calls::Action;
pub(super) use self::calls::Schedule;
use super::{
    connection::pending::Pending,
    replicas::{Departure, Presence, Replica, Replicas},
};
use crate::{
    base::{index::TableIndex, malformed::Malformed, session::Deferred},
    schema::{
        hook::{FieldKey, HookQueue, Occasion},
        nested::NestedChanges,
    },
    wire::{
        frame::{Entry, Notice, RoomNotice, RoomStage, SectionReader, Stamp},
        mask::Mask,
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
    pub(super) rooms: Vec<(RoomStage, Entity)>,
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
    concealed: BTreeSet<(Entity, TableIndex)>,
    /// Made at the end, when both halves of a type are known.
    insertions: Vec<(Replica, TableIndex)>,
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

    /// Reads the sections of a frame, or the one of an unreliable RPC.
    pub(super) fn sections(&mut self, bytes: &[u8]) -> Result<(), Malformed> {
        let mut sections = SectionReader::new(bytes);
        while let Some(entry) = sections.next_entry()? {
            match entry {
                Entry::Removal { entity, table } => {
                    self.check_table(table)?;
                    if let Some(&replica) = self.replicas.current.get(&entity) {
                        self.remove(replica.local, table);
                    }
                }
                Entry::Component { entity, table, part, is_revealed } => {
                    self.check_table(table)?;
                    let Some(&replica) = self.replicas.current.get(&entity) else {
                        // The snapshot has yet to bring this entity.
                        self.skip(table, part, sections.values())?;
                        continue;
                    };
                    let live =
                        !is_revealed || self.replicas.store.row(replica.local, table).is_some();
                    self.component(replica, table, part, live, sections.values())?;
                }
                Entry::Conceal(entity) => self.concealment(entity),
                Entry::Despawn(entity) => self.departure(entity, Departure::Despawned),
                Entry::Leave(entity) => self.departure(entity, Departure::Hidden),
                Entry::Arrival { entity, tables, is_spawned } => {
                    self.arrival(entity, &tables, is_spawned, sections.values())?;
                }
                Entry::Notice(notice) => self.notice(notice)?,
            }
        }
        self.end_state()
    }

    fn notice(&mut self, notice: Notice) -> Result<(), Malformed> {
        // Calls and the news of rooms follow the state that was sent before them.
        if matches!(notice, Notice::Rpc(_) | Notice::Answer(_) | Notice::Room(_)) {
            self.end_state()?;
        }
        match notice {
            Notice::Rpc(rpc) => self.call(rpc)?,
            Notice::Answer(answer) => self.answer(answer),
            Notice::Reset => {
                self.replicas.current.clear();
                self.replicas.has_stale = true;
                *self.progress() = JoinProgress::default();
            }
            Notice::Remaining(remaining) => {
                let progress = self.progress();
                let received = if progress.complete { 0 } else { progress.received };
                *progress = JoinProgress { received, remaining, complete: false };
                self.in_snapshot = true;
            }
            Notice::CaughtUp => {
                let progress = self.progress();
                progress.remaining = 0;
                progress.complete = true;
                self.effects.caught_up = true;
            }
            Notice::Room(notice) => self.room(notice),
        }
        Ok(())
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
                    &replicas.schema,
                    &replicas.store,
                    server,
                    table,
                    Mask::only(field),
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

    fn check_table(&self, table: TableIndex) -> Result<(), Malformed> {
        match self.replicas.store.tables.get(table) {
            Some(_) => Ok(()),
            None => Err(Malformed::new("an unknown component")),
        }
    }

    fn room(&mut self, notice: RoomNotice) {
        let Some(room) = self.replicas.ids.received(notice.room) else { return };
        self.unveil(room, false);
        let is_repeated = self.replicas.announced.insert(room.local, notice) == Some(notice);
        if is_repeated {
            // The server says it again after a resume, as it has not heard our answer.
            if notice.stage == RoomStage::Load && !self.replicas.loading.contains_key(&room.local) {
                self.replicas.loaded_already.push(notice.join);
            }
            return;
        }
        match notice.stage {
            RoomStage::Load => self.replicas.loading.insert(room.local, notice.join),
            RoomStage::Ready => self.replicas.loading.remove(&room.local),
        };
        self.effects.rooms.push((notice.stage, room.local));
    }
}
