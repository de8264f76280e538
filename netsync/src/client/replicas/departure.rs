//! Takes entities out of the game's sight, without taking along what is to stay.

use bevy_ecs::{entity::EntityHashSet, prelude::*, world::CommandQueue};

use super::{Departure, Presence, Replica, Replicas, on_entity};
use crate::{
    base::{markers::InScope, running::Running},
    client::Client,
    world::{
        components::{LocallyOwned, Owner},
        hierarchy, level,
        level::{Level, LevelKey},
        sight::rooms::{InRoom, Room, RoomContents},
    },
};

/// What becomes of our entity.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Despawned,
    /// Something refers to it.
    Emptied,
    /// It is a level object, a resource, or a host's.
    Stays,
}

impl Replicas {
    /// Takes entities out of scope, and lets go of those that nothing refers to any more.
    pub(crate) fn depart(
        &mut self,
        world: &World,
        departures: &[(Entity, Departure)],
    ) -> CommandQueue {
        let mut queue = CommandQueue::default();
        let mut leaving = Vec::with_capacity(departures.len());
        for &(server, how) in departures {
            if let Some(replica) = self.ids.received(server).filter(|_| !self.is_current(server)) {
                if !self.on_host && self.borrowed.contains(replica.local) {
                    self.forget_secrets(replica.local, &mut queue);
                }
                self.ids.set_presence(replica, Presence::Absent);
                self.drop_values(replica.local);
                self.references.loose.push(replica.local);
                leaving.push((replica.local, how));
            }
        }
        let fate = |(local, how)| match how {
            _ if self.on_host || self.borrowed.is_resource(local) => (local, Fate::Stays),
            Departure::Hidden if self.borrowed.contains(local) => (local, Fate::Stays),
            Departure::Hidden if self.references.is_referred_to(local) => (local, Fate::Emptied),
            _ => (local, Fate::Despawned),
        };
        let mut leaving: Vec<_> = leaving.into_iter().map(fate).collect();
        leaving.extend(self.superseded.drain(..).map(|local| (local, Fate::Despawned)));
        if !self.on_host {
            self.detach(world, &leaving, &mut queue);
        }
        leaving
            .iter()
            .filter(|(_, fate)| *fate == Fate::Despawned)
            .for_each(|&(local, _)| self.borrowed.forget(local));
        let on_host = self.on_host;
        for (local, fate) in leaving {
            if fate != Fate::Stays {
                queue.push(move |world: &mut World| spare_descendants(world, local));
            }
            on_entity(&mut queue, local, move |mut entity| match fate {
                Fate::Despawned => entity.despawn(),
                Fate::Emptied if entity.despawn_children().is_despawned() => {}
                Fate::Emptied => _ = entity.clear(),
                Fate::Stays if on_host => _ = entity.remove::<InScope>(),
                Fate::Stays => {
                    entity.resource_mut::<Level>().unchecked.push(local);
                    entity.remove::<(InScope, LocallyOwned, Owner)>();
                }
            });
        }

        self.let_go(&mut queue);
        queue
    }

    /// A level object keeps its last public values, and no others.
    fn forget_secrets(&mut self, entity: Entity, queue: &mut CommandQueue) {
        let private: Vec<_> = self
            .store
            .rows(entity)
            .filter(|&(table, _)| self.store.tables[table].private)
            .collect();
        for (table, _) in private {
            let (main, id) = (self.store.tables[table].main, self.schema.components[table].id);
            self.drop_component(entity, table);
            match self.ids.server_id(entity).filter(|_| main != table) {
                Some(server) => {
                    self.queue_insertions(vec![(Replica { server, local: entity }, main)], queue)
                }
                None => on_entity(queue, entity, move |mut entity| _ = entity.remove_by_id(id)),
            }
        }
    }

    /// Takes what we keep of the leaving from parents that would despawn it.
    fn detach(&self, world: &World, leaving: &[(Entity, Fate)], queue: &mut CommandQueue) {
        let is_lasting = |target| {
            self.ids.server_id(target).is_none() || world.get::<LevelKey>(target).is_some()
        };
        for &(local, fate) in leaving.iter().filter(|(_, fate)| *fate != Fate::Despawned) {
            for ty in self.schema.components.iter() {
                let (id, target) =
                    (ty.id, ty.relation.and_then(|relation| (relation.target)(world, local)));
                if target.is_some_and(|target| fate == Fate::Emptied || !is_lasting(target)) {
                    on_entity(queue, local, move |mut entity| _ = entity.remove_by_id(id));
                }
            }
        }
    }

    /// Whether the server still has the entity in the player's sight, as far as is known.
    fn is_staying(&self, local: Entity) -> bool {
        let is_stale = self.has_stale && self.ids.presence(local) != Presence::Absent;
        is_stale || self.ids.server_id(local).is_some_and(|server| self.is_current(server))
    }

    fn let_go(&mut self, queue: &mut CommandQueue) {
        for local in std::mem::take(&mut self.references.loose) {
            let is_absent =
                self.ids.server_id(local).is_some() && self.ids.presence(local) == Presence::Absent;
            if is_absent
                && !self.references.is_referred_to(local)
                && !self.borrowed.is_resource(local)
            {
                self.ids.forget(local);
                if !self.on_host && !self.borrowed.contains(local) {
                    on_entity(queue, local, |entity| entity.despawn());
                }
                self.borrowed.forget(local);
            }
        }
    }

    /// When the connection ends.
    pub(crate) fn clear_away(mut self, world: &mut World) {
        let everything: Vec<_> =
            self.ids.all_received().map(|server| (server, Departure::Hidden)).collect();
        self.current.clear();
        self.depart(world, &everything).apply(world);
        if !self.on_host {
            // Those that only the last hooks and calls referred to.
            self.ids
                .into_entities()
                .filter(|&entity| !self.borrowed.contains(entity))
                .for_each(|entity| _ = world.try_despawn(entity));
            for object in std::mem::take(&mut world.resource_mut::<Level>().unchecked) {
                if !level::outlasts_session(world, object)
                    && world.get::<LevelKey>(object).is_some()
                {
                    let _ = world.try_despawn(object);
                }
            }
            self.borrowed.give_back(world, &self.schema, &self.store);
        }
    }
}

/// Keeps the replicas below an entity from being despawned with it. A level object that is out of
/// sight may have another parent by now; if it has gone too, its key will be listed.
fn spare_descendants(world: &mut World, entity: Entity) {
    let below = |world: &World, entity| {
        let contents = world.get::<RoomContents>(entity).into_iter().flat_map(RoomContents::iter);
        contents.chain(hierarchy::children(world, entity)).collect::<Vec<_>>()
    };
    let is_room = world.get::<Room>(entity).is_some();
    let (mut open, mut seen) = (below(world, entity), EntityHashSet::default());
    while let Some(entity) = open.pop() {
        if Running::<Client>::get(world).is_some_and(|client| client.replicas.is_staying(entity)) {
            hierarchy::cut_loose(world, entity);
            world
                .get_entity_mut(entity)
                .into_iter()
                .for_each(|mut entity| _ = entity.remove::<InRoom>());
        } else if !is_room
            && world.get::<LevelKey>(entity).is_some()
            && !level::is_missing(world, entity)
        {
            hierarchy::cut_loose(world, entity);
        } else if seen.insert(entity) {
            open.extend(below(world, entity));
        }
    }
}

/// Despawns the level objects that the server lacks.
pub(crate) fn drop_missing_objects(world: &mut World) {
    for object in std::mem::take(&mut world.resource_mut::<Level>().unchecked) {
        let is_unmatched = |client: &Client| {
            !client.replicas.on_host && client.replicas.ids.presence(object) == Presence::Absent
        };
        if !Running::<Client>::get(world).is_some_and(is_unmatched) {
            continue;
        }
        if level::stray_of(world, object).is_some() {
            // The two are matched next.
            world.resource_mut::<Level>().unchecked.push(object);
        } else if level::is_missing(world, object) {
            spare_descendants(world, object);
            let _ = world.try_despawn(object);
        }
    }
}
