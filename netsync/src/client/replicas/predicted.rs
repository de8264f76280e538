//! The entities whose `predict` fields this player is ahead in, and the hooks of those fields.
//!
//! The lanes still bring such a field into the received copy, but neither into the world nor to its
//! hooks. Those follow the value in the world, which a second copy keeps as they were last *told* it.

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_platform::collections::{HashMap, HashSet};

use super::{ComponentKey, Replicas};
use crate::{
    base::{
        index::{FieldIndex, TableIndex},
        side::Side,
        time::Tick,
    },
    schema::{
        Schema,
        column::Stored,
        hook::{FieldKey, HookCall, HookQueue, Occasion},
        nested::NestedChanges,
        store::Store,
    },
    wire::mask::Mask,
};

/// Which values the hooks of an entity's `predict` fields follow.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    World,
    /// A host has stopped predicting the entity. The frame after this tick brings what it has been
    /// told already, and perhaps more.
    LanesUntil(Tick),
}

/// A predicted spawn that the server's entity has yet to arrive for.
pub(crate) struct Unadopted {
    pub(crate) entity: Entity,
    /// The synced components that it was spawned with.
    pub(crate) tables: Vec<TableIndex>,
}

pub(crate) struct PredictedSet {
    entities: EntityHashMap<Source>,
    /// By their keys.
    pub(crate) unadopted: HashMap<u32, Unadopted>,
    told: Store,
    /// The components that the steps have inserted or removed, until the lanes remove them.
    pub(crate) toggled: HashSet<ComponentKey>,
    /// Whether the lanes have inserted a predicted component, so that a replay has to put it right.
    pub(crate) is_out_of_step: bool,
}

impl PredictedSet {
    pub(super) fn new(schema: &Schema) -> Self {
        let (entities, unadopted, toggled) = Default::default();
        let told = Store::new(schema, Side::Client);
        Self { entities, unadopted, told, toggled, is_out_of_step: false }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.entities.is_empty()
    }

    #[inline]
    pub(crate) fn contains(&self, entity: Entity) -> bool {
        !self.entities.is_empty() && self.entities.contains_key(&entity)
    }

    /// Drops an entity without a word to its hooks.
    pub(crate) fn forget(&mut self, entity: Entity) {
        self.entities.remove(&entity);
        self.told.remove_entity(entity);
        self.toggled.retain(|component| component.entity != entity);
    }
}

impl Replicas {
    /// The fields of a component that the lanes must keep out of the world.
    #[inline]
    pub(crate) fn predicted_fields(
        &self,
        world: &World,
        entity: Entity,
        table: TableIndex,
    ) -> Mask {
        if self.predicted.contains(entity) {
            self.schema.components[table].predicted_on(world, entity)
        } else {
            Mask::NONE
        }
    }

    /// Whether the confirmations decide if the entity has the component of this main table.
    pub(crate) fn predicts_presence(
        &self,
        world: &World,
        entity: Entity,
        main: TableIndex,
    ) -> bool {
        self.store.halves(main).any(|table| !self.predicted_fields(world, entity, table).is_empty())
    }

    /// Whether the hooks of a field are not to be called for what the lanes bring.
    #[inline]
    pub(crate) fn withholds_hooks(&self, FieldKey { entity, table, field }: FieldKey) -> bool {
        self.predicted.contains(entity) && self.schema.components[table].predicted.contains(field)
    }

    /// Returns the call that is due in place of a withheld one.
    pub(crate) fn call_in_place(&mut self, key: FieldKey, occasion: Occasion) -> Option<HookCall> {
        let FieldKey { entity, table, field } = key;
        self.predicted.entities.get(&entity).filter(|&&source| source != Source::World)?;
        let value = self.store.tables[table].columns[field].get(self.store.row(entity, table)?);
        let row = self.predicted.told.row(entity, table)?;
        match self.predicted.told.tables[table].columns[field].set(row, value, Some(occasion)) {
            Stored::Changed(call) => call,
            Stored::Unchanged => None,
        }
    }

    /// Starts to predict an entity. Its hooks have been told what the received copy has.
    pub(crate) fn start_predicting(&mut self, entity: Entity) {
        if self.predicted.entities.insert(entity, Source::World).is_some() {
            return;
        }
        let told = &mut self.predicted.told;
        let mut nested = NestedChanges::default();
        for (table, row) in self.store.rows(entity) {
            if !has_predicted_hooks(&self.schema, told, table) {
                continue;
            }
            let told_row = told.insert(entity, table);
            for (told, received) in
                told.tables[table].columns.iter_mut().zip(&self.store.tables[table].columns)
            {
                told.set(told_row, received.get(row), None);
            }
            let occasion = Occasion { entity, live: false, correction: false };
            nested.note(
                &self.schema,
                told,
                entity,
                table,
                self.schema.components[table].predicted,
                occasion,
            );
        }
        // This only gives the hooks of nested structs their old values.
        nested.call(&self.schema, told, &mut HookQueue::default());
    }

    /// Stops predicting an entity, and queues the hooks for what the received copy has instead.
    pub(crate) fn stop_predicting(&mut self, entity: Entity, hooks: &mut HookQueue) {
        let mut teller = Teller::new(&self.schema, &mut self.predicted.told, hooks);
        for (table, row) in self.store.rows(entity) {
            if teller.told.row(entity, table).is_some() {
                let columns = &self.store.tables[table].columns;
                teller.tell(entity, table, |field| columns[field].get(row), |_| true);
            }
        }
        teller.finish();
        self.predicted.forget(entity);
    }

    /// On a host: has exactly these entities predicted, as of the server's latest `tick`. The player's
    /// latest frame is that of `received`.
    pub(crate) fn predict_on_host(&mut self, owned: &[Entity], tick: Tick, received: Tick) {
        let mut over = Vec::new();
        for (&entity, source) in &mut self.predicted.entities {
            match *source {
                Source::World => *source = Source::LanesUntil(tick),
                Source::LanesUntil(tick) if received > tick => over.push(entity),
                Source::LanesUntil(_) => {}
            }
        }
        for entity in over {
            self.predicted.forget(entity);
        }
        for &entity in owned {
            self.start_predicting(entity);
        }
    }

    /// Queues the hooks of the predicted fields that differ in the world from what those were told.
    pub(crate) fn predicted_hooks(
        &mut self,
        world: &World,
        corrected: &HashSet<FieldKey>,
    ) -> HookQueue {
        let mut hooks = HookQueue::default();
        let PredictedSet { entities, told, .. } = &mut self.predicted;
        let mut teller = Teller::new(&self.schema, told, &mut hooks);
        for (table, ty) in self.schema.components.iter_enumerated() {
            if !has_predicted_hooks(&self.schema, teller.told, table) {
                continue;
            }
            for (&entity, _) in entities.iter().filter(|(_, source)| **source == Source::World) {
                let is_corrected = |field| corrected.contains(&FieldKey { entity, table, field });
                let was_told = ty.read(world, entity, |live| {
                    teller.tell(
                        entity,
                        table,
                        |field| ty.fields[field].access.get(live),
                        is_corrected,
                    );
                });
                if was_told.is_none() {
                    teller.told.remove(entity, table);
                }
            }
        }
        teller.finish();
        hooks
    }
}

/// Whether the table is a half of a component that has both `predict` fields and hooks.
fn has_predicted_hooks(schema: &Schema, store: &Store, table: TableIndex) -> bool {
    let halves = || store.halves(store.tables[table].main);
    halves().any(|half| store.tables[half].has_hooks)
        && halves().any(|half| !schema.components[half].predicted.is_empty())
}

/// Tells hooks of new values.
struct Teller<'a> {
    schema: &'a Schema,
    told: &'a mut Store,
    hooks: &'a mut HookQueue,
    nested: NestedChanges,
}

impl<'a> Teller<'a> {
    fn new(schema: &'a Schema, told: &'a mut Store, hooks: &'a mut HookQueue) -> Self {
        Self { schema, told, hooks, nested: NestedChanges::default() }
    }

    /// The fields that are not predicted are kept only for the hooks of a nested struct.
    fn tell<'v>(
        &mut self,
        entity: Entity,
        table: TableIndex,
        value_of: impl Fn(FieldIndex) -> &'v dyn std::any::Any,
        is_corrected: impl Fn(FieldIndex) -> bool,
    ) {
        let ty = &self.schema.components[table];
        let row = self.told.row(entity, table).unwrap_or_else(|| self.told.insert(entity, table));
        for field in ty.fields.keys() {
            let occasion = Occasion { entity, live: true, correction: is_corrected(field) };
            let occasion = ty.predicted.contains(field).then_some(occasion);
            let stored = self.told.tables[table].columns[field].set(row, value_of(field), occasion);
            if let (Stored::Changed(call), Some(occasion)) = (stored, occasion) {
                self.hooks.push(entity, call);
                self.nested.note(
                    self.schema,
                    self.told,
                    entity,
                    table,
                    Mask::only(field),
                    occasion,
                );
            }
        }
    }

    fn finish(mut self) {
        self.nested.call(self.schema, self.told, self.hooks);
    }
}
