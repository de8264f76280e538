//! A ready-made synced `Transform`.

use std::{any::TypeId, time::Duration};

use bevy_app::App;
use bevy_ecs::{prelude::*, system::BoxedSystem};
use bevy_math::{Quat, Vec3};
use bevy_reflect::{Reflect, std_traits::ReflectDefault};
use bevy_time::{Real, Time};
use bevy_transform::components::Transform;
use serde::{Deserialize, Serialize};

use crate::{
    base::{index::FieldIndex, interpolate::Interpolate},
    schema::{
        Registry, authority,
        authority::{OwnerWrite, Verdict},
        bounds::{SyncedField, Value},
        component,
        description::Description,
        field::Field,
        format::Format,
        quantize::{Quantize, Steps, quantizer},
        storage::{Overrides, Storage, scanner},
    },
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
#[require(Transform)]
#[type_path = "netsync::transform"]
pub struct SyncTransform {
    settings: Settings,
    #[reflect(ignore)]
    last_shown: Option<(Vec3, Quat)>,
    #[reflect(ignore)]
    velocity: Vec3,
    #[reflect(ignore)]
    angular_velocity: Vec3,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Reflect)]
#[type_path = "netsync::transform"]
struct Settings {
    from_owner: bool,
    interval: Duration,
    /// Of the translation and of the rotation.
    steps: [f32; 2],
}

const DEFAULT_STEPS: [f32; 2] = [0.01, 0.005];

impl Default for Settings {
    fn default() -> Self {
        Self { from_owner: false, interval: Duration::from_millis(100), steps: DEFAULT_STEPS }
    }
}

impl SyncTransform {
    /// The owner writes the `Transform`, as for a `from_owner` field. Check its moves with
    /// [`add_transform_validator`](crate::NetSyncAppExt::add_transform_validator).
    pub fn from_owner() -> Self {
        Self { settings: Settings { from_owner: true, ..Settings::default() }, ..Self::default() }
    }

    /// The time between samples.
    pub fn with_interval(mut self, interval: Duration) -> Self {
        self.settings.interval = interval;
        self
    }

    /// The step of the translation, in world units. Panics unless it is above zero.
    pub fn with_precision(mut self, step: f32) -> Self {
        self.settings.steps[0] = checked(step);
        self
    }

    /// The step of the rotation, in radians. Panics unless it is above zero.
    pub fn with_rotation_precision(mut self, step: f32) -> Self {
        self.settings.steps[1] = checked(step);
        self
    }

    /// Whether the owner writes the `Transform`.
    pub fn is_from_owner(&self) -> bool {
        self.settings.from_owner
    }

    /// How fast this machine's player last saw it move, in units a second of real time, for a walk
    /// animation or a kinematic body. A teleport doesn't count. On a dedicated server it is zero.
    pub fn velocity(&self) -> Vec3 {
        self.velocity
    }

    /// As [`velocity`](Self::velocity): the axis of its turn, scaled by radians a second.
    pub fn angular_velocity(&self) -> Vec3 {
        self.angular_velocity
    }
}

fn checked(step: f32) -> f32 {
    assert!(
        step > 0.0 && step.is_finite(),
        "the precision of a `SyncTransform` must be above zero, not {step}"
    );
    step
}

/// Stands for a `Transform` and its `SyncTransform` on the wire.
struct Synced {
    settings: Settings,
    pose: Pose,
}

const POSE: FieldIndex = FieldIndex(1);

/// Carries its own steps, as they are set for each entity. Numbers that stay cost nothing.
#[derive(Clone, Copy)]
struct Pose {
    transform: Transform,
    steps: [f32; 2],
}

impl Pose {
    /// The floats that are sent exactly, as they usually are.
    const USUAL: [f32; 5] = [1.0, 1.0, 1.0, DEFAULT_STEPS[0], DEFAULT_STEPS[1]];
}

/// The step that a float's decimal form stands for, so that multiples of 0.01 come back exactly.
fn grid(step: f32) -> Steps {
    Steps::new(1.0 / f64::from(step.recip()))
}

impl Quantize for Pose {
    const CODES: usize = 11;

    fn to_codes(&self, _: Steps, codes: &mut [i64]) -> Option<()> {
        let Transform { translation, rotation, scale } = self.transform;
        translation.to_codes(grid(self.steps[0]), &mut codes[..3])?;
        rotation.to_codes(grid(self.steps[1]), &mut codes[3..6])?;
        let exact = [scale.x, scale.y, scale.z, self.steps[0], self.steps[1]];
        for ((code, value), usual) in codes[6..].iter_mut().zip(exact).zip(Self::USUAL) {
            *code = i64::from(value.to_bits()) - i64::from(usual.to_bits());
        }
        scale.is_finite().then_some(())
    }

    fn from_codes(codes: &[i64], _: Steps) -> Self {
        let exact = |at: usize| {
            f32::from_bits(Self::USUAL[at].to_bits().wrapping_add(codes[6 + at] as u32))
        };
        let steps = [exact(3), exact(4)];
        let transform = Transform {
            translation: Vec3::from_codes(&codes[..3], grid(steps[0])),
            rotation: Quat::from_codes(&codes[3..6], grid(steps[1])),
            scale: Vec3::from_array([0, 1, 2].map(exact)),
        };
        Self { transform, steps }
    }
}

impl Interpolate for Pose {
    fn interpolate(&self, to: &Self, t: f32) -> Self {
        Self { transform: self.transform.interpolate(&to.transform, t), ..*to }
    }
}

fn synced(world: &World, entity: Entity) -> Option<Synced> {
    let found = world.get_entity(entity).ok()?;
    let (settings, transform) = (found.get::<SyncTransform>()?.settings, *found.get()?);
    Some(Synced { settings, pose: Pose { transform, steps: settings.steps } })
}

fn storage() -> Storage {
    Storage {
        read: |world, entity, read| {
            synced(world, entity).into_iter().for_each(|synced| read(&synced))
        },
        write: |world, entity, write| {
            let Some(mut synced) = synced(world, entity) else { return };
            write(&mut synced);
            if let Some(mut transform) = world.get_mut(entity) {
                *transform = synced.pose.transform;
            }
            if let Some(sync) = world.get_mut::<SyncTransform>(entity) {
                sync.map_unchanged(|sync| &mut sync.settings).set_if_neq(synced.settings);
            }
        },
        insert: |entity, mut values| {
            let sync = SyncTransform { settings: values.take(), ..SyncTransform::default() };
            entity.insert((sync, values.take::<Pose>().transform));
        },
        exact: true,
        scanner: scanner::<(With<SyncTransform>, Or<(Changed<Transform>, Changed<SyncTransform>)>)>,
        overrides: Some(|world, entity| {
            let Settings { from_owner, interval, .. } =
                world.get::<SyncTransform>(entity)?.settings;
            Some(Overrides { interval, from_owner })
        }),
    }
}

pub(crate) fn plugin(app: &mut App) {
    let pose = Value { clone: Pose::clone, format: Format::Quantized(quantizer(1.0)) };
    let mut fields = Description::<Synced>::new("netsync::SyncTransform".into());
    fields.add(Field::new(
        "settings",
        |s: &Synced| &s.settings,
        |s| &mut s.settings,
        Settings::value(),
    ));
    fields.add(
        Field::new("transform", |s: &Synced| &s.pose, |s| &mut s.pose, pose)
            .from_owner()
            .interpolate(Pose::interpolate),
    );
    component::register::<SyncTransform, _>(app.world_mut(), fields, storage());
}

pub(crate) fn add_validator(
    app: &mut App,
    system: BoxedSystem<OwnerWrite<'static, Transform>, Verdict<Transform>>,
) {
    plugin(app);
    let system = app.world_mut().register_boxed_system(system);
    let with_transform = |pose: &Pose, transform| Pose { transform, ..*pose };
    let validator = authority::validator(
        system,
        "SyncTransform".into(),
        |pose: &Pose| &pose.transform,
        with_transform,
    );
    if let Some(component) =
        Registry::edit(app.world_mut()).components.find_mut(TypeId::of::<SyncTransform>())
    {
        component.fields[POSE].validators.push(validator);
    }
}

/// Keeps a jump out of the entity's velocity.
pub(crate) fn note_jump(world: &mut World, entity: Entity) {
    if let Some(mut sync) = world.get_mut::<SyncTransform>(entity) {
        sync.bypass_change_detection().last_shown = None;
    }
}

pub(crate) fn measure_velocity(
    time: Res<Time<Real>>,
    mut movers: Query<(&Transform, &mut SyncTransform)>,
) {
    let seconds = time.delta_secs();
    for (transform, mut sync) in movers.iter_mut().filter(|_| seconds > 0.0) {
        // A change would have the server compare it every tick.
        let sync = sync.bypass_change_detection();
        let shown = (transform.translation, transform.rotation);
        let before = sync.last_shown.replace(shown).unwrap_or(shown);
        let turn =
            if shown.1 == before.1 { Quat::IDENTITY } else { shown.1 * before.1.conjugate() };
        sync.velocity = (shown.0 - before.0) / seconds;
        sync.angular_velocity = if turn.w < 0.0 { -turn } else { turn }.to_scaled_axis() / seconds;
    }
}
