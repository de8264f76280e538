//! Groups of entities that the same clients see. A group's changes are encoded once.

use std::collections::BTreeMap;

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_platform::collections::HashMap;

use super::published::Published;
use crate::{
    InRoom, Networked, OwnedBy, Room,
    rooms::Memberships,
    wire::{
        entity_order,
        frame::{Lists, Section},
    },
};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Everywhere,
    /// The room's own entity, which a client needs while it loads.
    Door(Entity),
    Inside(Entity),
}

impl Place {
    fn is_seen_from(self, rooms: &Memberships) -> bool {
        match self {
            Self::Everywhere => true,
            Self::Door(room) => rooms.get(room).is_some(),
            Self::Inside(room) => rooms.get(room).is_some_and(|membership| !membership.loading),
        }
    }
}

/// Who sees an entity.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Audience {
    place: Place,
    /// An owner who doesn't see the place.
    guest: Option<Entity>,
}

impl Audience {
    pub(crate) fn of(world: &World, entity: Entity) -> Option<Self> {
        let found = world.get_entity(entity).ok().filter(EntityRef::contains::<Networked>)?;
        let place = match found.get::<InRoom>() {
            _ if found.contains::<Room>() => Place::Door(entity),
            Some(room) => Place::Inside(room.0),
            None => Place::Everywhere,
        };
        let is_outside =
            |&owner: &Entity| world.get(owner).is_some_and(|of| !place.is_seen_from(of));
        Some(Self { place, guest: found.get::<OwnedBy>().map(|owner| owner.0).filter(is_outside) })
    }

    pub(crate) fn includes(self, client: Entity, rooms: &Memberships) -> bool {
        self.guest == Some(client) || self.place.is_seen_from(rooms)
    }

    /// Also true for a client that is still loading the room.
    pub(crate) fn will_include(self, client: Entity, rooms: &Memberships) -> bool {
        matches!(self.place, Place::Inside(room) if rooms.get(room).is_some())
            || self.includes(client, rooms)
    }
}

/// Never reused, so that one kept past its group's end finds nothing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct GroupId(u64);

pub(crate) struct Member {
    pub(crate) entity: Entity,
    /// A client that subscribed at this tick or before got the entity live.
    pub(crate) sent_live_to: u64,
}

pub(crate) struct Group {
    pub(crate) audience: Audience,
    /// By [`entity_order`], along which a snapshot's cursor moves.
    pub(crate) members: BTreeMap<u64, Member>,
    /// Whether any client gets this tick's sections.
    pub(crate) watched: bool,
    /// This tick's changes to entities that were here before.
    pub(crate) changes: Lists,
    pub(crate) spawns: Lists,
    /// Entities that came from another group. Even a client that subscribes this tick gets them,
    /// so that one which moves along with them never loses them.
    pub(crate) moves: Lists,
}

struct Record {
    group: GroupId,
    /// Up to this tick its changes are not sent, as it is sent whole or not at all.
    quiet_until: u64,
    despawned: bool,
}

pub(crate) struct Audiences {
    groups: BTreeMap<GroupId, Group>,
    by_audience: HashMap<Audience, GroupId>,
    next_group: u64,
    created: Vec<GroupId>,
    records: EntityHashMap<Record>,
    /// Entities whose audience may have changed.
    marked: Vec<Entity>,
    /// This tick's arrivals and departures.
    traffic: Vec<(Section, GroupId, Entity)>,
}

impl Audiences {
    pub(crate) fn new(existing: Vec<Entity>) -> Self {
        Self {
            groups: BTreeMap::new(),
            by_audience: HashMap::default(),
            next_group: 0,
            created: Vec::new(),
            records: EntityHashMap::default(),
            marked: existing,
            traffic: Vec::new(),
        }
    }

    pub(crate) fn mark(&mut self, entity: Entity) {
        self.marked.push(entity);
    }

    pub(crate) fn group(&self, id: GroupId) -> Option<&Group> {
        self.groups.get(&id)
    }

    pub(crate) fn group_mut(&mut self, id: GroupId) -> Option<&mut Group> {
        self.groups.get_mut(&id)
    }

    pub(crate) fn group_ids(&self) -> Vec<GroupId> {
        self.groups.keys().copied().collect()
    }

    /// As of the last tick.
    pub(crate) fn audience(&self, entity: Entity) -> Option<Audience> {
        Some(self.groups.get(&self.records.get(&entity)?.group)?.audience)
    }

    pub(crate) fn is_despawned(&self, entity: Entity) -> bool {
        self.records.get(&entity).is_some_and(|record| record.despawned)
    }

    /// Returns whether those who see the entity may have its last values.
    pub(crate) fn note_despawn(&mut self, world: &World, entity: Entity) -> bool {
        let owner = world.get::<OwnedBy>(entity).map(|owner| owner.0);
        let unmoved =
            self.audience(entity).zip(Audience::of(world, entity)).is_some_and(|(old, new)| {
                old.place == new.place && (old.guest.is_none() || old.guest == owner)
            });
        let Some(record) = self.records.get_mut(&entity) else { return false };
        record.despawned = true;
        if !unmoved {
            record.quiet_until = u64::MAX;
        }
        unmoved
    }

    /// Moves each marked entity to the group of its present audience.
    pub(crate) fn regroup(&mut self, world: &World, tick: u64, published: &mut Published) {
        let mut marked = std::mem::take(&mut self.marked);
        marked.sort_unstable_by_key(|&entity| entity_order(entity));
        marked.dedup();
        for entity in marked {
            let (old, new) = (self.audience(entity), Audience::of(world, entity));
            if new.is_some() {
                // Nothing waits for its interval when an entity changes hands or places.
                published.capture_entity(world, entity);
            }
            if old == new {
                continue;
            }
            if let Some(record) = self.records.get_mut(&entity) {
                let gone = world.get_entity(entity).is_err();
                let section = if gone { Section::Despawn } else { Section::Leave };
                self.traffic.push((section, record.group, entity));
                if let Some(group) = self.groups.get_mut(&record.group) {
                    group.members.remove(&entity_order(entity));
                }
                if !record.despawned {
                    published.vacate(entity);
                    record.quiet_until = tick;
                }
                // Its record stays for this tick's RPCs only if it was seen to the end.
                if new.is_none() && record.quiet_until >= tick {
                    self.records.remove(&entity);
                    published.forget(entity);
                }
            }
            if let Some(audience) = new {
                let (section, sent_live_to) =
                    if old.is_some() { (Section::Enter, tick) } else { (Section::Spawn, tick - 1) };
                let (id, group) = self.group_for(audience);
                group.members.insert(entity_order(entity), Member { entity, sent_live_to });
                self.traffic.push((section, id, entity));
                published.place(entity, id);
                self.records
                    .insert(entity, Record { group: id, quiet_until: tick, despawned: false });
            }
        }
    }

    fn group_for(&mut self, audience: Audience) -> (GroupId, &mut Group) {
        let id = *self.by_audience.entry(audience).or_insert_with(|| {
            self.next_group += 1;
            self.created.push(GroupId(self.next_group));
            GroupId(self.next_group)
        });
        let group = self.groups.entry(id).or_insert_with(|| Group {
            audience,
            members: BTreeMap::new(),
            watched: false,
            changes: Lists::default(),
            spawns: Lists::default(),
            moves: Lists::default(),
        });
        (id, group)
    }

    pub(crate) fn take_created(&mut self) -> Vec<GroupId> {
        std::mem::take(&mut self.created)
    }

    /// Writes this tick's sections of each group that somebody watches.
    pub(crate) fn encode(&mut self, tick: u64, published: &mut Published) {
        published.drain_changes(|published, change| {
            let Some(record) = self.records.get(&change.entity) else { return };
            let group = self
                .groups
                .get_mut(&record.group)
                .filter(|g| g.watched && record.quiet_until < tick);
            published.write_change(change, record.group, group.map(|group| &mut group.changes));
        });
        self.traffic.sort_by_key(|&(section, ..)| section);
        for &(section, id, entity) in &self.traffic {
            let Some(group) = self.groups.get_mut(&id).filter(|g| g.watched) else { continue };
            match section {
                Section::Spawn => published.write_entity(section, entity, &mut group.spawns),
                Section::Enter => published.write_entity(section, entity, &mut group.moves),
                _ => _ = group.changes.entry(section, None, entity),
            }
        }
        for group in self.groups.values_mut().filter(|group| group.watched) {
            [&mut group.changes, &mut group.spawns, &mut group.moves]
                .into_iter()
                .for_each(Lists::close);
        }
    }

    pub(crate) fn end_tick(&mut self, published: &mut Published) {
        for (section, _, entity) in std::mem::take(&mut self.traffic) {
            if section == Section::Despawn {
                self.records.remove(&entity);
                published.forget(entity);
            }
        }
        self.groups.retain(|_, group| {
            group.watched = false;
            [&mut group.changes, &mut group.spawns, &mut group.moves]
                .into_iter()
                .for_each(Lists::clear);
            if group.members.is_empty() {
                self.by_audience.remove(&group.audience);
            }
            !group.members.is_empty()
        });
    }
}
