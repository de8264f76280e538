//! The server: who is connected, what is published, and who gets which part of it.
//!
//! In each tick the server sorts entities into [`groups`] by who sees them, and captures what has
//! changed into the [`published`] copy. It encodes each group's changes once, and then sends every
//! client its [`frames`] on the reliable lane and its [`motion`] on the unreliable one. Between
//! ticks, [`connections`] handles what clients send, and [`watch`] what the game does.

mod anchors;
mod clock;
pub(crate) mod connections;
mod footing;
pub(crate) mod frames;
pub(crate) mod groups;
pub(crate) mod motion;
pub(crate) mod published;
pub(crate) mod simulation;
mod vacancies;
pub(crate) mod watch;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bevy_ecs::{prelude::*, resource::IsResource, world::CommandQueue};
use bevy_time::{Time, Virtual};
use bytes::Bytes;

use self::{
    clock::ServerClock,
    connections::{
        conduct::FormerOwners,
        departures::Departures,
        handshake::Handshakes,
        naming::UnseenWarnings,
        peers,
        peers::{Dismissal, Peers},
    },
    footing::FootingWatch,
    frames::{
        budget::SendBudget, overload::Overloads, remains::NamedEntities, sender::FrameContext,
    },
    groups::Groups,
    motion::{
        bases::RiderWatch, meta::Force, rings::RingWatch, sender::MotionContext, speed::SpeedChecks,
    },
    published::Published,
    simulation::Simulation,
    vacancies::Vacancies,
};
use crate::{
    base::{
        clock::NetClock, dirty::Dirty, filters::all_entities, ids::LinkId, markers::Networked,
        pace::Span, reason::DisconnectReason, report, running::Running, session::Current,
        settings::Settings, side::Side,
    },
    link::{
        endpoint::{Endpoint, Flush},
        reading::Reading,
    },
    schema::{
        Schema,
        forgotten::Forgotten,
        hook::HookQueue,
        requests::Answers,
        storage::{Scanner, scan},
    },
    wire::{
        frame::Stamp,
        message::{Farewell, Message, Pong},
        moves::PublicKey,
    },
    world::{
        components::Owns,
        disabling::DisablingWatch,
        hierarchy, level,
        moves::Fleet,
        resources::SyncedResource,
        sight::{interest, rooms, view::ChangedViews, visibility, visibility::AnyRuleChanged},
        simulation::spawning,
        transform::{self, former_parent::FormerParentWatch},
    },
};

/// All the state of a running server.
pub(crate) struct Server {
    pub(crate) endpoint: Endpoint,
    pub(crate) schema: Arc<Schema>,
    settings: Settings,
    clock: ServerClock,
    pub(crate) max_clients: usize,
    fleet: Option<Fleet>,
    public_key: Option<PublicKey>,
    /// The schema's fingerprint, which a client's hello must match.
    pub(crate) fingerprint: u64,
    handshakes: Handshakes,
    departures: Departures,
    pub(crate) peers: Peers,
    former_owners: FormerOwners,
    unseen_warnings: UnseenWarnings,
    pub(crate) groups: Groups,
    pub(crate) published: Published,
    /// This exists once the game has run a step of `Simulate`.
    pub(crate) simulation: Option<Box<Simulation>>,
    named_entities: NamedEntities,
    vacancies: Vacancies,
    disabling: DisablingWatch,
    footings: FootingWatch,
    /// The entities with a `SyncTransform` whose parent has changed in this frame.
    reparented: Vec<Entity>,
    riders: RiderWatch,
    rings: RingWatch,
    former_parents: FormerParentWatch,
    speed_checks: SpeedChecks,
    forgotten: Forgotten,
    pub(crate) overload: Overloads,
    /// Finds the entities whose rules of visibility were written.
    audience_scanner: Scanner,
    /// The answers that the game has given to requests, until they are queued for their clients.
    answers: Answers,
    /// The latest ping of each client that waits for a pong.
    pings: BTreeMap<LinkId, PendingPing>,
    /// The buffer in which each client's frame is put together in turn.
    frame: Vec<u8>,
}

/// What a server keeps of its config.
pub(crate) struct Setup {
    pub(crate) max_clients: usize,
    pub(crate) fleet: Option<Fleet>,
    /// The key that it proves over UDP.
    pub(crate) public_key: Option<PublicKey>,
}

/// A client's question for the time. It is answered just as packets go out.
struct PendingPing {
    /// When it was sent, on the client's clock.
    sent_at: Duration,
    /// When it arrived, on the server's clock.
    received_at: Duration,
}

impl Server {
    /// Starts a server, and has structural changes reported to it from now on.
    pub(crate) fn start(
        world: &mut World,
        schema: Arc<Schema>,
        settings: Settings,
        endpoint: Endpoint,
        setup: Setup,
    ) {
        let server = Self::new(world, schema, settings, endpoint, setup);
        Running::put(world, Box::new(server));
        let existing = all_entities::<Or<(With<Networked>, With<SyncedResource>)>>(world);
        Running::put(world, Box::new(watch::dirty(existing)));
    }

    fn new(
        world: &mut World,
        schema: Arc<Schema>,
        settings: Settings,
        endpoint: Endpoint,
        setup: Setup,
    ) -> Self {
        let clock = ServerClock::start(&settings);
        world.resource_mut::<NetClock>().run = clock.run;
        Self {
            endpoint,
            clock,
            max_clients: setup.max_clients,
            fleet: setup.fleet,
            public_key: setup.public_key,
            departures: Departures::default(),
            fingerprint: schema.fingerprint(),
            handshakes: Handshakes::default(),
            peers: Peers::new(settings.first_count()),
            former_owners: FormerOwners::default(),
            unseen_warnings: UnseenWarnings::default(),
            groups: Groups::default(),
            published: Published::new(world, schema.clone(), &settings),
            simulation: None,
            settings,
            audience_scanner: scan::<AnyRuleChanged>(world),
            answers: Answers::default(),
            pings: BTreeMap::new(),
            named_entities: NamedEntities::default(),
            vacancies: Vacancies::default(),
            disabling: DisablingWatch::new(world, &schema),
            footings: FootingWatch::new(world, &schema),
            reparented: Vec::new(),
            riders: RiderWatch::new(world),
            rings: RingWatch::new(world),
            former_parents: FormerParentWatch::new(world),
            speed_checks: SpeedChecks::new(world),
            forgotten: Forgotten::new(&schema),
            overload: Overloads::default(),
            schema,
            frame: Vec::new(),
        }
    }

    /// Whether anything has yet to be sent or acknowledged.
    #[cfg(feature = "testing")]
    pub(crate) fn is_busy(&self, world: &World) -> bool {
        self.peers.iter().any(|peer| {
            peer.frames.is_busy()
                || peer.motion.is_busy()
                || peer.predictor.as_ref().is_some_and(|predictor| predictor.is_busy())
        }) || self.published.is_waiting(world)
            || self.endpoint.has_backlog()
    }

    /// Measurements of the link to each remote client.
    pub(crate) fn readings(&mut self) -> Vec<Reading> {
        let mut readings = Vec::new();
        for peer in self.peers.iter() {
            if !self.endpoint.is_in_process(peer.link)
                && let Some(link) = self.endpoint.link(peer.link)
            {
                readings.push(Reading::new(peer.id, peer.delays, link, Side::Server));
            }
        }
        readings
    }

    /// Runs one tick, up to the messages in each link. Returns the server hooks to run.
    fn publish(&mut self, world: &mut World, span: Span) -> HookQueue {
        self.clock.begin_tick();
        let game = world.resource::<Time<Virtual>>();
        self.clock.keep_pace(if game.is_paused() { 0.0 } else { game.relative_speed() });
        self.speed_checks.update(world, &self.clock);
        let tick = self.clock.tick;
        self.forgotten.check(world, |entity| self.groups.group_of(entity).is_some());
        if let Some(dirty) = Running::<Dirty>::get_mut(world) {
            for entity in std::mem::take(&mut dirty.marked) {
                self.groups.mark(entity);
            }
        }
        self.queue_answers(world);

        // Audiences come first, so that nobody gets this tick's fields of what they lose sight of.
        let changed_views = self.update_views(world);
        self.mark_changed_rules(world);
        self.groups.regroup(world, &self.clock, &mut self.published);
        self.published.capture_changes(world, &self.clock, span);
        let clients = self.peers.entities();
        self.groups.regroup_private(world, tick, &mut self.published, &clients, &changed_views);

        for peer in self.peers.iter_mut() {
            let backlog = || self.endpoint.link(peer.link).map_or(0, |link| link.backlog());
            peer.frames.subscribe(&mut self.groups, tick, backlog);
        }
        self.groups.encode(tick, &mut self.published);
        self.send_frames(world);
        self.hold_calls_of_absent(world);
        // Confirmations come before motion when the link is short of room.
        self.publish_steps(world);
        self.send_motion();

        self.clock.end_tick();
        self.named_entities.end_tick();
        self.groups.end_tick(&mut self.published);
        self.published.take_hooks()
    }

    /// Gives each frame sender its client's present view. Returns the clients whose view may have
    /// changed.
    fn update_views(&mut self, world: &mut World) -> Vec<Entity> {
        let mut changed = std::mem::take(&mut world.resource_mut::<ChangedViews>().0);
        changed.sort_unstable();
        changed.dedup();
        // Whether an owner is a guest of its entity's audience depends on its view, even while it
        // is away.
        for owns in changed.iter().filter_map(|&client| world.get::<Owns>(client)) {
            for owned in owns.iter() {
                self.groups.recheck(owned);
            }
        }
        for peer in self.peers.iter_mut() {
            if peer.frames.sees_ended_room || changed.binary_search(&peer.client).is_ok() {
                peer.frames.update_view(world, &self.clock, &mut self.groups);
            }
        }
        changed
    }

    /// Marks the entities whose rules of visibility were written since the last tick.
    fn mark_changed_rules(&mut self, world: &mut World) {
        let mut written = Vec::new();
        (self.audience_scanner)(world, &mut written);
        for entity in written {
            visibility::check_lists(world, entity);
            self.groups.mark(entity);
        }
    }

    fn send_frames(&mut self, world: &World) {
        let stamp = Stamp { tick: self.clock.tick, time: self.clock.millis() };
        let joiners = self
            .peers
            .iter()
            .filter(|peer| peer.frames.subscriptions.has_snapshot_to_send())
            .count();
        let elapsed = self.clock.now - self.clock.last_tick_time;
        let mut last_sent = Bytes::new();
        for peer in self.peers.iter_mut() {
            let Some(link) = self.endpoint.link(peer.link) else { continue };
            let context = FrameContext {
                stamp,
                game_pace: self.clock.game_pace,
                budget: SendBudget::new(&self.settings, elapsed, joiners, link),
                elapsed,
                motion_is_short: peer.motion.is_short(),
                groups: &self.groups,
                published: &self.published,
                world,
            };
            if peer.frames.send(&context, link, &mut self.frame, &mut last_sent).is_err() {
                peer.dismiss(Dismissal {
                    farewell: Farewell::TooSlow,
                    reason: DisconnectReason::TooSlow,
                });
            }
            if let Some(changes) = peer.frames.stalled_by.take()
                && let Some(link_rate) = link.rate()
            {
                self.overload.note_stall(peer.id, changes, link_rate);
            }
        }
    }

    fn send_motion(&mut self) {
        let tick = self.clock.tick;
        let registry = &self.groups.registry;
        let blocks = &mut self.published.metas.blocks;
        blocks.seal(tick, |group| registry.is_watched(group, tick));
        let has_changes = blocks.has_changes();

        let mut context = MotionContext::new(registry, blocks, self.clock.millis());
        for peer in self.peers.iter_mut() {
            if !has_changes && !peer.motion.is_busy() {
                continue;
            }
            peer.motion.update_cursors(&mut peer.frames.subscriptions, context.blocks, &self.clock);
            if let Some(link) = self.endpoint.link(peer.link) {
                peer.motion.send(&peer.frames, link, &mut context);
            }
        }
        blocks.ended.clear();
    }

    /// Sends what waits in the links.
    pub(crate) fn flush(&mut self, flush: Flush) {
        if flush == Flush::All {
            self.answer_pings();
            self.confirm_commands();
        }
        self.endpoint.flush(flush);
    }

    fn answer_pings(&mut self) {
        let now = self.clock.now;
        while let Some((link, ping)) = self.pings.pop_first() {
            if let Some(link) = self.endpoint.link(link) {
                let held = now - ping.received_at;
                let pong = Pong { ping_sent_at: ping.sent_at, held, server_time: now };
                link.send_clock(pong.to_bytes());
            }
        }
    }
}

/// The part of a tick that inserts and despawns, and so runs game code.
fn prepare_tick(world: &mut World) {
    rooms::despawn_deserted(world);
    level::settle(world);
    vacancies::announce(world);
    hierarchy::rank_sources(world);
    let changed_cells = interest::update(world);
    let mut derived = CommandQueue::default();
    Running::<Server>::with(world, |server, world| {
        for entity in changed_cells {
            server.groups.recheck(entity);
        }
        let mut commands = Commands::new(&mut derived, world);
        for entity in server.disabling.update(world, &mut commands) {
            // What comes out of a pool must not slide from where it went in.
            server.published.force(entity, Force::Teleport);
        }
        server.footings.update(world, &mut commands);
        server.riders.update(world, &mut commands);
        server.former_parents.update(world, &mut commands);
        server.rings.update(world, &server.peers, &server.groups, &mut commands);
        server.speed_checks.refresh_limits(world, &mut commands);
    });
    derived.apply(world);
}

/// Runs the tick that covers `span`, and then its server hooks.
pub(crate) fn tick(world: &mut World, span: Span) {
    if Running::<Server>::get(world).is_none() {
        return;
    }
    let current = Current::of(world);
    prepare_tick(world);
    let Some(hooks) = Running::<Server>::with(world, |server, world| {
        world.resource_mut::<NetClock>().tick = server.clock.tick.next().0;
        server.publish(world, span)
    }) else {
        return;
    };
    // This precedes the hooks, as a client that one of them kicks is owed another frame.
    peers::remove_dismissed(world);
    current.run(world, hooks.into_calls());
}

/// Inserts the bundle as the game's overrule or teleport of the entity.
pub(crate) fn force(world: &mut World, entity: Entity, force: Force, bundle: impl Bundle) {
    let Some(server) = Running::<Server>::get_mut(world) else {
        report::error(world, (), format_args!("only a server can overrule {entity}"));
        return;
    };
    server.published.force(entity, force);
    if force == Force::Teleport {
        server.speed_checks.trails.forget(entity);
        transform::note_jump(world, entity);
        spawning::count_jump(world, entity);
    }
    if let Ok(mut entity) = world.get_entity_mut(entity) {
        entity.insert(bundle);
    }
}

/// Has the next tick send all waiting changes, whatever their intervals.
pub(crate) fn flush_sync(world: &mut World) {
    if let Some(server) = Running::<Server>::get_mut(world) {
        server.published.make_all_urgent();
    }
}

/// Stops the server, if one runs. Returns its endpoint, which still has farewells to deliver.
pub(crate) fn stop(world: &mut World) -> Option<Endpoint> {
    Running::<Server>::get(world)?;
    // There is a last tick, so that what the game sent before stopping arrives.
    prepare_tick(world);
    let clients = Running::<Server>::with(world, |server, world| {
        server.published.make_all_urgent();
        server.publish(world, Span::default());
        server.refuse_all();
        server.peers.entities()
    })?;
    peers::remove_dismissed(world);
    for client in clients {
        peers::remove(world, client, Some(&Farewell::Shutdown), DisconnectReason::ServerShutdown);
    }
    Running::<Dirty>::take(world);
    let mut endpoint = Running::<Server>::take(world)?.endpoint;
    endpoint.close_all(&Farewell::Shutdown);
    for entity in all_entities::<(With<Networked>, Without<IsResource>)>(world) {
        if !level::outlasts_session(world, entity) {
            hierarchy::despawn(world, entity);
        }
    }
    Some(endpoint)
}
