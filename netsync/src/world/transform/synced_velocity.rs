//! A velocity that travels beside an entity's pose.

use std::any::Any;

use bevy_app::App;
use bevy_ecs::prelude::*;
use bevy_math::Vec3;
use bevy_reflect::{Reflect, std_traits::ReflectDefault};
use serde::{Deserialize, Serialize};

use super::{
    Settings, SyncTransform,
    pose::{Precision, decimal_steps},
};
use crate::{
    base::interpolate::Interpolate,
    schema::{
        bounds::SyncedField,
        bundle::{Part, Parts},
        component,
        description::{Description, Values},
        field::Field,
        quantize::{Quantize, Steps, quantizer},
        storage::{Overrides, Storage, scanner},
    },
};

/// Sends an entity's velocity in the world along with its [`SyncTransform`].
///
/// Insert it on the server. Whoever moves the entity writes it: the server, an owner with
/// [`SyncTransform::from_owner`], or each machine that predicts the entity. The other players then see the
/// entity follow a curve between two samples and not a straight line, and see it spin the right way however
/// fast that is. A machine that takes the entity over can go on at the same speed.
///
/// It has the interval of the `SyncTransform`. Its precision is five steps of that one's in a second, which
/// by default is 5 cm and 0.025 radians a second. The server cuts an owner's velocity down to its
/// [max speed](SyncTransform::with_max_speed).
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Reflect)]
#[reflect(Component, Debug, Default)]
#[require(SyncTransform)]
#[type_path = "netsync::transform"]
pub struct SyncVelocity {
    /// The velocity, in units a second of the server's game time.
    #[reflect(ignore)]
    pub linear: Vec3,
    /// The axis that the entity turns about, scaled by its speed in radians a second.
    #[reflect(ignore)]
    pub angular: Vec3,
}

/// A [`SyncVelocity`] as it is sent. Like a pose, it carries its own precision.
///
/// The name of this type is part of the handshake.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Velocities {
    pub(crate) linear: Vec3,
    pub(crate) angular: Vec3,
    /// The steps of the entity's translation and rotation.
    pose_steps: [f32; 2],
}

impl Velocities {
    /// A velocity that is wrong by half a step takes a default interval to move a pose by a quarter of its own.
    const STEPS_PER_SECOND: f32 = 5.0;
    const USUAL_POSE_STEPS: [f32; 2] =
        [Precision::DEFAULT.translation, Precision::DEFAULT.rotation];

    fn steps(pose_steps: [f32; 2]) -> [Steps; 2] {
        pose_steps.map(|step| decimal_steps(step * Self::STEPS_PER_SECOND))
    }
}

impl Quantize for Velocities {
    const CODES: usize = 8;

    fn to_codes(&self, _: Steps, codes: &mut [i64]) -> Option<()> {
        let [linear, angular] = Self::steps(self.pose_steps);
        self.linear.to_codes(linear, &mut codes[0..3])?;
        self.angular.to_codes(angular, &mut codes[3..6])?;
        for (at, usual) in Self::USUAL_POSE_STEPS.into_iter().enumerate() {
            codes[6 + at] = i64::from(self.pose_steps[at].to_bits()) - i64::from(usual.to_bits());
        }
        Some(())
    }

    fn from_codes(codes: &[i64], _: Steps) -> Self {
        let pose_steps = std::array::from_fn(|at| {
            f32::from_bits(Self::USUAL_POSE_STEPS[at].to_bits().wrapping_add(codes[6 + at] as u32))
        });
        let [linear, angular] = Self::steps(pose_steps);
        Self {
            linear: Vec3::from_codes(&codes[0..3], linear),
            angular: Vec3::from_codes(&codes[3..6], angular),
            pose_steps,
        }
    }

    fn is_near(&self, other: &Self, _: Steps) -> bool {
        let [linear, angular] = Self::steps(self.pose_steps);
        self.linear.is_near(&other.linear, linear) && self.angular.is_near(&other.angular, angular)
    }
}

impl Interpolate for Velocities {
    fn interpolate(&self, to: &Self, t: f32) -> Self {
        Self {
            linear: self.linear.interpolate(&to.linear, t),
            angular: self.angular.interpolate(&to.angular, t),
            ..*to
        }
    }
}

/// A [`SyncVelocity`] with what it takes from the entity's [`SyncTransform`].
struct Synced {
    velocity: Velocities,
}

fn settings(world: &World, entity: Entity) -> Settings {
    world.get::<SyncTransform>(entity).map(|sync| sync.settings).unwrap_or_default()
}

impl Synced {
    fn from_entity(world: &World, entity: Entity) -> Option<Self> {
        let &SyncVelocity { linear, angular } = world.get(entity)?;
        Some(Self {
            velocity: Velocities { linear, angular, pose_steps: settings(world, entity).steps },
        })
    }

    fn storage() -> Storage {
        type EitherChanged = Or<(Changed<SyncVelocity>, Changed<SyncTransform>)>;
        Storage {
            read: Self::read,
            write: Self::write,
            // The component is mutable.
            modify: |_, _| {},
            build: Self::build,
            take: None,
            exact: true,
            scanner: scanner::<(With<SyncVelocity>, EitherChanged)>,
            overrides: Some(Self::overrides),
        }
    }

    fn read(world: &World, entity: Entity, read: &mut dyn FnMut(&dyn Any)) {
        if let Some(synced) = Self::from_entity(world, entity) {
            read(&synced);
        }
    }

    fn write(world: &mut World, entity: Entity, write: &mut dyn FnMut(&mut dyn Any)) {
        let Some(mut synced) = Self::from_entity(world, entity) else { return };
        write(&mut synced);
        let Velocities { linear, angular, .. } = synced.velocity;
        if let Some(mut live) = world.get_mut(entity) {
            *live = SyncVelocity { linear, angular };
        }
    }

    fn build(mut values: Values, parts: &mut Parts) {
        let Velocities { linear, angular, .. } = values.take();
        parts.push(Part::new(SyncVelocity { linear, angular }));
    }

    fn overrides(world: &World, entity: Entity) -> Option<Overrides> {
        let Settings { from_owner, interval, .. } = settings(world, entity);
        Some(Overrides { interval, from_owner })
    }
}

/// Registers [`SyncVelocity`] as a synced component.
pub(super) fn register(app: &mut App) {
    let velocity = Field::new(
        "velocity",
        |synced: &Synced| &synced.velocity,
        |synced| &mut synced.velocity,
        Velocities::value(),
    );
    // Like a pose, it ignores the quantizer's step.
    let velocity = velocity.quantized(quantizer(1.0));
    let mut description = Description::<Synced>::new("netsync::SyncVelocity".into());
    description.add(velocity.from_owner().predict().interpolate(Velocities::interpolate));
    component::register::<SyncVelocity, _>(app.world_mut(), description, Synced::storage());
}
