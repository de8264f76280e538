//! One tick's sections of each group that somebody watches.

use std::collections::BTreeMap;

use bevy_ecs::{entity::EntityHashMap, prelude::*};

use super::{Group, GroupId, GroupMove, Groups, Index};
use crate::{
    base::time::Tick,
    server::published::Published,
    wire::frame::{Lists, Section},
};

/// Whole entities, but for their private tables.
#[derive(Default)]
pub(crate) struct Arrivals {
    pub(crate) lists: Lists,
    /// Those that have any.
    pub(crate) with_secrets: Vec<Entity>,
}

#[derive(Default)]
pub(crate) struct GroupSections {
    /// Of entities that were here before.
    pub(crate) changes: Lists,
    pub(crate) departures: Lists,
    pub(crate) spawns: Arrivals,
    /// In a private group: the tables of entities that are new to it.
    pub(crate) reveals: Lists,
    /// The transfers from here, and to here.
    pub(crate) transfers: [Vec<usize>; 2],
}

/// The entities that went from one group to another, for clients that watch either or both.
pub(crate) struct Transfer {
    pub(crate) from: GroupId,
    pub(crate) to: GroupId,
    pub(crate) leaves: Lists,
    /// Even a client that subscribes this tick gets them, so that one which moves along with them
    /// never loses them.
    pub(crate) whole: Arrivals,
    /// All that a client needs which has them and keeps them.
    pub(crate) changes: Lists,
}

/// Holds the sections, and keeps their buffers from tick to tick.
#[derive(Default)]
pub(crate) struct TickSections {
    news: Vec<GroupSections>,
    /// Whose the first of them are.
    groups: Vec<GroupId>,
    transfers: Vec<Transfer>,
}

impl TickSections {
    /// `None` if nobody watches the group.
    fn news(&mut self, index: &mut Index, id: GroupId, tick: Tick) -> Option<&mut GroupSections> {
        let group = index.get_mut(id).filter(|group| group.watched_at == tick)?;
        let at = *group.news.get_or_insert_with(|| {
            self.groups.push(id);
            self.groups.len() - 1
        });
        if self.news.len() == at {
            self.news.push(GroupSections::default());
        }
        Some(&mut self.news[at])
    }

    fn each_list(&mut self, each: fn(&mut Lists)) {
        for GroupSections { changes, departures, spawns, reveals, .. } in
            &mut self.news[..self.groups.len()]
        {
            [changes, departures, &mut spawns.lists, reveals].into_iter().for_each(each);
        }
        for Transfer { leaves, whole, changes, .. } in &mut self.transfers {
            [leaves, &mut whole.lists, changes].into_iter().for_each(each);
        }
    }

    pub(crate) fn clear(&mut self, index: &mut Index) {
        self.transfers.clear();
        self.each_list(Lists::clear);
        for (id, news) in self.groups.drain(..).zip(&mut self.news) {
            index.get_mut(id).into_iter().for_each(|group| group.news = None);
            news.spawns.with_secrets.clear();
            news.transfers.iter_mut().for_each(Vec::clear);
        }
    }
}

impl Arrivals {
    fn add(&mut self, section: Section, entity: Entity, published: &Published) {
        published.write_entity(section, entity, false, &mut self.lists);
        self.with_secrets.extend(published.has_secrets(entity).then_some(entity));
    }
}

impl Groups {
    #[inline]
    pub(crate) fn news(&self, group: &Group) -> Option<&GroupSections> {
        Some(&self.news.news[group.news?])
    }

    pub(crate) fn transfer(&self, at: usize) -> &Transfer {
        &self.news.transfers[at]
    }

    pub(crate) fn encode(&mut self, tick: Tick, published: &mut Published) {
        let moves = std::mem::take(&mut self.moves);
        let in_transfer = self.open_transfers(&moves, tick);
        let Self { index, news: sections, records, secrets, .. } = self;
        published.drain_changes(|published, change| {
            let private = published.store.tables[change.table].private;
            let records = if private { &secrets.records } else { &*records };
            let Some(record) = records.get(&change.entity) else { return };
            let lists = match record.quiet_until < tick {
                true => sections.news(index, record.group, tick).map(|news| &mut news.changes),
                false => in_transfer
                    .get(&change.entity)
                    .filter(|_| !private)
                    .map(|&at| &mut sections.transfers[at].changes),
            };
            published.write_change(change, record.group, lists);
        });

        for GroupMove { entity, from, to } in moves {
            match (from, to) {
                (Some(from), Err(section)) => {
                    sections
                        .news(index, from, tick)
                        .map(|news| news.departures.entry(section, None, entity));
                }
                (None, Ok(to)) => {
                    sections
                        .news(index, to, tick)
                        .into_iter()
                        .for_each(|news| news.spawns.add(Section::Spawn, entity, published));
                }
                _ => {
                    let Some(&at) = in_transfer.get(&entity) else { continue };
                    let transfer = &mut sections.transfers[at];
                    transfer.leaves.entry(Section::Leave, None, entity);
                    if index.get(transfer.to).is_some_and(|group| group.watched_at == tick) {
                        transfer.whole.add(Section::Enter, entity, published);
                        published.write_slots(entity, &mut transfer.changes);
                    }
                }
            }
        }
        for (entity, from, to) in secrets.moves.drain(..) {
            sections
                .news(index, from, tick)
                .map(|news| news.departures.entry(Section::Conceal, None, entity));
            sections
                .news(index, to, tick)
                .into_iter()
                .for_each(|news| published.write_secrets(entity, &mut news.reveals));
        }
        sections.each_list(Lists::close);
    }

    /// Returns the transfer of each entity whose move somebody watches.
    fn open_transfers(&mut self, moves: &[GroupMove], tick: Tick) -> EntityHashMap<usize> {
        let (mut opened, sections) = (BTreeMap::new(), &mut self.news);
        let moves = moves.iter().filter_map(|group_move| {
            Some((group_move.entity, group_move.from?, group_move.to.ok()?))
        });
        let transfers = moves.filter_map(|(entity, from, to)| {
            let at = *opened.entry((from, to)).or_insert_with(|| {
                let at = sections.transfers.len();
                let watched = [from, to].into_iter().enumerate().filter_map(|(end, group)| {
                    sections
                        .news(&mut self.index, group, tick)
                        .map(|news| news.transfers[end].push(at))
                });
                (watched.count() > 0).then(|| {
                    let (leaves, whole, changes) = Default::default();
                    sections.transfers.push(Transfer { from, to, leaves, whole, changes });
                    at
                })
            });
            Some((entity, at?))
        });
        transfers.collect()
    }
}
