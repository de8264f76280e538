//! Clients, from their admission to their leaving.
//!
//! A client is either connected, and then has a [`Peer`], or *absent*: its connection was lost, and
//! it may resume within the grace period. It keeps its entity and what it owns meanwhile.

use std::{collections::BTreeMap, ops::Bound, time::Duration};

use bevy_ecs::{lifecycle::HookContext, prelude::*, world::DeferredWorld};

use super::{
    belongings::{despawn_owned, owned_entities},
    conduct::Conduct,
};
use crate::{
    base::{
        bandwidth::Bandwidth,
        ids::{AccountId, ClientId, LinkId, ResumeSecret},
        reason::DisconnectReason,
        report,
        running::Running,
    },
    link::reading::ClientDelays,
    server::{
        Server,
        frames::sender::FrameSender,
        motion::{meta::Force, sender::MotionSender},
    },
    wire::message::{Farewell, Hello, Message, ResumeOffer, ToClient, Welcome},
    world::{
        components::LocalClient,
        lifecycle::{Away, ClientJoined, ClientLeft},
        sight::{
            view,
            view::{ChangedViews, View},
        },
    },
};

/// Marks a client's entity. Despawning it ends the connection.
#[derive(Component)]
#[component(on_despawn = despawned_by_game)]
struct Connected;

/// The game has despawned the entity of the host's own player, which ends the session.
#[derive(Event)]
pub(crate) struct HostPlayerRemoved;

/// A connected client.
pub(crate) struct Peer {
    /// The client's entity.
    pub(crate) client: Entity,
    pub(crate) id: ClientId,
    pub(crate) link: LinkId,
    pub(crate) frames: FrameSender,
    pub(crate) motion: MotionSender,
    pub(super) conduct: Box<Conduct>,
    /// The client's round trip and its delay of interpolation, as it reports them.
    pub(crate) delays: ClientDelays,
    /// What the client must present to resume, if it may.
    secret: Option<ResumeSecret>,
    /// This is set when the client is to be dropped after this tick's frame.
    pub(super) dismissal: Option<Dismissal>,
}

impl Peer {
    /// Has the client dropped after this tick's frame. The first of several reasons counts.
    pub(crate) fn dismiss(&mut self, dismissal: Dismissal) {
        self.dismissal.get_or_insert(dismissal);
    }
}

/// Why the server drops a client.
pub(crate) struct Dismissal {
    /// What the client is told.
    pub(crate) farewell: Farewell,
    /// What the server's game is told.
    pub(crate) reason: DisconnectReason,
}

/// What a client keeps from one connection to the next.
struct Standing {
    id: ClientId,
    conduct: Box<Conduct>,
}

/// A client whose connection was lost, and which may come back.
struct Absence {
    standing: Standing,
    secret: ResumeSecret,
    /// When the grace period ends.
    until: Duration,
    /// Why the connection ended, which the game is told if the client doesn't come back.
    reason: DisconnectReason,
}

/// All clients, by their entities.
#[derive(Default)]
pub(crate) struct Peers {
    /// The number in the `ClientId` that was given out last.
    last_id: u64,
    by_link: BTreeMap<LinkId, Entity>,
    connected: BTreeMap<Entity, Peer>,
    absent: BTreeMap<Entity, Absence>,
}

impl Peers {
    /// The ids of its clients count on from `last_id`.
    pub(crate) fn new(last_id: u64) -> Self {
        Self { last_id, ..Self::default() }
    }

    /// An absent client keeps its seat, and one that is dismissed has given it up.
    pub(super) fn seats_taken(&self) -> usize {
        self.iter().filter(|peer| peer.dismissal.is_none()).count() + self.absent.len()
    }

    /// The clients that are connected.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Peer> {
        self.connected.values()
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Peer> {
        self.connected.values_mut()
    }

    /// The entities of all clients, the absent ones included.
    pub(crate) fn entities(&self) -> Vec<Entity> {
        self.connected.keys().chain(self.absent.keys()).copied().collect()
    }

    /// The peer of the client `only`, or all peers if that is `None`.
    pub(crate) fn one_or_all(&mut self, only: Option<Entity>) -> impl Iterator<Item = &mut Peer> {
        let bound = only.map_or(Bound::Unbounded, Bound::Included);
        self.connected.range_mut((bound, bound)).map(|(_, peer)| peer)
    }

    pub(crate) fn get(&self, client: Entity) -> Option<&Peer> {
        self.connected.get(&client)
    }

    pub(super) fn get_mut(&mut self, client: Entity) -> Option<&mut Peer> {
        self.connected.get_mut(&client)
    }

    pub(super) fn client_on(&self, link: LinkId) -> Option<Entity> {
        self.by_link.get(&link).copied()
    }

    pub(crate) fn on_link_mut(&mut self, link: LinkId) -> Option<&mut Peer> {
        self.connected.get_mut(self.by_link.get(&link)?)
    }

    /// The client that may resume with this secret. It may still count as connected, since a client
    /// can notice that its connection is lost before the server does.
    fn holder_of(&self, secret: ResumeSecret) -> Option<Entity> {
        let holds_it = |peer: &&Peer| peer.secret == Some(secret) && peer.dismissal.is_none();
        if let Some(peer) = self.iter().find(holds_it) {
            return Some(peer.client);
        }
        let (&client, _) = self.absent.iter().find(|(_, absence)| absence.secret == secret)?;
        Some(client)
    }
}

impl Server {
    /// Takes a connected or absent client out of [`Peers`]. With no `farewell`, its connection has
    /// ended already.
    fn detach(&mut self, client: Entity, farewell: Option<&Farewell>) -> Option<Standing> {
        let Some(peer) = self.peers.connected.remove(&client) else {
            return self.peers.absent.remove(&client).map(|absence| absence.standing);
        };
        self.peers.by_link.remove(&peer.link);
        if let Some(farewell) = farewell {
            self.endpoint.close(peer.link, farewell);
        }
        Some(Standing { id: peer.id, conduct: peer.conduct })
    }

    /// Makes `link` the client's connection, and sends the welcome.
    fn attach(
        &mut self,
        client: Entity,
        link: LinkId,
        standing: Standing,
        secret: Option<ResumeSecret>,
    ) {
        let Standing { id, conduct } = standing;
        let peer = Peer {
            client,
            id,
            link,
            frames: FrameSender::new(client),
            motion: MotionSender::default(),
            conduct,
            delays: ClientDelays::default(),
            secret,
            dismissal: None,
        };
        self.peers.connected.insert(client, peer);
        self.peers.by_link.insert(link, client);

        let grace_period = self.settings.grace_period;
        let welcome = Welcome {
            id,
            time: self.clock.now,
            resources: self.schema.resources().map(|(_, entity)| entity).collect(),
            limits: self.settings.limits.shared,
            resume: secret.map(|secret| ResumeOffer { secret, grace_period }),
            run: self.clock.run,
        };
        if let Some(lanes) = self.endpoint.link(link) {
            lanes.send(&ToClient::Welcome(welcome).to_bytes());
        }
    }

    /// Moves the client that holds `secret` to a new connection, and returns its entity. The
    /// connection must be of the same account as the client's first one.
    fn reattach(&mut self, world: &World, link: LinkId, secret: ResumeSecret) -> Option<Entity> {
        let client = self.peers.holder_of(secret)?;
        if world.get::<AccountId>(client).copied() != self.endpoint.account(link) {
            return None;
        }
        let standing = self.detach(client, Some(&Farewell::Replaced))?;
        self.attach(client, link, standing, Some(secret));
        if let Some(&budget) = world.get::<Bandwidth>(client)
            && let Some(lanes) = self.endpoint.link(link)
        {
            lanes.set_budget(budget);
        }
        // Writes that never arrived are lost, so the client starts from the server's values.
        for entity in owned_entities(world, client) {
            self.published.force(entity, Force::Overrule);
        }
        Some(client)
    }
}

/// Makes a client of a connection whose hello is accepted.
pub(super) fn admit(world: &mut World, link: LinkId, hello: Hello) {
    match hello.resume {
        Some(secret) => resume(world, link, secret, &hello),
        None => admit_new(world, link, hello),
    }
}

fn admit_new(world: &mut World, link: LinkId, hello: Hello) {
    let client = world.spawn_empty().id();
    // Spawning applies the commands that were queued, which may have stopped the server.
    let Some(server) = Running::<Server>::get_mut(world) else {
        world.despawn(client);
        return;
    };
    if server.endpoint.link(link).is_none() {
        world.despawn(client);
        return;
    }
    server.peers.last_id += 1;
    let id = ClientId(server.peers.last_id);
    let account = server.endpoint.account(link);
    let is_host_player = server.endpoint.is_in_process(link);
    let may_resume = !is_host_player && !server.settings.grace_period.is_zero();
    let secret = if may_resume { ResumeSecret::generate() } else { None };
    server.attach(client, link, Standing { id, conduct: Box::default() }, secret);
    let bounds = server.settings.limits.shared.value;

    if is_host_player {
        world.insert_resource(LocalClient(id));
    }
    world.resource_mut::<ChangedViews>().0.push(client);
    // The client must be a peer by now, as an observer of these components may despawn it.
    if let Some(account) = account {
        world.entity_mut(client).insert(account);
    }
    if let Ok(mut entity) = world.get_entity_mut(client) {
        entity.insert((id, Connected, View { held: hello.hold, ..View::default() }));
    }
    if world.get_entity(client).is_ok() {
        world.trigger(ClientJoined { client, id, sign_in: hello.sign_in, bounds });
        world.flush();
    }
}

fn resume(world: &mut World, link: LinkId, secret: ResumeSecret, hello: &Hello) {
    let resumed = Running::<Server>::with(world, |server, world| {
        let client = server.reattach(world, link, secret);
        if client.is_none() {
            server.endpoint.close(link, &Farewell::CannotResume);
        }
        client
    });
    let Some(client) = resumed.flatten() else { return };
    if let Some(view) = view::edit(world, client) {
        view.held = hello.hold;
    }
    world.entity_mut(client).remove::<Away>();
}

/// Handles the end of a connection that was not the server's choice. The client becomes absent if
/// it may resume, and is removed otherwise.
pub(super) fn connection_ended(world: &mut World, client: Entity, reason: DisconnectReason) {
    let Some(server) = Running::<Server>::get_mut(world) else { return };
    let secret = match server.peers.get(client) {
        Some(peer) if peer.dismissal.is_none() && reason.is_outage() => peer.secret,
        _ => None,
    };
    let Some(secret) = secret else {
        remove(world, client, None, reason);
        return;
    };
    if let Some(standing) = server.detach(client, None) {
        let until = server.clock.now.saturating_add(server.settings.grace_period);
        server.peers.absent.insert(client, Absence { standing, secret, until, reason });
        world.entity_mut(client).insert(Away);
    }
}

/// Removes the absent clients whose grace period is over.
pub(super) fn remove_overdue(world: &mut World) {
    while let Some(server) = Running::<Server>::get(world) {
        let overdue =
            server.peers.absent.iter().find(|(_, absence)| absence.until <= server.clock.now);
        let Some((&client, absence)) = overdue else { return };
        remove(world, client, None, absence.reason.clone());
    }
}

/// Dismisses a client at the game's request, or reports why that can't be done.
pub(crate) fn kick(world: &mut World, client: Entity, message: String) {
    if let Err(problem) = try_kick(world, client, message) {
        report::error(world, problem, format_args!("can't kick {client}: {problem}"));
    }
}

fn try_kick(world: &mut World, client: Entity, message: String) -> Result<(), &'static str> {
    let server = Running::<Server>::get_mut(world).ok_or("no server is running here")?;
    let reason = DisconnectReason::Kicked { message: message.clone() };
    if server.peers.absent.contains_key(&client) {
        remove(world, client, None, reason);
    } else if let Some(peer) = server.peers.get_mut(client) {
        if server.endpoint.is_in_process(peer.link) {
            return Err("it is the host's own player; call `disconnect()` to stop the server");
        }
        peer.dismiss(Dismissal { farewell: Farewell::Kicked(message), reason });
    } else if world.get_entity(client).is_ok() {
        // An entity that is gone may be a client that left just now, which is no mistake.
        return Err("it is not a client's entity");
    }
    Ok(())
}

pub(crate) fn remove_dismissed(world: &mut World) {
    // They go one at a time, as an observer of one's leaving may stop the server.
    while let Some(server) = Running::<Server>::get_mut(world) {
        let next =
            server.peers.iter_mut().find_map(|peer| Some((peer.client, peer.dismissal.take()?)));
        let Some((client, dismissal)) = next else { return };
        remove(world, client, Some(&dismissal.farewell), dismissal.reason);
    }
}

/// Removes a client for good: tells the game, and despawns its entity and what it owns. With no
/// `farewell`, its connection has ended already.
pub(crate) fn remove(
    world: &mut World,
    client: Entity,
    farewell: Option<&Farewell>,
    reason: DisconnectReason,
) {
    let Some(server) = Running::<Server>::get_mut(world) else { return };
    let Some(id) = server.detach(client, farewell).map(|standing| standing.id) else { return };
    world.trigger(ClientLeft { client, id, reason });
    world.flush();
    despawn_owned(world, client, owned_entities(world, client));
    let _ = world.try_despawn(client);
}

/// Kicks a client whose entity is despawned. It does nothing after [`remove`], which has detached
/// the client already.
fn despawned_by_game(mut world: DeferredWorld, context: HookContext) {
    let client = context.entity;
    let message = String::from("the server removed this player.");
    let farewell = Farewell::Kicked(message.clone());
    let detached = Running::<Server>::with_deferred(&mut world, |server, _| {
        let is_host_player =
            server.peers.get(client).is_some_and(|peer| server.endpoint.is_in_process(peer.link));
        let standing = server.detach(client, Some(&farewell))?;
        Some((standing.id, is_host_player))
    });
    let Some((id, is_host_player)) = detached.flatten() else { return };
    let owned = owned_entities(&world, client);
    world.trigger(ClientLeft { client, id, reason: DisconnectReason::Kicked { message } });
    world.commands().queue(move |world: &mut World| despawn_owned(world, client, owned));
    if is_host_player {
        world.commands().trigger(HostPlayerRemoved);
    }
}
