//! One client's frames: the sections of its groups, then what it still lacks, then its RPCs.

use std::{sync::Arc, time::Duration};

use bevy_ecs::{entity::EntityHashSet, prelude::*};
use bytes::Bytes;
use smallvec::SmallVec;

use super::{
    backlog::LongBacklog,
    budget::{MAX_TICK_BYTES, SendBudget},
    outbox::Outbox,
    overload::RecentChanges,
    remains::NamedEntity,
    rpc::Rpc,
    subscriptions::{PreviousView, Subscriptions},
};
use crate::{
    base::{clock::GamePace, time::Tick, token_bucket::TokenBucket},
    link::lanes::Lanes,
    server::{clock::ServerClock, groups::Groups, published::Published},
    wire::{
        frame::{Frame, Lists, Notice, RoomNotice, RoomStage, Stamp},
        message::Message,
    },
    world::sight::view::{Membership, View},
};

/// What one client's frame is made from in one tick.
pub(crate) struct FrameContext<'a> {
    pub(crate) stamp: Stamp,
    pub(crate) game_pace: GamePace,
    /// The time since the last tick.
    pub(crate) elapsed: Duration,
    pub(crate) budget: SendBudget,
    /// The client's motion lane lacks bandwidth, so unreliable RPCs get only a share of it.
    pub(crate) motion_is_short: bool,
    pub(crate) groups: &'a Groups,
    pub(crate) published: &'a Published,
    pub(crate) world: &'a World,
}

/// More RPCs are waiting than the limit allows.
pub(crate) struct Overflow;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// The client has fallen behind. It gets only motion, and a snapshot once its link is empty.
    Stalled,
    /// A snapshot of all that the client sees starts in this tick.
    Starting,
    /// The client gets each tick's changes, and whatever is left of its snapshot.
    Live,
}

/// Puts one client's frames together.
pub(crate) struct FrameSender {
    client: Entity,
    phase: Phase,
    /// The client's view as of this tick.
    pub(crate) view: View,
    /// Its view as of the last tick, if that was different.
    old_view: Option<View>,
    /// The view holds a room that was despawned, which the next tick has to take out of it.
    pub(crate) sees_ended_room: bool,
    /// The rooms of which the client has heard `LoadRoom` or `RoomReady`.
    announced_rooms: SmallVec<[Membership; 2]>,
    pub(crate) subscriptions: Subscriptions,
    /// The bytes that are left of [`SendBudget::snapshot_share`].
    snapshot_credit: TokenBucket,
    /// The client has yet to hear that a snapshot is complete.
    catching_up: bool,
    /// The lists that are written for this client alone, on their way into the frame.
    lists: Lists,
    pub(crate) outbox: Outbox,
    pub(crate) last_frame: Stamp,
    /// The pace of game time that the client has been told.
    game_pace: GamePace,
    /// How much of the link's backlog may come from the snapshot and the calls that waited for it.
    /// That part is no sign of falling behind.
    excused_backlog: usize,
    /// This exists while the rest of the backlog is over its limit.
    long_backlog: Option<LongBacklog>,
    /// The changes that have stalled the client in this tick.
    pub(crate) stalled_by: Option<RecentChanges>,
}

impl FrameSender {
    /// `view` is the one that the client was last sent anything for.
    pub(crate) fn new(client: Entity, view: View, outbox: Outbox) -> Self {
        Self {
            client,
            phase: Phase::Starting,
            view,
            old_view: None,
            sees_ended_room: false,
            announced_rooms: SmallVec::new(),
            subscriptions: Subscriptions::new(client),
            snapshot_credit: TokenBucket::default(),
            catching_up: false,
            lists: Lists::default(),
            outbox,
            last_frame: Stamp::default(),
            game_pace: GamePace::REAL,
            excused_backlog: 0,
            long_backlog: None,
            stalled_by: None,
        }
    }

    /// Whether the client still lacks something that it sees.
    #[cfg(feature = "testing")]
    pub(crate) fn is_busy(&self) -> bool {
        self.subscriptions.has_snapshot_to_send() || self.phase != Phase::Live
    }

    /// Whether the client has been sent the entity, or is being.
    pub(crate) fn sees(&self, groups: &Groups, entity: Entity) -> bool {
        groups.audience(entity).is_some_and(|audience| audience.includes(self.client, &self.view))
    }

    /// Takes on the client's present view, and drops the groups that it no longer sees. This
    /// precedes the tick's moves, so that the client hears only of entities that it saw before.
    pub(crate) fn update_view(&mut self, world: &World, clock: &ServerClock, groups: &mut Groups) {
        let Some(view) = world.get::<View>(self.client) else { return };
        if *view == self.view {
            return;
        }
        let mut view = view.clone();
        // A room that was despawned is watched to its end, for its last values and RPCs.
        let ended_rooms: Vec<_> = (self.view.rooms.iter())
            .filter(|old| groups.is_despawned(old.room) && view.membership(old.room).is_none())
            .map(|&old| Membership { ended: true, ..old })
            .collect();
        self.sees_ended_room = !ended_rooms.is_empty();
        view.rooms.extend(ended_rooms);
        groups.recent_sight.replace_view(self.client, self.view.clone(), clock);
        self.old_view = Some(std::mem::replace(&mut self.view, view));
        self.subscriptions.narrow(&groups.registry, &self.view, &mut self.lists);
    }

    pub(crate) fn is_stalled(&self) -> bool {
        self.phase == Phase::Stalled
    }

    /// Subscribes to the groups that the client has come to see. A stalled client starts over
    /// here, once the `backlog` of its link is zero.
    pub(crate) fn subscribe(
        &mut self,
        groups: &mut Groups,
        tick: Tick,
        backlog: impl FnOnce() -> usize,
    ) {
        let old_view = self.old_view.take();
        if self.phase == Phase::Stalled && backlog() == 0 {
            self.phase = Phase::Starting;
            self.subscriptions.clear();
        }
        let previous = match (self.phase, &old_view) {
            (Phase::Starting, _) => PreviousView::Nothing,
            (Phase::Live | Phase::Stalled, None) => PreviousView::Same,
            (Phase::Live | Phase::Stalled, Some(old_view)) => PreviousView::Different(old_view),
        };
        self.subscriptions.widen(&mut groups.registry, &self.view, previous, tick);
    }

    /// Sends this tick's frame, unless it would be empty, and then the unreliable RPCs.
    ///
    /// `frame` is a buffer that all clients use. `last_sent` is an earlier client's frame, whose
    /// memory this one shares if the two are equal.
    pub(crate) fn send(
        &mut self,
        context: &FrameContext,
        link: &mut Lanes,
        frame: &mut Vec<u8>,
        last_sent: &mut Bytes,
    ) -> Result<(), Overflow> {
        frame.clear();
        Frame::header(self.last_frame, context.stamp).append_to(frame);
        let header_len = frame.len();
        self.excused_backlog = self.excused_backlog.min(link.backlog());
        if self.phase != Phase::Stalled {
            self.write_state(context, link, frame);
        }
        self.lists.clear();
        link.carries_join = self.catching_up && !self.view.held;

        let mut unreliable_rpcs = Vec::new();
        self.write_due_calls(context, frame, &mut unreliable_rpcs);
        if frame.len() > header_len {
            link.send_shared(frame, last_sent);
            self.last_frame = context.stamp;
        }
        for rpc in &unreliable_rpcs {
            let message = rpc.after_frame(self.last_frame.tick);
            if context.motion_is_short {
                link.send_rationed(message);
            } else {
                link.send_unreliable(message);
            }
        }
        // What is not in the link's backlog has arrived, and an honest client confirms it at once.
        let overdue = self.outbox.unconfirmed_bytes().saturating_sub(link.backlog());
        if self.outbox.waiting_bytes().max(overdue) > context.budget.max_backlog {
            return Err(Overflow);
        }
        Ok(())
    }

    /// Writes the tick's changes and a piece of the snapshot. If the client is too far behind for
    /// that, it stalls, and nothing is written.
    fn write_state(&mut self, context: &FrameContext, link: &Lanes, frame: &mut Vec<u8>) {
        let start = frame.len();
        self.write_changes(context, frame);
        if self.is_behind(context, link, &frame[start..]) {
            self.phase = Phase::Stalled;
            self.stalled_by = self.long_backlog.take().map(|backlog| backlog.changes);
            frame.truncate(start);
            return;
        }
        if self.subscriptions.has_snapshot_to_send() {
            self.catching_up |= self.subscriptions.has_join_to_send();
            let allowance = self.snapshot_allowance(&context.budget, link.backlog());
            if allowance == 0 {
                return;
            }
            self.write_snapshot(context, allowance, frame);
        }
        if !self.subscriptions.has_join_to_send() && !self.view.held {
            if std::mem::take(&mut self.catching_up) {
                Notice::CaughtUp.write(frame);
                // Its buffer has grown to the size of a snapshot's piece.
                self.lists = Lists::default();
            }
            self.announce_rooms(frame);
        }
    }

    /// Whether the client is too far behind to be sent this tick's `changes`. A joiner would only
    /// start over if it stalled, so it may have the largest backlog.
    fn is_behind(&mut self, context: &FrameContext, link: &Lanes, changes: &[u8]) -> bool {
        /// A hidden client is given no more than it can apply in one frame when it returns.
        const HIDDEN_BACKLOG: usize = 64 << 10;

        if link.is_peer_hidden && link.backlog() > HIDDEN_BACKLOG {
            self.long_backlog = None;
            return true;
        }
        let SendBudget { stall_backlog, max_backlog, .. } = context.budget;
        let backlog = link.backlog() - self.excused_backlog;
        if backlog > max_backlog || changes.len() > MAX_TICK_BYTES {
            return true;
        }
        if backlog <= stall_backlog {
            self.long_backlog = None;
            return false;
        }
        let long_backlog =
            self.long_backlog.get_or_insert_with(|| LongBacklog::new(backlog, stall_backlog));
        long_backlog.changes.add(changes, context.elapsed);
        long_backlog.update(backlog, context.elapsed, link.timeout()) && !self.catching_up
    }

    fn write_changes(&mut self, context: &FrameContext, frame: &mut Vec<u8>) {
        if self.phase == Phase::Starting {
            Notice::Reset.write(frame);
            self.catching_up = true;
            self.phase = Phase::Live;
            self.game_pace = GamePace::REAL;
        }
        if self.game_pace != context.game_pace {
            self.game_pace = context.game_pace;
            Notice::GamePace(self.game_pace).write(frame);
        }
        // These are the entities that `update_view` found to be out of sight.
        self.lists.move_to(frame);
        self.subscriptions.write_changes(context, &mut self.lists, frame);
    }

    /// Earns this tick's credit, and returns how many bytes of the snapshot may be sent now: the
    /// room that the link has to spare, or the credit if that is more.
    fn snapshot_allowance(&mut self, budget: &SendBudget, backlog: usize) -> usize {
        self.snapshot_credit.refill(budget.snapshot_share, budget.snapshot_share);
        let spare = budget.snapshot_room.min(budget.snapshot_backlog.saturating_sub(backlog));
        if self.excused_backlog < budget.snapshot_backlog {
            // The cast turns a debt into zero.
            spare.max(self.snapshot_credit.tokens() as usize)
        } else {
            spare
        }
    }

    /// Writes the next piece of the snapshot. Its last entity may reach past `allowance`.
    fn write_snapshot(&mut self, context: &FrameContext, allowance: usize, frame: &mut Vec<u8>) {
        let remaining =
            self.subscriptions.write_snapshot(context, &self.view, allowance, &mut self.lists);
        let written = self.lists.bytes().len();
        self.excused_backlog += written;
        // While the credit is in debt, a piece is sent only if the link has room to spare. Such
        // pieces must not add up to a debt that stops the snapshot once the link is busy, so only
        // the latest piece counts.
        self.snapshot_credit.forgive_debt();
        self.snapshot_credit.spend(written as f64);
        if self.catching_up {
            Notice::Remaining(remaining).write(frame);
        }
        self.lists.move_to(frame);
    }

    /// Tells the client of each room that it has joined, or has finished loading.
    fn announce_rooms(&mut self, frame: &mut Vec<u8>) {
        if self.announced_rooms == self.view.rooms {
            return;
        }
        for membership in &self.view.rooms {
            if !membership.ended && !self.announced_rooms.contains(membership) {
                let Membership { room, join, loading, .. } = *membership;
                let stage = if loading { RoomStage::Load } else { RoomStage::Ready };
                Notice::Room(RoomNotice { stage, room, join }).write(frame);
            }
        }
        self.announced_rooms = self.view.rooms.clone();
    }

    /// Calls follow state, so they wait while the client is stalled or joining. While it loads a
    /// room, only plain broadcasts go out.
    fn write_due_calls(
        &mut self,
        context: &FrameContext,
        frame: &mut Vec<u8>,
        unreliable: &mut Vec<Arc<Rpc>>,
    ) {
        let has_state = self.phase == Phase::Live && !self.catching_up;
        let is_loading = self.view.rooms.iter().any(|membership| membership.loading);
        if has_state && !is_loading {
            self.write_calls(context, frame, unreliable);
            return;
        }
        self.outbox.hold(self.client, &self.view, context.groups);
        while has_state && let Some(delivery) = self.outbox.release_broadcast() {
            frame.extend_from_slice(&delivery.rpc.section);
            self.outbox.note_sent(delivery);
        }
    }

    /// Writes the reliable calls to the frame, and appends the others to `unreliable`.
    fn write_calls(
        &mut self,
        context: &FrameContext,
        frame: &mut Vec<u8>,
        unreliable: &mut Vec<Arc<Rpc>>,
    ) {
        let mut written = EntityHashSet::default();
        let waiting = self.outbox.waiting_bytes();
        let released = self.outbox.release(self.client, &self.view, context.groups);
        self.excused_backlog += waiting.saturating_sub(self.outbox.waiting_bytes());
        for delivery in released {
            if !delivery.is_for(self.client, &self.view, context.groups) {
                continue;
            }
            for named in &delivery.rpc.named {
                self.write_if_lacking(context, named, &mut written, frame);
            }
            if delivery.rpc.unreliable {
                unreliable.push(delivery.rpc);
            } else {
                frame.extend_from_slice(&delivery.rpc.section);
                self.outbox.note_sent(delivery);
            }
        }
    }

    /// Writes an entity ahead of the call that names it, if the client may lack it: because the
    /// snapshot has yet to get to it, or because it is despawned. `written` has those of this frame.
    fn write_if_lacking(
        &mut self,
        context: &FrameContext,
        named: &NamedEntity,
        written: &mut EntityHashSet,
        frame: &mut Vec<u8>,
    ) {
        let entity = named.entity;
        if let Some(remains) = named.remains_for(self.client, &self.view) {
            let group = context.groups.group_of(entity);
            let has_it =
                group.is_some_and(|group| self.subscriptions.has_whole(group, context.stamp.tick));
            if !has_it && written.insert(entity) {
                frame.extend_from_slice(remains);
            }
        } else if self.subscriptions.has_snapshot_to_send() {
            self.subscriptions.write_early(context, entity, written, &mut self.lists);
            self.lists.move_to(frame);
        }
    }
}
