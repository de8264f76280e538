//! A ready-made synced `Transform`.
//!
//! On the wire, an entity's `Transform` and [`SyncTransform`] are one component, [`Synced`], with two
//! fields: the [`Settings`] on the reliable lane, and the [`Pose`] on the motion lane.

use std::{
    any::{Any, TypeId},
    ops::Range,
    time::Duration,
};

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
        bundle::{Part, Parts},
        component,
        description::{Description, Values},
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
    /// Where the entity was shown in the previous frame, unless it has jumped since.
    #[reflect(ignore)]
    last_shown: Option<ShownPose>,
    #[reflect(ignore)]
    velocity: Vec3,
    #[reflect(ignore)]
    angular_velocity: Vec3,
}

/// The parts of a shown `Transform` from which velocities are measured.
#[derive(Clone, Copy, Debug)]
struct ShownPose {
    translation: Vec3,
    rotation: Quat,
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

/// The steps to which a `Transform` is quantized.
#[derive(Clone, Copy)]
struct Precision {
    /// The step of the translation, in world units.
    translation: f32,
    /// The step of the rotation, in radians.
    rotation: f32,
}

impl Precision {
    const DEFAULT: Self = Self { translation: 0.01, rotation: 0.005 };
}

impl SyncTransform {
    /// The owner writes the `Transform`, as for a `from_owner` field. Check its moves with
    /// [`add_transform_validator`](crate::NetSyncAppExt::add_transform_validator).
    pub fn from_owner() -> Self {
        Self { settings: Settings { from_owner: true, ..Settings::default() }, ..Self::default() }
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
    /// it for a walk animation or a kinematic body. A teleport doesn't count as movement. On a
    /// dedicated server it is zero.
    pub fn velocity(&self) -> Vec3 {
        self.velocity
    }

    /// Like [`velocity`](Self::velocity), for the rotation: the axis that the entity turns about,
    /// scaled by its speed in radians a second.
    pub fn angular_velocity(&self) -> Vec3 {
        self.angular_velocity
    }
}

fn checked_step(step: f32) -> f32 {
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

/// The index of [`Synced::pose`] among the fields that [`plugin`] describes.
const POSE: FieldIndex = FieldIndex(1);

/// A `Transform` as it is sent. It carries its own precision, because that is set for each entity.
/// Numbers that don't change cost nothing on the wire.
///
/// The names of this type and of [`Settings`] are part of the handshake.
#[derive(Clone, Copy)]
struct Pose {
    transform: Transform,
    precision: Precision,
}

impl Pose {
    const TRANSLATION_CODES: Range<usize> = 0..3;
    const ROTATION_CODES: Range<usize> = 3..6;
    /// The scale's three axes and the two steps are sent exactly. The code of each is the difference
    /// between its bits and those of its usual value, and so is usually zero.
    const EXACT_CODES: Range<usize> = 6..11;
    const USUAL_EXACT_VALUES: [f32; 5] =
        [1.0, 1.0, 1.0, Precision::DEFAULT.translation, Precision::DEFAULT.rotation];
}

/// The step that a float's decimal form stands for, so that multiples of 0.01 come back exactly.
fn decimal_steps(step: f32) -> Steps {
    Steps::new(1.0 / f64::from(step.recip()))
}

impl Quantize for Pose {
    const CODES: usize = Self::EXACT_CODES.end;

    fn to_codes(&self, _: Steps, codes: &mut [i64]) -> Option<()> {
        let Transform { translation, rotation, scale } = self.transform;
        let precision = self.precision;
        translation
            .to_codes(decimal_steps(precision.translation), &mut codes[Self::TRANSLATION_CODES])?;
        rotation.to_codes(decimal_steps(precision.rotation), &mut codes[Self::ROTATION_CODES])?;
        let exact = [scale.x, scale.y, scale.z, precision.translation, precision.rotation];
        for (index, code) in codes[Self::EXACT_CODES].iter_mut().enumerate() {
            let usual = Self::USUAL_EXACT_VALUES[index];
            *code = i64::from(exact[index].to_bits()) - i64::from(usual.to_bits());
        }
        scale.is_finite().then_some(())
    }

    fn from_codes(codes: &[i64], _: Steps) -> Self {
        let exact_codes = &codes[Self::EXACT_CODES];
        let [scale_x, scale_y, scale_z, translation, rotation] = std::array::from_fn(|index| {
            let usual = Self::USUAL_EXACT_VALUES[index];
            f32::from_bits(usual.to_bits().wrapping_add(exact_codes[index] as u32))
        });
        let precision = Precision { translation, rotation };
        let translation_steps = decimal_steps(precision.translation);
        let rotation_steps = decimal_steps(precision.rotation);
        let transform = Transform {
            translation: Vec3::from_codes(&codes[Self::TRANSLATION_CODES], translation_steps),
            rotation: Quat::from_codes(&codes[Self::ROTATION_CODES], rotation_steps),
            scale: Vec3::new(scale_x, scale_y, scale_z),
        };
        Self { transform, precision }
    }
}

impl Interpolate for Pose {
    fn interpolate(&self, to: &Self, t: f32) -> Self {
        Self { transform: self.transform.interpolate(&to.transform, t), ..*to }
    }
}

impl Synced {
    /// Copies the values out of the entity's two components.
    fn from_entity(world: &World, entity: Entity) -> Option<Self> {
        let found = world.get_entity(entity).ok()?;
        let settings = found.get::<SyncTransform>()?.settings;
        let transform = *found.get::<Transform>()?;
        Some(Self { settings, pose: Pose { transform, precision: settings.precision() } })
    }

    /// Tells the schema how to reach the two components as if they were one.
    fn storage() -> Storage {
        type EitherChanged = Or<(Changed<Transform>, Changed<SyncTransform>)>;
        Storage {
            read: Self::read,
            write: Self::write,
            // Both components are mutable.
            modify: |_, _| {},
            build: Self::build,
            take: None,
            exact: true,
            scanner: scanner::<(With<SyncTransform>, EitherChanged)>,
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
        if let Some(mut transform) = world.get_mut::<Transform>(entity) {
            *transform = synced.pose.transform;
        }
        if let Some(sync) = world.get_mut::<SyncTransform>(entity) {
            sync.map_unchanged(|sync| &mut sync.settings).set_if_neq(synced.settings);
        }
    }

    fn build(mut values: Values, parts: &mut Parts) {
        let settings = values.take::<Settings>();
        let pose = values.take::<Pose>();
        parts.push(Part::new(pose.transform));
        parts.push(Part::new(SyncTransform { settings, ..SyncTransform::default() }));
    }

    fn overrides(world: &World, entity: Entity) -> Option<Overrides> {
        let Settings { from_owner, interval, .. } = world.get::<SyncTransform>(entity)?.settings;
        Some(Overrides { interval, from_owner })
    }
}

/// Registers [`SyncTransform`] as a synced component.
pub(crate) fn plugin(app: &mut App) {
    let settings = Field::new(
        "settings",
        |synced: &Synced| &synced.settings,
        |synced| &mut synced.settings,
        Settings::value(),
    );
    // A pose ignores the quantizer's step, and uses its own precision.
    let pose_value = Value { clone: Pose::clone, format: Format::Quantized(quantizer(1.0)) };
    let pose = Field::new(
        "transform",
        |synced: &Synced| &synced.pose,
        |synced| &mut synced.pose,
        pose_value,
    );
    let mut description = Description::<Synced>::new("netsync::SyncTransform".into());
    description.expects_networked = true;
    description.add(settings);
    description.add(pose.from_owner().interpolate(Pose::interpolate));
    component::register::<SyncTransform, _>(app.world_mut(), description, Synced::storage());
}

/// Adds a validator of owners' writes, which sees only the `Transform` of each [`Pose`].
pub(crate) fn add_validator(
    app: &mut App,
    system: BoxedSystem<OwnerWrite<'static, Transform>, Verdict<Transform>>,
) {
    // A game may add its validator before it adds `NetSyncPlugin`.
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

/// Sets each entity's velocities from how far it has been seen to move since the previous frame.
pub(crate) fn measure_velocity(
    time: Res<Time<Real>>,
    mut movers: Query<(&Transform, &mut SyncTransform)>,
) {
    if time.delta().is_zero() {
        return;
    }
    let seconds = time.delta_secs();
    for (transform, mut sync) in &mut movers {
        // If this counted as a change, the server would compare the component at every tick.
        let sync = sync.bypass_change_detection();
        let shown = ShownPose { translation: transform.translation, rotation: transform.rotation };
        let before = sync.last_shown.replace(shown).unwrap_or(shown);
        sync.velocity = (shown.translation - before.translation) / seconds;
        sync.angular_velocity =
            shortest_turn(before.rotation, shown.rotation).to_scaled_axis() / seconds;
    }
}

/// The rotation that leads from `from` to `to` the short way round.
fn shortest_turn(from: Quat, to: Quat) -> Quat {
    // Rounding in the product must not make an entity at rest seem to turn.
    if to == from {
        return Quat::IDENTITY;
    }
    let turn = to * from.conjugate();
    if turn.w < 0.0 { -turn } else { turn }
}
