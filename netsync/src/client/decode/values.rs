//! Components and their fields: into the received copy, and from there into the world.

use bevy_ecs::prelude::*;

use super::Decoder;
use crate::{
    base::{
        index::{FieldIndex, RowIndex, TableIndex},
        malformed::Malformed,
        time::Millis,
    },
    client::replicas::{ClientMeta, Presence, Replica, Replicas},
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
    world::{components::Owner, transform},
};

/// A component of a replica, in the received copy.
#[derive(Clone, Copy)]
pub(super) struct StoredComponent {
    pub(super) replica: Replica,
    pub(super) table: TableIndex,
    pub(super) row: RowIndex,
}

/// What has come for a component.
#[derive(Default)]
pub(super) struct ComponentUpdate {
    pub(super) is_new: bool,
    pub(super) changed: Mask,
    /// A sample, though perhaps of the same values.
    pub(super) sampled: bool,
    /// The server has taken over from whoever wrote it.
    pub(super) new_epoch: bool,
}

impl Decoder<'_> {
    pub(super) fn skip(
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

    pub(super) fn component(
        &mut self,
        replica: Replica,
        table: TableIndex,
        part: Part,
        live: bool,
        reader: &mut Reader,
    ) -> Result<(), Malformed> {
        // A row that is only half filled must not be read, even while the connection ends.
        self.read_component(replica, table, part, live, reader)
            .inspect_err(|_| _ = self.replicas.drop_component(replica.local, table))
    }

    #[inline]
    fn read_component(
        &mut self,
        replica: Replica,
        table: TableIndex,
        part: Part,
        live: bool,
        reader: &mut Reader,
    ) -> Result<(), Malformed> {
        let ty = &self.replicas.schema.components[table];
        let (roles, store) = (ty.roles, &mut self.replicas.store);
        let known = store.row(replica.local, table);
        let head = ComponentHead::read(ty.layout(), part, reader)?;
        let row = match (part, known) {
            (Part::Whole, _) => {
                if !self.concealed.is_empty() {
                    self.concealed.remove(&(replica.server, table));
                }
                known.unwrap_or_else(|| store.insert(replica.local, table))
            }
            (Part::Motion, Some(row)) => row,
            (Part::Update, Some(row)) if !head.fields.meets(roles.unreliable) => row,
            _ => return Err(Malformed::new("an update that fits no component")),
        };
        let place = StoredComponent { replica, table, row };
        let mut news = ComponentUpdate { is_new: known.is_none(), ..ComponentUpdate::default() };
        let meta = head.meta.filter(|_| roles.has_meta());
        let outdated = match meta {
            Some(meta) if self.set_meta(place, meta, &mut news) => roles.unreliable,
            _ => Mask::NONE,
        };

        let occasion = self.occasion(place, live);
        for field in head.fields.iter() {
            if outdated.contains(field) {
                self.replicas.schema.components[table].skip_field(&head, field, None, reader)?;
            } else if let Some(edits) = head.read_edits(field, reader)? {
                self.edit(place, field, occasion, edits)?;
                news.changed.insert(field);
            } else if self.field(place, field, occasion, reader)? {
                news.changed.insert(field);
            }
        }
        if !news.changed.is_empty() && self.replicas.schema.components[table].is::<ChildOf>() {
            self.reparented.push(replica.local);
        }
        self.show(place, news);
        // The motion lane may be ahead.
        if let Some(slot) = meta.and_then(|meta| meta.slot) {
            self.replicas.blocks.bind(slot, replica, table, row);
            self.catch_up_with_block(place, slot)?;
        }
        Ok(())
    }

    /// Returns whether the motion lane has brought later values already.
    fn set_meta(
        &mut self,
        place: StoredComponent,
        mut new: MotionMeta,
        news: &mut ComponentUpdate,
    ) -> bool {
        let metas = &mut self.replicas.metas[place.table];
        if metas.next_key() <= place.row {
            metas.resize(usize::from(place.row) + 1, ClientMeta::default());
        }
        let old = if news.is_new { ClientMeta::default() } else { metas[place.row] };
        let outdated = old.tick > self.frame.tick;
        if outdated {
            new.timing = old.shared.timing;
        }
        news.new_epoch = new.epoch != old.shared.epoch;
        news.sampled = news.is_new || new.timing != old.shared.timing;
        metas[place.row] = ClientMeta { shared: new, tick: old.tick.max(self.frame.tick) };
        outdated
    }

    /// `None` if no hook is to run.
    pub(super) fn occasion(&self, place: StoredComponent, live: bool) -> Option<Occasion> {
        let entity = place.replica.local;
        (self.replicas.store.tables[place.table].has_hooks && self.game_has(entity))
            .then_some(Occasion { entity, live })
    }

    fn game_has(&self, entity: Entity) -> bool {
        let alive = || self.replicas.on_host || self.world.get_entity(entity).is_ok();
        self.replicas.ids.presence(entity) == Presence::InScope && alive()
    }

    /// Returns whether it changed.
    pub(super) fn field(
        &mut self,
        place: StoredComponent,
        field: FieldIndex,
        occasion: Option<Occasion>,
        reader: &mut Reader,
    ) -> Result<bool, Malformed> {
        let StoredComponent { replica, table, row } = place;
        let Replicas { store, ids, references, on_host, .. } = &mut *self.replicas;
        self.named.clear();
        let mut map = |server| {
            self.named.push(ids.resolve(self.world, server, *on_host));
            self.named.last().copied()
        };
        match store.tables[table].columns[field].decode(row, reader, &mut map, occasion) {
            Ok(stored) => {
                references.set(FieldKey { entity: replica.local, table, field }, &self.named);
                Ok(self.note(place, field, stored, occasion))
            }
            Err(error) => Err(self.replicas.schema.components[table].unreadable(field, error)),
        }
    }

    fn edit(
        &mut self,
        place: StoredComponent,
        field: FieldIndex,
        occasion: Option<Occasion>,
        edits: &[u8],
    ) -> Result<(), Malformed> {
        let StoredComponent { replica, table, row } = place;
        let Replicas { schema, store, ids, references, on_host, .. } = &mut *self.replicas;
        let (key, column) = (
            FieldKey { entity: replica.local, table, field },
            &mut store.tables[table].columns[field],
        );
        let mut has_references = references.has_any(key);
        let mut map = |server| {
            has_references = true;
            references.loose.push(ids.resolve(self.world, server, *on_host));
            references.loose.last().copied()
        };
        let stored = match column.decode_edits(row, edits, &mut map, occasion) {
            Ok(stored) => stored,
            Err(error) => {
                return Err(self.replicas.schema.components[table].unreadable(field, error));
            }
        };
        if has_references {
            self.named.clear();
            let mut list = |local| {
                self.named.push(local);
                Some(local)
            };
            // Only its size can fail, and not before it has been gone through.
            let _ = schema.components[table].fields[field].access.encode(
                column.get(row),
                &mut Vec::new(),
                &mut list,
            );
            references.set(key, &self.named);
        }
        self.note(place, field, stored, occasion);
        Ok(())
    }

    /// Returns whether it changed.
    #[inline]
    pub(super) fn note(
        &mut self,
        place: StoredComponent,
        field: FieldIndex,
        stored: Stored,
        occasion: Option<Occasion>,
    ) -> bool {
        let Stored::Changed(call) = stored else { return false };
        if let Some(occasion) = occasion {
            let (replicas, server) = (&*self.replicas, place.replica.server);
            self.effects.hooks.push(server, call);
            self.nested.note(
                &replicas.schema,
                &replicas.store,
                server,
                place.table,
                Mask::only(field),
                occasion,
            );
        }
        true
    }

    /// Passes news on to the world: at once, or through interpolation.
    pub(super) fn show(&mut self, place: StoredComponent, news: ComponentUpdate) {
        let StoredComponent { replica, table, .. } = place;
        let direct = self.route(place, &news);
        if self.replicas.on_host || !news.is_new && direct.is_empty() {
            return;
        }
        let ty = &self.replicas.schema.components[table];
        let (is_owner, all) = (ty.is::<Owner>(), ty.all_fields());
        if news.new_epoch && direct.meets(ty.roles.interpolated) {
            transform::note_jump(self.world, replica.local);
        }
        match news.is_new {
            true if self.replicas.store.tables[table].main == table
                || !self.game_has(replica.local) =>
            {
                self.insert(place)
            }
            true => self.write(place, all),
            false => self.write(place, direct),
        }
        if is_owner && self.game_has(replica.local) {
            self.effects.new_owners.push(replica.local);
        }
    }

    #[inline]
    pub(super) fn write(&mut self, place: StoredComponent, fields: Mask) {
        let StoredComponent { replica, table, row } = place;
        let (ty, columns) =
            (&self.replicas.schema.components[table], &self.replicas.store.tables[table].columns);
        let restore = |live: &mut dyn std::any::Any| {
            fields.iter().for_each(|field| columns[field].restore(row, live))
        };
        // Otherwise it is immutable, or the game removed it.
        if !self.replicas.on_host && !ty.write(self.world, replica.local, restore) {
            self.insert(place);
        }
    }

    fn insert(&mut self, place: StoredComponent) {
        if self.game_has(place.replica.local) {
            self.insertions.push((place.replica, place.table));
        }
    }

    /// Serves interpolation and this player's own writing, and returns the fields to write now.
    fn route(&mut self, place: StoredComponent, news: &ComponentUpdate) -> Mask {
        let StoredComponent { replica, table, row } = place;
        let Replicas { schema, store, metas, smoothing, owner_writes, on_host, player, .. } =
            &mut *self.replicas;
        let ty = &schema.components[table];
        let roles = ty.roles;
        if roles.interpolated.or(roles.from_owner).is_empty() {
            return news.changed;
        }
        let (meta, stored) = (metas[table][row].shared, store.tables[table].row(row));
        let mine = meta.writer.is_some() && meta.writer == *player;
        // An owner ignores its own echo. A new epoch voids what it or the last owner wrote.
        let mut direct = match (news.new_epoch, mine) {
            (true, _) => news.changed.or(roles.from_owner),
            (false, true) => news.changed.without(roles.from_owner),
            (false, false) => news.changed,
        };
        match news.new_epoch {
            true if mine => owner_writes.grant(
                replica,
                (ty, table),
                meta.epoch,
                stored,
                Millis(smoothing.timelines.now() as u64),
            ),
            true => owner_writes.revoke(replica.local, table),
            false => {}
        }

        let sampler = if roles.owner_moves_it() { meta.writer } else { None };
        let is_sampled_here = if sampler.is_some() { sampler == *player } else { *on_host };
        if roles.interpolated.is_empty() || is_sampled_here {
            smoothing.stop(replica.local, table);
        } else {
            if news.sampled || news.new_epoch || news.changed.meets(roles.interpolated) {
                let values = roles
                    .interpolated
                    .iter()
                    .map(|field| stored.columns[field].boxed(row))
                    .collect();
                smoothing.add_sample((replica.local, table), ty, sampler, meta.timing, values);
            }
            direct = direct.without(roles.interpolated);
        }
        direct
    }
}
