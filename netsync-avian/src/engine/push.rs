//! Tells netsync what a step of physics has done, or takes that back.

use bevy::prelude::*;
use netsync::prelude::*;

use super::{
    avian::prelude::*,
    ledger::{Agreed, Hush, Ledger, Motion, Places, Role},
    roles::Machine,
};
use crate::body::{Kind, Rest, SyncBody};

pub(super) fn push(
    mut bodies: Query<
        (
            Entity,
            &mut Ledger,
            Motion,
            Option<&mut SyncBody>,
            Option<&mut SyncVelocity>,
            Has<Predicted>,
        ),
        With<RigidBody>,
    >,
    mut places: Places,
    machine: Machine,
    hush: Hush,
) {
    for (entity, mut ledger, mut motion, synced, synced_velocity, is_predicted) in &mut bodies {
        let Ok(mut transform) = places.transforms.get_mut(entity) else { continue };
        let is_dynamic = ledger.kind == Some(Kind::Dynamic) && ledger.role != Role::Follower;
        if let Some((held, still_secs)) = ledger.held.take() {
            transform.set_if_neq(held.transform);
            motion.position.set_if_neq(held.position);
            motion.rotation.set_if_neq(held.rotation);
            motion.set_velocity(held.velocity);
            if ledger.role != Role::Follower {
                motion.set_still_secs(still_secs);
            }
        } else if motion.is_sleeping && synced.is_some() {
            // Avian keeps the velocity that the body fell asleep with.
            motion.set_velocity(SyncVelocity::default());
        }
        hush.if_sleeping(&mut motion);

        let (transform, velocity) = (*transform, motion.velocity());
        let in_world = places.in_world(entity, transform);
        let (position, rotation) = (*motion.position, *motion.rotation);
        ledger.agreed = Some(Agreed { transform, in_world, position, rotation, velocity });
        if let Some(mut synced) = synced_velocity.filter(|_| ledger.role != Role::Follower) {
            synced.set_if_neq(velocity);
        }
        if let Some(mut synced) =
            synced.filter(|_| !machine.is_remote() || ledger.role == Role::Predictor)
        {
            ledger.rest = (is_dynamic && motion.is_sleeping).then(|| Rest::at(&transform));
            ledger.still_secs = if is_dynamic && is_predicted { motion.still_secs() } else { 0.0 };
            if (synced.rest, synced.still_secs) != (ledger.rest, ledger.still_secs) {
                (synced.rest, synced.still_secs) = (ledger.rest, ledger.still_secs);
            }
        }
    }
}
