//! The hooks of a nested struct as a whole. The struct is stored field by field, so it is put
//! together again for each call of its hooks.

use std::{any::Any, collections::BTreeMap, ops::Range, sync::Arc};

use bevy_ecs::prelude::*;

use super::{
    Schema,
    description::Values,
    hook::{HookCall, HookOrder, HookQueue, HookValues, Hooks, Occasion},
    store::Store,
};
use crate::{
    base::{index::TableIndex, side::Side},
    wire::mask::Mask,
};

/// A nested struct that was put together for its hooks. It is kept as their next old value.
pub(super) type Assembled = Arc<dyn Any + Send + Sync>;

/// A position in a table's list of the nested structs that have hooks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct NestedIndex(pub(super) usize);

/// The hooks of a nested struct of type `T`.
pub(super) struct NestedHooks<T: 'static> {
    pub(super) hooks: Hooks<T>,
    pub(super) construct: fn(&mut Values) -> T,
}

/// [`NestedHooks`] with their type erased.
pub(crate) trait AnyNested: Send + Sync {
    /// Copies the hooks of one side, or of both for `None`, and gives them their order.
    fn copy(&self, side: Option<Side>, order: HookOrder) -> Box<dyn AnyNested>;
    fn has_hooks(&self) -> bool;
    /// The struct's [`Hooks`], for the caller to downcast.
    fn hooks_mut(&mut self) -> &mut dyn Any;
    /// Builds the struct from the `new` values, and returns it with the call of its hooks.
    fn call(
        &self,
        old: Option<Assembled>,
        new: Values,
        occasion: Occasion,
    ) -> (Assembled, HookCall);
}

impl<T: Send + Sync + 'static> AnyNested for NestedHooks<T> {
    fn copy(&self, side: Option<Side>, order: HookOrder) -> Box<dyn AnyNested> {
        Box::new(Self { hooks: self.hooks.copy(side, order), construct: self.construct })
    }

    fn has_hooks(&self) -> bool {
        !self.hooks.is_empty()
    }

    fn hooks_mut(&mut self) -> &mut dyn Any {
        &mut self.hooks
    }

    fn call(
        &self,
        old: Option<Assembled>,
        mut new: Values,
        occasion: Occasion,
    ) -> (Assembled, HookCall) {
        let old = old.and_then(|old| old.downcast::<T>().ok());
        let new = Arc::new((self.construct)(&mut new));
        let call = self.hooks.call(occasion, Some(HookValues { old, new: new.clone() }), None);
        (new, call)
    }
}

/// A registered nested struct.
pub(crate) struct NestedType {
    /// Its path in the component, with dots between the names.
    pub(crate) name: String,
    /// The positions of its fields among the component's, as they are declared.
    pub(super) leaves: Range<usize>,
    pub(crate) hooks: Box<dyn AnyNested>,
}

impl NestedType {
    pub(super) fn copy(&self, side: Option<Side>, order: HookOrder) -> Self {
        let Self { name, leaves, hooks } = self;
        Self { name: name.clone(), leaves: leaves.clone(), hooks: hooks.copy(side, order) }
    }
}

impl Clone for NestedType {
    fn clone(&self) -> Self {
        self.copy(None, HookOrder::default())
    }
}

/// One nested struct of one entity.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct NestedKey {
    /// The entity as the server knows it.
    server: Entity,
    /// The component's main table.
    table: TableIndex,
    nested: NestedIndex,
}

/// The nested structs that have changed, and whose hooks are still to be called. They are collected
/// first, so that a struct gets one call however many of its fields changed.
#[derive(Default)]
pub(crate) struct NestedChanges(BTreeMap<NestedKey, Occasion>);

impl NestedChanges {
    /// Records each struct with hooks that holds one of the `changed` fields. `server` is the
    /// entity as the server knows it.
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
        for (index, nested) in store.tables[main].nested.iter().enumerate() {
            let fields = &schema.components[table].fields;
            if changed.iter().any(|field| nested.leaves.contains(&fields[field].declared)) {
                let key = NestedKey { server, table: main, nested: NestedIndex(index) };
                self.0.entry(key).or_insert(occasion);
            }
        }
    }

    /// Queues the hooks of the recorded structs with their stored values, and forgets the records.
    pub(crate) fn call(&mut self, schema: &Schema, store: &mut Store, hooks: &mut HookQueue) {
        while let Some((key, occasion)) = self.0.pop_first() {
            key.call(occasion, schema, store, hooks);
        }
    }

    /// As [`call`](Self::call), for one of the server's entities, whose values are about to go.
    pub(crate) fn call_for(
        &mut self,
        server: Entity,
        schema: &Schema,
        store: &mut Store,
        hooks: &mut HookQueue,
    ) {
        let first = NestedKey { server, table: TableIndex(0), nested: NestedIndex(0) };
        while let Some((&key, &occasion)) = self.0.range(first..).next()
            && key.server == server
        {
            self.0.remove(&key);
            key.call(occasion, schema, store, hooks);
        }
    }
}

impl NestedKey {
    fn call(self, occasion: Occasion, schema: &Schema, store: &mut Store, hooks: &mut HookQueue) {
        let Self { server, table, nested } = self;
        let Some(row) = store.row(occasion.entity, table) else { return };
        let leaves = store.tables[table].nested[nested.0].leaves.clone();
        let values = Values::new(store.values(schema, occasion.entity, table, leaves));
        let table = &mut store.tables[table];
        let old = table.assembled.remove(&(row, nested));
        let (new, call) = table.nested[nested.0].hooks.call(old, values, occasion);
        table.assembled.insert((row, nested), new);
        hooks.push(server, Some(call));
    }
}
