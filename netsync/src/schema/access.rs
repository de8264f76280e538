//! One field's values outside any column: in a component, or on their own.

use std::{any::Any, sync::Arc};

use super::format::Format;
use crate::{
    base::limits::Bounds,
    wire::{
        Reader,
        value::{EntityMap, ValueError},
    },
};

/// A value of a field whose type the holder doesn't know.
pub(crate) type Boxed = Box<dyn Any + Send + Sync>;

const WRONG_TYPE: &str = "a field is given only its own component and its own values";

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

/// A [`Lens`] of any types.
pub(crate) trait Step: Send + Sync {
    fn get<'a>(&self, outer: &'a dyn Any) -> &'a dyn Any;
    fn get_mut<'a>(&self, outer: &'a mut dyn Any) -> &'a mut dyn Any;
}

impl<C: 'static, T: 'static> Step for Lens<C, T> {
    fn get<'a>(&self, outer: &'a dyn Any) -> &'a dyn Any {
        (self.get)(typed(outer))
    }

    fn get_mut<'a>(&self, outer: &'a mut dyn Any) -> &'a mut dyn Any {
        (self.get_mut)(typed_mut(outer))
    }
}

/// A `T` inside a `C`, with no bounds left on either.
pub(crate) struct Access<C, T> {
    /// From the component to the `C`, if that is nested in it.
    pub(crate) path: Vec<Arc<dyn Step>>,
    pub(crate) lens: Lens<C, T>,
    pub(crate) clone: fn(&T) -> T,
    pub(crate) format: Format<T>,
    pub(crate) mix: Option<fn(&T, &T, f32) -> T>,
}

impl<C, T> Clone for Access<C, T> {
    fn clone(&self) -> Self {
        Self { path: self.path.clone(), lens: Lens { ..self.lens }, ..*self }
    }
}

impl<C: 'static, T: 'static> Access<C, T> {
    #[inline]
    pub(crate) fn live<'a>(&self, component: &'a dyn Any) -> &'a T {
        (self.lens.get)(typed(self.path.iter().fold(component, |outer, step| step.get(outer))))
    }

    #[inline]
    pub(crate) fn live_mut<'a>(&self, component: &'a mut dyn Any) -> &'a mut T {
        let holder = self.path.iter().fold(component, |outer, step| step.get_mut(outer));
        (self.lens.get_mut)(typed_mut(holder))
    }
}

/// An [`Access`] of any types.
pub(crate) trait AnyAccess: Send + Sync {
    fn get<'a>(&self, component: &'a dyn Any) -> &'a dyn Any;
    fn set(&self, component: &mut dyn Any, value: &dyn Any);
    fn boxed(&self, value: &dyn Any) -> Boxed;
    fn same(&self, a: &dyn Any, b: &dyn Any) -> bool;
    fn encode(&self, value: &dyn Any, out: &mut Vec<u8>, map: EntityMap) -> Result<(), ValueError>;
    fn decode(&self, reader: &mut Reader, map: EntityMap) -> Result<Boxed, ValueError>;
    /// A copy that encodes and decodes within these.
    fn within(&self, bounds: Bounds) -> Box<dyn AnyAccess>;
    /// As [`Interpolate`](crate::Interpolate); `from` itself for a field without it.
    fn mix(&self, from: &dyn Any, to: &dyn Any, t: f32) -> Boxed;
}

impl<C: 'static, T: Send + Sync + 'static> AnyAccess for Access<C, T> {
    fn get<'a>(&self, component: &'a dyn Any) -> &'a dyn Any {
        self.live(component)
    }

    fn set(&self, component: &mut dyn Any, value: &dyn Any) {
        *self.live_mut(component) = (self.clone)(typed(value));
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

    fn decode(&self, reader: &mut Reader, map: EntityMap) -> Result<Boxed, ValueError> {
        Ok(Box::new(self.format.decode(reader, map)?))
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
