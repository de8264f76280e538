//! Clients, from their hello to their leaving.

use std::{collections::BTreeMap, ops::Bound, time::Duration};

use bevy_ecs::{lifecycle::HookContext, prelude::*, resource::IsResource, world::DeferredWorld};

use super::{Server, feed::Feed, stream::Stream};
use crate::{
    ClientId, ClientJoined, ClientLeft, DisconnectReason, KeepOnLeave, LocalClient, OwnedBy, Owns,
    report,
    slot::Slot,
    transport::endpoint::{LONGEST_STEP, LinkId},
    view::{ChangedViews, View},
    wire::message::{self, Farewell, Kind, PROTOCOL, ToClient, ToServer},
};

/// Marks a client's entity. Despawning it ends the connection.
#[derive(Component)]
#[component(on_despawn = despawned_by_game)]
struct Connected;

pub(crate) struct Peer {
    pub(crate) client: Entity,
    pub(crate) id: ClientId,
    pub(crate) link: LinkId,
    pub(super) stream: Stream,
    pub(super) feed: Feed,
    /// Set when the client is to be dropped after this tick's frame.
    pub(super) dismissal: Option<(Farewell, DisconnectReason)>,
}

pub(crate) struct Peers {
    max_clients: usize,
    fingerprint: u64,
    admitted: u64,
    /// Connections that have yet to say hello, and how long they have left.
    greeting: BTreeMap<LinkId, Duration>,
    clients: BTreeMap<LinkId, Entity>,
    peers: BTreeMap<Entity, Peer>,
}

impl Peers {
    pub(super) fn new(max_clients: usize, fingerprint: u64) -> Self {
        Self {
            max_clients,
            fingerprint,
            admitted: 0,
            greeting: BTreeMap::new(),
            clients: BTreeMap::new(),
            peers: BTreeMap::new(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.peers.len()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Peer> {
        self.peers.values()
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Peer> {
        self.peers.values_mut()
    }

    pub(super) fn one_or_all(&mut self, only: Option<Entity>) -> impl Iterator<Item = &mut Peer> {
        let bound = only.map_or(Bound::Unbounded, Bound::Included);
        self.peers.range_mut((bound, bound)).map(|(_, peer)| peer)
    }

    pub(super) fn get(&self, client: Entity) -> Option<&Peer> {
        self.peers.get(&client)
    }

    pub(super) fn get_mut(&mut self, client: Entity) -> Option<&mut Peer> {
        self.peers.get_mut(&client)
    }

    pub(super) fn client_on(&self, link: LinkId) -> Option<Entity> {
        self.clients.get(&link).copied()
    }
}

impl Server {
    pub(super) fn expect_hello(&mut self, link: LinkId) {
        self.peers.greeting.insert(link, self.settings.connect_timeout);
    }

    pub(super) fn expire_greetings(&mut self, elapsed: Duration) {
        self.peers.greeting.retain(|&link, time_left| {
            *time_left = time_left.saturating_sub(elapsed.min(LONGEST_STEP));
            if time_left.is_zero() {
                self.endpoint.close(link, &Farewell::TimedOut);
            }
            self.endpoint.link(link).is_some()
        });
    }

    /// Returns whether the client wants its snapshot held, if it is to be admitted.
    fn check_hello(&mut self, link: LinkId, message: ToServer) -> Option<bool> {
        // Otherwise it was refused already.
        self.peers.greeting.get(&link)?;
        let full =
            self.peers.peers.len() >= self.peers.max_clients && !self.endpoint.is_in_process(link);
        let refusal = match message {
            ToServer::Protocol(PROTOCOL) => return None,
            ToServer::Protocol(_) => Farewell::Protocol(PROTOCOL),
            ToServer::Hello { version, .. } if version != self.settings.version => {
                Farewell::Version(self.settings.version.clone())
            }
            ToServer::Hello { schema, .. } if schema != self.peers.fingerprint => {
                Farewell::Schema(self.schema.summary())
            }
            ToServer::Hello { .. } if full => Farewell::Full,
            ToServer::Hello { hold, .. } => {
                self.peers.greeting.remove(&link);
                return Some(hold);
            }
            _ => Farewell::Malformed("a message came before the hello".into()),
        };
        self.peers.greeting.remove(&link);
        self.endpoint.close(link, &refusal);
        None
    }

    fn detach(&mut self, client: Entity, farewell: Option<&Farewell>) -> Option<ClientId> {
        let peer = self.peers.peers.remove(&client)?;
        self.peers.clients.remove(&peer.link);
        if let Some(farewell) = farewell {
            self.endpoint.close(peer.link, farewell);
        }
        Some(peer.id)
    }
}

/// Handles a message from a connection that is not a client yet.
pub(super) fn greet(world: &mut World, link: LinkId, message: ToServer) {
    let Some(server) = Slot::<Server>::get_mut(world) else { return };
    let Some(held) = server.check_hello(link, message) else { return };
    server.peers.admitted += 1;
    let id = ClientId(server.peers.admitted);
    let client = world.spawn_empty().id();

    let Some(server) = Slot::<Server>::get_mut(world) else { return };
    let peer = Peer {
        client,
        id,
        link,
        stream: Stream::new(client),
        feed: Feed::default(),
        dismissal: None,
    };
    server.peers.peers.insert(client, peer);
    server.peers.clients.insert(link, client);
    let (time, resources) = (
        server.published.tracks.now,
        server.schema.resources().map(|(_, entity)| entity).collect(),
    );
    if let Some(link) = server.endpoint.link(link) {
        link.send(&message::encode(
            Kind::Control,
            &ToClient::Welcome { id: id.0, time, resources },
        ));
    }
    if server.endpoint.is_in_process(link) {
        world.insert_resource(LocalClient(id));
    }
    // Only now that it is a peer, as an observer of these may despawn it.
    world.resource_mut::<ChangedViews>().0.push(client);
    world.entity_mut(client).insert((id, Connected, View { held, ..View::default() }));
    if world.get_entity(client).is_ok() {
        world.trigger(ClientJoined { client, id });
        world.flush();
    }
}

pub(crate) fn kick(world: &mut World, client: Entity, message: String) {
    let exists = world.get_entity(client).is_ok();
    let problem = match Slot::<Server>::get_mut(world) {
        None => "no server is running here",
        Some(server) => match server.peers.get_mut(client) {
            Some(peer) if server.endpoint.is_in_process(peer.link) => {
                "it is the host's own player; call `disconnect()` to stop the server"
            }
            Some(peer) => {
                let reason = DisconnectReason::Kicked { message: message.clone() };
                peer.dismissal.get_or_insert((Farewell::Kicked(message), reason));
                return;
            }
            None if exists => "it is not a client's entity",
            // It left just now.
            None => return,
        },
    };
    report::error(world, problem, format_args!("can't kick {client}: {problem}"));
}

pub(super) fn drop_dismissed(world: &mut World) {
    // One at a time, as an observer of one's leaving may stop the server.
    while let Some(server) = Slot::<Server>::get_mut(world) {
        let next =
            server.peers.iter_mut().find_map(|peer| Some((peer.client, peer.dismissal.take()?)));
        let Some((client, (farewell, reason))) = next else { return };
        remove(world, client, Some(&farewell), reason);
    }
}

/// With no `farewell`, the connection has already ended.
pub(super) fn remove(
    world: &mut World,
    client: Entity,
    farewell: Option<&Farewell>,
    reason: DisconnectReason,
) {
    let Some(id) =
        Slot::<Server>::get_mut(world).and_then(|server| server.detach(client, farewell))
    else {
        return;
    };
    world.trigger(ClientLeft { client, id, reason });
    world.flush();
    despawn_owned(world, client, owned(world, client));
    let _ = world.try_despawn(client);
}

fn despawned_by_game(mut world: DeferredWorld, HookContext { entity: client, .. }: HookContext) {
    let message = String::from("the server removed this player.");
    let farewell = Farewell::Kicked(message.clone());
    let detach = |server: &mut Server, _: &World| {
        let on_host =
            server.peers.get(client).is_some_and(|peer| server.endpoint.is_in_process(peer.link));
        server.detach(client, Some(&farewell)).zip(Some(on_host))
    };
    let Some((id, on_host)) = Slot::with_deferred(&mut world, detach).flatten() else { return };
    let owned = owned(&world, client);
    world.trigger(ClientLeft { client, id, reason: DisconnectReason::Kicked { message } });
    world.commands().queue(move |world: &mut World| despawn_owned(world, client, owned));
    if on_host {
        world.commands().queue(crate::session::leave);
    }
}

fn owned(world: &World, client: Entity) -> Vec<Entity> {
    world.get::<Owns>(client).into_iter().flat_map(Owns::iter).collect()
}

pub(super) fn leaves_with_owner(world: &World, entity: Entity) -> bool {
    world.get::<KeepOnLeave>(entity).is_none() && world.get::<IsResource>(entity).is_none()
}

fn despawn_owned(world: &mut World, client: Entity, owned: Vec<Entity>) {
    for entity in owned {
        let handed_over = world.get::<OwnedBy>(entity).is_some_and(|owner| owner.0 != client);
        if !handed_over && leaves_with_owner(world, entity) {
            let _ = world.try_despawn(entity);
        }
    }
}
