//! The published copy: finds which fields differ from it, and when they are due.

use std::{any::Any, sync::Arc};

use bevy_ecs::{
    component::ComponentId,
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
};
use bevy_platform::collections::HashMap;

use crate::{
    SendInterval, report,
    schema::{
        Schema,
        component::Scanner,
        hook::{FieldKey, HookQueue, Occasion},
        store::Store,
    },
    session::pace::Span,
    transport::endpoint::Side,
    wire::{
        entity_order,
        frame::{Lists, Mask, Section},
    },
};

/// A change to the copy that clients have not been sent yet.
pub(crate) struct Change {
    pub(crate) entity: Entity,
    section: Section,
    table: usize,
    fields: Mask,
}

pub(crate) struct Published {
    schema: Arc<Schema>,
    store: Store,
    tables: HashMap<ComponentId, usize>,
    scanners: Vec<Scanner>,
    /// For each table, the fields that may have changed but are not due yet.
    waiting: Vec<EntityHashMap<Mask>>,
    /// Entities that send everything this tick, whatever its interval.
    urgent: EntityHashSet,
    flush: bool,
    changes: Vec<Change>,
    hooks: HookQueue,
    written: Vec<Entity>,
    scratch: Vec<u8>,
}

impl Published {
    pub(crate) fn new(world: &mut World, schema: Arc<Schema>) -> Self {
        let components = &schema.components;
        Self {
            store: Store::new(&schema, Side::Server),
            tables: components.iter().map(|component| component.id).zip(0..).collect(),
            scanners: components.iter().map(|c| (c.scanner)(world, Side::Server)).collect(),
            waiting: vec![EntityHashMap::default(); components.len()],
            urgent: EntityHashSet::default(),
            flush: false,
            changes: Vec::new(),
            hooks: HookQueue::default(),
            written: Vec::new(),
            scratch: Vec::new(),
            schema,
        }
    }

    pub(crate) fn flush(&mut self) {
        self.flush = true;
    }

    pub(crate) fn make_urgent(&mut self, entity: Entity) {
        self.urgent.insert(entity);
    }

    #[cfg(feature = "testing")]
    pub(crate) fn is_waiting(&self) -> bool {
        self.waiting.iter().any(|waiting| !waiting.is_empty())
    }

    pub(crate) fn note_removal(&mut self, entity: Entity, table: usize) {
        if self.store.remove(entity, table) {
            self.changes.push(Change {
                entity,
                section: Section::Remove,
                table,
                fields: Mask::NONE,
            });
            self.make_urgent(entity);
        }
    }

    pub(crate) fn forget(&mut self, entity: Entity) {
        self.store.remove_entity(entity);
        self.waiting.iter_mut().filter(|of| !of.is_empty()).for_each(|of| _ = of.remove(&entity));
    }

    /// Brings the copy of each of the entity's components up to date, written or not.
    pub(crate) fn capture_entity(&mut self, world: &World, entity: Entity) {
        let Ok(found) = world.get_entity(entity) else { return };
        for id in found.archetype().components() {
            if let Some(&table) = self.tables.get(id) {
                self.capture(world, entity, table, self.schema.components[table].all_fields());
            }
        }
    }

    pub(crate) fn capture_changes(&mut self, world: &World, span: Span) {
        let schema = self.schema.clone();
        let mut written = std::mem::take(&mut self.written);
        for (table, component) in schema.components.iter().enumerate() {
            let has_intervals = component.fields.iter().any(|field| field.interval.is_some());
            (self.scanners[table])(world, &mut written);
            for entity in written.drain(..) {
                let slow = has_intervals || world.get::<SendInterval>(entity).is_some();
                if slow && self.store.row(entity, table).is_some() {
                    self.waiting[table].insert(entity, component.all_fields());
                } else if self.capture(world, entity, table, component.all_fields())
                    == Some(Section::Insert)
                {
                    self.make_urgent(entity);
                }
            }
        }
        self.written = written;

        for (table, component) in schema.components.iter().enumerate() {
            let intervals = component.fields.iter().map(|field| field.interval.unwrap_or_default());
            let due: Mask = (0..)
                .zip(intervals)
                .filter(|(_, of)| span.is_due(*of))
                .map(|(field, _)| field)
                .collect();
            let mut waiting = std::mem::take(&mut self.waiting[table]);
            waiting.retain(|&entity, fields| {
                let due = match world.get::<SendInterval>(entity) {
                    _ if self.flush || self.urgent.contains(&entity) => *fields,
                    Some(interval) if span.is_due(interval.0) => *fields,
                    Some(_) => Mask::NONE,
                    None => fields.and(due),
                };
                if !due.is_empty() {
                    self.capture(world, entity, table, due);
                }
                *fields = fields.without(due);
                !fields.is_empty()
            });
            self.waiting[table] = waiting;
        }
        self.urgent.clear();
        self.flush = false;
    }

    /// Copies those of `wanted` that differ, or all of a new component.
    fn capture(
        &mut self,
        world: &World,
        entity: Entity,
        table: usize,
        wanted: Mask,
    ) -> Option<Section> {
        let component = (self.schema.components[table].get)(world, entity)?;
        let (section, row, fields) = match self.store.row(entity, table) {
            Some(row) => {
                let columns = &self.store.tables[table].columns;
                let changed = wanted.iter().filter(|&field| columns[field].differs(row, component));
                let fields = self.sendable(world, table, component, changed.collect());
                (!fields.is_empty()).then_some((Section::Update, row, fields))?
            }
            None => {
                let all = self.schema.components[table].all_fields();
                let whole = self.sendable(world, table, component, all) == all;
                whole.then(|| (Section::Insert, self.store.insert(entity, table), all))?
            }
        };
        for field in fields.iter() {
            let column = &mut self.store.tables[table].columns[field];
            let call = column.capture(row, component, Occasion { entity, live: true });
            self.hooks.push(FieldKey { entity, table, field }, call);
        }
        self.changes.push(Change { entity, section, table, fields });
        Some(section)
    }

    /// Those of `fields` that encode. The copy takes no other, so a snapshot can't fail.
    fn sendable(&mut self, world: &World, table: usize, component: &dyn Any, fields: Mask) -> Mask {
        let encodes = |&field: &usize| {
            self.scratch.clear();
            let column = &self.store.tables[table].columns[field];
            let result = column.encode_live(component, &mut self.scratch, &mut Some);
            if let Err(error) = &result {
                let label = &self.schema.components[table].fields[field].label;
                report::error(world, label, format_args!("`{label}` can't be sent: {error}"));
            }
            result.is_ok()
        };
        fields.iter().filter(encodes).collect()
    }

    /// Hands over the changes in the order in which a frame lists them.
    pub(crate) fn drain_changes(&mut self, mut each: impl FnMut(&Self, &Change)) {
        self.changes.sort_unstable_by_key(|c| (c.section, c.table, entity_order(c.entity)));
        self.changes.iter().for_each(|change| each(self, change));
        self.changes.clear();
        // A level's worth of spawns must not hold its memory for good.
        self.changes.shrink_to(4096);
    }

    pub(crate) fn write_change(&self, change: &Change, lists: &mut Lists) {
        let Change { entity, section, table, fields } = *change;
        let columns = &self.store.tables[table].columns;
        let out = lists.entry(section, Some(table), entity);
        if section == Section::Update {
            fields.write(columns.len(), out);
        }
        if let Some(row) = self.store.row(entity, table) {
            fields.iter().for_each(|field| columns[field].encode(row, out));
        }
    }

    pub(crate) fn write_entity(&self, section: Section, entity: Entity, lists: &mut Lists) {
        let rows = self.store.rows(entity);
        let out = lists.arrival(section, entity, rows.clone().map(|(table, _)| table));
        for (table, row) in rows {
            self.store.tables[table].columns.iter().for_each(|column| column.encode(row, out));
        }
    }

    pub(crate) fn take_hooks(&mut self) -> HookQueue {
        std::mem::take(&mut self.hooks)
    }
}
