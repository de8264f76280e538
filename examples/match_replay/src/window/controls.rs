//! Keys and clicks, which become commands.

use std::{f32::consts::PI, time::Duration};

use bevy::{prelude::*, ui::RelativeCursorPosition};
use netsync::prelude::*;

use super::{hud::Timeline, lights::Night};
use crate::{
    practice::TURN_TIME,
    protocol::{Action, Control, Gait, Order, Playback, SendBall, Trainee},
};

pub(super) const REPLAY_HELP: &str = "Space: pause  ·  Up, Down: speed  ·  Left, Right, Home or the bar: seek  ·  N: night  ·  C, wheel: camera";
pub(super) const PRACTICE_HELP: &str = "Left click: run  ·  Right click: send the ball  ·  A, D: body  ·  Q, E: neck  ·  Z, X: view width  ·  S, W: view range\n\
    1: idle  ·  2: dash  ·  3: backing  ·  K: kick  ·  T: tackle  ·  N: night  ·  C, wheel: camera";

const SEEK_FRAMES: f64 = 50.0;

/// These repeat while they are held, each as the move before it ends.
const HELD: [(KeyCode, Order); 8] = [
    (KeyCode::KeyA, Order::TurnBody(-PI / 4.0)),
    (KeyCode::KeyD, Order::TurnBody(PI / 4.0)),
    (KeyCode::KeyQ, Order::TurnNeck(-PI / 6.0)),
    (KeyCode::KeyE, Order::TurnNeck(PI / 6.0)),
    (KeyCode::KeyZ, Order::WidenView(-PI / 6.0)),
    (KeyCode::KeyX, Order::WidenView(PI / 6.0)),
    (KeyCode::KeyS, Order::ExtendView(-3.0)),
    (KeyCode::KeyW, Order::ExtendView(3.0)),
];

const TAPPED: [(KeyCode, Order); 5] = [
    (KeyCode::Digit1, Order::Keep(Gait::Idle)),
    (KeyCode::Digit2, Order::Keep(Gait::Dash)),
    (KeyCode::Digit3, Order::Keep(Gait::Backing)),
    (KeyCode::KeyK, Order::Perform(Action::Kick)),
    (KeyCode::KeyT, Order::Perform(Action::Tackle)),
];

/// A system that asks for this runs only on the practice pitch.
type Mine<'w, 's> = Single<'w, 's, Entity, (With<Trainee>, With<LocallyOwned>)>;

pub(super) fn plugin(app: &mut App) {
    app.add_systems(
        Update,
        (
            (replay_keys, click_timeline).run_if(resource_exists::<Playback>),
            (practice_keys, click_pitch).chain(),
            toggle_night,
        ),
    );
}

fn toggle_night(keys: Res<ButtonInput<KeyCode>>, mut night: ResMut<Night>) {
    if keys.just_pressed(KeyCode::KeyN) {
        night.0 = !night.0;
    }
}

fn replay_keys(keys: Res<ButtonInput<KeyCode>>, playback: Res<Playback>, mut commands: Commands) {
    for key in keys.get_just_pressed() {
        commands.send_command(match key {
            KeyCode::Space if playback.paused => Control::Play,
            KeyCode::Space => Control::Pause,
            KeyCode::ArrowUp => Control::Speed(playback.speed * 2.0),
            KeyCode::ArrowDown => Control::Speed(playback.speed / 2.0),
            KeyCode::ArrowLeft => Control::Seek((playback.frame - SEEK_FRAMES) as u32),
            KeyCode::ArrowRight => Control::Seek((playback.frame + SEEK_FRAMES) as u32),
            KeyCode::Home => Control::Seek(0),
            _ => continue,
        });
    }
}

fn click_timeline(
    buttons: Res<ButtonInput<MouseButton>>,
    cursor: Single<&RelativeCursorPosition, With<Timeline>>,
    playback: Res<Playback>,
    mut commands: Commands,
) {
    let is_click = buttons.just_pressed(MouseButton::Left) && cursor.cursor_over();
    if let Some(from_centre) = cursor.normalized.filter(|_| is_click) {
        let frame = (from_centre.x + 0.5) * playback.last_frame as f32;
        commands.send_command(Control::Seek(frame.round() as u32));
    }
}

fn practice_keys(
    time: Res<Time<Real>>,
    keys: Res<ButtonInput<KeyCode>>,
    mine: Mine,
    mut repeat_at: Local<[Duration; HELD.len()]>,
    mut commands: Commands,
) {
    let mut trainee = commands.entity(*mine);
    for ((key, order), repeat_at) in HELD.into_iter().zip(&mut *repeat_at) {
        if keys.just_pressed(key) || keys.pressed(key) && time.elapsed() >= *repeat_at {
            *repeat_at = time.elapsed() + TURN_TIME;
            trainee.send_command(order);
        }
    }
    for (_, order) in TAPPED.into_iter().filter(|&(key, _)| keys.just_pressed(key)) {
        trainee.send_command(order);
    }
}

fn click_pitch(
    buttons: Res<ButtonInput<MouseButton>>,
    window: Single<&Window>,
    camera: Single<(&Camera, &GlobalTransform)>,
    mine: Mine,
    mut commands: Commands,
) {
    let (camera, eye) = *camera;
    let ray = window.cursor_position().and_then(|at| camera.viewport_to_world(eye, at).ok());
    let ground = InfinitePlane3d::new(Vec3::Y);
    let Some(spot) = ray.and_then(|ray| ray.plane_intersection_point(Vec3::ZERO, ground)) else {
        return;
    };
    if buttons.just_pressed(MouseButton::Left) {
        commands.entity(*mine).send_command(Order::RunTo(spot.xz()));
    }
    if buttons.just_pressed(MouseButton::Right) {
        commands.send_command(SendBall(spot.xz()));
    }
}
