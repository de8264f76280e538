//! What a pose counts from, and where that is on this machine.
//!
//! Each pose names its *basis*: the world, a parent or a platform. A sample is shown some time after
//! it was taken, and an owner's write arrives some time after it was made, so the basis need not be
//! the parent that the entity has by then. A [`Mount`] says where such a basis is.

use std::time::Duration;

use bevy_app::App;
use bevy_ecs::prelude::*;
use bevy_math::Vec3;
use bevy_transform::components::Transform;
use serde::{Deserialize, Serialize};

use super::{
    SyncTransform,
    placing::{self, Displaced, Held},
    space::{compose, parent_of, world_pose},
};
use crate::{
    base::{compat::OnRemove, filters::all_entities},
    wire::entity_from_parts,
    world::{hierarchy::footing::StandInParent, lifecycle::LocalServer},
};

/// An entity remembers this many bases beside its parent.
const MAX_MOUNTS: usize = 16;

/// What a pose counts from, by the server's id.
///
/// From the lowest bits up, it holds a kind, and then the entity's index and its generation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Basis(u64);

impl Basis {
    pub(crate) const WORLD: Self = Self(0);
    const PARENT: u64 = 1;
    const PLATFORM: u64 = 2;
    const KIND_BITS: u32 = 2;

    pub(crate) fn parent(parent: Option<Entity>) -> Self {
        parent.map_or(Self::WORLD, |parent| Self::new(Self::PARENT, parent))
    }

    pub(crate) fn platform(platform: Entity) -> Self {
        Self::new(Self::PLATFORM, platform)
    }

    fn new(kind: u64, entity: Entity) -> Self {
        let id =
            u64::from(entity.generation().to_bits()) << u32::BITS | u64::from(entity.index_u32());
        Self(id << Self::KIND_BITS | kind)
    }

    pub(crate) fn is_parent(self) -> bool {
        self.0 % (1 << Self::KIND_BITS) == Self::PARENT
    }

    pub(crate) fn is_platform(self) -> bool {
        self.0 % (1 << Self::KIND_BITS) == Self::PLATFORM
    }

    /// The server's id of the parent or the platform.
    pub(crate) fn entity(self) -> Option<Entity> {
        if self == Self::WORLD {
            return None;
        }
        let id = self.0 >> Self::KIND_BITS;
        entity_from_parts(id as u32, (id >> u32::BITS) as u32)
    }

    pub(super) fn to_code(self) -> i64 {
        self.0.cast_signed()
    }

    pub(super) fn from_code(code: i64) -> Self {
        Self(code.cast_unsigned())
    }
}

/// Where a basis is on this machine.
#[derive(Clone, Copy)]
pub(crate) struct Mount {
    pub(crate) basis: Basis,
    /// The local entity that it moves with.
    pub(crate) entity: Option<Entity>,
    /// Where it is, relative to that entity.
    pub(super) offset: Transform,
    /// Where it was last found in the world. It stays there if its entity goes.
    pub(super) last_place: Transform,
    /// On the server: when it stopped being a basis that the entity may have.
    pub(crate) left_at: Option<Duration>,
    /// On the server: where in the world it was at that time.
    pub(super) left_place: Transform,
}

impl Mount {
    pub(crate) fn new(basis: Basis, entity: Option<Entity>) -> Self {
        let nowhere = Transform::IDENTITY;
        Self {
            basis,
            entity,
            offset: nowhere,
            last_place: nowhere,
            left_at: None,
            left_place: nowhere,
        }
    }

    /// A basis that moves with the local entity `base`.
    pub(crate) fn on(world: &World, basis: Basis, base: Entity) -> Self {
        let mount = Self::new(basis, Some(base));
        Self { last_place: mount.place(world), ..mount }
    }

    /// Marks it as one that the entity has stopped having at this time.
    pub(crate) fn left(self, now: Duration) -> Self {
        Self { left_at: Some(now), left_place: self.last_place, ..self }
    }

    /// Has it stand where the entity left it, and no longer move with anything.
    pub(crate) fn where_left(self) -> Self {
        Self { entity: None, offset: self.left_place, ..self }
    }

    /// The place from which `child` counts now. It does without stand-ins, as they go with their
    /// child.
    pub(crate) fn above(world: &World, child: Entity, basis: Basis) -> Self {
        let mut mount = Self::new(basis, parent_of(world, child));
        for _ in 0..world.entities().len() {
            let is_stand_in = |&entity: &Entity| world.get::<StandInParent>(entity).is_some();
            let Some(stand_in) = mount.entity.filter(is_stand_in) else { break };
            mount.offset = compose(world.get(stand_in).copied().unwrap_or_default(), mount.offset);
            mount.entity = parent_of(world, stand_in);
        }
        mount.last_place = mount.place(world);
        mount
    }

    /// Whether its entity has gone, or has no place.
    pub(crate) fn is_gone(&self, world: &World) -> bool {
        self.entity.is_some_and(|entity| world.get::<Transform>(entity).is_none())
    }

    /// Where it is in the world.
    pub(crate) fn place(&self, world: &World) -> Transform {
        self.place_by(|entity| world_pose(world, entity))
    }

    /// Where it is if `place_of` tells where its entity is, such as at another time.
    pub(crate) fn place_by(&self, place_of: impl FnOnce(Entity) -> Option<Transform>) -> Transform {
        let Some(entity) = self.entity else { return self.offset };
        match place_of(entity) {
            // A platform is often a stretched cube, which must not stretch its riders.
            Some(place) if self.basis.is_platform() => place.with_scale(Vec3::ONE),
            Some(place) => compose(place, self.offset),
            None => self.last_place,
        }
    }
}

/// What netsync keeps about the bases of an entity with a [`SyncTransform`]. It is a component of its
/// own, so that it outlasts a new value of that one.
#[derive(Component, Default)]
#[component(on_insert = placing::note_displaced)]
pub(crate) struct Bases {
    /// On a client: the basis that the entity's present parent stands for.
    pub(super) received_parent: Option<Basis>,
    /// The pose, while it counts from another basis than the parent.
    pub(super) held: Option<Box<Held>>,
    /// The latest is last.
    pub(super) mounts: Vec<Mount>,
}

pub(super) fn plugin(app: &mut App) {
    app.init_resource::<Displaced>();
    app.add_observer(|removed: OnRemove<SyncTransform>, mut all: Query<&mut Bases>| {
        if let Ok(mut bases) = all.get_mut(removed.entity) {
            *bases = Bases::default();
        }
    });
}

/// The basis that the entity's `Transform` counts from.
pub(crate) fn parent_basis(world: &World, entity: EntityRef) -> Basis {
    match entity.get::<Bases>().and_then(|bases| bases.received_parent) {
        Some(received) => received,
        None => {
            let parent = entity.get().map(ChildOf::parent);
            Basis::parent(parent.filter(|_| world.contains_resource::<LocalServer>()))
        }
    }
}

/// Where a basis of the entity is, if this machine knows.
pub(crate) fn mount(world: &World, entity: Entity, basis: Basis) -> Option<Mount> {
    let found = world.get_entity(entity).ok()?;
    if basis == parent_basis(world, found) {
        return Some(Mount::new(basis, parent_of(world, entity)));
    }
    let known = found.get::<Bases>()?.mounts.iter().find(|mount| mount.basis == basis);
    known.copied().or_else(|| (basis == Basis::WORLD).then(|| Mount::new(basis, None)))
}

/// On a client: takes note of the parent that the server has sent. The replica gets a new one only
/// afterwards, so its `ChildOf` still tells where the former one is.
pub(super) fn note_received_parent(world: &mut World, entity: Entity, parent: Basis) {
    let Some(former) = world.get::<Bases>(entity).map(|bases| bases.received_parent) else {
        return;
    };
    if former == Some(parent) || world.contains_resource::<LocalServer>() {
        return;
    }
    let former = former.map(|former| Mount::above(world, entity, former));
    let Some(mut bases) = world.get_mut::<Bases>(entity) else { return };
    bases.received_parent = Some(parent);
    if let Some(former) = former {
        remember(&mut bases, former);
    }
}

/// Remembers where a basis of the entity is, in place of what was known of it.
pub(crate) fn remember(bases: &mut Bases, mount: Mount) {
    bases.mounts.retain(|known| known.basis != mount.basis);
    if bases.mounts.len() == MAX_MOUNTS {
        bases.mounts.remove(0);
    }
    bases.mounts.push(mount);
}

/// Has the basis move with the local entity `base`.
pub(crate) fn mount_on(world: &mut World, entity: Entity, basis: Basis, base: Entity) {
    remember_on(world, entity, Mount::on(world, basis, base));
}

/// As [`remember`], for an entity in the world.
pub(crate) fn remember_on(world: &mut World, entity: Entity, mount: Mount) {
    if let Some(mut bases) = world.get_mut::<Bases>(entity) {
        remember(&mut bases, mount);
    }
}

/// Drops what a session has left on the entities that outlast it.
pub(crate) fn forget_all(world: &mut World) {
    for entity in all_entities::<With<Bases>>(world) {
        if let Some(mut bases) = world.get_mut::<Bases>(entity) {
            *bases = Bases::default();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_basis_keeps_its_entity_and_its_kind() {
        for (index, generation) in [(0, 0), (7, 3), (u32::MAX - 1, (1 << 30) - 1)] {
            let entity = entity_from_parts(index, generation);
            let (parent, platform) = (Basis::parent(entity), Basis::platform(entity.unwrap()));
            assert_eq!((parent.entity(), parent.is_platform()), (entity, false));
            assert_eq!((platform.entity(), platform.is_platform()), (entity, true));
            assert_eq!(Basis::from_code(platform.to_code()), platform);
        }
        assert_eq!((Basis::WORLD.entity(), Basis::WORLD.is_platform()), (None, false));
    }
}
