//! Finds where a player's world differs from the server's.

use std::any::Any;

use bevy_ecs::{prelude::*, resource::IsResource};

use crate::{
    base::{markers::InScope, running::Running},
    client::{Client, replicas::Ids},
    schema::{
        access::AnyAccess,
        component::{ComponentType, Privacy},
        field::FieldType,
    },
    server::{Server, groups::audience::Audience},
    wire::{Reader, value::EntityMap},
    world::sight::view::View,
};

/// Describes the first way in which a player's `world` differs from what it should see of the
/// server's. `client` is the player's entity on the server.
pub(super) fn difference(server_world: &World, client: Entity, world: &World) -> Option<String> {
    let schema = &Running::<Server>::get(server_world)?.schema;
    let Client { replicas, schema: client_schema, .. } = Running::<Client>::get(world)?;
    let ids = &replicas.ids;
    let view = server_world.get::<View>(client)?;
    let sees = |entity| {
        Audience::of(server_world, entity).is_some_and(|audience| audience.includes(client, view))
    };

    if let Some(extra) = ids.all_received().find(|&entity| !sees(entity)) {
        return Some(format!("it still has the server's entity {extra}"));
    }
    let entities = server_world.iter_entities().map(|entity| entity.id());
    for entity in entities.filter(|&entity| sees(entity)) {
        let Some(replica) = ids.in_scope(entity).filter(|&replica| is_shown(world, replica)) else {
            return Some(format!("it lacks the server's entity {entity}"));
        };
        // A host's player has the server's own components.
        if std::ptr::eq(server_world, world) {
            continue;
        }
        let is_insider = Audience::of(server_world, entity)
            .is_some_and(|audience| audience.is_insider(server_world, entity, client));
        let pair =
            EntityPair { server_world, entity, client_world: world, replica, ids, is_insider };
        for (ty, client_ty) in schema.components.iter().zip(client_schema.components.iter()) {
            if let Some(difference) = pair.component_difference(ty, client_ty) {
                return Some(format!("{difference} on the server's entity {entity}"));
            }
        }
    }
    None
}

/// Whether the player's game can tell that it has this replica.
fn is_shown(world: &World, replica: Entity) -> bool {
    world.get::<InScope>(replica).is_some() || world.get::<IsResource>(replica).is_some()
}

/// One of the server's entities, and a remote client's replica of it.
struct EntityPair<'a> {
    server_world: &'a World,
    entity: Entity,
    client_world: &'a World,
    replica: Entity,
    ids: &'a Ids,
    /// Whether the client may see the entity's private fields.
    is_insider: bool,
}

impl EntityPair<'_> {
    /// Compares one component, which is `ty` in the server's schema and `client_ty` in the client's.
    fn component_difference(
        &self,
        ty: &ComponentType,
        client_ty: &ComponentType,
    ) -> Option<String> {
        let name = &ty.identity.name;
        let is_sent = ty.is_shareable(self.server_world, self.entity)
            && (self.is_insider || ty.privacy != Privacy::Private);
        if is_sent
            && let Some(difference) = ty.read(self.server_world, self.entity, |original| {
                self.value_difference(ty, client_ty, original)
            })
        {
            return difference;
        }
        // The client is sent no such component, so it should have none.
        let has_component = self.client_world.entity(self.replica).contains_id(client_ty.id);
        if has_component && !self.has_local_target(client_ty) {
            return Some(format!("it still has `{name}`"));
        }
        None
    }

    /// Compares the replica's component with `original`, which is the server's.
    fn value_difference(
        &self,
        ty: &ComponentType,
        client_ty: &ComponentType,
        original: &dyn Any,
    ) -> Option<String> {
        let compared = client_ty.read(self.client_world, self.replica, |copy| {
            // A client of another build may have another Rust type under the same name.
            if ty.identity.type_id != client_ty.identity.type_id {
                return None;
            }
            let field = ty.fields.iter().find(|field| self.field_differs(field, original, copy))?;
            Some(format!("`{}` differs", field.label))
        });
        compared.unwrap_or_else(|| Some(format!("it lacks `{}`", ty.identity.name)))
    }

    /// `original` and `copy` are the whole components.
    fn field_differs(&self, field: &FieldType, original: &dyn Any, copy: &dyn Any) -> bool {
        let access = &*field.access;
        let copy = access.get(copy);
        match &field.initial {
            // A private field keeps its initial value on a client that may not see it.
            Some(initial) if !self.is_insider => !access.same(&*initial(), copy),
            _ => !has_arrived(access, access.get(original), copy, self.ids),
        }
    }

    /// Whether the component is a relationship to an entity that is no replica, such as a parent
    /// that the client has spawned itself. The server has no say in those.
    fn has_local_target(&self, client_ty: &ComponentType) -> bool {
        let target = client_ty
            .relation
            .and_then(|relation| (relation.target)(self.client_world, self.replica));
        target.is_some_and(|target| self.ids.server_id(target).is_none())
    }
}

/// Whether sending one of the two values would give the other: `original` from the server, or
/// `copy` from an owner. They needn't be equal, as sending quantizes numbers and maps entities.
fn has_arrived(access: &dyn AnyAccess, original: &dyn Any, copy: &dyn Any, ids: &Ids) -> bool {
    let arrives_as = |sent: &dyn Any, expected: &dyn Any, map: EntityMap| {
        let mut bytes = Vec::new();
        access
            .encode(sent, &mut bytes, &mut Some)
            .and_then(|()| access.decode(&mut Reader::new(&bytes), map))
            .is_ok_and(|received| access.same(&*received, expected))
    };
    arrives_as(original, copy, &mut |entity| ids.local(entity))
        || arrives_as(copy, original, &mut |entity| ids.server_id(entity))
}
