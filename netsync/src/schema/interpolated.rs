//! The values of a component's interpolated fields, which go together as one sample.

use std::any::Any;

use bevy_ecs::prelude::*;

use super::{
    access::{AnyAccess, Boxed},
    component::ComponentType,
};

impl ComponentType {
    /// How to reach each interpolated field, in order.
    pub(crate) fn interpolated(&self) -> impl Iterator<Item = &dyn AnyAccess> {
        self.roles.interpolated.iter().map(|field| &*self.fields[field].access)
    }

    /// Copies the interpolated fields out of a component.
    pub(crate) fn copy_interpolated(&self, component: &dyn Any) -> Vec<Boxed> {
        self.interpolated().map(|access| access.boxed(access.get(component))).collect()
    }

    pub(crate) fn copy_sample(&self, values: &[Boxed]) -> Vec<Boxed> {
        self.interpolated().zip(values).map(|(access, value)| access.boxed(&**value)).collect()
    }

    pub(crate) fn read_interpolated(&self, world: &World, entity: Entity) -> Option<Vec<Boxed>> {
        self.read(world, entity, |live| self.copy_interpolated(live))
    }

    pub(crate) fn write_interpolated(&self, world: &mut World, entity: Entity, values: &[Boxed]) {
        self.write(world, entity, |live| {
            for (access, value) in self.interpolated().zip(values) {
                access.set(live, &**value);
            }
        });
    }

    /// The values at `t` on the way from one sample, which is 0, to another, which is 1.
    pub(crate) fn mix<C: FromIterator<Boxed>>(&self, from: &[Boxed], to: &[Boxed], t: f32) -> C {
        let ends = from.iter().zip(to);
        self.interpolated()
            .zip(ends)
            .map(|(access, (from, to))| access.mix(&**from, &**to, t))
            .collect()
    }

    /// Moves `values` as far as it is from `from` to `to`.
    pub(crate) fn shift(&self, values: &[Boxed], from: &[Boxed], to: &[Boxed]) -> Vec<Boxed> {
        // Values can only be mixed. The result mirrors `from` at the middle of the other two.
        let middle: Vec<_> = self.mix(values, to, 0.5);
        self.mix(from, &middle, 2.0)
    }
}
