//! Disables and enables a client's entities, together with the children that its game gave them.

use bevy_app::App;
use bevy_ecs::{
    change_detection::Tick, entity::EntityHashSet, entity_disabling::Disabled, prelude::*,
    world::DeferredWorld,
};

use super::Presence;
use crate::{
    base::{
        compat::{OnInsert, OnRemove},
        filters::all_entities,
        markers::InScope,
        running::Running,
        stripped,
    },
    client::Client,
    world::{
        disabling::DisabledOnServer,
        hierarchy,
        hierarchy::footing::StandInParent,
        level::{LevelKey, LoadedDisabled, Unshown},
    },
};

/// The entity's `Disabled` is netsync's, and not the game's.
#[derive(Component, Clone, Copy)]
pub(crate) struct DisabledByNetsync {
    /// None of the game's systems has seen a component that was added after this tick.
    last_seen: Tick,
}

/// Bevy's change tick as the client began to receive in this frame.
#[derive(Resource, Default)]
struct FrameStart(Tick);

pub(crate) fn plugin(app: &mut App) {
    app.init_resource::<FrameStart>();
    app.add_observer(|on: OnRemove<Disabled>, mut world: DeferredWorld| {
        stripped::note(&mut world, on.entity)
    });
    app.add_observer(|on: OnInsert<ChildOf>, world: DeferredWorld| reparented(world, on.entity));
    app.add_observer(|on: OnRemove<ChildOf>, world: DeferredWorld| reparented(world, on.entity));
}

pub(crate) fn begin_frame(world: &mut World) {
    world.resource_mut::<FrameStart>().0 = world.increment_change_tick();
}

/// A scene's meshes are spawned some frames after its root, which may be disabled by then.
fn reparented(mut world: DeferredWorld, child: Entity) {
    if world.get::<DisabledByNetsync>(child).is_some() || has_disabled_parent(&world, child) {
        world.commands().queue(move |world: &mut World| follow_parent(world, child));
    }
}

fn follow_parent(world: &mut World, child: Entity) {
    if Running::<Client>::get(world).is_none() || !is_local(world, child) {
        return;
    }
    if has_disabled_parent(world, child) {
        disable(world, child);
    } else {
        enable(world, child);
    }
}

fn has_disabled_parent(world: &World, child: Entity) -> bool {
    hierarchy::parent(world, child)
        .is_some_and(|parent| world.get::<DisabledByNetsync>(parent).is_some())
}

/// Whether the entity is this machine's own, such as a mesh.
fn is_local(world: &World, entity: Entity) -> bool {
    let is_replica = Running::<Client>::get(world)
        .is_some_and(|client| client.replicas.ids.presence(entity) != Presence::Absent);
    !is_replica
        && world.get::<InScope>(entity).is_none()
        && world.get::<LevelKey>(entity).is_none()
        && world.get::<StandInParent>(entity).is_none()
}

fn with_local_descendants(world: &World, entity: Entity) -> Vec<Entity> {
    let mut family = vec![entity];
    let mut seen = EntityHashSet::default();
    let mut next = 0;
    while let Some(&parent) = family.get(next) {
        let children = hierarchy::children(world, parent).into_iter();
        family.extend(children.filter(|&child| is_local(world, child) && seen.insert(child)));
        next += 1;
    }
    family
}

/// Disables an entity and its local descendants.
pub(crate) fn disable(world: &mut World, entity: Entity) {
    let marker = DisabledByNetsync { last_seen: world.resource::<FrameStart>().0 };
    for entity in with_local_descendants(world, entity) {
        if let Ok(mut entity) = world.get_entity_mut(entity)
            && !entity.contains::<Disabled>()
        {
            entity.insert((Disabled, marker));
        }
    }
}

/// Disables a replica if the server's entity is disabled.
pub(crate) fn follow_server(world: &mut World, replica: Entity) {
    if world.get::<DisabledOnServer>(replica).is_some() {
        disable(world, replica);
    }
}

/// Enables an entity that the server has shown or enabled, and its local descendants. It leaves
/// alone what the game has disabled, except by loading a level object that way.
pub(crate) fn enable(world: &mut World, entity: Entity) {
    let last_seen = world.change_tick();
    let Ok(mut found) = world.get_entity_mut(entity) else { return };
    if found.contains::<LoadedDisabled>() {
        found.insert_if_new(DisabledByNetsync { last_seen });
    }
    found.remove::<(Unshown, LoadedDisabled)>();
    for entity in with_local_descendants(world, entity) {
        enable_one(world, entity);
    }
}

/// Enables all that netsync has disabled, for when the session ends.
pub(crate) fn enable_all(world: &mut World) {
    for entity in all_entities::<With<DisabledByNetsync>>(world) {
        enable_one(world, entity);
    }
}

fn enable_one(world: &mut World, entity: Entity) {
    let now = world.change_tick();
    let Ok(mut entity) = world.get_entity_mut(entity) else { return };
    let Some(&DisabledByNetsync { last_seen }) = entity.get() else { return };
    // No system has seen what was written meanwhile, not even the propagation of transforms.
    let components = entity.archetype().components().to_vec();
    for id in components {
        let Ok(mut component) = entity.get_mut_by_id(id) else { continue };
        if component.added().is_newer_than(last_seen, now) {
            component.set_added();
        }
        component.set_changed();
    }
    entity.remove::<(Disabled, DisabledByNetsync)>();
}
