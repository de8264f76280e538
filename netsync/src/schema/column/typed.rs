//! The one implementation of [`Column`], which knows the field's type.

use std::{any::Any, ops::Range};

use bevy_platform::collections::HashMap;
use typed_index_collections::TiVec;

use super::{Column, ReceivedRow, Stored};
use crate::{
    base::{
        index::{FieldIndex, RowIndex},
        side::Side,
    },
    schema::{
        access::{Access, Boxed, typed},
        diff::{Differ, Patch},
        format::Format,
        hook::{HookCall, HookEdits, HookOrder, HookValues, Hooks, Occasion},
    },
    wire::{
        Reader,
        codes::{MAX_CODES, read_codes, write_codes},
        component::write_edits,
        value::{EntityMap, ValueError},
    },
};

/// Where a row's codes are among a column's, if each row has `len` of them.
#[inline]
fn code_range(row: RowIndex, len: usize) -> Range<usize> {
    let start = usize::from(row) * len;
    start..start + len
}

/// Overwrites `stored` with `new`, and returns whether they differed. It has no early exit, so that
/// the loop needs no branch.
#[inline]
fn replace_codes(stored: &mut [i64], new: &[i64]) -> bool {
    let mut changed = false;
    for (stored, &new) in stored.iter_mut().zip(new) {
        changed |= *stored != new;
        *stored = new;
    }
    changed
}

/// The column of a field of type `T` in the struct `C`.
pub(crate) struct TypedColumn<C, T: 'static> {
    access: Access<C, T>,
    hooks: Hooks<T>,
    /// A row that is not in use holds `None`.
    values: TiVec<RowIndex, Option<T>>,
    /// The codes of a quantized field's values, row after row.
    codes: Vec<i64>,
    /// Present if the field has `diff`.
    differ: Option<Differ<T>>,
    /// A `diff` field's encoded edits in this tick. A row's are empty if its whole value is to be
    /// sent instead.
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

    fn try_stored(&self, row: RowIndex) -> Option<&T> {
        self.values.get(row)?.as_ref()
    }

    fn stored(&self, row: RowIndex) -> &T {
        self.try_stored(row).expect("a row in use has a value in every column")
    }

    fn cloned(&self, row: RowIndex) -> T {
        (self.access.clone)(self.stored(row))
    }

    /// Stores a row's codes, and returns whether they are new.
    #[inline]
    fn store_codes(&mut self, row: RowIndex, codes: &[i64]) -> bool {
        let range = code_range(row, codes.len());
        if self.codes.len() < range.end {
            self.codes.resize(range.end, 0);
        }
        let is_first = self.try_stored(row).is_none();
        let changed = replace_codes(&mut self.codes[range], codes);
        is_first || changed
    }

    #[inline]
    fn store(&mut self, row: RowIndex, value: T, occasion: Option<Occasion>) -> Stored {
        if self.values.next_key() <= row {
            self.values.resize_with(usize::from(row) + 1, || None);
        }
        let old = self.values[row].replace(value);
        if let Some(occasion) = occasion
            && !self.hooks.is_empty()
        {
            return Stored::Changed(Some(self.call_hooks(row, old, occasion)));
        }
        Stored::Changed(None)
    }

    fn store_if_new(&mut self, row: RowIndex, value: T, occasion: Option<Occasion>) -> Stored {
        let is_new = match (self.try_stored(row), self.differ) {
            (None, _) => true,
            (Some(old), Some(differ)) => (differ.find)(old, &value).is_some(),
            (Some(old), None) => !self.access.format.same(old, &value),
        };
        if is_new { self.store(row, value, occasion) } else { Stored::Unchanged }
    }

    /// Prepares the call of the hooks for a change from `old` to the stored value.
    fn call_hooks(&self, row: RowIndex, old: Option<T>, occasion: Occasion) -> HookCall {
        let edits = self.hooks.differ().map(|differ| HookEdits {
            edits: differ.describe(old.as_ref(), self.stored(row)),
            is_first: old.is_none(),
        });
        let values = self.hooks.need_values().then(|| HookValues { old, new: self.cloned(row) });
        self.hooks.call(occasion, values, edits)
    }

    /// Applies a patch that fits the stored value.
    fn patch(
        &mut self,
        row: RowIndex,
        patch: Box<dyn Patch<T>>,
        occasion: Option<Occasion>,
    ) -> Stored {
        let occasion = match occasion {
            Some(occasion) if !self.hooks.is_empty() => occasion,
            _ => {
                self.apply(row, patch);
                return Stored::Changed(None);
            }
        };
        // What the hooks need of the old value must be taken before the patch overwrites it.
        let wants_edits = self.hooks.differ().is_some();
        let edits = wants_edits
            .then(|| HookEdits { edits: patch.describe(self.stored(row)), is_first: false });
        let old = self.hooks.need_values().then(|| self.cloned(row));
        self.apply(row, patch);
        let values = old.map(|old| HookValues { old: Some(old), new: self.cloned(row) });
        Stored::Changed(Some(self.hooks.call(occasion, values, edits)))
    }

    fn apply(&mut self, row: RowIndex, patch: Box<dyn Patch<T>>) {
        if let Some(value) = &mut self.values[row] {
            patch.apply(value);
        }
    }

    /// Captures a `diff` field that has a stored value, and keeps the edits for this tick's update.
    #[inline(never)]
    fn capture_edits(
        &mut self,
        row: RowIndex,
        differ: Differ<T>,
        live: &T,
        occasion: Occasion,
        scratch: &mut Vec<u8>,
    ) -> Result<Stored, ValueError> {
        let Some(patch) = (differ.find)(self.stored(row), live) else {
            return Ok(Stored::Unchanged);
        };
        scratch.clear();
        self.access.format.without_read_back().encode(live, scratch, &mut Some)?;
        let whole_len = scratch.len();
        // An owner can make a second change in one tick. This patch then lacks the first one.
        let is_second_change = self.edits.contains_key(&row);
        let mut edits = Vec::new();
        if patch.encode(&mut edits).is_err() {
            // Either a new element is at fault, or only the patch is past a limit.
            self.access.format.encode(live, scratch, &mut Some)?;
        }
        if is_second_change || edits.len() >= whole_len {
            edits.clear();
        }
        self.edits.insert(row, edits);
        Ok(self.patch(row, patch, Some(occasion)))
    }
}

impl<C: 'static, T: Send + Sync + 'static> Column for TypedColumn<C, T> {
    fn empty_copy(&self, side: Option<Side>, order: HookOrder) -> Box<dyn Column> {
        Box::new(Self::new(self.access.clone(), self.differ, self.hooks.copy(side, order)))
    }

    fn has_hooks(&self) -> bool {
        !self.hooks.is_empty()
    }

    fn hooks_mut(&mut self) -> &mut dyn Any {
        &mut self.hooks
    }

    fn capture_codes(&mut self, row: RowIndex, component: &dyn Any) -> Option<bool> {
        let Format::Quantized(quantizer) = &self.access.format else { return None };
        let live = self.access.live(component);
        let mut codes = [0; MAX_CODES];
        let codes = &mut codes[..quantizer.len];
        quantizer.write_codes(live, codes)?;
        let value = self.values.get_mut(row)?.as_mut()?;
        let changed = replace_codes(&mut self.codes[code_range(row, codes.len())], codes);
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
        let changed = match (&self.access.format, self.try_stored(row)) {
            (Format::Quantized(quantizer), _) => {
                let codes = quantizer.codes(live).ok_or(ValueError::NotFinite)?;
                let len = quantizer.len;
                self.store_codes(row, &codes[..len])
            }
            (_, Some(_)) if let Some(differ) = self.differ => {
                return self.capture_edits(row, differ, live, occasion, scratch);
            }
            (Format::Serde { same, .. }, Some(old)) if same(old, live) => false,
            (format, _) => {
                scratch.clear();
                // The value is encoded only to find out whether it can be sent.
                format.encode(live, scratch, &mut Some)?;
                true
            }
        };
        if !changed {
            return Ok(Stored::Unchanged);
        }
        Ok(self.store(row, (self.access.clone)(live), Some(occasion)))
    }

    fn decode(
        &mut self,
        row: RowIndex,
        reader: &mut Reader,
        map: EntityMap,
        occasion: Option<Occasion>,
    ) -> Result<Stored, ValueError> {
        match self.access.format {
            Format::Quantized(quantizer) => {
                let codes = read_codes(quantizer.len, reader)?;
                Ok(self.set_codes(row, &codes[..quantizer.len], occasion))
            }
            Format::Serde { codec, .. } => {
                let value = codec.decode(reader, map)?;
                Ok(self.store_if_new(row, value, occasion))
            }
        }
    }

    fn decode_edits(
        &mut self,
        row: RowIndex,
        edits: &[u8],
        map: EntityMap,
        occasion: Option<Occasion>,
    ) -> Result<Stored, ValueError> {
        if let Some(differ) = self.differ {
            let patch = (differ.decode)(&mut Reader::new(edits), map)?;
            if patch.fits(self.stored(row)) {
                return Ok(self.patch(row, patch, occasion));
            }
        }
        Err(ValueError::Other("its edits don't fit the value".into()))
    }

    fn set(&mut self, row: RowIndex, value: &dyn Any, occasion: Option<Occasion>) -> Stored {
        self.store_if_new(row, (self.access.clone)(typed(value)), occasion)
    }

    fn set_codes(&mut self, row: RowIndex, codes: &[i64], occasion: Option<Occasion>) -> Stored {
        let Format::Quantized(quantizer) = self.access.format else { return Stored::Unchanged };
        if !self.store_codes(row, codes) {
            return Stored::Unchanged;
        }
        self.store(row, quantizer.value(codes), occasion)
    }

    fn set_many(
        &mut self,
        rows: &mut [ReceivedRow],
        field: FieldIndex,
        numbers: &[i64],
        offset: usize,
    ) {
        let Format::Quantized(quantizer) = self.access.format else { return };
        for ReceivedRow { row, start, changed } in rows {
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
        } else if let Err(error) =
            self.access.format.without_read_back().encode(self.stored(row), out, &mut Some)
        {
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
        let Some(differ) = self.differ else {
            *live = self.cloned(row);
            return;
        };
        // The received patch can't be reused, since the game may have written to its replica.
        if let Some(patch) = (differ.find)(live, self.stored(row)) {
            patch.merge(live);
        }
    }

    fn get(&self, row: RowIndex) -> &dyn Any {
        self.stored(row)
    }

    fn boxed(&self, row: RowIndex) -> Boxed {
        Box::new(self.cloned(row))
    }

    fn announce(&self, row: RowIndex, first: bool, occasion: Occasion) -> Option<HookCall> {
        if self.hooks.is_empty() {
            return None;
        }
        let old = if first { None } else { Some(self.cloned(row)) };
        Some(self.call_hooks(row, old, occasion))
    }

    fn clear(&mut self, row: RowIndex) {
        if let Some(value) = self.values.get_mut(row) {
            *value = None;
        }
    }
}
