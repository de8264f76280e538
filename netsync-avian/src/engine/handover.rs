//! On the server: gives a [`TakenOnTouch`] body to the player who touches it, and takes it back.

use std::{collections::VecDeque, time::Duration};

use bevy::{
    ecs::{entity::EntityHashMap, system::SystemParam},
    prelude::*,
};
use netsync::prelude::*;

use super::{
    Direction,
    avian::{dynamics::solver::joint_graph::JointGraph, prelude::*},
    orientation,
};
use crate::body::{SyncBody, TakenOnTouch};

/// A body stays with a player for this long after its last touch, so two who push it don't pass it to and fro.
const HOLD: Duration = Duration::from_millis(500);

/// An owner's body is further on than the server has it: by the time between its samples, and by the trip
/// of those and of the handover. This much is added to the round trip, and the sum has a limit.
const SPARE_LOOK_AHEAD: Duration = Duration::from_millis(150);
const MAX_LOOK_AHEAD: Duration = Duration::from_millis(600);

/// Colliders that are this near each other count as touching, in avian's unit of length.
const TOUCH: f32 = 0.05;

/// Marks a body that has its owner by a touch.
#[derive(Component)]
#[component(clone_behavior = Ignore)]
pub(super) struct Touched {
    /// The game time of the latest touch.
    at: Duration,
    /// Whether its `KeepOnMove` is there only for this owner.
    has_added_marker: bool,
}

fn take(mut body: EntityWorldMut, client: Entity, at: Duration) {
    body.insert(OwnedBy(client));
    let has_added_marker = !body.contains::<KeepOnMove>();
    body.insert((Touched { at, has_added_marker }, KeepOnMove));
}

/// The touch ends with its owner, so one that the game inserts is not replaced.
pub(super) fn leave_to_game(
    discarded: On<Discard, OwnedBy>,
    touched: Query<&Touched>,
    mut commands: Commands,
) {
    let Ok(touched) = touched.get(discarded.entity) else { return };
    let mut body = commands.entity(discarded.entity);
    body.try_remove::<Touched>();
    if touched.has_added_marker {
        body.try_remove::<KeepOnMove>();
    }
}

/// Finds what the players' bodies touch.
#[derive(SystemParam)]
pub(super) struct Touches<'w, 's> {
    owned: Query<
        'w,
        's,
        (&'static OwnedBy, &'static LinearVelocity, &'static RigidBodyColliders, Has<Touched>),
        With<SyncBody>,
    >,
    colliders: Query<
        'w,
        's,
        (
            &'static Collider,
            &'static Position,
            &'static Rotation,
            &'static CollisionLayers,
            &'static ColliderOf,
        ),
        Without<Sensor>,
    >,
    spatial: SpatialQuery<'w, 's>,
    unit: Res<'w, PhysicsLengthUnit>,
}

impl Touches<'_, '_> {
    /// Each body that a client's own touches or is about to, with that client.
    fn find(&self, clients: &Clients) -> Vec<(Entity, Entity)> {
        let mut touches = Vec::new();
        for (&OwnedBy(client), velocity, own_colliders, is_taken) in &self.owned {
            let Some(round_trip) = clients.round_trip(client) else { continue };
            let look_ahead = (round_trip + SPARE_LOOK_AHEAD).min(MAX_LOOK_AHEAD);
            let (direction, speed) =
                Direction::new_and_length(velocity.0).unwrap_or((Direction::X, 0.0));
            // Or the bodies of a heap would hold on to each other for ever.
            if is_taken && speed == 0.0 {
                continue;
            }
            let config = ShapeCastConfig {
                target_distance: TOUCH * self.unit.0,
                compute_contact_on_penetration: false,
                ..ShapeCastConfig::from_max_distance(speed * look_ahead.as_secs_f32())
            };
            for (shape, position, &rotation, &layers, own) in
                self.colliders.iter_many(own_colliders)
            {
                let note = |hit: ShapeHitData| {
                    if let Ok((.., &other_layers, other)) = self.colliders.get(hit.entity)
                        && other.body != own.body
                        && layers.interacts_with(other_layers)
                    {
                        touches.push((other.body, client));
                    }
                    true
                };
                let (rotation, filter) =
                    (orientation(rotation), SpatialQueryFilter::from_mask(layers.filters));
                self.spatial.shape_hits_callback(
                    shape, position.0, rotation, direction, &config, &filter, note,
                );
            }
        }
        touches
    }
}

pub(super) fn hand_over(
    mut takeable: Query<
        (Entity, Option<&OwnedBy>, Option<&mut Touched>, &SyncVelocity, Option<&InRoom>),
        With<TakenOnTouch>,
    >,
    touches: Touches,
    (clients, rooms): (Clients, Rooms),
    (time, joints): (Res<Time>, Res<JointGraph>),
    mut commands: Commands,
) {
    if takeable.is_empty() {
        return;
    }
    // An owner sees what it owns, even from another room.
    let is_present = |client, room: Option<&InRoom>| {
        clients.round_trip(client).is_some()
            && room.is_none_or(|room| rooms.of_client(client).any(|own| own == room.0))
    };
    let mut claims = EntityHashMap::<Vec<Entity>>::default();
    let mut touches = VecDeque::from(touches.find(&clients));
    while let Some((body, client)) = touches.pop_front() {
        if takeable.get(body).is_ok_and(|(.., room)| is_present(client, room))
            && clients.sees(client, body)
            && let claimants = claims.entry(body).or_default()
            && !claimants.contains(&client)
        {
            claimants.push(client);
            // One machine has to simulate both ends of a joint.
            for joined in joints.bodies_attached_to(body) {
                touches.push_front((joined, client));
            }
        }
    }

    let now = time.elapsed();
    for (body, owner, touched, velocity, room) in &mut takeable {
        let claimants = claims.get(&body).map_or(&[][..], Vec::as_slice);
        let may_go_back = match (owner, touched) {
            (None, _) => false,
            (Some(_), None) => continue,
            (Some(&OwnedBy(owner)), Some(_)) if !is_present(owner, room) => true,
            (Some(OwnedBy(owner)), Some(mut touched)) if claimants.contains(owner) => {
                touched.at = now;
                continue;
            }
            (Some(_), Some(touched)) if now.abs_diff(touched.at) < HOLD => continue,
            (Some(_), Some(_)) => *velocity == SyncVelocity::default(),
        };
        if let Some(&client) = claimants.first() {
            commands
                .entity(body)
                .queue_silenced(move |body: EntityWorldMut| take(body, client, now));
        } else if may_go_back {
            commands.entity(body).try_remove::<OwnedBy>();
        }
    }
}
