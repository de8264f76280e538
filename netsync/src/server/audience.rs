//! Who sees an entity, and who its private state.

use bevy_ecs::prelude::*;
use smallvec::SmallVec;

use crate::{
    InRoom, Networked, OwnedBy, RevealTo, Room, hierarchy, resources::SyncedResource, view::View,
};

/// Sorted, so that equal sets are equal.
pub(crate) type Clients = SmallVec<[Entity; 2]>;

fn sorted(clients: impl Iterator<Item = Entity>) -> Clients {
    let mut clients: Clients = clients.collect();
    clients.sort_unstable();
    clients.dedup();
    clients
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Place {
    /// Seen even by a client that holds its snapshot back.
    Resources,
    Everywhere,
    /// The room's own entity, which a client needs while it loads.
    Door(Entity),
    Inside(Entity),
    /// Of private state, which only guests see.
    Nowhere,
}

impl Place {
    fn is_seen_from(self, view: &View) -> bool {
        match self {
            Self::Resources | Self::Everywhere => true,
            Self::Door(room) => view.membership(room).is_some(),
            Self::Inside(room) => view.membership(room).is_some_and(|of| !of.loading),
            Self::Nowhere => false,
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Audience {
    pub(super) place: Place,
    /// Those who see it although they don't see the place.
    pub(super) guests: Clients,
}

/// Its owner, and those of its ancestors in the same room.
fn owners(world: &World, entity: Entity) -> impl Iterator<Item = Entity> {
    let room = world.get::<InRoom>(entity);
    let lineage =
        hierarchy::lineage(world, entity).take_while(move |&of| world.get::<InRoom>(of) == room);
    lineage.filter_map(|of| Some(world.get::<OwnedBy>(of)?.0))
}

impl Audience {
    pub(crate) fn of(world: &World, entity: Entity) -> Option<Self> {
        let found = world.get_entity(entity).ok()?;
        let place = match found.get::<InRoom>() {
            _ if found.contains::<SyncedResource>() => Place::Resources,
            _ if !found.contains::<Networked>() => return None,
            _ if found.contains::<Room>() => Place::Door(entity),
            Some(room) => Place::Inside(room.0),
            None => Place::Everywhere,
        };
        let is_outside =
            |&owner: &Entity| world.get(owner).is_some_and(|of| !place.is_seen_from(of));
        Some(Self { place, guests: sorted(owners(world, entity).filter(is_outside)) })
    }

    /// Whether all who are in this audience may still see the entity.
    pub(super) fn still_fits(&self, world: &World, entity: Entity) -> bool {
        Self::of(world, entity).is_some_and(|now| now.place == self.place)
            && self.guests.iter().all(|&guest| owners(world, entity).any(|owner| owner == guest))
    }

    pub(crate) fn includes(&self, client: Entity, view: &View) -> bool {
        (!view.held || matches!(self.place, Place::Resources | Place::Nowhere))
            && (self.guests.contains(&client) || self.place.is_seen_from(view))
    }

    /// Also true for a client that is still loading.
    pub(crate) fn will_include(&self, client: Entity, view: &View) -> bool {
        matches!(self.place, Place::Inside(room) if view.membership(room).is_some())
            || self.guests.contains(&client)
            || self.place.is_seen_from(view)
    }

    /// Whether a client receives the private state of an entity with this audience.
    pub(crate) fn is_insider(&self, world: &World, entity: Entity, client: Entity) -> bool {
        world.get::<View>(client).is_some_and(|view| {
            let is_named = |list: &RevealTo| view.is_among(client, &list.0);
            (world.get(entity) == Some(&OwnedBy(client)) || world.get(entity).is_some_and(is_named))
                && self.includes(client, view)
        })
    }

    /// The audience of the private state of an entity with this one.
    pub(super) fn insiders(&self, world: &World, entity: Entity, everyone: &[Entity]) -> Self {
        let named = world.get::<RevealTo>(entity).map_or(&[][..], |list| &list.0);
        let names_a_room = named.iter().any(|&named| world.get::<Room>(named).is_some());
        let candidates = if names_a_room { everyone } else { named }.iter().copied();
        let candidates = candidates.chain(world.get::<OwnedBy>(entity).map(|owner| owner.0));
        let guests = sorted(candidates.filter(|&client| self.is_insider(world, entity, client)));
        Self { place: Place::Nowhere, guests }
    }
}
