//! What a client is placed to see.

use std::sync::Arc;

use bevy_ecs::prelude::*;
use smallvec::SmallVec;

use super::rooms;
use crate::base::{grid::Cell, ids::JoinId};

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Membership {
    pub(crate) room: Entity,
    pub(crate) loading: bool,
    /// The room was despawned, and is watched for one more tick.
    pub(crate) ended: bool,
    pub(crate) join: JoinId,
}

/// On a client's entity. Change it through [`edit`].
#[derive(Component, Clone, Default, PartialEq)]
#[component(on_remove = rooms::leave_all)]
pub(crate) struct View {
    pub(crate) rooms: SmallVec<[Membership; 2]>,
    /// It has yet to ask for its snapshot.
    pub(crate) held: bool,
    /// Those in range, sorted, and those that its viewpoints are in.
    pub(crate) cells: Arc<[Cell]>,
    pub(crate) centres: SmallVec<[Cell; 1]>,
}

impl View {
    pub(crate) fn membership(&self, room: Entity) -> Option<&Membership> {
        self.rooms.iter().find(|membership| membership.room == room)
    }

    pub(crate) fn room_ids(&self) -> impl Iterator<Item = Entity> {
        self.rooms.iter().map(|membership| membership.room)
    }

    /// Whether a list of clients and rooms has this client, or a room that it is in.
    pub(crate) fn is_among(&self, client: Entity, list: &[Entity]) -> bool {
        list.contains(&client) || self.room_ids().any(|room| list.contains(&room))
    }
}

/// The clients whose view may have changed since the last tick.
#[derive(Resource, Default)]
pub(crate) struct ChangedViews(pub(crate) Vec<Entity>);

pub(crate) fn edit(world: &mut World, client: Entity) -> Option<&mut View> {
    world.get::<View>(client)?;
    world.resource_mut::<ChangedViews>().0.push(client);
    world.get_mut(client).map(Mut::into_inner)
}
