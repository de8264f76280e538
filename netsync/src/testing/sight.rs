//! What a client should see, by the rules of the manual.
//!
//! This shares no code with the server's audiences, so that a fault in those can't hide itself.

use bevy_ecs::prelude::*;
use bevy_math::{Affine3A, Vec3};
use bevy_transform::components::Transform;

use crate::{
    base::{markers::Networked, settings::Settings},
    world::{
        components::OwnedBy,
        hierarchy::lineage,
        resources::SyncedResource,
        sight::{
            interest::Viewpoint,
            rooms::{InRoom, Room},
            view::View,
            visibility::{AlwaysInRange, HiddenFrom, InRangeOf, OnlyVisibleTo, RevealTo},
        },
    },
};

/// Visibility is decided for whole cells, so it is open for this many cells past a view's radius.
const OPEN_CELLS: f32 = 2.5;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sight {
    Hidden,
    /// It is so near the edge of the client's range that either is right.
    Open,
    Seen,
}

/// One client of a server.
pub(super) struct Player<'a> {
    world: &'a World,
    client: Entity,
    view: &'a View,
    /// The position and the radius of each of its viewpoints.
    eyes: Vec<(Vec3, f32)>,
    /// The topmost networked entity of each hierarchy in which it owns something.
    ridden: Vec<Entity>,
}

impl<'a> Player<'a> {
    pub(super) fn new(world: &'a World, client: Entity) -> Option<Self> {
        let mut observer =
            Self { world, client, view: world.get(client)?, eyes: Vec::new(), ridden: Vec::new() };
        for entity in world.iter_entities() {
            let id = entity.id();
            if let Some(viewpoint) = entity.get::<Viewpoint>()
                && observer.looks_through(id)
            {
                observer.eyes.push((world_affine(world, id).translation.into(), viewpoint.radius));
            }
            if observer.owns(id)
                && let Some(root) = observer.networked_lineage(id).last()
                && !observer.owns(root)
            {
                observer.ridden.push(root);
            }
        }
        Some(observer)
    }

    fn owns(&self, entity: Entity) -> bool {
        self.world.get(entity) == Some(&OwnedBy(self.client))
    }

    fn looks_through(&self, viewpoint: Entity) -> bool {
        let decides = |&entity: &Entity| {
            self.world.get::<OwnedBy>(entity).is_some() || self.world.get::<View>(entity).is_some()
        };
        lineage(self.world, viewpoint)
            .find(decides)
            .is_some_and(|entity| entity == self.client || self.owns(entity))
    }

    fn networked_lineage(&self, entity: Entity) -> impl Iterator<Item = Entity> {
        lineage(self.world, entity).filter(|&entity| self.world.get::<Networked>(entity).is_some())
    }

    fn is_in(&self, room: Entity) -> bool {
        self.view.rooms.iter().any(|membership| membership.room == room)
    }

    fn is_listed(&self, list: &[Entity]) -> bool {
        list.iter().any(|&listed| listed == self.client || self.is_in(listed))
    }

    /// Whether the client gets the entity's private state, if it sees the entity.
    pub(super) fn is_insider(&self, entity: Entity) -> bool {
        self.owns(entity)
            || self.world.get(entity).is_some_and(|RevealTo(list)| self.is_listed(list))
    }

    pub(super) fn sight_of(&self, entity: EntityRef) -> Sight {
        let seen_if = |condition| if condition { Sight::Seen } else { Sight::Hidden };
        if entity.contains::<SyncedResource>() {
            return Sight::Seen;
        }
        if !entity.contains::<Networked>() || self.view.held {
            return Sight::Hidden;
        }
        let is_room = entity.contains::<Room>();
        if is_room && self.is_in(entity.id()) {
            return Sight::Seen;
        }

        let room = entity.get::<InRoom>();
        let mut shares_room = true;
        for ancestor in lineage(self.world, entity.id()) {
            shares_room &= self.world.get(ancestor) == room;
            if shares_room && self.owns(ancestor) {
                return Sight::Seen;
            }
            if self.is_shut_out_of(ancestor) {
                return Sight::Hidden;
            }
        }
        let has_entered = |&InRoom(room): &InRoom| {
            self.view.rooms.iter().any(|stay| stay.room == room && !stay.loading)
        };
        seen_if(!is_room && room.is_none_or(has_entered)).min(self.range_of(entity.id()))
    }

    fn is_shut_out_of(&self, entity: Entity) -> bool {
        self.world.get(entity).is_some_and(|HiddenFrom(list)| self.is_listed(list))
            || self.world.get(entity).is_some_and(|OnlyVisibleTo(list)| !self.is_listed(list))
    }

    /// What distance alone says.
    fn range_of(&self, entity: Entity) -> Sight {
        let world = self.world;
        let is_exempt = |ancestor| {
            world.get::<AlwaysInRange>(ancestor).is_some()
                || world.get(ancestor).is_some_and(|InRangeOf(list)| self.is_listed(list))
                || self.ridden.contains(&ancestor)
        };
        let root = self
            .networked_lineage(entity)
            .filter(|&entity| world.get::<Transform>(entity).is_some())
            .last();
        let (Some(grid), Some(root)) = (world.resource::<Settings>().grid, root) else {
            return Sight::Seen;
        };
        if lineage(world, entity).any(is_exempt) {
            return Sight::Seen;
        }

        let position = Vec3::from(world_affine(world, root).translation);
        if !position.is_finite() {
            return Sight::Open;
        }
        let through = |&(eye, radius): &(Vec3, f32)| {
            let distance = grid.distance(eye, position);
            if distance < radius.min(grid.max_radius()) {
                Sight::Seen
            } else if distance < radius + OPEN_CELLS * grid.cell_size() {
                Sight::Open
            } else {
                Sight::Hidden
            }
        };
        self.eyes.iter().map(through).max().unwrap_or(Sight::Hidden)
    }
}

/// The transforms of the entity and its ancestors by `ChildOf`, as far as each has one.
fn placed_lineage(world: &World, entity: Entity) -> impl Iterator<Item = Affine3A> {
    let ancestors =
        std::iter::successors(Some(entity), |&entity| world.get(entity).map(ChildOf::parent));
    let ancestors = ancestors.take(world.entities().len() as usize);
    ancestors.map_while(|entity| world.get(entity).map(Transform::compute_affine))
}

/// Where the entity is in the world.
pub(super) fn world_affine(world: &World, entity: Entity) -> Affine3A {
    placed_lineage(world, entity).fold(Affine3A::IDENTITY, |inner, outer| outer * inner)
}
