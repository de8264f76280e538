//! The published copy, and the changes to it that have yet to be sent.

mod capture;
mod sections;

use std::sync::Arc;

use bevy_ecs::{
    component::ComponentId,
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
};
use bevy_platform::collections::{HashMap, HashSet};
use typed_index_collections::TiVec;

use super::{
    groups::GroupId,
    motion::meta::{Force, MotionMetas},
};
use crate::{
    base::{
        index::{FieldIndex, TableIndex},
        settings::Settings,
        side::Side,
    },
    schema::{Schema, hook::HookQueue, nested::NestedChanges, storage::Scanner, store::Store},
    wire::{entity_order, frame::Section, mask::Mask},
};

/// A change to the copy that the state lane has yet to carry.
pub(crate) struct Change {
    pub(crate) entity: Entity,
    pub(crate) section: Section,
    pub(crate) table: TableIndex,
    pub(crate) fields: Mask,
}

pub(crate) struct Published {
    pub(crate) schema: Arc<Schema>,
    pub(crate) store: Store,
    pub(crate) metas: MotionMetas,
    /// The main table of each component.
    tables: HashMap<ComponentId, TableIndex>,
    /// The table and the field of each that has `diff`.
    diffed: Vec<(TableIndex, FieldIndex)>,
    scanners: TiVec<TableIndex, Scanner>,
    /// For each table, the fields that may have changed but are not due yet.
    waiting: TiVec<TableIndex, EntityHashMap<Mask>>,
    /// To be added to `waiting` once this tick has gone through it.
    moving: Vec<(TableIndex, Entity)>,
    /// Entities that send everything this tick, whatever its interval.
    urgent: EntityHashSet,
    pub(crate) forced: EntityHashMap<Force>,
    /// Components whose owner is to be set back, apart from the rest of their entity.
    pub(crate) overruled: HashSet<(Entity, TableIndex)>,
    flush: bool,
    changes: Vec<Change>,
    /// Entities that have gained a private table since the last tick.
    pub(crate) new_secrets: Vec<Entity>,
    pub(crate) hooks: HookQueue,
    nested: NestedChanges,
    written: Vec<Entity>,
    scratch: Vec<u8>,
}

impl Published {
    pub(crate) fn new(world: &mut World, schema: Arc<Schema>, settings: &Settings) -> Self {
        let components = &schema.components;
        let store = Store::new(&schema, Side::Server);
        let fields = components
            .iter_enumerated()
            .flat_map(|(table, ty)| ty.diffed.iter().map(move |field| (table, field)));
        Self {
            diffed: fields.collect(),
            metas: MotionMetas::new(components.len(), settings),
            tables: components
                .iter()
                .zip(&store.tables)
                .map(|(ty, table)| (ty.id, table.main))
                .collect(),
            store,
            new_secrets: Vec::new(),
            nested: NestedChanges::default(),
            scanners: components.iter().map(|c| (c.storage.scanner)(world, Side::Server)).collect(),
            waiting: vec![EntityHashMap::default(); components.len()].into(),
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

    pub(crate) fn flush(&mut self) {
        self.flush = true;
    }

    pub(crate) fn make_urgent(&mut self, entity: Entity) {
        self.urgent.insert(entity);
    }

    pub(crate) fn force(&mut self, entity: Entity, force: Force) {
        let known = self.forced.entry(entity).or_insert(force);
        *known = force.max(*known);
    }

    /// Whether a change, or the news of a stop, waits for its interval.
    #[cfg(feature = "testing")]
    pub(crate) fn is_waiting(&self, world: &World) -> bool {
        let has_news = |table: TableIndex, entity, fields| {
            let (ty, row) = (&self.schema.components[table], self.store.row(entity, table)?);
            let is_moving =
                self.metas.get(table, row).is_some_and(|of| !of.shared.timing.is_at_rest());
            let copy = self.store.tables[table].row(row);
            ty.read(world, entity, |live| is_moving || !ty.differing(fields, copy, live).is_empty())
        };
        self.waiting.iter_enumerated().any(|(table, waiting)| {
            waiting.iter().any(|(&entity, &fields)| has_news(table, entity, fields) == Some(true))
        })
    }

    pub(crate) fn note_removal(&mut self, entity: Entity, main: TableIndex) {
        if self.store.row(entity, main).is_none() {
            return;
        }
        for table in self.store.halves(main) {
            self.store.row(entity, table).into_iter().for_each(|row| self.metas.vacate(table, row));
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
    pub(crate) fn vacate(&mut self, entity: Entity, private: bool) {
        let rows = self
            .store
            .rows(entity)
            .filter(|&(table, _)| self.store.tables[table].private == private);
        rows.for_each(|(table, row)| self.metas.vacate(table, row));
    }

    /// Puts the entity's public or private tables into a group's blocks.
    pub(crate) fn place(&mut self, entity: Entity, group: GroupId, private: bool) {
        for (table, row) in self
            .store
            .rows(entity)
            .filter(|&(table, _)| self.store.tables[table].private == private)
        {
            self.metas.place(
                &self.schema.components[table],
                table,
                self.store.tables[table].row(row),
                group,
            );
        }
    }

    pub(crate) fn forget(&mut self, entity: Entity) {
        self.store.rows(entity).for_each(|(table, row)| self.metas.vacate(table, row));
        self.store.remove_entity(entity);
        self.waiting.iter_mut().filter(|of| !of.is_empty()).for_each(|of| _ = of.remove(&entity));
    }

    pub(crate) fn note_update(&mut self, entity: Entity, table: TableIndex, fields: Mask) {
        if !fields.is_empty() {
            self.changes.push(Change { entity, section: Section::Update, table, fields });
        }
    }

    /// Hands over the changes in the order in which a frame lists them.
    pub(crate) fn drain_changes(&mut self, mut each: impl FnMut(&mut Self, &Change)) {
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

    pub(crate) fn take_hooks(&mut self) -> HookQueue {
        std::mem::take(&mut self.hooks)
    }
}
