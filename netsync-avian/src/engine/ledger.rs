//! What this machine keeps about each body that can move.

use bevy::{
    ecs::{
        query::QueryData,
        system::{SystemChangeTick, SystemParam},
    },
    prelude::*,
};
use netsync::prelude::*;

use super::{
    avian::{prelude::*, schedule::LastPhysicsTick},
    from_avian, spin_from_avian, spin_to_avian, to_avian,
};
use crate::body::{Kind, Rest};

/// What this machine does with a body.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Role {
    /// It simulates the body and never replays it: the body is the server's, or is not networked.
    #[default]
    Local,
    /// It is a remote client that simulates the body for everyone.
    Owner,
    /// It is a remote client that simulates the body ahead of the server.
    Predictor,
    /// Another machine simulates the body.
    Follower,
}

#[derive(Component, Default)]
#[component(clone_behavior = Ignore)]
pub(super) struct Ledger {
    pub(super) role: Role,
    /// The kind that the game means the body to have, and the one that its `SyncBody` last stated.
    pub(super) kind: Option<Kind>,
    pub(super) synced_kind: Option<Kind>,
    /// This is `None` until the body has been pulled.
    pub(super) agreed: Option<Agreed>,
    pub(super) has_synced_velocity: bool,
    /// The fields of its `SyncBody` as this machine last wrote or followed them.
    pub(super) rest: Option<Rest>,
    pub(super) still_secs: f32,
    /// The `SleepTimer` that it is to have once avian has woken it or put it to sleep.
    pub(super) unsettled_secs: Option<f32>,
    /// What the body goes back to after this step's physics, with its `SleepTimer`.
    pub(super) held: Option<(Agreed, f32)>,
}

/// The state of a body at a moment when netsync and avian had the same.
#[derive(Clone, Copy)]
pub(super) struct Agreed {
    pub(super) transform: Transform,
    pub(super) in_world: Transform,
    pub(super) position: Position,
    pub(super) rotation: Rotation,
    pub(super) velocity: SyncVelocity,
}

/// The state that avian has of a body.
#[derive(QueryData)]
#[query_data(mutable)]
pub(super) struct Motion {
    pub(super) position: &'static mut Position,
    pub(super) rotation: &'static mut Rotation,
    pub(super) linear: &'static mut LinearVelocity,
    pub(super) angular: &'static mut AngularVelocity,
    pub(super) timer: Option<&'static mut SleepTimer>,
    pub(super) is_sleeping: Has<Sleeping>,
}

impl MotionItem<'_, '_> {
    pub(super) fn velocity(&self) -> SyncVelocity {
        SyncVelocity {
            linear: from_avian(self.linear.0, Vec3::ZERO),
            angular: spin_from_avian(*self.angular),
        }
    }

    pub(super) fn set_velocity(&mut self, velocity: SyncVelocity) {
        self.linear.set_if_neq(LinearVelocity(to_avian(velocity.linear)));
        self.angular.set_if_neq(spin_to_avian(velocity.angular));
    }

    pub(super) fn still_secs(&self) -> f32 {
        self.timer.as_ref().map_or(0.0, |timer| timer.0)
    }

    pub(super) fn set_still_secs(&mut self, secs: f32) {
        if let Some(timer) = &mut self.timer {
            timer.set_if_neq(SleepTimer(secs));
        }
    }
}

/// Keeps avian from waking a body for a change that the plugin has made.
#[derive(SystemParam)]
pub(super) struct Hush<'w> {
    last_step: Res<'w, LastPhysicsTick>,
    now: SystemChangeTick,
}

impl Hush<'_> {
    pub(super) fn if_sleeping(&self, motion: &mut MotionItem) {
        if !motion.is_sleeping {
            return;
        }
        self.backdate(&mut motion.position);
        self.backdate(&mut motion.rotation);
        self.backdate(&mut motion.linear);
        self.backdate(&mut motion.angular);
        if let Some(timer) = &mut motion.timer {
            self.backdate(timer);
        }
    }

    fn backdate<C>(&self, component: &mut Mut<C>) {
        if component.last_changed().is_newer_than(self.last_step.0, self.now.this_run()) {
            component.set_last_changed(self.last_step.0);
        }
    }
}

/// Works out places in the world from `Transform`s. A `GlobalTransform` may be a frame old, and smoothed.
#[derive(SystemParam)]
pub(super) struct Places<'w, 's> {
    pub(super) transforms: Query<'w, 's, &'static mut Transform>,
    parents: Query<'w, 's, &'static ChildOf>,
}

impl Places<'_, '_> {
    fn of_parent(&self, entity: Entity) -> Option<GlobalTransform> {
        let ancestors = self.parents.iter_ancestors(entity);
        let transforms = ancestors.map_while(|ancestor| self.transforms.get(ancestor).ok());
        transforms.map(|&local| GlobalTransform::from(local)).reduce(|inner, outer| outer * inner)
    }

    /// Where the entity is in the world with this `Transform`.
    pub(super) fn in_world(&self, entity: Entity, local: Transform) -> Transform {
        self.of_parent(entity)
            .map_or(local, |parent| parent.mul_transform(local).compute_transform())
    }

    /// The `Transform` that puts the entity at this place in the world.
    pub(super) fn in_parent(&self, entity: Entity, in_world: Transform) -> Transform {
        let local = |parent| GlobalTransform::from(in_world).reparented_to(&parent);
        self.of_parent(entity).map_or(in_world, local)
    }
}
