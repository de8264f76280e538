//! Places an owner's entity for a player who first sees it just after it has left a parent.
//!
//! The owner's poses count from that parent until the owner has heard of the new one. Such a player may
//! have no replica of the former parent, and has never had a stand-in for it.

use bevy_app::App;
use bevy_ecs::prelude::*;
use netsync_derive::NetSync;

use super::{
    basis::{self, Basis, Mount},
    placing,
};
use crate::{
    base::filters::including_disabled,
    schema::{component, description::NetSync as _, storage::Storage},
    world::hierarchy::footing::Offset,
};

/// The parent from which an entity's pose still counts, and where in the world the entity left it.
#[derive(Component, NetSync, Clone, Copy)]
#[sync(name = "netsync::FormerParent")]
pub(crate) struct FormerParent {
    #[sync]
    basis: Basis,
    #[sync]
    place: Offset,
}

pub(super) fn plugin(app: &mut App) {
    let (description, storage) = (FormerParent::describe(), Storage::of::<FormerParent>());
    component::register::<FormerParent, _>(app.world_mut(), description, storage);
}

/// Where the basis is, if it is the entity's [`FormerParent`].
pub(super) fn mount(world: &World, entity: Entity, basis: Basis) -> Option<Mount> {
    let former = world.get::<FormerParent>(entity).filter(|former| former.basis == basis)?;
    Some(Mount { offset: former.place.into(), ..Mount::new(basis, None) })
}

/// On the server: keeps [`FormerParent`] on the entities whose pose counts from one.
pub(crate) struct FormerParentWatch(QueryState<Entity, With<FormerParent>>);

impl FormerParentWatch {
    pub(crate) fn new(world: &mut World) -> Self {
        Self(including_disabled(world, World::query_filtered))
    }

    /// Queues the changes.
    pub(crate) fn update(&mut self, world: &World, commands: &mut Commands) {
        let former_parent = |entity| {
            placing::held(world, entity).map(|held| held.basis).filter(|basis| basis.is_parent())
        };
        for entity in self.0.iter(world).filter(|&entity| former_parent(entity).is_none()) {
            commands.entity(entity).try_remove::<FormerParent>();
        }
        for &entity in &world.resource::<placing::Displaced>().0 {
            if let Some(basis) = former_parent(entity)
                && mount(world, entity, basis).is_none()
                && let Some(mount) = basis::mount(world, entity, basis)
            {
                let place = mount.left_place.into();
                commands.entity(entity).try_insert(FormerParent { basis, place });
            }
        }
    }
}
