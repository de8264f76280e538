//! One field's values for many entities: the published copy on a server, the received on a client.

use std::{any::Any, sync::Arc};

use bevy_ecs::system::SystemId;

use super::{
    Deferred,
    bounds::Value,
    hook::{self, FieldChange, Occasion},
};
use crate::{
    transport::endpoint::Side,
    wire::{
        Reader,
        value::{EntityMap, MAX_VALUE, ValueError},
    },
};

/// What storing a value did.
pub(crate) enum Stored {
    Unchanged,
    /// With the call of its hooks, if it has any.
    Changed(Option<Deferred>),
}

/// `component` is always of the type that the field belongs to, and `row` one that is in use.
pub(crate) trait Column: Any + Send + Sync {
    /// Keeps the hooks of one side, or of both.
    fn empty_copy(&self, side: Option<Side>) -> Box<dyn Column>;
    fn differs(&self, row: usize, component: &dyn Any) -> bool;
    /// Encodes the component's own value.
    fn encode_live(
        &self,
        component: &dyn Any,
        out: &mut Vec<u8>,
        map: EntityMap,
    ) -> Result<(), ValueError>;
    /// Copies the component's value in.
    fn capture(&mut self, row: usize, component: &dyn Any, occasion: Occasion) -> Option<Deferred>;
    /// Copies the stored value out.
    fn restore(&self, row: usize, component: &mut dyn Any);
    fn encode(&self, row: usize, out: &mut Vec<u8>);
    fn decode(
        &mut self,
        row: usize,
        reader: &mut Reader,
        map: EntityMap,
        occasion: Occasion,
    ) -> Result<Stored, ValueError>;
    fn skip(&self, reader: &mut Reader) -> Result<(), ValueError>;
    /// Calls the hooks with the stored value as both old and new.
    fn repeat_hooks(&self, row: usize, occasion: Occasion) -> Option<Deferred>;
    /// Moves a clone of the stored value into `out`, an `Option` of the field's type.
    fn clone_into(&self, row: usize, out: &mut dyn Any);
    fn clear(&mut self, row: usize);
    /// Whether `replica` holds what a client would make of `original`.
    #[cfg(feature = "testing")]
    fn arrived(&self, original: &dyn Any, replica: &dyn Any, map: EntityMap) -> bool;
}

pub(crate) struct Access<C, T> {
    pub(crate) get: fn(&C) -> &T,
    pub(crate) get_mut: fn(&mut C) -> &mut T,
    pub(crate) value: Value<T>,
}

type HookId<T> = SystemId<FieldChange<'static, T>>;

pub(crate) struct TypedColumn<C, T: 'static> {
    access: Access<C, T>,
    label: Arc<str>,
    hooks: Arc<[(Side, HookId<T>)]>,
    values: Vec<Option<T>>,
}

const WRONG_COMPONENT: &str = "a column is given only its own component";

impl<C: 'static, T: Send + Sync + 'static> TypedColumn<C, T> {
    pub(crate) fn new(access: Access<C, T>, label: &str) -> Self {
        Self { access, label: label.into(), hooks: Arc::new([]), values: Vec::new() }
    }

    pub(crate) fn add_hook(&mut self, side: Side, hook: HookId<T>) {
        self.hooks = self.hooks.iter().copied().chain([(side, hook)]).collect();
    }

    fn live<'a>(&self, component: &'a dyn Any) -> &'a T {
        (self.access.get)(component.downcast_ref().expect(WRONG_COMPONENT))
    }

    fn stored(&self, row: usize) -> &T {
        self.values[row].as_ref().expect("a row in use has a value in every column")
    }

    fn store(&mut self, row: usize, value: T, occasion: Occasion) -> Option<Deferred> {
        if self.values.len() <= row {
            self.values.resize_with(row + 1, || None);
        }
        let old = self.values[row].replace(value);
        self.call_hooks(row, || old, occasion)
    }

    fn call_hooks(
        &self,
        row: usize,
        old: impl FnOnce() -> Option<T>,
        occasion: Occasion,
    ) -> Option<Deferred> {
        if self.hooks.is_empty() {
            return None;
        }
        let (old, new) = (old(), (self.access.value.clone)(self.stored(row)));
        let (hooks, label) = (self.hooks.clone(), self.label.clone());
        Some(Box::new(move |world| {
            for &(_, system) in hooks.iter() {
                let change = occasion.change(old.as_ref(), &new);
                hook::run(world, system, change, format_args!("the hook of `{label}`"));
            }
        }))
    }
}

impl<C: 'static, T: Send + Sync + 'static> Column for TypedColumn<C, T> {
    fn empty_copy(&self, side: Option<Side>) -> Box<dyn Column> {
        let hooks = self.hooks.iter().filter(|(of, _)| side.is_none_or(|side| side == *of));
        let access = Access { ..self.access };
        Box::new(Self { hooks: hooks.copied().collect(), ..Self::new(access, &self.label) })
    }

    fn differs(&self, row: usize, component: &dyn Any) -> bool {
        !(self.access.value.same)(self.stored(row), self.live(component))
    }

    fn encode_live(
        &self,
        component: &dyn Any,
        out: &mut Vec<u8>,
        map: EntityMap,
    ) -> Result<(), ValueError> {
        self.access.value.codec.encode(self.live(component), out, MAX_VALUE, map)
    }

    fn capture(&mut self, row: usize, component: &dyn Any, occasion: Occasion) -> Option<Deferred> {
        self.store(row, (self.access.value.clone)(self.live(component)), occasion)
    }

    fn restore(&self, row: usize, component: &mut dyn Any) {
        let field = (self.access.get_mut)(component.downcast_mut().expect(WRONG_COMPONENT));
        *field = (self.access.value.clone)(self.stored(row));
    }

    fn encode(&self, row: usize, out: &mut Vec<u8>) {
        // Only values that encoded once are captured.
        let result = self.access.value.codec.encode(self.stored(row), out, MAX_VALUE, &mut Some);
        if let Err(error) = result {
            log::error!("`{}` no longer serializes: {error}", self.label);
        }
    }

    fn decode(
        &mut self,
        row: usize,
        reader: &mut Reader,
        map: EntityMap,
        occasion: Occasion,
    ) -> Result<Stored, ValueError> {
        let value = self.access.value.codec.decode(reader, map)?;
        Ok(match self.values.get(row) {
            Some(Some(old)) if (self.access.value.same)(old, &value) => Stored::Unchanged,
            _ => Stored::Changed(self.store(row, value, occasion)),
        })
    }

    fn skip(&self, reader: &mut Reader) -> Result<(), ValueError> {
        self.access.value.codec.decode(reader, &mut Some).map(drop)
    }

    fn repeat_hooks(&self, row: usize, occasion: Occasion) -> Option<Deferred> {
        self.call_hooks(row, || Some((self.access.value.clone)(self.stored(row))), occasion)
    }

    fn clone_into(&self, row: usize, out: &mut dyn Any) {
        if let Some(out) = out.downcast_mut::<Option<T>>() {
            *out = Some((self.access.value.clone)(self.stored(row)));
        }
    }

    fn clear(&mut self, row: usize) {
        if let Some(value) = self.values.get_mut(row) {
            *value = None;
        }
    }

    #[cfg(feature = "testing")]
    fn arrived(&self, original: &dyn Any, replica: &dyn Any, map: EntityMap) -> bool {
        let mut bytes = Vec::new();
        self.encode_live(original, &mut bytes, &mut Some)
            .and_then(|()| self.access.value.codec.decode_all(&bytes, map))
            .is_ok_and(|expected| (self.access.value.same)(&expected, self.live(replica)))
    }
}
