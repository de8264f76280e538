//! A column holds one field's values for many entities, with a row for each entity. On a server
//! they are the published copy, and on a client they are the values that it has received.
//!
//! A method that stores a value returns the call of the field's hooks only if it is given an
//! [`Occasion`].

mod typed;

use std::any::Any;

pub(super) use self::typed::TypedColumn;
use super::{
    access::Boxed,
    hook::{HookCall, HookOrder, Occasion},
};
use crate::{
    base::{
        index::{FieldIndex, RowIndex},
        side::Side,
    },
    wire::{
        Reader,
        mask::Mask,
        value::{EntityMap, ValueError},
    },
};

/// What storing a value did.
pub(crate) enum Stored {
    Unchanged,
    /// The value is new. This holds the call of the field's hooks, if it has any and an occasion
    /// was given.
    Changed(Option<HookCall>),
}

/// A row for which new numbers have arrived in a block.
pub(crate) struct ReceivedRow {
    pub(crate) row: RowIndex,
    /// The index at which the row's slot starts in the block's numbers.
    pub(crate) start: usize,
    /// The fields whose values have turned out to differ.
    pub(crate) changed: Mask,
}

/// A column with its types erased.
///
/// A `component` is always of the type that the field belongs to. Only the methods that store a
/// whole value accept a `row` that has no value yet.
pub(crate) trait Column: Send + Sync {
    /// Makes an empty column for the same field, with the hooks of one side, or of both for `None`.
    fn empty_copy(&self, side: Option<Side>, order: HookOrder) -> Box<dyn Column>;
    fn has_hooks(&self) -> bool;
    /// The column's [`Hooks`](super::hook::Hooks), for the caller to downcast.
    fn hooks_mut(&mut self) -> &mut dyn Any;
    /// A quicker `capture` for a quantized field without hooks. Returns whether the value changed,
    /// or `None` if the caller must use `capture` instead.
    fn capture_codes(&mut self, row: RowIndex, component: &dyn Any) -> Option<bool>;
    /// Stores the component's value if it differs from the stored one. A value that can't be sent
    /// is refused, so that encoding the stored one never fails.
    fn capture(
        &mut self,
        row: RowIndex,
        component: &dyn Any,
        occasion: Occasion,
        scratch: &mut Vec<u8>,
    ) -> Result<Stored, ValueError>;
    /// Reads a whole value, and stores it if it is new.
    fn decode(
        &mut self,
        row: RowIndex,
        reader: &mut Reader,
        map: EntityMap,
        occasion: Option<Occasion>,
    ) -> Result<Stored, ValueError>;
    /// Reads the edits of a `diff` field, and applies them to the stored value.
    fn decode_edits(
        &mut self,
        row: RowIndex,
        edits: &[u8],
        map: EntityMap,
        occasion: Option<Occasion>,
    ) -> Result<Stored, ValueError>;
    /// Stores a clone of `value` if it is new.
    fn set(&mut self, row: RowIndex, value: &dyn Any, occasion: Option<Occasion>) -> Stored;
    /// Stores the value that a quantized field's codes stand for, if they are new.
    fn set_codes(&mut self, row: RowIndex, codes: &[i64], occasion: Option<Occasion>) -> Stored;
    /// Does `set_codes` for many rows without calling hooks, and adds `field` to the mask of each
    /// row that changed. A row's codes are in `numbers`, `offset` after the row's start.
    fn set_many(
        &mut self,
        rows: &mut [ReceivedRow],
        field: FieldIndex,
        numbers: &[i64],
        offset: usize,
    );
    /// The codes of the stored value. They are empty unless the field is quantized.
    fn codes(&self, row: RowIndex) -> &[i64];
    /// Writes the whole stored value.
    fn encode(&self, row: RowIndex, out: &mut Vec<u8>);
    /// Writes the value for a client that has the previous tick's. A `diff` field writes the length
    /// of its edits and then the edits, or a zero and then its whole value.
    fn encode_update(&self, row: RowIndex, out: &mut Vec<u8>);
    /// Forgets this tick's edits.
    fn end_tick(&mut self);
    /// Copies the stored value into the component.
    fn restore(&self, row: RowIndex, component: &mut dyn Any);
    fn get(&self, row: RowIndex) -> &dyn Any;
    /// Clones the stored value.
    fn boxed(&self, row: RowIndex) -> Boxed;
    /// Returns a call of the hooks with the stored value. It is given as the field's first value if
    /// `first` is set, and otherwise as both the old and the new value.
    fn announce(&self, row: RowIndex, first: bool, occasion: Occasion) -> Option<HookCall>;
    fn clear(&mut self, row: RowIndex);
}

impl Clone for Box<dyn Column> {
    /// Copies the hooks but not the values. Only the empty columns of a schema are cloned.
    fn clone(&self) -> Self {
        self.empty_copy(None, HookOrder::default())
    }
}
