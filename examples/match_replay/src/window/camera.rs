//! A camera in the stands. It follows the play, until it is far enough back to see all of it.

use bevy::{
    input::mouse::{AccumulatedMouseScroll, MouseScrollUnit},
    light::{CascadeShadowConfig, CascadeShadowConfigBuilder},
    prelude::*,
};
use example_support::window::overhead::OverheadSystems;
use netsync::prelude::*;

use super::Placing;
use crate::protocol::{Ball, Trainee};

const NEAREST: f32 = 16.0;
const USUAL: f32 = 50.0;
const FURTHEST: f32 = 112.0;
/// From the spot that it looks at.
const DIRECTION: Vec3 = vec3(0.0, 0.6, 0.8);

#[derive(Component)]
struct Rig {
    focus: Vec3,
    distance: f32,
    wanted_distance: f32,
}

pub(super) fn plugin(app: &mut App) {
    let rig = || {
        (Camera3d::default(), Rig { focus: Vec3::ZERO, distance: USUAL, wanted_distance: USUAL })
    };
    app.add_systems(Startup, move |mut commands: Commands| _ = commands.spawn(rig()))
        .add_systems(Update, zoom)
        .add_systems(
            PostUpdate,
            follow.after(Placing).before(OverheadSystems).before(TransformSystems::Propagate),
        );
}

fn zoom(
    keys: Res<ButtonInput<KeyCode>>,
    wheel: Res<AccumulatedMouseScroll>,
    mut rig: Single<&mut Rig>,
) {
    let notches = match wheel.unit {
        MouseScrollUnit::Line => wheel.delta.y,
        MouseScrollUnit::Pixel => wheel.delta.y / 40.0,
    };
    rig.wanted_distance = (rig.wanted_distance * 0.85_f32.powf(notches)).clamp(NEAREST, FURTHEST);
    if keys.just_pressed(KeyCode::KeyC) {
        rig.wanted_distance = if rig.wanted_distance < FURTHEST { FURTHEST } else { USUAL };
    }
}

fn follow(
    time: Res<Time>,
    subjects: Query<
        &Transform,
        (Or<(With<Ball>, (With<Trainee>, With<LocallyOwned>))>, Without<Rig>),
    >,
    camera: Single<(&mut Rig, &mut Transform)>,
    mut shadows: Single<&mut CascadeShadowConfig>,
) {
    let (mut rig, mut transform) = camera.into_inner();
    let Rig { focus, distance, wanted_distance } = &mut *rig;
    distance.smooth_nudge(wanted_distance, 6.0, time.delta_secs());
    let subject = subjects.iter().next().map_or(Vec3::ZERO, |subject| subject.translation);
    let overview = f32::inverse_lerp(USUAL * 0.7, FURTHEST, *distance).clamp(0.0, 1.0);
    focus.smooth_nudge(&subject.lerp(Vec3::Z * 6.0, overview), 2.5, time.delta_secs());
    *transform =
        Transform::from_translation(*focus + DIRECTION * *distance).looking_at(*focus, Vec3::Y);
    // The shadow map covers only the depths at which there is grass.
    **shadows = CascadeShadowConfigBuilder {
        num_cascades: 1,
        minimum_distance: *distance * 0.5,
        maximum_distance: *distance * 1.7,
        ..default()
    }
    .build();
}
