//! Finds where a player's world differs from the server's.

use std::any::Any;

use bevy_ecs::{
    entity_disabling::{DefaultQueryFilters, Disabled},
    prelude::*,
    resource::IsResource,
};
use bevy_math::Affine3A;
use bevy_transform::components::Transform;

use super::sight::{Player, Sight, world_affine};
use crate::{
    base::{markers::InScope, running::Running},
    client::{
        Client,
        replicas::{Ids, disabling::DisabledByNetsync},
    },
    schema::{
        Schema,
        access::AnyAccess,
        component::{ComponentType, Privacy},
        field::FieldType,
    },
    server::Server,
    wire::{Reader, value::EntityMap},
    world::{
        hierarchy::footing::StandInParent,
        level::{Home, Level, LevelKey, LevelParent},
        simulation::Predicted,
        transform::SyncTransform,
    },
};

/// Describes the first way in which a player's `world` differs from what it should see of the
/// server's. `client` is the player's entity on the server.
pub(super) fn difference(server_world: &World, client: Entity, world: &World) -> Option<String> {
    let schema = &Running::<Server>::get(server_world)?.schema;
    let Client { replicas, schema: client_schema, .. } = Running::<Client>::get(world)?;
    let ids = &replicas.ids;
    let player = Player::new(server_world, client)?;
    // A host's player has the server's own components.
    let is_remote = !std::ptr::eq(server_world, world);

    let is_hidden = |&entity: &Entity| {
        !server_world
            .get_entity(entity)
            .is_ok_and(|entity| player.sight_of(entity) != Sight::Hidden)
    };
    if let Some(extra) = ids.all_received().find(is_hidden) {
        return Some(format!("it still has the server's entity {extra}"));
    }
    for found in server_world.iter_entities() {
        let entity = found.id();
        match player.sight_of(found) {
            Sight::Hidden => continue,
            Sight::Open if ids.in_scope(entity).is_none() => continue,
            Sight::Open | Sight::Seen => {}
        }
        let Some(replica) = ids.in_scope(entity).filter(|&replica| is_shown(world, replica)) else {
            return Some(format!("it lacks the server's entity {entity}"));
        };
        let pair = EntityPair {
            server_world,
            entity,
            client_world: world,
            replica,
            ids,
            is_insider: player.is_insider(entity),
        };
        if is_remote && let Some(difference) = pair.difference(schema, client_schema) {
            return Some(format!("{difference} on the server's entity {entity}"));
        }
    }
    let extra = world
        .iter_entities()
        .find(|&entity| is_remote && is_unfounded(server_world, client, entity, ids))?;
    Some(format!("its entity {} is live, and the server has none like it", extra.id()))
}

/// Whether the player's game can tell that it has this replica.
fn is_shown(world: &World, replica: Entity) -> bool {
    world.get::<InScope>(replica).is_some() || world.get::<IsResource>(replica).is_some()
}

/// Whether a client's entity passes for one of the server's, although the server has no such thing.
fn is_unfounded(server_world: &World, client: Entity, entity: EntityRef, ids: &Ids) -> bool {
    if entity.contains::<InScope>() {
        return ids.server_id(entity.id()).is_none();
    }
    let Some(Home((room, key))) = entity.get() else { return false };
    if entity.contains::<Disabled>() || !entity.contains::<LevelKey>() {
        return false;
    }
    let spot = (room.map(|room| ids.server_id(room).unwrap_or(Entity::PLACEHOLDER)), key.clone());
    let is_secret = Running::<Server>::get(server_world)
        .is_some_and(|server| server.withholds_vacancy(&spot, client));
    server_world.resource::<Level>().object(&spot).is_none() && !is_secret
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
    fn difference(&self, schema: &Schema, client_schema: &Schema) -> Option<String> {
        if self.is_misplaced() {
            return Some("the place in the world differs".into());
        }
        if self.is_wrongly_enabled_or_disabled(schema) {
            return Some("`Disabled` differs".into());
        }
        let mut types = schema.components.iter().zip(client_schema.components.iter());
        types.find_map(|(ty, client_ty)| self.component_difference(ty, client_ty))
    }

    /// Whether the replica's `Transform` counts from another place than the server's does. An
    /// ancestor that is a replica is taken to be where the server has it, as it is compared too.
    fn is_misplaced(&self) -> bool {
        let parent_in = |world: &World, entity| world.get(entity).map(ChildOf::parent);
        if self.server_world.get::<Transform>(self.entity).is_none() {
            return false;
        }
        let expected = parent_in(self.server_world, self.entity)
            .map_or(Affine3A::IDENTITY, |parent| world_affine(self.server_world, parent));

        let is_synced = self.server_world.get::<SyncTransform>(self.entity).is_some();
        let loaded_under = self.client_world.get(self.replica).map(|&LevelParent(parent)| parent);
        let follows_level = is_synced
            && loaded_under.is_some()
            && loaded_under == parent_in(self.client_world, self.replica);

        let mut actual = Affine3A::IDENTITY;
        let mut child = self.replica;
        while let Some(parent) = parent_in(self.client_world, child) {
            let is_plain = self.ids.server_id(parent).is_none();
            if self.client_world.get::<StandInParent>(parent).is_some()
                || (is_plain && follows_level)
            {
                actual = self
                    .client_world
                    .get(parent)
                    .map_or(Affine3A::IDENTITY, Transform::compute_affine)
                    * actual;
                child = parent;
                continue;
            }
            let Some(on_server) =
                self.ids.server_id(parent).filter(|_| is_shown(self.client_world, parent))
            else {
                return !self.may_have_own_parent(parent);
            };
            let has_place = |world: &World, entity| world.get::<Transform>(entity).is_some();
            if has_place(self.client_world, parent) || !is_synced {
                actual = world_affine(self.server_world, on_server) * actual;
            }
            break;
        }
        let size = expected.to_cols_array().into_iter().map(f32::abs).fold(1.0, f32::max);
        expected.is_finite() && !actual.abs_diff_eq(expected, size * 1e-4)
    }

    /// A client may give a replica a parent of its own, but must not leave a level object under
    /// the one that the server has taken it from.
    fn may_have_own_parent(&self, parent: Entity) -> bool {
        let is_under_level_parent = |world: &World, entity| {
            world
                .get::<LevelParent>(entity)
                .map(|loaded| world.get(entity) == Some(&ChildOf(loaded.0)))
        };
        let is_left_behind = is_under_level_parent(self.client_world, self.replica) == Some(true)
            && is_under_level_parent(self.server_world, self.entity) == Some(false);
        let is_placeholder = self.ids.server_id(parent).is_some()
            && self.client_world.get::<LevelKey>(parent).is_none();
        !is_left_behind && !is_placeholder
    }

    /// A replica may be disabled by the client's own game, or by a synced component.
    fn is_wrongly_enabled_or_disabled(&self, schema: &Schema) -> bool {
        let original = self.server_world.entity(self.entity);
        let mut disabling = self.server_world.resource::<DefaultQueryFilters>().disabling_ids();
        let is_disabled = disabling
            .any(|id| original.contains_id(id) && schema.components.iter().all(|ty| ty.id != id));
        let replica = self.client_world.entity(self.replica);
        if is_disabled {
            !replica.contains::<Disabled>()
        } else {
            replica.contains::<DisabledByNetsync>()
        }
    }

    /// Compares one component, which is `ty` in the server's schema and `client_ty` in the client's.
    fn component_difference(
        &self,
        ty: &ComponentType,
        client_ty: &ComponentType,
    ) -> Option<String> {
        let name = &ty.identity.name;
        // A stand-in takes the place of a parent that the player doesn't see.
        if ty.is::<ChildOf>() && self.has_hidden_parent() && self.has_local_target(client_ty) {
            return None;
        }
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
            // An owner is corrected only by more than half of the precision.
            _ if field.options.predict
                && self.is_predicted()
                && access.is_near(access.get(original), copy) =>
            {
                false
            }
            _ => !has_arrived(access, access.get(original), copy, self.ids),
        }
    }

    fn is_predicted(&self) -> bool {
        self.client_world.get::<Predicted>(self.replica).is_some()
    }

    fn has_hidden_parent(&self) -> bool {
        self.server_world
            .get(self.entity)
            .is_some_and(|&ChildOf(parent)| self.ids.in_scope(parent).is_none())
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
