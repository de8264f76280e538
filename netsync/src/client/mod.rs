//! A player's side of a session, on a client and on a host alike.
//!
//! In each of the game's frames the session calls [`receive()`], then [`tick`] if one is due, and
//! then [`flush`].

pub(crate) mod connection;
mod decode;
mod owner;
pub(crate) mod prediction;
mod receive;
pub(crate) mod replicas;
pub(crate) mod smoothing;

use std::{sync::Arc, time::Duration};

use bevy_ecs::prelude::*;
use bevy_time::{Time, Virtual};

pub(crate) use self::receive::receive;
use self::{
    connection::{
        Connection, clock::ClockSync, courier::Mover, farewell, game_clock::GameClock,
        pending::PendingRequests,
    },
    decode::Schedule,
    owner::SendCause,
    prediction::Prediction,
    receive::EarlyRpc,
    replicas::{ComponentKey, Replicas, damage::DamageWatch, mistakes::Mistakes},
};
use crate::{
    base::{
        clock::NetClock,
        ids::RequestId,
        index::TableIndex,
        lock::lock,
        pace::{Span, Ticker},
        reason::DisconnectReason,
        report,
        running::Running,
        session::Deferred,
        settings::Settings,
        side::Side,
        stripped::Stripped,
    },
    link::{
        endpoint::{Endpoint, Flush, Medium},
        reading::{ClientDelays, Reading},
    },
    schema::{Registry, Schema},
    transport::Link,
    wire::frame::Stamp,
    world::{
        config::ClientConfig,
        level::Level,
        simulation::{self, Step},
        transform,
    },
};

/// How often the timelines and blocks that nothing uses are dropped.
const SWEEP_INTERVAL: Duration = Duration::from_secs(2);

/// The state of this machine's player. It lives in [`Running`] for as long as the session lasts.
pub(crate) struct Client {
    connection: Connection,
    mover: Mover,
    pub(crate) schema: Arc<Schema>,
    /// From the welcome on, the shared limits in these are the server's.
    settings: Settings,
    /// Whether the game has had `WorldReady`.
    was_ready: bool,
    /// The stamp of the server's latest frame.
    frame: Stamp,
    clock: ClockSync,
    game_clock: GameClock,
    /// How far the shown time trails the clock.
    interpolation_delay: Duration,
    schedule: Schedule,
    pending: PendingRequests,
    sweep: Ticker,
    early_rpcs: Vec<EarlyRpc>,
    pub(crate) replicas: Replicas,
    pub(crate) prediction: Prediction,
    /// Only a remote client has this.
    pub(crate) damage: Option<DamageWatch>,
    /// Only a remote client in a debug build has this.
    mistakes: Option<Mistakes>,
}

impl Client {
    /// Starts to connect.
    pub(crate) fn new(
        world: &mut World,
        config: ClientConfig,
        medium: Medium,
    ) -> Result<Self, DisconnectReason> {
        let connection = Connection::new(config, world.resource::<Settings>(), medium)?;
        Ok(Self::on_connection(world, connection, medium))
    }

    pub(crate) fn on_connection(world: &mut World, connection: Connection, medium: Medium) -> Self {
        let schema = world.resource::<Registry>().0.clone();
        let settings = world.resource::<Settings>().clone();
        let on_host = medium == Medium::InProcess;
        if !on_host {
            Running::put(world, Box::<Stripped>::default());
            world.resource_mut::<Level>().await_all();
        }
        Self {
            connection,
            mover: Mover::default(),
            was_ready: false,
            frame: Stamp::default(),
            clock: ClockSync::default(),
            game_clock: GameClock::new(!on_host),
            interpolation_delay: Duration::ZERO,
            schedule: Schedule::default(),
            pending: PendingRequests::new(RequestId(settings.first_count())),
            sweep: Ticker::new(SWEEP_INTERVAL),
            early_rpcs: Vec::new(),
            replicas: Replicas::new(world, schema.clone(), on_host, &settings),
            prediction: Prediction::new(world),
            damage: (!on_host).then(|| DamageWatch::new(world, &schema)),
            mistakes: (cfg!(debug_assertions) && !on_host).then(|| Mistakes::new(world)),
            settings,
            schema,
        }
    }

    /// Whether anything has yet to be sent, acknowledged or shown.
    #[cfg(feature = "testing")]
    pub(crate) fn is_busy(&self, world: &World) -> bool {
        self.connection.has_backlog()
            || self.mover.is_busy()
            || !self.schedule.is_empty()
            || self.prediction.is_busy(self.game_clock.pace)
            || self.replicas.smoothing.is_busy()
            || self.replicas.owner_writes.is_busy(world, &self.schema)
    }

    /// The endpoint for the profiler to tap, and the schema that its messages are in.
    pub(crate) fn endpoint_and_schema(&mut self) -> (&mut Endpoint, &Arc<Schema>) {
        (self.connection.endpoint_mut(), &self.schema)
    }

    /// The state of the link for the profiler, or `None` unless the player is admitted.
    pub(crate) fn reading(&mut self) -> Option<Reading> {
        let delays = ClientDelays {
            round_trip: self.clock.round_trip(),
            interpolation: self.interpolation_delay,
        };
        Some(Reading::new(
            self.replicas.player?,
            delays,
            self.connection.admitted_link()?,
            Side::Client,
        ))
    }

    /// Brings the shared clock and the timelines up to this frame.
    fn keep_time(&mut self, world: &mut World, elapsed: Duration) {
        let clock = world.resource_mut::<NetClock>().into_inner();
        // On a host, the server sets the clock.
        if !self.replicas.on_host {
            let before = std::mem::replace(&mut clock.now, self.clock.now());
            clock.round_trip = self.clock.round_trip();
            self.game_clock.is_watched = self.was_ready;
            self.game_clock.advance(clock, clock.now.saturating_sub(before));
        }
        self.replicas.smoothing.game_speed = self.game_clock.pace.speed;
        let timelines = &mut self.replicas.smoothing.timelines;
        timelines.advance(clock);
        let shown = timelines.playhead(timelines.common()).shown;
        clock.shown = clock.shown.max(shown.to_duration());
        self.interpolation_delay = clock.now.saturating_sub(clock.shown);
        if self.sweep.fires(elapsed) {
            self.replicas.sweep(self.frame.tick);
        }
    }
}

/// Sends the player's writes that are due in `span`, and warns of what it may not spawn.
pub(crate) fn tick(world: &mut World, span: Span) {
    Running::<Client>::with(world, |client, world| {
        client.send_writes(world, SendCause::Tick(span));
        if let Some(mistakes) = &mut client.mistakes {
            mistakes.check_spawns(world, &client.replicas.ids);
        }
    });
}

/// The components whose interpolated fields this player writes as a remote owner.
pub(crate) fn owned_samples(world: &World) -> Vec<(Entity, TableIndex)> {
    let Some(Client { replicas, schema, .. }) = Running::get(world) else { return Vec::new() };
    let sampled = replicas
        .owner_writes
        .granted()
        .filter(|key| schema.components[key.table].roles.owner_moves_it());
    sampled.map(|key| (key.entity, key.table)).collect()
}

/// How much of the server's game time passes in this much of the local one.
pub(crate) fn in_servers_game_time(world: &World, local: Duration) -> Duration {
    let Some(client) = Running::<Client>::get(world).filter(|client| !client.replicas.on_host)
    else {
        return local;
    };
    let ratio = client.game_clock.pace.speed / world.resource::<Time<Virtual>>().effective_speed();
    Duration::try_from_secs_f64(local.as_secs_f64() * f64::from(ratio)).unwrap_or_default()
}

fn is_pose(world: &World, table: TableIndex) -> bool {
    Running::<Client>::get(world)
        .is_some_and(|client| client.replicas.smoothing.pose_table == table)
}

/// Inserts the bundle as the player's teleport of an entity that it moves.
pub(crate) fn teleport(world: &mut World, entity: Entity, bundle: impl Bundle) {
    let mut moved = owned_samples(world);
    moved.retain(|&(owned, _)| owned == entity);
    if simulation::is_running(world) && !moved.iter().any(|&(_, table)| is_pose(world, table)) {
        return prediction::spawns::teleport(world, entity, bundle);
    } else if world.resource::<Step>().is_replay() {
        // The first run of the step has made this jump, and no replay takes it back.
        return;
    }
    let Some(Client { replicas, .. }) = Running::get_mut(world).filter(|_| !moved.is_empty())
    else {
        let who = "only a server, or an owner that writes its interpolated fields,";
        report::error(world, (), format_args!("{who} can teleport {entity}"));
        return;
    };
    for (entity, table) in moved {
        replicas.owner_writes.note_jump(ComponentKey { entity, table });
        replicas.smoothing.drop_fade(ComponentKey { entity, table });
    }
    transform::note_jump(world, entity);
    if let Ok(mut entity) = world.get_entity_mut(entity) {
        entity.insert(bundle);
    }
}

pub(crate) fn set_simulated_link(world: &World, link: Link) {
    match Running::<Client>::get(world).and_then(|client| client.connection.simulated_link()) {
        Some(shared) => *lock(shared) = link,
        None => {
            let problem =
                "`set_simulated_link` needs a client that has connected `with_simulated_link`";
            report::error(world, (), format_args!("{problem}"));
        }
    }
}

/// Sends what is due. An error is the reason why the session has to end.
pub(crate) fn flush(world: &mut World, flush: Flush) -> Result<(), DisconnectReason> {
    let Some(client) = Running::<Client>::get_mut(world) else { return Ok(()) };
    let on_host = client.replicas.on_host;
    // A new input doesn't wait for the usual pace, as each moment of that would add to the lead.
    let flush = if client.prediction.has_urgent_inputs() { Flush::All } else { flush };
    if flush == Flush::All || on_host {
        client.send_upkeep();
        client.send_inputs();
    }
    client.connection.endpoint_mut().flush(flush);
    client.mover.flush(flush);
    if on_host {
        return Ok(());
    }
    let is_too_slow = client.connection.backlog() > client.settings.max_backlog;
    let traffic = client.connection.traffic();
    *world.resource_mut() = traffic;
    if is_too_slow { Err(DisconnectReason::TooSlow) } else { Ok(()) }
}

/// What is left of a player's side of the session once it has stopped.
#[derive(Default)]
pub(crate) struct Stopped {
    /// This is present if it still has a goodbye to deliver.
    pub(crate) endpoint: Option<Endpoint>,
    /// The work that ends each request that was still open.
    pub(crate) request_endings: Vec<Deferred>,
}

/// Ends the player's side of the session, and takes its replicas out of the world.
pub(crate) fn stop(world: &mut World, reason: &DisconnectReason) -> Stopped {
    if *reason == DisconnectReason::Left {
        Running::<Client>::with(world, |client, world| {
            client.send_writes(world, SendCause::BeforeMessage)
        });
    }
    let Some(client) = Running::<Client>::take(world) else { return Stopped::default() };
    let Client { connection, replicas, mut pending, prediction, .. } = *client;
    Running::<Stripped>::take(world);
    let request_endings = pending.abandon();
    let on_host = replicas.on_host;
    prediction.clear_away(world, &replicas);
    replicas.clear_away(world);
    let endpoint =
        if on_host { None } else { Some(connection.close(&farewell::for_reason(reason))) };
    Stopped { endpoint, request_endings }
}
