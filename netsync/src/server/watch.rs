//! The server's reactions to structural changes that can't wait for the next tick.

use std::any::TypeId;

use bevy_app::App;
use bevy_ecs::{prelude::*, world::DeferredWorld};

use super::{Server, connections::peers::leaves_with_owner, motion::meta::Force};
use crate::{
    base::{
        bandwidth::Bandwidth,
        compat::{OnDiscard, OnInsert, OnRemove},
        dirty,
        dirty::Dirty,
        ids::ClientId,
        report,
        running::Running,
    },
    world::{
        components::{OwnedBy, Owner, refresh_locally_owned},
        lifecycle::LocalServer,
        sight::rooms::InRoom,
        transform::SyncTransform,
    },
};

pub(crate) fn plugin(app: &mut App) {
    app.add_observer(|on: OnInsert<InRoom>, mut world: DeferredWorld| {
        dirty::mark(&mut world, on.entity)
    })
    .add_observer(|on: OnRemove<InRoom>, mut world: DeferredWorld| {
        dirty::mark(&mut world, on.entity)
    })
    .add_observer(owner_inserted)
    .add_observer(owner_discarded)
    .add_observer(|on: OnRemove<OwnedBy>, world: DeferredWorld| owner_changed(world, on.entity))
    .add_observer(|on: OnInsert<ChildOf>, world: DeferredWorld| reparented(world, on.entity))
    .add_observer(|on: OnRemove<ChildOf>, world: DeferredWorld| reparented(world, on.entity))
    .add_observer(|on: OnInsert<Bandwidth>, commands: Commands| {
        bandwidth_changed(commands, on.entity)
    })
    .add_observer(|on: OnRemove<Bandwidth>, commands: Commands| {
        bandwidth_changed(commands, on.entity)
    });
}

/// What the hooks of lower layers report to while a server runs.
pub(super) fn dirty() -> Dirty {
    Dirty { marked: Vec::new(), on_despawn: despawned, on_remove: component_removed }
}

fn bandwidth_changed(mut commands: Commands, client: Entity) {
    commands.queue(move |world: &mut World| {
        let own = world.get::<Bandwidth>(client).copied();
        let Some(server) = Running::<Server>::get_mut(world) else { return };
        if let Some(peer) = server.peers.get(client)
            && let Some(link) = server.endpoint.link(peer.link)
        {
            link.set_budget(own.unwrap_or(server.settings.bandwidth));
        }
    });
}

/// The entity's `Transform` counts from another origin now, so it must not slide from the old one.
fn reparented(mut world: DeferredWorld, entity: Entity) {
    if world.get::<SyncTransform>(entity).is_none() {
        return;
    }
    Running::<Server>::with_deferred(&mut world, |server, _| {
        if server.groups.audience(entity).is_some() && !server.groups.is_despawned(entity) {
            server.published.force(entity, Force::Teleport);
        }
    });
}

/// Runs while the components are still there, so that their last values can be sent.
fn despawned(world: &mut DeferredWorld, entity: Entity) {
    Running::<Server>::with_deferred(world, |server, world| {
        let views = || server.peers.iter().map(|peer| (peer.client, &peer.frames.view));
        if server.groups.note_despawn(world, entity, views, &mut server.published) {
            server.published.force(entity, Force::Despawn);
            server.published.capture_entity(world, &server.clock, entity);
        }
    });
}

fn component_removed(world: &mut DeferredWorld, entity: Entity, component: TypeId) {
    Running::<Server>::with_deferred(world, |server, _| {
        if !server.groups.is_despawned(entity)
            && let Some(table) = server.schema.components.index_of(component)
        {
            match server.schema.components[table].resource {
                // `resource_scope` takes a resource out and puts it back, which is no change.
                Some(_) => server.groups.mark(entity),
                None => server.published.note_removal(entity, table),
            }
        }
    });
}

fn owner_inserted(inserted: OnInsert<OwnedBy>, mut world: DeferredWorld) {
    let entity = inserted.entity;
    // A client can leave at any moment, and what it was about to get leaves with it.
    let too_late =
        world.get::<OwnedBy>(entity).is_some_and(|owner| world.get_entity(owner.0).is_err());
    if too_late && leaves_with_owner(&world, entity) {
        world.commands().entity(entity).try_despawn();
    }
    owner_changed(world, entity);
}

fn owner_discarded(discarded: OnDiscard<OwnedBy>, mut world: DeferredWorld) {
    Running::<Server>::with_deferred(&mut world, |server, world| {
        let owner = world
            .get::<OwnedBy>(discarded.entity)
            .filter(|_| !server.groups.is_despawned(discarded.entity));
        owner.into_iter().for_each(|owner| {
            server.former_owners.note(
                owner.0,
                discarded.entity,
                server.clock.now,
                server.settings.grace_period,
            )
        });
    });
}

fn owner_changed(mut world: DeferredWorld, entity: Entity) {
    dirty::mark(&mut world, entity);
    world.commands().queue(move |world: &mut World| refresh_owner(world, entity));
}

fn refresh_owner(world: &mut World, entity: Entity) {
    let client = world.get::<OwnedBy>(entity).map(|owned_by| owned_by.0);
    let owner = client.and_then(|client| world.get::<ClientId>(client)).map(|&id| Owner(id));
    if let (Some(client), None) = (client, &owner) {
        let problem = match world.contains_resource::<LocalServer>() {
            true => "doesn't name a client's entity",
            false => "has no effect, as no server is running here",
        };
        report::error(world, (), format_args!("`OwnedBy({client})` on {entity} {problem}"));
        // A replica's `Owner` is the server's to change.
        if !world.contains_resource::<LocalServer>() {
            return;
        }
    }
    let Ok(mut found) = world.get_entity_mut(entity) else { return };
    match owner {
        Some(owner) if found.get::<Owner>() == Some(&owner) => {}
        Some(owner) => _ = found.insert(owner),
        None => _ = found.remove::<Owner>(),
    }
    refresh_locally_owned(world, entity);
}
