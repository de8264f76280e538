//! Finds which fields differ from the published copy, and when they are due.

use std::any::{Any, TypeId};

use bevy_ecs::prelude::*;

use super::{Change, Published};
use crate::{
    base::{
        index::{RowIndex, TableIndex},
        pace::Span,
        report,
    },
    schema::{
        Schema, access::typed, column::Stored, component::ComponentType, hook::Occasion,
        interval::SendInterval,
    },
    server::{
        clock::ServerClock,
        motion::{
            blocks::SendEdit,
            meta::{Capture, Force},
        },
    },
    wire::{frame::Section, mask::Mask, value::ValueError},
    world::{
        steps,
        transform::synced::{POSE, pose_of},
    },
};

/// How many entities' blocks are fetched ahead at once.
const PREFETCH_BATCH: usize = 256;

/// One table of one entity, with the table's type at hand.
#[derive(Clone, Copy)]
struct ComponentRef<'a> {
    entity: Entity,
    table: TableIndex,
    ty: &'a ComponentType,
}

impl Published {
    /// Brings the copy of each of the entity's components up to date, written or not.
    pub(crate) fn capture_entity(&mut self, world: &World, clock: &ServerClock, entity: Entity) {
        let force = if self.forced.is_empty() { None } else { self.forced.remove(&entity) };
        let Ok(entity_ref) = world.get_entity(entity) else { return };
        if force != Some(Force::Despawn) {
            self.remove_gone_components(world, entity_ref);
        }
        let schema = self.schema.clone();
        for id in entity_ref.archetype().components() {
            let Some(&main) = self.main_tables.get(id) else { continue };
            for table in self.store.halves(main) {
                let ty = &schema.components[table];
                let component = ComponentRef { entity, table, ty };
                self.capture(world, clock, component, ty.all_fields(), force);
            }
        }
    }

    /// Finds the removals that no observer notes: a resource that is gone, or a relationship whose
    /// target is no longer replicated.
    fn remove_gone_components(&mut self, world: &World, entity_ref: EntityRef) {
        let entity = entity_ref.id();
        let mut gone = Vec::new();
        for (table, _) in self.store.rows(entity) {
            let ty = &self.schema.components[table];
            if !entity_ref.contains_id(ty.id) || !ty.is_shareable(world, entity) {
                gone.push(self.store.tables[table].main);
            }
        }
        for main in gone {
            self.note_removal(entity, main);
        }
    }

    /// Captures all that is due in the tick that covers `span`.
    pub(crate) fn capture_changes(&mut self, world: &World, clock: &ServerClock, span: Span) {
        let schema = self.schema.clone();
        self.capture_forced(world, clock, &schema);
        self.capture_written(world, clock, &schema);
        self.capture_waiting(world, clock, &schema, span);
        for (entity, table) in self.moving.drain(..) {
            let fields = self.waiting[table].entry(entity).or_default();
            *fields = fields.or(schema.components[table].roles.interpolated);
        }
        self.queue_nested_hooks();
        self.urgent.clear();
        self.all_urgent = false;
    }

    /// Captures the entities that are forced, and the components that are overruled.
    fn capture_forced(&mut self, world: &World, clock: &ServerClock, schema: &Schema) {
        let forced: Vec<Entity> = self.forced.keys().copied().collect();
        for entity in forced {
            // An entity that is not published has nothing to overrule.
            if self.is_published(entity) {
                self.capture_entity(world, clock, entity);
            }
        }
        self.forced.clear();
        for (entity, table) in std::mem::take(&mut self.overruled) {
            if self.store.row(entity, table).is_some() {
                let ty = &schema.components[table];
                let component = ComponentRef { entity, table, ty };
                self.capture(world, clock, component, ty.all_fields(), Some(Force::Overrule));
            }
        }
    }

    /// Captures the components that were written since the last tick. Those with an interval, and
    /// those that steps move, are put on the waiting list instead, unless they are new.
    fn capture_written(&mut self, world: &World, clock: &ServerClock, schema: &Schema) {
        // While no entity has a `SendInterval`, none has to be searched for one.
        let interval_table = schema.components.index_of(TypeId::of::<SendInterval>());
        let any_own_interval =
            interval_table.is_none_or(|table| !self.store.tables[table].is_empty());
        let mut written = std::mem::take(&mut self.written);
        for (table, ty) in schema.components.iter_enumerated() {
            let has_intervals = ty.has_intervals();
            let is_interpolated = !ty.roles.interpolated.is_empty();
            let is_plain = ty.is_plain_motion() && !self.store.tables[table].has_hooks;
            (self.scanners[table])(world, &mut written);
            for batch in written.chunks(PREFETCH_BATCH) {
                if !has_intervals && !ty.roles.unreliable.is_empty() {
                    let rows = batch.iter().filter_map(|&entity| self.store.row(entity, table));
                    self.metas.prefetch(table, rows);
                }
                for &entity in batch {
                    let component = ComponentRef { entity, table, ty };
                    let is_slow = has_intervals
                        || (any_own_interval && world.get::<SendInterval>(entity).is_some())
                        || (is_interpolated
                            && steps::moment(world, (entity, table), clock.now).is_stepped());
                    if is_slow && let Some(row) = self.store.row(entity, table) {
                        self.wait_for_interval(world, clock, component, row);
                        continue;
                    }
                    let is_done = is_plain && self.capture_plain(world, component);
                    if !is_done {
                        self.capture(world, clock, component, ty.all_fields(), None);
                    }
                }
            }
            written.clear();
        }
        self.written = written;
    }

    /// Captures the waiting fields that are urgent, or whose interval is over.
    fn capture_waiting(&mut self, world: &World, clock: &ServerClock, schema: &Schema, span: Span) {
        for (table, ty) in schema.components.iter_enumerated() {
            if self.waiting[table].is_empty() {
                continue;
            }
            let mut waiting = std::mem::take(&mut self.waiting[table]);
            let due_by_default = ty.due_by_default(span);
            waiting.retain(|&entity, fields| {
                // Without a row it was removed, and if it comes back it is captured whole.
                let Some(row) = self.store.row(entity, table) else { return false };
                let component = ComponentRef { entity, table, ty };
                let due = if self.all_urgent || self.urgent.contains(&entity) {
                    *fields
                } else {
                    fields.and(self.due_fields(world, clock, component, row, span, due_by_default))
                };
                if !due.is_empty() {
                    self.capture(world, clock, component, due, None);
                }
                *fields = fields.without(due);
                !fields.is_empty()
            });
            self.waiting[table] = waiting;
        }
    }

    /// The fields that are due in `span`. A sample also heeds the steps that move the component, and
    /// the ancestor that it has to keep up with.
    fn due_fields(
        &self,
        world: &World,
        clock: &ServerClock,
        component: ComponentRef,
        row: RowIndex,
        span: Span,
        by_default: Mask,
    ) -> Mask {
        let ComponentRef { entity, table, ty } = component;
        let own_interval = ty.own_interval(world, entity);
        let due = ty.due(own_interval, span, by_default);
        let interpolated = ty.roles.interpolated;
        if interpolated.is_empty() {
            return due;
        }
        let Some(meta) = self.metas.get(table, row) else { return due };
        let timing = meta.shared.timing;
        let moment = steps::moment(world, (entity, table), clock.now);
        let leader_interval = self.leader_interval(world, entity, table);
        let interval = self.metas.interval(ty, own_interval, moment, leader_interval);
        // Clients must hear of a new interval before they wait for it, and a new platform is shown
        // best if the samples on either side of it are close.
        let has_news = || {
            (meta.shared.writer.is_none() || !ty.roles.owner_moves_it())
                && (interval != timing.interval || self.has_new_platform(world, entity, table, row))
        };
        let is_due = due.meets(interpolated)
            || has_news()
            || leader_interval.is_some_and(|leader| span.is_due(leader.into()));
        if moment.calls_for_sample(timing.time, interval, is_due) {
            due.or(interpolated)
        } else {
            due.without(interpolated)
        }
    }

    /// The fast path for a type that [is plain motion](ComponentType::is_plain_motion), which most
    /// of what changes in a tick is. Returns whether that was all there is to do.
    #[inline]
    fn capture_plain(&mut self, world: &World, component: ComponentRef) -> bool {
        let ComponentRef { entity, table, ty } = component;
        let Some(row) = self.store.row(entity, table) else { return false };
        let columns = &mut self.store.tables[table].columns;
        let mut any_changed = false;
        let mut is_done = true;
        (ty.storage.read)(world, entity, &mut |live| {
            for column in columns.iter_mut() {
                match column.capture_codes(row, live) {
                    Some(changed) => any_changed |= changed,
                    None => is_done = false,
                }
            }
        });
        if any_changed {
            self.metas.fill_slot(ty, table, self.store.tables[table].row(row), SendEdit::ThisTick);
        }
        is_done
    }

    fn wait_for_interval(
        &mut self,
        world: &World,
        clock: &ServerClock,
        component: ComponentRef,
        row: RowIndex,
    ) {
        let ComponentRef { entity, table, ty } = component;
        self.waiting[table].insert(entity, ty.all_fields());
        if !ty.roles.interpolated.is_empty() {
            let copy = self.store.tables[table].row(row);
            if self.metas.watch_for_start(world, clock, entity, ty, table, copy)
                && table == self.pose_table
                && let Some(live) = pose_of(world, entity)
            {
                self.measure_speed(clock, entity, &live);
            }
        }
    }

    /// Copies in those of the `examined` fields that differ, or all of a new component, and notes
    /// what has to be sent.
    fn capture(
        &mut self,
        world: &World,
        clock: &ServerClock,
        component: ComponentRef,
        examined: Mask,
        force: Option<Force>,
    ) {
        let ComponentRef { entity, table, ty } = component;
        if !ty.is_shareable(world, entity) {
            return;
        }
        let old_row = self.store.row(entity, table);
        let copied = ty.read(world, entity, |live| {
            if table == self.pose_table && examined.contains(POSE) {
                self.measure_speed(clock, entity, typed(ty.fields[POSE].access.get(live)));
            }
            let row = old_row.or_else(|| self.new_row(world, component, live))?;
            Some((row, self.copy_fields(world, entity, table, row, live, examined)))
        });
        let Some((row, changed)) = copied.flatten() else { return };

        let is_new = old_row.is_none();
        let mut send_whole = is_new;
        if ty.roles.has_meta() {
            let leader_interval = self.leader_interval(world, entity, table);
            let capture = Capture { entity, is_new, examined, changed, force, leader_interval };
            let copy = self.store.tables[table].row(row);
            let follow_up = self.metas.update(world, clock, ty, table, copy, capture);
            send_whole |= follow_up.send_whole;
            if follow_up.capture_again {
                self.moving.push((entity, table));
            }
        }
        if send_whole {
            let fields = ty.all_fields();
            self.changes.push(Change { entity, section: Section::Insert, table, fields });
        } else {
            self.note_update(entity, table, changed.without(ty.roles.unreliable));
        }
    }

    /// Adds a row for a new component. It is published only once all its fields can be encoded.
    fn new_row(
        &mut self,
        world: &World,
        component: ComponentRef,
        live: &dyn Any,
    ) -> Option<RowIndex> {
        let ComponentRef { entity, table, ty } = component;
        for field in &ty.fields {
            self.scratch.clear();
            let value = field.access.get(live);
            if let Err(error) = field.access.encode(value, &mut self.scratch, &mut Some) {
                report_unsendable(world, &field.label, &error);
                return None;
            }
        }
        if self.is_published(entity) {
            self.make_urgent(entity);
        }
        if ty.is_private() {
            self.gained_private.push(entity);
        }
        Some(self.store.insert(entity, table))
    }

    /// Whether the copy has any component of the entity.
    fn is_published(&self, entity: Entity) -> bool {
        self.store.rows(entity).next().is_some()
    }

    /// Copies `fields` from the `live` component into its row, and queues their hooks. Returns the
    /// fields that changed.
    pub(crate) fn copy_fields(
        &mut self,
        world: &World,
        entity: Entity,
        table: TableIndex,
        row: RowIndex,
        live: &dyn Any,
        fields: Mask,
    ) -> Mask {
        let occasion = Occasion { entity, live: true, correction: false };
        let mut changed = Mask::NONE;
        for field in fields.iter() {
            let column = &mut self.store.tables[table].columns[field];
            match column.capture(row, live, occasion, &mut self.scratch) {
                Ok(Stored::Unchanged) => {}
                Ok(Stored::Changed(call)) => {
                    changed.insert(field);
                    self.hooks.push(entity, call);
                }
                Err(error) => {
                    let label = &self.schema.components[table].fields[field].label;
                    report_unsendable(world, label, &error);
                }
            }
        }
        if self.store.tables[table].has_hooks {
            self.nested.note(&self.schema, &self.store, entity, table, changed, occasion);
        }
        changed
    }

    /// Queues the hooks of the nested values whose fields have changed since the last call.
    pub(crate) fn queue_nested_hooks(&mut self) {
        self.nested.call(&self.schema, &mut self.store, &mut self.hooks);
    }
}

fn report_unsendable(world: &World, label: &str, error: &ValueError) {
    report::error(world, label, format_args!("`{label}` can't be sent: {error}"));
}
