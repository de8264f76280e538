//! Finds where a player's world differs from the server's.

use bevy_ecs::prelude::*;

use crate::{
    InScope,
    client::Client,
    rooms::Memberships,
    server::{Server, audience::Audience},
    slot::Slot,
};

/// `client` is the player's entity on the server.
pub(super) fn difference(server_world: &World, client: Entity, world: &World) -> Option<String> {
    let schema = &Slot::<Server>::get(server_world)?.schema;
    let Client { replicas, schema: own_schema, .. } = Slot::<Client>::get(world)?;
    let rooms = server_world.get::<Memberships>(client)?;
    let sees =
        |entity| Audience::of(server_world, entity).is_some_and(|of| of.includes(client, rooms));

    if let Some(extra) = replicas.scope().find(|&entity| !sees(entity)) {
        return Some(format!("it still has the server's entity {extra}"));
    }
    for entity in
        server_world.iter_entities().map(|entity| entity.id()).filter(|&entity| sees(entity))
    {
        let Some(replica) =
            replicas.in_scope(entity).filter(|&e| world.get::<InScope>(e).is_some())
        else {
            return Some(format!("it lacks the server's entity {entity}"));
        };
        if std::ptr::eq(server_world, world) {
            continue;
        }
        for (ty, own_ty) in schema.components.iter().zip(own_schema.components.iter()) {
            let name = &ty.identity.name;
            let (original, copy) =
                match ((ty.get)(server_world, entity), (own_ty.get)(world, replica)) {
                    (Some(original), Some(copy)) => (original, copy),
                    (Some(_), None) => {
                        return Some(format!("it lacks `{name}` on the server's entity {entity}"));
                    }
                    (None, Some(_)) => {
                        return Some(format!(
                            "it still has `{name}` on the server's entity {entity}"
                        ));
                    }
                    (None, None) => continue,
                };
            // A client of another build may have another Rust type under the same name.
            if ty.identity.type_id != own_ty.identity.type_id {
                continue;
            }
            let mut map = |entity| replicas.local(entity);
            if let Some(field) =
                ty.fields.iter().find(|f| !f.column.arrived(original, copy, &mut map))
            {
                return Some(format!("`{}` differs on the server's entity {entity}", field.label));
            }
        }
    }
    None
}
