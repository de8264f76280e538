//! Records structural changes as they happen. A slow tick would miss them in `RemovedComponents`.

use std::any::TypeId;

use bevy_app::App;
use bevy_ecs::{lifecycle::HookContext, prelude::*, world::DeferredWorld};

use super::{Server, peers::leaves_with_owner, tracks::Force};
use crate::{
    Bandwidth, ClientId, InRoom, LocalServer, OwnedBy, Owner, SyncTransform,
    compat::{OnDiscard, OnInsert, OnRemove},
    components::refresh_locally_owned,
    hierarchy, report,
    slot::Slot,
};

pub(crate) fn plugin(app: &mut App) {
    app.add_observer(|on: OnInsert<InRoom>, mut world: DeferredWorld| mark(&mut world, on.entity))
        .add_observer(|on: OnRemove<InRoom>, mut world: DeferredWorld| mark(&mut world, on.entity))
        .add_observer(owner_inserted)
        .add_observer(owner_discarded)
        .add_observer(|on: OnRemove<OwnedBy>, world: DeferredWorld| {
            owner_changed(world, on.entity)
        });
}

pub(crate) fn mark(world: &mut DeferredWorld, entity: Entity) {
    Slot::<Server>::with_deferred(world, |server, _| server.groups.mark(entity));
}

pub(crate) fn audience_changed(mut world: DeferredWorld, context: HookContext) {
    mark(&mut world, context.entity);
}

pub(crate) fn networked(mut world: DeferredWorld, HookContext { entity, .. }: HookContext) {
    mark(&mut world, entity);
    if hierarchy::parent(&world, entity).is_some() {
        world.commands().queue(move |world: &mut World| hierarchy::follow_parent(world, entity));
    }
}

pub(crate) fn bandwidth_changed(mut world: DeferredWorld, HookContext { entity, .. }: HookContext) {
    world.commands().queue(move |world: &mut World| {
        let own = world.get::<Bandwidth>(entity).copied();
        let Some(server) = Slot::<Server>::get_mut(world) else { return };
        if let Some(link) =
            server.peers.get(entity).and_then(|peer| server.endpoint.link(peer.link))
        {
            link.set_budget(own.unwrap_or(server.settings.bandwidth));
        }
    });
}

/// Its `Transform` counts from another origin now, so nothing may slide from the old one.
pub(crate) fn reparented(world: &mut DeferredWorld, entity: Entity) {
    Slot::<Server>::with_deferred(world, |server, world| {
        let moves = world.get::<SyncTransform>(entity).is_some();
        if moves && server.groups.audience(entity).is_some() && !server.groups.is_despawned(entity)
        {
            server.published.force(entity, Force::Teleport);
        }
    });
}

/// Runs while the components are still there, so that their last values can be sent.
pub(crate) fn despawned(mut world: DeferredWorld, context: HookContext) {
    Slot::<Server>::with_deferred(&mut world, |server, world| {
        let views = || server.peers.iter().map(|peer| (peer.client, &peer.stream.view));
        if server.groups.note_despawn(world, context.entity, views, &mut server.published) {
            server.published.force(context.entity, Force::Despawn);
            server.published.capture_entity(world, context.entity);
        }
    });
}

pub(crate) fn removed<C: Component>(removed: OnRemove<C>, server: Option<ResMut<Slot<Server>>>) {
    if let Some(server) = server.and_then(|slot| slot.into_inner().inner())
        && !server.groups.is_despawned(removed.entity)
        && let Some(table) = server.schema.components.index_of(TypeId::of::<C>())
    {
        match server.schema.components[table].resource {
            // `resource_scope` takes a resource out and puts it back, which is no change.
            Some(_) => server.groups.mark(removed.entity),
            None => server.published.note_removal(removed.entity, table),
        }
    }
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
    Slot::<Server>::with_deferred(&mut world, |server, world| {
        let owner = world
            .get::<OwnedBy>(discarded.entity)
            .filter(|_| !server.groups.is_despawned(discarded.entity));
        owner.into_iter().for_each(|owner| {
            server.former_owners.note(
                owner.0,
                discarded.entity,
                server.published.tracks.now,
                server.settings.grace_period,
            )
        });
    });
}

fn owner_changed(mut world: DeferredWorld, entity: Entity) {
    mark(&mut world, entity);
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
