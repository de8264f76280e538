//! Groups of entities that the same clients see. A group's changes are encoded once.
//!
//! An entity's private tables are in a second group, of the clients that receive them.

pub(crate) mod audience;
mod encode;
mod index;
mod secrets;

use std::collections::BTreeMap;

use bevy_ecs::{entity::EntityHashMap, prelude::*};

use self::{audience::Audience, secrets::Secrets};
pub(crate) use self::{
    encode::{Arrivals, GroupSections, Transfer},
    index::{GroupId, Index},
};
use super::{clock::ServerClock, published::Published};
use crate::{
    base::{markers::Networked, time::Tick},
    wire::{entity_order, frame::Section},
    world::{hierarchy, sight::view::View},
};

pub(crate) struct Member {
    pub(crate) entity: Entity,
    /// A client that subscribed at this tick or before got the entity live.
    pub(crate) sent_live_to: Tick,
}

pub(crate) struct Group {
    pub(crate) audience: Audience,
    /// By [`entity_order`], along which a snapshot's cursor moves.
    pub(crate) members: BTreeMap<u64, Member>,
    /// The last tick whose sections some client gets.
    pub(crate) watched_at: Tick,
    /// Where this tick's sections are, if it has any.
    news: Option<usize>,
}

#[derive(Clone, Copy)]
struct Record {
    group: GroupId,
    /// Up to this tick its changes are not sent to the group, as it is sent whole or not at all.
    quiet_until: Tick,
}

/// An entity's way from one group to another in this tick.
struct GroupMove {
    entity: Entity,
    from: Option<GroupId>,
    to: Result<GroupId, Section>,
}

#[derive(Default)]
pub(crate) struct Groups {
    pub(crate) index: Index,
    records: EntityHashMap<Record>,
    secrets: Secrets,
    /// Since the last tick, with whether those who saw each may have its last values.
    despawned: EntityHashMap<bool>,
    /// Entities whose audience may have changed, and which send everything at once.
    marked: Vec<Entity>,
    /// As `marked`, but their fields wait unless it has.
    doubtful: Vec<Entity>,
    moves: Vec<GroupMove>,
    news: encode::TickSections,
}

impl Groups {
    pub(crate) fn new(existing: Vec<Entity>) -> Self {
        Self { marked: existing, ..Self::default() }
    }

    pub(crate) fn mark(&mut self, entity: Entity) {
        self.marked.push(entity);
    }

    pub(crate) fn doubt(&mut self, entity: Entity) {
        self.doubtful.push(entity);
    }

    pub(crate) fn group_of(&self, entity: Entity) -> Option<GroupId> {
        Some(self.records.get(&entity)?.group)
    }

    /// As of the last tick.
    pub(crate) fn audience(&self, entity: Entity) -> Option<&Audience> {
        Some(&self.index.get(self.group_of(entity)?)?.audience)
    }

    pub(crate) fn is_despawned(&self, entity: Entity) -> bool {
        !self.despawned.is_empty() && self.despawned.contains_key(&entity)
    }

    /// Returns whether those who see the entity may have its last values.
    pub(crate) fn note_despawn<'a, I: Iterator<Item = (Entity, &'a View)>>(
        &mut self,
        world: &World,
        entity: Entity,
        views: impl Fn() -> I,
        published: &mut Published,
    ) -> bool {
        if let Some(&verdict) = self.despawned.get(&entity) {
            return verdict;
        }
        // Its descendants go after it, when their audience can no longer be worked out.
        let mut doomed = vec![entity];
        hierarchy::append_descendants(world, &mut doomed);
        for entity in doomed {
            let Some(old) = self.audience(entity) else { continue };
            let new = Audience::of(world, entity);
            let still_sees = |client| {
                world.get(client).is_none_or(|view| {
                    new.as_ref().is_some_and(|new| new.may_include(client, view))
                })
            };
            let unmoved = Some(old) == new.as_ref()
                || new.is_some()
                    && views()
                        .all(|(client, view)| !old.includes(client, view) || still_sees(client));
            self.despawned.insert(entity, unmoved);
            let may_have = |&client: &Entity| {
                unmoved && still_sees(client) && audience::is_told_secrets(world, entity, client)
                    || world.get_entity(client).is_err()
            };
            if self.insiders(entity).is_some_and(|insiders| !insiders.iter().all(may_have)) {
                self.forget_secrets(entity);
                published.vacate(entity, true);
            }
        }
        self.despawned.get(&entity) == Some(&true)
    }

    /// Moves each marked entity to the group of its present audience.
    pub(crate) fn regroup(
        &mut self,
        world: &World,
        clock: &ServerClock,
        published: &mut Published,
    ) {
        let (mut marked, mut doubtful) =
            (std::mem::take(&mut self.marked), std::mem::take(&mut self.doubtful));
        hierarchy::append_descendants(world, &mut marked);
        hierarchy::append_descendants(world, &mut doubtful);
        // A relationship is sent only while its target is replicated.
        for at in 0..marked.len() {
            let entity = marked[at];
            if self.records.contains_key(&entity) != world.get::<Networked>(entity).is_some() {
                hierarchy::append_sources(world, entity, &mut marked);
            }
        }
        let mut all: Vec<_> = (marked.into_iter().map(|entity| (entity, false)))
            .chain(doubtful.into_iter().map(|entity| (entity, true)))
            .collect();
        all.sort_unstable_by_key(|&(entity, may_wait)| (entity_order(entity), may_wait));
        all.dedup_by_key(|&mut (entity, _)| entity);
        for (entity, may_wait) in all {
            let new = Audience::of(world, entity);
            let stays = self.audience(entity) == new.as_ref();
            if new.is_some() && !(stays && may_wait) {
                // Nothing waits for its interval when an entity changes hands or places.
                published.capture_entity(world, clock, entity);
            }
            self.secrets.doubt(entity);
            if !stays {
                self.pass(world, clock.tick, published, entity, new);
            }
        }
    }

    fn pass(
        &mut self,
        world: &World,
        tick: Tick,
        published: &mut Published,
        entity: Entity,
        audience: Option<Audience>,
    ) {
        let from = self.records.get(&entity).map(|record| record.group);
        from.into_iter().for_each(|from| self.index.remove_member(from, entity));
        let to = match audience {
            Some(audience) => {
                let sent_live_to = if from.is_some() { tick } else { tick.previous() };
                let group = self.index.add_member(audience, Member { entity, sent_live_to });
                published.vacate(entity, false);
                published.place(entity, group, false);
                self.records.insert(entity, Record { group, quiet_until: tick });
                Ok(group)
            }
            // Its record stays for this tick's values and RPCs only if it was seen to the end.
            None if self.despawned.get(&entity) == Some(&true) => Err(Section::Despawn),
            None => {
                self.forget(entity, published);
                Err(if world.get_entity(entity).is_err() {
                    Section::Despawn
                } else {
                    Section::Leave
                })
            }
        };
        self.moves.push(GroupMove { entity, from, to });
    }

    fn forget(&mut self, entity: Entity, published: &mut Published) {
        self.records.remove(&entity);
        self.forget_secrets(entity);
        published.forget(entity);
    }

    pub(crate) fn end_tick(&mut self, published: &mut Published) {
        for (entity, _) in std::mem::take(&mut self.despawned) {
            self.forget(entity, published);
        }
        self.news.clear(&mut self.index);
        self.index.end_tick();
    }
}
