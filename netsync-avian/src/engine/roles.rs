//! Decides which machine simulates a body, and gives it the components and the kind that go with that.

use bevy::{
    ecs::{entity_disabling::Disabled, query::QueryData, system::SystemParam},
    prelude::*,
};
use netsync::prelude::*;

use super::{
    avian::prelude::*,
    from_avian,
    ledger::{Ledger, Role},
    spin_from_avian,
};
use crate::body::{Kind, Pinned, SyncBody, TakenOnTouch};

/// Tells whether this machine is a client of another's server.
#[derive(SystemParam)]
pub(super) struct Machine<'w> {
    server: Option<Res<'w, LocalServer>>,
    client: Option<Res<'w, LocalClient>>,
}

impl Machine<'_> {
    pub(super) fn is_remote(&self) -> bool {
        self.client.is_some() && self.server.is_none()
    }
}

/// The components that say how an entity is networked.
#[derive(QueryData)]
pub(super) struct Standing {
    sync: Option<&'static SyncTransform>,
    is_networked: Has<Networked>,
    is_in_scope: Has<InScope>,
    is_predicted: Has<Predicted>,
    has_owner: Has<OwnedBy>,
    is_locally_owned: Has<LocallyOwned>,
    has_colliders: Has<RigidBodyColliders>,
    is_collider: Has<Collider>,
}

impl StandingItem<'_, '_> {
    fn role(&self, machine: &Machine, kind: Option<Kind>) -> Role {
        let from_owner = self.sync.map(SyncTransform::is_from_owner);
        if !machine.is_remote() {
            let has_remote_owner = self.is_networked && self.has_owner && !self.is_locally_owned;
            return if from_owner == Some(true) && has_remote_owner {
                Role::Follower
            } else {
                Role::Local
            };
        }
        match from_owner {
            Some(true) if self.is_locally_owned => Role::Owner,
            Some(false) if self.is_predicted => Role::Predictor,
            Some(_) => Role::Follower,
            None if self.is_in_scope
                && kind == Some(Kind::Dynamic)
                && !(self.is_locally_owned || self.is_predicted) =>
            {
                Role::Follower
            }
            None => Role::Local,
        }
    }
}

fn kind_of(rigid_body: Option<&RigidBody>, is_pinned: bool) -> Option<Kind> {
    Some(match rigid_body? {
        RigidBody::Kinematic if !is_pinned => Kind::Kinematic,
        RigidBody::Kinematic | RigidBody::Dynamic => Kind::Dynamic,
        RigidBody::Static => Kind::Static,
    })
}

/// Gives a ledger to each body that netsync or physics may move.
pub(super) fn open_ledger(
    inserted: On<Insert, (RigidBody, SyncBody, SyncTransform)>,
    bodies: Query<
        (Option<&RigidBody>, Has<SyncBody>, Has<SyncTransform>),
        (Without<Ledger>, Allow<Disabled>),
    >,
    mut commands: Commands,
) {
    if let Ok((rigid_body, has_sync_body, has_sync)) = bodies.get(inserted.entity)
        && (has_sync_body || rigid_body.is_some_and(|body| has_sync || !body.is_static()))
    {
        commands.entity(inserted.entity).try_insert_if_new(Ledger::default());
    }
}

/// A `RigidBody` that the game inserts means what it says.
pub(super) fn unpin(
    discarded: On<Discard, RigidBody>,
    pinned: Query<(), With<Pinned>>,
    mut commands: Commands,
) {
    if pinned.contains(discarded.entity) {
        commands.entity(discarded.entity).try_remove::<Pinned>();
    }
}

/// Gives a networked body what it needs beside its `SyncTransform`.
pub(super) fn equip(
    inserted: On<Insert, (RigidBody, SyncBody, SyncTransform, Networked, Predicted, TakenOnTouch)>,
    mut bodies: Query<
        (
            Standing,
            Option<&mut SyncBody>,
            (&RigidBody, Has<Pinned>),
            &LinearVelocity,
            &AngularVelocity,
            Has<TakenOnTouch>,
        ),
        (With<Networked>, Allow<Disabled>),
    >,
    machine: Machine,
    mut commands: Commands,
) {
    let Ok((standing, body, (rigid_body, is_pinned), linear, &angular, is_taken)) =
        bodies.get_mut(inserted.entity)
    else {
        return;
    };
    let Some(sync) = standing.sync else { return };
    // A replica gets all this from the server, but a predicted spawn has to come out as the server's does.
    let is_own_spawn =
        standing.is_predicted && body.as_ref().is_some_and(|body| body.kind.is_none());
    if machine.is_remote() && !is_own_spawn {
        return;
    }
    let mut entity = commands.entity(inserted.entity);
    match body {
        Some(mut body) => body.kind = kind_of(Some(rigid_body), is_pinned),
        None => _ = entity.try_insert(SyncBody::default()),
    }
    if is_taken && !sync.is_from_owner() {
        entity.try_insert(sync.clone().with_from_owner(true));
    }
    if standing.is_predicted || sync.is_from_owner() {
        let linear = from_avian(linear.0, Vec3::ZERO);
        entity.try_insert_if_new(SyncVelocity { linear, angular: spin_from_avian(angular) });
    }
}

/// Sets each body's role, and makes those kinematic that another machine simulates.
pub(super) fn assign(
    mut bodies: Query<(
        Entity,
        &mut Ledger,
        Standing,
        Option<&mut SyncBody>,
        Option<&RigidBody>,
        Has<Pinned>,
    )>,
    machine: Machine,
    mut has_warned: Local<bool>,
    mut commands: Commands,
) {
    for (entity, mut ledger, standing, mut body, rigid_body, is_pinned) in &mut bodies {
        let present = kind_of(rigid_body, is_pinned);
        let stated = body.as_ref().and_then(|body| body.kind);
        let is_news = machine.is_remote() && body.is_some() && stated != ledger.synced_kind;
        let kind = if is_news { stated } else { present };
        let is_solid = standing.has_colliders || standing.is_collider;
        let role = standing.role(&machine, kind);
        // It would fall through the floor, for everyone if this is its owner.
        let lacks_collider = matches!(role, Role::Owner | Role::Predictor)
            && kind == Some(Kind::Dynamic)
            && body.as_ref().is_some_and(|body| body.is_solid && !is_solid);
        ledger.role = if lacks_collider { Role::Follower } else { role };
        let is_unsynced = role == Role::Follower && standing.sync.is_none();
        if (lacks_collider && is_pinned || is_unsynced)
            && !std::mem::replace(&mut *has_warned, true)
        {
            let problem = if is_unsynced {
                "nothing syncs it; add `SyncBody` on the server"
            } else {
                "it has no `Collider` on this client; give it that on every machine"
            };
            log::warn!("the dynamic body {entity} is made kinematic, as {problem}");
        }
        if !machine.is_remote()
            && let Some(body) = body.as_mut().filter(|body| body.is_solid != is_solid)
        {
            body.is_solid = is_solid;
        }
        (ledger.kind, ledger.synced_kind) = (kind, stated);
        if let Some(mut body) = body
            && stated != kind
            && (!machine.is_remote() || ledger.role == Role::Predictor)
        {
            (body.kind, body.rest, ledger.synced_kind) = (kind, None, kind);
        }

        let needs_pin = kind == Some(Kind::Dynamic) && ledger.role == Role::Follower;
        if (kind, needs_pin) == (present, is_pinned) {
            continue;
        }
        let mut entity = commands.entity(entity);
        match kind {
            Some(Kind::Dynamic) if needs_pin => entity.try_insert((RigidBody::Kinematic, Pinned)),
            Some(Kind::Dynamic) => entity.try_insert(RigidBody::Dynamic),
            Some(Kind::Kinematic) => entity.try_insert(RigidBody::Kinematic),
            Some(Kind::Static) => entity.try_insert(RigidBody::Static),
            None => entity.try_remove::<(RigidBody, Pinned)>(),
        };
    }
}
