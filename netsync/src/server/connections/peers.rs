//! Clients, from their admission to their leaving.
//!
//! A client is either connected, and then has a [`Peer`], or *absent*: its connection was lost, and
//! it may resume within the grace period. It keeps its entity and what it owns meanwhile.

use std::{collections::BTreeMap, ops::Bound, time::Duration};

use bevy_ecs::{lifecycle::HookContext, prelude::*, world::DeferredWorld};

use super::{
    belongings::{despawn_owned, owned_entities},
    departures::{self, Departure, Held},
    resume::{Absence, Seat, Standing},
    seating::Candidate,
    silences::Silences,
};
use crate::{
    base::{
        address_range::AddressRange,
        ids::{ClientAddress, ClientId, LinkId, ResumeSecret},
        reason::DisconnectReason,
        report,
        running::Running,
    },
    link::reading::ClientDelays,
    schema::requests::Requester,
    server::{
        Server,
        frames::{outbox::Outbox, sender::FrameSender},
        motion::sender::MotionSender,
        simulation::predictor::Predictor,
    },
    wire::message::{Farewell, Message, ToClient, Welcome},
    world::{
        components::LocalClient,
        lifecycle::{ClientJoined, ClientLeft},
        sight::view::{ChangedViews, View},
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
    /// This exists once the client has had something to predict.
    pub(crate) predictor: Option<Box<Predictor>>,
    pub(super) standing: Box<Standing>,
    pub(super) silences: Silences,
    /// The client's round trip and its delay of interpolation, as it reports them.
    pub(crate) delays: ClientDelays,
    /// This is set when the client is to be dropped after this tick's frame.
    pub(super) dismissal: Option<Dismissal>,
}

impl Peer {
    /// For how long nothing was heard from the client lately.
    pub(crate) fn recent_silence(&self) -> Duration {
        self.silences.total()
    }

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

/// A client to which calls can be sent.
pub(crate) struct Recipient<'a> {
    pub(crate) client: Entity,
    /// The view for which it was last sent anything.
    pub(crate) last_view: &'a View,
    pub(crate) outbox: &'a mut Outbox,
}

/// All clients, by their entities.
#[derive(Default)]
pub(crate) struct Peers {
    /// The number in the `ClientId` that was given out last.
    last_id: u64,
    by_link: BTreeMap<LinkId, Entity>,
    connected: BTreeMap<Entity, Peer>,
    pub(super) absent: BTreeMap<Entity, Absence>,
}

impl Peers {
    /// The ids of its clients count on from `last_id`.
    pub(crate) fn new(last_id: u64) -> Self {
        Self { last_id, ..Self::default() }
    }

    /// An absent client keeps its seat, and one that is dismissed has given it up.
    pub(super) fn seats(&self) -> impl Iterator<Item = (Entity, &Standing)> {
        let connected = self.iter().filter(|peer| peer.dismissal.is_none());
        let absent = self.absent.iter().map(|(&client, absence)| (client, &*absence.seat.standing));
        connected.map(|peer| (peer.client, &*peer.standing)).chain(absent)
    }

    pub(crate) fn seats_taken(&self) -> usize {
        self.seats().count()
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

    /// The client `only`, or all clients if that is `None`, whether connected or absent.
    pub(crate) fn recipients(
        &mut self,
        only: Option<Entity>,
    ) -> impl Iterator<Item = Recipient<'_>> {
        let bound = only.map_or(Bound::Unbounded, Bound::Included);
        let connected = self.connected.range_mut((bound, bound)).map(|(&client, peer)| Recipient {
            client,
            last_view: &peer.frames.view,
            outbox: &mut peer.frames.outbox,
        });
        let absent =
            self.absent.range_mut((bound, bound)).map(|(&client, Absence { seat, .. })| {
                Recipient { client, last_view: &seat.last_view, outbox: &mut seat.outbox }
            });
        connected.chain(absent)
    }

    /// The outbox for the answer to a request, unless its sender has gone.
    pub(crate) fn outbox_of(&mut self, requester: Requester) -> Option<&mut Outbox> {
        let (standing, outbox) = match self.connected.get_mut(&requester.client) {
            Some(peer) => (&peer.standing, &mut peer.frames.outbox),
            None => {
                let seat = &mut self.absent.get_mut(&requester.client)?.seat;
                (&seat.standing, &mut seat.outbox)
            }
        };
        (standing.takeovers == requester.takeovers).then_some(outbox)
    }

    pub(crate) fn get(&self, client: Entity) -> Option<&Peer> {
        self.connected.get(&client)
    }

    /// The view for which a connected or absent client was last sent anything.
    pub(crate) fn last_view(&self, client: Entity) -> Option<&View> {
        let connected = self.connected.get(&client).map(|peer| &peer.frames.view);
        connected.or_else(|| Some(&self.absent.get(&client)?.seat.last_view))
    }

    pub(crate) fn get_mut(&mut self, client: Entity) -> Option<&mut Peer> {
        self.connected.get_mut(&client)
    }

    pub(super) fn client_on(&self, link: LinkId) -> Option<Entity> {
        self.by_link.get(&link).copied()
    }

    pub(crate) fn on_link_mut(&mut self, link: LinkId) -> Option<&mut Peer> {
        self.connected.get_mut(self.by_link.get(&link)?)
    }
}

impl Server {
    /// Takes a connected or absent client out of [`Peers`]. With no `farewell`, its connection has
    /// ended already.
    pub(super) fn detach(&mut self, client: Entity, farewell: Option<&Farewell>) -> Option<Seat> {
        let Some(peer) = self.peers.connected.remove(&client) else {
            return self.peers.absent.remove(&client).map(|absence| absence.seat);
        };
        self.peers.by_link.remove(&peer.link);
        if let Some(farewell) = farewell {
            self.endpoint.close(peer.link, farewell);
        }
        Some(Seat {
            id: peer.id,
            standing: peer.standing,
            last_view: peer.frames.view,
            outbox: peer.frames.outbox,
        })
    }

    /// Makes `link` the client's connection, and sends the welcome.
    pub(super) fn attach(&mut self, client: Entity, link: LinkId, seat: Seat) {
        let Seat { id, standing, last_view, outbox } = seat;
        let welcome = Welcome {
            id,
            time: self.clock.now,
            resources: self.schema.resources().map(|(_, entity)| entity).collect(),
            limits: self.settings.limits.shared,
            resume: standing.offer(self.settings.grace_period),
            run: self.clock.run,
        };
        if let Some(lanes) = self.endpoint.link(link) {
            lanes.send(&ToClient::Welcome(welcome).to_bytes());
        }

        let peer = Peer {
            client,
            id,
            link,
            frames: FrameSender::new(client, last_view, outbox),
            motion: MotionSender::default(),
            predictor: None,
            standing,
            silences: Silences::default(),
            delays: ClientDelays::default(),
            dismissal: None,
        };
        self.peers.connected.insert(client, peer);
        self.peers.by_link.insert(link, client);
    }
}

/// Makes a client of a connection for which there is a seat.
pub(super) fn admit(world: &mut World, Candidate { link, hello, moved }: Candidate) {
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
    let address = server.endpoint.address(link);
    let arrival = moved.map(|(offer, arrival)| {
        server.send_receipt(link, offer, Ok(()));
        arrival
    });
    server.attach(client, link, Seat::new(id, secret, address.and_then(AddressRange::to_limit)));
    let bounds = server.settings.limits.shared.value;

    if is_host_player {
        world.insert_resource(LocalClient(id));
    }
    world.resource_mut::<ChangedViews>().0.push(client);
    // The client must be a peer by now, as an observer of these components may despawn it.
    if let Some(account) = account {
        world.entity_mut(client).insert(account);
    }
    if let Some(address) = address
        && let Ok(mut entity) = world.get_entity_mut(client)
    {
        entity.insert(ClientAddress(address));
    }
    if let Ok(mut entity) = world.get_entity_mut(client) {
        entity.insert((id, Connected, View { held: hello.hold, ..View::default() }));
    }
    if world.get_entity(client).is_ok() {
        world.trigger(ClientJoined { client, id, sign_in: hello.sign_in, bounds, arrival });
        world.flush();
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
    // An observer of the end of its move must not be able to begin another.
    if let Some(peer) =
        Running::<Server>::get_mut(world).and_then(|server| server.peers.get_mut(client))
    {
        let farewell = farewell.cloned().unwrap_or(Farewell::Left);
        peer.dismiss(Dismissal { farewell, reason: reason.clone() });
    }
    departures::interrupt(world, client, Held::Drop);
    let Some(server) = Running::<Server>::get_mut(world) else { return };
    if let Some(seat) = server.detach(client, farewell) {
        clear_away(world, client, seat.id, reason);
    }
}

/// The part of [`remove`] that follows once the client is detached.
pub(super) fn clear_away(
    world: &mut World,
    client: Entity,
    id: ClientId,
    reason: DisconnectReason,
) {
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
    let departure =
        Running::<Server>::get(&world).and_then(|server| server.departures.get(&client));
    let is_moving = departure.is_some();
    let (farewell, reason) = if departure.is_some_and(Departure::has_ticket) {
        (Farewell::MoveInDoubt, DisconnectReason::MoveInDoubt)
    } else {
        (Farewell::Kicked(message.clone()), DisconnectReason::Kicked { message })
    };
    let detached = Running::<Server>::with_deferred(&mut world, |server, _| {
        let is_host_player =
            server.peers.get(client).is_some_and(|peer| server.endpoint.is_in_process(peer.link));
        let seat = server.detach(client, Some(&farewell))?;
        Some((seat.id, is_host_player))
    });
    let Some((id, is_host_player)) = detached.flatten() else { return };
    let owned = owned_entities(&world, client);
    let left = ClientLeft { client, id, reason };
    if is_moving {
        // The move ends first, which enables the player's entities and so can't be done in a hook.
        world
            .commands()
            .queue(move |world: &mut World| departures::interrupt(world, client, Held::Drop));
        world.commands().trigger(left);
    } else {
        world.trigger(left);
    }
    world.commands().queue(move |world: &mut World| despawn_owned(world, client, owned));
    if is_host_player {
        world.commands().trigger(HostPlayerRemoved);
    }
}
