//! The types that are the same in two and in three dimensions.

use bevy::{
    ecs::{lifecycle::HookContext, world::DeferredWorld},
    prelude::*,
};
use netsync::prelude::*;
use serde::{Deserialize, Serialize};

/// Networks the entity's `RigidBody`. Insert it on the server.
///
/// One machine simulates the body, and the others have it as a kinematic body. That machine is the
/// server, unless the entity has an owner and [`SyncTransform::from_owner`]. A client that
/// [predicts](Predicted) the entity simulates it too.
///
/// The pose travels in the entity's [`SyncTransform`], whose settings you can choose as usual. The
/// `Collider` is not sent, so give it to the entity on every machine.
#[derive(Component, NetSync, Clone, Debug, Default, Reflect)]
#[reflect(Component, Debug, Default)]
#[require(Networked, SyncTransform)]
#[component(on_add = check_plugin)]
#[sync(name = "netsync_avian::SyncBody")]
#[type_path = "netsync_avian"]
pub struct SyncBody {
    /// The `RigidBody` that the game has given it, if any.
    #[sync(predict)]
    #[reflect(ignore)]
    pub(crate) kind: Option<Kind>,
    /// Whether it has any collider on the server.
    #[sync]
    #[reflect(ignore)]
    pub(crate) is_solid: bool,
    /// Exactly where it sleeps, if it is dynamic and does.
    #[sync(predict)]
    #[reflect(ignore)]
    pub(crate) rest: Option<Rest>,
    /// The `SleepTimer` of a predicted dynamic body. At this precision a change is neither sent to the
    /// other players nor a misprediction, but a replay still starts from the server's exact value.
    #[sync(predict, precision = 1e6)]
    #[reflect(ignore)]
    pub(crate) still_secs: f32,
}

impl SyncBody {
    /// Whether this is a dynamic body that sleeps on the server, or that this client predicts to sleep.
    pub fn is_resting(&self) -> bool {
        self.rest.is_some()
    }
}

fn check_plugin(world: DeferredWorld, _: HookContext) {
    // A world without netsync only holds a scene.
    assert!(
        world.contains_resource::<Installed>() || !world.contains_resource::<ConnectionState>(),
        "`SyncBody` needs `NetPhysicsPlugin3d` or `NetPhysicsPlugin2d`; add it on every machine",
    );
}

/// A `RigidBody` of either avian crate.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Kind {
    Dynamic,
    Kinematic,
    Static,
}

/// The parts of a `Transform` that physics writes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rest {
    translation: Vec3,
    rotation: Quat,
}

impl Rest {
    pub(crate) fn at(transform: &Transform) -> Self {
        Self { translation: transform.translation, rotation: transform.rotation }
    }

    pub(crate) fn with_scale(self, scale: Vec3) -> Transform {
        Transform { translation: self.translation, rotation: self.rotation, scale }
    }
}

/// Gives a body to the player whose own body is about to touch it, and back to the server once it rests.
///
/// Insert it on the server. It makes the entity's [`SyncTransform`] one that the owner writes. A body
/// that the game itself gives an owner, as for a grab, is left with that owner.
#[derive(Component, Clone, Copy, Debug, Default, Reflect)]
#[reflect(Component, Debug, Default)]
#[require(SyncBody, KeepOnLeave)]
#[type_path = "netsync_avian"]
pub struct TakenOnTouch;

/// Marks a dynamic body that is kinematic for as long as another machine simulates it. A saved scene
/// needs it to get the body back as it was.
#[derive(Component, Clone, Copy, Debug, Default, Reflect)]
#[reflect(Component, Debug, Default)]
#[type_path = "netsync_avian"]
pub(crate) struct Pinned;

/// The systems in [`PreSimulate`] that move each collider to where its networked entity is. Order a
/// system of that schedule after them if it makes spatial queries.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NetPhysicsSystems;

/// Marks an app that has the plugin for one number of dimensions.
#[derive(Resource)]
struct Installed;

pub(crate) fn plugin(app: &mut App) {
    assert!(
        !app.world().contains_resource::<Installed>(),
        "an app can have only one of `NetPhysicsPlugin2d` and `NetPhysicsPlugin3d`",
    );
    app.insert_resource(Installed)
        .sync_component::<SyncBody>()
        .register_type::<SyncBody>()
        .register_type::<TakenOnTouch>()
        .register_type::<Pinned>()
        .simulate_on_every_client()
        .add_systems(
            PreUpdate,
            show_exact_rest.after(NetSyncSystems::Interpolate).run_if(not(is_server)),
        );
}

/// Takes the rounding out of the pose of each body that is shown to have come to its rest.
fn show_exact_rest(
    mut bodies: Query<(
        &SyncBody,
        &SyncTransform,
        &mut Transform,
        Has<LocallyOwned>,
        Has<Predicted>,
    )>,
) {
    for (body, sync, mut transform, is_owned, is_predicted) in &mut bodies {
        let is_moved_here = if sync.is_from_owner() { is_owned } else { is_predicted };
        let rest = body.rest.map(|rest| rest.with_scale(transform.scale));
        let Some(rest) = rest.filter(|rest| *rest != *transform && !is_moved_here) else {
            continue;
        };
        let sent = sync.rounded(rest);
        if *transform == sent || sync.rounded(*transform) == sent {
            *transform = rest;
        }
    }
}
