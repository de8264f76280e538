//! Where a synced type's values are in the world.

use std::{any::Any, time::Duration};

use bevy_ecs::{prelude::*, query::QueryFilter, system::SystemState};

use super::{
    bounds::InPlace,
    bundle::{Part, Parts},
    description::{NetSync, Values},
};
use crate::base::{
    filters::including_disabled,
    markers::{InScope, Networked},
    side::Side,
};

/// Appends the entities whose component was written since the last call.
pub(crate) type Scanner = Box<dyn FnMut(&World, &mut Vec<Entity>) + Send + Sync>;

/// Builds a component from the values of its fields.
pub(crate) type Build = fn(Values, &mut Parts);

/// Options that an entity sets for itself.
pub(crate) struct Overrides {
    pub(crate) interval: Duration,
    pub(crate) from_owner: bool,
}

/// The functions that reach a synced type's values in the world. The values are in a component of
/// that type, or in the components that it stands in for.
#[derive(Clone)]
pub(crate) struct Storage {
    /// Calls the closure with the entity's value, if it has one.
    pub(crate) read: fn(&World, Entity, &mut dyn FnMut(&dyn Any)),
    /// Lets the closure change the entity's value. It must not run the game's observers or
    /// component hooks, so it does nothing for an immutable component.
    pub(crate) write: fn(&mut World, Entity, &mut dyn FnMut(&mut dyn Any)),
    /// Lets the closure change an immutable component, which runs the game's observers and hooks as
    /// inserting it again would.
    pub(crate) modify: fn(&mut EntityWorldMut, &mut dyn FnMut(&mut dyn Any)),
    pub(crate) build: Build,
    /// Removes a resource from its entity, and returns it.
    pub(crate) take: Option<fn(&mut EntityWorldMut) -> Option<Part>>,
    pub(crate) scanner: fn(&mut World, Side) -> Scanner,
    /// Reads an entity's own options, if the type can have any.
    pub(crate) overrides: Option<fn(&World, Entity) -> Option<Overrides>>,
    /// Whether what is written reads back the same.
    pub(crate) exact: bool,
}

impl Storage {
    /// The storage of a component that derives `NetSync` itself.
    pub(crate) fn of<C: Component<Mutability: InPlace<C>> + NetSync>() -> Self {
        Self::with_build::<C>(|mut values, parts| parts.push(Part::new(C::construct(&mut values))))
    }

    /// The storage of a component that is read and written directly, and is built by `build`.
    pub(crate) fn with_build<C: Component<Mutability: InPlace<C>>>(build: Build) -> Self {
        Self {
            read: |world, entity, read| {
                if let Some(component) = world.get::<C>(entity) {
                    read(component);
                }
            },
            write: |world, entity, write| {
                if let Some(component) = C::Mutability::get_mut(world, entity) {
                    write(component.into_inner());
                }
            },
            modify: |entity, modify| {
                entity.modify_component(|component: &mut C| modify(component));
            },
            build,
            take: None,
            scanner: scanner::<Changed<C>>,
            overrides: None,
            exact: true,
        }
    }
}

/// Makes a scanner of the entities that match `F`, among those that this side replicates.
pub(crate) fn scanner<F: QueryFilter + 'static>(world: &mut World, side: Side) -> Scanner {
    match side {
        Side::Server => scan::<(F, With<Networked>)>(world),
        Side::Client => scan::<(F, With<InScope>)>(world),
    }
}

/// Makes a scanner of all the entities that match `F`.
pub(crate) fn scan<F: QueryFilter + 'static>(world: &mut World) -> Scanner {
    // A write to a disabled entity would otherwise be missed for good.
    let mut state = including_disabled(world, SystemState::<Query<Entity, F>>::new);
    Box::new(move |world, out| {
        if let Ok(changed) = state.get(world) {
            // Bevy's `for_each` is faster than a `for` loop over a query.
            changed.iter().for_each(|entity| out.push(entity));
        }
    })
}
