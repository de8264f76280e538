//! Where an entity stands if a client lacks its parent.
//!
//! A `Transform` is relative to its parent. If that parent is not networked, or is hidden from a
//! player, the server sends the entity's [`Footing`], and the client makes a *stand-in parent* of it.

use bevy_app::App;
use bevy_ecs::{lifecycle::HookContext, prelude::*, world::DeferredWorld};
use bevy_math::{Quat, Vec3};
use bevy_transform::components::Transform;
use netsync_derive::NetSync;
use serde::{Deserialize, Serialize};

use crate::{
    base::{
        compat::{OnAdd, OnRemove},
        dirty,
        markers::Networked,
        stripped,
    },
    schema::{component, description::NetSync as _, storage::Storage},
    world::{lifecycle::is_remote_client, transform::SyncTransform},
};

/// What stands between an entity and the nearest ancestor that all who see it have.
#[derive(Component, NetSync, Clone, Default, PartialEq)]
#[component(immutable, on_insert = note_unplaced, on_remove = note_unplaced)]
#[sync(name = "netsync::Footing")]
pub(crate) struct Footing {
    /// That ancestor, if there is one.
    #[sync]
    pub(crate) base: Option<Entity>,
    /// The transforms in between, from the entity outwards. There is one unless they add up to a
    /// shear, which a `Transform` can't hold.
    #[sync]
    pub(crate) offsets: Vec<Offset>,
    /// The entity is a level object that has been moved out from under the parent that it was
    /// loaded with, so a client has to do the same with its copy.
    #[sync]
    pub(crate) has_left_level_parent: bool,
}

/// A `Transform`, which is not serializable with the features that netsync asks of Bevy.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Offset {
    translation: Vec3,
    rotation: Quat,
    scale: Vec3,
}

impl From<Transform> for Offset {
    fn from(Transform { translation, rotation, scale }: Transform) -> Self {
        Self { translation, rotation, scale }
    }
}

impl From<Offset> for Transform {
    fn from(Offset { translation, rotation, scale }: Offset) -> Self {
        Self { translation, rotation, scale }
    }
}

impl Footing {
    /// Adds the transform of the next ancestor outwards.
    pub(crate) fn add_ancestor(&mut self, outer: Transform) {
        if outer == Transform::IDENTITY {
            return;
        }
        let is_uniform = outer.scale == Vec3::splat(outer.scale.x);
        match self.offsets.last_mut() {
            Some(inner) if is_uniform || inner.rotation == Quat::IDENTITY => {
                *inner = (outer * Transform::from(*inner)).into();
            }
            _ => self.offsets.push(outer.into()),
        }
    }
}

/// On the server: an ancestor whose `Transform` is part of some [`Footing`], or once was.
#[derive(Component)]
pub(crate) struct InFooting;

/// On a client: a parent that netsync has made from a [`Footing`]. It goes with its last child.
#[derive(Component)]
pub(crate) struct StandInParent;

/// On a client: the replicas that may need a stand-in parent, another one, or none any more.
#[derive(Resource, Default)]
pub(crate) struct Unplaced(pub(crate) Vec<Entity>);

pub(super) fn plugin(app: &mut App) {
    app.init_resource::<Unplaced>();
    component::register::<Footing, _>(
        app.world_mut(),
        Footing::describe(),
        Storage::of::<Footing>(),
    );
    app.add_observer(|on: OnAdd<Transform>, world: DeferredWorld| {
        mark_if_affected(world, on.entity)
    });
    app.add_observer(|on: OnRemove<Transform>, mut world: DeferredWorld| {
        if world.get::<SyncTransform>(on.entity).is_some() {
            stripped::note(&mut world, on.entity);
        }
        mark_if_affected(world, on.entity)
    });
    app.add_observer(|on: OnAdd<SyncTransform>, world: DeferredWorld| {
        mark_if_affected(world, on.entity)
    });
    app.add_observer(|on: OnRemove<SyncTransform>, world: DeferredWorld| {
        mark_if_affected(world, on.entity)
    });
    app.add_observer(despawn_if_unused);
}

/// Has the server look again at an entity that gains or loses a place, if that matters here.
fn mark_if_affected(mut world: DeferredWorld, entity: Entity) {
    let Ok(found) = world.get_entity(entity) else { return };
    let is_related = found.contains::<ChildOf>() || found.contains::<Children>();
    if found.contains::<InFooting>() || (is_related && found.contains::<Networked>()) {
        dirty::mark(&mut world, entity);
    }
}

fn note_unplaced(mut world: DeferredWorld, context: HookContext) {
    reconsider(&mut world, context.entity);
}

/// Has a client look again at the parents of an entity with a [`Footing`], or of the one that a
/// stand-in is for.
pub(super) fn reconsider(world: &mut DeferredWorld, mut entity: Entity) {
    let start = entity;
    while world.get::<StandInParent>(entity).is_some()
        && let Some(&child) = world.get::<Children>(entity).and_then(|children| children.first())
        && child != start
    {
        entity = child;
    }
    if world.get::<Footing>(entity).is_some() && is_remote_client(world) {
        world.resource_mut::<Unplaced>().0.push(entity);
    }
}

fn despawn_if_unused(emptied: OnRemove<Children>, mut world: DeferredWorld) {
    let entity = emptied.entity;
    if world.get::<StandInParent>(entity).is_some() {
        world.commands().queue(move |world: &mut World| {
            if world.get::<Children>(entity).is_none() {
                let _ = world.try_despawn(entity);
            }
        });
    }
}
