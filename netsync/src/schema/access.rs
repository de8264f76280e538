//! Access to one field's values outside a column: inside a component, or on their own.

use std::{any::Any, sync::Arc};

use super::format::Format;
use crate::{
    base::limits::Bounds,
    wire::{
        Reader,
        codes::MAX_CODES,
        value::{EntityMap, ValueError},
    },
};

/// A value of a field whose type the holder doesn't know.
pub(crate) type Boxed = Box<dyn Any + Send + Sync>;

const WRONG_TYPE: &str = "a field is given only its own component and its own values";

/// Downcasts a value whose type the caller knows.
pub(crate) fn typed<T: 'static>(value: &dyn Any) -> &T {
    value.downcast_ref().expect(WRONG_TYPE)
}

pub(crate) fn typed_mut<T: 'static>(value: &mut dyn Any) -> &mut T {
    value.downcast_mut().expect(WRONG_TYPE)
}

/// Where a `T` is inside a `C`.
pub(crate) struct Lens<C, T> {
    pub(crate) get: fn(&C) -> &T,
    pub(crate) get_mut: fn(&mut C) -> &mut T,
}

/// A [`Lens`] with its types erased.
pub(crate) trait AnyLens: Send + Sync {
    fn get<'a>(&self, outer: &'a dyn Any) -> &'a dyn Any;
    fn get_mut<'a>(&self, outer: &'a mut dyn Any) -> &'a mut dyn Any;
}

impl<C: 'static, T: 'static> AnyLens for Lens<C, T> {
    fn get<'a>(&self, outer: &'a dyn Any) -> &'a dyn Any {
        (self.get)(typed(outer))
    }

    fn get_mut<'a>(&self, outer: &'a mut dyn Any) -> &'a mut dyn Any {
        (self.get_mut)(typed_mut(outer))
    }
}

/// How to reach, copy and encode a field of type `T` in the struct `C`. It holds function pointers,
/// so that its users need no trait bounds on either type.
pub(crate) struct Access<C, T> {
    /// The lenses that lead from the component to the `C`. It is empty unless `C` is nested.
    pub(crate) path: Vec<Arc<dyn AnyLens>>,
    pub(crate) lens: Lens<C, T>,
    pub(crate) clone: fn(&T) -> T,
    pub(crate) format: Format<T>,
    /// The format that rounds nothing.
    pub(crate) exact: Format<T>,
    /// Interpolates between two values, if the field has `interpolate`.
    pub(crate) mix: Option<fn(&T, &T, f32) -> T>,
}

impl<C, T> Clone for Access<C, T> {
    fn clone(&self) -> Self {
        Self { path: self.path.clone(), lens: Lens { ..self.lens }, ..*self }
    }
}

impl<C: 'static, T: 'static> Access<C, T> {
    /// The field's value in a component, as opposed to a stored copy of it.
    #[inline]
    pub(crate) fn live<'a>(&self, component: &'a dyn Any) -> &'a T {
        let holder = self.path.iter().fold(component, |outer, lens| lens.get(outer));
        (self.lens.get)(typed(holder))
    }

    #[inline]
    pub(crate) fn live_mut<'a>(&self, component: &'a mut dyn Any) -> &'a mut T {
        let holder = self.path.iter().fold(component, |outer, lens| lens.get_mut(outer));
        (self.lens.get_mut)(typed_mut(holder))
    }
}

/// An [`Access`] with its types erased.
pub(crate) trait AnyAccess: Send + Sync {
    fn get<'a>(&self, component: &'a dyn Any) -> &'a dyn Any;
    fn set(&self, component: &mut dyn Any, value: &dyn Any);
    /// Overwrites one value of the field with a clone of another.
    fn copy(&self, from: &dyn Any, to: &mut dyn Any);
    /// Clones a value of the field.
    fn boxed(&self, value: &dyn Any) -> Boxed;
    /// Whether the two values would arrive as the same value.
    fn same(&self, a: &dyn Any, b: &dyn Any) -> bool;
    fn encode(&self, value: &dyn Any, out: &mut Vec<u8>, map: EntityMap) -> Result<(), ValueError>;
    /// A quicker `encode` for a value that has been encoded before, or was decoded.
    fn encode_again(
        &self,
        value: &dyn Any,
        out: &mut Vec<u8>,
        map: EntityMap,
    ) -> Result<(), ValueError>;
    fn decode(&self, reader: &mut Reader, map: EntityMap) -> Result<Boxed, ValueError>;
    /// Like `encode_again`, without rounding.
    fn encode_exactly(&self, value: &dyn Any, out: &mut Vec<u8>) -> Result<(), ValueError>;

    fn decode_exactly(&self, reader: &mut Reader, map: EntityMap) -> Result<Boxed, ValueError>;

    fn is_same_exactly(&self, a: &dyn Any, b: &dyn Any) -> bool;

    /// Whether the two values are equal, or at most half of the field's precision apart.
    fn is_near(&self, a: &dyn Any, b: &dyn Any) -> bool;

    /// The codes of a quantized field's value and then zeros, unless it is not finite.
    fn codes(&self, value: &dyn Any) -> Option<[i64; MAX_CODES]>;

    /// The value that a quantized field's codes stand for, unless it is not finite.
    fn value_of_codes(&self, codes: &[i64]) -> Option<Boxed>;

    /// The value as it would arrive.
    fn rounded(&self, value: &dyn Any) -> Boxed {
        let rounded = self.codes(value).and_then(|codes| self.value_of_codes(&codes));
        rounded.unwrap_or_else(|| self.boxed(value))
    }

    /// Returns a copy that encodes and decodes within `bounds`.
    fn within(&self, bounds: Bounds) -> Box<dyn AnyAccess>;
    /// Interpolates like [`Interpolate`](crate::Interpolate). For a field without `interpolate` it
    /// returns a clone of `from`.
    fn mix(&self, from: &dyn Any, to: &dyn Any, t: f32) -> Boxed;
}

impl<C: 'static, T: Send + Sync + 'static> AnyAccess for Access<C, T> {
    fn get<'a>(&self, component: &'a dyn Any) -> &'a dyn Any {
        self.live(component)
    }

    fn set(&self, component: &mut dyn Any, value: &dyn Any) {
        *self.live_mut(component) = (self.clone)(typed(value));
    }

    fn copy(&self, from: &dyn Any, to: &mut dyn Any) {
        *typed_mut(to) = (self.clone)(typed(from));
    }

    fn boxed(&self, value: &dyn Any) -> Boxed {
        Box::new((self.clone)(typed(value)))
    }

    fn same(&self, a: &dyn Any, b: &dyn Any) -> bool {
        self.format.same(typed(a), typed(b))
    }

    fn encode(&self, value: &dyn Any, out: &mut Vec<u8>, map: EntityMap) -> Result<(), ValueError> {
        self.format.encode(typed(value), out, map)
    }

    fn encode_again(
        &self,
        value: &dyn Any,
        out: &mut Vec<u8>,
        map: EntityMap,
    ) -> Result<(), ValueError> {
        self.format.without_read_back().encode(typed(value), out, map)
    }

    fn decode(&self, reader: &mut Reader, map: EntityMap) -> Result<Boxed, ValueError> {
        Ok(Box::new(self.format.decode(reader, map)?))
    }

    fn encode_exactly(&self, value: &dyn Any, out: &mut Vec<u8>) -> Result<(), ValueError> {
        self.exact.without_read_back().encode(typed(value), out, &mut Some)
    }

    fn decode_exactly(&self, reader: &mut Reader, map: EntityMap) -> Result<Boxed, ValueError> {
        Ok(Box::new(self.exact.decode(reader, map)?))
    }

    fn is_same_exactly(&self, a: &dyn Any, b: &dyn Any) -> bool {
        self.exact.same(typed(a), typed(b))
    }

    fn is_near(&self, a: &dyn Any, b: &dyn Any) -> bool {
        let (a, b) = (typed(a), typed(b));
        matches!(self.format, Format::Quantized(quantizer) if quantizer.is_near(a, b))
            || self.exact.same(a, b)
    }

    fn codes(&self, value: &dyn Any) -> Option<[i64; MAX_CODES]> {
        let Format::Quantized(quantizer) = self.format else { return None };
        quantizer.codes(typed(value))
    }

    fn value_of_codes(&self, codes: &[i64]) -> Option<Boxed> {
        let Format::Quantized(quantizer) = self.format else { return None };
        let value = quantizer.value(codes);
        quantizer.codes(&value)?;
        Some(Box::new(value))
    }

    fn within(&self, bounds: Bounds) -> Box<dyn AnyAccess> {
        let mut access = self.clone();
        if let Format::Serde { codec, .. } = &mut access.format {
            *codec = codec.within(bounds);
        }
        Box::new(access)
    }

    fn mix(&self, from: &dyn Any, to: &dyn Any, t: f32) -> Boxed {
        match self.mix {
            Some(mix) => Box::new(mix(typed(from), typed(to), t)),
            None => self.boxed(from),
        }
    }
}
