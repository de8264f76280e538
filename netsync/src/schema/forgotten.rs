//! Warns of the two omissions that keep a component from being synced: its type was never
//! registered, or its entity lacks `Networked`.

use std::any::TypeId;

use bevy_ecs::{
    archetype::{ArchetypeEntity, ArchetypeId},
    component::ComponentId,
    prelude::*,
    resource::IS_RESOURCE,
};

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

/// A registered type that is expected only on networked entities.
struct Expected {
    id: ComponentId,
    name: String,
}

/// An archetype that has an [`Expected`] type but no `Networked`.
struct Suspect {
    archetype: ArchetypeId,
    /// How many entities it had at the last check.
    len: u32,
}

/// Watches a server's world for both omissions.
pub(crate) struct Forgotten {
    /// The types that have not been warned of yet.
    unregistered: Vec<&'static Derived>,
    /// The types that have not been warned of for a missing `Networked` yet.
    expected: Vec<Expected>,
    suspects: Vec<Suspect>,
    /// How many archetypes are checked already. Bevy only ever appends to them.
    archetypes_seen: usize,
}

impl Forgotten {
    pub(crate) fn new(schema: &Schema) -> Self {
        let is_unknown = |ty: &&Derived| {
            let id = (ty.type_id)();
            schema.components.index_of(id).is_none() && schema.inputs.index_of(id).is_none()
        };
        let unregistered = inventory::iter::<Derived>().filter(is_unknown).collect();
        let expected = schema.components.iter().filter(|ty| ty.expects_networked);
        let expected = expected
            .map(|ty| Expected {
                id: ty.id,
                name: ty.identity.name.trim_start_matches("netsync::").into(),
            })
            .collect();
        Self { unregistered, expected, suspects: Vec::new(), archetypes_seen: 0 }
    }

    /// Warns once of each type. `was_replicated` tells whether an entity was at the last tick.
    pub(crate) fn check(&mut self, world: &World, was_replicated: impl Fn(Entity) -> bool) {
        self.check_new_archetypes(world);
        self.check_suspects(world, was_replicated);
    }

    /// Warns of the registered types on the entities that have come into a suspect archetype,
    /// unless the game has just removed their `Networked`, which it must have meant.
    fn check_suspects(&mut self, world: &World, was_replicated: impl Fn(Entity) -> bool) {
        for suspect in &mut self.suspects {
            let archetype = &world.archetypes()[suspect.archetype];
            let has_grown = archetype.len() > suspect.len;
            suspect.len = archetype.len();
            let Some(entity) = archetype.entities().last().map(ArchetypeEntity::id) else {
                continue;
            };
            if !has_grown || was_replicated(entity) {
                continue;
            }
            for Expected { name, .. } in
                self.expected.extract_if(.., |ty| archetype.contains(ty.id))
            {
                log::warn!(
                    "`{name}` on {entity} stays on the server; to sync it, give that entity `Networked`"
                );
            }
        }
    }

    /// Warns of the unregistered types that have been on a networked entity, or in the world as a
    /// resource.
    fn check_new_archetypes(&mut self, world: &World) {
        let networked = world.component_id::<Networked>();
        let seen = std::mem::replace(&mut self.archetypes_seen, world.archetypes().len());
        for archetype in world.archetypes().iter().skip(seen) {
            let method = if archetype.contains(IS_RESOURCE) {
                "sync_resource"
            } else if networked.is_some_and(|networked| archetype.contains(networked)) {
                "sync_component"
            } else {
                if self.expected.iter().any(|ty| archetype.contains(ty.id)) {
                    self.suspects.push(Suspect { archetype: archetype.id(), len: 0 });
                }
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
