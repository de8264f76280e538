//! Warns of a component that derives `NetSync` but was never registered.

use std::any::TypeId;

use bevy_ecs::{component::ComponentId, prelude::*, resource::IS_RESOURCE};

use super::Schema;
use crate::base::{markers::Networked, name::short_name};

/// A type that derives `NetSync`. The derive lists all but generic ones at link time.
pub struct Derived {
    type_id: fn() -> TypeId,
    name: fn() -> String,
}

impl Derived {
    /// The entry for `T`.
    pub const fn of<T: 'static>() -> Self {
        Self { type_id: TypeId::of::<T>, name: short_name::<T> }
    }
}

inventory::collect!(Derived);

/// Watches the world for the types that derive `NetSync` but are not in the schema.
pub(crate) struct Forgotten {
    /// The types that have not been warned of yet.
    unregistered: Vec<&'static Derived>,
    /// How many archetypes are checked already. Bevy only ever appends to them.
    archetypes_seen: usize,
}

impl Forgotten {
    pub(crate) fn new(schema: &Schema) -> Self {
        let is_unknown = |ty: &&Derived| schema.components.index_of((ty.type_id)()).is_none();
        let unregistered = inventory::iter::<Derived>().filter(is_unknown).collect();
        Self { unregistered, archetypes_seen: 0 }
    }

    /// Warns once of each type that has been on a networked entity, or in the world as a resource.
    pub(crate) fn check(&mut self, world: &World) {
        let networked = world.component_id::<Networked>();
        let seen = std::mem::replace(&mut self.archetypes_seen, world.archetypes().len());
        for archetype in world.archetypes().iter().skip(seen) {
            let method = if archetype.contains(IS_RESOURCE) {
                "sync_resource"
            } else if networked.is_some_and(|networked| archetype.contains(networked)) {
                "sync_component"
            } else {
                continue;
            };

            let is_here = |id: ComponentId| archetype.contains(id);
            let found =
                |ty: &mut &Derived| world.components().get_id((ty.type_id)()).is_some_and(is_here);
            for ty in self.unregistered.extract_if(.., found) {
                let name = (ty.name)();
                log::warn!("`{name}` is not synced; call `app.{method}::<{name}>()`");
            }
        }
    }
}
