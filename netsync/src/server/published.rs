//! The published copy: finds which fields differ from it, and when they are due.

use std::{any::Any, sync::Arc, time::Duration};

use bevy_ecs::{
    component::ComponentId,
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
};
use bevy_platform::collections::{HashMap, HashSet};

use super::{
    groups::GroupId,
    tracks::{Capture, Force, Tracks},
};
use crate::{
    SendInterval, report,
    schema::{
        Schema,
        column::Stored,
        component::ComponentType,
        hook::{HookQueue, Occasion},
        nested::NestedChanges,
        storage::Scanner,
        store::Store,
    },
    session::pace::Span,
    transport::endpoint::Side,
    wire::{
        entity_order,
        frame::{Mask, Section},
        value::ValueError,
    },
};

/// How many entities' blocks are fetched ahead at once.
const BATCH: usize = 256;

/// A change to the copy that the state lane has yet to carry.
pub(super) struct Change {
    pub(super) entity: Entity,
    pub(super) section: Section,
    pub(super) table: usize,
    pub(super) fields: Mask,
}

pub(crate) struct Published {
    pub(super) schema: Arc<Schema>,
    pub(super) store: Store,
    pub(super) tracks: Tracks,
    /// The main table of each component.
    tables: HashMap<ComponentId, usize>,
    /// The table and the field of each that has `diff`.
    diffed: Vec<(usize, usize)>,
    scanners: Vec<Scanner>,
    /// For each table, the fields that may have changed but are not due yet.
    waiting: Vec<EntityHashMap<Mask>>,
    /// To be added to `waiting` once this tick has gone through it.
    moving: Vec<(usize, Entity)>,
    /// Entities that send everything this tick, whatever its interval.
    urgent: EntityHashSet,
    pub(super) forced: EntityHashMap<Force>,
    /// Components whose owner is to be set back, apart from the rest of their entity.
    pub(super) overruled: HashSet<(Entity, usize)>,
    flush: bool,
    changes: Vec<Change>,
    /// Entities that have gained a private table since the last tick.
    pub(super) new_secrets: Vec<Entity>,
    pub(super) hooks: HookQueue,
    nested: NestedChanges,
    written: Vec<Entity>,
    scratch: Vec<u8>,
}

impl Published {
    pub(super) fn new(world: &mut World, schema: Arc<Schema>, tick_interval: Duration) -> Self {
        let components = &schema.components;
        let store = Store::new(&schema, Side::Server);
        let fields = components
            .iter()
            .enumerate()
            .flat_map(|(table, ty)| ty.all_fields().iter().map(move |field| (table, field)));
        Self {
            diffed: fields
                .filter(|&(table, field)| components[table].fields[field].options.diff)
                .collect(),
            tracks: Tracks::new(components.len(), tick_interval),
            tables: components
                .iter()
                .zip(&store.tables)
                .map(|(ty, table)| (ty.id, table.main))
                .collect(),
            store,
            new_secrets: Vec::new(),
            nested: NestedChanges::default(),
            scanners: components.iter().map(|c| (c.storage.scanner)(world, Side::Server)).collect(),
            waiting: vec![EntityHashMap::default(); components.len()],
            moving: Vec::new(),
            urgent: EntityHashSet::default(),
            forced: EntityHashMap::default(),
            overruled: HashSet::default(),
            flush: false,
            changes: Vec::new(),
            hooks: HookQueue::default(),
            written: Vec::new(),
            scratch: Vec::new(),
            schema,
        }
    }

    pub(super) fn flush(&mut self) {
        self.flush = true;
    }

    pub(super) fn make_urgent(&mut self, entity: Entity) {
        self.urgent.insert(entity);
    }

    pub(super) fn force(&mut self, entity: Entity, force: Force) {
        let known = self.forced.entry(entity).or_insert(force);
        *known = force.max(*known);
    }

    #[cfg(feature = "testing")]
    pub(super) fn is_waiting(&self) -> bool {
        self.waiting.iter().any(|waiting| !waiting.is_empty())
    }

    pub(super) fn note_removal(&mut self, entity: Entity, main: usize) {
        let Some(_) = self.store.row(entity, main) else { return };
        for table in self.store.halves(main) {
            self.store
                .row(entity, table)
                .into_iter()
                .for_each(|row| self.tracks.vacate(table, row));
            self.store.remove(entity, table);
        }
        self.changes.push(Change {
            entity,
            section: Section::Remove,
            table: main,
            fields: Mask::NONE,
        });
        self.make_urgent(entity);
    }

    /// Takes the entity's public or private tables out of their group's blocks.
    pub(super) fn vacate(&mut self, entity: Entity, private: bool) {
        let rows = self
            .store
            .rows(entity)
            .filter(|&(table, _)| self.store.tables[table].private == private);
        rows.for_each(|(table, row)| self.tracks.vacate(table, row));
    }

    /// Puts the entity's public or private tables into a group's blocks.
    pub(super) fn place(&mut self, entity: Entity, group: GroupId, private: bool) {
        for (table, row) in self
            .store
            .rows(entity)
            .filter(|&(table, _)| self.store.tables[table].private == private)
        {
            self.tracks.place(
                &self.schema.components[table],
                table,
                self.store.tables[table].row(row),
                group,
            );
        }
    }

    pub(super) fn forget(&mut self, entity: Entity) {
        self.store.rows(entity).for_each(|(table, row)| self.tracks.vacate(table, row));
        self.store.remove_entity(entity);
        self.waiting.iter_mut().filter(|of| !of.is_empty()).for_each(|of| _ = of.remove(&entity));
    }

    /// Brings the copy of each of the entity's components up to date, written or not.
    pub(super) fn capture_entity(&mut self, world: &World, entity: Entity) {
        let force = if self.forced.is_empty() { None } else { self.forced.remove(&entity) };
        let Ok(found) = world.get_entity(entity) else { return };
        let schema = self.schema.clone();
        // A resource that is gone, or a relationship whose target is no longer replicated.
        let is_gone = |&(table, _): &(usize, usize)| {
            let ty = &schema.components[table];
            force != Some(Force::Despawn)
                && !(found.contains_id(ty.id) && ty.is_shareable(world, entity))
        };
        let gone: Vec<_> = self.store.rows(entity).filter(is_gone).collect();
        gone.into_iter()
            .for_each(|(table, _)| self.note_removal(entity, self.store.tables[table].main));
        for id in found.archetype().components() {
            for table in
                self.tables.get(id).map(|&main| self.store.halves(main)).into_iter().flatten()
            {
                let ty = &schema.components[table];
                self.capture(world, entity, (ty, table), ty.all_fields(), force);
            }
        }
    }

    pub(super) fn capture_changes(&mut self, world: &World, span: Span) {
        let schema = self.schema.clone();
        // An entity that is not published has nothing to overrule.
        for entity in self.forced.keys().copied().collect::<Vec<_>>() {
            if self.store.rows(entity).next().is_some() {
                self.capture_entity(world, entity);
            }
        }
        self.forced.clear();
        for (entity, table) in std::mem::take(&mut self.overruled) {
            let ty = &schema.components[table];
            if self.store.row(entity, table).is_some() {
                self.capture(world, entity, (ty, table), ty.all_fields(), Some(Force::Overrule));
            }
        }

        let interval_table = schema.components.index_of(std::any::TypeId::of::<SendInterval>());
        let any_override = interval_table.is_none_or(|table| !self.store.tables[table].is_empty());
        let mut written = std::mem::take(&mut self.written);
        for (table, ty) in schema.components.iter().enumerate() {
            let has_intervals = ty.has_intervals();
            let is_plain = ty.is_plain_motion() && !self.store.tables[table].has_hooks;
            (self.scanners[table])(world, &mut written);
            for batch in written.chunks(BATCH) {
                if !has_intervals && !ty.roles.unreliable.is_empty() {
                    self.tracks.warm(
                        table,
                        batch.iter().filter_map(|&entity| self.store.row(entity, table)),
                    );
                }
                for &entity in batch {
                    let slow = has_intervals
                        || any_override && world.get::<SendInterval>(entity).is_some();
                    match slow.then(|| self.store.row(entity, table)).flatten() {
                        Some(row) => self.wait(world, entity, (ty, table), row),
                        None if is_plain && self.capture_plain(world, entity, (ty, table)) => {}
                        None => self.capture(world, entity, (ty, table), ty.all_fields(), None),
                    }
                }
            }
            written.clear();
        }
        self.written = written;

        for (table, ty) in schema.components.iter().enumerate() {
            let mut waiting = std::mem::take(&mut self.waiting[table]);
            let by_default = if waiting.is_empty() { Mask::NONE } else { ty.due_by_default(span) };
            waiting.retain(|&entity, fields| {
                let hurried = self.flush || self.urgent.contains(&entity);
                let due = if hurried {
                    *fields
                } else {
                    fields.and(ty.due(world, entity, span, by_default))
                };
                // Without a row it was removed, and what came back has been captured whole.
                if !due.is_empty() && self.store.row(entity, table).is_some() {
                    self.capture(world, entity, (ty, table), due, None);
                }
                *fields = fields.without(due);
                !fields.is_empty()
            });
            self.waiting[table] = waiting;
        }
        for (table, entity) in self.moving.drain(..) {
            let fields = self.waiting[table].entry(entity).or_default();
            *fields = fields.or(schema.components[table].roles.interpolated);
        }
        self.call_nested_hooks();
        self.urgent.clear();
        self.flush = false;
    }

    /// The short way for a type that [is plain motion](ComponentType::is_plain_motion), which most
    /// of what changes in a tick is. Returns whether that was all there is to do.
    #[inline]
    fn capture_plain(
        &mut self,
        world: &World,
        entity: Entity,
        (ty, table): (&ComponentType, usize),
    ) -> bool {
        let Some(row) = self.store.row(entity, table) else { return false };
        let (columns, mut changed, mut done) = (&mut self.store.tables[table].columns, false, true);
        (ty.storage.read)(world, entity, &mut |component| {
            for column in columns.iter_mut() {
                let captured = column.capture_codes(row, component);
                (changed, done) = (changed || captured == Some(true), done && captured.is_some());
            }
        });
        if changed {
            self.tracks.fill_slot(ty, table, self.store.tables[table].row(row), true);
        }
        done
    }

    fn wait(
        &mut self,
        world: &World,
        entity: Entity,
        (ty, table): (&ComponentType, usize),
        row: usize,
    ) {
        self.waiting[table].insert(entity, ty.all_fields());
        if !ty.roles.interpolated.is_empty() {
            self.tracks.watch_for_start(
                world,
                entity,
                ty,
                table,
                self.store.tables[table].row(row),
            );
        }
    }

    /// Copies those of `examined` that differ, or all of a new component.
    fn capture(
        &mut self,
        world: &World,
        entity: Entity,
        (ty, table): (&ComponentType, usize),
        examined: Mask,
        force: Option<Force>,
    ) {
        if !ty.is_shareable(world, entity) {
            return;
        }
        let known = self.store.row(entity, table);
        let copied = ty.read(world, entity, |component| {
            let row = known.or_else(|| self.new_row(world, entity, (ty, table), component))?;
            Some((row, self.copy(world, entity, (table, row), component, examined)))
        });
        let Some((row, changed)) = copied.flatten() else { return };
        let mut whole = known.is_none();
        if ty.roles.is_tracked() {
            let capture = Capture { entity, is_new: whole, examined, changed, force };
            let sequel =
                self.tracks.follow(world, ty, table, self.store.tables[table].row(row), capture);
            whole |= sequel.send_whole;
            self.moving.extend(sequel.look_again.then_some((table, entity)));
        }
        if whole {
            self.changes.push(Change {
                entity,
                section: Section::Insert,
                table,
                fields: ty.all_fields(),
            });
        } else {
            self.note_update(entity, table, changed.without(ty.roles.unreliable));
        }
    }

    /// A component is published only once all its fields can be.
    fn new_row(
        &mut self,
        world: &World,
        entity: Entity,
        (ty, table): (&ComponentType, usize),
        component: &dyn Any,
    ) -> Option<usize> {
        for field in &ty.fields {
            self.scratch.clear();
            let encoded =
                field.access.encode(field.access.get(component), &mut self.scratch, &mut Some);
            encoded.inspect_err(|error| unsendable(world, &field.label, error)).ok()?;
        }
        if self.store.rows(entity).next().is_some() {
            self.make_urgent(entity);
        }
        self.new_secrets.extend(ty.is_private().then_some(entity));
        Some(self.store.insert(entity, table))
    }

    /// Returns the fields that changed.
    pub(super) fn copy(
        &mut self,
        world: &World,
        entity: Entity,
        (table, row): (usize, usize),
        component: &dyn Any,
        fields: Mask,
    ) -> Mask {
        let (mut changed, occasion) = (Mask::NONE, Occasion { entity, live: true });
        for field in fields.iter() {
            let column = &mut self.store.tables[table].columns[field];
            match column.capture(row, component, occasion, &mut self.scratch) {
                Ok(Stored::Unchanged) => {}
                Ok(Stored::Changed(call)) => {
                    changed.insert(field);
                    self.hooks.push(entity, call);
                }
                Err(error) => {
                    unsendable(world, &self.schema.components[table].fields[field].label, &error)
                }
            }
        }
        if self.store.tables[table].has_hooks {
            self.nested.note((&self.schema, &self.store), (entity, table), changed, occasion);
        }
        changed
    }

    pub(super) fn call_nested_hooks(&mut self) {
        self.nested.call(&self.schema, &mut self.store, &mut self.hooks);
    }

    pub(super) fn note_update(&mut self, entity: Entity, table: usize, fields: Mask) {
        if !fields.is_empty() {
            self.changes.push(Change { entity, section: Section::Update, table, fields });
        }
    }

    /// Hands over the changes in the order in which a frame lists them.
    pub(super) fn drain_changes(&mut self, mut each: impl FnMut(&mut Self, &Change)) {
        let key = |change: &Change| (change.section, change.table, entity_order(change.entity));
        let mut changes = std::mem::take(&mut self.changes);
        changes.sort_unstable_by_key(key);
        // An owner may write several times in a tick.
        changes.dedup_by(|next, kept| {
            let repeats = key(next) == key(kept);
            kept.fields = kept.fields.or(if repeats { next.fields } else { Mask::NONE });
            repeats
        });
        // Edits must not be applied to a value that has them already.
        let mut sent_whole = HashSet::new();
        for change in changes.drain(..) {
            let has_edits = self.diffed.iter().any(|&(table, _)| table == change.table);
            match change.section {
                Section::Insert if has_edits => {
                    _ = sent_whole.insert((change.entity, change.table))
                }
                Section::Update
                    if has_edits && sent_whole.contains(&(change.entity, change.table)) =>
                {
                    continue;
                }
                _ => {}
            }
            each(self, &change);
        }
        self.diffed
            .iter()
            .for_each(|&(table, field)| self.store.tables[table].columns[field].end_tick());
        // A level's worth of spawns must not hold its memory for good.
        changes.shrink_to(4096);
        self.changes = changes;
    }

    pub(super) fn take_hooks(&mut self) -> HookQueue {
        std::mem::take(&mut self.hooks)
    }
}

fn unsendable(world: &World, label: &str, error: &ValueError) {
    report::error(world, label, format_args!("`{label}` can't be sent: {error}"));
}
