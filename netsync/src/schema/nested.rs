//! The hooks of a nested struct as a whole. It is stored field by field, so they get one that is
//! put together for them.

use std::{any::Any, collections::BTreeMap, ops::Range, sync::Arc};

use bevy_ecs::prelude::*;

use super::{
    Schema,
    description::Values,
    hook::{HookCall, HookQueue, Hooks, Occasion, Turn},
    store::Store,
};
use crate::{
    base::{index::TableIndex, side::Side},
    wire::mask::Mask,
};

/// The struct that the hooks were last given.
pub(super) type Whole = Arc<dyn Any + Send + Sync>;

pub(crate) trait AnyNested: Send + Sync {
    fn copy(&self, side: Option<Side>, turn: Turn) -> Box<dyn AnyNested>;
    fn has_hooks(&self) -> bool;
    /// Its [`Hooks`].
    fn hooks_mut(&mut self) -> &mut dyn Any;
    fn call(&self, old: Option<Whole>, new: Values, occasion: Occasion) -> (Whole, HookCall);
}

impl<T: Send + Sync + 'static> AnyNested for (Hooks<T>, fn(&mut Values) -> T) {
    fn copy(&self, side: Option<Side>, turn: Turn) -> Box<dyn AnyNested> {
        Box::new((self.0.copy(side, turn), self.1))
    }

    fn has_hooks(&self) -> bool {
        !self.0.is_empty()
    }

    fn hooks_mut(&mut self) -> &mut dyn Any {
        &mut self.0
    }

    fn call(&self, old: Option<Whole>, mut new: Values, occasion: Occasion) -> (Whole, HookCall) {
        let (old, new) = (old.and_then(|old| old.downcast::<T>().ok()), Arc::new(self.1(&mut new)));
        (new.clone(), self.0.call(occasion, Some((old, new)), None))
    }
}

pub(crate) struct NestedType {
    pub(crate) name: String,
    /// Its fields among those of the component, as declared.
    pub(super) leaves: Range<usize>,
    pub(crate) hooks: Box<dyn AnyNested>,
}

impl NestedType {
    pub(super) fn copy(&self, side: Option<Side>, turn: Turn) -> Self {
        let Self { name, leaves, hooks } = self;
        Self { name: name.clone(), leaves: leaves.clone(), hooks: hooks.copy(side, turn) }
    }
}

impl Clone for NestedType {
    fn clone(&self) -> Self {
        self.copy(None, Turn::default())
    }
}

/// The nested structs with hooks that have changed in one step: by the server's entity, the table
/// and their place in it.
#[derive(Default)]
pub(crate) struct NestedChanges(BTreeMap<(Entity, TableIndex, usize), Occasion>);

impl NestedChanges {
    #[inline]
    pub(crate) fn note(
        &mut self,
        schema: &Schema,
        store: &Store,
        server: Entity,
        table: TableIndex,
        changed: Mask,
        occasion: Occasion,
    ) {
        let main = store.tables[table].main;
        for (at, nested) in store.tables[main].nested.iter().enumerate() {
            let fields = &schema.components[table].fields;
            if changed.iter().any(|field| nested.leaves.contains(&fields[field].declared)) {
                self.0.entry((server, main, at)).or_insert(occasion);
            }
        }
    }

    pub(crate) fn call(&mut self, schema: &Schema, store: &mut Store, hooks: &mut HookQueue) {
        while let Some(((server, table, at), occasion)) = self.0.pop_first() {
            let Some(row) = store.row(occasion.entity, table) else { continue };
            let leaves = store.tables[table].nested[at].leaves.clone();
            let new = Values::new(store.values(schema, occasion.entity, table, leaves));
            let table = &mut store.tables[table];
            let (new, call) =
                table.nested[at].hooks.call(table.wholes.remove(&(row, at)), new, occasion);
            table.wholes.insert((row, at), new);
            hooks.push(server, Some(call));
        }
    }
}
