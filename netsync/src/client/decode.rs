//! Reads a frame into the received copy, and lists what the game is to see of it.

use bevy_ecs::{prelude::*, world::CommandQueue};
use smallvec::SmallVec;

use super::replicas::{Departure, Replica, Replicas, on_entity};
use crate::{
    JoinProgress, Owner, report,
    schema::{
        Deferred,
        call::Envelope,
        column::Stored,
        hook::{FieldKey, HookQueue, Occasion},
    },
    wire::{
        Malformed, Reader,
        frame::{ListReader, Mask, Section},
        message::CallMessage,
        value::ValueError,
    },
};

/// What one frame does to the game, in the order in which it is to happen.
#[derive(Default)]
pub(super) struct Effects {
    pub(super) structure: CommandQueue,
    pub(super) new_owners: Vec<Entity>,
    pub(super) entered: Vec<Entity>,
    pub(super) hooks: HookQueue,
    pub(super) caught_up: bool,
    pub(super) calls: Vec<Deferred>,
    /// By the server's id. One that arrives again in the same frame stays.
    pub(super) departures: Vec<(Entity, Departure)>,
    pub(super) rooms: Vec<(Section, Entity)>,
}

pub(super) struct Decoder<'a> {
    replicas: &'a mut Replicas,
    world: &'a mut World,
    effects: Effects,
    /// The entities in the value that was read last.
    named: Vec<Entity>,
    /// Set once the frame has reached its part of a snapshot.
    in_snapshot: bool,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(replicas: &'a mut Replicas, world: &'a mut World) -> Self {
        Self { replicas, world, effects: Effects::default(), named: Vec::new(), in_snapshot: false }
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
                Section::CaughtUp => self.caught_up(),
                section @ (Section::LoadRoom | Section::RoomReady) => {
                    let room = self.replicas.in_scope(reader.entity()?);
                    self.effects.rooms.extend(room.map(|room| (section, room)));
                }
            }
        }
        Ok(())
    }

    /// Adds what a snapshot left stale, and the hooks of fields whose references have resolved.
    pub(super) fn finish(self) -> Effects {
        let Self { replicas, mut effects, .. } = self;
        if effects.caught_up {
            let stale = replicas.scope().filter(|&server| !replicas.is_current(server));
            effects.departures.extend(stale.map(|server| (server, Departure::Hidden)));
        }
        for key in effects.entered.iter().flat_map(|&target| replicas.references.to(target)) {
            let FieldKey { entity, table, field } = key;
            if let Some((row, server)) =
                replicas.store.row(entity, table).zip(replicas.server_id(entity))
            {
                let column = &replicas.store.tables[table].columns[field];
                let call = column.repeat_hooks(row, Occasion { entity, live: false });
                effects.hooks.push(FieldKey { entity: server, ..key }, call);
            }
        }
        effects
    }

    fn progress(&mut self) -> &mut JoinProgress {
        self.world.resource_mut::<JoinProgress>().into_inner()
    }

    fn caught_up(&mut self) {
        let progress = self.progress();
        (progress.remaining, progress.complete) = (0, true);
        self.effects.caught_up = true;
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
            let fields = match section {
                Section::Update => Mask::read(len, reader)?,
                Section::Insert => Mask::all(len),
                _ => Mask::NONE,
            };
            match self.replicas.current.get(&index).copied() {
                Some(replica) if section == Section::Remove => self.remove(replica.local, table),
                Some(replica) => self.fields(replica, table, fields, true, reader)?,
                // The snapshot has yet to bring this entity.
                None => {
                    for field in fields.iter() {
                        let skipped = self.replicas.store.tables[table].columns[field].skip(reader);
                        skipped.map_err(|error| self.unreadable(table, field, error))?;
                    }
                }
            }
        }
        Ok(())
    }

    fn departures(&mut self, how: Departure, reader: &mut Reader) -> Result<(), Malformed> {
        let mut list = ListReader::default();
        while let Some(index) = list.index(reader)? {
            let replica = self.replicas.current.remove(&index);
            self.effects.departures.extend(replica.map(|replica| (replica.server, how)));
        }
        Ok(())
    }

    fn arrivals(&mut self, live: bool, reader: &mut Reader) -> Result<(), Malformed> {
        let mut list = ListReader::default();
        let mut count = 0;
        while let Some(server) = list.arrival(reader)? {
            let (replica, is_new) = self.replicas.enter(self.world, server);
            if is_new {
                self.effects.entered.push(replica.local);
            }
            // For one that the player has already, this comes down to the differences.
            let mut unlisted: SmallVec<[_; 8]> = self.replicas.store.rows(replica.local).collect();
            for &table in &list.tables {
                let all = self.replicas.schema.components[self.table(table)?].all_fields();
                // One that merely changed places was watched all along.
                self.fields(replica, table, all, live || !is_new && !self.in_snapshot, reader)?;
                unlisted.retain(|(of, _)| *of != table);
            }
            unlisted.into_iter().for_each(|(table, _)| self.remove(replica.local, table));
            count += 1;
        }
        if self.in_snapshot {
            self.progress().received += count;
        }
        Ok(())
    }

    fn fields(
        &mut self,
        replica: Replica,
        table: usize,
        fields: Mask,
        live: bool,
        reader: &mut Reader,
    ) -> Result<(), Malformed> {
        let entity = replica.local;
        let Replicas { schema, store, ids, references, on_host, .. } = &mut *self.replicas;
        let component = &schema.components[table];
        let known_row = store.row(entity, table);
        let row = match known_row {
            Some(row) => row,
            None if fields == component.all_fields() => store.insert(entity, table),
            None => return Err(Malformed::new("an update to a component that was never sent")),
        };
        let alive = *on_host || self.world.get_entity(entity).is_ok();

        let mut changed = Mask::NONE;
        for field in fields.iter() {
            self.named.clear();
            let mut map = |server| {
                self.named.push(ids.resolve(self.world, server, *on_host));
                self.named.last().copied()
            };
            let column = &mut store.tables[table].columns[field];
            let stored = match column.decode(row, reader, &mut map, Occasion { entity, live }) {
                Ok(stored) => stored,
                Err(error) => return Err(self.unreadable(table, field, error)),
            };
            references.set(FieldKey { entity, table, field }, &self.named);
            if let Stored::Changed(call) = stored {
                changed.insert(field);
                let key = FieldKey { entity: replica.server, table, field };
                self.effects.hooks.push(key, call.filter(|_| alive));
            }
        }
        if *on_host || known_row.is_some() && changed.is_empty() {
            return Ok(());
        }

        let stored = &store.tables[table];
        match known_row.and_then(|_| (component.get_mut)(self.world, entity)) {
            Some(target) => {
                changed.iter().for_each(|field| stored.columns[field].restore(row, target))
            }
            // It is new, or immutable, or the game removed it.
            None => (component.queue_insert)(stored.row(row), entity, &mut self.effects.structure),
        }
        if component.is::<Owner>() {
            self.effects.new_owners.push(entity);
        }
        Ok(())
    }

    fn remove(&mut self, entity: Entity, table: usize) {
        if self.replicas.drop_component(entity, table) && !self.replicas.on_host {
            let component = &self.replicas.schema.components[table];
            let id = component.id;
            on_entity(&mut self.effects.structure, entity, move |mut e| _ = e.remove_by_id(id));
            if component.is::<Owner>() {
                self.effects.new_owners.push(entity);
            }
        }
    }

    fn call(&mut self, call: CallMessage) -> Result<(), Malformed> {
        let departing =
            |target| self.effects.departures.iter().any(|&(server, _)| server == target);
        let is_fresh = |target| self.replicas.is_current(target) || departing(target);
        let target =
            call.target.map(|target| self.replicas.in_scope(target).filter(|_| is_fresh(target)));
        let Replicas { schema, ids, references, on_host, .. } = &mut *self.replicas;
        let rpc =
            schema.rpcs.get(call.index).filter(|rpc| rpc.options.on.is_some() == target.is_some());
        let rpc = rpc.ok_or(Malformed::new("an unknown RPC"))?;
        // Its target may have gone while it waited.
        let (Some(handler), None | Some(Some(_))) = (&rpc.handler, target) else { return Ok(()) };
        let mut map = |server| {
            references.loose.push(ids.resolve(self.world, server, *on_host));
            references.loose.last().copied()
        };
        match handler(call.payload, &mut map, Envelope { sender: None, target: target.flatten() }) {
            Ok(run) => self.effects.calls.push(run),
            Err(error) => {
                let name = &rpc.identity.name;
                report::error(self.world, name, format_args!("can't read `{name}`: {error}"));
            }
        }
        Ok(())
    }

    fn unreadable(&self, table: usize, field: usize, error: ValueError) -> Malformed {
        let label = &self.replicas.schema.components[table].fields[field].label;
        Malformed(format!("can't read `{label}`: {error}").into())
    }
}
