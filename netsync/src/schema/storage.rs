//! Where a synced type's values are in the world.

use std::{any::Any, time::Duration};

use bevy_ecs::{
    entity_disabling::Disabled,
    prelude::*,
    query::{Allow, QueryFilter},
    system::SystemState,
};

use super::{
    bounds::InPlace,
    description::{NetSync, Values},
};
use crate::base::{
    markers::{InScope, Networked},
    side::Side,
};

/// Appends the entities whose component was written since the last call.
pub(crate) type Scanner = Box<dyn FnMut(&World, &mut Vec<Entity>) + Send + Sync>;

/// Options that an entity sets for itself.
pub(crate) struct Overrides {
    pub(crate) interval: Duration,
    pub(crate) from_owner: bool,
}

/// In a component of that type, or in others that it stands in for.
#[derive(Clone)]
pub(crate) struct Storage {
    pub(crate) read: fn(&World, Entity, &mut dyn FnMut(&dyn Any)),
    /// Runs no game code, and so does nothing for an immutable component.
    pub(crate) write: fn(&mut World, Entity, &mut dyn FnMut(&mut dyn Any)),
    pub(crate) insert: fn(&mut EntityWorldMut, Values),
    pub(crate) scanner: fn(&mut World, Side) -> Scanner,
    pub(crate) overrides: Option<fn(&World, Entity) -> Option<Overrides>>,
    /// Whether what is written reads back the same.
    pub(crate) exact: bool,
}

impl Storage {
    pub(crate) fn of<C: Component<Mutability: InPlace<C>> + NetSync>() -> Self {
        Self::with_insert::<C>(|entity, mut values| _ = entity.insert(C::construct(&mut values)))
    }

    pub(crate) fn with_insert<C: Component<Mutability: InPlace<C>>>(
        insert: fn(&mut EntityWorldMut, Values),
    ) -> Self {
        Self {
            read: |world, entity, read| {
                world.get::<C>(entity).into_iter().for_each(|found| read(found))
            },
            write: |world, entity, write| {
                C::Mutability::get_mut(world, entity)
                    .into_iter()
                    .for_each(|found| write(found.into_inner()));
            },
            insert,
            scanner: scanner::<Changed<C>>,
            overrides: None,
            exact: true,
        }
    }
}

/// Looks at the entities that this side replicates.
pub(crate) fn scanner<F: QueryFilter + 'static>(world: &mut World, side: Side) -> Scanner {
    match side {
        Side::Server => scan::<(F, With<Networked>)>(world),
        Side::Client => scan::<(F, With<InScope>)>(world),
    }
}

pub(crate) fn scan<F: QueryFilter + 'static>(world: &mut World) -> Scanner {
    // Without `Allow`, a write to a disabled entity would be missed for good.
    let mut state = SystemState::<Query<Entity, (F, Allow<Disabled>)>>::new(world);
    Box::new(move |world, out| {
        if let Ok(changed) = state.get(world) {
            changed.iter().for_each(|entity| out.push(entity));
        }
    })
}
