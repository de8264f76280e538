//! A ready-made synced `Transform`.
//!
//! - [`synced`] makes one component on the wire of a `Transform` and its [`SyncTransform`].
//! - A [`pose`] is what that sends of the `Transform`. It counts from a [`basis`], which is the
//!   entity's parent or, for a [rider](riding), its platform.
//! - [`placing`] keeps the `Transform` right while the basis is not the parent, and
//!   [`former_parent`] tells new viewers where such a basis was.
//! - [`synced_velocity`] sends how fast it moves, and [`velocity`] measures that.

pub(crate) mod basis;
pub(crate) mod blended;
pub(crate) mod former_parent;
pub(crate) mod max_speed;
pub(crate) mod placing;
pub(crate) mod pose;
pub(crate) mod riding;
pub(crate) mod space;
pub(crate) mod synced;
pub(crate) mod synced_velocity;
pub(crate) mod velocity;

use std::time::Duration;

use bevy_app::App;
use bevy_ecs::prelude::*;
use bevy_math::{Dir3, Vec3};
use bevy_reflect::{Reflect, std_traits::ReflectDefault};
use bevy_transform::components::Transform;
use serde::{Deserialize, Serialize};

use self::{
    basis::{Bases, Basis},
    max_speed::MaxSpeed,
    pose::{Pose, Precision},
    velocity::Motion,
};

/// Syncs the entity's `Transform`: quantized, on the motion lane, and shown smoothly.
///
/// ```
/// # use std::time::Duration;
/// # use bevy_ecs_0_19::{self as bevy_ecs, prelude::*};
/// # use netsync::prelude::*;
/// fn spawn(joined: On<ClientJoined>, mut commands: Commands) {
///     commands.spawn((SyncTransform::from_owner(), OwnedBy(joined.client)));
///     commands.spawn((Networked, SyncTransform::default().with_interval(Duration::from_millis(50))));
/// }
/// ```
///
/// Insert it on the server, where inserting it again changes the settings. By default the server
/// writes the `Transform`, which is sent every 0.1 s, to 1 cm and 0.005 radians. Scale is exact.
#[derive(Component, Clone, Debug, Default, Reflect)]
#[reflect(Component, Debug, Default)]
#[require(Transform, Bases)]
#[type_path = "netsync::transform"]
pub struct SyncTransform {
    settings: Settings,
    /// This is `None` if the value was loaded from a scene, which keeps the limit as a component.
    #[reflect(ignore)]
    max_speed: Option<MaxSpeed>,
    #[reflect(ignore)]
    motion: Motion,
}

/// What a game has chosen for one [`SyncTransform`].
///
/// Saved scenes store this through reflection, so its name, the names of its fields and their types
/// must stay as they are. That is why `steps` is an array and not a [`Precision`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Reflect)]
#[type_path = "netsync::transform"]
struct Settings {
    from_owner: bool,
    interval: Duration,
    /// The step of the translation, and then that of the rotation.
    steps: [f32; 2],
}

impl Settings {
    const TRANSLATION_STEP: usize = 0;
    const ROTATION_STEP: usize = 1;

    fn precision(&self) -> Precision {
        Precision {
            translation: self.steps[Self::TRANSLATION_STEP],
            rotation: self.steps[Self::ROTATION_STEP],
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            from_owner: false,
            interval: Duration::from_millis(100),
            steps: [Precision::DEFAULT.translation, Precision::DEFAULT.rotation],
        }
    }
}

impl SyncTransform {
    /// The owner writes the `Transform`, as for a `from_owner` field. Check its moves with
    /// [`with_max_speed`](Self::with_max_speed), and with
    /// [`add_transform_validator`](crate::NetSyncAppExt::add_transform_validator).
    pub fn from_owner() -> Self {
        Self {
            settings: Settings { from_owner: true, ..Settings::default() },
            max_speed: Some(MaxSpeed::default()),
            motion: Motion::default(),
        }
    }

    /// Has the server refuse an owner's move that is faster than `speed`, in units a second.
    ///
    /// The owner earns distance by the server's clock, and can save up half a second's worth, or
    /// five intervals' if that is more. The time in which nothing was heard from it comes on top.
    /// For a rider, the speed counts relative to its platform. Allow more for a knockback with
    /// [`grant_distance`](crate::NetSyncEntityCommandsExt::grant_distance).
    ///
    /// Panics if `speed` is negative or NaN.
    pub fn with_max_speed(mut self, speed: f32) -> Self {
        assert!(
            speed >= 0.0,
            "the max speed of a `SyncTransform` must be zero or more, not {speed}"
        );
        self.max_speed.get_or_insert_default().speed = speed;
        self
    }

    /// Leaves the motion along one axis of the world out of the [max speed](Self::with_max_speed).
    /// Pass `Dir3::Y` for a character that falls faster than it runs.
    pub fn with_free_axis(mut self, axis: Dir3) -> Self {
        self.max_speed.get_or_insert_default().free_axis = axis.to_array();
        self
    }

    /// Sets whether the owner writes the `Transform`, and keeps the other settings.
    pub fn with_from_owner(mut self, from_owner: bool) -> Self {
        self.settings.from_owner = from_owner;
        self
    }

    /// Sets the time between samples.
    pub fn with_interval(mut self, interval: Duration) -> Self {
        self.settings.interval = interval;
        self
    }

    /// Sets the step of the translation, in world units. Panics unless it is above zero.
    pub fn with_precision(mut self, step: f32) -> Self {
        self.settings.steps[Settings::TRANSLATION_STEP] = checked_step(step);
        self
    }

    /// Sets the step of the rotation, in radians. Panics unless it is above zero.
    pub fn with_rotation_precision(mut self, step: f32) -> Self {
        self.settings.steps[Settings::ROTATION_STEP] = checked_step(step);
        self
    }

    /// Whether the owner writes the `Transform`.
    pub fn is_from_owner(&self) -> bool {
        self.settings.from_owner
    }

    /// How fast this machine's player last saw the entity move, in units a second of real time. Use
    /// it for a walk animation or a kinematic body. It is relative to the entity's parent, or
    /// to the platform that it stands on. A teleport doesn't count as movement. On a dedicated
    /// server it is zero.
    pub fn velocity(&self) -> Vec3 {
        self.motion.velocity
    }

    /// Like [`velocity`](Self::velocity), for the rotation: the axis that the entity turns about,
    /// scaled by its speed in radians a second.
    pub fn angular_velocity(&self) -> Vec3 {
        self.motion.angular_velocity
    }

    /// On a client that predicts the entity: its `Transform` in the server's latest confirmation, which is
    /// about a round trip behind the prediction. Draw it to see what the server makes of a game.
    pub fn confirmed(&self) -> Option<Transform> {
        self.motion.confirmed
    }

    /// What other machines would get of this `Transform`, with the entity's precision.
    pub fn rounded(&self, transform: Transform) -> Transform {
        let pose = Pose { transform, basis: Basis::WORLD, precision: self.settings.precision() };
        pose.rounded_like(&pose).map_or(transform, |pose| pose.transform)
    }
}

fn checked_step(step: f32) -> f32 {
    assert!(
        step > 0.0 && step.is_finite(),
        "the precision of a `SyncTransform` must be above zero, not {step}"
    );
    step
}

/// Registers [`SyncTransform`] and the components that go with it.
pub(crate) fn plugin(app: &mut App) {
    app.init_resource::<blended::Blended>();
    synced::register(app);
    synced_velocity::register(app);
    basis::plugin(app);
    riding::plugin(app);
    former_parent::plugin(app);
    max_speed::plugin(app);
}

/// Keeps a jump of the entity out of its velocity, and out of the blend of its steps.
pub(crate) fn note_jump(world: &mut World, entity: Entity) {
    velocity::note_jump(world, entity);
    super::steps::note_jump(world, entity);
}
