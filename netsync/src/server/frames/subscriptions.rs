//! The groups that one client watches, and how much of each it has been sent.
//!
//! A joining client gets its groups' changes from the start, and skips those of entities that it
//! doesn't have yet. Each piece of its snapshot is cut from the copy as of that same tick, so what
//! it has is always current and nothing needs to be kept per entity.

use bevy_ecs::prelude::*;
use smallvec::SmallVec;

use crate::{
    base::time::Tick,
    server::{
        groups::{
            Arrivals, GroupId, GroupSections, Groups, Index, Transfer,
            audience::{GroupKey, Location},
        },
        published::Published,
    },
    wire::{
        entity_order,
        frame::{Lists, Section},
    },
    world::sight::view::View,
};

struct Subscription {
    group: GroupId,
    location: Location,
    since: Tick,
    /// What merely comes into range is no part of a join, and holds nothing up.
    is_join: bool,
    /// Where the snapshot goes on, and about how many entities it has left.
    cursor: Option<(u64, usize)>,
}

pub(crate) struct Subscriptions {
    client: Entity,
    /// Sorted by group.
    all: Vec<Subscription>,
    /// How many have a cursor.
    incomplete: usize,
    /// Since the motion lane last looked.
    pub(crate) any_dropped: bool,
}

impl Subscriptions {
    pub(crate) fn new(client: Entity) -> Self {
        Self { client, all: Vec::new(), incomplete: 0, any_dropped: true }
    }

    pub(crate) fn clear(&mut self) {
        *self = Self::new(self.client);
    }

    pub(crate) fn has_snapshot_to_send(&self) -> bool {
        self.incomplete > 0
    }

    pub(crate) fn has_join_to_send(&self) -> bool {
        self.has_snapshot_to_send() && self.all.iter().any(|of| of.is_join && of.cursor.is_some())
    }

    /// The groups, each with the tick since which it is watched.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (GroupId, Tick)> {
        self.all.iter().map(|subscription| (subscription.group, subscription.since))
    }

    fn get(&self, group: GroupId) -> Option<&Subscription> {
        self.all.binary_search_by_key(&group, |of| of.group).ok().map(|at| &self.all[at])
    }

    pub(crate) fn contains(&self, group: GroupId) -> bool {
        self.get(group).is_some()
    }

    fn retain(&mut self, mut keep: impl FnMut(GroupId) -> bool) {
        self.all.retain(|subscription| {
            let stays = keep(subscription.group);
            self.any_dropped |= !stays;
            self.incomplete -= usize::from(!stays && subscription.cursor.is_some());
            stays
        });
    }

    /// Drops the groups that are out of `view`, and tells the client so.
    pub(crate) fn narrow(&mut self, index: &Index, view: &View, lists: &mut Lists) {
        let client = self.client;
        self.retain(|id| {
            let Some(group) = index.get(id) else { return false };
            let stays = group.audience.includes(client, view);
            for member in group.members.values().filter(|_| !stays) {
                lists.entry(Section::Leave, None, member.entity);
            }
            stays
        });
    }

    /// Adds the groups in `view`, and has all of them encoded this tick. `watched` is what the
    /// client has watched so far.
    pub(crate) fn widen(
        &mut self,
        index: &mut Index,
        view: &View,
        watched: Option<&View>,
        tick: Tick,
    ) {
        let mut candidates: SmallVec<[_; 64]> =
            index.created().iter().map(|&id| (id, true)).collect();
        if watched.is_none_or(|watched| !std::ptr::eq(watched, view)) {
            candidates.extend(
                GroupKey::all_of(self.client, view)
                    .flat_map(|key| index.found_by(key))
                    .map(|id| (id, false)),
            );
        }
        let is_join = !candidates.is_empty()
            && watched.is_none_or(|old| (&old.rooms, old.held) != (&view.rooms, view.held));
        for (id, is_new) in candidates {
            let Some(group) =
                index.get(id).filter(|group| group.audience.includes(self.client, view))
            else {
                continue;
            };
            let Err(at) = self.all.binary_search_by_key(&id, |of| of.group) else { continue };
            // A new group in a place that the client already watches has nothing to catch up on,
            // and private tables come with their entities.
            let location = group.audience.location;
            let is_live = location == Location::Nowhere
                || is_new && watched.is_some_and(|view| group.audience.includes(self.client, view));
            let cursor = (!is_live).then_some((0, group.members.len()));
            self.incomplete += usize::from(!is_live);
            self.all.insert(
                at,
                Subscription {
                    group: id,
                    location,
                    is_join,
                    since: if is_live { tick.previous() } else { tick },
                    cursor,
                },
            );
        }
        self.retain(|id| index.get_mut(id).map(|group| group.watched_at = tick).is_some());
    }

    /// Bevy may reuse an index within a tick, so all about known entities precedes the arrivals.
    pub(crate) fn write_changes(
        &self,
        groups: &Groups,
        published: &Published,
        tick: Tick,
        lists: &mut Lists,
        frame: &mut Vec<u8>,
    ) {
        let news =
            self.all.iter().filter_map(|of| Some((of, groups.news(groups.index.get(of.group)?)?)));
        let all: SmallVec<[(&Subscription, &GroupSections); 32]> = news.collect();
        let known = || all.iter().filter(|(of, _)| of.since < tick);
        let transfers = |news: &'_ GroupSections, end: usize| -> SmallVec<[&Transfer; 8]> {
            news.transfers[end].iter().map(|&at| groups.transfer(at)).collect()
        };
        let keeps = |transfer: &Transfer| {
            self.get(transfer.from).is_some_and(|of| of.since < tick && of.cursor.is_none())
                && self.get(transfer.to).is_some()
        };

        // The removal of a component takes its private half along, so that follows.
        for (_, news) in known().filter(|(of, _)| of.location != Location::Nowhere) {
            frame.extend_from_slice(news.changes.bytes());
            for transfer in transfers(news, 0).into_iter().filter(|transfer| keeps(transfer)) {
                frame.extend_from_slice(transfer.changes.bytes());
            }
        }
        for (_, news) in known().filter(|(of, _)| of.location == Location::Nowhere) {
            frame.extend_from_slice(news.changes.bytes());
        }
        for (_, news) in known() {
            frame.extend_from_slice(news.departures.bytes());
            for transfer in transfers(news, 0).into_iter().filter(|transfer| !keeps(transfer)) {
                frame.extend_from_slice(transfer.leaves.bytes());
            }
        }
        let mut arrive = |arrivals: &Arrivals| {
            frame.extend_from_slice(arrivals.lists.bytes());
            for &entity in arrivals
                .with_secrets
                .iter()
                .filter(|&&entity| groups.is_insider(entity, self.client))
            {
                published.write_secrets(entity, lists);
            }
        };
        for (subscription, news) in &all {
            if subscription.since < tick {
                arrive(&news.spawns);
            }
            transfers(news, 1)
                .into_iter()
                .filter(|transfer| !keeps(transfer))
                .for_each(|transfer| arrive(&transfer.whole));
        }
        lists.move_to(frame);
        all.iter().for_each(|(_, news)| frame.extend_from_slice(news.reveals.bytes()));
    }

    /// Writes the entity ahead of its turn, if the snapshot has yet to get to it.
    pub(crate) fn hurry(
        &self,
        groups: &Groups,
        published: &Published,
        entity: Entity,
        lists: &mut Lists,
    ) {
        let Some(subscription) = groups.group_of(entity).and_then(|group| self.get(group)) else {
            return;
        };
        let order = entity_order(entity);
        let member =
            groups.index.get(subscription.group).and_then(|group| group.members.get(&order));
        if subscription.cursor.is_some_and(|(next, _)| next <= order)
            && member.is_some_and(|member| member.sent_live_to < subscription.since)
        {
            published.write_entity(
                Section::Enter,
                entity,
                groups.is_insider(entity, self.client),
                lists,
            );
        }
    }

    /// Writes whole entities until `lists` holds `budget` bytes, and returns about how many are left.
    pub(crate) fn write_snapshot(
        &mut self,
        groups: &Groups,
        published: &Published,
        view: &View,
        budget: usize,
        lists: &mut Lists,
    ) -> usize {
        let mut open: Vec<_> = self.all.iter_mut().filter(|of| of.cursor.is_some()).collect();
        let weight = |of: &Subscription| match of.location {
            Location::Resources => f32::INFINITY,
            _ => groups.index.get(of.group).map_or(0.0, |group| group.audience.weight(view)),
        };
        open.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
        let mut left = 0;
        for subscription in open {
            let Some((start, mut remaining)) = subscription.cursor.take() else { continue };
            let members =
                groups.index.get(subscription.group).map(|group| group.members.range(start..));
            for (&order, member) in members.into_iter().flatten() {
                if lists.bytes().len() >= budget {
                    subscription.cursor = Some((order, remaining.max(1)));
                    left += remaining.max(1);
                    break;
                }
                if member.sent_live_to < subscription.since {
                    let with_secrets = groups.is_insider(member.entity, self.client);
                    published.write_entity(Section::Enter, member.entity, with_secrets, lists);
                    remaining = remaining.saturating_sub(1);
                }
            }
            self.incomplete -= usize::from(subscription.cursor.is_none());
        }
        left
    }
}
