//! The server's reactions to structural changes that can't wait for the next tick.

use std::any::TypeId;

use bevy_app::App;
use bevy_ecs::{entity_disabling::Disabled, prelude::*, world::DeferredWorld};

use super::{
    Server,
    connections::belongings::despawn_owned,
    groups::LastValues,
    motion::{bases::note_reparenting, meta::Force},
};
use crate::{
    base::{
        bandwidth::Bandwidth,
        compat::{OnAdd, OnDiscard, OnInsert, OnRemove},
        dirty,
        dirty::Dirty,
        markers::Networked,
        report,
        running::Running,
    },
    world::{
        components::{OwnedBy, Owner, id_of_client, refresh_locally_owned},
        hierarchy,
        lifecycle::LocalServer,
        sight::rooms::InRoom,
        transform::{self, space::parent_of},
    },
};

/// Adds the server's observers.
pub(crate) fn plugin(app: &mut App) {
    app.add_observer(|on: OnInsert<InRoom>, world: DeferredWorld| room_changed(world, on.entity));
    app.add_observer(|on: OnRemove<InRoom>, world: DeferredWorld| room_changed(world, on.entity));
    app.add_observer(owner_inserted);
    app.add_observer(owner_discarded);
    app.add_observer(|on: OnRemove<OwnedBy>, world: DeferredWorld| owner_changed(world, on.entity));
    app.add_observer(|on: OnAdd<ChildOf>, mut world: DeferredWorld| {
        note_reparenting(&mut world, on.entity, None);
    });
    app.add_observer(|on: OnDiscard<ChildOf>, mut world: DeferredWorld| {
        let former = parent_of(&world, on.entity);
        note_reparenting(&mut world, on.entity, former);
    });
    app.add_observer(|on: OnAdd<Networked>, world: DeferredWorld| reused(world, on.entity));
    app.add_observer(|on: OnRemove<Disabled>, world: DeferredWorld| reused(world, on.entity));
    app.add_observer(|on: OnInsert<Bandwidth>, commands: Commands| {
        bandwidth_changed(commands, on.entity);
    });
    app.add_observer(|on: OnRemove<Bandwidth>, commands: Commands| {
        bandwidth_changed(commands, on.entity);
    });
}

/// What the hooks of lower layers report to while a server runs. The first tick takes in the
/// `existing` entities.
pub(super) fn dirty(existing: Vec<Entity>) -> Dirty {
    Dirty {
        marked: existing,
        on_despawn: despawned,
        on_parent_despawn: parent_despawned,
        on_remove: component_removed,
    }
}

fn room_changed(mut world: DeferredWorld, entity: Entity) {
    dirty::mark(&mut world, entity);
}

/// Sets the budget of the client's link. This is queued, as an observer of a removal still finds
/// the component.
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

/// Teleports an entity that comes out of a pool. If it went in during the same tick, clients have not
/// heard of that, and would slide it from where it was.
fn reused(mut world: DeferredWorld, entity: Entity) {
    let is_published = Running::<Server>::with_deferred(&mut world, |server, _| {
        let is_published =
            server.groups.group_of(entity).is_some() && !server.groups.is_despawned(entity);
        if is_published {
            server.published.force(entity, Force::Teleport);
        }
        is_published
    });
    if is_published == Some(true) {
        world.commands().queue(move |world: &mut World| transform::note_jump(world, entity));
    }
}

/// Captures the last values of an entity that is despawned, while its components are still there.
fn despawned(world: &mut DeferredWorld, entity: Entity) {
    Running::<Server>::with_deferred(world, |server, world| {
        if !server.groups.is_despawned(entity) {
            server.named_entities.note_audiences(world, entity);
        }
        let views = || server.peers.iter().map(|peer| (peer.client, &peer.frames.view));
        let last_values = server.groups.note_despawn(world, entity, views, &mut server.published);
        if last_values == LastValues::Sent {
            server.published.force(entity, Force::Despawn);
            server.published.capture_entity(world, &server.clock, entity);
        }
        server.keep_remains(world, entity);
    });
}

/// An ancestor has a say in who sees an entity, and is gone by the time that the entity goes.
fn parent_despawned(world: &mut DeferredWorld, parent: Entity) {
    let grandparent = hierarchy::parent(world, parent);
    let is_first_to_go =
        grandparent.is_none_or(|grandparent| world.get_entity(grandparent).is_ok());
    if is_first_to_go && let Some(server) = Running::<Server>::get(world) {
        server.named_entities.note_audiences(world, parent);
    }
}

fn component_removed(world: &mut DeferredWorld, entity: Entity, component: TypeId) {
    if let Some(server) = world.resource_mut::<Running<Server>>().inner()
        && !server.groups.is_despawned(entity)
        && let Some(table) = server.schema.components.index_of(component)
    {
        if server.schema.components[table].resource.is_some() {
            // `resource_scope` takes a resource out and puts it back, which is no change. So the
            // next tick looks whether it is really gone.
            server.groups.mark(entity);
        } else {
            server.published.note_removal(entity, table);
        }
    }
}

fn owner_inserted(inserted: OnInsert<OwnedBy>, mut world: DeferredWorld) {
    let entity = inserted.entity;
    // A client can leave at any moment, and what it was about to get leaves with it.
    if let Some(&OwnedBy(client)) = world.get(entity)
        && world.get_entity(client).is_err()
    {
        world.commands().queue(move |world: &mut World| despawn_owned(world, client, vec![entity]));
    }
    owner_changed(world, entity);
}

/// Remembers the former owner, whose commands about the entity may still be on their way.
fn owner_discarded(discarded: OnDiscard<OwnedBy>, mut world: DeferredWorld) {
    let entity = discarded.entity;
    Running::<Server>::with_deferred(&mut world, |server, world| {
        if !server.groups.is_despawned(entity)
            && let Some(&OwnedBy(client)) = world.get(entity)
        {
            let grace_period = server.settings.grace_period;
            server.former_owners.note(client, entity, server.clock.now, grace_period);
        }
    });
}

fn owner_changed(mut world: DeferredWorld, entity: Entity) {
    dirty::mark(&mut world, entity);
    world.commands().queue(move |world: &mut World| refresh_owner(world, entity));
}

/// Makes the entity's `Owner`, which clients see, agree with its `OwnedBy`.
fn refresh_owner(world: &mut World, entity: Entity) {
    let client = world.get::<OwnedBy>(entity).map(|owned_by| owned_by.0);
    let owner = client.and_then(|client| id_of_client(world, client)).map(Owner);
    if let Some(client) = client
        && owner.is_none()
    {
        let is_server = world.contains_resource::<LocalServer>();
        let problem = if is_server {
            "doesn't name a client's entity; use one from `ClientJoined`, and leave `OwnedBy` out of saves"
        } else {
            "has no effect, as no server is running here"
        };
        report::error(world, (), format_args!("`OwnedBy({client})` on {entity} {problem}"));
        // A replica's `Owner` is the server's to change.
        if !is_server {
            return;
        }
    }
    let Ok(mut entity_mut) = world.get_entity_mut(entity) else { return };
    if let Some(owner) = owner {
        if entity_mut.get::<Owner>() != Some(&owner) {
            entity_mut.insert(owner);
        }
    } else {
        entity_mut.remove::<Owner>();
    }
    refresh_locally_owned(world, entity);
}
