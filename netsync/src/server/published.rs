//! The published copy: finds which fields differ from it, and when they are due.

use std::{any::Any, sync::Arc, time::Duration};

use bevy_ecs::{
    component::ComponentId,
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
};
use bevy_platform::collections::{HashMap, HashSet};

use super::{
    audience::GroupId,
    tracks::{Capture, Force, Tracks},
};
use crate::{
    SendInterval, report,
    schema::{
        Schema,
        column::Stored,
        component::{ComponentType, Scanner},
        hook::{FieldKey, HookQueue, Occasion},
        store::Store,
    },
    session::pace::Span,
    transport::endpoint::Side,
    wire::{
        entity_order,
        frame::{Lists, Mask, Section},
        value::ValueError,
    },
};

/// A change to the copy that the state lane has yet to carry.
pub(super) struct Change {
    pub(super) entity: Entity,
    section: Section,
    table: usize,
    fields: Mask,
}

pub(crate) struct Published {
    schema: Arc<Schema>,
    pub(super) store: Store,
    pub(super) tracks: Tracks,
    tables: HashMap<ComponentId, usize>,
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
    pub(super) hooks: HookQueue,
    written: Vec<Entity>,
    scratch: Vec<u8>,
}

impl Published {
    pub(super) fn new(world: &mut World, schema: Arc<Schema>, tick_interval: Duration) -> Self {
        let components = &schema.components;
        Self {
            store: Store::new(&schema, Side::Server),
            tracks: Tracks::new(components.len(), tick_interval),
            tables: components.iter().map(|component| component.id).zip(0..).collect(),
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

    pub(super) fn note_removal(&mut self, entity: Entity, table: usize) {
        if let Some(row) = self.store.row(entity, table) {
            self.tracks.vacate(table, row);
            self.store.remove(entity, table);
            self.changes.push(Change {
                entity,
                section: Section::Remove,
                table,
                fields: Mask::NONE,
            });
            self.make_urgent(entity);
        }
    }

    /// Takes the entity out of its group's blocks.
    pub(super) fn vacate(&mut self, entity: Entity) {
        self.store.rows(entity).for_each(|(table, row)| self.tracks.vacate(table, row));
    }

    /// Puts the entity into its group's blocks.
    pub(super) fn place(&mut self, entity: Entity, group: GroupId) {
        for (table, row) in self.store.rows(entity) {
            self.tracks.place(
                &self.schema.components[table],
                table,
                self.store.tables[table].row(row),
                group,
            );
        }
    }

    pub(super) fn forget(&mut self, entity: Entity) {
        self.vacate(entity);
        self.store.remove_entity(entity);
        self.waiting.iter_mut().filter(|of| !of.is_empty()).for_each(|of| _ = of.remove(&entity));
    }

    /// Brings the copy of each of the entity's components up to date, written or not.
    pub(super) fn capture_entity(&mut self, world: &World, entity: Entity) {
        let force = if self.forced.is_empty() { None } else { self.forced.remove(&entity) };
        let Ok(found) = world.get_entity(entity) else { return };
        let schema = self.schema.clone();
        for id in found.archetype().components() {
            if let Some(&table) = self.tables.get(id) {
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
            (self.scanners[table])(world, &mut written);
            for entity in written.drain(..) {
                let slow =
                    has_intervals || any_override && world.get::<SendInterval>(entity).is_some();
                if let Some(row) = slow.then(|| self.store.row(entity, table)).flatten() {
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
                } else {
                    self.capture(world, entity, (ty, table), ty.all_fields(), None);
                }
            }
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
        self.urgent.clear();
        self.flush = false;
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
        let mut changed = Mask::NONE;
        for field in fields.iter() {
            let column = &mut self.store.tables[table].columns[field];
            match column.capture(row, component, Occasion { entity, live: true }, &mut self.scratch)
            {
                Ok(Stored::Unchanged) => {}
                Ok(Stored::Changed(call)) => {
                    changed.insert(field);
                    self.hooks.push(FieldKey { entity, table, field }, call);
                }
                Err(error) => {
                    unsendable(world, &self.schema.components[table].fields[field].label, &error)
                }
            }
        }
        changed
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
        changes.drain(..).for_each(|change| each(self, &change));
        // A level's worth of spawns must not hold its memory for good.
        changes.shrink_to(4096);
        self.changes = changes;
    }

    /// Has effect without `lists` too, as a new component needs its slot whoever watches.
    pub(super) fn write_change(
        &mut self,
        change: &Change,
        group: GroupId,
        lists: Option<&mut Lists>,
    ) {
        let Change { entity, section, table, fields } = *change;
        if section == Section::Insert {
            self.place(entity, group);
        }
        let Some(lists) = lists else { return };
        match (section, self.store.row(entity, table)) {
            (Section::Remove, _) => _ = lists.entry(section, Some(table), entity),
            (Section::Insert, Some(row)) => {
                self.write_component(table, row, lists.entry(section, Some(table), entity))
            }
            (_, Some(row)) => {
                let (columns, out) =
                    (&self.store.tables[table].columns, lists.entry(section, Some(table), entity));
                fields.write(columns.len(), out);
                fields.iter().for_each(|field| columns[field].encode(row, out));
            }
            // It was removed after its owner's write.
            (_, None) => {}
        }
    }

    pub(super) fn write_entity(&self, section: Section, entity: Entity, lists: &mut Lists) {
        let rows = self.store.rows(entity);
        let out = lists.arrival(section, entity, rows.clone().map(|(table, _)| table));
        rows.for_each(|(table, row)| self.write_component(table, row, out));
    }

    fn write_component(&self, table: usize, row: usize, out: &mut Vec<u8>) {
        if let Some(track) = self.tracks.get(table, row) {
            track.shared.write(self.schema.components[table].roles, out);
        }
        self.store.tables[table].columns.iter().for_each(|column| column.encode(row, out));
    }

    pub(super) fn take_hooks(&mut self) -> HookQueue {
        std::mem::take(&mut self.hooks)
    }
}

fn unsendable(world: &World, label: &str, error: &ValueError) {
    report::error(world, label, format_args!("`{label}` can't be sent: {error}"));
}
