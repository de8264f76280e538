//! A client's view: the rooms that it is in and the cells that are in its range.

use std::sync::Arc;

use bevy_ecs::prelude::*;
use smallvec::SmallVec;

use super::rooms;
use crate::base::{grid::Cell, ids::JoinId};

/// A client's stay in one room.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Membership {
    pub(crate) room: Entity,
    /// Whether the client has yet to answer `LoadRoom`. Until then it gets none of the contents.
    pub(crate) loading: bool,
    /// Whether the client entered by `load_room`.
    pub(crate) needs_level: bool,
    /// Whether the room was despawned. The client then watches it for one more tick.
    pub(crate) ended: bool,
    /// Tells this stay from earlier ones in the same room.
    pub(crate) join: JoinId,
}

/// On a client's entity on the server: where the client is, which decides what it sees. Change it
/// through [`edit`].
#[derive(Component, Clone, Default, PartialEq)]
#[component(on_remove = rooms::leave_all)]
pub(crate) struct View {
    pub(crate) rooms: SmallVec<[Membership; 2]>,
    /// Whether the client holds its snapshot back, and has yet to ask for it.
    pub(crate) held: bool,
    /// The cells in range of the client's viewpoints, sorted.
    pub(crate) cells: Arc<[Cell]>,
    /// The cells that the client's viewpoints are in.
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

/// Gives write access to a view, and has the next tick look at it. Returns `None` if the entity is
/// not a client.
pub(crate) fn edit(world: &mut World, client: Entity) -> Option<&mut View> {
    world.get::<View>(client)?;
    world.resource_mut::<ChangedViews>().0.push(client);
    world.get_mut(client).map(Mut::into_inner)
}
