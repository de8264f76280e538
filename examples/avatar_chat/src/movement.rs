//! How an avatar's owner moves it. These are plain writes to `Transform` and `Gait`.

use bevy::prelude::*;
use netsync::prelude::*;

use crate::protocol::Gait;

/// In metres and seconds.
pub(crate) const WALK_SPEED: f32 = 2.0;
pub(crate) const RUN_SPEED: f32 = 5.0;
const TURN_RATE: f32 = 2.4;
const JUMP_SPEED: f32 = 5.0;
const GRAVITY: f32 = 14.0;
/// Avatars walk on a ring between the fountain and the hedge.
pub(crate) const FOUNTAIN_RADIUS: f32 = 2.0;
pub(crate) const PLAZA_RADIUS: f32 = 13.0;
const BODY_RADIUS: f32 = 0.4;

/// What the keys or a bot want of the player's own avatar.
#[derive(Component, Default)]
#[require(Rise)]
pub(crate) struct Intent {
    /// Both from -1 to 1; a positive turn is to the left.
    pub(crate) forward: f32,
    pub(crate) turn: f32,
    pub(crate) run: bool,
    pub(crate) jump: bool,
}

#[derive(Component, Default)]
pub(crate) struct Rise(f32);

pub(crate) fn plugin(app: &mut App) {
    app.add_systems(Update, walk).add_observer(
        |mine: On<Add, LocallyOwned>, mut commands: Commands| {
            commands.entity(mine.entity).try_insert(Intent::default());
        },
    );
}

/// Where a player comes in: around the fountain, facing it.
pub(crate) fn entrance(id: ClientId) -> Transform {
    let around = Quat::from_rotation_y((id.get() % 1000) as f32 * 2.4);
    Transform::from_translation(around * Vec3::Z * 5.5).with_rotation(around)
}

/// Whether walking and jumping can lead there.
pub(crate) fn is_possible(avatar: &Transform) -> bool {
    let highest = JUMP_SPEED * JUMP_SPEED / (2.0 * GRAVITY);
    (FOUNTAIN_RADIUS..=PLAZA_RADIUS).contains(&avatar.translation.xz().length())
        && (0.0..=highest + 0.1).contains(&avatar.translation.y)
        && avatar.scale == Vec3::ONE
}

pub(crate) fn walk(
    time: Res<Time>,
    mut avatars: Query<(&Intent, &mut Rise, &mut Transform, &mut Gait)>,
) {
    let seconds = time.delta_secs();
    for (intent, mut rise, mut transform, mut gait) in &mut avatars {
        transform.rotation = (Quat::from_rotation_y(intent.turn * TURN_RATE * seconds)
            * transform.rotation)
            .normalize();
        let speed = intent.forward * if intent.run { RUN_SPEED } else { WALK_SPEED };
        let ahead = (transform.translation + transform.forward() * speed * seconds).xz();
        let ground = ahead.clamp_length(FOUNTAIN_RADIUS + BODY_RADIUS, PLAZA_RADIUS - BODY_RADIUS);

        if transform.translation.y <= 0.0 {
            rise.0 = if intent.jump { JUMP_SPEED } else { 0.0 };
        }
        // The exact arc, so that a jump is as high at any frame rate.
        let height = transform.translation.y + (rise.0 - GRAVITY * seconds / 2.0) * seconds;
        rise.0 -= GRAVITY * seconds;
        transform.translation = vec3(ground.x, height.max(0.0), ground.y);
        gait.set_if_neq(match intent {
            _ if height > 0.0 => Gait::Jump,
            Intent { forward: 0.0, .. } => Gait::Idle,
            Intent { run: true, .. } => Gait::Run,
            _ => Gait::Walk,
        });
    }
}
