//! Holds a client to its limits, and counts its strikes.

use std::{sync::Arc, time::Duration};

use bevy_ecs::prelude::*;
use bevy_platform::collections::HashMap;

use super::peers::Dismissal;
use crate::{
    base::{
        call_meter::{CallMeter, MeteredCall, Slack},
        limits::SharedLimits,
        pace::LONGEST_FRAME,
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

/// What counts against one client's limits. It is kept when the client resumes.
#[derive(Default)]
pub(super) struct Conduct {
    /// The calls that the server has let through.
    granted: CallMeter,
    /// All calls that the client has sent, which after an outage come all at once.
    sent: CallMeter,
    long_frames: Option<LongFrames>,
    strikes: RateLimiter,
    /// When the client last came back after an outage.
    pub(super) resumed_at: Option<Duration>,
    /// Each request that waits for its answer holds a clone, so the reference count counts them.
    pub(super) open_requests: Arc<()>,
}

/// The server's latest long frames. What a client has sent during them arrives all at once.
#[derive(Default)]
struct LongFrames {
    length: Duration,
    /// Counts the calls that they excuse, by a clock that stands still.
    excused: CallMeter,
    /// By then the client has caught up.
    until: Duration,
}

impl LongFrames {
    /// Counts a call if the client could have sent it during these frames, and returns whether it did.
    fn try_excuse(&mut self, command: MeteredCall, limits: &SharedLimits) -> bool {
        let slack = Slack { each: self.length, all: self.length };
        self.excused.count(command, limits, Duration::ZERO, slack).is_ok()
    }
}

/// Why a call is over the limits.
pub(super) struct Excess {
    pub(super) problem: String,
    /// Not even an outage can explain so many calls, so the client is at fault.
    pub(super) is_flood: bool,
}

impl Conduct {
    /// Counts a command against the limits. `timeout` is the longest outage that a connection
    /// survives.
    pub(super) fn count_call(
        &mut self,
        command: MeteredCall,
        is_request: bool,
        limits: &SharedLimits,
        now: Duration,
        timeout: Duration,
    ) -> Result<(), Excess> {
        let mut outage = timeout.saturating_add(JITTER);
        // A client that resumes repeats its lost commands. It may have gone on sending until the
        // server timed out, and then until it timed out itself.
        let may_be_repeated =
            self.resumed_at.is_some_and(|resumed_at| now.saturating_sub(resumed_at) < outage);
        if may_be_repeated {
            outage = outage.saturating_mul(2);
        }
        if self.long_frames.take_if(|frames| now >= frames.until).is_some() {
            // Catching up has used all of the room for jitter.
            self.granted = CallMeter::default();
        }
        let granted = self.granted.count(command, limits, now, Slack { each: JITTER, all: outage });
        let is_excused = granted.is_err()
            && self.long_frames.as_mut().is_some_and(|frames| frames.try_excuse(command, limits));
        if !is_excused {
            self.sent
                .count(command, limits, now, Slack { each: outage, all: outage })
                .map_err(|problem| Excess { problem, is_flood: true })?;
        }
        let excusable = |problem| Excess { problem, is_flood: false };
        if is_request && Arc::strong_count(&self.open_requests) > limits.pending_requests {
            return Err(excusable(format!(
                "{} requests are waiting for an answer already",
                limits.pending_requests
            )));
        }
        // Repeated commands come all at once, and `sent` still holds their average to the rate.
        if is_excused || may_be_repeated { Ok(()) } else { granted.map_err(excusable) }
    }

    /// Lets through the calls that the client could send in a frame of the server's that has just ended.
    pub(super) fn excuse_long_frame(&mut self, length: Duration, now: Duration) {
        let frames = self.long_frames.take().filter(|frames| now < frames.until);
        let mut frames = frames.unwrap_or_default();
        frames.length += length;
        frames.until = now + LONGEST_FRAME;
        self.long_frames = Some(frames);
    }

    /// Adds a strike, and returns how many are not forgiven yet.
    fn add_strike(&mut self, now: Duration) -> u32 {
        // With an unlimited burst, the limiter only counts.
        let rate = Rate { per_second: STRIKES_FORGIVEN_PER_SECOND, burst: f64::MAX };
        self.strikes.try_take(1.0, now, rate);
        self.strikes.used(now, rate.per_second).ceil() as u32
    }
}

#[derive(PartialEq, Eq, Hash)]
struct Ownership {
    client: Entity,
    entity: Entity,
}

/// Remembers who owned what lately, so that a command which crosses a handover is no offence.
#[derive(Default)]
pub(crate) struct FormerOwners {
    excused_until: HashMap<Ownership, Duration>,
    /// When the entries that have expired are next removed.
    next_sweep: Duration,
}

impl FormerOwners {
    /// Notes that the client loses the entity now. It may be away for the `grace_period` before it
    /// hears of that.
    pub(crate) fn note(
        &mut self,
        client: Entity,
        entity: Entity,
        now: Duration,
        grace_period: Duration,
    ) {
        const SWEEP_INTERVAL: Duration = Duration::from_secs(LATE_COMMANDS.as_secs() / 4);
        if now >= self.next_sweep {
            self.next_sweep = now + SWEEP_INTERVAL;
            self.excused_until.retain(|_, &mut until| now < until);
        }
        let until = (now + LATE_COMMANDS).saturating_add(grace_period);
        self.excused_until.insert(Ownership { client, entity }, until);
    }

    pub(super) fn owned_lately(&self, client: Entity, entity: Entity, now: Duration) -> bool {
        self.excused_until.get(&Ownership { client, entity }).is_some_and(|&until| now < until)
    }
}

/// Gives the client a strike and tells the game. One strike too many has the client dismissed,
/// unless it is a host's own player.
pub(crate) fn strike(world: &mut World, client: Entity, offence: Offence) {
    let Some(server) = Running::<Server>::get_mut(world) else { return };
    let Some(peer) = server.peers.get_mut(client) else { return };
    if peer.dismissal.is_some() {
        return;
    }
    let id = peer.id;
    let count = peer.standing.conduct.add_strike(server.clock.now);
    if count > server.settings.limits.strikes && !server.endpoint.is_in_process(peer.link) {
        let last = offence.to_string();
        peer.dismiss(Dismissal {
            farewell: Farewell::Strikes(last.clone()),
            reason: DisconnectReason::TooManyStrikes { last },
        });
        report::warn(
            world,
            (),
            format_args!("dropping client {id} after {count} strikes, the last for {offence}"),
        );
    }
    world.trigger(Strike { client, id, offence, count });
    world.flush();
}
