//! Tells a game of what it has most likely forgotten.

use bevy::prelude::*;
use netsync::prelude::*;

use super::avian::prelude::*;

/// A game may send the place in fields of its own, so this says it only once.
pub(super) fn report_unplaced(
    new: Query<
        (Entity, &Transform, Option<&RigidBody>),
        (
            Added<Networked>,
            With<Position>,
            Without<SyncTransform>,
            Without<LevelKey>,
            Without<Rideable>,
        ),
    >,
    mut has_reported: Local<bool>,
) {
    for (entity, &place, body) in &new {
        let needs_place = place != Transform::IDENTITY || body.is_some_and(RigidBody::is_dynamic);
        if needs_place && !std::mem::replace(&mut *has_reported, true) {
            log::warn!(
                "{entity} is networked and has a body or a collider, but its place is not sent; \
                 add `SyncBody` to a body, or `SyncTransform` to a child's collider"
            );
        }
    }
}
