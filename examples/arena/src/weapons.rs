//! The beam and the rocket. A client predicts how they move things, and only the server deals damage.

use avian3d::prelude::*;
use bevy::prelude::*;
use netsync::prelude::*;
use netsync_avian::RewindQuery3d;

use crate::{
    level::{CHEST, Layer},
    protocol::{Controls, Lift, Rocket, Weapons},
    referee::Hurt,
};

pub(crate) const BEAM_RANGE: f32 = 25.0;
pub(crate) const BLAST_RADIUS: f32 = 3.5;
const BLAST_SPEED: f32 = 14.0;
const ROCKET_SPEED: f32 = 20.0;

/// What a weapon can push on this machine.
type Pushable<'w, 's> = Query<
    'w,
    's,
    (Entity, &'static Position, &'static mut LinearVelocity),
    (With<Predicted>, Without<Lift>),
>;

pub(crate) fn muzzle(player: &Transform, pitch: f32) -> Transform {
    let rotation = player.rotation * Quat::from_rotation_x(pitch);
    Transform::from_translation(player.translation + CHEST).with_rotation(rotation)
}

pub(crate) fn fire(
    mut players: Query<(Entity, &Controls, &Transform, &mut Weapons)>,
    mut pushable: Pushable,
    seen: RewindQuery3d,
    mut commands: Commands,
) {
    for (shooter, controls, place, mut weapons) in &mut players {
        weapons.steps_to_next_shot = weapons.steps_to_next_shot.saturating_sub(1);
        weapons.steps_to_next_rocket = weapons.steps_to_next_rocket.saturating_sub(1);
        let muzzle = muzzle(place, controls.pitch);
        if controls.launch && weapons.steps_to_next_rocket == 0 {
            weapons.steps_to_next_rocket = 75;
            commands.entity(shooter).spawn_predicted((Rocket { shooter, steps_left: 120 }, muzzle));
        }
        if controls.shoot && weapons.steps_to_next_shot == 0 {
            weapons.steps_to_next_shot = 24;
            weapons.shots += 1;
            weapons.pitch_of_shot = controls.pitch;
            let (from, aim) = (muzzle.translation, muzzle.forward());
            let filter = SpatialQueryFilter::from_mask(!LayerMask::from(Layer::Fence));
            let Some(hit) = seen.cast_ray(shooter, from, aim, BEAM_RANGE, true, &filter) else {
                continue;
            };
            if let Ok((_, _, mut velocity)) = pushable.get_mut(hit.entity) {
                velocity.0 += aim * 3.0;
            }
            commands.trigger(Hurt { victim: hit.entity, by: shooter, damage: 20 });
        }
    }
}

pub(crate) fn fly_rockets(
    mut rockets: Query<(Entity, &mut Rocket, &mut Transform), With<Predicted>>,
    mut pushable: Pushable,
    seen: RewindQuery3d,
    time: Res<Time>,
    mut commands: Commands,
) {
    for (entity, mut rocket, mut place) in &mut rockets {
        let (from, aim) = (place.translation, place.forward());
        let way = ShapeCastConfig::from_max_distance(ROCKET_SPEED * time.delta_secs());
        let filter = SpatialQueryFilter::from_excluded_entities([rocket.shooter]);
        let hit = seen.cast_shape(
            entity,
            &Collider::sphere(0.2),
            from,
            Quat::IDENTITY,
            aim,
            &way,
            &filter,
        );
        place.translation += aim * hit.map_or(way.max_distance, |hit| hit.distance);
        rocket.steps_left = rocket.steps_left.saturating_sub(1);
        if hit.is_none() && rocket.steps_left > 0 {
            continue;
        }

        commands.entity(entity).despawn_predicted();
        for (victim, position, mut velocity) in &mut pushable {
            let away = position.0 - place.translation;
            // What the shooter saw it hit may have run on since.
            let is_hit = hit.is_some_and(|hit| hit.entity == victim);
            let force = if is_hit { 1.0 } else { 1.0 - away.length() / BLAST_RADIUS };
            if force > 0.0 {
                let outwards = if is_hit { *aim } else { away.with_y(0.0).normalize_or_zero() };
                velocity.0 += (outwards + Vec3::Y * 0.7) * BLAST_SPEED * force;
                commands.trigger(Hurt { victim, by: rocket.shooter, damage: (40.0 * force) as u8 });
            }
        }
    }
}
