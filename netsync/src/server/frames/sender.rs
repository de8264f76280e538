//! One client's frames: the sections of its groups, then what it still lacks, then its RPCs.

use std::time::Duration;

use bevy_ecs::{entity::EntityHashSet, prelude::*};

use super::{outbox::Outbox, rpc::Delivery, subscriptions::Subscriptions};
use crate::{
    base::{settings::Settings, time::Tick, token_bucket::TokenBucket},
    link::lanes::Lanes,
    server::{groups::Groups, published::Published},
    wire::{
        frame::{Frame, Lists, Notice, RoomNotice, RoomStage, Stamp},
        message::Message,
    },
    world::{
        components::Owns,
        sight::view::{Membership, View},
    },
};

/// Snapshot bytes a second for one client, and for all together.
const SNAPSHOT_RATE: f64 = 1e6;
const TOTAL_SNAPSHOT_RATE: f64 = 10e6;
/// A snapshot waits while this much is unacknowledged, so changes never queue far behind it.
const SNAPSHOT_BACKLOG: usize = 256 << 10;
/// A client is behind when its backlog would take this many seconds to send, and is not tiny.
const MAX_DELAY: f64 = 5.0;
const MIN_BACKLOG: usize = 16 << 10;
/// A larger tick reaches clients as a snapshot.
const MAX_TICK: usize = 16 << 20;

pub(crate) struct SendBudget {
    snapshot: usize,
    /// What a snapshot gets of a tick, however much the changes take.
    snapshot_share: f64,
    snapshot_backlog: usize,
    /// Past this a client is behind. A joiner, who would only start over, gets up to the next.
    backlog: usize,
    max_backlog: usize,
}

impl SendBudget {
    pub(crate) fn new(settings: &Settings, joiners: usize, link: &Lanes) -> Self {
        let Some(link_rate) = link.rate() else {
            return Self {
                snapshot: MAX_TICK / 2,
                snapshot_share: 0.0,
                snapshot_backlog: MAX_TICK,
                backlog: usize::MAX,
                max_backlog: usize::MAX,
            };
        };
        let rate = SNAPSHOT_RATE.min(TOTAL_SNAPSHOT_RATE / joiners.max(1) as f64);
        let tick = settings.send_interval.max(Duration::from_millis(4));
        Self {
            snapshot: ((rate * tick.as_secs_f64()) as usize)
                .min(((link_rate * tick.as_secs_f64()) as usize).saturating_sub(link.unsent())),
            snapshot_share: rate.min(link_rate / 8.0) * tick.as_secs_f64(),
            snapshot_backlog: SNAPSHOT_BACKLOG.min(settings.max_backlog / 2).max(1),
            backlog: settings.max_backlog.min(MIN_BACKLOG.max((link_rate * MAX_DELAY) as usize)),
            max_backlog: settings.max_backlog,
        }
    }
}

pub(crate) struct FrameContext<'a> {
    pub(crate) stamp: Stamp,
    pub(crate) limits: SendBudget,
    pub(crate) motion_is_short: bool,
    pub(crate) groups: &'a Groups,
    pub(crate) published: &'a Published,
}

/// More RPCs are waiting than the limit allows.
pub(crate) struct Overflow;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// It has fallen behind, and gets a snapshot once its link is empty.
    Behind,
    /// The snapshot starts this tick.
    Starting,
    Live,
}

pub(crate) struct FrameSender {
    client: Entity,
    phase: Phase,
    /// As of this tick; and as of the last, if that was different.
    pub(crate) view: View,
    old_view: Option<View>,
    /// A room that was despawned is in the view for one more tick.
    pub(crate) sees_ended_room: bool,
    /// The rooms of which it has heard `LoadRoom` or `RoomReady`.
    announced: smallvec::SmallVec<[Membership; 2]>,
    pub(crate) subscriptions: Subscriptions,
    /// Of the snapshot's share, in bytes.
    snapshot_credit: TokenBucket,
    /// The client has yet to hear that a snapshot is complete.
    catching_up: bool,
    lists: Lists,
    pub(crate) calls: Outbox,
    last_frame: Stamp,
    /// How much of the link's backlog may be the snapshot's own, which is no sign of falling behind.
    excused: usize,
}

impl FrameSender {
    pub(crate) fn new(client: Entity) -> Self {
        Self {
            client,
            phase: Phase::Starting,
            view: View { held: true, ..View::default() },
            old_view: None,
            sees_ended_room: false,
            announced: Default::default(),
            subscriptions: Subscriptions::new(client),
            snapshot_credit: TokenBucket::default(),
            catching_up: false,
            lists: Lists::default(),
            calls: Outbox::default(),
            last_frame: Stamp::default(),
            excused: 0,
        }
    }

    #[cfg(feature = "testing")]
    pub(crate) fn is_busy(&self) -> bool {
        self.subscriptions.has_snapshot_to_send() || self.phase != Phase::Live
    }

    /// Whether the client has been sent the entity, or is being.
    pub(crate) fn sees(&self, groups: &Groups, entity: Entity) -> bool {
        groups.audience(entity).is_some_and(|of| of.includes(self.client, &self.view))
    }

    /// Drops the groups that the client no longer sees. This precedes the tick's moves, so that it
    /// hears only of entities that it could see before.
    pub(crate) fn update_view(&mut self, world: &World, groups: &mut Groups) {
        let Some(mut view) =
            world.get::<View>(self.client).filter(|&view| *view != self.view).cloned()
        else {
            return;
        };
        // A room that was despawned is watched to its end, for its last values and RPCs.
        let ended = self
            .view
            .rooms
            .iter()
            .filter(|of| groups.is_despawned(of.room) && view.membership(of.room).is_none());
        let ended: Vec<_> = ended.map(|&of| Membership { ended: true, ..of }).collect();
        self.sees_ended_room = !ended.is_empty();
        view.rooms.extend(ended);
        self.old_view = Some(std::mem::replace(&mut self.view, view));
        world
            .get::<Owns>(self.client)
            .into_iter()
            .flat_map(Owns::iter)
            .for_each(|owned| groups.doubt(owned));
        self.subscriptions.narrow(&groups.index, &self.view, &mut self.lists);
    }

    pub(crate) fn subscribe(
        &mut self,
        groups: &mut Groups,
        tick: Tick,
        backlog: impl FnOnce() -> usize,
    ) {
        let old_view = self.old_view.take();
        if self.phase == Phase::Behind && backlog() == 0 {
            self.phase = Phase::Starting;
        }
        if self.phase != Phase::Behind {
            let watched =
                (self.phase == Phase::Live).then(|| old_view.as_ref().unwrap_or(&self.view));
            self.subscriptions.widen(&mut groups.index, &self.view, watched, tick);
        }
    }

    pub(crate) fn send(
        &mut self,
        tick: &FrameContext,
        link: &mut Lanes,
        frame: &mut Vec<u8>,
        last_sent: &mut bytes::Bytes,
    ) -> Result<(), Overflow> {
        frame.clear();
        Frame::header(self.last_frame, tick.stamp).append_to(frame);
        self.excused = self.excused.min(link.backlog());
        let header = frame.len();
        if self.phase != Phase::Behind {
            self.write_changes(tick, frame);
            let limit =
                if self.catching_up { tick.limits.max_backlog } else { tick.limits.backlog };
            if link.backlog() - self.excused > limit || frame.len() > MAX_TICK {
                self.phase = Phase::Behind;
                self.subscriptions.clear();
                frame.truncate(header);
            } else {
                self.write_snapshot(tick, link.backlog(), frame);
            }
        }
        self.lists.clear();

        let loading = self.view.rooms.iter().any(|membership| membership.loading);
        let current = self.phase == Phase::Live && !self.catching_up && !loading;
        let is_wanted = |delivery: &Delivery| delivery.is_for(self.client, &self.view, tick.groups);
        let (mut waiting, mut unreliable) = (0, Vec::new());
        if current {
            let mut hurried = EntityHashSet::default();
            self.excused += self.calls.waiting_bytes;
            for Delivery { rpc, .. } in self.calls.release().filter(is_wanted) {
                if self.subscriptions.has_snapshot_to_send() {
                    for &entity in rpc.named.iter().filter(|&&entity| hurried.insert(entity)) {
                        self.subscriptions.hurry(
                            tick.groups,
                            tick.published,
                            entity,
                            &mut self.lists,
                        );
                    }
                    self.lists.move_to(frame);
                }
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
            self.last_frame = tick.stamp;
        }
        let send = if tick.motion_is_short { Lanes::send_rationed } else { Lanes::send_unreliable };
        unreliable.iter().for_each(|rpc| send(link, rpc.after_frame(self.last_frame.tick)));
        if waiting > tick.limits.max_backlog { Err(Overflow) } else { Ok(()) }
    }

    fn write_changes(&mut self, tick: &FrameContext, frame: &mut Vec<u8>) {
        if std::mem::replace(&mut self.phase, Phase::Live) == Phase::Starting {
            Notice::Reset.write(frame);
            self.catching_up = true;
        }
        self.lists.move_to(frame);
        self.subscriptions.write_changes(
            tick.groups,
            tick.published,
            tick.stamp.tick,
            &mut self.lists,
            frame,
        );
    }

    fn write_snapshot(&mut self, tick: &FrameContext, backlog: usize, frame: &mut Vec<u8>) {
        if self.subscriptions.has_snapshot_to_send() {
            self.catching_up |= self.subscriptions.has_join_to_send();
            let SendBudget { snapshot, snapshot_share, snapshot_backlog, .. } = tick.limits;
            self.snapshot_credit.refill(snapshot_share, snapshot_share);
            let share = if self.excused < snapshot_backlog {
                self.snapshot_credit.tokens() as usize
            } else {
                0
            };
            let budget = snapshot.min(snapshot_backlog.saturating_sub(backlog)).max(share);
            if budget == 0 {
                return;
            }
            let remaining = self.subscriptions.write_snapshot(
                tick.groups,
                tick.published,
                &self.view,
                budget,
                &mut self.lists,
            );
            self.excused += self.lists.bytes().len();
            // Only the latest piece counts against the share, as the others had room of their own.
            self.snapshot_credit.forgive_debt();
            self.snapshot_credit.spend(self.lists.bytes().len() as f64);
            if self.catching_up {
                Notice::Remaining(remaining).write(frame);
            }
            self.lists.move_to(frame);
        }
        if self.subscriptions.has_join_to_send() || self.view.held {
            return;
        }
        if std::mem::take(&mut self.catching_up) {
            Notice::CaughtUp.write(frame);
        }
        if self.announced != self.view.rooms {
            for new in
                self.view.rooms.iter().filter(|room| !self.announced.contains(room) && !room.ended)
            {
                let stage = if new.loading { RoomStage::Load } else { RoomStage::Ready };
                Notice::Room(RoomNotice { stage, room: new.room, join: new.join }).write(frame);
            }
            self.announced = self.view.rooms.clone();
        }
    }
}
