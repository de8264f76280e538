//! A copy of the synced fields of many entities.

use std::ops::RangeBounds;

use bevy_ecs::entity::{Entity, EntityHashMap};
use bevy_platform::collections::HashMap;
use smallvec::SmallVec;
use typed_index_collections::{TiSlice, TiVec};

use super::{
    Schema,
    access::Boxed,
    column::Column,
    component::Privacy,
    hook::Turn,
    nested::{NestedType, Whole},
};
use crate::base::{
    index::{FieldIndex, RowIndex, TableIndex},
    side::Side,
};

/// The stored values of one component.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    pub(crate) columns: &'a TiSlice<FieldIndex, Box<dyn Column>>,
    pub(crate) row: RowIndex,
}

/// The copies of one component type, a column for each field.
pub(crate) struct Table {
    pub(crate) columns: TiVec<FieldIndex, Box<dyn Column>>,
    pub(crate) has_hooks: bool,
    pub(crate) private: bool,
    /// This table itself, unless it is the private half of that one.
    pub(crate) main: TableIndex,
    pub(crate) private_half: Option<TableIndex>,
    /// Those with hooks, and by row and place what these were last given.
    pub(super) nested: Vec<NestedType>,
    pub(super) wholes: HashMap<(RowIndex, usize), Whole>,
    len: u32,
    free: Vec<RowIndex>,
}

impl Table {
    fn new(schema: &Schema, table: TableIndex, side: Side) -> Self {
        let (ty, side) = (&schema.components[table], Some(side));
        let (main, private_half) = match ty.privacy {
            Privacy::PublicHalf(half) => (table, schema.components.index_of(half)),
            Privacy::PrivateHalf(main) => (schema.components.index_of(main).unwrap_or(table), None),
            Privacy::Public | Privacy::Private => (table, None),
        };
        let turn = |declared, nested| Turn { table: main, declared, nested };
        let columns = ty.fields.iter().map(|of| of.column.empty_copy(side, turn(of.declared, 0)));
        let columns: TiVec<FieldIndex, _> = columns.collect();
        let nested = schema.components[main].nested.iter().zip(1..);
        let nested =
            nested.map(|(of, at)| of.copy(side, turn(of.leaves.end.saturating_sub(1), at)));
        let nested: Vec<_> = nested.filter(|nested| nested.hooks.has_hooks()).collect();
        Self {
            has_hooks: !nested.is_empty() || columns.iter().any(|column| column.has_hooks()),
            columns,
            private: ty.is_private(),
            main,
            private_half,
            nested,
            wholes: HashMap::new(),
            len: 0,
            free: Vec::new(),
        }
    }

    pub(crate) fn row(&self, row: RowIndex) -> Row<'_> {
        Row { columns: &self.columns, row }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.free.len() == self.len as usize
    }

    fn release(&mut self, row: RowIndex) {
        self.columns.iter_mut().for_each(|column| column.clear(row));
        (0..self.nested.len()).for_each(|at| _ = self.wholes.remove(&(row, at)));
        self.free.push(row);
    }
}

pub(crate) struct Store {
    /// In the order of the schema's components.
    pub(crate) tables: TiVec<TableIndex, Table>,
    /// Each entity's tables and its row in each.
    rows: EntityHashMap<SmallVec<[(TableIndex, RowIndex); 2]>>,
}

impl Store {
    pub(crate) fn new(schema: &Schema, side: Side) -> Self {
        let tables = schema.components.keys().map(|table| Table::new(schema, table, side));
        Self { tables: tables.collect(), rows: EntityHashMap::default() }
    }

    /// The entity's tables, and its row in each.
    pub(crate) fn rows(
        &self,
        entity: Entity,
    ) -> impl Iterator<Item = (TableIndex, RowIndex)> + Clone {
        let rows = self.rows.get(&entity).into_iter().flatten();
        rows.copied()
    }

    #[inline]
    pub(crate) fn row(&self, entity: Entity, table: TableIndex) -> Option<RowIndex> {
        self.rows.get(&entity)?.iter().find(|&&(of, _)| of == table).map(|&(_, row)| row)
    }

    /// The table, and its private half if it has one.
    pub(crate) fn halves(&self, main: TableIndex) -> impl Iterator<Item = TableIndex> + use<> {
        [main].into_iter().chain(self.tables[main].private_half)
    }

    /// Clones of a component's `wanted` fields as they are declared. Private ones that it lacks
    /// are at their default.
    pub(crate) fn values(
        &self,
        schema: &Schema,
        entity: Entity,
        main: TableIndex,
        wanted: impl RangeBounds<usize>,
    ) -> Vec<Boxed> {
        let mut values = SmallVec::<[_; 16]>::new();
        for table in self.halves(main) {
            let row = self.row(entity, table);
            let fields = schema.components[table].fields.iter().zip(&self.tables[table].columns);
            for (field, column) in fields.filter(|(field, _)| wanted.contains(&field.declared)) {
                let value = row
                    .map(|row| column.boxed(row))
                    .or_else(|| field.initial.as_ref().map(|make| make()));
                values.extend(value.map(|value| (field.declared, value)));
            }
        }
        values.sort_by_key(|&(declared, _)| declared);
        values.into_iter().map(|(_, value)| value).collect()
    }

    /// The caller fills every column.
    pub(crate) fn insert(&mut self, entity: Entity, table: TableIndex) -> RowIndex {
        let Table { len, free, .. } = &mut self.tables[table];
        let row = free.pop().unwrap_or_else(|| RowIndex(std::mem::replace(len, *len + 1)));
        self.rows.entry(entity).or_default().push((table, row));
        row
    }

    /// Returns whether the entity had the component.
    pub(crate) fn remove(&mut self, entity: Entity, table: TableIndex) -> bool {
        let Some(rows) = self.rows.get_mut(&entity) else { return false };
        let Some(at) = rows.iter().position(|&(of, _)| of == table) else { return false };
        self.tables[table].release(rows.remove(at).1);
        true
    }

    pub(crate) fn remove_entity(&mut self, entity: Entity) {
        for (table, row) in self.rows.remove(&entity).into_iter().flatten() {
            self.tables[table].release(row);
        }
    }
}
