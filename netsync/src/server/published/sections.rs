//! Writes the published copy into a frame's sections.

use bevy_ecs::prelude::*;

use super::{Change, Published, Tables};
use crate::{
    base::index::{RowIndex, TableIndex},
    server::motion::shares::Home,
    wire::{
        component::ComponentHead,
        frame::{Lists, Section},
        mask::Mask,
        motion_meta::MotionMeta,
    },
    world::hierarchy::footing::Footing,
};

/// Whom a whole entity is written for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Viewer {
    /// A client that gets only the entity's public tables.
    Outsider,
    /// A client that gets its private tables too.
    Insider,
}

impl Published {
    /// Writes a change of an entity whose group is `home`. This has an effect without `lists` too, as a new
    /// component needs its slot whoever watches.
    pub(crate) fn write_change(
        &mut self,
        change: &Change,
        home: impl FnOnce() -> Home,
        lists: Option<&mut Lists>,
    ) {
        let Change { entity, section, table, fields } = *change;
        if section == Section::Insert {
            self.assign_slots(entity, Tables::containing(&self.store, table), home());
        }
        let Some(lists) = lists else { return };
        if section == Section::Remove {
            lists.entry(section, Some(table), entity);
            return;
        }
        // Without a row, the component was removed after its owner's write.
        let Some(row) = self.store.row(entity, table) else { return };
        let out = lists.entry(section, Some(table), entity);
        if section == Section::Insert {
            self.write_component(table, row, fields, out);
        } else {
            self.write_update(table, row, fields, out);
        }
    }

    /// Writes a whole entity as an arrival, with the tables that `viewer` may have.
    pub(crate) fn write_entity(
        &self,
        section: Section,
        entity: Entity,
        viewer: Viewer,
        lists: &mut Lists,
    ) {
        let rows = self
            .store
            .rows(entity)
            .filter(|&(table, _)| viewer == Viewer::Insider || !self.store.tables[table].private);
        let out = lists.arrival(section, entity, rows.clone().map(|(table, _)| table));
        for (table, row) in rows {
            let fields = self.schema.components[table].all_fields();
            let mut meta = self.metas.get(table, row).map(|meta| meta.shared);
            // Remains may arrive long after their slot has gone to another entity.
            if section == Section::Remains
                && let Some(meta) = &mut meta
            {
                meta.slot = None;
            }
            self.write_with_meta(table, row, meta.as_ref(), fields, out);
        }
    }

    /// Whether any entity in the copy has a parent.
    pub(crate) fn has_hierarchy(&self) -> bool {
        let mut tables = self.schema.components.iter().zip(&self.store.tables);
        tables.any(|(ty, table)| (ty.relation.is_some() || ty.is::<Footing>()) && !table.is_empty())
    }

    pub(crate) fn has_private_tables(&self, entity: Entity) -> bool {
        Tables::Private.rows(&self.store, entity).next().is_some()
    }

    /// Writes the entity's private tables whole, for a client that has or gets the rest of it.
    pub(crate) fn write_private_tables(&self, entity: Entity, lists: &mut Lists) {
        for (table, row) in Tables::Private.rows(&self.store, entity) {
            let out = lists.entry(Section::Reveal, Some(table), entity);
            self.write_component(table, row, self.schema.components[table].all_fields(), out);
        }
    }

    /// Writes the new slots of an entity that has changed groups, and its unreliable fields.
    pub(crate) fn write_slots(&self, entity: Entity, lists: &mut Lists) {
        for (table, row) in Tables::Public.rows(&self.store, entity) {
            let fields = self.schema.components[table].roles.unreliable;
            if !fields.is_empty() {
                let out = lists.entry(Section::Resettle, Some(table), entity);
                self.write_component(table, row, fields, out);
            }
        }
    }

    /// Writes the component's motion meta, if it has one, and the whole values of `fields`.
    fn write_component(&self, table: TableIndex, row: RowIndex, fields: Mask, out: &mut Vec<u8>) {
        let meta = self.metas.get(table, row).map(|meta| &meta.shared);
        self.write_with_meta(table, row, meta, fields, out);
    }

    #[inline]
    fn write_with_meta(
        &self,
        table: TableIndex,
        row: RowIndex,
        meta: Option<&MotionMeta>,
        fields: Mask,
        out: &mut Vec<u8>,
    ) {
        if let Some(meta) = meta {
            ComponentHead::write_meta(self.schema.components[table].layout(), meta, out);
        }
        for field in fields.iter() {
            self.store.tables[table].columns[field].encode(row, out);
        }
    }

    /// Writes which fields have changed, and the value or the edits of each.
    fn write_update(&self, table: TableIndex, row: RowIndex, fields: Mask, out: &mut Vec<u8>) {
        let written_at = || self.metas.get(table, row)?.last_reliable_write();
        ComponentHead::write_update(
            self.schema.components[table].layout(),
            fields,
            written_at,
            out,
        );
        let columns = &self.store.tables[table].columns;
        for field in fields.iter() {
            columns[field].encode_update(row, out);
        }
    }
}
