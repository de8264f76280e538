//! Writes the published copy into a frame's sections.

use bevy_ecs::prelude::*;

use super::{Change, Published};
use crate::{
    base::index::{RowIndex, TableIndex},
    server::groups::GroupId,
    wire::{
        component::ComponentHead,
        frame::{Lists, Section},
        mask::Mask,
    },
};

impl Published {
    /// Has effect without `lists` too, as a new component needs its slot whoever watches.
    pub(crate) fn write_change(
        &mut self,
        change: &Change,
        group: GroupId,
        lists: Option<&mut Lists>,
    ) {
        let Change { entity, section, table, fields } = *change;
        if section == Section::Insert {
            self.place(entity, group, self.store.tables[table].private);
        }
        let Some(lists) = lists else { return };
        match (section, self.store.row(entity, table)) {
            (Section::Remove, _) => _ = lists.entry(section, Some(table), entity),
            (Section::Insert, Some(row)) => self.write_component(
                (table, row),
                fields,
                lists.entry(section, Some(table), entity),
            ),
            (_, Some(row)) => {
                let (columns, out) =
                    (&self.store.tables[table].columns, lists.entry(section, Some(table), entity));
                ComponentHead::write_fields(self.schema.components[table].layout(), fields, out);
                fields.iter().for_each(|field| columns[field].encode_update(row, out));
            }
            // It was removed after its owner's write.
            (_, None) => {}
        }
    }

    pub(crate) fn write_entity(
        &self,
        section: Section,
        entity: Entity,
        with_secrets: bool,
        lists: &mut Lists,
    ) {
        let rows = self
            .store
            .rows(entity)
            .filter(|&(table, _)| with_secrets || !self.store.tables[table].private);
        let out = lists.arrival(section, entity, rows.clone().map(|(table, _)| table));
        rows.for_each(|row| {
            self.write_component(row, self.schema.components[row.0].all_fields(), out)
        });
    }

    pub(crate) fn has_secrets(&self, entity: Entity) -> bool {
        self.rows(entity, true).next().is_some()
    }

    pub(crate) fn write_secrets(&self, entity: Entity, lists: &mut Lists) {
        for (table, row) in self.rows(entity, true) {
            let out = lists.entry(Section::Reveal, Some(table), entity);
            self.write_component((table, row), self.schema.components[table].all_fields(), out);
        }
    }

    /// Its new places in the motion lane.
    pub(crate) fn write_slots(&self, entity: Entity, lists: &mut Lists) {
        for (table, row) in self.rows(entity, false) {
            let fields = self.schema.components[table].roles.unreliable;
            if !fields.is_empty() {
                self.write_component(
                    (table, row),
                    fields,
                    lists.entry(Section::Resettle, Some(table), entity),
                );
            }
        }
    }

    fn rows(&self, entity: Entity, private: bool) -> impl Iterator<Item = (TableIndex, RowIndex)> {
        self.store
            .rows(entity)
            .filter(move |&(table, _)| self.store.tables[table].private == private)
    }

    fn write_component(
        &self,
        (table, row): (TableIndex, RowIndex),
        fields: Mask,
        out: &mut Vec<u8>,
    ) {
        if let Some(meta) = self.metas.get(table, row) {
            ComponentHead::write_meta(self.schema.components[table].layout(), &meta.shared, out);
        }
        fields.iter().for_each(|field| self.store.tables[table].columns[field].encode(row, out));
    }
}
