//! The components that mark an entity as replicated, on the server and for a player.

use bevy_ecs::{lifecycle::HookContext, prelude::*, world::DeferredWorld};
use bevy_reflect::{Reflect, std_traits::ReflectDefault};

use super::{dirty, stripped};

/// Makes the server replicate this entity: its synced components, and its despawn.
///
/// It can be added or removed at any time. When the server stops, it despawns these entities,
/// except level objects that are in no room.
#[derive(Component, Clone, Copy, Debug, Default, Reflect)]
#[reflect(Component, Debug, Default)]
#[component(
    on_add = networked_added,
    on_remove = dirty::audience_changed,
    on_despawn = dirty::despawned
)]
#[type_path = "netsync::components"]
pub struct Networked;

/// What the hierarchy does when an entity becomes networked. It runs from the component's hook, and
/// so before the game's observers, whose commands can then overrule its own.
#[derive(Resource)]
pub(crate) struct OnNetworked(pub(crate) fn(&mut DeferredWorld, Entity));

fn networked_added(mut world: DeferredWorld, context: HookContext) {
    dirty::mark(&mut world, context.entity);
    if let Some(&OnNetworked(react)) = world.get_resource() {
        react(&mut world, context.entity);
    }
}

/// Marks an entity that this machine's player sees. On a client every replica has it, and on a host
/// every entity that the host's own player may see.
///
/// It is added after the entity's synced components and before their hooks run, so an observer of
/// `Add` for it is the place to attach meshes and labels.
#[derive(Component, Debug, Reflect)]
#[reflect(Component, Debug)]
#[component(clone_behavior = Ignore, on_remove = stripped::marker_removed)]
#[non_exhaustive]
#[type_path = "netsync::components"]
pub struct InScope;

/// On a client: marks an entity that the player predicts without owning it, and so without its private
/// fields.
#[derive(Component)]
#[component(clone_behavior = Ignore)]
pub(crate) struct PredictedAsViewer;
