//! One client's frames: the sections of its groups, then what it still lacks, then its RPCs.
//!
//! A joining client gets its groups' changes from the start, and skips those of entities that it
//! doesn't have yet. Each piece of its snapshot is cut from the copy as of that same tick, so what
//! it has is always current and nothing needs to be kept per entity.

use std::time::Duration;

use bevy_ecs::prelude::*;

use super::{
    audience::{Audiences, Group, GroupId},
    outbox::Outbox,
    published::Published,
    rpc::Delivery,
};
use crate::{
    Owns,
    plugin::Settings,
    rooms::Memberships,
    wire::{
        Writer,
        frame::{Lists, Section},
        link::Link,
        message::Kind,
    },
};

/// Snapshot bytes a second for one client, and for all together.
const SNAPSHOT_RATE: f64 = 1e6;
const TOTAL_SNAPSHOT_RATE: f64 = 10e6;
/// A snapshot waits while this much is unacknowledged, so changes never queue far behind it.
const SNAPSHOT_BACKLOG: usize = 256 << 10;
/// A larger tick reaches clients as a snapshot.
const MAX_TICK: usize = 16 << 20;

pub(super) struct Limits {
    snapshot: usize,
    snapshot_backlog: usize,
    backlog: usize,
}

impl Limits {
    pub(super) fn new(settings: &Settings, joiners: usize, in_process: bool) -> Self {
        if in_process {
            return Self {
                snapshot: MAX_TICK / 2,
                snapshot_backlog: MAX_TICK,
                backlog: usize::MAX,
            };
        }
        let rate = SNAPSHOT_RATE.min(TOTAL_SNAPSHOT_RATE / joiners.max(1) as f64);
        let tick = settings.send_interval.max(Duration::from_millis(4));
        Self {
            snapshot: (rate * tick.as_secs_f64()) as usize,
            snapshot_backlog: SNAPSHOT_BACKLOG.min(settings.max_backlog / 2).max(1),
            backlog: settings.max_backlog,
        }
    }
}

pub(super) struct Tick<'a> {
    pub(super) number: u64,
    /// In milliseconds.
    pub(super) time: u64,
    pub(super) limits: Limits,
    pub(super) audiences: &'a Audiences,
    pub(super) published: &'a Published,
}

/// More RPCs are waiting than the limit allows.
pub(super) struct Overflow;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// The client has not asked for its snapshot yet.
    Held,
    /// It gets a snapshot once its link is empty: at the start, and after falling behind.
    Behind,
    /// The snapshot starts this tick.
    Starting,
    Live,
}

struct Subscription {
    group: GroupId,
    since: u64,
    /// Where the snapshot goes on, and about how many entities it has left.
    cursor: Option<(u64, usize)>,
}

pub(crate) struct Stream {
    client: Entity,
    phase: Phase,
    /// The client's rooms as of this tick.
    rooms: Memberships,
    rooms_changed: bool,
    /// The rooms of which it has heard `LoadRoom` or `RoomReady`.
    announced: Memberships,
    subscriptions: Vec<Subscription>,
    /// The client has yet to hear that a snapshot is complete.
    catching_up: bool,
    lists: Lists,
    pub(super) calls: Outbox,
    /// The tick and the time of the last frame.
    last_frame: (u64, u64),
    /// How much of the link's backlog may be the snapshot's own, which is no sign of falling behind.
    excused: usize,
}

impl Stream {
    pub(super) fn new(client: Entity, held: bool) -> Self {
        Self {
            client,
            phase: if held { Phase::Held } else { Phase::Starting },
            rooms: Memberships::default(),
            rooms_changed: false,
            announced: Memberships::default(),
            subscriptions: Vec::new(),
            catching_up: false,
            lists: Lists::default(),
            calls: Outbox::default(),
            last_frame: (0, 0),
            excused: 0,
        }
    }

    pub(super) fn release(&mut self) {
        if self.phase == Phase::Held {
            self.phase = Phase::Starting;
        }
    }

    pub(super) fn has_snapshot_to_send(&self) -> bool {
        self.subscriptions.iter().any(|subscription| subscription.cursor.is_some())
    }

    #[cfg(feature = "testing")]
    pub(crate) fn is_busy(&self) -> bool {
        self.has_snapshot_to_send() || matches!(self.phase, Phase::Behind | Phase::Starting)
    }

    /// The groups that it watches, and since which tick.
    pub(super) fn groups(&self) -> impl Iterator<Item = (GroupId, u64)> {
        self.subscriptions.iter().map(|subscription| (subscription.group, subscription.since))
    }

    /// Whether the client has been sent the entity, or is being.
    pub(super) fn sees(&self, audiences: &Audiences, entity: Entity) -> bool {
        self.phase != Phase::Held
            && audiences.audience(entity).is_some_and(|of| of.includes(self.client, &self.rooms))
    }

    /// Drops the groups that the client no longer sees. This precedes the tick's moves, so that it
    /// hears only of entities that it could see before.
    pub(super) fn update_view(
        &mut self,
        world: &World,
        audiences: &mut Audiences,
        any_moved: bool,
    ) {
        // A change may have left an ended room to drop now.
        if !any_moved && !self.rooms_changed {
            return;
        }
        let Some(rooms) = world.get::<Memberships>(self.client) else { return };
        self.rooms_changed = *rooms != self.rooms;
        if !self.rooms_changed {
            return;
        }
        // A room that was despawned is watched to its end, for its last values and RPCs.
        let ended = self
            .rooms
            .0
            .iter()
            .filter(|of| audiences.is_despawned(of.room) && rooms.get(of.room).is_none());
        let ended: Vec<_> = ended.copied().collect();
        self.rooms = rooms.clone();
        self.rooms.0.extend(ended);
        for owned in world.get::<Owns>(self.client).into_iter().flat_map(Owns::iter) {
            audiences.mark(owned);
        }
        self.subscriptions.retain(|subscription| {
            let Some(group) = audiences.group(subscription.group) else { return false };
            let stays = group.audience.includes(self.client, &self.rooms);
            for member in group.members.values().filter(|_| !stays) {
                self.lists.entry(Section::Leave, None, member.entity);
            }
            stays
        });
    }

    pub(super) fn subscribe(
        &mut self,
        audiences: &mut Audiences,
        created: &[GroupId],
        tick: u64,
        backlog: impl FnOnce() -> usize,
    ) {
        if self.phase == Phase::Behind && backlog() == 0 {
            self.phase = Phase::Starting;
        }
        if matches!(self.phase, Phase::Held | Phase::Behind) {
            return;
        }
        let anew = self.phase == Phase::Starting || self.rooms_changed;
        let all = anew.then(|| audiences.group_ids());
        for &id in all.as_deref().unwrap_or(created) {
            let Some(group) = audiences.group(id) else { continue };
            if group.audience.includes(self.client, &self.rooms)
                && !self.subscriptions.iter().any(|known| known.group == id)
            {
                // A new group in a place that the client already watches has nothing to catch up on.
                let cursor = anew.then_some((0, group.members.len()));
                self.subscriptions.push(Subscription {
                    group: id,
                    since: tick - u64::from(!anew),
                    cursor,
                });
            }
        }
        self.subscriptions.retain(|subscription| {
            audiences.group_mut(subscription.group).map(|group| group.watched = true).is_some()
        });
    }

    pub(super) fn send(
        &mut self,
        tick: &Tick,
        link: &mut Link,
        frame: &mut Vec<u8>,
        last_sent: &mut bytes::Bytes,
    ) -> Result<(), Overflow> {
        frame.clear();
        frame.push(Kind::Frame as u8);
        frame.varint(tick.number - self.last_frame.0);
        frame.varint(tick.time - self.last_frame.1);
        self.excused = self.excused.min(link.backlog());
        let header = frame.len();
        if matches!(self.phase, Phase::Starting | Phase::Live) {
            self.write_changes(tick, frame);
            if link.backlog() - self.excused > tick.limits.backlog || frame.len() > MAX_TICK {
                self.phase = Phase::Behind;
                self.subscriptions.clear();
                frame.truncate(header);
            } else {
                self.write_snapshot(tick, link.backlog(), frame);
            }
        }
        self.lists.clear();

        let loading = self.rooms.0.iter().any(|membership| membership.loading);
        let current = self.phase == Phase::Live && !self.catching_up && !loading;
        let is_wanted =
            |delivery: &Delivery| delivery.is_for(self.client, &self.rooms, tick.audiences);
        let (mut waiting, mut unreliable) = (0, Vec::new());
        if current {
            for Delivery { rpc, .. } in self.calls.release().filter(is_wanted) {
                if rpc.unreliable {
                    unreliable.push(rpc)
                } else {
                    frame.extend_from_slice(&rpc.section)
                }
            }
        } else {
            waiting = self.calls.hold(is_wanted);
        }
        if frame.len() > header {
            link.send_shared(frame, last_sent);
            self.last_frame = (tick.number, tick.time);
        }
        unreliable.iter().for_each(|rpc| link.send_unreliable(rpc.after_frame(self.last_frame.0)));
        if waiting > tick.limits.backlog { Err(Overflow) } else { Ok(()) }
    }

    fn write_changes(&mut self, tick: &Tick, frame: &mut Vec<u8>) {
        if std::mem::replace(&mut self.phase, Phase::Live) == Phase::Starting {
            frame.push(Section::Reset as u8);
            self.catching_up = true;
        }
        self.lists.close();
        frame.extend_from_slice(self.lists.bytes());
        self.lists.clear();
        let groups = || {
            let subscriptions = self.subscriptions.iter();
            subscriptions
                .filter_map(|of| Some((tick.audiences.group(of.group)?, of.since < tick.number)))
        };
        for (group, _) in groups().filter(|&(_, known)| known) {
            frame.extend_from_slice(group.changes.bytes());
        }
        for (group, known) in groups() {
            frame.extend_from_slice(if known { group.spawns.bytes() } else { &[] });
            frame.extend_from_slice(group.moves.bytes());
        }
    }

    fn write_snapshot(&mut self, tick: &Tick, backlog: usize, frame: &mut Vec<u8>) {
        if self.has_snapshot_to_send() {
            self.catching_up = true;
            let budget =
                tick.limits.snapshot.min(tick.limits.snapshot_backlog.saturating_sub(backlog));
            if budget == 0 {
                return;
            }
            for subscription in &mut self.subscriptions {
                if let Some(group) = tick.audiences.group(subscription.group) {
                    subscription.advance(group, tick.published, budget, &mut self.lists);
                }
            }
            self.lists.close();
            let remaining =
                self.subscriptions.iter().filter_map(|of| of.cursor).map(|(_, left)| left);
            self.excused += self.lists.bytes().len();
            frame.push(Section::Remaining as u8);
            frame.varint(remaining.sum::<usize>() as u64);
            frame.extend_from_slice(self.lists.bytes());
        }
        if self.has_snapshot_to_send() {
            return;
        }
        if std::mem::take(&mut self.catching_up) {
            frame.push(Section::CaughtUp as u8);
        }
        if self.announced != self.rooms {
            for new in self.rooms.0.iter().filter(|room| !self.announced.0.contains(room)) {
                frame.push(if new.loading { Section::LoadRoom } else { Section::RoomReady } as u8);
                frame.entity(new.room);
                frame.varint(new.serial);
            }
            self.announced = self.rooms.clone();
        }
    }
}

impl Subscription {
    /// Writes whole entities until `lists` holds `budget` bytes.
    fn advance(&mut self, group: &Group, published: &Published, budget: usize, lists: &mut Lists) {
        let Some((start, mut remaining)) = self.cursor.take() else { return };
        for (&order, member) in group.members.range(start..) {
            if lists.bytes().len() >= budget {
                self.cursor = Some((order, remaining.max(1)));
                return;
            }
            if member.sent_live_to < self.since {
                published.write_entity(Section::Enter, member.entity, lists);
                remaining = remaining.saturating_sub(1);
            }
        }
    }
}
