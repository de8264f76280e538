//! Synced resources. Bevy keeps each on an entity, which is replicated like any other.

use std::any::TypeId;

use bevy_ecs::{prelude::*, resource::IsResource};

use crate::{
    base::dirty,
    schema::{
        Registry,
        bounds::InPlace,
        bundle::Part,
        component,
        description::NetSync,
        storage::{Storage, scan},
    },
};

/// Marks a resource's entity for replication, even while it lacks the resource, since a client has
/// to hear that too. It takes the place of `Networked`, so that a game which despawns all its
/// networked entities spares this one.
#[derive(Component)]
#[component(on_add = dirty::audience_changed)]
pub(crate) struct SyncedResource;

/// Registers `R` as a synced resource, unless it is one already.
pub(crate) fn register<R: Component<Mutability: InPlace<R>> + NetSync>(world: &mut World) {
    if Registry::edit(world).components.index_of(TypeId::of::<R>()).is_some() {
        return;
    }
    // Each side has the entity from the start, so that the welcome can pair them.
    let id = world.register_component::<R>();
    let entity =
        world.resource_entities().get(id).unwrap_or_else(|| world.spawn(IsResource::new(id)).id());
    world.entity_mut(entity).insert(SyncedResource);
    let storage = Storage {
        scanner: |world, _| scan::<Changed<R>>(world),
        take: Some(|entity| entity.take::<R>().map(Part::new)),
        ..Storage::of::<R>()
    };
    component::register::<R, R>(world, R::describe(), storage);
}
