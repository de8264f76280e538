//! One field's values for many entities: the published copy on a server, the received on a client.

use std::{any::Any, sync::Arc};

use bevy_ecs::system::SystemId;

use super::{
    Deferred,
    access::{Access, Boxed},
    format::{Format, read_codes, write_codes},
    hook::{self, FieldChange, Occasion},
};
use crate::{
    transport::endpoint::Side,
    wire::{
        Reader,
        value::{EntityMap, ValueError},
    },
};

/// What storing a value did.
pub(crate) enum Stored {
    Unchanged,
    /// With the call of its hooks, if it has any and there was an occasion.
    Changed(Option<Deferred>),
}

/// `component` is always of the type that the field belongs to. Only the methods that store a
/// value take a `row` that has none yet.
pub(crate) trait Column: Any + Send + Sync {
    /// Keeps the hooks of one side, or of both.
    fn empty_copy(&self, side: Option<Side>) -> Box<dyn Column>;
    fn has_hooks(&self, side: Side) -> bool;
    /// Copies the component's value in if it differs. One that can't be sent is refused, so that
    /// encoding the copy never fails.
    fn capture(
        &mut self,
        row: usize,
        component: &dyn Any,
        occasion: Occasion,
        scratch: &mut Vec<u8>,
    ) -> Result<Stored, ValueError>;
    fn decode(
        &mut self,
        row: usize,
        reader: &mut Reader,
        map: EntityMap,
        occasion: Option<Occasion>,
    ) -> Result<Stored, ValueError>;
    /// Stores the value of a quantized field.
    fn set_codes(&mut self, row: usize, codes: &[i64], occasion: Option<Occasion>) -> Stored;
    /// Empty unless the field is quantized.
    fn codes(&self, row: usize) -> &[i64];
    fn encode(&self, row: usize, out: &mut Vec<u8>);
    /// Copies the stored value out.
    fn restore(&self, row: usize, component: &mut dyn Any);
    fn get(&self, row: usize) -> &dyn Any;
    fn boxed(&self, row: usize) -> Boxed;
    /// Calls the hooks with the stored value: as the first, or as both old and new.
    fn announce(&self, row: usize, first: bool, occasion: Occasion) -> Option<Deferred>;
    fn clear(&mut self, row: usize);
}

type HookId<T> = SystemId<FieldChange<'static, T>>;

pub(crate) struct TypedColumn<C, T: 'static> {
    access: Access<C, T>,
    label: Arc<str>,
    hooks: Arc<[(Side, HookId<T>)]>,
    values: Vec<Option<T>>,
    /// A quantized field's values again, as they are sent.
    codes: Vec<i64>,
}

impl<C: 'static, T: Send + Sync + 'static> TypedColumn<C, T> {
    pub(crate) fn new(access: Access<C, T>, label: &str) -> Self {
        Self {
            access,
            label: label.into(),
            hooks: Arc::new([]),
            values: Vec::new(),
            codes: Vec::new(),
        }
    }

    pub(crate) fn add_hook(&mut self, side: Side, hook: HookId<T>) {
        self.hooks = self.hooks.iter().copied().chain([(side, hook)]).collect();
    }

    fn old(&self, row: usize) -> Option<&T> {
        self.values.get(row)?.as_ref()
    }

    fn stored(&self, row: usize) -> &T {
        self.old(row).expect("a row in use has a value in every column")
    }

    fn cloned(&self, row: usize) -> T {
        (self.access.clone)(self.stored(row))
    }

    /// Returns whether they are new.
    #[inline]
    fn store_codes(&mut self, row: usize, codes: &[i64]) -> bool {
        let range = row * codes.len()..(row + 1) * codes.len();
        if self.codes.len() < range.end {
            self.codes.resize(range.end, 0);
        }
        let mut changed = self.old(row).is_none();
        for (old, &new) in self.codes[range].iter_mut().zip(codes) {
            changed |= std::mem::replace(old, new) != new;
        }
        changed
    }

    #[inline]
    fn store(&mut self, row: usize, value: T, occasion: Option<Occasion>) -> Stored {
        if self.values.len() <= row {
            self.values.resize_with(row + 1, || None);
        }
        let old = self.values[row].replace(value);
        let occasion = occasion.filter(|_| !self.hooks.is_empty());
        Stored::Changed(occasion.and_then(|occasion| self.call_hooks(row, || old, occasion)))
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
        let (old, new) = (old(), self.cloned(row));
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
        Box::new(Self { hooks: hooks.copied().collect(), ..Self::new(self.access, &self.label) })
    }

    fn capture(
        &mut self,
        row: usize,
        component: &dyn Any,
        occasion: Occasion,
        scratch: &mut Vec<u8>,
    ) -> Result<Stored, ValueError> {
        let live = self.access.live(component);
        let changed = match &self.access.format {
            Format::Quantized(quantizer) => {
                let (codes, len) =
                    (quantizer.codes(live).ok_or(ValueError::NotFinite)?, quantizer.len);
                self.store_codes(row, &codes[..len])
            }
            Format::Serde { same, .. } if self.old(row).is_some_and(|old| same(old, live)) => false,
            format => {
                scratch.clear();
                format.encode(live, scratch, &mut Some).map(|()| true)?
            }
        };
        Ok(if changed {
            self.store(row, (self.access.clone)(live), Some(occasion))
        } else {
            Stored::Unchanged
        })
    }

    fn decode(
        &mut self,
        row: usize,
        reader: &mut Reader,
        map: EntityMap,
        occasion: Option<Occasion>,
    ) -> Result<Stored, ValueError> {
        match self.access.format {
            Format::Quantized(quantizer) => Ok(self.set_codes(
                row,
                &read_codes(quantizer.len, reader)?[..quantizer.len],
                occasion,
            )),
            Format::Serde { same, codec } => {
                let value = codec.decode(reader, map)?;
                let unchanged = self.old(row).is_some_and(|old| same(old, &value));
                Ok(if unchanged { Stored::Unchanged } else { self.store(row, value, occasion) })
            }
        }
    }

    fn set_codes(&mut self, row: usize, codes: &[i64], occasion: Option<Occasion>) -> Stored {
        match self.access.format {
            Format::Quantized(quantizer) => match self.store_codes(row, codes) {
                true => self.store(row, quantizer.value(codes), occasion),
                false => Stored::Unchanged,
            },
            Format::Serde { .. } => Stored::Unchanged,
        }
    }

    fn has_hooks(&self, side: Side) -> bool {
        self.hooks.iter().any(|(of, _)| *of == side)
    }

    fn codes(&self, row: usize) -> &[i64] {
        match &self.access.format {
            Format::Quantized(quantizer) => &self.codes[row * quantizer.len..][..quantizer.len],
            Format::Serde { .. } => &[],
        }
    }

    fn encode(&self, row: usize, out: &mut Vec<u8>) {
        if let Format::Quantized(_) = self.access.format {
            write_codes(self.codes(row), out);
        } else if let Err(error) = self.access.format.encode(self.stored(row), out, &mut Some) {
            log::error!("`{}` no longer serializes: {error}", self.label);
        }
    }

    fn restore(&self, row: usize, component: &mut dyn Any) {
        *self.access.live_mut(component) = self.cloned(row);
    }

    fn get(&self, row: usize) -> &dyn Any {
        self.stored(row)
    }

    fn boxed(&self, row: usize) -> Boxed {
        Box::new(self.cloned(row))
    }

    fn announce(&self, row: usize, first: bool, occasion: Occasion) -> Option<Deferred> {
        self.call_hooks(row, || (!first).then(|| self.cloned(row)), occasion)
    }

    fn clear(&mut self, row: usize) {
        if let Some(value) = self.values.get_mut(row) {
            *value = None;
        }
    }
}
