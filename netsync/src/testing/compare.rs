//! Finds where a player's world differs from the server's.

use std::any::Any;

use bevy_ecs::{prelude::*, resource::IsResource};

use crate::{
    base::{markers::InScope, running::Running},
    client::{Client, replicas::Ids},
    schema::{access::AnyAccess, component::Privacy, field::FieldType},
    server::{Server, groups::audience::Audience},
    wire::{Reader, value::EntityMap},
    world::sight::view::View,
};

/// `client` is the player's entity on the server.
pub(super) fn difference(server_world: &World, client: Entity, world: &World) -> Option<String> {
    let schema = &Running::<Server>::get(server_world)?.schema;
    let Client { replicas, schema: own_schema, .. } = Running::<Client>::get(world)?;
    let view = server_world.get::<View>(client)?;
    let sees =
        |entity| Audience::of(server_world, entity).is_some_and(|of| of.includes(client, view));

    if let Some(extra) = replicas.ids.all_received().find(|&entity| !sees(entity)) {
        return Some(format!("it still has the server's entity {extra}"));
    }
    for entity in
        server_world.iter_entities().map(|entity| entity.id()).filter(|&entity| sees(entity))
    {
        let Some(replica) = replicas
            .ids
            .in_scope(entity)
            .filter(|&e| world.get::<InScope>(e).is_some() || world.get::<IsResource>(e).is_some())
        else {
            return Some(format!("it lacks the server's entity {entity}"));
        };
        if std::ptr::eq(server_world, world) {
            continue;
        }
        let is_insider = Audience::of(server_world, entity)
            .is_some_and(|of| of.is_insider(server_world, entity, client));
        for (ty, own_ty) in schema.components.iter().zip(own_schema.components.iter()) {
            let name = &ty.identity.name;
            let is_sent = ty.is_shareable(server_world, entity)
                && (is_insider || ty.privacy != Privacy::Private);
            let differs = |field: &FieldType, original: &dyn Any, copy: &dyn Any| {
                let (access, copy) = (&*field.access, field.access.get(copy));
                match field.initial.as_ref().filter(|_| !is_insider) {
                    Some(initial) => !access.same(&*initial(), copy),
                    None => !arrived(access, access.get(original), copy, &replicas.ids),
                }
            };
            let compared = ty.read(server_world, entity, |original| {
                own_ty.read(world, replica, |copy| {
                    // A client of another build may have another Rust type under the same name.
                    let mut fields =
                        ty.fields.iter().filter(|_| ty.identity.type_id == own_ty.identity.type_id);
                    fields.find(|field| differs(field, original, copy))
                })
            });
            // A parent that is no replica is the client's own business.
            let target = own_ty.relation.and_then(|relation| (relation.target)(world, replica));
            let is_local = target.is_some_and(|target| replicas.ids.server_id(target).is_none());
            let difference = match compared.filter(|_| is_sent) {
                Some(Some(Some(field))) => format!("`{}` differs", field.label),
                Some(None) => format!("it lacks `{name}`"),
                None if world.entity(replica).contains_id(own_ty.id) && !is_local => {
                    format!("it still has `{name}`")
                }
                Some(Some(None)) | None => continue,
            };
            return Some(format!("{difference} on the server's entity {entity}"));
        }
    }
    None
}

/// Whether `copy` holds what a client makes of `original`, or an owner what makes `original`.
fn arrived(access: &dyn AnyAccess, original: &dyn Any, copy: &dyn Any, ids: &Ids) -> bool {
    let send = |value, map: EntityMap| {
        let mut bytes = Vec::new();
        access
            .encode(value, &mut bytes, &mut Some)
            .and_then(|()| access.decode(&mut Reader::new(&bytes), map))
            .ok()
    };
    send(original, &mut |entity| ids.local(entity))
        .is_some_and(|expected| access.same(&*expected, copy))
        || send(copy, &mut |entity| ids.server_id(entity))
            .is_some_and(|sent| access.same(&*sent, original))
}
