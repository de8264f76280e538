//! Finds which fields differ from the published copy, and when they are due.

use std::any::Any;

use bevy_ecs::prelude::*;

use super::{Change, Published};
use crate::{
    base::{
        index::{RowIndex, TableIndex},
        pace::Span,
        report,
    },
    schema::{column::Stored, component::ComponentType, hook::Occasion, interval::SendInterval},
    server::{
        clock::ServerClock,
        motion::meta::{Capture, Force},
    },
    wire::{frame::Section, mask::Mask, value::ValueError},
};

/// How many entities' blocks are fetched ahead at once.
const BATCH: usize = 256;

impl Published {
    /// Brings the copy of each of the entity's components up to date, written or not.
    pub(crate) fn capture_entity(&mut self, world: &World, clock: &ServerClock, entity: Entity) {
        let force = if self.forced.is_empty() { None } else { self.forced.remove(&entity) };
        let Ok(found) = world.get_entity(entity) else { return };
        let schema = self.schema.clone();
        // A resource that is gone, or a relationship whose target is no longer replicated.
        let is_gone = |&(table, _): &(TableIndex, RowIndex)| {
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
                self.capture(world, clock, entity, (ty, table), ty.all_fields(), force);
            }
        }
    }

    pub(crate) fn capture_changes(&mut self, world: &World, clock: &ServerClock, span: Span) {
        let schema = self.schema.clone();
        // An entity that is not published has nothing to overrule.
        for entity in self.forced.keys().copied().collect::<Vec<_>>() {
            if self.store.rows(entity).next().is_some() {
                self.capture_entity(world, clock, entity);
            }
        }
        self.forced.clear();
        for (entity, table) in std::mem::take(&mut self.overruled) {
            let ty = &schema.components[table];
            if self.store.row(entity, table).is_some() {
                self.capture(
                    world,
                    clock,
                    entity,
                    (ty, table),
                    ty.all_fields(),
                    Some(Force::Overrule),
                );
            }
        }

        let interval_table = schema.components.index_of(std::any::TypeId::of::<SendInterval>());
        let any_override = interval_table.is_none_or(|table| !self.store.tables[table].is_empty());
        let mut written = std::mem::take(&mut self.written);
        for (table, ty) in schema.components.iter_enumerated() {
            let has_intervals = ty.has_intervals();
            let is_plain = ty.is_plain_motion() && !self.store.tables[table].has_hooks;
            (self.scanners[table])(world, &mut written);
            for batch in written.chunks(BATCH) {
                if !has_intervals && !ty.roles.unreliable.is_empty() {
                    self.metas.warm(
                        table,
                        batch.iter().filter_map(|&entity| self.store.row(entity, table)),
                    );
                }
                for &entity in batch {
                    let slow = has_intervals
                        || any_override && world.get::<SendInterval>(entity).is_some();
                    match slow.then(|| self.store.row(entity, table)).flatten() {
                        Some(row) => self.wait(world, clock, entity, (ty, table), row),
                        None if is_plain && self.capture_plain(world, entity, (ty, table)) => {}
                        None => {
                            self.capture(world, clock, entity, (ty, table), ty.all_fields(), None)
                        }
                    }
                }
            }
            written.clear();
        }
        self.written = written;

        for (table, ty) in schema.components.iter_enumerated() {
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
                    self.capture(world, clock, entity, (ty, table), due, None);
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
        (ty, table): (&ComponentType, TableIndex),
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
            self.metas.fill_slot(ty, table, self.store.tables[table].row(row), true);
        }
        done
    }

    fn wait(
        &mut self,
        world: &World,
        clock: &ServerClock,
        entity: Entity,
        (ty, table): (&ComponentType, TableIndex),
        row: RowIndex,
    ) {
        self.waiting[table].insert(entity, ty.all_fields());
        if !ty.roles.interpolated.is_empty() {
            self.metas.watch_for_start(
                world,
                clock,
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
        clock: &ServerClock,
        entity: Entity,
        (ty, table): (&ComponentType, TableIndex),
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
        if ty.roles.has_meta() {
            let capture = Capture { entity, is_new: whole, examined, changed, force };
            let sequel = self.metas.follow(
                world,
                clock,
                ty,
                table,
                self.store.tables[table].row(row),
                capture,
            );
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
        (ty, table): (&ComponentType, TableIndex),
        component: &dyn Any,
    ) -> Option<RowIndex> {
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
    pub(crate) fn copy(
        &mut self,
        world: &World,
        entity: Entity,
        (table, row): (TableIndex, RowIndex),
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
            self.nested.note(&self.schema, &self.store, entity, table, changed, occasion);
        }
        changed
    }

    pub(crate) fn call_nested_hooks(&mut self) {
        self.nested.call(&self.schema, &mut self.store, &mut self.hooks);
    }
}

fn unsendable(world: &World, label: &str, error: &ValueError) {
    report::error(world, label, format_args!("`{label}` can't be sent: {error}"));
}
