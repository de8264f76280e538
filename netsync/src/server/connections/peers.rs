//! Clients, from their admission to their leaving.

use std::{collections::BTreeMap, ops::Bound, time::Duration};

use bevy_ecs::{lifecycle::HookContext, prelude::*, resource::IsResource, world::DeferredWorld};

use super::conduct::Conduct;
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
        components::{KeepOnLeave, LocalClient, OwnedBy, Owns},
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

pub(crate) struct Peer {
    pub(crate) client: Entity,
    pub(crate) id: ClientId,
    pub(crate) link: LinkId,
    pub(crate) frames: FrameSender,
    pub(crate) motion: MotionSender,
    pub(crate) conduct: Box<Conduct>,
    /// Its round trip and its delay of interpolation, by its own account.
    pub(crate) delays: ClientDelays,
    secret: Option<ResumeSecret>,
    /// Set when the client is to be dropped after this tick's frame.
    pub(crate) dismissal: Option<(Farewell, DisconnectReason)>,
}

/// A client that has dropped, and may come back.
struct Absence {
    id: ClientId,
    secret: ResumeSecret,
    conduct: Box<Conduct>,
    until: Duration,
    reason: DisconnectReason,
}

#[derive(Default)]
pub(crate) struct Peers {
    admitted: u64,
    clients: BTreeMap<LinkId, Entity>,
    peers: BTreeMap<Entity, Peer>,
    away: BTreeMap<Entity, Absence>,
}

impl Peers {
    pub(crate) fn new(admitted: u64) -> Self {
        Self { admitted, ..Self::default() }
    }

    pub(crate) fn places_taken(&self) -> usize {
        self.peers.len() + self.away.len()
    }

    /// Those that are connected.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Peer> {
        self.peers.values()
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Peer> {
        self.peers.values_mut()
    }

    /// Those that are away too.
    pub(crate) fn entities(&self) -> Vec<Entity> {
        self.peers.keys().chain(self.away.keys()).copied().collect()
    }

    pub(crate) fn one_or_all(&mut self, only: Option<Entity>) -> impl Iterator<Item = &mut Peer> {
        let bound = only.map_or(Bound::Unbounded, Bound::Included);
        self.peers.range_mut((bound, bound)).map(|(_, peer)| peer)
    }

    pub(crate) fn get(&self, client: Entity) -> Option<&Peer> {
        self.peers.get(&client)
    }

    pub(crate) fn get_mut(&mut self, client: Entity) -> Option<&mut Peer> {
        self.peers.get_mut(&client)
    }

    pub(crate) fn client_on(&self, link: LinkId) -> Option<Entity> {
        self.clients.get(&link).copied()
    }

    /// It may notice that it has dropped before the server does.
    fn holder_of(&self, secret: ResumeSecret) -> Option<Entity> {
        let connected =
            self.iter().find(|peer| peer.secret == Some(secret) && peer.dismissal.is_none());
        let away = || self.away.iter().find(|(_, absence)| absence.secret == secret);
        connected.map(|peer| peer.client).or_else(|| away().map(|(&client, _)| client))
    }
}

impl Server {
    /// With no `farewell`, the connection has already ended.
    fn detach(
        &mut self,
        client: Entity,
        farewell: Option<&Farewell>,
    ) -> Option<(ClientId, Box<Conduct>)> {
        let Some(peer) = self.peers.peers.remove(&client) else {
            return self.peers.away.remove(&client).map(|absence| (absence.id, absence.conduct));
        };
        self.peers.clients.remove(&peer.link);
        farewell.into_iter().for_each(|farewell| self.endpoint.close(peer.link, farewell));
        Some((peer.id, peer.conduct))
    }

    fn attach(
        &mut self,
        client: Entity,
        link: LinkId,
        (id, conduct): (ClientId, Box<Conduct>),
        secret: Option<ResumeSecret>,
    ) {
        let (frames, motion) = (FrameSender::new(client), MotionSender::default());
        self.peers.peers.insert(
            client,
            Peer {
                client,
                id,
                link,
                frames,
                motion,
                conduct,
                delays: Default::default(),
                secret,
                dismissal: None,
            },
        );
        self.peers.clients.insert(link, client);
        let welcome = Welcome {
            id,
            time: self.clock.now,
            resources: self.schema.resources().map(|(_, entity)| entity).collect(),
            limits: self.settings.limits.shared,
            resume: secret
                .map(|secret| ResumeOffer { secret, grace_period: self.settings.grace_period }),
            run: self.clock.run,
        };
        if let Some(link) = self.endpoint.link(link) {
            link.send(&ToClient::Welcome(welcome).to_bytes());
        }
    }
}

pub(crate) fn admit(world: &mut World, link: LinkId, hello: Hello) {
    if let Some(secret) = hello.resume {
        return resume(world, link, secret, hello.hold);
    }
    let client = world.spawn_empty().id();
    let server = Running::<Server>::get_mut(world);
    let Some(server) =
        server.and_then(|server| server.endpoint.link(link).is_some().then_some(server))
    else {
        world.despawn(client);
        return;
    };
    server.peers.admitted += 1;
    let (id, account, on_host) = (
        ClientId(server.peers.admitted),
        server.endpoint.account(link),
        server.endpoint.is_in_process(link),
    );
    let may_resume = !on_host && !server.settings.grace_period.is_zero();
    server.attach(
        client,
        link,
        (id, Box::default()),
        may_resume.then(ResumeSecret::generate).flatten(),
    );
    let sign_in = hello.sign_in.map(|sign_in| (sign_in, server.settings.limits.shared.value));
    if on_host {
        world.insert_resource(LocalClient(id));
    }
    world.resource_mut::<ChangedViews>().0.push(client);
    account.map(|account| world.entity_mut(client).insert(account).id());
    // Only now that it is a peer, as an observer of these may despawn it.
    if let Ok(mut entity) = world.get_entity_mut(client) {
        entity.insert((id, Connected, View { held: hello.hold, ..View::default() }));
    }
    if world.get_entity(client).is_ok() {
        world.trigger(ClientJoined { client, id, sign_in });
        world.flush();
    }
}

fn resume(world: &mut World, link: LinkId, secret: ResumeSecret, held: bool) {
    let resumed = Running::<Server>::with(world, |server, world| {
        let is_theirs = |&client: &Entity| {
            world.get::<AccountId>(client).copied() == server.endpoint.account(link)
        };
        let client = server.peers.holder_of(secret).filter(is_theirs);
        let Some((client, standing)) = client
            .and_then(|client| Some((client, server.detach(client, Some(&Farewell::Replaced))?)))
        else {
            server.endpoint.close(link, &Farewell::CannotResume);
            return None;
        };
        server.attach(client, link, standing, Some(secret));
        if let Some((&budget, link)) =
            world.get::<Bandwidth>(client).zip(server.endpoint.link(link))
        {
            link.set_budget(budget);
        }
        // Whatever it wrote and the server never got is lost, so it starts from the server's values.
        owned(world, client)
            .into_iter()
            .for_each(|entity| server.published.force(entity, Force::Overrule));
        Some(client)
    });
    if let Some(client) = resumed.flatten() {
        view::edit(world, client).into_iter().for_each(|view| view.held = held);
        world.entity_mut(client).remove::<Away>();
    }
}

/// A client's connection has ended, not by the server's choice.
pub(crate) fn lose(world: &mut World, client: Entity, reason: DisconnectReason) {
    let Some(server) = Running::<Server>::get_mut(world) else { return };
    let peer =
        server.peers.get(client).filter(|peer| peer.dismissal.is_none() && reason.is_outage());
    let Some(secret) = peer.and_then(|peer| peer.secret) else {
        return remove(world, client, None, reason);
    };
    if let Some((id, conduct)) = server.detach(client, None) {
        let until = server.clock.now.saturating_add(server.settings.grace_period);
        server.peers.away.insert(client, Absence { id, secret, conduct, until, reason });
        world.entity_mut(client).insert(Away);
    }
}

pub(crate) fn give_up_on_the_absent(world: &mut World) {
    while let Some(server) = Running::<Server>::get(world) {
        let overdue =
            server.peers.away.iter().find(|(_, absence)| absence.until <= server.clock.now);
        let Some((&client, absence)) = overdue else { return };
        remove(world, client, None, absence.reason.clone());
    }
}

pub(crate) fn kick(world: &mut World, client: Entity, message: String) {
    let (exists, reason) =
        (world.get_entity(client).is_ok(), DisconnectReason::Kicked { message: message.clone() });
    let problem = match Running::<Server>::get_mut(world) {
        None => "no server is running here",
        Some(server) if server.peers.away.contains_key(&client) => {
            return remove(world, client, None, reason);
        }
        Some(server) => match server.peers.get_mut(client) {
            Some(peer) if server.endpoint.is_in_process(peer.link) => {
                "it is the host's own player; call `disconnect()` to stop the server"
            }
            Some(peer) => {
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

pub(crate) fn drop_dismissed(world: &mut World) {
    // One at a time, as an observer of one's leaving may stop the server.
    while let Some(server) = Running::<Server>::get_mut(world) {
        let next =
            server.peers.iter_mut().find_map(|peer| Some((peer.client, peer.dismissal.take()?)));
        let Some((client, (farewell, reason))) = next else { return };
        remove(world, client, Some(&farewell), reason);
    }
}

/// With no `farewell`, the connection has already ended.
pub(crate) fn remove(
    world: &mut World,
    client: Entity,
    farewell: Option<&Farewell>,
    reason: DisconnectReason,
) {
    let Some(id) = Running::<Server>::get_mut(world)
        .and_then(|server| server.detach(client, farewell))
        .map(|(id, _)| id)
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
        server.detach(client, Some(&farewell)).map(|(id, _)| id).zip(Some(on_host))
    };
    let Some((id, on_host)) = Running::with_deferred(&mut world, detach).flatten() else { return };
    let owned = owned(&world, client);
    world.trigger(ClientLeft { client, id, reason: DisconnectReason::Kicked { message } });
    world.commands().queue(move |world: &mut World| despawn_owned(world, client, owned));
    if on_host {
        world.commands().trigger(HostPlayerRemoved);
    }
}

fn owned(world: &World, client: Entity) -> Vec<Entity> {
    world.get::<Owns>(client).into_iter().flat_map(Owns::iter).collect()
}

pub(crate) fn leaves_with_owner(world: &World, entity: Entity) -> bool {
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
