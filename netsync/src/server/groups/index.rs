//! The groups that exist, by id and by audience.

use std::collections::{BTreeMap, BTreeSet};

use bevy_ecs::prelude::*;
use bevy_platform::collections::HashMap;

use super::{
    Group, Member,
    audience::{Audience, GroupKey},
};
use crate::{base::time::Tick, wire::entity_order};

/// Never reused, so that one kept past its group's end finds nothing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct GroupId {
    slot: u32,
    generation: u32,
}

#[derive(Default)]
pub(crate) struct Index {
    /// Each with its generation.
    slots: Vec<(u32, Option<Group>)>,
    free: Vec<u32>,
    by_audience: HashMap<Audience, GroupId>,
    by_key: HashMap<GroupKey, BTreeSet<GroupId>>,
    /// In this tick.
    created: Vec<GroupId>,
    emptied: Vec<GroupId>,
}

impl Index {
    #[inline]
    pub(crate) fn get(&self, id: GroupId) -> Option<&Group> {
        let (generation, group) = &self.slots[id.slot as usize];
        group.as_ref().filter(|_| *generation == id.generation)
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, id: GroupId) -> Option<&mut Group> {
        let (generation, group) = &mut self.slots[id.slot as usize];
        group.as_mut().filter(|_| *generation == id.generation)
    }

    pub(crate) fn found_by(&self, key: GroupKey) -> impl Iterator<Item = GroupId> {
        self.by_key.get(&key).into_iter().flatten().copied()
    }

    pub(crate) fn created(&self) -> &[GroupId] {
        &self.created
    }

    pub(crate) fn add_member(&mut self, audience: Audience, member: Member) -> GroupId {
        let id = self.by_audience.get(&audience).copied().unwrap_or_else(|| self.create(audience));
        if let Some(group) = self.get_mut(id) {
            group.members.insert(entity_order(member.entity), member);
        }
        id
    }

    fn create(&mut self, audience: Audience) -> GroupId {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.slots.push((0, None));
            self.slots.len() as u32 - 1
        });
        let (generation, group) = &mut self.slots[slot as usize];
        let id = GroupId { slot, generation: *generation };
        self.by_audience.insert(audience.clone(), id);
        audience.keys().for_each(|key| _ = self.by_key.entry(key).or_default().insert(id));
        *group =
            Some(Group { audience, members: BTreeMap::new(), watched_at: Tick::NEVER, news: None });
        self.created.push(id);
        id
    }

    pub(crate) fn remove_member(&mut self, id: GroupId, entity: Entity) {
        let Some(Group { members, .. }) = self.get_mut(id) else { return };
        members.remove(&entity_order(entity));
        if members.is_empty() {
            self.emptied.push(id);
        }
    }

    pub(crate) fn end_tick(&mut self) {
        self.created.clear();
        while let Some(id) = self.emptied.pop() {
            let (generation, group) = &mut self.slots[id.slot as usize];
            if let Some(group) = group.take_if(|group| group.members.is_empty()) {
                *generation = generation.wrapping_add(1);
                self.by_audience.remove(&group.audience);
                for key in group.audience.keys() {
                    if self
                        .by_key
                        .get_mut(&key)
                        .is_some_and(|ids| ids.remove(&id) && ids.is_empty())
                    {
                        self.by_key.remove(&key);
                    }
                }
                self.free.push(id.slot);
            }
        }
    }
}
