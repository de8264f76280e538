//! The limit on an owner's speed, as a component.

use bevy_app::App;
use bevy_ecs::prelude::*;
use bevy_math::Vec3;
use bevy_reflect::Reflect;
use netsync_derive::NetSync;

use super::SyncTransform;
use crate::schema::{component, description::NetSync as _, storage::Storage};

/// The server keeps this on each entity whose [`SyncTransform`] has a max speed.
///
/// A scene saves the limit in this form, since the stored form of `SyncTransform` is fixed. Clients
/// get the component without its values, so that an owner knows that it is being checked.
#[derive(Component, NetSync, Clone, Copy, Debug, PartialEq, Reflect)]
#[reflect(Component, Debug)]
#[sync(name = "netsync::MaxSpeed")]
#[type_path = "netsync::transform"]
pub(crate) struct MaxSpeed {
    pub(crate) speed: f32,
    /// The direction along which motion doesn't count, or zero. A `Vec3` is not reflected with the
    /// features that netsync asks of Bevy.
    pub(super) free_axis: [f32; 3],
}

impl Default for MaxSpeed {
    fn default() -> Self {
        Self { speed: f32::INFINITY, free_axis: [0.0; 3] }
    }
}

impl MaxSpeed {
    /// The part of a move that counts against the limit.
    pub(crate) fn counted(&self, way: Vec3) -> Vec3 {
        let axis = Vec3::from(self.free_axis);
        way - axis * way.dot(axis)
    }

    /// The velocity, without as much of its counted part as is over the limit.
    pub(crate) fn limited(&self, velocity: Vec3) -> Vec3 {
        let counted = self.counted(velocity);
        velocity - counted + counted.clamp_length_max(self.speed)
    }
}

pub(super) fn plugin(app: &mut App) {
    let storage = Storage::of::<MaxSpeed>();
    component::register::<MaxSpeed, _>(app.world_mut(), MaxSpeed::describe(), storage);
}

/// On the server: queues the change of the entity's [`MaxSpeed`], if its [`SyncTransform`] states one.
pub(crate) fn refresh(world: &World, entity: Entity, commands: &mut Commands) {
    let Some(stated) = world.get::<SyncTransform>(entity).and_then(|sync| sync.max_speed) else {
        return;
    };
    let limit = stated.speed.is_finite().then_some(stated);
    if world.get(entity) == limit.as_ref() {
        return;
    }
    match limit {
        Some(limit) => commands.entity(entity).try_insert(limit),
        None => commands.entity(entity).try_remove::<MaxSpeed>(),
    };
}
