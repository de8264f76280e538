//! The place of a networked ancestor that has no `SyncTransform`.
//!
//! Its `Transform` is not synced, but that of a descendant counts from it. So the server sends it as
//! an [`Anchor`], which a client uses unless its game places the replica itself.

use bevy_app::App;
use bevy_ecs::{lifecycle::HookContext, prelude::*, world::DeferredWorld};
use bevy_transform::components::Transform;
use netsync_derive::NetSync;

use super::footing::Offset;
use crate::{
    schema::{component, description::NetSync as _, storage::Storage},
    world::lifecycle::is_remote_client,
};

/// The `Transform` of a networked entity without `SyncTransform`, above an entity that has it.
#[derive(Component, NetSync, Clone, Copy, PartialEq)]
#[component(immutable, on_insert = queue_placing)]
#[sync(name = "netsync::Anchor")]
pub(crate) struct Anchor(#[sync] pub(crate) Offset);

/// On a client: what the entity's last [`Anchor`] held.
#[derive(Component)]
struct LastAnchor(Transform);

pub(super) fn plugin(app: &mut App) {
    component::register::<Anchor, _>(app.world_mut(), Anchor::describe(), Storage::of::<Anchor>());
}

fn queue_placing(mut world: DeferredWorld, HookContext { entity, .. }: HookContext) {
    if is_remote_client(&world) {
        world.commands().queue(move |world: &mut World| place(world, entity));
    }
}

/// Moves the replica to its anchor, unless the client's game has put it somewhere else.
fn place(world: &mut World, entity: Entity) {
    let Ok(mut entity) = world.get_entity_mut(entity) else { return };
    let Some(&Anchor(offset)) = entity.get() else { return };
    let last = entity.get::<LastAnchor>().map_or(Transform::IDENTITY, |last| last.0);
    let anchored = Transform::from(offset);
    if entity.get::<Transform>().is_none_or(|present| *present == last) {
        entity.insert((anchored, LastAnchor(anchored)));
    } else {
        entity.insert(LastAnchor(anchored));
    }
}
