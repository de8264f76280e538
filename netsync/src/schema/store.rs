//! A copy of the synced fields of many entities.

use bevy_ecs::entity::{Entity, EntityHashMap};
use smallvec::SmallVec;

use super::{Schema, column::Column, component::Row};
use crate::transport::endpoint::Side;

/// The copies of one component type, a column for each field.
pub(crate) struct Table {
    pub(crate) columns: Vec<Box<dyn Column>>,
    pub(crate) has_hooks: bool,
    len: u32,
    free: Vec<u32>,
}

impl Table {
    pub(crate) fn row(&self, row: usize) -> Row<'_> {
        Row { columns: &self.columns, row }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.free.len() == self.len as usize
    }

    fn release(&mut self, row: u32) {
        self.columns.iter_mut().for_each(|column| column.clear(row as usize));
        self.free.push(row);
    }
}

pub(crate) struct Store {
    /// In the order of the schema's components.
    pub(crate) tables: Vec<Table>,
    /// Each entity's tables and its row in each.
    rows: EntityHashMap<SmallVec<[(u32, u32); 2]>>,
}

impl Store {
    pub(crate) fn new(schema: &Schema, side: Side) -> Self {
        let tables = schema.components.iter().map(|component| Table {
            columns: component.fields.iter().map(|f| f.column.empty_copy(Some(side))).collect(),
            has_hooks: component.fields.iter().any(|field| field.column.has_hooks(side)),
            len: 0,
            free: Vec::new(),
        });
        Self { tables: tables.collect(), rows: EntityHashMap::default() }
    }

    /// The entity's tables, and its row in each.
    pub(crate) fn rows(&self, entity: Entity) -> impl Iterator<Item = (usize, usize)> + Clone {
        let rows = self.rows.get(&entity).into_iter().flatten();
        rows.map(|&(table, row)| (table as usize, row as usize))
    }

    #[inline]
    pub(crate) fn row(&self, entity: Entity, table: usize) -> Option<usize> {
        self.rows
            .get(&entity)?
            .iter()
            .find(|&&(of, _)| of as usize == table)
            .map(|&(_, row)| row as usize)
    }

    /// The caller fills every column.
    pub(crate) fn insert(&mut self, entity: Entity, table: usize) -> usize {
        let Table { len, free, .. } = &mut self.tables[table];
        let row = free.pop().unwrap_or_else(|| std::mem::replace(len, *len + 1));
        self.rows.entry(entity).or_default().push((table as u32, row));
        row as usize
    }

    /// Returns whether the entity had the component.
    pub(crate) fn remove(&mut self, entity: Entity, table: usize) -> bool {
        let Some(rows) = self.rows.get_mut(&entity) else { return false };
        let Some(at) = rows.iter().position(|&(of, _)| of as usize == table) else { return false };
        self.tables[table].release(rows.remove(at).1);
        true
    }

    pub(crate) fn remove_entity(&mut self, entity: Entity) {
        for (table, row) in self.rows.remove(&entity).into_iter().flatten() {
            self.tables[table as usize].release(row);
        }
    }
}
