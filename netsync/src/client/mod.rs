//! A player's side of the connection, on a client and on a host alike.

pub(crate) mod connection;
mod decode;
pub(crate) mod owner;
pub(crate) mod replicas;
pub(crate) mod smoothing;

use std::{sync::Arc, time::Duration};

use bevy_ecs::prelude::*;
use bytes::Bytes;

use self::{
    connection::{
        clock::ClockSync, lane::Lane, pending::PendingRequests, reconnect, reconnect::Outage,
    },
    decode::{Schedule, apply},
    owner::SendCause,
    replicas::{Replicas, local_writes::LocalWrites},
};
use crate::{
    base::{
        call_meter::CallMeter,
        clock::NetClock,
        ids::{LinkId, RequestId},
        malformed::Malformed,
        pace::{Span, Ticker},
        reason::DisconnectReason,
        running::Running,
        session,
        session::{Current, Deferred},
        settings::Settings,
        time::Tick,
    },
    link::{
        endpoint::{Endpoint, Incoming, LONGEST_STEP, LinkEnd},
        lanes::Lanes,
        reading::{ClientDelays, Reading},
    },
    schema::{Registry, Schema},
    wire::{
        Reader,
        frame::{Frame, Stamp},
        message::{Farewell, Kind, Message, Motion, PROTOCOL, Pong, ToClient, UnreliableRpc},
    },
    world::{config::ClientConfig, lifecycle::JoinProgress},
};

/// Unreliable RPCs that may wait for a late frame; further ones are dropped.
const MAX_EARLY_RPCS: usize = 4096;
const SWEEP_INTERVAL: Duration = Duration::from_secs(2);

/// An unreliable RPC that waits for the frame that it follows.
struct EarlyRpc {
    /// The tick of that frame.
    after: Tick,
    section: Bytes,
}

pub(crate) struct Client {
    pub(crate) endpoint: Endpoint,
    pub(crate) schema: Arc<Schema>,
    settings: Settings,
    link: Option<LinkId>,
    /// As of now: its secret is the latest, and its snapshot may have been released.
    config: ClientConfig,
    grace_period: Duration,
    outage: Option<Outage>,
    /// Whether the game has had `WorldReady`.
    was_ready: bool,
    calls: CallMeter,
    /// The meter's clock. It stands while calls can only queue, or they would arrive as a flood.
    time_admitted: Duration,
    /// Reliable messages that wait for the welcome.
    unsent: Vec<Vec<u8>>,
    unsent_bytes: usize,
    /// Until the server's welcome: how long it has left.
    patience: Option<Duration>,
    /// Of the latest frame.
    frame: Stamp,
    clock: ClockSync,
    /// How far the shown time trails the clock.
    delay: Duration,
    schedule: Schedule,
    pending: PendingRequests,
    sweep: Ticker,
    early_rpcs: Vec<EarlyRpc>,
    pub(crate) replicas: Replicas,
    local_writes: Option<LocalWrites>,
}

impl Client {
    pub(crate) fn new(
        world: &mut World,
        mut config: ClientConfig,
        on_host: bool,
    ) -> Result<Self, DisconnectReason> {
        let (schema, settings) =
            (world.resource::<Registry>().0.clone(), world.resource::<Settings>().clone());
        let limit = settings.limits.shared.value.size;
        match &config.sign_in {
            Some(Err(detail)) => {
                return Err(DisconnectReason::InvalidData { detail: detail.clone() });
            }
            Some(Ok(sign_in)) if sign_in.len() > limit => {
                let detail =
                    format!("the sign-in takes {} bytes, and the limit is {limit}", sign_in.len());
                return Err(DisconnectReason::InvalidData { detail });
            }
            _ => {}
        }
        Ok(Self {
            endpoint: reconnect::dial(&mut config, &settings, on_host)?,
            config,
            grace_period: Duration::ZERO,
            outage: None,
            was_ready: false,
            calls: CallMeter::default(),
            time_admitted: Duration::ZERO,
            unsent_bytes: 0,
            link: None,
            unsent: Vec::new(),
            patience: Some(settings.connect_timeout),
            frame: Stamp::default(),
            clock: ClockSync::default(),
            delay: Duration::ZERO,
            schedule: Schedule::default(),
            pending: PendingRequests::new(RequestId(settings.first_count())),
            sweep: Ticker::new(SWEEP_INTERVAL),
            early_rpcs: Vec::new(),
            replicas: Replicas::new(schema.clone(), on_host, &settings),
            local_writes: (cfg!(debug_assertions) && !on_host)
                .then(|| LocalWrites::new(world, &schema)),
            settings,
            schema,
        })
    }

    #[cfg(feature = "testing")]
    pub(crate) fn is_busy(&self, world: &World) -> bool {
        let Replicas { smoothing, owner_writes, .. } = &self.replicas;
        self.endpoint.has_backlog()
            || !self.schedule.is_empty()
            || smoothing.is_busy()
            || owner_writes.is_busy(world, &self.schema)
    }

    /// The endpoint for the profiler to tap, and the schema that its messages are in.
    pub(crate) fn endpoint_and_schema(&mut self) -> (&mut Endpoint, &Arc<Schema>) {
        (&mut self.endpoint, &self.schema)
    }

    pub(crate) fn reading(&mut self) -> Option<Reading> {
        let delays =
            ClientDelays { round_trip: self.clock.round_trip(), interpolation: self.delay };
        Some(Reading::new(self.replicas.player?, delays, self.admitted_link()?))
    }

    fn link(&mut self) -> Option<&mut Lanes> {
        self.endpoint.link(self.link?)
    }

    /// `None` until the welcome.
    fn admitted_link(&mut self) -> Option<&mut Lanes> {
        self.endpoint.link(self.link.filter(|_| self.patience.is_none())?)
    }

    fn send(&mut self, message: Vec<u8>) {
        match self.admitted_link() {
            Some(link) => link.send(&message),
            None => {
                self.unsent_bytes += message.len();
                self.unsent.push(message);
            }
        }
    }

    fn open(&mut self, link: LinkId) {
        if self.link.is_none() {
            self.link = Some(link);
            self.say_hello();
        }
    }

    /// Returns a motion message, which is best read after the frames.
    fn sort_unreliable(&mut self, message: &Bytes) -> Result<Option<Bytes>, Malformed> {
        let mut reader = Reader::new(message);
        match Kind::read(&mut reader)? {
            Kind::Motion => return Ok(Some(message.slice_ref(reader.rest()))),
            Kind::Clock => self.clock.pong(Pong::read(&mut reader)?),
            Kind::Call if self.early_rpcs.len() == MAX_EARLY_RPCS => {}
            Kind::Call => {
                let rpc = UnreliableRpc::read(&mut reader)?;
                self.early_rpcs
                    .push(EarlyRpc { after: rpc.after, section: message.slice_ref(rpc.section) });
            }
            _ => return Err(Malformed::new("a reliable message came unreliably")),
        }
        Ok(None)
    }

    /// Brings the shared clock and the timelines up to this frame.
    fn keep_time(&mut self, world: &mut World, elapsed: Duration) {
        let clock = world.resource_mut::<NetClock>().into_inner();
        let timelines = &mut self.replicas.smoothing.timelines;
        if !self.replicas.on_host {
            (clock.now, clock.round_trip) = (self.clock.now(), self.clock.round_trip());
        }
        timelines.advance(clock);
        let shown = timelines.playhead(timelines.common()).shown;
        clock.shown = clock.shown.max(shown.to_duration());
        self.delay = clock.now.saturating_sub(clock.shown);
        if self.sweep.fires(elapsed) {
            self.replicas.sweep(self.frame.tick);
        }
    }

    fn why_it_ended(&self, ending: LinkEnd) -> DisconnectReason {
        let farewell = match ending {
            LinkEnd::Noticed(reason) => return reason,
            LinkEnd::Told(farewell) => farewell,
        };
        match farewell {
            Farewell::Protocol(theirs) => DisconnectReason::SchemaMismatch {
                difference: format!(
                    "it speaks netsync protocol {theirs}, and this build {PROTOCOL}"
                ),
            },
            Farewell::Version(server) => {
                DisconnectReason::VersionMismatch { server, client: self.settings.version.clone() }
            }
            Farewell::Schema(theirs) => {
                DisconnectReason::SchemaMismatch { difference: self.schema.difference(&theirs) }
            }
            Farewell::Full => DisconnectReason::ServerFull,
            Farewell::Kicked(message) => DisconnectReason::Kicked { message },
            Farewell::Shutdown | Farewell::Left => DisconnectReason::ServerShutdown,
            Farewell::TimedOut => DisconnectReason::TimedOut,
            Farewell::TooSlow => DisconnectReason::TooSlow,
            Farewell::Malformed(detail) => DisconnectReason::InvalidData { detail },
            Farewell::Refused(message) => DisconnectReason::Refused { message },
            Farewell::Strikes(last) => DisconnectReason::TooManyStrikes { last },
            Farewell::CannotResume => DisconnectReason::CannotResume,
            Farewell::Replaced => DisconnectReason::Replaced,
        }
    }
}

/// Handles all that has arrived. An error is the reason why the session has to end.
pub(crate) fn receive(world: &mut World, elapsed: Duration) -> Result<(), DisconnectReason> {
    let current = Current::of(world);
    match try_receive(world, elapsed, current) {
        Err(reason) if current.holds(world) => reconnect::after(world, reason),
        _ => Ok(()),
    }
}

fn try_receive(
    world: &mut World,
    elapsed: Duration,
    current: Current,
) -> Result<(), DisconnectReason> {
    let Some(client) = Running::<Client>::get_mut(world) else { return Ok(()) };
    client.clock.advance(elapsed);
    let (mut messages, mut motion, mut ending) = (Vec::new(), Vec::new(), None);
    // Unreliable RPCs are set aside first, so that each can run within the frame that it follows.
    for event in client.endpoint.receive(elapsed) {
        match event {
            Incoming::Opened(link) => client.open(link),
            Incoming::Reliable(_, message) => messages.push(message),
            Incoming::Unreliable(_, message) => motion.extend(client.sort_unreliable(&message)?),
            Incoming::Closed(_, how) => _ = ending.get_or_insert(client.why_it_ended(how)),
            Incoming::Flooded(_) => {}
            Incoming::Failed(reason) => _ = ending.get_or_insert(reason),
        }
    }
    if let Some(outage) = &mut client.outage {
        outage.time_left = outage.time_left.saturating_sub(elapsed);
    }
    if let Some(patience) = &mut client.patience {
        *patience = patience.saturating_sub(elapsed.min(LONGEST_STEP));
    } else {
        client.time_admitted += elapsed;
    }
    Running::<Client>::with(world, |client, world| client.keep_time(world, elapsed));
    apply::due_rpcs(world, current)?;
    for message in messages {
        if current.holds(world) {
            read(world, Reader::new(&message), current)?;
        }
    }
    apply::local_changes(world, current)?;
    let mut latest = Tick::NEVER;
    if !motion.is_empty()
        || Running::<Client>::get(world).is_some_and(|client| !client.schedule.is_empty())
    {
        apply::step(world, current, |decoder| {
            for message in &motion {
                latest = latest.max(
                    decoder
                        .read_motion(Motion::read(&mut Reader::new(message))?, Lane::Unreliable)?,
                );
            }
            decoder.play_due();
            Ok(())
        })?;
    }

    let (caught_up, still_current) =
        (world.resource::<JoinProgress>().complete, current.holds(world));
    let Some(client) = Running::<Client>::get_mut(world).filter(|_| still_current) else {
        return Ok(());
    };
    let (latest, gave_up) =
        (latest.max(client.frame.tick), client.patience == Some(Duration::ZERO));
    // Answers wait while the player loads, and so does their deadline.
    let waited = if caught_up && client.replicas.loading.is_empty() {
        elapsed.min(LONGEST_STEP)
    } else {
        Duration::ZERO
    };
    let expired = if waited.is_zero() { Vec::new() } else { client.pending.expire(waited) };
    let mut clock = world.resource_mut::<NetClock>();
    clock.tick = clock.tick.max(latest.0);
    session::run_all(world, expired);
    ending.or(gave_up.then_some(DisconnectReason::NoServer)).map_or(Ok(()), Err)
}

fn read(world: &mut World, mut reader: Reader, current: Current) -> Result<(), Malformed> {
    let Some(client) = Running::<Client>::get_mut(world) else { return Ok(()) };
    match (Kind::read(&mut reader)?, client.patience) {
        (Kind::Control, Some(_)) => match ToClient::read(&mut reader)? {
            ToClient::Wait(time) => {
                client.patience = Some(time.saturating_add(client.settings.connect_timeout));
                Ok(())
            }
            ToClient::Welcome(welcome) => reconnect::welcome(world, welcome),
        },
        (Kind::Frame, None) => {
            // The last frame's hooks may have loaded a level.
            apply::local_changes(world, current)?;
            apply::frame(world, Frame::read(&mut reader)?, current)
        }
        (Kind::Motion, None) => apply::step(world, current, |decoder| {
            decoder.read_motion(Motion::read(&mut reader)?, Lane::Reliable).map(drop)
        }),
        _ => Err(Malformed::new("a message came out of turn")),
    }
}

pub(crate) fn tick(world: &mut World, span: Span) {
    Running::<Client>::with(world, |client, world| {
        client.send_writes(world, SendCause::Tick(span));
        if let Some(local_writes) = &mut client.local_writes {
            local_writes.check(world, &client.replicas);
        }
    });
}

/// Sends what is due. An error is the reason why the session has to end.
pub(crate) fn flush(world: &mut World, paced: bool) -> Result<(), DisconnectReason> {
    let Some(client) = Running::<Client>::get_mut(world) else { return Ok(()) };
    let on_host = client.replicas.on_host;
    if paced || on_host {
        client.send_upkeep();
    }
    client.endpoint.flush(paced);
    if on_host {
        return Ok(());
    }
    let is_behind = client.unsent_bytes + client.link().map_or(0, |link| link.backlog())
        > client.settings.max_backlog;
    *world.resource_mut() = client.endpoint.traffic;
    if is_behind { Err(DisconnectReason::TooSlow) } else { Ok(()) }
}

/// Returns the endpoint if it still has a goodbye to deliver, and the endings of open requests.
pub(crate) fn stop(
    world: &mut World,
    reason: &DisconnectReason,
) -> (Option<Endpoint>, Vec<Deferred>) {
    if *reason == DisconnectReason::Left {
        Running::<Client>::with(world, |client, world| client.send_writes(world, SendCause::Flush));
    }
    let Some(client) = Running::<Client>::take(world) else { return (None, Vec::new()) };
    let Client { mut endpoint, replicas, mut pending, .. } = *client;
    let endings = pending.abandon();
    let on_host = replicas.on_host;
    replicas.clear_away(world);
    if on_host {
        return (None, endings);
    }
    endpoint.close_all(&match reason {
        DisconnectReason::InvalidData { detail } => Farewell::Malformed(detail.clone()),
        DisconnectReason::TooSlow => Farewell::TooSlow,
        _ => Farewell::Left,
    });

    (Some(endpoint), endings)
}
