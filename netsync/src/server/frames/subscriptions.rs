//! The groups that one client watches, and how much of each it has been sent.
//!
//! A joining client gets its groups' changes from the start, and skips those of entities that it
//! doesn't have yet. Each piece of its snapshot is cut from the copy as of that same tick, so what
//! it has is always current and nothing needs to be kept per entity.

use std::num::NonZeroU32;

use bevy_ecs::{entity::EntityHashSet, prelude::*};
use smallvec::SmallVec;

use super::sender::FrameContext;
use crate::{
    base::time::Tick,
    server::groups::{
        Arrivals, GroupId, GroupRegistry, GroupSections, Groups, Member, Transfer,
        audience::{GroupKey, Location},
    },
    wire::{
        entity_order,
        frame::{Lists, Section},
    },
    world::{hierarchy, sight::view::View},
};

/// One client's watch of one group.
#[derive(Clone, Copy)]
struct Subscription {
    group: GroupId,
    is_private: bool,
    /// The client gets the group's changes of the ticks after this one.
    since: Tick,
    /// Whether its snapshot is part of a join. What merely comes into range is not, and so holds
    /// nothing up.
    is_join: bool,
    /// This is `None` once the client has the whole group.
    cursor: Option<SnapshotCursor>,
}

impl Subscription {
    /// Whether the member was in the group before the client subscribed.
    fn needs_in_snapshot(&self, member: &Member) -> bool {
        member.sent_live_to < self.since
    }
}

/// How far the snapshot of one group has got.
#[derive(Clone, Copy)]
struct SnapshotCursor {
    /// The [`entity_order`] at which it goes on.
    next: u64,
    /// About how many entities are left.
    remaining: NonZeroU32,
}

impl SnapshotCursor {
    fn new(next: u64, remaining: usize) -> Self {
        let remaining = u32::try_from(remaining).unwrap_or(u32::MAX);
        Self { next, remaining: NonZeroU32::new(remaining).unwrap_or(NonZeroU32::MIN) }
    }
}

/// What a client watched in the last tick.
#[derive(Clone, Copy)]
pub(super) enum PreviousView<'a> {
    /// It is new, or starts over after a stall.
    Nothing,
    /// It had the view that it has now.
    Same,
    Different(&'a View),
}

/// A group that a client may have come to see.
struct GroupCandidate {
    group: GroupId,
    /// The group was created in this tick.
    is_new: bool,
}

/// A group that a client watches, and in which something happened in this tick.
struct ActiveGroup<'a> {
    subscription: &'a Subscription,
    sections: &'a GroupSections,
}

/// All of one client's subscriptions.
pub(crate) struct Subscriptions {
    client: Entity,
    /// Sorted by group.
    all: Vec<Subscription>,
    /// How many of them have a cursor.
    incomplete: usize,
    /// Whether any was dropped since the motion sender last looked.
    pub(crate) any_dropped: bool,
}

impl Subscriptions {
    pub(super) fn new(client: Entity) -> Self {
        Self { client, all: Vec::new(), incomplete: 0, any_dropped: true }
    }

    pub(super) fn clear(&mut self) {
        *self = Self::new(self.client);
    }

    pub(crate) fn has_snapshot_to_send(&self) -> bool {
        self.incomplete > 0
    }

    /// Whether any of the snapshot that is left is part of a join.
    pub(super) fn has_join_to_send(&self) -> bool {
        let is_open_join =
            |subscription: &Subscription| subscription.is_join && subscription.cursor.is_some();
        self.has_snapshot_to_send() && self.all.iter().any(is_open_join)
    }

    pub(crate) fn groups(&self) -> impl Iterator<Item = GroupId> {
        self.all.iter().map(|subscription| subscription.group)
    }

    /// The groups whose changes of `tick` the client gets.
    pub(crate) fn subscribed_before(&self, tick: Tick) -> impl Iterator<Item = GroupId> {
        self.all
            .iter()
            .filter(move |subscription| subscription.since < tick)
            .map(|subscription| subscription.group)
    }

    fn search(&self, group: GroupId) -> Result<usize, usize> {
        self.all.binary_search_by_key(&group, |subscription| subscription.group)
    }

    fn get(&self, group: GroupId) -> Option<&Subscription> {
        Some(&self.all[self.search(group).ok()?])
    }

    fn contains(&self, group: GroupId) -> bool {
        self.search(group).is_ok()
    }

    /// Whether the client has watched the group without a break since before `tick`.
    pub(crate) fn has_lasted(&self, group: GroupId, tick: Tick) -> bool {
        self.search(group).is_ok_and(|position| self.all[position].since < tick)
    }

    fn retain(&mut self, mut keep: impl FnMut(GroupId) -> bool) {
        self.all.retain(|subscription| {
            if keep(subscription.group) {
                return true;
            }
            self.any_dropped = true;
            if subscription.cursor.is_some() {
                self.incomplete -= 1;
            }
            false
        });
    }

    /// Drops the groups that are out of `view`, and tells the client so.
    pub(super) fn narrow(&mut self, registry: &GroupRegistry, view: &View, lists: &mut Lists) {
        let client = self.client;
        self.retain(|id| {
            let Some(group) = registry.get(id) else { return false };
            if group.audience.includes(client, view) {
                return true;
            }
            for member in group.members.values() {
                lists.entry(Section::Leave, None, member.entity);
            }
            false
        });
    }

    /// Adds the groups that have come into `view`, drops those that have ended, and has all that
    /// the client watches encoded in this tick.
    pub(super) fn widen(
        &mut self,
        registry: &mut GroupRegistry,
        view: &View,
        previous: PreviousView,
        tick: Tick,
    ) {
        let created = registry.created().iter();
        let mut candidates: SmallVec<[GroupCandidate; 64]> =
            created.map(|&group| GroupCandidate { group, is_new: true }).collect();
        // With the same view, only a new group can have come into it.
        if !matches!(previous, PreviousView::Same) {
            for key in GroupKey::all_of(self.client, view) {
                for group in registry.found_by(key) {
                    candidates.push(GroupCandidate { group, is_new: false });
                }
            }
        }
        let is_join = match previous {
            PreviousView::Nothing => true,
            PreviousView::Same => false,
            PreviousView::Different(old) => old.rooms != view.rooms || old.held != view.held,
        };

        // A group that is listed twice keeps the entry that says it is new.
        candidates.sort_unstable_by_key(|candidate| (candidate.group, !candidate.is_new));
        candidates.dedup_by_key(|candidate| candidate.group);
        let mut added = Vec::new();
        for GroupCandidate { group: id, is_new } in candidates {
            let Some(group) = registry.get(id) else { continue };
            if !group.audience.includes(self.client, view) || (!is_new && self.contains(id)) {
                continue;
            }
            let was_in_view = || match previous {
                PreviousView::Nothing => false,
                PreviousView::Same => true,
                PreviousView::Different(old) => group.audience.includes(self.client, old),
            };
            let is_private = group.audience.location == Location::Private;
            let mut subscription =
                Subscription { group: id, is_private, since: tick, is_join, cursor: None };
            // Private tables come with their entities, and a new group where the client was
            // watching already has nothing to catch up on.
            if is_private || (is_new && was_in_view()) {
                subscription.since = tick.previous();
            } else {
                subscription.cursor = Some(SnapshotCursor::new(0, group.members.len()));
                self.incomplete += 1;
            }
            added.push(subscription);
        }
        self.add(&added);

        self.retain(|id| {
            let Some(status) = registry.status_mut(id) else { return false };
            status.watched_at = tick;
            true
        });
    }

    /// Merges in some sorted subscriptions, and moves each of the others at most once.
    fn add(&mut self, added: &[Subscription]) {
        let mut end = self.all.len();
        self.all.extend_from_slice(added);
        for (earlier, subscription) in added.iter().enumerate().rev() {
            let position =
                self.all[..end].partition_point(|other| other.group < subscription.group);
            self.all.copy_within(position..end, position + earlier + 1);
            self.all[position + earlier] = *subscription;
            end = position;
        }
    }

    /// Copies this tick's sections of the client's groups into its frame.
    pub(super) fn write_changes(
        &self,
        context: &FrameContext,
        lists: &mut Lists,
        frame: &mut Vec<u8>,
    ) {
        let groups = context.groups;
        let mut active = SmallVec::<[ActiveGroup; 32]>::new();
        for subscription in &self.all {
            if let Some(sections) = groups.sections(subscription.group) {
                active.push(ActiveGroup { subscription, sections });
            }
        }
        // Bevy may reuse an index within a tick, so all about known entities precedes the arrivals.
        self.write_known_entities(&active, groups, context.stamp.tick, frame);
        self.write_arrivals(&active, context, lists, frame);
    }

    /// Whether the client has all the entities of a transfer, and goes on seeing them.
    fn keeps(&self, transfer: &Transfer, tick: Tick) -> bool {
        self.has_whole(transfer.from, tick) && self.contains(transfer.to)
    }

    /// Whether the client has all the entities that were in the group before `tick`.
    pub(super) fn has_whole(&self, group: GroupId, tick: Tick) -> bool {
        self.get(group)
            .is_some_and(|subscription| subscription.since < tick && subscription.cursor.is_none())
    }

    /// Writes the changes and then the departures of the entities that the client may have.
    fn write_known_entities(
        &self,
        active: &[ActiveGroup],
        groups: &Groups,
        tick: Tick,
        frame: &mut Vec<u8>,
    ) {
        let known = || active.iter().filter(|group| group.subscription.since < tick);
        for ActiveGroup { subscription, sections } in known() {
            if !subscription.is_private {
                frame.extend_from_slice(sections.changes.bytes());
                for transfer in groups.transfers(&sections.transfers_out) {
                    if self.keeps(transfer, tick) {
                        frame.extend_from_slice(transfer.changes.bytes());
                    }
                }
            }
        }
        // The removal of a component takes its private half along, so private changes come second.
        for ActiveGroup { subscription, sections } in known() {
            if subscription.is_private {
                frame.extend_from_slice(sections.changes.bytes());
            }
        }
        for ActiveGroup { sections, .. } in known() {
            frame.extend_from_slice(sections.departures.bytes());
            for transfer in groups.transfers(&sections.transfers_out) {
                if !self.keeps(transfer, tick) {
                    frame.extend_from_slice(transfer.leaves.bytes());
                }
            }
        }
    }

    /// Writes the entities that are new to the client, and then the private tables that are.
    fn write_arrivals(
        &self,
        active: &[ActiveGroup],
        context: &FrameContext,
        lists: &mut Lists,
        frame: &mut Vec<u8>,
    ) {
        let FrameContext { groups, published, stamp, .. } = *context;
        let mut write = |arrivals: &Arrivals| {
            frame.extend_from_slice(arrivals.lists.bytes());
            if self.has_snapshot_to_send() && published.has_hierarchy() {
                self.write_ancestors(context, arrivals.entities.iter().copied(), lists);
            }
            for &entity in &arrivals.with_private_tables {
                if groups.is_insider(entity, self.client) {
                    published.write_private_tables(entity, lists);
                }
            }
        };
        for ActiveGroup { subscription, sections } in active {
            if subscription.since < stamp.tick {
                write(&sections.spawns);
            }
            for transfer in groups.transfers(&sections.transfers_in) {
                if !self.keeps(transfer, stamp.tick) {
                    write(&transfer.arrivals);
                }
            }
        }
        lists.move_to(frame);
        for ActiveGroup { sections, .. } in active {
            frame.extend_from_slice(sections.reveals.bytes());
        }
    }

    /// Writes the entity and its ancestors ahead of their turn, as far as the snapshot has yet to
    /// get to them. `written` has the entities that this was done for already.
    pub(super) fn write_early(
        &self,
        context: &FrameContext,
        entity: Entity,
        written: &mut EntityHashSet,
        lists: &mut Lists,
    ) {
        for entity in hierarchy::lineage(context.world, entity) {
            if !written.insert(entity) {
                return;
            }
            self.write_if_unsent(context, entity, lists);
        }
    }

    /// Writes the ancestors that these entities would otherwise arrive before.
    fn write_ancestors(
        &self,
        context: &FrameContext,
        children: impl Iterator<Item = Entity>,
        lists: &mut Lists,
    ) {
        let mut written = EntityHashSet::default();
        for child in children {
            if let Some(parent) = hierarchy::parent(context.world, child) {
                self.write_early(context, parent, &mut written, lists);
            }
        }
    }

    fn write_if_unsent(&self, context: &FrameContext, entity: Entity, lists: &mut Lists) {
        let FrameContext { groups, published, .. } = *context;
        let order = entity_order(entity);
        if let Some(id) = groups.group_of(entity)
            && let Some(subscription) = self.get(id)
            && subscription.cursor.is_some_and(|cursor| cursor.next <= order)
            && let Some(group) = groups.registry.get(id)
            && let Some(member) = group.members.get(&order)
            && subscription.needs_in_snapshot(member)
        {
            let viewer = groups.viewer(entity, self.client);
            published.write_entity(Section::Enter, entity, viewer, lists);
        }
    }

    /// Writes whole entities until `lists` holds `allowance` bytes, and returns about how many are
    /// left. Resources go first, and then the groups that matter most to the client.
    pub(super) fn write_snapshot(
        &mut self,
        context: &FrameContext,
        view: &View,
        allowance: usize,
        lists: &mut Lists,
    ) -> usize {
        let weight =
            |subscription: &Subscription| match context.groups.registry.get(subscription.group) {
                Some(group) if group.audience.location == Location::Resources => f32::INFINITY,
                Some(group) => group.audience.weight(view),
                None => 0.0,
            };
        let mut incomplete: Vec<_> =
            self.all.iter_mut().filter(|subscription| subscription.cursor.is_some()).collect();
        incomplete.sort_by(|a, b| weight(b).total_cmp(&weight(a)));

        let mut remaining = 0;
        let mut piece = Vec::new();
        for subscription in incomplete {
            subscription.advance_snapshot(context, self.client, allowance, lists, &mut piece);
            match subscription.cursor {
                Some(cursor) => remaining += cursor.remaining.get() as usize,
                None => self.incomplete -= 1,
            }
        }
        if self.has_snapshot_to_send() && context.published.has_hierarchy() {
            self.write_ancestors(context, piece.into_iter(), lists);
        }
        remaining
    }
}

impl Subscription {
    /// Writes the group's entities from the cursor on, until `lists` holds `allowance` bytes, and
    /// appends them to `piece`.
    fn advance_snapshot(
        &mut self,
        context: &FrameContext,
        client: Entity,
        allowance: usize,
        lists: &mut Lists,
        piece: &mut Vec<Entity>,
    ) {
        let FrameContext { groups, published, .. } = *context;
        let Some(SnapshotCursor { next, remaining }) = self.cursor.take() else { return };
        let mut remaining = remaining.get() as usize;
        let Some(group) = groups.registry.get(self.group) else { return };
        for (&order, member) in group.members.range(next..) {
            if lists.bytes().len() >= allowance {
                self.cursor = Some(SnapshotCursor::new(order, remaining));
                return;
            }
            if self.needs_in_snapshot(member) {
                let viewer = groups.viewer(member.entity, client);
                published.write_entity(Section::Enter, member.entity, viewer, lists);
                piece.push(member.entity);
                remaining = remaining.saturating_sub(1);
            }
        }
    }
}
