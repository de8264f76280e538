//! Takes entities out of the game's sight, without taking along those that are to stay.

use bevy_ecs::{entity::EntityHashSet, prelude::*, world::CommandQueue};

use super::{
    Presence, Replica, Replicas, disabling, insertion::Insertion, level_objects, queue_on_entity,
    queue_removal,
};
use crate::{
    base::{filters::all_entities, markers::InScope, running::Running},
    client::Client,
    world::{
        components::{LocallyOwned, Owner},
        hierarchy,
        hierarchy::footing::Unplaced,
        level,
        level::{Level, LevelKey, Unshown},
        sight::rooms::{InRoom, Room, RoomContents},
    },
};

/// Why an entity goes out of scope.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum DepartureCause {
    Despawned,
    /// The player may no longer see it, but it may come back.
    Hidden,
}

/// One of the server's entities that goes out of scope.
#[derive(Clone, Copy)]
pub(crate) struct Departure {
    pub(crate) server: Entity,
    pub(crate) cause: DepartureCause,
}

/// What becomes of the local entity in a departure.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Despawned,
    /// It loses its components but keeps its id, because something refers to it.
    Emptied,
    /// It only loses its markers, because it is a level object, a resource, or in a host's world.
    Stays,
    /// It is a level object that the game has loaded anew, and that waits for the server to do so.
    Awaits,
}

/// A local entity that leaves, and what becomes of it.
#[derive(Clone, Copy)]
struct Leaver {
    local: Entity,
    fate: Fate,
}

impl Replicas {
    /// Takes entities out of scope, unless they are current again, and lets go of those that
    /// nothing refers to any more. Returns the changes to the world.
    pub(crate) fn depart(&mut self, world: &World, departures: &[Departure]) -> CommandQueue {
        let mut queue = CommandQueue::default();
        let mut dropped = Vec::with_capacity(departures.len());
        for &Departure { server, cause } in departures {
            if let Some(replica) = self.ids.received(server)
                && !self.is_current(server)
            {
                self.make_absent(replica, &mut queue);
                let is_reloaded =
                    self.borrowed.unloaded.remove(&server) && self.borrowed.contains(replica.local);
                dropped.push((replica.local, cause, is_reloaded));
            }
        }

        // The fates are decided only now, when the references among the leavers are gone.
        let to_leaver = |(local, cause, is_reloaded)| Leaver {
            local,
            fate: if is_reloaded { Fate::Awaits } else { self.fate(local, cause) },
        };
        let mut leavers: Vec<_> = dropped.into_iter().map(to_leaver).collect();
        for local in self.superseded.drain(..) {
            leavers.push(Leaver { local, fate: Fate::Despawned });
        }
        if !self.on_host {
            self.detach(world, &leavers, &mut queue);
        }
        let on_host = self.on_host;
        for Leaver { local, fate } in leavers {
            if fate == Fate::Despawned {
                self.borrowed.forget(local);
            }
            if matches!(fate, Fate::Despawned | Fate::Emptied) {
                queue.push(move |world: &mut World| clear_below(world, local));
            }
            queue_on_entity(&mut queue, local, move |entity| meet_fate(entity, fate, on_host));
        }

        self.release_unused(&mut queue);
        queue
    }

    /// Takes an entity out of the received copy.
    fn make_absent(&mut self, replica: Replica, queue: &mut CommandQueue) {
        if !self.on_host && self.borrowed.contains(replica.local) {
            self.forget_private_values(replica.local, queue);
        }
        self.ids.set_presence(replica, Presence::Absent);
        self.drop_values(replica.local);
        self.references.maybe_unused.push(replica.local);
    }

    fn fate(&self, local: Entity, cause: DepartureCause) -> Fate {
        if self.on_host || self.borrowed.is_resource(local) {
            return Fate::Stays;
        }
        match cause {
            DepartureCause::Hidden if self.borrowed.contains(local) => Fate::Stays,
            DepartureCause::Hidden if self.references.is_referred_to(local) => Fate::Emptied,
            DepartureCause::Hidden | DepartureCause::Despawned => Fate::Despawned,
        }
    }

    /// A level object that is out of scope keeps its last public values, and no others.
    fn forget_private_values(&mut self, local: Entity, queue: &mut CommandQueue) {
        let tables = self.store.rows(local).map(|(table, _)| table);
        let private: Vec<_> = tables.filter(|&table| self.store.tables[table].private).collect();
        for table in private {
            let main = self.store.tables[table].main;
            self.drop_component(local, table);
            if main != table
                && let Some(server) = self.ids.server_id(local)
            {
                // Inserting the public half again puts the private fields at their defaults.
                let insertion = Insertion { replica: Replica { server, local }, table: main };
                self.queue_insertions(&[], vec![insertion], queue);
            } else {
                queue_removal(queue, local, self.schema.components[table].id);
            }
        }
    }

    /// Takes the leavers that are kept away from the parents that would despawn them.
    fn detach(&self, world: &World, leavers: &[Leaver], queue: &mut CommandQueue) {
        let is_lasting = |target| {
            self.ids.server_id(target).is_none() || world.get::<LevelKey>(target).is_some()
        };
        for &Leaver { local, fate } in leavers {
            if fate == Fate::Despawned {
                continue;
            }
            for ty in self.schema.components.iter() {
                if let Some(relation) = ty.relation
                    && let Some(target) = (relation.target)(world, local)
                    && (fate == Fate::Emptied || !is_lasting(target))
                {
                    queue_removal(queue, local, ty.id);
                }
            }
        }
    }

    /// Whether the server still has the entity in the player's sight, as far as is known.
    pub(crate) fn is_staying(&self, local: Entity) -> bool {
        let may_be_stale = self.has_stale && self.ids.presence(local) != Presence::Absent;
        may_be_stale || self.current_replica(local).is_some()
    }

    /// Forgets the absent entities that nothing refers to, and despawns those that netsync spawned.
    fn release_unused(&mut self, queue: &mut CommandQueue) {
        for local in std::mem::take(&mut self.references.maybe_unused) {
            let is_unused = self.ids.server_id(local).is_some()
                && self.ids.presence(local) == Presence::Absent
                && !self.references.is_referred_to(local)
                && !self.borrowed.is_resource(local);
            if !is_unused {
                continue;
            }
            self.ids.forget(local);
            if !self.on_host && !self.borrowed.contains(local) {
                queue_on_entity(queue, local, |entity| entity.despawn());
            }
            self.borrowed.forget(local);
        }
    }

    /// Takes every replica out of the world, for when the session ends.
    pub(crate) fn clear_away(mut self, world: &mut World) {
        let hide = |server| Departure { server, cause: DepartureCause::Hidden };
        let everything: Vec<_> = self.ids.all_received().map(hide).collect();
        self.current.clear();
        self.depart(world, &everything).apply(world);
        if self.on_host {
            return;
        }
        // The entities that are left are those that only the last hooks and calls referred to.
        for entity in self.ids.into_local_entities() {
            if !self.borrowed.contains(entity) {
                let _ = world.try_despawn(entity);
            }
        }
        for object in std::mem::take(&mut world.resource_mut::<Level>().unchecked) {
            if !level::outlasts_session(world, object) && world.get::<LevelKey>(object).is_some() {
                hierarchy::despawn(world, object);
            }
        }
        for object in all_entities::<With<Unshown>>(world) {
            world.entity_mut(object).remove::<Unshown>();
        }
        disabling::enable_all(world);
        self.borrowed.give_back(world, &self.schema, &self.store);
    }
}

/// Does to an entity in the world what its departure calls for.
fn meet_fate(mut entity: EntityWorldMut, fate: Fate, on_host: bool) {
    match fate {
        Fate::Despawned => entity.despawn(),
        Fate::Emptied => {
            // One of the game's observers may despawn the entity along with its children.
            entity.despawn_children();
            if !entity.is_despawned() {
                entity.clear();
            }
        }
        Fate::Stays if on_host => {
            entity.remove::<InScope>();
        }
        Fate::Stays | Fate::Awaits => {
            let id = entity.id();
            entity.resource_mut::<Level>().unchecked.push(id);
            // A child that is still seen can't stand on the object's last known place.
            let children =
                entity.get::<Children>().map(|children| children.to_vec()).unwrap_or_default();
            entity.resource_mut::<Unplaced>().0.extend(children);
            entity.remove::<(InScope, LocallyOwned, Owner)>();
            if fate == Fate::Awaits {
                level_objects::await_server(entity.into_world_mut(), id);
            }
        }
    }
}

/// Leaves below an entity only what Bevy may despawn along with it. Most have nothing there.
fn clear_below(world: &mut World, entity: Entity) {
    if !contents_and_children(world, entity).is_empty() {
        spare_descendants(world, entity);
        hierarchy::despawn_distant_descendants(world, vec![entity]);
    }
}

/// Keeps the replicas below `root` from being despawned with it.
///
/// A level object that is out of sight is spared too, since it may have another parent by now. If
/// it has gone as well, the server tells of that on its own.
pub(super) fn spare_descendants(world: &mut World, root: Entity) {
    let root_is_room = world.get::<Room>(root).is_some();
    let mut to_visit = contents_and_children(world, root);
    let mut visited = EntityHashSet::default();
    while let Some(entity) = to_visit.pop() {
        if Running::<Client>::get(world).is_some_and(|client| client.replicas.is_staying(entity)) {
            hierarchy::cut_loose(world, entity);
            if let Ok(mut entity) = world.get_entity_mut(entity) {
                entity.remove::<InRoom>();
            }
        } else if !root_is_room
            && world.get::<LevelKey>(entity).is_some()
            && !level::has_lost_its_place(world, entity)
        {
            hierarchy::cut_loose(world, entity);
        } else if visited.insert(entity) {
            to_visit.extend(contents_and_children(world, entity));
        }
    }
}

/// The entities directly below one, which would be despawned with it.
fn contents_and_children(world: &World, entity: Entity) -> Vec<Entity> {
    let mut below = Vec::new();
    if let Some(contents) = world.get::<RoomContents>(entity) {
        below.extend(contents.iter());
    }
    below.extend(hierarchy::children(world, entity));
    below
}
