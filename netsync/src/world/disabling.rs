//! Disabled entities: how the server tells of them, and how a client disables its own.

use bevy_app::App;
use bevy_ecs::{
    component::ComponentId,
    entity::EntityHashSet,
    entity_disabling::{DefaultQueryFilters, Disabled},
    prelude::*,
    world::DeferredWorld,
};
use netsync_derive::NetSync;

use super::{hierarchy, hierarchy::footing::StandInParent, level::LevelKey};
use crate::{
    base::{
        compat::OnRemove,
        filters::{all_entities, including_disabled},
        markers::{InScope, Networked},
        stripped,
    },
    schema::{Schema, component, description::NetSync as _, storage::Storage},
};

/// On a networked entity that the server has disabled.
#[derive(Component, NetSync)]
#[sync(name = "netsync::Disabled")]
pub(crate) struct DisabledOnServer;

/// On a client: the entity's `Disabled` is netsync's, and not the game's.
#[derive(Component)]
pub(crate) struct DisabledByNetsync;

pub(crate) fn plugin(app: &mut App) {
    let storage = Storage::of::<DisabledOnServer>();
    component::register::<DisabledOnServer, _>(
        app.world_mut(),
        DisabledOnServer::describe(),
        storage,
    );
    app.add_observer(|on: OnRemove<Disabled>, mut world: DeferredWorld| {
        stripped::note(&mut world, on.entity)
    });
}

/// On the server: keeps [`DisabledOnServer`] in step with the components that disable an entity.
pub(crate) struct DisablingWatch {
    newly_disabled: QueryState<Entity>,
    newly_enabled: QueryState<Entity>,
}

impl DisablingWatch {
    pub(crate) fn new(world: &mut World, schema: &Schema) -> Self {
        // A disabling component that is synced disables the replica by itself.
        let is_unsynced = |id: &ComponentId| schema.components.iter().all(|ty| ty.id != *id);
        let ids: Vec<_> =
            world.resource::<DefaultQueryFilters>().disabling_ids().filter(is_unsynced).collect();
        including_disabled(world, |world| {
            let mut disabled = QueryBuilder::<Entity>::new(world);
            disabled.with::<Networked>().without::<DisabledOnServer>().or(|any| {
                for &id in &ids {
                    any.with_id(id);
                }
            });
            let newly_disabled = disabled.build();

            let mut enabled = QueryBuilder::<Entity>::new(world);
            enabled.with::<DisabledOnServer>();
            for &id in &ids {
                enabled.without_id(id);
            }
            Self { newly_disabled, newly_enabled: enabled.build() }
        })
    }

    /// Queues the changes of the marker.
    pub(crate) fn update(&mut self, world: &World, commands: &mut Commands) {
        for entity in self.newly_disabled.iter(world) {
            commands.entity(entity).try_insert(DisabledOnServer);
        }
        for entity in self.newly_enabled.iter(world) {
            commands.entity(entity).try_remove::<DisabledOnServer>();
        }
    }
}

/// The entity, and the descendants that are this machine's own, such as its meshes.
fn with_local_descendants(world: &World, entity: Entity) -> Vec<Entity> {
    let is_local = |child: Entity| {
        world.get::<InScope>(child).is_none()
            && world.get::<LevelKey>(child).is_none()
            && world.get::<StandInParent>(child).is_none()
    };
    let mut family = vec![entity];
    let mut seen = EntityHashSet::default();
    let mut next = 0;
    while let Some(&parent) = family.get(next) {
        let children = hierarchy::children(world, parent).into_iter();
        family.extend(children.filter(|&child| is_local(child) && seen.insert(child)));
        next += 1;
    }
    family
}

/// On a client: disables an entity and its local descendants.
pub(crate) fn disable(world: &mut World, entity: Entity) {
    for entity in with_local_descendants(world, entity) {
        if let Ok(mut entity) = world.get_entity_mut(entity)
            && !entity.contains::<Disabled>()
        {
            entity.insert((Disabled, DisabledByNetsync));
        }
    }
}

/// On a client: undoes [`disable`], and leaves alone what the game has disabled.
pub(crate) fn enable(world: &mut World, entity: Entity) {
    for entity in with_local_descendants(world, entity) {
        enable_one(world, entity);
    }
}

/// On a client: enables all that netsync has disabled, for when the session ends.
pub(crate) fn enable_all(world: &mut World) {
    for entity in all_entities::<With<DisabledByNetsync>>(world) {
        enable_one(world, entity);
    }
}

fn enable_one(world: &mut World, entity: Entity) {
    let Ok(mut entity) = world.get_entity_mut(entity) else { return };
    if !entity.contains::<DisabledByNetsync>() {
        return;
    }
    // No system has seen what was written meanwhile, not even the propagation of transforms.
    let components = entity.archetype().components().to_vec();
    for id in components {
        if let Ok(mut component) = entity.get_mut_by_id(id) {
            component.set_changed();
        }
    }
    entity.remove::<(Disabled, DisabledByNetsync)>();
}
