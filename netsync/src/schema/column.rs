//! One field's values for many entities: the published copy on a server, the received on a client.

use std::{any::Any, ops::Range};

use bevy_platform::collections::HashMap;
use typed_index_collections::TiVec;

use super::{
    access::{Access, Boxed, typed},
    diff::{Differ, Patch},
    format::Format,
    hook::{HookCall, Hooks, Occasion, Turn},
};
use crate::{
    base::{
        index::{FieldIndex, RowIndex},
        side::Side,
    },
    wire::{
        Reader,
        codes::{MAX_CODES, read_codes, write_codes},
        component::write_edits,
        mask::Mask,
        value::{EntityMap, ValueError},
    },
};

/// What storing a value did.
pub(crate) enum Stored {
    Unchanged,
    /// With the call of its hooks, if it has any and there was an occasion.
    Changed(Option<HookCall>),
}

/// A row with new numbers.
pub(crate) struct Fresh {
    pub(crate) row: RowIndex,
    /// Where they start.
    pub(crate) start: usize,
    pub(crate) changed: Mask,
}

/// `component` is always of the type that the field belongs to. Only the methods that store a
/// whole value take a `row` that has none yet.
pub(crate) trait Column: Send + Sync {
    /// Keeps the hooks of one side, or of both.
    fn empty_copy(&self, side: Option<Side>, turn: Turn) -> Box<dyn Column>;
    fn has_hooks(&self) -> bool;
    /// Its [`Hooks`].
    fn hooks_mut(&mut self) -> &mut dyn Any;
    /// As `capture`, and quicker, for a quantized field without hooks. Returns whether it changed,
    /// or `None` if `capture` is needed.
    fn capture_codes(&mut self, row: RowIndex, component: &dyn Any) -> Option<bool>;
    /// Copies the component's value in if it differs. One that can't be sent is refused, so that
    /// encoding the copy never fails.
    fn capture(
        &mut self,
        row: RowIndex,
        component: &dyn Any,
        occasion: Occasion,
        scratch: &mut Vec<u8>,
    ) -> Result<Stored, ValueError>;
    fn decode(
        &mut self,
        row: RowIndex,
        reader: &mut Reader,
        map: EntityMap,
        occasion: Option<Occasion>,
    ) -> Result<Stored, ValueError>;
    /// For a `diff` field.
    fn decode_edits(
        &mut self,
        row: RowIndex,
        edits: &[u8],
        map: EntityMap,
        occasion: Option<Occasion>,
    ) -> Result<Stored, ValueError>;
    fn set(&mut self, row: RowIndex, value: &dyn Any, occasion: Option<Occasion>) -> Stored;
    /// Stores the value of a quantized field.
    fn set_codes(&mut self, row: RowIndex, codes: &[i64], occasion: Option<Occasion>) -> Stored;
    /// As `set_codes` without hooks, for many rows. Their numbers start at `offset` in `numbers`.
    fn set_many(&mut self, rows: &mut [Fresh], field: FieldIndex, numbers: &[i64], offset: usize);
    /// Empty unless the field is quantized.
    fn codes(&self, row: RowIndex) -> &[i64];
    fn encode(&self, row: RowIndex, out: &mut Vec<u8>);
    /// For one who has the last tick's value. A `diff` field writes the length of its edits and
    /// them, or a zero and its value.
    fn encode_update(&self, row: RowIndex, out: &mut Vec<u8>);
    fn end_tick(&mut self);
    /// Copies the stored value out.
    fn restore(&self, row: RowIndex, component: &mut dyn Any);
    fn get(&self, row: RowIndex) -> &dyn Any;
    fn boxed(&self, row: RowIndex) -> Boxed;
    /// Calls the hooks with the stored value: as the first, or as both old and new.
    fn announce(&self, row: RowIndex, first: bool, occasion: Occasion) -> Option<HookCall>;
    fn clear(&mut self, row: RowIndex);
}

/// Where a row's codes are, if each row has `len`.
#[inline]
fn code_range(row: RowIndex, len: usize) -> Range<usize> {
    let start = usize::from(row) * len;
    start..start + len
}

pub(crate) struct TypedColumn<C, T: 'static> {
    access: Access<C, T>,
    hooks: Hooks<T>,
    values: TiVec<RowIndex, Option<T>>,
    /// A quantized field's values again, as they are sent.
    codes: Vec<i64>,
    /// Of a `diff` field.
    differ: Option<Differ<T>>,
    /// Its edits in this tick, by row. They are empty if the value is to be sent instead.
    edits: HashMap<RowIndex, Vec<u8>>,
}

impl<C: 'static, T: Send + Sync + 'static> TypedColumn<C, T> {
    pub(crate) fn new(access: Access<C, T>, differ: Option<Differ<T>>, hooks: Hooks<T>) -> Self {
        Self {
            access,
            hooks,
            values: TiVec::new(),
            codes: Vec::new(),
            differ,
            edits: HashMap::new(),
        }
    }

    fn old(&self, row: RowIndex) -> Option<&T> {
        self.values.get(row)?.as_ref()
    }

    fn stored(&self, row: RowIndex) -> &T {
        self.old(row).expect("a row in use has a value in every column")
    }

    fn cloned(&self, row: RowIndex) -> T {
        (self.access.clone)(self.stored(row))
    }

    /// Returns whether they are new.
    #[inline]
    fn store_codes(&mut self, row: RowIndex, codes: &[i64]) -> bool {
        let range = code_range(row, codes.len());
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
    fn store(&mut self, row: RowIndex, value: T, occasion: Option<Occasion>) -> Stored {
        if self.values.next_key() <= row {
            self.values.resize_with(usize::from(row) + 1, || None);
        }
        let old = self.values[row].replace(value);
        let occasion = occasion.filter(|_| !self.hooks.is_empty());
        Stored::Changed(occasion.map(|occasion| self.call_hooks(row, old, occasion)))
    }

    fn store_if_new(&mut self, row: RowIndex, value: T, occasion: Option<Occasion>) -> Stored {
        let differs = |old| match self.differ {
            Some(differ) => (differ.find)(old, &value).is_some(),
            None => !self.access.format.same(old, &value),
        };
        match self.old(row).is_none_or(differs) {
            true => self.store(row, value, occasion),
            false => Stored::Unchanged,
        }
    }

    fn call_hooks(&self, row: RowIndex, old: Option<T>, occasion: Occasion) -> HookCall {
        let describe = |differ: Differ<T>| differ.describe(old.as_ref(), self.stored(row));
        let edits = self.hooks.differ().map(|differ| (describe(differ), old.is_none()));
        self.hooks.call(occasion, self.hooks.need_values().then(|| (old, self.cloned(row))), edits)
    }

    fn patch(
        &mut self,
        row: RowIndex,
        patch: Box<dyn Patch<T>>,
        occasion: Option<Occasion>,
    ) -> Stored {
        let occasion = occasion.filter(|_| !self.hooks.is_empty());
        let edits =
            occasion.and(self.hooks.differ()).map(|_| (patch.describe(self.stored(row)), false));
        let old = occasion.filter(|_| self.hooks.need_values()).map(|_| self.cloned(row));
        self.values[row].iter_mut().zip([patch]).for_each(|(value, patch)| patch.apply(value));
        let values = old.map(|old| (Some(old), self.cloned(row)));
        Stored::Changed(occasion.map(|occasion| self.hooks.call(occasion, values, edits)))
    }

    #[inline(never)]
    fn capture_edits(
        &mut self,
        (row, differ): (RowIndex, Differ<T>),
        live: &T,
        occasion: Occasion,
        whole: &mut Vec<u8>,
    ) -> Result<Stored, ValueError> {
        let Some(patch) = (differ.find)(self.stored(row), live) else {
            return Ok(Stored::Unchanged);
        };
        whole.clear();
        self.access.format.encode(live, whole, &mut Some)?;
        let mut edits = Vec::new();
        // After a second change in one tick, as an owner can make, these are not all the edits.
        if self.edits.contains_key(&row)
            || patch.encode(&mut edits).is_err()
            || edits.len() >= whole.len()
        {
            edits.clear();
        }
        self.edits.insert(row, edits);
        Ok(self.patch(row, patch, Some(occasion)))
    }
}

impl<C: 'static, T: Send + Sync + 'static> Column for TypedColumn<C, T> {
    fn empty_copy(&self, side: Option<Side>, turn: Turn) -> Box<dyn Column> {
        Box::new(Self::new(self.access.clone(), self.differ, self.hooks.copy(side, turn)))
    }

    fn has_hooks(&self) -> bool {
        !self.hooks.is_empty()
    }

    fn hooks_mut(&mut self) -> &mut dyn Any {
        &mut self.hooks
    }

    fn capture_codes(&mut self, row: RowIndex, component: &dyn Any) -> Option<bool> {
        let Format::Quantized(quantizer) = &self.access.format else { return None };
        let (live, mut codes) = (self.access.live(component), [0; MAX_CODES]);
        let codes = &mut codes[..quantizer.len];
        quantizer.write_codes(live, codes)?;
        let (value, stored) =
            (self.values.get_mut(row)?.as_mut()?, &mut self.codes[code_range(row, codes.len())]);
        let changed = stored
            .iter_mut()
            .zip(codes)
            .fold(false, |any, (old, new)| any | (std::mem::replace(old, *new) != *new));
        if changed {
            *value = (self.access.clone)(live);
        }
        Some(changed)
    }

    fn capture(
        &mut self,
        row: RowIndex,
        component: &dyn Any,
        occasion: Occasion,
        scratch: &mut Vec<u8>,
    ) -> Result<Stored, ValueError> {
        let live = self.access.live(component);
        let changed = match (&self.access.format, self.old(row)) {
            (Format::Quantized(quantizer), _) => {
                let (codes, len) =
                    (quantizer.codes(live).ok_or(ValueError::NotFinite)?, quantizer.len);
                self.store_codes(row, &codes[..len])
            }
            (_, Some(_)) if let Some(differ) = self.differ => {
                return self.capture_edits((row, differ), live, occasion, scratch);
            }
            (Format::Serde { same, .. }, Some(old)) if same(old, live) => false,
            (format, _) => {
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
        row: RowIndex,
        reader: &mut Reader,
        map: EntityMap,
        occasion: Option<Occasion>,
    ) -> Result<Stored, ValueError> {
        Ok(match self.access.format {
            Format::Quantized(quantizer) => {
                self.set_codes(row, &read_codes(quantizer.len, reader)?[..quantizer.len], occasion)
            }
            Format::Serde { codec, .. } => {
                self.store_if_new(row, codec.decode(reader, map)?, occasion)
            }
        })
    }

    fn decode_edits(
        &mut self,
        row: RowIndex,
        edits: &[u8],
        map: EntityMap,
        occasion: Option<Occasion>,
    ) -> Result<Stored, ValueError> {
        let patch = self.differ.map(|differ| (differ.decode)(&mut Reader::new(edits), map));
        match patch.transpose()?.filter(|patch| patch.fits(self.stored(row))) {
            Some(patch) => Ok(self.patch(row, patch, occasion)),
            None => Err(ValueError::Other("its edits don't fit the value".into())),
        }
    }

    fn set(&mut self, row: RowIndex, value: &dyn Any, occasion: Option<Occasion>) -> Stored {
        self.store_if_new(row, (self.access.clone)(typed(value)), occasion)
    }

    fn set_codes(&mut self, row: RowIndex, codes: &[i64], occasion: Option<Occasion>) -> Stored {
        match self.access.format {
            Format::Quantized(quantizer) => match self.store_codes(row, codes) {
                true => self.store(row, quantizer.value(codes), occasion),
                false => Stored::Unchanged,
            },
            Format::Serde { .. } => Stored::Unchanged,
        }
    }

    fn set_many(&mut self, rows: &mut [Fresh], field: FieldIndex, numbers: &[i64], offset: usize) {
        let Format::Quantized(quantizer) = self.access.format else { return };
        for Fresh { row, start, changed } in rows {
            let codes = &numbers[*start + offset..][..quantizer.len];
            if self.store_codes(*row, codes) {
                self.values[*row] = Some(quantizer.value(codes));
                changed.insert(field);
            }
        }
    }

    fn codes(&self, row: RowIndex) -> &[i64] {
        match &self.access.format {
            Format::Quantized(quantizer) => &self.codes[code_range(row, quantizer.len)],
            Format::Serde { .. } => &[],
        }
    }

    fn encode(&self, row: RowIndex, out: &mut Vec<u8>) {
        if let Format::Quantized(_) = self.access.format {
            write_codes(self.codes(row), out);
        } else if let Err(error) = self.access.format.encode(self.stored(row), out, &mut Some) {
            log::error!("`{}` no longer serializes: {error}", self.hooks.label());
        }
    }

    fn encode_update(&self, row: RowIndex, out: &mut Vec<u8>) {
        if self.differ.is_some() {
            let edits = self.edits.get(&row).map_or(&[][..], Vec::as_slice);
            write_edits(edits, out);
            if !edits.is_empty() {
                return;
            }
        }
        self.encode(row, out);
    }

    fn end_tick(&mut self) {
        self.edits.clear();
    }

    fn restore(&self, row: RowIndex, component: &mut dyn Any) {
        let live = self.access.live_mut(component);
        match self.differ {
            // Found anew, since the game may have written to its replica.
            Some(differ) => (differ.find)(live, self.stored(row))
                .into_iter()
                .for_each(|patch| patch.apply(live)),
            None => *live = self.cloned(row),
        }
    }

    fn get(&self, row: RowIndex) -> &dyn Any {
        self.stored(row)
    }

    fn boxed(&self, row: RowIndex) -> Boxed {
        Box::new(self.cloned(row))
    }

    fn announce(&self, row: RowIndex, first: bool, occasion: Occasion) -> Option<HookCall> {
        self.has_hooks().then(|| self.call_hooks(row, (!first).then(|| self.cloned(row)), occasion))
    }

    fn clear(&mut self, row: RowIndex) {
        if let Some(value) = self.values.get_mut(row) {
            *value = None;
        }
    }
}
