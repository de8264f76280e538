//! How players and the lift move. The server runs this, and so does each client for what it predicts.

use std::f32::consts::TAU;

use avian3d::prelude::*;
use bevy::prelude::*;
use netsync::prelude::*;

use crate::{
    level::{self, Layer},
    protocol::{Controls, Crate, Lift},
};

const RUN_SPEED: f32 = 7.0;
const JUMP_SPEED: f32 = 7.5;
/// How quickly a player gets to the speed that it wants, and so how soon a knockback fades.
const GRIP_ON_GROUND: f32 = 45.0;
const GRIP_IN_AIR: f32 = 12.0;
const SHOVE_SPEED: f32 = 3.0;
const LIFT_PERIOD_SECS: f64 = 8.0;

pub(crate) fn drive_lift(
    time: Res<Time>,
    lift: Single<(&Transform, &mut LinearVelocity), (With<Lift>, With<Predicted>)>,
) {
    let (place, mut velocity) = lift.into_inner();
    let phase = (time.elapsed_secs_f64() / LIFT_PERIOD_SECS).fract() as f32;
    // The wave is cut off, so the lift waits at both ends.
    let share = (0.5 + 0.8 * (phase * TAU).sin()).clamp(0.0, 1.0);
    let way = level::LIFT_BOTTOM.y + share * level::BALCONY_HEIGHT - place.translation.y;
    velocity.y = (way / time.delta_secs()).clamp(-3.0, 3.0);
}

pub(crate) fn run(
    mut players: Query<(
        Entity,
        &Controls,
        &Collider,
        &mut Transform,
        &mut LinearVelocity,
        Option<&StandsOn>,
    )>,
    mut crates: Query<&mut LinearVelocity, (With<Crate>, With<Predicted>, Without<Controls>)>,
    lifts: Query<(), With<Lift>>,
    mover: MoveAndSlide,
    (time, gravity): (Res<Time>, Res<Gravity>),
    mut commands: Commands,
) {
    for (player, controls, shape, mut transform, mut velocity, stands_on) in &mut players {
        // The ball stops nobody. Physics pushes it away, as it does from any kinematic body.
        let solid = SpatialQueryFilter::from_mask(!LayerMask::from(Layer::Ball))
            .with_excluded_entities([player]);
        let here = transform.translation;
        let ground = mover.cast_move(shape, here, Quat::IDENTITY, Vec3::NEG_Y * 0.1, 0.0, &solid);
        let ground =
            ground.filter(|hit| hit.normal1.y > 0.6 && velocity.y < 1.0).map(|hit| hit.entity);

        let grip = if ground.is_some() { GRIP_ON_GROUND } else { GRIP_IN_AIR };
        let wanted = controls.walk.clamp_length_max(1.0) * RUN_SPEED;
        let across = velocity.xz().move_towards(wanted, grip * time.delta_secs());
        let up = match ground {
            Some(_) if controls.jump => JUMP_SPEED,
            _ => velocity.y + gravity.0.y * time.delta_secs(),
        };

        let shove = |hit: MoveAndSlideHitData| {
            let away = -hit.normal.with_y(0.0);
            if let Ok(mut shoved) = crates.get_mut(hit.entity)
                && away.xz().dot(wanted) > 1.0
            {
                let missing = SHOVE_SPEED - shoved.dot(away);
                shoved.0 += away * missing.max(0.0);
            }
            MoveAndSlideHitResponse::Accept
        };
        let intended = vec3(across.x, up, across.y);
        let moved = mover.move_and_slide(
            shape,
            here,
            Quat::IDENTITY,
            intended,
            time.delta(),
            &default(),
            &solid,
            shove,
        );
        (transform.translation, velocity.0) = (moved.position, moved.projected_velocity);
        transform.rotation = Quat::from_rotation_y(controls.yaw);

        let lift = ground.filter(|&ground| lifts.contains(ground));
        match (lift, stands_on) {
            (Some(lift), None) => _ = commands.entity(player).insert(StandsOn::new(lift)),
            (None, Some(_)) => _ = commands.entity(player).remove::<StandsOn>(),
            _ => {}
        }
    }
}
