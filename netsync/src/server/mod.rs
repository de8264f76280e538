//! The server: who is connected, what is published, and who gets which part of it.

pub(crate) mod audience;
pub(crate) mod peers;
pub(crate) mod published;
pub(crate) mod receive;
pub(crate) mod rpc;
mod stream;
pub(crate) mod watch;

use std::sync::Arc;

use bevy_ecs::{entity_disabling::Disabled, prelude::*, query::Allow};

use crate::{
    DisconnectReason, Networked,
    plugin::Settings,
    rooms,
    schema::{Schema, forgotten::Forgotten, hook::HookQueue},
    session::{Current, pace::Span},
    slot::Slot,
    transport::endpoint::Endpoint,
    wire::message::Farewell,
};
use audience::Audiences;
use peers::Peers;
use published::Published;

pub(crate) struct Server {
    pub(crate) endpoint: Endpoint,
    pub(crate) schema: Arc<Schema>,
    settings: Settings,
    /// Counts from 1, and is too wide to wrap.
    tick: u64,
    pub(crate) peers: Peers,
    pub(crate) audiences: Audiences,
    pub(crate) published: Published,
    forgotten: Forgotten,
    frame: Vec<u8>,
}

impl Server {
    pub(crate) fn new(
        world: &mut World,
        schema: Arc<Schema>,
        settings: Settings,
        endpoint: Endpoint,
        max_clients: usize,
    ) -> Self {
        Self {
            endpoint,
            settings,
            tick: 0,
            peers: Peers::new(max_clients, schema.fingerprint()),
            audiences: Audiences::new(networked(world)),
            published: Published::new(world, schema.clone()),
            forgotten: Forgotten::new(&schema),
            schema,
            frame: Vec::new(),
        }
    }

    #[cfg(feature = "testing")]
    pub(crate) fn is_busy(&self) -> bool {
        let has_snapshot = self.peers.iter().any(|peer| peer.stream.is_busy());
        has_snapshot || self.published.is_waiting() || self.endpoint.has_backlog()
    }

    /// One tick, up to the frames in each link. Returns the server hooks to run.
    fn publish(&mut self, world: &World, span: Span) -> HookQueue {
        self.tick += 1;
        self.forgotten.check(world);
        // Audiences come first, so that nobody gets this tick's fields of what they lose sight of.
        for peer in self.peers.iter_mut() {
            peer.stream.update_view(world, &mut self.audiences);
        }
        self.audiences.regroup(world, self.tick, &mut self.published);
        self.published.capture_changes(world, span);
        let created = self.audiences.take_created();
        for peer in self.peers.iter_mut() {
            let backlog = self.endpoint.link(peer.link).map_or(0, |link| link.backlog());
            peer.stream.subscribe(&mut self.audiences, &created, self.tick, backlog);
        }
        self.audiences.encode(self.tick, &mut self.published);
        self.send_frames();
        self.audiences.end_tick(&mut self.published);
        self.published.take_hooks()
    }

    fn send_frames(&mut self) {
        let joiners = self.peers.iter().filter(|peer| peer.stream.has_snapshot_to_send()).count();
        for peer in self.peers.iter_mut() {
            let in_process = self.endpoint.is_in_process(peer.link);
            let Some(link) = self.endpoint.link(peer.link) else { continue };
            let tick = stream::Tick {
                number: self.tick,
                limits: stream::Limits::new(&self.settings, joiners, in_process),
                audiences: &self.audiences,
                published: &self.published,
            };
            if peer.stream.send(&tick, link, &mut self.frame).is_err() {
                peer.dismissal.get_or_insert((Farewell::TooSlow, DisconnectReason::TooSlow));
            }
        }
    }
}

fn networked(world: &mut World) -> Vec<Entity> {
    world.query_filtered::<Entity, (With<Networked>, Allow<Disabled>)>().iter(world).collect()
}

pub(crate) fn tick(world: &mut World, span: Span) {
    let current = Current::of(world);
    rooms::despawn_deserted(world);
    if let Some(hooks) = Slot::<Server>::with(world, |server, world| server.publish(world, span)) {
        current.run(world, hooks.into_calls());
        peers::drop_dismissed(world);
    }
}

pub(crate) fn flush_sync(world: &mut World) {
    if let Some(server) = Slot::<Server>::get_mut(world) {
        server.published.flush();
    }
}

/// Returns the endpoint, which still has goodbyes to deliver.
pub(crate) fn stop(world: &mut World) -> Option<Endpoint> {
    let clients = Slot::<Server>::with(world, |server, world| {
        // A last tick, so that what the game said before stopping arrives.
        server.published.flush();
        server.publish(world, Span::default());
        server.peers.iter().map(|peer| peer.client).collect::<Vec<_>>()
    })?;
    peers::drop_dismissed(world);
    for client in clients {
        peers::remove(world, client, Some(&Farewell::Shutdown), DisconnectReason::ServerShutdown);
    }
    let mut endpoint = Slot::<Server>::take(world)?.endpoint;
    endpoint.close_all(&Farewell::Shutdown);
    for entity in networked(world) {
        let _ = world.try_despawn(entity);
    }
    Some(endpoint)
}
