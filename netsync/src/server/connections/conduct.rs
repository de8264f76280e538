//! Holds a client to its limits, and counts its strikes.

use std::{sync::Arc, time::Duration};

use bevy_ecs::prelude::*;
use bevy_platform::collections::HashMap;

use crate::{
    base::{
        call_meter::{CallMeter, MeteredCall, Slack},
        limits::SharedLimits,
        reason::DisconnectReason,
        report,
        running::Running,
        strike::{Offence, Strike},
        token_bucket::{Rate, RateLimiter},
    },
    server::Server,
    wire::message::Farewell,
};

/// How far jitter may bunch up calls that kept to their rate.
const JITTER: Duration = Duration::from_millis(500);
const STRIKES_FORGIVEN_PER_SECOND: f64 = 0.1;
/// A client may be this far behind, and still send commands about what it no longer owns.
const LATE_COMMANDS: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Conduct {
    /// What it is granted; and what it has sent, which after an outage comes all at once.
    granted: CallMeter,
    sent: CallMeter,
    strikes: RateLimiter,
    /// Each of its open requests holds a clone.
    pub(crate) requests: Arc<()>,
}

/// Why a call is refused, and whether an outage can explain that.
pub(crate) struct Excess {
    pub(crate) problem: String,
    pub(crate) is_flood: bool,
}

impl Conduct {
    /// `outage` is the longest that a connection survives.
    pub(crate) fn count_call(
        &mut self,
        command: MeteredCall,
        is_request: bool,
        limits: &SharedLimits,
        (now, outage): (Duration, Duration),
    ) -> Result<(), Excess> {
        let outage = outage.saturating_add(JITTER);
        self.sent
            .count(command, limits, now, Slack { each: outage, all: outage })
            .map_err(|problem| Excess { problem, is_flood: true })?;
        let excusable = |problem| Excess { problem, is_flood: false };
        if is_request && Arc::strong_count(&self.requests) > limits.pending_requests {
            return Err(excusable(format!(
                "{} requests are waiting for an answer already",
                limits.pending_requests
            )));
        }
        self.granted
            .count(command, limits, now, Slack { each: JITTER, all: outage })
            .map_err(excusable)
    }
}

/// Each client with each entity that it owned lately.
#[derive(Default)]
pub(crate) struct FormerOwners {
    excused_until: HashMap<(Entity, Entity), Duration>,
    next_sweep: Duration,
}

impl FormerOwners {
    pub(crate) fn note(
        &mut self,
        client: Entity,
        entity: Entity,
        now: Duration,
        grace_period: Duration,
    ) {
        if now >= self.next_sweep {
            self.next_sweep = now + LATE_COMMANDS / 4;
            self.excused_until.retain(|_, &mut until| now < until);
        }
        self.excused_until
            .insert((client, entity), (now + LATE_COMMANDS).saturating_add(grace_period));
    }

    pub(crate) fn had(&self, client: Entity, entity: Entity, now: Duration) -> bool {
        self.excused_until.get(&(client, entity)).is_some_and(|&until| now < until)
    }
}

pub(crate) fn strike(world: &mut World, client: Entity, offence: Offence) {
    let Some(server) = Running::<Server>::get_mut(world) else { return };
    let (now, limit) = (server.clock.now, server.settings.limits.strikes);
    let Some(peer) = server.peers.get_mut(client).filter(|peer| peer.dismissal.is_none()) else {
        return;
    };
    let strikes = &mut peer.conduct.strikes;
    strikes.try_take(1.0, now, Rate { per_second: STRIKES_FORGIVEN_PER_SECOND, burst: f64::MAX });
    let (id, count) = (peer.id, strikes.used(now, STRIKES_FORGIVEN_PER_SECOND).ceil() as u32);
    if count > limit && !server.endpoint.is_in_process(peer.link) {
        let last = offence.to_string();
        peer.dismissal =
            Some((Farewell::Strikes(last.clone()), DisconnectReason::TooManyStrikes { last }));
        report::warn(
            world,
            (),
            format_args!("dropping client {id} after {count} strikes, the last for {offence}"),
        );
    }
    world.trigger(Strike { client, id, offence, count });
    world.flush();
}
