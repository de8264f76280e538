//! The server's part in parents and platforms: which changes of parent are jumps, which bases an owner
//! may write in, and who needs a rider's pose without its platform.

use std::time::Duration;

use bevy_ecs::{
    entity_disabling::Disabled,
    prelude::*,
    world::{CommandQueue, DeferredWorld},
};
use bevy_transform::components::{GlobalTransform, Transform};

use super::{
    meta::{self, Force},
    rings::RingWatch,
};
use crate::{
    base::{filters::including_disabled, running::Running},
    server::{Server, connections::naming::Naming, groups::audience::Audience},
    world::simulation::spawning,
    world::transform::{
        self,
        basis::{self, Bases, Basis, Mount},
        placing,
        pose::Pose,
        riding::{self, Machine, Rideable, RiderPose},
        space::parent_of,
        synced::pose_of,
    },
};

/// An owner may go on writing in a basis for this long after the server has ended it.
const GRACE: Duration = Duration::from_secs(2);
/// An entity has jumped if it is this many times further on than its speed explains.
const JUMP_FACTOR: f32 = 3.0;

/// Notes that the entity is leaving its `former` basis for another parent.
pub(crate) fn note_reparenting(world: &mut DeferredWorld, entity: Entity, former: Option<Entity>) {
    let now = Running::<Server>::with_deferred(world, |server, _| {
        let is_published =
            server.published.pose(entity).is_some() && !server.groups.is_despawned(entity);
        is_published.then(|| {
            server.reparented.push(entity);
            server.clock.now
        })
    });
    let Some(now) = now.flatten() else { return };
    let mount = match former {
        Some(_) => Mount::above(world, entity, Basis::parent(former)),
        None => Mount::new(Basis::WORLD, None),
    };
    if let Some(mut bases) = world.get_mut::<Bases>(entity) {
        basis::remember(&mut bases, mount.left(now));
    }
}

/// Brings all entities in line with their parents and platforms.
pub(crate) fn place(world: &mut World) {
    if let Some(mut queue) = Running::<Server>::with(world, Server::place) {
        queue.apply(world);
    }
}

impl Machine for Server {
    fn moves(&self, world: &World, entity: Entity) -> bool {
        meta::writer(world, entity, &self.schema.components[self.published.pose_table]).is_none()
    }

    fn server_id(&self, local: Entity) -> Option<Entity> {
        Some(local)
    }

    fn local(&self, server: Entity) -> Option<Entity> {
        Some(server)
    }
}

impl Server {
    /// Returns the work that runs game code.
    fn place(&mut self, world: &mut World) -> CommandQueue {
        self.judge_reparenting(world);
        let mut rides = Vec::new();
        for entity in placing::displaced(world) {
            if self.moves(world, entity) {
                rides.push((entity, riding::platform_of(world, entity)));
            } else {
                self.watch_owners_basis(world, entity);
            }
        }
        let queue = riding::update(world, self);
        for (entity, before) in rides {
            let after = riding::platform_of(world, entity);
            if after != before {
                self.sample_bases(world, [before, after, parent_of(world, entity)]);
            }
        }
        queue
    }

    /// Has the next tick sample these entities and all that they are on. When an entity goes from one
    /// to another, clients need to know where both are at that moment.
    fn sample_bases(&mut self, world: &World, bases: impl IntoIterator<Item = Option<Entity>>) {
        for base in bases.into_iter().flatten() {
            for support in [base].into_iter().chain(placing::supports(world, base)) {
                self.published.make_urgent(support);
            }
        }
    }

    /// Lets each entity with a new parent go on smoothly if it has kept its place, and otherwise has
    /// it teleport.
    pub(super) fn judge_reparenting(&mut self, world: &mut World) {
        for entity in std::mem::take(&mut self.reparented) {
            let (Some(published), Some(live)) =
                (self.published.pose(entity), pose_of(world, entity))
            else {
                continue;
            };
            let is_owners = !self.moves(world, entity);
            // The pose of a rider doesn't depend on its parent.
            if !is_owners && live.basis.is_platform() {
                continue;
            }
            let present = live.in_basis(world, entity, published.basis).map(|pose| pose.transform);
            let has_stayed = present.is_some_and(|present| is_same_place(&published, present))
                || was_kept_in_place(world, entity);
            let has_gone_on = present.is_some_and(|present| {
                let expected = self.published.expected_distance(&self.clock, entity);
                let distance = present.translation.distance(published.transform.translation);
                distance <= JUMP_FACTOR * expected + published.leeway()
            });
            if is_owners && has_stayed && !self.published.forced.contains_key(&entity) {
                // Nothing that the owner wrote has changed, so its writes in flight still count.
                placing::write(world, entity, published.basis, published.transform);
                placing::place(world, entity);
            } else if is_owners || !(has_stayed || has_gone_on) {
                self.published.force(entity, Force::Teleport);
                transform::note_jump(world, entity);
                spawning::count_jump(world, entity);
            }
            let former =
                basis::mount(world, entity, published.basis).and_then(|mount| mount.entity);
            self.sample_bases(world, [former, parent_of(world, entity)]);
        }
    }

    /// Takes an owner's pose out of a basis that has ended a while ago, which overrules the owner.
    fn watch_owners_basis(&mut self, world: &mut World, entity: Entity) {
        let Some(basis) = placing::held(world, entity).map(|held| held.basis) else { return };
        let Some(mount) = basis::mount(world, entity, basis) else { return };
        let now = self.clock.now;
        let is_rideable = |platform| world.get::<Rideable>(platform).is_some();
        if riding::platform_of(world, entity).is_some_and(is_rideable) {
            return;
        }
        for base in mount.entity.into_iter().chain(parent_of(world, entity)) {
            self.speed_checks.trails.note(world, base, now);
        }
        match mount.left_at {
            Some(left_at) if now - left_at > GRACE => placing::release(world, entity),
            Some(_) if mount.entity.is_some_and(|base| self.is_taken_away(world, base)) => {
                basis::remember_on(world, entity, mount.where_left());
            }
            Some(_) => {}
            None => basis::remember_on(world, entity, mount.left(now)),
        }
    }

    /// Whether the entity, or anything that it moves with, teleports or is in a pool. What has left it
    /// must not go along.
    fn is_taken_away(&self, world: &World, base: Entity) -> bool {
        [base].into_iter().chain(placing::supports(world, base)).any(|support| {
            self.published.forced.get(&support) == Some(&Force::Teleport)
                || world.get::<Disabled>(support).is_some()
        })
    }
}

/// Whether `other` differs from the pose by no more than rounding.
fn is_same_place(pose: &Pose, other: Transform) -> bool {
    const SCALE_TOLERANCE: f32 = 1e-3;
    let Transform { translation, rotation, scale } = pose.transform;
    translation.distance(other.translation) <= pose.precision.translation
        && rotation.angle_between(other.rotation) <= 2.0 * pose.precision.rotation
        && scale.abs_diff_eq(other.scale, SCALE_TOLERANCE * scale.abs().max_element())
}

/// Whether the entity has the `Transform` that Bevy's `set_parent_in_place` gives. That goes by
/// `GlobalTransform`, which is a frame old, and on a host is smoothed.
fn was_kept_in_place(world: &World, entity: Entity) -> bool {
    const TOLERANCE: f32 = 1e-4;
    let global = |entity| world.get::<GlobalTransform>(entity).copied();
    // A game that doesn't propagate transforms leaves them all at the identity.
    let Some(own) = global(entity).filter(|own| *own != GlobalTransform::IDENTITY) else {
        return false;
    };
    let kept = own.reparented_to(&parent_of(world, entity).and_then(global).unwrap_or_default());
    world.get::<Transform>(entity).is_some_and(|present| {
        present.translation.abs_diff_eq(kept.translation, TOLERANCE)
            && present.rotation.abs_diff_eq(kept.rotation, TOLERANCE)
    })
}

/// Returns where the basis of an owner's new `pose` is, unless the owner may not write in it.
pub(super) fn admit(
    world: &World,
    entity: Entity,
    pose: &Pose,
    naming: &mut Naming,
    rings: &mut RingWatch,
    now: Duration,
) -> Option<Mount> {
    let known = basis::mount(world, entity, pose.basis);
    if pose.basis == basis::parent_basis(world, world.get_entity(entity).ok()?) {
        return known;
    }
    let platform = pose.basis.entity().filter(|_| pose.basis.is_platform());
    if let Some(platform) = platform.map(|platform| naming.map(platform, false))
        && let Some(rideable) = world.get::<Rideable>(platform)
    {
        let is_within_reach =
            pose.transform.translation.length() <= rideable.reach() + pose.leeway();
        if riding::depends_on(world, platform, entity) {
            rings.note(entity, platform);
            return None;
        }
        return is_within_reach.then(|| Mount::on(world, pose.basis, platform));
    }
    known.filter(|mount| mount.left_at.is_some_and(|left_at| now - left_at <= GRACE))
}

/// Keeps a [`RiderPose`] on each rider that some client may see without its platform.
pub(crate) struct RiderWatch(QueryState<Entity, With<RiderPose>>);

impl RiderWatch {
    pub(crate) fn new(world: &mut World) -> Self {
        Self(including_disabled(world, World::query_filtered))
    }

    /// Queues the changes. A rider keeps the component to the end of its ride, so that it doesn't
    /// come and go as the two cross the cells of a grid.
    pub(crate) fn update(&mut self, world: &World, commands: &mut Commands) {
        let is_riding =
            |entity| placing::held(world, entity).is_some_and(|held| held.basis.is_platform());
        for entity in self.0.iter(world).filter(|&entity| !is_riding(entity)) {
            commands.entity(entity).try_remove::<RiderPose>();
        }
        for rider in placing::displaced(world).into_iter().filter(|&entity| is_riding(entity)) {
            let Some(pose) =
                world.get::<Transform>(rider).map(|&present| RiderPose(present.into()))
            else {
                continue;
            };
            let is_needed = match world.get::<RiderPose>(rider) {
                Some(&present) => present != pose,
                None => may_be_seen_alone(world, rider),
            };
            if is_needed {
                commands.entity(rider).try_insert(pose);
            }
        }
    }
}

/// Whether a client may see the rider without its platform. Clients remember where one was that has gone.
fn may_be_seen_alone(world: &World, rider: Entity) -> bool {
    let Some(platform) = riding::platform_of(world, rider) else { return false };
    let audiences = Audience::of(world, rider).zip(Audience::of(world, platform));
    audiences.is_none_or(|(rider, platform)| !rider.is_within_other(&platform, world))
}
