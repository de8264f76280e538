//! The groups of entities' private tables.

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
    server::published::Published,
    wire::entity_order,
    world::sight::{view::View, visibility::RevealTo},
};

#[derive(Default)]
pub(crate) struct Secrets {
    /// Of each entity that has had a private table.
    pub(crate) records: EntityHashMap<Record>,
    /// Those of them that have a `RevealTo`: with its list, and by each client or room in that.
    lists: EntityHashMap<Vec<Entity>>,
    revealed: EntityHashMap<EntityHashSet>,
    doubtful: Vec<Entity>,
    /// In this tick: each entity whose insiders changed, with its old group and its new one.
    pub(crate) moves: Vec<(Entity, GroupId, GroupId)>,
}

impl Secrets {
    fn set_list(&mut self, entity: Entity, list: Option<&RevealTo>) {
        for named in self.lists.remove(&entity).into_iter().flatten() {
            if self
                .revealed
                .get_mut(&named)
                .is_some_and(|all| all.remove(&entity) && all.is_empty())
            {
                self.revealed.remove(&named);
            }
        }
        if let Some(RevealTo(list)) = list {
            list.iter()
                .for_each(|&named| _ = self.revealed.entry(named).or_default().insert(entity));
            self.lists.insert(entity, list.clone());
        }
    }

    fn revealed_to(&self, named: Entity) -> impl Iterator<Item = Entity> {
        self.revealed.get(&named).into_iter().flatten().copied()
    }

    pub(crate) fn doubt(&mut self, entity: Entity) {
        if !self.records.is_empty() && self.records.contains_key(&entity) {
            self.doubtful.push(entity);
        }
    }
}

impl Groups {
    pub(crate) fn insiders(&self, entity: Entity) -> Option<&[Entity]> {
        Some(&self.index.get(self.secrets.records.get(&entity)?.group)?.audience.guests)
    }

    /// As of this tick.
    pub(crate) fn is_insider(&self, entity: Entity, client: Entity) -> bool {
        !self.secrets.records.is_empty()
            && self.insiders(entity).is_some_and(|all| all.contains(&client))
    }

    /// Follows the tick's captures, which may have given an entity its first private table.
    pub(crate) fn regroup_secrets(
        &mut self,
        world: &World,
        tick: Tick,
        published: &mut Published,
        (everyone, changed_views): (&[Entity], &[Entity]),
    ) {
        let mut doubtful = Vec::new();
        for &client in changed_views.iter().filter(|_| !self.secrets.lists.is_empty()) {
            let names =
                world.get::<View>(client).into_iter().flat_map(View::room_ids).chain([client]);
            let had = self
                .index
                .found_by(GroupKey::Named(client))
                .filter_map(|group| self.index.get(group));
            let had = had
                .filter(|group| group.audience.location == Location::Nowhere)
                .flat_map(|group| group.members.values());
            let candidates = names
                .flat_map(|named| self.secrets.revealed_to(named))
                .chain(had.map(|member| member.entity));
            doubtful.extend(candidates.filter(|&entity| {
                self.audience(entity).is_some_and(|of| {
                    of.is_insider(world, entity, client) != self.is_insider(entity, client)
                })
            }));
        }
        doubtful.append(&mut self.secrets.doubtful);
        doubtful.append(&mut published.new_secrets);
        doubtful.sort_unstable_by_key(|&entity| entity_order(entity));
        doubtful.dedup();

        for entity in doubtful {
            let Some(audience) = self.audience(entity) else { continue };
            let old = self.secrets.records.get(&entity).map(|record| record.group);
            // One that was despawned has nobody left to ask about, and keeps the insiders it had.
            if old.is_some() && self.is_despawned(entity) {
                continue;
            }
            let new = audience.insiders(world, entity, everyone);
            self.secrets.set_list(entity, world.get(entity));
            if old.and_then(|old| self.index.get(old)).is_none_or(|old| old.audience != new) {
                old.into_iter().for_each(|old| self.index.remove_member(old, entity));
                let group = self.index.add_member(new, Member { entity, sent_live_to: tick });
                published.vacate(entity, true);
                published.place(entity, group, true);
                self.secrets.moves.extend(old.map(|old| (entity, old, group)));
                // With its spawn it is sent whole. Otherwise its first private table is a change.
                let is_whole = old.is_some() || self.was_spawned(entity, tick);
                self.secrets.records.insert(
                    entity,
                    Record { group, quiet_until: if is_whole { tick } else { tick.previous() } },
                );
            }
        }
    }

    fn was_spawned(&self, entity: Entity, tick: Tick) -> bool {
        let record = self.records.get(&entity).filter(|record| record.quiet_until == tick);
        let member = record
            .and_then(|record| self.index.get(record.group)?.members.get(&entity_order(entity)));
        member.is_some_and(|member| member.sent_live_to < tick)
    }

    pub(crate) fn forget_secrets(&mut self, entity: Entity) {
        if let Some(record) = self.secrets.records.remove(&entity) {
            self.index.remove_member(record.group, entity);
            self.secrets.set_list(entity, None);
        }
    }
}
