//! On the server: gives a [`TakenOnTouch`] body to the player who touches it, and takes it back.

use std::time::Duration;

use bevy::{ecs::entity::EntityHashMap, prelude::*};
use netsync::prelude::*;

use super::{Direction, avian::prelude::*, orientation};
use crate::body::{SyncBody, TakenOnTouch};

/// A body stays with a player for this long after its last touch, so two who push it don't pass it to and fro.
const HOLD: Duration = Duration::from_millis(500);

/// An owner's body is further on than the server has it: by the time between its samples, and by the trip
/// of those and of the handover. This much is added to the round trip, and the sum has a limit.
const SPARE_LOOK_AHEAD: Duration = Duration::from_millis(150);
const MAX_LOOK_AHEAD: Duration = Duration::from_millis(600);

/// Colliders that are this near each other count as touching, in avian's unit of length.
const TOUCH: f32 = 0.05;

/// Marks a body that has its owner by a touch, and holds the game time of the latest one.
#[derive(Component)]
#[component(clone_behavior = Ignore)]
pub(super) struct Touched(Duration);

/// An owner that the game inserts is not replaced.
pub(super) fn leave_to_game(
    discarded: On<Discard, OwnedBy>,
    touched: Query<(), With<Touched>>,
    mut commands: Commands,
) {
    if touched.contains(discarded.entity) {
        commands.entity(discarded.entity).try_remove::<Touched>();
    }
}

pub(super) fn hand_over(
    owned: Query<(&OwnedBy, &LinearVelocity, &RigidBodyColliders, Has<Touched>), With<SyncBody>>,
    mut takeable: Query<
        (Entity, Option<&OwnedBy>, Option<&mut Touched>, &SyncVelocity),
        With<TakenOnTouch>,
    >,
    colliders: Query<
        (&Collider, &Position, &Rotation, &CollisionLayers, &ColliderOf),
        Without<Sensor>,
    >,
    (spatial, clients): (SpatialQuery, Clients),
    (time, unit): (Res<Time>, Res<PhysicsLengthUnit>),
    mut commands: Commands,
) {
    if takeable.is_empty() {
        return;
    }
    // The clients that reach for each body.
    let mut claims = EntityHashMap::<Vec<Entity>>::default();
    for (&OwnedBy(client), velocity, own_colliders, is_taken) in &owned {
        let Some(round_trip) = clients.round_trip(client) else { continue };
        let look_ahead = (round_trip + SPARE_LOOK_AHEAD).min(MAX_LOOK_AHEAD);
        let (direction, speed) =
            Direction::new_and_length(velocity.0).unwrap_or((Direction::X, 0.0));
        // Or the bodies of a heap would hold on to each other for ever.
        if is_taken && speed == 0.0 {
            continue;
        }
        let config = ShapeCastConfig {
            target_distance: TOUCH * unit.0,
            compute_contact_on_penetration: false,
            ..ShapeCastConfig::from_max_distance(speed * look_ahead.as_secs_f32())
        };
        for (shape, position, &rotation, &layers, own) in colliders.iter_many(own_colliders) {
            let filter = SpatialQueryFilter::from_mask(layers.filters);
            let (origin, rotation) = (position.0, orientation(rotation));
            spatial.shape_hits_callback(
                shape,
                origin,
                rotation,
                direction,
                &config,
                &filter,
                |hit| {
                    if let Ok((.., &other_layers, &ColliderOf { body })) = colliders.get(hit.entity)
                        && body != own.body
                        && layers.interacts_with(other_layers)
                        && takeable.contains(body)
                        && clients.sees(client, body)
                    {
                        claims.entry(body).or_default().push(client);
                    }
                    true
                },
            );
        }
    }

    let now = time.elapsed();
    for (body, owner, touched, velocity) in &mut takeable {
        let claimants = claims.get(&body).map_or(&[][..], Vec::as_slice);
        match (owner, touched) {
            (Some(_), None) => continue,
            (Some(OwnedBy(owner)), Some(mut touched)) if claimants.contains(owner) => {
                touched.0 = now;
                continue;
            }
            (Some(_), Some(touched)) if now.abs_diff(touched.0) < HOLD => continue,
            _ => {}
        }
        if let Some(&client) = claimants.first() {
            commands.entity(body).try_insert(OwnedBy(client)).try_insert(Touched(now));
        } else if owner.is_some() && *velocity == SyncVelocity::default() {
            commands.entity(body).try_remove::<OwnedBy>();
        }
    }
}
