//! The keys that move the player's avatar, and the camera that follows it.

use bevy::{input_focus::InputFocus, prelude::*, text::EditableText};
use example_support::window::{SKY, figure::Pose, overhead::OverheadSystems};
use netsync::prelude::*;

use crate::{
    movement::{self, Intent},
    player::Voice,
};

pub(super) fn plugin(app: &mut App) {
    app.add_systems(Startup, add_camera)
        .add_systems(Update, steer.before(movement::walk))
        .add_systems(PostUpdate, follow.after(NetSyncSystems::Interpolate).before(OverheadSystems));
}

fn add_camera(mut commands: Commands) {
    let haze = DistanceFog {
        color: SKY,
        falloff: FogFalloff::Linear { start: 25.0, end: 130.0 },
        ..default()
    };
    commands.spawn((
        Camera3d::default(),
        haze,
        Transform::from_xyz(0.0, 5.0, 13.0).looking_at(Vec3::Y, Vec3::Y),
    ));
}

fn steer(
    keys: Res<ButtonInput<KeyCode>>,
    focus: Res<InputFocus>,
    fields: Query<(), With<EditableText>>,
    avatar: Single<(&mut Intent, &mut Pose)>,
    mut voice: Voice,
) {
    use KeyCode::*;
    let (mut intent, mut pose) = avatar.into_inner();
    if focus.get().is_some_and(|focused| fields.contains(focused)) {
        *intent = Intent::default();
        return;
    }
    // A tap can be over within one slow frame.
    let down = |codes: [KeyCode; 2]| keys.any_pressed(codes) || keys.any_just_pressed(codes);
    let axis = |more, less| f32::from(i8::from(down(more)) - i8::from(down(less)));
    *intent = Intent {
        forward: axis([KeyW, ArrowUp], [KeyS, ArrowDown]),
        turn: axis([KeyA, ArrowLeft], [KeyD, ArrowRight]),
        run: down([ShiftLeft, ShiftRight]),
        jump: down([Space; 2]),
    };
    if keys.just_pressed(KeyF) {
        voice.use_ball();
    }
    if keys.just_pressed(KeyE) {
        pose.wave();
        voice.wave();
    }
}

fn follow(
    time: Res<Time>,
    avatar: Single<&Transform, With<Intent>>,
    mut camera: Single<&mut Transform, (With<Camera>, Without<Intent>)>,
) {
    let feet = avatar.translation.with_y(0.0);
    let behind = feet + avatar.back() * 5.2 + Vec3::Y * 3.2;
    camera.translation.smooth_nudge(&behind, 5.0, time.delta_secs());
    camera.look_at(feet + Vec3::Y * 1.7, Vec3::Y);
}
