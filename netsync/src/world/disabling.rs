//! How the server tells clients of its disabled entities.

use bevy_app::App;
use bevy_ecs::{component::ComponentId, entity_disabling::DefaultQueryFilters, prelude::*};
use netsync_derive::NetSync;

use crate::{
    base::{filters::including_disabled, markers::Networked},
    schema::{Schema, component, description::NetSync as _, storage::Storage},
};

/// On a networked entity that the server has disabled.
#[derive(Component, NetSync)]
#[sync(name = "netsync::Disabled")]
pub(crate) struct DisabledOnServer;

pub(crate) fn plugin(app: &mut App) {
    let storage = Storage::of::<DisabledOnServer>();
    component::register::<DisabledOnServer, _>(
        app.world_mut(),
        DisabledOnServer::describe(),
        storage,
    );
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

    /// Queues the changes of the marker, and returns the entities that have been enabled.
    pub(crate) fn update(&mut self, world: &World, commands: &mut Commands) -> Vec<Entity> {
        for entity in self.newly_disabled.iter(world) {
            commands.entity(entity).try_insert(DisabledOnServer);
        }
        let enabled: Vec<_> = self.newly_enabled.iter(world).collect();
        for &entity in &enabled {
            commands.entity(entity).try_remove::<DisabledOnServer>();
        }
        enabled
    }
}
