//! A person made of capsules, with joints that follow a [`Pose`].

use std::f32::consts::{PI, TAU};

use bevy::{ecs::system::SystemParam, prelude::*};

use super::matte;

const WAVE_SECONDS: f32 = 1.6;
const KICK_SECONDS: f32 = 0.35;
const TACKLE_SECONDS: f32 = 0.9;
const HIP_HEIGHT: f32 = 0.82;

/// What a figure is doing. The game sets it, and the joints follow.
#[derive(Component, Default)]
#[require(Transform, Visibility)]
pub struct Pose {
    /// Metres a second over the ground, which sets the pace of the steps.
    pub speed: f32,
    /// Longer strides, bent arms and a lean.
    pub running: bool,
    /// In the air.
    pub jumping: bool,
    /// Steps backwards, leaning back.
    pub backing: bool,
    /// Radians that the head is turned to the left.
    pub neck: f32,
    wave_left: f32,
    kick_left: f32,
    tackle_left: f32,
    stride: f32,
}

impl Pose {
    /// Waves once.
    pub fn wave(&mut self) {
        self.wave_left = WAVE_SECONDS;
    }

    /// Kicks once, with the right foot.
    pub fn kick(&mut self) {
        self.kick_left = KICK_SECONDS;
    }

    /// Slides in feet first, and gets up again.
    pub fn tackle(&mut self) {
        self.tackle_left = TACKLE_SECONDS;
    }
}

#[derive(Clone, Copy)]
enum Part {
    Pelvis,
    Spine,
    Neck,
    Shoulder,
    Elbow,
    Hip,
    Knee,
}

#[derive(Component)]
struct Joint {
    figure: Entity,
    part: Part,
    /// 1 on the right, -1 on the left.
    side: f32,
}

#[derive(Resource)]
struct Kit {
    limb: Handle<Mesh>,
    torso: Handle<Mesh>,
    ball: Handle<Mesh>,
    skin: Handle<StandardMaterial>,
    dark: Handle<StandardMaterial>,
}

impl FromWorld for Kit {
    fn from_world(world: &mut World) -> Self {
        Self {
            limb: world.add_asset(Capsule3d::new(0.075, 0.27).mesh().longitudes(12).latitudes(8)),
            torso: world.add_asset(Capsule3d::new(0.21, 0.3).mesh().longitudes(16).latitudes(10)),
            ball: world.add_asset(Sphere::new(1.0).mesh().uv(20, 14)),
            skin: world.add_asset(matte(Color::srgb(0.96, 0.8, 0.66))),
            dark: world.add_asset(matte(Color::srgb(0.16, 0.18, 0.26))),
        }
    }
}

pub(super) fn plugin(app: &mut App) {
    app.init_resource::<Kit>().add_systems(PostUpdate, animate.before(TransformSystems::Propagate));
}

/// Builds figures.
#[derive(SystemParam)]
pub struct Figures<'w, 's> {
    commands: Commands<'w, 's>,
    kit: Res<'w, Kit>,
    materials: ResMut<'w, Assets<StandardMaterial>>,
}

impl Figures<'_, '_> {
    /// Gives `figure` a [`Pose`] and a body that stands on its origin and faces forward, to -Z.
    pub fn dress(&mut self, figure: Entity, shirt: Color) {
        let Self { commands, kit, materials } = self;
        let shirt = materials.add(matte(shirt));
        let shape =
            |mesh: &Handle<Mesh>, material: &Handle<StandardMaterial>, at: Vec3, scale: Vec3| {
                (
                    Mesh3d(mesh.clone()),
                    MeshMaterial3d(material.clone()),
                    Transform::from_translation(at).with_scale(scale),
                )
            };
        let joint = |part, side, at| {
            (Joint { figure, part, side }, Transform::from_translation(at), Visibility::Inherited)
        };
        let limb = |material, length: f32| {
            shape(&kit.limb, material, Vec3::NEG_Y * length / 2.0, Vec3::splat(length / 0.32))
        };
        let ball = |material, at, radius| shape(&kit.ball, material, at, Vec3::splat(radius));

        commands.entity(figure).insert(Pose::default());
        let pelvis = (joint(Part::Pelvis, 1.0, Vec3::Y * HIP_HEIGHT), ChildOf(figure));
        let pelvis = commands.spawn(pelvis).id();
        let torso = shape(&kit.torso, &shirt, vec3(0.0, 0.28, 0.0), vec3(1.05, 1.0, 0.8));
        let spine = (joint(Part::Spine, 1.0, Vec3::ZERO), ChildOf(pelvis), children![torso]);
        let spine = commands.spawn(spine).id();
        let head = (
            joint(Part::Neck, 1.0, Vec3::Y * 0.8),
            ChildOf(spine),
            children![
                ball(&kit.skin, Vec3::ZERO, 0.2),
                ball(&kit.dark, vec3(0.0, 0.05, 0.035), 0.2)
            ],
        );
        let head = commands.spawn(head).id();
        for side in [-1.0, 1.0] {
            commands.spawn((ball(&kit.dark, vec3(side * 0.07, 0.01, -0.18), 0.025), ChildOf(head)));
            let forearm =
                (joint(Part::Elbow, side, Vec3::NEG_Y * 0.27), children![limb(&kit.skin, 0.25)]);
            let shoulder = joint(Part::Shoulder, side, vec3(side * 0.26, 0.5, 0.0));
            commands.spawn((shoulder, ChildOf(spine), children![limb(&shirt, 0.27), forearm]));
            let shin =
                (joint(Part::Knee, side, Vec3::NEG_Y * 0.39), children![limb(&kit.dark, 0.37)]);
            let hip = joint(Part::Hip, side, Vec3::X * side * 0.11);
            commands.spawn((hip, ChildOf(pelvis), children![limb(&kit.dark, 0.39), shin]));
        }
    }
}

fn animate(
    time: Res<Time>,
    mut poses: Query<&mut Pose>,
    mut joints: Query<(&Joint, &mut Transform)>,
) {
    for mut pose in &mut poses {
        let metres_per_cycle = if pose.running { 3.2 } else { 1.7 };
        let metres = time.delta_secs() * if pose.backing { -pose.speed } else { pose.speed };
        let Pose { stride, wave_left, kick_left, tackle_left, .. } = &mut *pose;
        *stride = (*stride + TAU * metres / metres_per_cycle) % TAU;
        for left in [wave_left, kick_left, tackle_left] {
            *left = (*left - time.delta_secs()).max(0.0);
        }
    }
    for (joint, mut transform) in &mut joints {
        let Ok(pose) = poses.get(joint.figure) else { continue };
        match joint.part {
            Part::Neck => {
                transform.rotation = Quat::from_rotation_y(pose.neck);
                continue;
            }
            Part::Pelvis => {
                let height = if pose.tackle_left > 0.0 { 0.25 } else { HIP_HEIGHT };
                transform.translation.y.smooth_nudge(&height, 18.0, time.delta_secs());
            }
            _ => {}
        }
        let (forward, outward) = angles(joint, pose, time.elapsed_secs_wrapped());
        let target = Quat::from_rotation_z(outward * joint.side) * Quat::from_rotation_x(forward);
        let quickness = if pose.kick_left > 0.0 { 35.0 } else { 18.0 };
        transform.rotation.smooth_nudge(&target, quickness, time.delta_secs());
    }
}

/// How far a joint swings its limb forward and outward.
fn angles(joint: &Joint, pose: &Pose, seconds: f32) -> (f32, f32) {
    let reach = pose.speed.min(1.0) * if pose.running { 1.0 } else { 0.6 };
    let (swing, lift) = (pose.stride + if joint.side > 0.0 { PI } else { 0.0 }).sin_cos();
    let breath = (seconds * 1.8).sin() * 0.03;
    let waving = pose.wave_left > 0.0 && joint.side > 0.0;
    let (kicking, tackling) = (pose.kick_left > 0.0, pose.tackle_left > 0.0);
    match joint.part {
        Part::Hip if kicking && joint.side > 0.0 => (1.35, 0.1),
        Part::Knee if kicking && joint.side > 0.0 => (-0.1, 0.0),
        Part::Pelvis if tackling => (1.15, 0.0),
        Part::Spine if tackling => (-0.35, 0.0),
        Part::Shoulder if tackling => (-0.7, 0.7),
        Part::Hip if tackling => (0.65 - 0.35 * joint.side, 0.1),
        Part::Knee if tackling => (if joint.side > 0.0 { 0.0 } else { -1.4 }, 0.0),
        Part::Shoulder if kicking => (-0.6 * joint.side, 0.8),
        Part::Spine if kicking || pose.backing => (0.18, 0.0),
        Part::Shoulder if waving => (0.0, 2.3),
        Part::Elbow if waving => (0.0, 0.5 + (pose.wave_left * 14.0).sin() * 0.6),
        Part::Shoulder if pose.jumping => (0.4, 1.3),
        Part::Hip if pose.jumping => (0.6 + 0.3 * joint.side, 0.05),
        Part::Knee if pose.jumping => (-1.3, 0.0),
        Part::Pelvis | Part::Neck => (0.0, 0.0),
        Part::Spine => (if pose.running { -0.22 } else { breath * 0.5 }, 0.0),
        Part::Shoulder => (-swing * reach, 0.12 + breath),
        Part::Elbow => (if pose.running { 1.4 } else { 0.2 }, 0.0),
        Part::Hip => (swing * reach, 0.0),
        Part::Knee => (-lift.max(0.0) * reach * 1.6, 0.0),
    }
}
