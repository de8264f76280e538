//! A copy of the synced fields of many entities. Each component type has a *table*, with a column
//! for each field and a row for each entity.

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
    hook::HookOrder,
    nested::{Assembled, NestedIndex, NestedType},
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
    /// Whether any column or nested struct has a hook on this side.
    pub(crate) has_hooks: bool,
    pub(crate) private: bool,
    /// The component's main table. That is this table, unless this is the private half.
    pub(crate) main: TableIndex,
    /// The table of the component's private fields, if this one has its public fields.
    pub(crate) private_half: Option<TableIndex>,
    /// The nested structs that have hooks on this side.
    pub(super) nested: Vec<NestedType>,
    /// The value that each nested struct's hooks were last given.
    pub(super) assembled: HashMap<(RowIndex, NestedIndex), Assembled>,
    /// The number of rows, including the free ones.
    len: u32,
    free: Vec<RowIndex>,
}

impl Table {
    fn new(schema: &Schema, table: TableIndex, side: Side) -> Self {
        let ty = &schema.components[table];
        let main = match ty.privacy {
            Privacy::PrivateHalf(main) => schema.components.index_of(main).unwrap_or(table),
            Privacy::Public | Privacy::PublicHalf(_) | Privacy::Private => table,
        };
        let private_half = match ty.privacy {
            Privacy::PublicHalf(half) => schema.components.index_of(half),
            Privacy::Public | Privacy::PrivateHalf(_) | Privacy::Private => None,
        };
        let mut columns = TiVec::with_capacity(ty.fields.len());
        for field in &ty.fields {
            let order = HookOrder { table: main, declared: field.declared, nested: None };
            columns.push(field.column.empty_copy(Some(side), order));
        }
        let mut nested = Vec::new();
        for registered in &schema.components[main].nested {
            let order = HookOrder {
                table: main,
                declared: registered.leaves.end.saturating_sub(1),
                nested: Some(NestedIndex(nested.len())),
            };
            let copy = registered.copy(Some(side), order);
            if copy.hooks.has_hooks() {
                nested.push(copy);
            }
        }
        Self {
            has_hooks: !nested.is_empty() || columns.iter().any(|column| column.has_hooks()),
            columns,
            private: ty.is_private(),
            main,
            private_half,
            nested,
            assembled: HashMap::new(),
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

    /// Returns a row that is not in use, and adds one if there is none.
    fn allocate(&mut self) -> RowIndex {
        if let Some(row) = self.free.pop() {
            return row;
        }
        let row = RowIndex(self.len);
        self.len += 1;
        row
    }

    /// Drops a row's values, and frees it for another entity.
    fn release(&mut self, row: RowIndex) {
        for column in &mut self.columns {
            column.clear(row);
        }
        for index in 0..self.nested.len() {
            self.assembled.remove(&(row, NestedIndex(index)));
        }
        self.free.push(row);
    }
}

/// All the tables of one side, and the rows that each entity has in them.
pub(crate) struct Store {
    /// A table for each of the schema's components.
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
        let rows = self.rows.get(&entity).map_or(&[][..], SmallVec::as_slice);
        rows.iter().copied()
    }

    #[inline]
    pub(crate) fn row(&self, entity: Entity, table: TableIndex) -> Option<RowIndex> {
        self.rows.get(&entity)?.iter().find(|&&(other, _)| other == table).map(|&(_, row)| row)
    }

    /// The table, and its private half if it has one.
    pub(crate) fn halves(&self, main: TableIndex) -> impl Iterator<Item = TableIndex> + use<> {
        [main].into_iter().chain(self.tables[main].private_half)
    }

    /// Clones the fields of a component whose declared positions are in `wanted`, in that order. A
    /// private field that is not stored gets its default.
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
            for (field, column) in fields {
                if !wanted.contains(&field.declared) {
                    continue;
                }
                if let Some(row) = row {
                    values.push((field.declared, column.boxed(row)));
                } else if let Some(initial) = &field.initial {
                    values.push((field.declared, initial()));
                }
            }
        }
        values.sort_by_key(|&(declared, _)| declared);
        values.into_iter().map(|(_, value)| value).collect()
    }

    /// Gives the entity a row in the table. The caller must then fill every column.
    pub(crate) fn insert(&mut self, entity: Entity, table: TableIndex) -> RowIndex {
        let row = self.tables[table].allocate();
        self.rows.entry(entity).or_default().push((table, row));
        row
    }

    /// Frees the entity's row in the table, and returns whether it had one.
    pub(crate) fn remove(&mut self, entity: Entity, table: TableIndex) -> bool {
        let Some(rows) = self.rows.get_mut(&entity) else { return false };
        let Some(index) = rows.iter().position(|&(other, _)| other == table) else { return false };
        let (_, row) = rows.remove(index);
        self.tables[table].release(row);
        true
    }

    pub(crate) fn remove_entity(&mut self, entity: Entity) {
        let Some(rows) = self.rows.remove(&entity) else { return };
        for (table, row) in rows {
            self.tables[table].release(row);
        }
    }
}
