//! Tells avian what netsync or the game has done to the bodies since the two last agreed.

use bevy::{ecs::query::QueryData, prelude::*};
use netsync::prelude::*;

use super::{
    avian::prelude::*,
    child_rotation, from_avian,
    ledger::{Agreed, Hush, Ledger, Motion, MotionItem, Places, Role},
    limits,
    roles::Machine,
    to_avian,
};
use crate::body::{Kind, Rest, SyncBody};

/// When the bodies are pulled.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// On a server, after the game's `Update`, so that a tick sends what that has done in a frame with no step.
    Frame,
    /// On a remote client, so that a command comes after what the game has done to the player's bodies.
    Command,
    /// Before the game's rules.
    Rules,
    /// Between those and physics.
    Physics,
}

#[derive(QueryData)]
#[query_data(mutable)]
pub(super) struct Body {
    entity: Entity,
    ledger: &'static mut Ledger,
    motion: Motion,
    is_platform: Has<Rideable>,
    sync: Option<&'static SyncTransform>,
    synced: Option<&'static SyncBody>,
    synced_velocity: Option<&'static mut SyncVelocity>,
}

pub(super) fn pull(
    In(stage): In<Stage>,
    mut bodies: Query<Body, With<RigidBody>>,
    mut places: Places,
    (machine, step, unit): (Machine, Res<Step>, Res<PhysicsLengthUnit>),
    mut commands: Commands,
) {
    let mut to_wake = Vec::new();
    for mut body in &mut bodies {
        // Between steps the game may place a body of its own for the eye, as it does a platform that a
        // `Tween` moves. For a replay netsync has put that back.
        if body.sync.is_none() && stage != Stage::Physics && !step.is_replay() {
            continue;
        }
        if stage == Stage::Command && body.ledger.role != Role::Owner {
            continue;
        }
        let Ok(&transform) = places.transforms.get(body.entity) else { continue };
        let obeys_peer = machine.is_remote() && body.ledger.role == Role::Follower;
        let (transform, in_world, has_moved) =
            body.pull_pose(transform, &mut places, obeys_peer, unit.0);
        let is_kicked =
            body.pull_velocity(obeys_peer, stage == Stage::Rules && step.is_replay(), unit.0);
        let (position, rotation) = (*body.motion.position, *body.motion.rotation);
        let agreed =
            Agreed { transform, in_world, position, rotation, velocity: body.motion.velocity() };
        body.ledger.agreed = Some(agreed);

        let is_disturbed = has_moved || is_kicked;
        match body.pull_sleep(agreed, is_disturbed, has_moved) {
            Some(Sleep::Wake) => to_wake.push(body.entity),
            Some(Sleep::Rest) => commands.queue_silenced(SleepBody(body.entity)),
            None => {}
        }
        let is_held = match body.ledger.role {
            Role::Follower => stage == Stage::Physics,
            // netsync puts a platform back for a replay.
            Role::Local if body.is_platform => false,
            // The rules may place a door anew in a replay.
            Role::Local if body.ledger.kind != Some(Kind::Dynamic) => {
                stage == Stage::Physics && step.is_replay()
            }
            // This also takes back what the rules do to it for a second time.
            Role::Local | Role::Owner => stage == Stage::Rules && step.is_replay(),
            Role::Predictor => false,
        };
        if is_held {
            body.ledger.held = Some((agreed, body.motion.still_secs()));
        }
    }
    // Bodies that touch sleep and wake together, and a wrong sleep does more harm than a wrong waking.
    for entity in to_wake {
        commands.queue_silenced(WakeBody(entity));
    }
}

enum Sleep {
    Wake,
    Rest,
}

impl BodyItem<'_, '_> {
    /// Returns the body's `Transform`, its place in the world, and whether it has been moved.
    fn pull_pose(
        &mut self,
        mut transform: Transform,
        places: &mut Places,
        obeys_peer: bool,
        unit: f32,
    ) -> (Transform, Transform, bool) {
        let mut in_world = places.in_world(self.entity, transform);
        let MotionItem { position, rotation, .. } = &mut self.motion;
        let last = self.ledger.agreed;
        if last.is_some_and(|last| {
            (last.in_world, last.position, last.rotation) == (in_world, **position, **rotation)
        }) {
            return (transform, in_world, false);
        }

        // The game's write of `Position` or `Rotation` counts, unless that part of the `Transform` is new too.
        let own = last.filter(|_| !obeys_peer);
        let keeps_position =
            own.is_some_and(|last| last.in_world.translation == in_world.translation);
        let keeps_rotation = own.is_some_and(|last| last.in_world.rotation == in_world.rotation);
        let mut written = in_world;
        if keeps_position && last.is_some_and(|last| last.position != **position) {
            written.translation = from_avian(position.0, in_world.translation);
        }
        if keeps_rotation && last.is_some_and(|last| last.rotation != **rotation) {
            written.rotation = Quat::from(**rotation);
        }
        if written != in_world {
            transform = places.in_parent(self.entity, written).with_scale(transform.scale);
            in_world = places.in_world(self.entity, transform);
        }

        // These poses come from a peer.
        if matches!(self.ledger.role, Role::Follower | Role::Predictor)
            && !limits::is_in_range(in_world, unit)
        {
            transform = last.map(|last| last.transform).unwrap_or_default();
            in_world = places.in_world(self.entity, transform);
        }
        if limits::is_in_range(in_world, unit) {
            if !keeps_position {
                position.set_if_neq(Position(to_avian(in_world.translation)));
            }
            if !keeps_rotation {
                rotation.set_if_neq(Rotation::from(in_world.rotation));
            }
        }
        if let Ok(mut live) = places.transforms.get_mut(self.entity) {
            live.set_if_neq(transform);
        }
        (transform, in_world, true)
    }

    /// Returns whether the body's velocity has been changed.
    fn pull_velocity(&mut self, obeys_peer: bool, begins_replay: bool, unit: f32) -> bool {
        let last = self.ledger.agreed.map(|last| last.velocity).unwrap_or_default();
        let own = self.motion.velocity();
        let had_synced =
            std::mem::replace(&mut self.ledger.has_synced_velocity, self.synced_velocity.is_some());
        let is_own_newer = match (self.synced_velocity.as_deref(), self.ledger.role) {
            _ if obeys_peer => false,
            // What avian has may be left from before a replay.
            (Some(&synced), Role::Predictor) if synced != last && begins_replay => false,
            // The game has only asked for the velocity to be sent.
            (Some(&synced), Role::Local) if !had_synced && synced == SyncVelocity::default() => {
                true
            }
            _ => own != last,
        };
        if is_own_newer {
            if let Some(synced) = &mut self.synced_velocity {
                synced.set_if_neq(own);
            }
            return own != last;
        }
        let shown = |sync: &SyncTransform| SyncVelocity {
            linear: sync.velocity(),
            angular: sync.angular_velocity(),
        };
        let wanted = match &self.synced_velocity {
            Some(synced) => **synced,
            None if obeys_peer => self.sync.map(shown).unwrap_or_default(),
            None => own,
        };
        self.motion.set_velocity(limits::cut_velocity(wanted, unit));
        self.motion.velocity() != last
    }

    /// Avian wakes a body only after the step in which it was disturbed, and knows nothing of replays.
    fn pull_sleep(&mut self, now: Agreed, is_disturbed: bool, has_moved: bool) -> Option<Sleep> {
        let ledger = &mut *self.ledger;
        let restored = self.synced.filter(|synced| {
            ledger.role == Role::Predictor
                && (synced.rest, synced.still_secs) != (ledger.rest, ledger.still_secs)
        });
        if let Some(synced) = restored {
            (ledger.rest, ledger.still_secs) = (synced.rest, synced.still_secs);
        } else if !is_disturbed {
            return None;
        }

        let is_at_rest = ledger.rest == Some(Rest::at(&now.transform))
            && now.velocity == SyncVelocity::default();
        if ledger.role == Role::Predictor && is_at_rest {
            ledger.unsettled_secs = Some(ledger.still_secs);
            return Some(Sleep::Rest);
        }
        if ledger.kind == Some(Kind::Dynamic) && ledger.role == Role::Predictor {
            ledger.unsettled_secs =
                Some(if ledger.rest.is_some() { 0.0 } else { ledger.still_secs });
        } else if has_moved && (ledger.kind != Some(Kind::Dynamic) || ledger.role == Role::Follower)
        {
            // Avian would put to sleep a character that is moved without a velocity.
            self.motion.set_still_secs(0.0);
        }
        // A predicted body that is awake may be about to be put to sleep with one that it touches.
        (self.motion.is_sleeping || self.ledger.role == Role::Predictor).then_some(Sleep::Wake)
    }
}

/// Avian moves the colliders of a body's children only as its next step begins.
pub(super) fn move_child_colliders(
    mut colliders: Query<
        (&ColliderOf, &ColliderTransform, &mut Position, &mut Rotation),
        Without<RigidBody>,
    >,
    bodies: Query<(&Position, &Rotation), (With<RigidBody>, With<Ledger>)>,
) {
    for (collider_of, offset, mut position, mut rotation) in &mut colliders {
        if let Ok((body_position, &body_rotation)) = bodies.get(collider_of.body) {
            position.set_if_neq(Position(body_position.0 + body_rotation * offset.translation));
            rotation.set_if_neq(child_rotation(body_rotation, offset.rotation));
        }
    }
}

/// Gives the predicted bodies that have been disturbed their timers, which waking has set to zero.
pub(super) fn settle(mut bodies: Query<(&mut Ledger, Motion)>, hush: Hush) {
    for (mut ledger, mut motion) in &mut bodies {
        if let Some(secs) = ledger.unsettled_secs.take() {
            motion.set_still_secs(secs);
            hush.if_sleeping(&mut motion);
        }
    }
}
