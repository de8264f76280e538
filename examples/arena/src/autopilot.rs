//! Plays for a bot, or for a player who has no window. Like a person, it only writes `Controls`.

use avian3d::prelude::*;
use bevy::{ecs::query::QueryFilter, prelude::*};

use crate::{
    level::{CHEST, FIELD},
    protocol::{Ball, Controls, Player},
};

const SIGHT: f32 = 11.0;

impl Controls {
    /// Points the weapons of a player who stands at `feet` at a target.
    pub(crate) fn aim(&mut self, feet: Vec3, target: Vec3) {
        let way = target - (feet + CHEST);
        self.yaw = f32::atan2(-way.x, -way.z);
        self.pitch = f32::atan2(way.y, way.xz().length());
    }
}

/// Steers the players that match the filter.
pub(crate) fn steer<F: QueryFilter>(
    mut steered: Query<(Entity, &mut Controls, &LinearVelocity), F>,
    players: Query<(Entity, &Player, &Transform)>,
    ball: Single<&Transform, With<Ball>>,
    time: Res<Time>,
) {
    let ball = ball.translation;
    let happens = |times_a_second: f32| fastrand::f32() < times_a_second * time.delta_secs();
    for (me, mut controls, velocity) in &mut steered {
        let Ok((_, &Player { team, .. }, &Transform { translation: feet, .. })) = players.get(me)
        else {
            continue;
        };
        let others = || players.iter().filter(|&(other, ..)| other != me);
        let mut friends = others().filter(|(_, other, _)| other.team == team);
        let is_nearest =
            friends.all(|(.., friend)| friend.translation.distance(ball) > feet.distance(ball));
        let goal = Vec2::X * team.heading() * (FIELD.x + 1.0);
        let spot = if is_nearest {
            spot_to_attack_from(feet.xz(), ball.xz(), goal)
        } else {
            ball.xz().lerp(-goal, 0.4)
        };
        controls.walk = (spot - feet.xz()).clamp_length_max(1.0);
        let is_stuck = controls.walk.length() > 0.5 && velocity.length() < 2.0;
        controls.jump = is_stuck && happens(2.0);

        let foes =
            others().filter(|(_, other, _)| other.team != team).map(|(.., foe)| foe.translation);
        let foe = foes.min_by(|a, b| a.distance(feet).total_cmp(&b.distance(feet)));
        let foe = foe.filter(|foe| foe.distance(feet) < SIGHT);
        let waver = Vec2::from_angle(time.elapsed_secs_wrapped() * 1.3 + me.index_u32() as f32);
        controls.aim(feet, foe.map_or(ball, |foe| foe + CHEST + vec3(waver.x, -0.3, waver.y)));
        if happens(if controls.shoot { 3.0 } else { 0.7 }) {
            controls.shoot = !controls.shoot && foe.is_some();
        }
        // A blast also frees a ball that is stuck in a corner.
        let is_cornered =
            (FIELD - ball.xz().abs()).max_element() < 2.0 && feet.distance(ball) < 4.0;
        if is_cornered {
            controls.aim(feet, ball);
        }
        controls.launch = (foe.is_some() || is_cornered) && happens(0.2);
    }
}

/// Leads round the ball, and then through it towards the goal.
fn spot_to_attack_from(feet: Vec2, ball: Vec2, goal: Vec2) -> Vec2 {
    let onwards = (goal - ball).normalize_or_zero();
    let to_ball = (ball - feet).normalize_or_zero();
    let spot = match to_ball.dot(onwards) {
        0.9.. => return ball + onwards * 0.3,
        0.0.. => ball - onwards * 1.6,
        _ => ball - onwards - onwards.perp() * onwards.perp_dot(to_ball).signum() * 1.8,
    };
    let is_in_field = (FIELD - spot.abs()).min_element() > 0.3;
    if is_in_field { spot } else { ball - onwards.with_y(0.0) * 0.3 }
}
