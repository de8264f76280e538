//! Reads components and their fields into the received copy, and queues their hooks.

use bevy_ecs::prelude::*;

use super::{Decoder, Liveness, structure::sets_origin};
use crate::{
    base::{
        index::{FieldIndex, RowIndex, TableIndex},
        malformed::Malformed,
    },
    client::replicas::{ComponentKey, Presence, ReceivedMeta, Replica, Replicas, blocks::Occupant},
    schema::{
        column::Stored,
        hook::{FieldKey, Occasion},
    },
    wire::{
        Reader,
        component::{ComponentHead, Part},
        mask::Mask,
        motion_meta::MotionMeta,
    },
};

/// A component of a replica, in the received copy.
#[derive(Clone, Copy)]
pub(super) struct StoredComponent {
    pub(super) replica: Replica,
    pub(super) table: TableIndex,
    pub(super) row: RowIndex,
}

impl StoredComponent {
    pub(super) fn key(self) -> ComponentKey {
        ComponentKey { entity: self.replica.local, table: self.table }
    }

    fn field_key(self, field: FieldIndex) -> FieldKey {
        FieldKey { entity: self.replica.local, table: self.table, field }
    }
}

/// What one message has changed about a component.
#[derive(Default)]
pub(super) struct ComponentUpdate {
    /// Whether the received copy lacked the component before.
    pub(super) is_new: bool,
    pub(super) changed: Mask,
    /// Whether a new sample has come, though perhaps of the same values.
    pub(super) sampled: bool,
    /// Whether the server has taken over from whoever wrote the component.
    pub(super) new_epoch: bool,
    /// Whether another machine writes it than before.
    pub(super) new_writer: bool,
    /// Whether it has teleported.
    pub(super) has_jumped: bool,
}

impl Decoder<'_> {
    /// Reads past a component, and keeps nothing of it.
    pub(super) fn skip_component(
        &mut self,
        table: TableIndex,
        part: Part,
        reader: &mut Reader,
    ) -> Result<(), Malformed> {
        let ty = &self.replicas.schema.components[table];
        let head = ComponentHead::read(ty.layout(), part, reader)?;
        for field in head.fields.iter() {
            ty.skip_field(&head, field, None, reader)?;
        }
        Ok(())
    }

    /// Reads a component into the received copy, and passes its changes on to the world.
    pub(super) fn read_component(
        &mut self,
        replica: Replica,
        table: TableIndex,
        part: Part,
        liveness: Liveness,
        reader: &mut Reader,
    ) -> Result<(), Malformed> {
        let result = self.try_read_component(replica, table, part, liveness, reader);
        if result.is_err() {
            // A row that is only half filled must not be read, even while the connection ends.
            self.replicas.drop_component(replica.local, table);
        }
        result
    }

    #[inline]
    fn try_read_component(
        &mut self,
        replica: Replica,
        table: TableIndex,
        part: Part,
        liveness: Liveness,
        reader: &mut Reader,
    ) -> Result<(), Malformed> {
        let ty = &self.replicas.schema.components[table];
        let roles = ty.roles;
        let known_row = self.replicas.store.row(replica.local, table);
        let head = ComponentHead::read(ty.layout(), part, reader)?;
        let row = match (part, known_row) {
            (Part::Whole, _) => {
                if !self.concealed.is_empty() {
                    self.concealed.remove(&ComponentKey { entity: replica.server, table });
                }
                known_row.unwrap_or_else(|| self.replicas.store.insert(replica.local, table))
            }
            (Part::Motion, Some(row)) => row,
            (Part::Update, Some(row)) if !head.fields.meets(roles.unreliable) => row,
            _ => return Err(Malformed::new("an update that fits no component")),
        };
        let component = StoredComponent { replica, table, row };
        let mut update = ComponentUpdate { is_new: known_row.is_none(), ..Default::default() };

        let meta = if roles.has_meta() { head.meta } else { None };
        let mut outdated = Mask::NONE;
        if let Some(meta) = meta {
            let motion_is_ahead = self.store_meta(component, meta, &mut update);
            if motion_is_ahead {
                outdated = roles.unreliable;
            }
        }

        let mut delayed = Mask::NONE;
        if head.fields.meets(roles.timed) && !update.is_new {
            if liveness == Liveness::Live && !update.new_epoch {
                delayed = self.fields_to_delay(component, &head);
            }
            if delayed != head.fields.and(roles.timed) {
                self.catch_up_with_fields(replica.server, table)?;
            }
        }

        let occasion = self.occasion(component, liveness);
        for field in head.fields.iter() {
            if outdated.contains(field) {
                self.replicas.schema.components[table].skip_field(&head, field, None, reader)?;
            } else if delayed.contains(field) {
                self.delay_field(component, &head, field, reader)?;
            } else if self.read_value_or_edits(component, &head, field, occasion, reader)? {
                update.changed.insert(field);
            }
        }
        if !update.changed.is_empty() && sets_origin(&self.replicas.schema.components[table]) {
            self.reparented.push(replica.local);
        }
        self.deliver(component, update);

        // The motion lane may have brought later values for the slot already.
        if let Some(slot) = meta.and_then(|meta| meta.slot) {
            self.replicas.blocks.bind(slot, table, Occupant { replica, row });
            self.catch_up_with_block(component, slot)?;
        }
        Ok(())
    }

    /// Stores the meta that came in a frame, and notes in `update` what it changes. Returns whether
    /// the motion lane has brought later values than the frame's.
    fn store_meta(
        &mut self,
        component: StoredComponent,
        mut new: MotionMeta,
        update: &mut ComponentUpdate,
    ) -> bool {
        let StoredComponent { table, row, .. } = component;
        let metas = &mut self.replicas.metas[table];
        if metas.next_key() <= row {
            metas.resize(usize::from(row) + 1, ReceivedMeta::default());
        }
        let old = if update.is_new { ReceivedMeta::default() } else { metas[row] };
        let motion_is_ahead = old.tick > self.frame.tick;
        if motion_is_ahead {
            new.timing = old.motion.timing;
        }
        update.new_epoch = new.epoch != old.motion.epoch;
        update.new_writer = !update.is_new && new.writer != old.motion.writer;
        update.has_jumped = new.timing.jumps != old.motion.timing.jumps;
        update.sampled = update.is_new || new.timing != old.motion.timing;
        metas[row] = ReceivedMeta { motion: new, tick: old.tick.max(self.frame.tick) };
        motion_is_ahead
    }

    /// What the component's hooks are told about a change, or `None` if no hook is to run.
    pub(super) fn occasion(
        &self,
        component: StoredComponent,
        liveness: Liveness,
    ) -> Option<Occasion> {
        let entity = component.replica.local;
        let has_hooks = self.replicas.store.tables[component.table].has_hooks;
        (has_hooks && self.game_has(entity)).then_some(liveness.occasion(entity))
    }

    /// Whether the entity is in scope, and a client's game has not despawned it.
    pub(super) fn game_has(&self, entity: Entity) -> bool {
        self.replicas.ids.presence(entity) == Presence::InScope
            && (self.replicas.on_host || self.world.get_entity(entity).is_ok())
    }

    /// Reads the next field of the component that has this `head`, and returns whether it changed.
    #[inline]
    pub(super) fn read_value_or_edits(
        &mut self,
        component: StoredComponent,
        head: &ComponentHead,
        field: FieldIndex,
        occasion: Option<Occasion>,
        reader: &mut Reader,
    ) -> Result<bool, Malformed> {
        let Some(edits) = head.read_edits(field, reader)? else {
            return self.read_field(component, field, occasion, reader);
        };
        self.apply_edits(component, field, occasion, edits)?;
        Ok(true)
    }

    /// Reads a field's whole value, and returns whether it changed.
    pub(super) fn read_field(
        &mut self,
        component: StoredComponent,
        field: FieldIndex,
        occasion: Option<Occasion>,
        reader: &mut Reader,
    ) -> Result<bool, Malformed> {
        let StoredComponent { table, row, .. } = component;
        let Replicas { schema, store, ids, references, on_host, .. } = &mut *self.replicas;
        self.named.clear();
        let mut to_local = |server| {
            let local = ids.resolve(self.world, server, *on_host);
            self.named.push(local);
            Some(local)
        };
        let stored = store.tables[table].columns[field]
            .decode(row, reader, &mut to_local, occasion)
            .map_err(|error| schema.components[table].unreadable(field, error))?;
        references.set(component.field_key(field), &self.named);
        Ok(self.queue_hooks(component, field, stored, occasion))
    }

    /// Applies the edits of a `diff` field to its stored value.
    fn apply_edits(
        &mut self,
        component: StoredComponent,
        field: FieldIndex,
        occasion: Option<Occasion>,
        edits: &[u8],
    ) -> Result<(), Malformed> {
        let StoredComponent { table, row, .. } = component;
        let Replicas { schema, store, ids, references, on_host, .. } = &mut *self.replicas;
        let mut has_references = references.has_targets(component.field_key(field));
        let mut to_local = |server| {
            has_references = true;
            let local = ids.resolve(self.world, server, *on_host);
            references.maybe_unused.push(local);
            Some(local)
        };
        let stored = store.tables[table].columns[field]
            .decode_edits(row, edits, &mut to_local, occasion)
            .map_err(|error| schema.components[table].unreadable(field, error))?;
        if has_references {
            self.rescan_references(component, field);
        }
        self.queue_hooks(component, field, stored, occasion);
        Ok(())
    }

    /// Finds all the entities in a stored value, which is done by encoding it.
    fn rescan_references(&mut self, component: StoredComponent, field: FieldIndex) {
        let StoredComponent { table, row, .. } = component;
        let Replicas { schema, store, references, .. } = &mut *self.replicas;
        self.named.clear();
        let mut list = |local| {
            self.named.push(local);
            Some(local)
        };
        let value = store.tables[table].columns[field].get(row);
        let access = &schema.components[table].fields[field].access;
        // Only the check of the size can fail, and by then the whole value has been gone through.
        let _ = access.encode_again(value, &mut Vec::new(), &mut list);
        references.set(component.field_key(field), &self.named);
    }

    /// Queues the hooks of a field that has been stored, and returns whether it changed.
    #[inline]
    pub(super) fn queue_hooks(
        &mut self,
        component: StoredComponent,
        field: FieldIndex,
        stored: Stored,
        occasion: Option<Occasion>,
    ) -> bool {
        let Stored::Changed(call) = stored else { return false };
        if let Some(occasion) = occasion {
            let server = component.replica.server;
            let key = component.field_key(field);
            if self.replicas.withholds_hooks(key) {
                self.effects.hooks.push(server, self.replicas.call_in_place(key, occasion));
                return true;
            }
            let Replicas { schema, store, .. } = &*self.replicas;
            self.effects.hooks.push(server, call);
            self.nested.note(schema, store, server, component.table, Mask::only(field), occasion);
        }
        true
    }
}
