//! What is the same in both games: how a runner moves, and what its player does.

use bevy::prelude::*;

const SPEED: f32 = 6.0;

/// What a player wants in one step.
#[derive(Clone, Copy)]
pub(crate) struct Wish {
    pub(crate) stick: Vec2,
    pub(crate) yaw: f32,
    pub(crate) pitch: f32,
    pub(crate) crouch: bool,
}

/// The player's hand, which rests only at the end. Each player's is at another point of the same movements.
#[derive(Resource)]
pub(crate) struct Hand {
    pub(crate) player: usize,
    pub(crate) is_resting: bool,
}

impl Hand {
    pub(crate) fn wish(&self, time: &Time<Real>) -> Wish {
        let now = time.elapsed_secs() + self.player as f32 * 7.0;
        Wish {
            stick: if self.is_resting { Vec2::ZERO } else { Vec2::from_angle(now * 2.3) },
            yaw: 2.0 * (now * 1.5).sin(),
            pitch: 0.5 * (now * 2.1).sin(),
            crouch: now % 3.0 < 1.0,
        }
    }
}

pub(crate) fn run(wish: Wish, seconds: f32, position: &mut Vec3, velocity: &mut Vec3) {
    let stick = wish.stick.clamp_length_max(if wish.crouch { 0.5 } else { 1.0 });
    let wanted = Quat::from_rotation_y(wish.yaw) * vec3(stick.x, 0.0, stick.y) * SPEED;
    *velocity = velocity.move_towards(wanted, 40.0 * seconds);
    *position += *velocity * seconds;
}
