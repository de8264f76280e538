//! The groups that exist, by id, by audience and by key.

use std::collections::{BTreeMap, BTreeSet};

use bevy_ecs::prelude::*;
use bevy_platform::collections::HashMap;

use super::{
    Group, Member,
    audience::{Audience, GroupKey},
    encode::SectionsIndex,
};
use crate::{base::time::Tick, server::motion::shares::Home, wire::entity_order};

/// Names a group. An id is never reused, so one that is kept past its group's end finds nothing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct GroupId {
    entry: u32,
    generation: u32,
}

impl GroupId {
    /// A small number that no other group has at the same time.
    pub(crate) fn position(self) -> usize {
        self.entry as usize
    }
}

/// What each tick asks of an entry for each client that watches its group. It is kept apart from the
/// group, so that thousands of these stay in the cache.
#[derive(Default)]
pub(crate) struct GroupStatus {
    /// Counts the groups that have ended in the entry.
    generation: u32,
    /// The last tick whose sections some client gets.
    pub(crate) watched_at: Tick,
    /// Where this tick's sections are, if it has any.
    pub(super) sections: Option<SectionsIndex>,
}

/// All groups. One is created for its first member, and ends with the tick that leaves it empty.
#[derive(Default)]
pub(crate) struct GroupRegistry {
    /// Each entry holds one group after another.
    entries: Vec<Option<Group>>,
    statuses: Vec<GroupStatus>,
    /// The entries that hold no group.
    free: Vec<u32>,
    by_audience: HashMap<Audience, GroupId>,
    by_key: HashMap<GroupKey, BTreeSet<GroupId>>,
    /// The groups that were created in this tick.
    created: Vec<GroupId>,
    /// The groups that lost their last member in this tick. They may have gained another since.
    emptied: Vec<GroupId>,
}

impl GroupRegistry {
    #[inline]
    pub(crate) fn get(&self, id: GroupId) -> Option<&Group> {
        self.status(id).and(self.entries[id.position()].as_ref())
    }

    fn get_mut(&mut self, id: GroupId) -> Option<&mut Group> {
        self.status(id)?;
        self.entries[id.position()].as_mut()
    }

    #[inline]
    pub(super) fn status(&self, id: GroupId) -> Option<&GroupStatus> {
        Some(&self.statuses[id.position()]).filter(|status| status.generation == id.generation)
    }

    #[inline]
    pub(crate) fn status_mut(&mut self, id: GroupId) -> Option<&mut GroupStatus> {
        Some(&mut self.statuses[id.position()]).filter(|status| status.generation == id.generation)
    }

    /// Whether some client gets the group's changes of `tick`, which must be the current one.
    #[inline]
    pub(crate) fn is_watched(&self, id: GroupId, tick: Tick) -> bool {
        self.status(id).is_some_and(|status| status.watched_at == tick)
    }

    pub(crate) fn home(&self, id: GroupId) -> Home {
        let group = self.get(id);
        let members = group.map_or(0, |group| group.members.len());
        Home::new(id, members, group.and_then(|group| group.audience.priority_if_ruled()))
    }

    /// The groups whose audience has this key.
    pub(crate) fn found_by(&self, key: GroupKey) -> impl Iterator<Item = GroupId> {
        self.by_key.get(&key).map(BTreeSet::iter).unwrap_or_default().copied()
    }

    /// The groups that were created in this tick.
    pub(crate) fn created(&self) -> &[GroupId] {
        &self.created
    }

    /// Adds a member to the group of this audience, which is created if need be.
    pub(super) fn add_member(&mut self, audience: Audience, member: Member) -> GroupId {
        let id = match self.by_audience.get(&audience) {
            Some(&id) => id,
            None => self.create(audience),
        };
        if let Some(group) = self.get_mut(id) {
            group.members.insert(entity_order(member.entity), member);
        }
        id
    }

    fn create(&mut self, audience: Audience) -> GroupId {
        let position = self.free.pop().unwrap_or_else(|| {
            self.entries.push(None);
            self.statuses.push(GroupStatus::default());
            self.entries.len() as u32 - 1
        });
        let id =
            GroupId { entry: position, generation: self.statuses[position as usize].generation };
        self.by_audience.insert(audience.clone(), id);
        for key in audience.keys() {
            self.by_key.entry(key).or_default().insert(id);
        }
        self.entries[id.position()] = Some(Group { audience, members: BTreeMap::new() });
        self.created.push(id);
        id
    }

    pub(super) fn remove_member(&mut self, id: GroupId, entity: Entity) {
        let Some(group) = self.get_mut(id) else { return };
        group.members.remove(&entity_order(entity));
        if group.members.is_empty() {
            self.emptied.push(id);
        }
    }

    /// Ends the groups that are empty.
    pub(super) fn end_tick(&mut self) {
        self.created.clear();
        while let Some(id) = self.emptied.pop() {
            let Some(group) = self.entries[id.position()].take_if(|group| group.members.is_empty())
            else {
                continue;
            };
            let generation = id.generation.wrapping_add(1);
            self.statuses[id.position()] = GroupStatus { generation, ..GroupStatus::default() };
            self.by_audience.remove(&group.audience);
            for key in group.audience.keys() {
                let Some(ids) = self.by_key.get_mut(&key) else { continue };
                ids.remove(&id);
                if ids.is_empty() {
                    self.by_key.remove(&key);
                }
            }
            self.free.push(id.entry);
        }
    }
}
