//! The published copy, and the changes to it that have yet to be sent.
//!
//! The copy holds each synced field's value as clients are to have it. To *capture* a component is
//! to compare it with the copy, and to copy in the fields that differ.

mod capture;
mod poses;
mod sections;

use std::sync::Arc;

use bevy_ecs::{
    component::ComponentId,
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
};
use bevy_platform::collections::{HashMap, HashSet};
use typed_index_collections::TiVec;

pub(crate) use self::sections::Viewer;
use super::motion::{
    meta::{Force, MotionMetas, ServerMeta},
    shares::Home,
};
use crate::{
    base::{
        index::{FieldIndex, RowIndex, TableIndex},
        settings::Settings,
        side::Side,
    },
    schema::{Schema, hook::HookQueue, nested::NestedChanges, storage::Scanner, store::Store},
    wire::{entity_order, frame::Section, mask::Mask},
    world::transform::synced,
};

/// A change to the copy that the reliable lane has yet to carry.
pub(crate) struct Change {
    pub(crate) entity: Entity,
    /// This is `Remove`, `Insert` or `Update`.
    section: Section,
    pub(crate) table: TableIndex,
    fields: Mask,
}

/// An entity's public tables or its private ones. The two are in different groups.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tables {
    Public,
    Private,
}

impl Tables {
    /// Tells which of the two a table belongs to.
    pub(crate) fn containing(store: &Store, table: TableIndex) -> Self {
        if store.tables[table].private { Self::Private } else { Self::Public }
    }

    /// These tables of the entity, and its row in each.
    fn rows(self, store: &Store, entity: Entity) -> impl Iterator<Item = (TableIndex, RowIndex)> {
        store.rows(entity).filter(move |&(table, _)| Self::containing(store, table) == self)
    }
}

/// A field with `diff`, whose updates are sent as edits.
struct DiffedField {
    table: TableIndex,
    field: FieldIndex,
}

/// The published copy, and what is due to happen to it in the next tick.
pub(crate) struct Published {
    schema: Arc<Schema>,
    pub(crate) store: Store,
    pub(crate) metas: MotionMetas,
    /// The main table of each component type.
    main_tables: HashMap<ComponentId, TableIndex>,
    /// The table of `SyncTransform`.
    pub(crate) pose_table: TableIndex,
    diffed: Vec<DiffedField>,
    /// For each table, what finds the entities whose component was written.
    scanners: TiVec<TableIndex, Scanner>,
    /// For each table, the fields that may have changed but are not due yet.
    waiting: TiVec<TableIndex, EntityHashMap<Mask>>,
    /// Components that are moving. They are added to `waiting` once this tick has gone through it.
    moving: Vec<(Entity, TableIndex)>,
    /// Entities that send all their changes this tick, whatever the intervals.
    urgent: EntityHashSet,
    /// Every entity counts as urgent in this tick.
    all_urgent: bool,
    /// Entities that are captured in this tick, written or not, with the strongest reason for it.
    pub(crate) forced: EntityHashMap<Force>,
    /// Components whose owner is to be set back, apart from the rest of their entity.
    pub(crate) overruled: HashSet<(Entity, TableIndex)>,
    /// The parents and platforms of the entities that can be rewound.
    pub(crate) under_rewindables: EntityHashSet,
    changes: Vec<Change>,
    /// Entities that have gained a private table since the last tick.
    pub(crate) gained_private: Vec<Entity>,
    /// The server hooks that captures have queued.
    pub(crate) hooks: HookQueue,
    nested: NestedChanges,
    /// Buffers for what a scanner finds, and for one encoded value.
    written: Vec<Entity>,
    scratch: Vec<u8>,
}

impl Published {
    pub(crate) fn new(world: &mut World, schema: Arc<Schema>, settings: &Settings) -> Self {
        let store = Store::new(&schema, Side::Server);
        let tables = schema.components.len();
        let mut main_tables = HashMap::new();
        let mut diffed = Vec::new();
        let mut scanners = TiVec::new();
        for (table, ty) in schema.components.iter_enumerated() {
            main_tables.insert(ty.id, store.tables[table].main);
            diffed.extend(ty.diffed.iter().map(|field| DiffedField { table, field }));
            scanners.push((ty.storage.scanner)(world, Side::Server));
        }
        Self {
            pose_table: synced::table(&schema),
            schema,
            store,
            metas: MotionMetas::new(tables, settings),
            main_tables,
            diffed,
            scanners,
            waiting: vec![EntityHashMap::default(); tables].into(),
            moving: Vec::new(),
            urgent: EntityHashSet::default(),
            all_urgent: false,
            forced: EntityHashMap::default(),
            overruled: HashSet::default(),
            under_rewindables: EntityHashSet::default(),
            changes: Vec::new(),
            gained_private: Vec::new(),
            hooks: HookQueue::default(),
            nested: NestedChanges::default(),
            written: Vec::new(),
            scratch: Vec::new(),
        }
    }

    pub(crate) fn meta(&self, entity: Entity, table: TableIndex) -> Option<&ServerMeta> {
        self.metas.get(table, self.store.row(entity, table)?)
    }

    /// Has the next tick send all waiting changes, whatever their intervals.
    pub(crate) fn make_all_urgent(&mut self) {
        self.all_urgent = true;
    }

    /// Has the next tick send the entity's waiting changes, whatever their intervals.
    pub(crate) fn make_urgent(&mut self, entity: Entity) {
        self.urgent.insert(entity);
    }

    /// Has the entity captured with `force`, unless it has a stronger reason already.
    pub(crate) fn force(&mut self, entity: Entity, force: Force) {
        let strongest = self.forced.entry(entity).or_insert(force);
        *strongest = force.max(*strongest);
    }

    /// Whether a change, or the sample that tells of a stop, waits for its interval.
    #[cfg(feature = "testing")]
    pub(crate) fn is_waiting(&self, world: &World) -> bool {
        for (table, waiting) in self.waiting.iter_enumerated() {
            let ty = &self.schema.components[table];
            for (&entity, &fields) in waiting {
                let Some(row) = self.store.row(entity, table) else { continue };
                let meta = self.metas.get(table, row);
                let is_moving = meta.is_some_and(|meta| !meta.shared.timing.is_at_rest());
                let copy = self.store.tables[table].row(row);
                let is_pending = ty.read(world, entity, |live| {
                    is_moving || !ty.differing(fields, copy, live).is_empty()
                });
                if is_pending == Some(true) {
                    return true;
                }
            }
        }
        false
    }

    /// Takes a component out of the copy, with its private half, and has clients told of that.
    pub(crate) fn note_removal(&mut self, entity: Entity, main: TableIndex) {
        if self.store.row(entity, main).is_none() {
            return;
        }
        for table in self.store.halves(main) {
            if let Some(row) = self.store.row(entity, table) {
                self.metas.vacate_slot(table, row);
            }
            self.store.remove(entity, table);
        }
        let removal = Change { entity, section: Section::Remove, table: main, fields: Mask::NONE };
        self.changes.push(removal);
        self.make_urgent(entity);
    }

    /// Has these reliable fields sent, if there are any.
    pub(crate) fn note_update(&mut self, entity: Entity, table: TableIndex, fields: Mask) {
        if !fields.is_empty() {
            self.changes.push(Change { entity, section: Section::Update, table, fields });
        }
    }

    /// Takes the entity's public or private tables out of their group's blocks.
    pub(crate) fn vacate_slots(&mut self, entity: Entity, tables: Tables) {
        for (table, row) in tables.rows(&self.store, entity) {
            self.metas.vacate_slot(table, row);
        }
    }

    /// Puts the entity's public or private tables into a group's blocks.
    pub(crate) fn assign_slots(&mut self, entity: Entity, tables: Tables, home: Home) {
        for (table, row) in tables.rows(&self.store, entity) {
            let copy = self.store.tables[table].row(row);
            self.metas.assign_slot(&self.schema.components[table], table, copy, home);
        }
    }

    /// Puts them into the blocks of their new group. Returns whether all have kept their slots.
    pub(crate) fn move_slots(&mut self, entity: Entity, tables: Tables, to: Home) -> bool {
        let mut has_kept_all = true;
        for (table, row) in tables.rows(&self.store, entity) {
            let copy = self.store.tables[table].row(row);
            has_kept_all &= self.metas.move_slot(&self.schema.components[table], table, copy, to);
        }
        has_kept_all
    }

    /// Takes the whole entity out of the copy.
    pub(crate) fn forget(&mut self, entity: Entity) {
        for (table, row) in self.store.rows(entity) {
            self.metas.vacate_slot(table, row);
        }
        self.store.remove_entity(entity);
        for waiting in &mut self.waiting {
            if !waiting.is_empty() {
                waiting.remove(&entity);
            }
        }
    }

    /// Hands over the changes in the order in which a frame lists them.
    pub(crate) fn drain_changes(&mut self, mut handle: impl FnMut(&mut Self, &Change)) {
        /// A level's worth of spawns must not hold its memory for good.
        const KEPT_CAPACITY: usize = 4096;

        let mut changes = std::mem::take(&mut self.changes);
        sort_and_merge(&mut changes);
        // Edits must not be applied to a value that has them already.
        let mut sent_whole = HashSet::new();
        for change in changes.drain(..) {
            if self.diffed.iter().any(|diffed| diffed.table == change.table) {
                let component = (change.entity, change.table);
                if change.section == Section::Insert {
                    sent_whole.insert(component);
                } else if change.section == Section::Update && sent_whole.contains(&component) {
                    continue;
                }
            }
            handle(self, &change);
        }
        for &DiffedField { table, field } in &self.diffed {
            self.store.tables[table].columns[field].end_tick();
        }
        changes.shrink_to(KEPT_CAPACITY);
        self.changes = changes;
    }

    pub(crate) fn take_hooks(&mut self) -> HookQueue {
        std::mem::take(&mut self.hooks)
    }
}

/// Sorts the changes as a frame lists them, and merges those of one kind to one component. An owner
/// may write several times in a tick.
fn sort_and_merge(changes: &mut Vec<Change>) {
    let key = |change: &Change| (change.section, change.table, entity_order(change.entity));
    changes.sort_unstable_by_key(key);
    changes.dedup_by(|next, kept| {
        let repeats = key(next) == key(kept);
        if repeats {
            kept.fields = kept.fields.or(next.fields);
        }
        repeats
    });
}
