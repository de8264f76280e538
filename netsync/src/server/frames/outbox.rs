//! One client's RPCs and answers, from when the game sends them until the client has them.
//!
//! The outbox outlasts a connection, so that a client which resumes gets each reliable call once.

use std::{collections::VecDeque, sync::Arc};

use bevy_ecs::{entity::EntityHashSet, prelude::*};

use super::rpc::Rpc;
use crate::{server::groups::Groups, world::sight::view::View};

/// An [`Rpc`] on its way to one client.
#[derive(Clone)]
pub(crate) struct Delivery {
    pub(super) rpc: Arc<Rpc>,
    /// The client has the target until this tick's frame ends, even if it is moving out of sight.
    in_sight: bool,
    /// The target was despawned, if at all, only after the client had come to see it. One that is
    /// still loading the target's room has not.
    has_met_target: bool,
    /// What it counts for in the queue that it is in.
    size: usize,
}

impl Delivery {
    pub(super) fn new(rpc: Arc<Rpc>, in_sight: bool) -> Self {
        Self { rpc, in_sight, has_met_target: true, size: 0 }
    }

    /// Whether the client may still have the call, which depends on its seeing the target.
    pub(super) fn is_for(&self, client: Entity, view: &View, groups: &Groups) -> bool {
        let Some(target) = self.rpc.target() else { return true };
        match groups.audience(target.entity) {
            Some(audience) => self.in_sight || audience.will_include(client, view),
            None => {
                self.in_sight || (self.has_met_target && target.remains_for(client, view).is_some())
            }
        }
    }
}

/// Calls in the order in which the game sent them.
#[derive(Default)]
struct Queue {
    calls: VecDeque<Delivery>,
    bytes: usize,
    /// The despawned entities whose remains are part of `bytes`. Many calls can share one.
    counted: EntityHashSet,
}

impl Queue {
    fn push(&mut self, mut delivery: Delivery) {
        // That the client had the target says nothing about a later tick.
        delivery.in_sight = false;
        delivery.size = delivery.rpc.section.len();
        for named in &delivery.rpc.named {
            if named.size() > 0 && self.counted.insert(named.entity) {
                delivery.size += named.size();
            }
        }
        self.bytes += delivery.size;
        self.calls.push_back(delivery);
    }

    fn pop_if(&mut self, is_wanted: impl FnOnce(&Delivery) -> bool) -> Option<Delivery> {
        let delivery = self.calls.pop_front_if(|delivery| is_wanted(delivery))?;
        self.bytes -= delivery.size;
        for named in &delivery.rpc.named {
            self.counted.remove(&named.entity);
        }
        Some(delivery)
    }
}

/// The calls that the client is not known to have.
#[derive(Default)]
pub(crate) struct Outbox {
    /// The calls that the game has sent since the last tick.
    fresh: Vec<Delivery>,
    /// The reliable calls that earlier ticks have held back.
    waiting: Queue,
    /// The reliable calls that frames have carried. This is `None` unless the client may resume.
    unconfirmed: Option<Queue>,
    /// How many reliable calls came before those.
    confirmed: u64,
}

impl Outbox {
    pub(crate) fn new(may_resume: bool) -> Self {
        Self { unconfirmed: may_resume.then(Queue::default), ..Self::default() }
    }

    pub(super) fn push(&mut self, delivery: Delivery) {
        self.fresh.push(delivery);
    }

    /// The size of the calls that are held back.
    pub(crate) fn waiting_bytes(&self) -> usize {
        self.waiting.bytes
    }

    /// The size of the calls that are kept in case the client resumes.
    pub(super) fn unconfirmed_bytes(&self) -> usize {
        self.unconfirmed.as_ref().map_or(0, |unconfirmed| unconfirmed.bytes)
    }

    /// Keeps this tick's reliable calls for later, as far as they are for the client.
    pub(crate) fn hold(&mut self, client: Entity, view: &View, groups: &Groups) {
        for mut delivery in self.fresh.drain(..) {
            if delivery.rpc.unreliable || !delivery.is_for(client, view, groups) {
                continue;
            }
            if let Some(target) = delivery.rpc.target()
                && let Some(audience) = groups.audience(target.entity)
            {
                delivery.has_met_target = audience.includes(client, view);
            }
            self.waiting.push(delivery);
        }
    }

    /// Takes out the calls for one frame, in the order in which the game sent them. A long queue goes in
    /// pieces, each of which a client can run in one frame, and this tick's calls wait behind it.
    pub(super) fn release(
        &mut self,
        client: Entity,
        view: &View,
        groups: &Groups,
    ) -> Vec<Delivery> {
        /// By how many bytes the queue shrinks in a tick.
        const PIECE: usize = 64 << 10;

        let Some(left) = self.waiting.bytes.checked_sub(PIECE) else {
            let waiting = std::mem::take(&mut self.waiting).calls;
            return waiting.into_iter().chain(self.fresh.drain(..)).collect();
        };
        self.hold(client, view, groups);
        let mut calls = Vec::new();
        while self.waiting.bytes >= left
            && let Some(delivery) = self.waiting.pop_if(|_| true)
        {
            calls.push(delivery);
        }
        calls
    }

    /// Takes out the call that has waited longest, if it needs nothing of the client's world.
    pub(super) fn release_broadcast(&mut self) -> Option<Delivery> {
        self.waiting.pop_if(|delivery| delivery.rpc.is_plain_broadcast)
    }

    /// Notes that a frame carries this reliable call.
    pub(super) fn note_sent(&mut self, delivery: Delivery) {
        if let Some(unconfirmed) = &mut self.unconfirmed {
            unconfirmed.push(delivery);
        }
    }

    /// Drops the calls that are among the first `received` of all.
    pub(crate) fn confirm(&mut self, received: u64) {
        let Some(unconfirmed) = &mut self.unconfirmed else { return };
        while unconfirmed.pop_if(|_| self.confirmed < received).is_some() {
            self.confirmed += 1;
        }
    }

    /// Has the calls sent again that were lost with a connection, after which the client has had
    /// `received`.
    pub(crate) fn continue_from(&mut self, received: u64) {
        self.confirm(received);
        self.requeue(|_| true);
    }

    /// Starts over for a client that has had none of the calls, and sent none of the requests.
    pub(crate) fn start_over(&mut self) {
        self.confirmed = 0;
        self.fresh.retain(|delivery| !delivery.rpc.is_answer);
        self.requeue(|rpc| !rpc.is_answer);
    }

    /// Puts the unconfirmed calls in front of the waiting ones, and keeps those that are wanted.
    fn requeue(&mut self, is_wanted: impl Fn(&Rpc) -> bool) {
        let unconfirmed = self.unconfirmed.as_mut().map(std::mem::take).unwrap_or_default();
        for delivery in unconfirmed.calls.into_iter().chain(std::mem::take(&mut self.waiting).calls)
        {
            if is_wanted(&delivery.rpc) {
                self.waiting.push(delivery);
            }
        }
    }
}
