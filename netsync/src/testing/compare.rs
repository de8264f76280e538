//! Finds where a player's world differs from the server's.

use std::any::Any;

use bevy_ecs::prelude::*;

use crate::{
    InScope,
    client::{Client, replicas::Ids},
    rooms::Memberships,
    schema::access::AnyAccess,
    server::{Server, audience::Audience},
    slot::Slot,
    wire::{Reader, value::EntityMap},
};

/// `client` is the player's entity on the server.
pub(super) fn difference(server_world: &World, client: Entity, world: &World) -> Option<String> {
    let schema = &Slot::<Server>::get(server_world)?.schema;
    let Client { replicas, schema: own_schema, .. } = Slot::<Client>::get(world)?;
    let rooms = server_world.get::<Memberships>(client)?;
    let sees =
        |entity| Audience::of(server_world, entity).is_some_and(|of| of.includes(client, rooms));

    if let Some(extra) = replicas.ids.all_received().find(|&entity| !sees(entity)) {
        return Some(format!("it still has the server's entity {extra}"));
    }
    for entity in
        server_world.iter_entities().map(|entity| entity.id()).filter(|&entity| sees(entity))
    {
        let Some(replica) =
            replicas.ids.in_scope(entity).filter(|&e| world.get::<InScope>(e).is_some())
        else {
            return Some(format!("it lacks the server's entity {entity}"));
        };
        if std::ptr::eq(server_world, world) {
            continue;
        }
        for (ty, own_ty) in schema.components.iter().zip(own_schema.components.iter()) {
            let name = &ty.identity.name;
            let compared = ty.read(server_world, entity, |original| {
                own_ty.read(world, replica, |copy| {
                    // A client of another build may have another Rust type under the same name.
                    let mut fields =
                        ty.fields.iter().filter(|_| ty.identity.type_id == own_ty.identity.type_id);
                    fields.find(|field| !arrived(&*field.access, original, copy, &replicas.ids))
                })
            });
            let difference = match compared {
                Some(Some(Some(field))) => format!("`{}` differs", field.label),
                Some(None) => format!("it lacks `{name}`"),
                None if world.entity(replica).contains_id(own_ty.id) => {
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
    let (original, copy) = (access.get(original), access.get(copy));
    send(original, &mut |entity| ids.local(entity))
        .is_some_and(|expected| access.same(&*expected, copy))
        || send(copy, &mut |entity| ids.server_id(entity))
            .is_some_and(|sent| access.same(&*sent, original))
}
