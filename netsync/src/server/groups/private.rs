//! The groups of entities' private tables.
//!
//! Such a group's audience is a plain list of clients, the insiders: an entity's owner and those
//! that its `RevealTo` names, as far as they see the entity.

use bevy_ecs::{
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
};

use super::{
    GroupId, Groups, Member, Record,
    audience::{GroupKey, Location},
};
use crate::{
    base::time::Tick,
    server::published::{Published, Tables, Viewer},
    wire::entity_order,
    world::sight::{view::View, visibility::RevealTo},
};

/// A change of an entity's insiders in this tick.
pub(super) struct PrivateMove {
    pub(super) entity: Entity,
    pub(super) from: GroupId,
    pub(super) to: GroupId,
}

/// What [`Groups`] keeps about the entities that have had a private table.
#[derive(Default)]
pub(super) struct PrivateGroups {
    /// The group of each entity's private tables.
    pub(super) records: EntityHashMap<Record>,
    /// The list of each of these entities that has a `RevealTo`.
    reveal_lists: EntityHashMap<Vec<Entity>>,
    /// For each client or room in those lists, the entities whose list names it.
    revealed_to: EntityHashMap<EntityHashSet>,
    /// The entities whose insiders may have changed.
    to_recheck: Vec<Entity>,
    pub(super) moves: Vec<PrivateMove>,
}

impl PrivateGroups {
    fn set_reveal_list(&mut self, entity: Entity, list: Option<&RevealTo>) {
        for named in self.reveal_lists.remove(&entity).unwrap_or_default() {
            let Some(revealed) = self.revealed_to.get_mut(&named) else { continue };
            revealed.remove(&entity);
            if revealed.is_empty() {
                self.revealed_to.remove(&named);
            }
        }
        if let Some(RevealTo(list)) = list {
            for &named in list {
                self.revealed_to.entry(named).or_default().insert(entity);
            }
            self.reveal_lists.insert(entity, list.clone());
        }
    }

    /// Has this tick work out the entity's insiders, if it has had a private table.
    pub(super) fn recheck(&mut self, entity: Entity) {
        if !self.records.is_empty() && self.records.contains_key(&entity) {
            self.to_recheck.push(entity);
        }
    }
}

impl Groups {
    /// The clients that receive the entity's private tables, if it has had any.
    pub(super) fn insiders(&self, entity: Entity) -> Option<&[Entity]> {
        let group = self.private.records.get(&entity)?.group;
        Some(&self.registry.get(group)?.audience.guests)
    }

    /// Whether the client receives the entity's private tables, as of this tick.
    pub(crate) fn is_insider(&self, entity: Entity, client: Entity) -> bool {
        !self.private.records.is_empty()
            && self.insiders(entity).is_some_and(|insiders| insiders.contains(&client))
    }

    /// What kind of viewer of the entity the client is, as of this tick.
    pub(crate) fn viewer(&self, entity: Entity, client: Entity) -> Viewer {
        if self.is_insider(entity, client) { Viewer::Insider } else { Viewer::Outsider }
    }

    /// Moves the private tables of each entity whose insiders have changed. This follows the tick's
    /// captures, which may have given an entity its first private table.
    ///
    /// `changed_views` are those of all the `clients` whose view may have changed.
    pub(crate) fn regroup_private(
        &mut self,
        world: &World,
        tick: Tick,
        published: &mut Published,
        clients: &[Entity],
        changed_views: &[Entity],
    ) {
        let mut candidates = Vec::new();
        if !self.private.reveal_lists.is_empty() {
            for &client in changed_views {
                self.append_gained_or_lost(world, client, &mut candidates);
            }
        }
        candidates.append(&mut self.private.to_recheck);
        candidates.append(&mut published.gained_private);
        candidates.sort_unstable_by_key(|&entity| entity_order(entity));
        candidates.dedup();
        for entity in candidates {
            self.update_insiders(world, tick, published, entity, clients);
        }
    }

    /// Appends the entities of which the client has become an insider, or ceased to be one.
    fn append_gained_or_lost(&self, world: &World, client: Entity, out: &mut Vec<Entity>) {
        let has_changed = |&entity: &Entity| {
            self.audience(entity).is_some_and(|audience| {
                audience.is_insider(world, entity, client) != self.is_insider(entity, client)
            })
        };
        // It can gain only the entities that are revealed to it or to one of its rooms.
        let mut check_revealed_to = |named| {
            if let Some(revealed) = self.private.revealed_to.get(&named) {
                out.extend(revealed.iter().copied().filter(has_changed));
            }
        };
        if let Some(view) = world.get::<View>(client) {
            for room in view.room_ids() {
                check_revealed_to(room);
            }
        }
        check_revealed_to(client);
        // It can lose only those whose private group names it.
        for id in self.registry.found_by(GroupKey::Named(client)) {
            if let Some(group) = self.registry.get(id)
                && group.audience.location == Location::Private
            {
                out.extend(group.members.values().map(|member| member.entity).filter(has_changed));
            }
        }
    }

    /// Works out the entity's insiders, and moves its private tables to their group.
    fn update_insiders(
        &mut self,
        world: &World,
        tick: Tick,
        published: &mut Published,
        entity: Entity,
        clients: &[Entity],
    ) {
        let Some(audience) = self.audience(entity) else { return };
        let from = self.private.records.get(&entity).map(|record| record.group);
        // A despawned entity has no components left to go by, and keeps the insiders that it had.
        if from.is_some() && self.is_despawned(entity) {
            return;
        }
        let insiders = audience.insiders(world, entity, clients);
        self.private.set_reveal_list(entity, world.get(entity));
        if let Some(from) = from {
            if self.registry.get(from).is_some_and(|group| group.audience == insiders) {
                return;
            }
            self.registry.remove_member(from, entity);
        }
        let to = self.registry.add_member(insiders, Member { entity, sent_live_to: tick });
        published.move_slots(entity, Tables::Private, self.registry.home(to));
        if let Some(from) = from {
            self.private.moves.push(PrivateMove { entity, from, to });
        }
        // A move or a spawn sends the tables whole. Otherwise the first private table is a change.
        let is_sent_whole = from.is_some() || self.was_spawned(entity, tick);
        let quiet_until = if is_sent_whole { tick } else { tick.previous() };
        self.private.records.insert(entity, Record { group: to, quiet_until });
    }

    /// Whether the entity entered a group in this tick, and came from no other.
    fn was_spawned(&self, entity: Entity, tick: Tick) -> bool {
        if let Some(record) = self.records.get(&entity)
            && record.quiet_until == tick
            && let Some(group) = self.registry.get(record.group)
            && let Some(member) = group.members.get(&entity_order(entity))
        {
            return member.sent_live_to < tick;
        }
        false
    }

    /// Takes the entity's private tables out of their group.
    pub(super) fn forget_private(&mut self, entity: Entity) {
        if let Some(record) = self.private.records.remove(&entity) {
            self.registry.remove_member(record.group, entity);
            self.private.set_reveal_list(entity, None);
        }
    }
}
