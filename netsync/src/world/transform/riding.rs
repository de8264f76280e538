//! Riders, and the platforms that they stand on.

use bevy_app::App;
use bevy_ecs::{prelude::*, world::CommandQueue};
use bevy_reflect::Reflect;
use bevy_transform::components::Transform;
use netsync_derive::NetSync;

use super::{
    SyncTransform,
    basis::{self, Basis},
    former_parent,
    placing::{self, Displaced},
    pose::Pose,
    space::world_pose,
};
use crate::{
    base::{interpolate::Interpolate, report},
    schema::{component, description::NetSync as _, storage::Storage},
    world::{hierarchy::footing::Offset, lifecycle::is_remote_client},
};

/// Makes a networked entity a platform, which riders can name in their [`StandsOn`].
///
/// Insert it on the server. The platform may move in any way: by a [`SyncTransform`], by a
/// [`Tween`](crate::Tween), or as the child of something that moves.
#[derive(Component, NetSync, Clone, Copy, Debug, Reflect)]
#[reflect(Component, Debug)]
#[require(Transform)]
#[sync(name = "netsync::Rideable")]
#[type_path = "netsync::riding"]
pub struct Rideable {
    #[sync]
    reach: f32,
}

impl Rideable {
    /// A platform that carries riders up to `reach` from its origin, in world units. An owner can't
    /// claim a ride from further away. Panics unless `reach` is above zero.
    pub fn new(reach: f32) -> Self {
        assert!(reach > 0.0, "the reach of a `Rideable` must be above zero, not {reach}");
        Self { reach }
    }

    /// How far from its origin the platform carries riders.
    pub fn reach(&self) -> f32 {
        self.reach
    }
}

/// Names the [`Rideable`] platform that an entity with a [`SyncTransform`] stands on.
///
/// The entity is then carried along, and is sent and shown relative to the platform. Its `Transform`
/// still counts from its own parent.
///
/// Insert and remove this on the machine that writes the `Transform`: the server, or the owner of a
/// [`SyncTransform::from_owner`]. On the other machines netsync does so.
#[derive(Component, Clone, Copy, Debug, PartialEq, Reflect)]
#[reflect(Component, Debug)]
#[component(immutable, on_insert = placing::note_displaced)]
#[type_path = "netsync::riding"]
pub struct StandsOn {
    #[entities]
    platform: Entity,
    is_carried: bool,
}

impl StandsOn {
    /// Stands on `platform`, which is an entity of this machine.
    pub fn new(platform: Entity) -> Self {
        Self { platform, is_carried: true }
    }

    /// Leaves it to the game to move the rider with its platform, as a physics engine does.
    pub fn without_carry(self) -> Self {
        Self { is_carried: false, ..self }
    }

    /// The platform.
    pub fn platform(&self) -> Entity {
        self.platform
    }
}

/// A rider's `Transform`, for the players who see the rider but not its platform.
#[derive(Component, NetSync, Clone, Copy, PartialEq)]
#[sync(name = "netsync::RiderPose", interval = 0.1)]
pub(crate) struct RiderPose(#[sync(interpolate)] pub(crate) Offset);

/// The platforms that an entity carries, and on which its owner has tried to stand it. The owner can't
/// tell so by itself if an entity between the two is hidden.
#[derive(Component, NetSync, Clone, Default, PartialEq)]
#[sync(name = "netsync::CarriedPlatforms", private)]
pub(crate) struct CarriedPlatforms(#[sync] pub(crate) Vec<Entity>);

impl Interpolate for Offset {
    fn interpolate(&self, to: &Self, t: f32) -> Self {
        Transform::from(*self).interpolate(&Transform::from(*to), t).into()
    }
}

pub(super) fn plugin(app: &mut App) {
    let world = app.world_mut();
    component::register::<Rideable, _>(world, Rideable::describe(), Storage::of::<Rideable>());
    component::register::<RiderPose, _>(world, RiderPose::describe(), Storage::of::<RiderPose>());
    let (description, storage) = (CarriedPlatforms::describe(), Storage::of::<CarriedPlatforms>());
    component::register::<CarriedPlatforms, _>(world, description, storage);
}

/// What riding has to know of the server or the client on which it runs.
pub(crate) trait Machine {
    /// Whether this machine writes the entity's `Transform`.
    fn moves(&self, world: &World, entity: Entity) -> bool;
    /// The server's id of a local entity.
    fn server_id(&self, local: Entity) -> Option<Entity>;
    /// The local entity that the game has for the server's.
    fn local(&self, server: Entity) -> Option<Entity>;
}

/// Whether [`update`] has anything to do.
pub(crate) fn has_work(world: &World) -> bool {
    !world.resource::<Displaced>().0.is_empty()
}

/// Places all displaced entities, and brings their poses and their [`StandsOn`] in line.
///
/// The changes of `StandsOn` are returned, as they run the game's observers.
pub(crate) fn update(world: &mut World, machine: &dyn Machine) -> CommandQueue {
    let mut queue = CommandQueue::default();
    for entity in placing::displaced(world) {
        if world.get::<SyncTransform>(entity).is_none() {
            // It may yet get one.
        } else if machine.moves(world, entity) {
            update_own(world, entity, machine);
        } else {
            if placing::is_edited(world, entity) {
                placing::release(world, entity);
            }
            follow_pose(world, entity, machine, &mut queue);
        }
        if placing::held(world, entity).is_none() && world.get::<StandsOn>(entity).is_none() {
            world.resource_mut::<Displaced>().0.remove(&entity);
        }
    }
    queue
}

/// Brings an entity that this machine moves in line with its parent and its platform.
fn update_own(world: &mut World, entity: Entity, machine: &dyn Machine) {
    find_held_mount(world, entity, machine);
    // Where this machine last saw the platform says nothing about a pose that the server has just given.
    if placing::has_new_pose(world, entity)
        && let Some(fallback) = place_without_platform(world, entity, machine)
    {
        placing::pin(world, entity, Some(fallback));
        placing::release(world, entity);
        return;
    }
    placing::carry(world, entity);
    if placing::is_unplaced(world, entity) {
        // A new owner can't tell where the entity is until its platform has arrived.
        placing::undo_edits(world, entity);
    } else {
        follow_own_word(world, entity, machine);
    }
}

/// The [`RiderPose`] of a rider whose platform this client doesn't see.
fn place_without_platform(
    world: &World,
    entity: Entity,
    machine: &dyn Machine,
) -> Option<Transform> {
    let &RiderPose(pose) = world.get(entity).filter(|_| is_remote_client(world))?;
    // A level object outlasts its time in sight, and then stands still.
    let in_sight = placing::held(world, entity)?.basis.entity().and_then(|id| machine.local(id));
    (in_sight.is_none() || platform_of(world, entity).is_none()).then(|| pose.into())
}

/// Places an entity whose pose another machine has given, or that has been set back to an earlier one.
/// Queues the change of its [`StandsOn`] that goes with that.
pub(crate) fn follow_pose(
    world: &mut World,
    entity: Entity,
    machine: &dyn Machine,
    queue: &mut CommandQueue,
) {
    find_held_mount(world, entity, machine);
    let fallback = place_without_platform(world, entity, machine);
    placing::pin(world, entity, fallback);
    placing::place(world, entity);
    mirror(world, entity, &mut Commands::new(queue, world));
}

fn find_held_mount(world: &mut World, entity: Entity, machine: &dyn Machine) {
    if let Some(basis) = placing::held(world, entity).map(|held| held.basis) {
        find_mount(world, entity, basis, machine);
    }
}

/// Unless it is known where a basis is, looks for the entity that it names, or else takes its place from
/// the server's word on a former parent.
pub(crate) fn find_mount(world: &mut World, entity: Entity, basis: Basis, machine: &dyn Machine) {
    let known = basis::mount(world, entity, basis);
    if known.is_none_or(|mount| mount.is_gone(world))
        && let Some(base) = basis.entity().and_then(|server| machine.local(server))
        && world.get::<Transform>(base).is_some()
    {
        basis::mount_on(world, entity, basis, base);
    } else if known.is_none()
        && let Some(mount) = former_parent::mount(world, entity, basis)
    {
        basis::remember_on(world, entity, mount);
    }
}

/// Has the pose of an entity that this machine moves count from what its [`StandsOn`] names.
fn follow_own_word(world: &mut World, entity: Entity, machine: &dyn Machine) {
    let Some(&StandsOn { platform, is_carried }) = world.get(entity) else {
        return placing::release(world, entity);
    };
    let is_in_sight = |&id: &Entity| machine.local(id).is_some();
    let platform_id = machine.server_id(platform).filter(is_in_sight);
    let platform_id = platform_id.filter(|_| can_ride(world, entity, platform));
    let Some(basis) = platform_id.map(Basis::platform) else {
        return placing::release(world, entity);
    };
    if basis::mount(world, entity, basis).is_none_or(|mount| mount.entity != Some(platform)) {
        basis::mount_on(world, entity, basis, platform);
    }
    placing::hold_here(world, entity, basis, is_carried);
}

fn can_ride(world: &World, rider: Entity, platform: Entity) -> bool {
    // A platform that has gone is no mistake.
    let Some(there) = world_pose(world, platform) else { return false };
    let Some(&Rideable { reach }) = world.get(platform) else {
        let problem = "has no `Rideable`; insert that on the server";
        report::warn(world, (), format_args!("{rider} stands on {platform}, which {problem}"));
        return false;
    };
    let is_listed = |CarriedPlatforms(platforms): &_| platforms.contains(&platform);
    if depends_on(world, platform, rider) || world.get(rider).is_some_and(is_listed) {
        report::warn(
            world,
            (),
            format_args!("{rider} can't stand on {platform}, which it carries"),
        );
        return false;
    }
    world_pose(world, rider)
        .is_some_and(|here| here.translation.distance(there.translation) <= reach)
}

/// Whether the entity is `other`, or moves with it.
pub(crate) fn depends_on(world: &World, entity: Entity, other: Entity) -> bool {
    entity == other || placing::supports(world, entity).any(|support| support == other)
}

/// The platform from which the entity's pose counts, if this machine has it.
pub(crate) fn platform_of(world: &World, entity: Entity) -> Option<Entity> {
    let basis = placing::held(world, entity)?.basis;
    let mount = basis::mount(world, entity, basis)?;
    mount.entity.filter(|_| basis.is_platform() && !mount.is_gone(world))
}

/// Whether the entity has stepped on or off a platform since it had this pose.
pub(crate) fn has_changed_platform(world: &World, entity: Entity, earlier: &Pose) -> bool {
    let present = placing::held(world, entity).map(|held| held.basis);
    present.filter(|basis| basis.is_platform())
        != earlier.basis.is_platform().then_some(earlier.basis)
}

/// Has the [`StandsOn`] of an entity that another machine moves name the platform of its pose.
fn mirror(world: &World, entity: Entity, commands: &mut Commands) {
    let platform = platform_of(world, entity);
    if world.get(entity).map(StandsOn::platform) == platform {
        return;
    }
    match platform {
        Some(platform) => commands.entity(entity).try_insert(StandsOn::new(platform)),
        None => commands.entity(entity).try_remove::<StandsOn>(),
    };
}
