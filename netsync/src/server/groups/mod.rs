//! Groups of entities that the same clients see. A group's changes are encoded once.
//!
//! An entity's *audience* says which clients see it, and all entities with equal audiences form one
//! group. A client *watches* the groups whose audience includes it. An entity's private tables are
//! in a second group, whose audience is the clients that receive them, the entity's *insiders*.

pub(crate) mod audience;
mod encode;
mod private;
mod recent_sight;
mod registry;

use std::{collections::BTreeMap, time::Duration};

use bevy_ecs::{entity::EntityHashMap, prelude::*};

use self::{
    audience::{Ancestry, Audience},
    encode::TickSections,
    private::PrivateGroups,
    recent_sight::{Present, RecentSight},
};
pub(crate) use self::{
    encode::{Arrivals, GroupSections, Transfer},
    registry::{GroupId, GroupRegistry},
};
use super::{
    clock::ServerClock,
    published::{Published, Tables},
};
use crate::{
    base::{markers::Networked, time::Tick},
    wire::entity_order,
    world::{hierarchy, sight::view::View},
};

/// An entity in a group.
pub(crate) struct Member {
    pub(crate) entity: Entity,
    /// A client that subscribed to the group at this tick or before got the entity as it arrived.
    /// One that subscribed later needs it in its snapshot.
    pub(crate) sent_live_to: Tick,
}

/// The entities that have one audience.
pub(crate) struct Group {
    pub(crate) audience: Audience,
    /// By [`entity_order`], along which a snapshot's cursor moves.
    pub(crate) members: BTreeMap<u64, Member>,
}

/// Says which group an entity's public or private tables are in.
#[derive(Clone, Copy)]
struct Record {
    group: GroupId,
    /// Up to this tick the entity's changes are not sent to the group, as it is sent whole or not
    /// at all.
    quiet_until: Tick,
}

/// An entity's change of group in this tick.
struct GroupMove {
    entity: Entity,
    /// This is `None` for an entity that was not replicated before.
    from: Option<GroupId>,
    to: Destination,
    has_new_slots: bool,
}

#[derive(Clone, Copy)]
enum Destination {
    Group(GroupId),
    Despawned,
    /// The entity still exists, but is no longer replicated.
    Unreplicated,
}

/// What the clients that saw a despawned entity get of it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LastValues {
    /// They could all see it to its end, so they get its last values and RPCs.
    Sent,
    /// Some client may have lost sight of it first, so they only hear that it is gone.
    Withheld,
}

/// An entity whose audience may have changed.
struct MoveCandidate {
    entity: Entity,
    /// If its audience turns out to be the same, its slow fields go on waiting.
    may_wait: bool,
}

/// The groups, the entities in them, and what this tick has changed about both.
#[derive(Default)]
pub(crate) struct Groups {
    pub(crate) registry: GroupRegistry,
    /// The group of each replicated entity.
    records: EntityHashMap<Record>,
    private: PrivateGroups,
    /// The entities that were despawned since the last tick.
    despawned: EntityHashMap<LastValues>,
    marked: Vec<Entity>,
    to_recheck: Vec<Entity>,
    moves: Vec<GroupMove>,
    sections: TickSections,
    pub(crate) recent_sight: RecentSight,
}

impl Groups {
    /// Has the next tick work out the entity's audience, and send all its waiting changes.
    pub(crate) fn mark(&mut self, entity: Entity) {
        self.marked.push(entity);
    }

    /// As [`mark`](Self::mark), but waiting changes are sent only if the audience has changed.
    pub(crate) fn recheck(&mut self, entity: Entity) {
        self.to_recheck.push(entity);
    }

    pub(crate) fn group_of(&self, entity: Entity) -> Option<GroupId> {
        Some(self.records.get(&entity)?.group)
    }

    /// The entity's audience as of the latest tick.
    pub(crate) fn audience(&self, entity: Entity) -> Option<&Audience> {
        Some(&self.registry.get(self.group_of(entity)?)?.audience)
    }

    /// Whether the client, whose view this is, sees the entity or did a moment ago.
    pub(crate) fn was_seen_lately(
        &self,
        client: Entity,
        view: &View,
        entity: Entity,
        now: Duration,
    ) -> bool {
        Self::present(&self.records, &self.registry, entity).is_some_and(|present| {
            present.audience.includes(client, view)
                || self.recent_sight.saw(client, view, entity, present, now)
        })
    }

    fn present<'a>(
        records: &EntityHashMap<Record>,
        registry: &'a GroupRegistry,
        entity: Entity,
    ) -> Option<Present<'a>> {
        let record = records.get(&entity)?;
        // An entity's changes are quiet up to the tick at which it joined its group.
        Some(Present { audience: &registry.get(record.group)?.audience, since: record.quiet_until })
    }

    /// Whether the entity was despawned since the last tick.
    pub(crate) fn is_despawned(&self, entity: Entity) -> bool {
        !self.despawned.is_empty() && self.despawned.contains_key(&entity)
    }

    /// Takes note of an entity that is about to be despawned, and decides on its last values.
    /// `views` gives each client with its view as of the last tick.
    pub(crate) fn note_despawn<'a, I: Iterator<Item = (Entity, &'a View)>>(
        &mut self,
        world: &World,
        entity: Entity,
        views: impl Fn() -> I,
        published: &mut Published,
    ) -> LastValues {
        if let Some(&decided) = self.despawned.get(&entity) {
            return decided;
        }
        // Its descendants go after it, when their audience can no longer be worked out.
        let mut family = vec![entity];
        hierarchy::append_descendants(world, &mut family);
        let mut ancestry = Ancestry::default();
        for entity in family {
            self.decide_last_values(world, entity, &views, published, &mut ancestry);
        }
        self.despawned.get(&entity).copied().unwrap_or(LastValues::Withheld)
    }

    /// Decides for the entity's public tables, and then for its private ones.
    fn decide_last_values<'a, I: Iterator<Item = (Entity, &'a View)>>(
        &mut self,
        world: &World,
        entity: Entity,
        views: impl Fn() -> I,
        published: &mut Published,
        ancestry: &mut Ancestry,
    ) {
        let Some(old) = self.audience(entity) else { return };
        let new = Audience::of_one_among(world, entity, ancestry);
        let still_sees = |client| match world.get::<View>(client) {
            Some(view) => new.as_ref().is_some_and(|new| new.may_include(client, view)),
            // A client that has left is sent nothing anyway.
            None => true,
        };
        let all_still_see = Some(old) == new.as_ref()
            || (new.is_some()
                && views().all(|(client, view)| !old.includes(client, view) || still_sees(client)));
        let last_values = if all_still_see { LastValues::Sent } else { LastValues::Withheld };
        self.despawned.insert(entity, last_values);

        let may_have_private = |&client: &Entity| {
            let is_still_insider = all_still_see
                && still_sees(client)
                && audience::is_entitled_to_private(world, entity, client);
            is_still_insider || world.get_entity(client).is_err()
        };
        if self.insiders(entity).is_some_and(|insiders| !insiders.iter().all(may_have_private)) {
            self.forget_private(entity);
            published.vacate_slots(entity, Tables::Private);
        }
    }

    /// Moves each entity whose audience has changed to the group of its present one.
    pub(crate) fn regroup(
        &mut self,
        world: &World,
        clock: &ServerClock,
        published: &mut Published,
    ) {
        self.recent_sight.sweep(clock.now);
        let mut ancestry = Ancestry::default();
        for MoveCandidate { entity, may_wait } in self.take_candidates(world) {
            let audience = Audience::of_one_among(world, entity, &mut ancestry);
            let stays = self.audience(entity) == audience.as_ref();
            if audience.is_some() && !(stays && may_wait) {
                // Nothing waits for its interval when an entity changes its owner or its audience.
                published.capture_entity(world, clock, entity);
            }
            self.private.recheck(entity);
            if !stays {
                if audience.is_some()
                    && let Some(old) = Self::present(&self.records, &self.registry, entity)
                {
                    self.recent_sight.replace_audience(entity, old, clock);
                }
                self.move_entity(world, clock.tick, published, entity, audience);
            }
        }
    }

    /// Returns the entities whose audience may have changed, each once and in a frame's order.
    fn take_candidates(&mut self, world: &World) -> Vec<MoveCandidate> {
        let mut marked = std::mem::take(&mut self.marked);
        let mut to_recheck = std::mem::take(&mut self.to_recheck);
        hierarchy::append_descendants(world, &mut marked);
        hierarchy::append_descendants(world, &mut to_recheck);
        // A relationship is sent only while its target is replicated. So when an entity starts or
        // stops being replicated, those that point at it are marked too.
        for position in 0..marked.len() {
            let entity = marked[position];
            if self.records.contains_key(&entity) != world.get::<Networked>(entity).is_some() {
                hierarchy::append_sources(world, entity, &mut marked);
            }
        }
        let marked = marked.into_iter().map(|entity| MoveCandidate { entity, may_wait: false });
        let to_recheck =
            to_recheck.into_iter().map(|entity| MoveCandidate { entity, may_wait: true });
        let mut candidates: Vec<_> = marked.chain(to_recheck).collect();
        // If an entity is in both lists, its mark sorts first and is kept.
        candidates
            .sort_unstable_by_key(|candidate| (entity_order(candidate.entity), candidate.may_wait));
        candidates.dedup_by_key(|candidate| candidate.entity);
        candidates
    }

    /// Moves the entity to the group of `audience`, or out of all groups if it has none.
    fn move_entity(
        &mut self,
        world: &World,
        tick: Tick,
        published: &mut Published,
        entity: Entity,
        audience: Option<Audience>,
    ) {
        let from = self.group_of(entity);
        if let Some(from) = from {
            self.registry.remove_member(from, entity);
        }
        let mut has_new_slots = false;
        let to = if let Some(audience) = audience {
            // A transfer reaches the clients that subscribe in this tick too, and a spawn doesn't.
            let sent_live_to = if from.is_some() { tick } else { tick.previous() };
            let keeps_rules = self.audience(entity).is_none_or(|old| old.has_same_rules(&audience));
            let group = self.registry.add_member(audience, Member { entity, sent_live_to });
            let home = self.registry.home(group);
            let home = if keeps_rules { home } else { home.for_changing_rules() };
            has_new_slots = !published.move_slots(entity, Tables::Public, home);
            self.records.insert(entity, Record { group, quiet_until: tick });
            Destination::Group(group)
        } else if self.despawned.get(&entity) == Some(&LastValues::Sent) {
            // Its record stays to the end of the tick, for its last values and RPCs.
            Destination::Despawned
        } else {
            self.forget(entity, published);
            let exists = world.get_entity(entity).is_ok();
            if exists { Destination::Unreplicated } else { Destination::Despawned }
        };
        self.moves.push(GroupMove { entity, from, to, has_new_slots });
    }

    fn forget(&mut self, entity: Entity, published: &mut Published) {
        self.records.remove(&entity);
        self.forget_private(entity);
        published.forget(entity);
    }

    /// Drops the despawned entities, the tick's sections and the groups that are empty.
    pub(crate) fn end_tick(&mut self, published: &mut Published) {
        for (entity, _) in std::mem::take(&mut self.despawned) {
            self.forget(entity, published);
        }
        self.sections.clear(&mut self.registry);
        self.registry.end_tick();
    }
}
