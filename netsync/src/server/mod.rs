//! The server: who is connected, what is published, and who gets which part of it.

mod clock;
pub(crate) mod connections;
pub(crate) mod frames;
pub(crate) mod groups;
pub(crate) mod motion;
mod published;
pub(crate) mod watch;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bevy_ecs::{
    entity_disabling::Disabled,
    prelude::*,
    query::{Allow, QueryFilter},
    resource::IsResource,
};

use self::{
    clock::ServerClock,
    connections::{conduct, handshake, peers, peers::Peers},
    groups::Groups,
    motion::meta::Force,
    published::Published,
};
use crate::{
    base::{
        clock::NetClock, dirty::Dirty, ids::LinkId, markers::Networked, pace::Span,
        reason::DisconnectReason, report, running::Running, session::Current, settings::Settings,
        time::Millis,
    },
    link::{endpoint::Endpoint, reading::Reading},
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
    },
    world::{
        hierarchy, level,
        resources::SyncedResource,
        sight::{interest, rooms, view::ChangedViews, visibility, visibility::AnyRuleChanged},
        transform,
    },
};

pub(crate) struct Server {
    pub(crate) endpoint: Endpoint,
    pub(crate) schema: Arc<Schema>,
    settings: Settings,
    clock: ServerClock,
    max_clients: usize,
    fingerprint: u64,
    handshakes: handshake::Handshakes,
    pub(crate) peers: Peers,
    former_owners: conduct::FormerOwners,
    pub(crate) groups: Groups,
    published: Published,
    forgotten: Forgotten,
    /// Finds the entities whose rules of sight were written.
    audience_scanner: Scanner,
    answers: Answers,
    /// For each client that asked the time: its own, and ours when it came.
    pings: BTreeMap<LinkId, (Duration, Duration)>,
    frame: Vec<u8>,
}

impl Server {
    /// Starts a server, and has structural changes reported to it from now on.
    pub(crate) fn start(
        world: &mut World,
        schema: Arc<Schema>,
        settings: Settings,
        endpoint: Endpoint,
        max_clients: usize,
    ) {
        let server = Self::new(world, schema, settings, endpoint, max_clients);
        Running::put(world, Box::new(server));
        Running::put(world, Box::new(watch::dirty()));
    }

    fn new(
        world: &mut World,
        schema: Arc<Schema>,
        settings: Settings,
        endpoint: Endpoint,
        max_clients: usize,
    ) -> Self {
        let clock = ServerClock::start(&settings);
        world.resource_mut::<NetClock>().run = clock.run;
        Self {
            endpoint,
            clock,
            max_clients,
            fingerprint: schema.fingerprint(),
            handshakes: Default::default(),
            peers: Peers::new(settings.first_count()),
            former_owners: Default::default(),
            groups: Groups::new(all::<Or<(With<Networked>, With<SyncedResource>)>>(world)),
            published: Published::new(world, schema.clone(), &settings),
            settings,
            audience_scanner: scan::<AnyRuleChanged>(world),
            answers: Answers::default(),
            pings: BTreeMap::new(),
            forgotten: Forgotten::new(&schema),
            schema,
            frame: Vec::new(),
        }
    }

    #[cfg(feature = "testing")]
    pub(crate) fn is_busy(&self, world: &World) -> bool {
        let has_snapshot =
            self.peers.iter().any(|peer| peer.frames.is_busy() || peer.motion.is_busy());
        has_snapshot || self.published.is_waiting(world) || self.endpoint.has_backlog()
    }

    pub(crate) fn readings(&mut self) -> Vec<Reading> {
        let remote = self.peers.iter().filter_map(|peer| {
            let is_remote = !self.endpoint.is_in_process(peer.link);
            Some(Reading::new(
                peer.id,
                peer.delays,
                self.endpoint.link(peer.link).filter(|_| is_remote)?,
            ))
        });
        remote.collect()
    }

    /// One tick, up to the frames in each link. Returns the server hooks to run.
    fn publish(&mut self, world: &mut World, span: Span) -> HookQueue {
        self.clock.begin_tick();
        self.forgotten.check(world);
        if let Some(dirty) = Running::<Dirty>::get_mut(world) {
            for entity in std::mem::take(&mut dirty.marked) {
                self.groups.mark(entity);
            }
        }
        self.queue_answers(world);
        // Audiences come first, so that nobody gets this tick's fields of what they lose sight of.
        let mut changed_views = std::mem::take(&mut world.resource_mut::<ChangedViews>().0);
        changed_views.sort_unstable();
        changed_views.dedup();
        let everyone = self.peers.entities();
        for peer in self.peers.iter_mut() {
            if peer.frames.sees_ended_room || changed_views.binary_search(&peer.client).is_ok() {
                peer.frames.update_view(world, &mut self.groups);
            }
        }
        let mut written = Vec::new();
        (self.audience_scanner)(world, &mut written);
        for entity in written {
            visibility::check_lists(world, entity);
            self.groups.mark(entity);
        }
        self.groups.regroup(world, &self.clock, &mut self.published);
        self.published.capture_changes(world, &self.clock, span);
        self.groups.regroup_secrets(
            world,
            self.clock.tick,
            &mut self.published,
            (&everyone, &changed_views),
        );
        for peer in self.peers.iter_mut() {
            let backlog = || self.endpoint.link(peer.link).map_or(0, |link| link.backlog());
            peer.frames.subscribe(&mut self.groups, self.clock.tick, backlog);
        }
        self.groups.encode(self.clock.tick, &mut self.published);
        self.send_frames();
        self.send_motion();
        self.clock.end_tick();
        self.groups.end_tick(&mut self.published);
        self.published.take_hooks()
    }

    fn send_frames(&mut self) {
        let mut last_sent = bytes::Bytes::new();
        let joiners = self
            .peers
            .iter()
            .filter(|peer| peer.frames.subscriptions.has_snapshot_to_send())
            .count();
        for peer in self.peers.iter_mut() {
            let Some(link) = self.endpoint.link(peer.link) else { continue };
            let tick = frames::sender::FrameContext {
                stamp: Stamp { tick: self.clock.tick, time: self.clock.millis() },
                limits: frames::sender::SendBudget::new(&self.settings, joiners, link),
                motion_is_short: peer.motion.is_short(),
                groups: &self.groups,
                published: &self.published,
            };
            if peer.frames.send(&tick, link, &mut self.frame, &mut last_sent).is_err() {
                peer.dismissal.get_or_insert((Farewell::TooSlow, DisconnectReason::TooSlow));
            }
        }
    }

    fn send_motion(&mut self) {
        let blocks = &mut self.published.metas.blocks;
        blocks.seal(self.clock.tick, |group| {
            self.groups.index.get(group).is_some_and(|group| group.watched_at == self.clock.tick)
        });
        let quiet = !blocks.has_news();
        let mut motion = motion::sender::MotionContext {
            groups: &self.groups.index,
            blocks,
            packer: Default::default(),
            now: self.clock.millis(),
            resend_time: Millis::from(self.settings.resend_time),
        };
        for peer in self.peers.iter_mut().filter(|peer| !quiet || peer.motion.is_busy()) {
            peer.motion.follow(&mut peer.frames, motion.blocks, &self.clock);
            if let Some(link) = self.endpoint.link(peer.link) {
                peer.motion.send(&peer.frames, link, &mut motion);
            }
        }
        blocks.ended.clear();
    }

    pub(crate) fn flush(&mut self, paced: bool) {
        let now = self.clock.now;
        while let Some((id, (theirs, received))) = paced.then(|| self.pings.pop_first()).flatten() {
            if let Some(link) = self.endpoint.link(id) {
                let pong = Pong { ping_sent_at: theirs, held: now - received, server_time: now };
                link.send_clock(pong.to_bytes());
            }
        }
        self.endpoint.flush(paced);
    }
}

/// A client must not point the game at the server's own entities.
fn networked_only(world: &World, entity: Entity) -> Entity {
    world.get::<Networked>(entity).map_or(Entity::PLACEHOLDER, |_| entity)
}

fn all<F: QueryFilter>(world: &mut World) -> Vec<Entity> {
    world.query_filtered::<Entity, (F, Allow<Disabled>)>().iter(world).collect()
}

/// The part of a tick that inserts and despawns, and so runs game code.
fn prepare(world: &mut World) {
    rooms::despawn_deserted(world);
    level::list_missing(world);
    hierarchy::rank_sources(world);
    let changed_cells = interest::update(world);
    if let Some(server) = Running::<Server>::get_mut(world) {
        for entity in changed_cells {
            server.groups.doubt(entity);
        }
    }
}

pub(crate) fn tick(world: &mut World, span: Span) {
    if Running::<Server>::get(world).is_none() {
        return;
    }
    let current = Current::of(world);
    prepare(world);
    let Some(hooks) = Running::<Server>::with(world, |server, world| {
        world.resource_mut::<NetClock>().tick = server.clock.tick.next().0;
        server.publish(world, span)
    }) else {
        return;
    };
    // Before the hooks, as a client that one of them kicks is owed another frame.
    peers::drop_dismissed(world);
    current.run(world, hooks.into_calls());
}

pub(crate) fn force(world: &mut World, entity: Entity, force: Force, bundle: impl Bundle) {
    let Some(server) = Running::<Server>::get_mut(world) else {
        return report::error(
            world,
            (),
            format_args!("only a server can overrule or teleport {entity}"),
        );
    };
    server.published.force(entity, force);
    if force == Force::Teleport {
        transform::note_jump(world, entity);
    }
    if let Ok(mut entity) = world.get_entity_mut(entity) {
        entity.insert(bundle);
    }
}

pub(crate) fn flush_sync(world: &mut World) {
    if let Some(server) = Running::<Server>::get_mut(world) {
        server.published.flush();
    }
}

/// Returns the endpoint, which still has goodbyes to deliver.
pub(crate) fn stop(world: &mut World) -> Option<Endpoint> {
    Running::<Server>::get(world)?;
    prepare(world);
    let clients = Running::<Server>::with(world, |server, world| {
        // A last tick, so that what the game said before stopping arrives.
        server.published.flush();
        server.publish(world, Span::default());
        server.peers.entities()
    })?;
    peers::drop_dismissed(world);
    for client in clients {
        peers::remove(world, client, Some(&Farewell::Shutdown), DisconnectReason::ServerShutdown);
    }
    Running::<Dirty>::take(world);
    let mut endpoint = Running::<Server>::take(world)?.endpoint;
    endpoint.close_all(&Farewell::Shutdown);
    for entity in all::<(With<Networked>, Without<IsResource>)>(world) {
        if !level::outlasts_session(world, entity) {
            let _ = world.try_despawn(entity);
        }
    }
    level::list_missing(world);
    level::unlist_missing(world);
    Some(endpoint)
}
