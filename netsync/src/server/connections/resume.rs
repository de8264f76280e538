//! Clients whose connection drops, and who come back within the grace period.
//!
//! A client that has kept its world *continues*: both sides repeat the reliable calls that the other
//! has not had. One that has only the secret, as after a crash, *takes over* the player's seat.

use std::time::Duration;

use bevy_ecs::prelude::*;

use super::{
    bans,
    belongings::owned_entities,
    conduct::Conduct,
    departures::{self, Held},
    peers,
    peers::{Peer, Peers},
};
use crate::{
    base::{
        address_range::AddressRange,
        bandwidth::Bandwidth,
        ids::{AccountId, ClientId, LinkId, ResumeSecret},
        reason::DisconnectReason,
        running::Running,
    },
    server::{
        Server, frames::outbox::Outbox, motion::meta::Force, simulation::predictor::Predictor,
    },
    wire::message::{Continuation, Farewell, Hello, Message, ResumeOffer, ToClient},
    world::{
        lifecycle::Away,
        sight::{rooms, view, view::View},
    },
};

/// What the server knows of a client across all its connections.
#[derive(Default)]
pub(super) struct Standing {
    pub(super) conduct: Conduct,
    /// The addresses that its seat counts against. Were that to follow the client, someone with two
    /// addresses could take every seat.
    pub(super) joined_from: Option<AddressRange>,
    /// What the client must present to resume, if it may.
    secret: Option<ResumeSecret>,
    pub(super) takeovers: u64,
    /// Counts its reliable commands since the latest takeover.
    pub(super) commands_received: u64,
    /// The count that it was last told.
    commands_confirmed: u64,
}

impl Standing {
    pub(super) fn offer(&self, grace_period: Duration) -> Option<ResumeOffer> {
        let Self { secret, takeovers, commands_received, .. } = *self;
        Some(ResumeOffer { secret: secret?, grace_period, takeovers, commands_received })
    }
}

/// All that a client keeps from one connection to the next.
pub(super) struct Seat {
    pub(super) id: ClientId,
    pub(super) standing: Box<Standing>,
    /// The view for which it was last sent anything.
    pub(super) last_view: View,
    pub(super) outbox: Outbox,
}

impl Seat {
    pub(super) fn new(
        id: ClientId,
        secret: Option<ResumeSecret>,
        joined_from: Option<AddressRange>,
    ) -> Self {
        Self {
            id,
            standing: Box::new(Standing { secret, joined_from, ..Standing::default() }),
            last_view: View { held: true, ..View::default() },
            outbox: Outbox::new(secret.is_some()),
        }
    }
}

/// A client whose connection was lost, and which may come back.
pub(super) struct Absence {
    pub(super) seat: Seat,
    /// When the grace period ends.
    until: Duration,
    /// Why the connection ended, which the game is told if the client doesn't come back.
    reason: DisconnectReason,
}

impl Peers {
    /// The client that may resume with this secret. It may still count as connected, since a client
    /// can notice that its connection is lost before the server does.
    fn holder_of(&self, secret: ResumeSecret) -> Option<(Entity, &Standing)> {
        self.seats().find(|(_, standing)| standing.secret == Some(secret))
    }
}

impl Server {
    /// Moves the client that holds `secret` to a new connection, and returns its entity. The
    /// connection must be of the same account as the client's first one.
    fn reattach(
        &mut self,
        world: &World,
        link: LinkId,
        secret: ResumeSecret,
        continues: Option<Continuation>,
    ) -> Result<Entity, Farewell> {
        let (client, standing) = self.peers.holder_of(secret).ok_or(Farewell::CannotResume)?;
        if world.get::<AccountId>(client).copied() != self.endpoint.account(link) {
            return Err(Farewell::CannotResume);
        }
        if continues.is_some_and(|continues| continues.takeovers != standing.takeovers) {
            return Err(Farewell::Replaced);
        }

        let mut seat =
            self.detach(client, Some(&Farewell::Replaced)).ok_or(Farewell::CannotResume)?;
        if let Some(continues) = continues {
            seat.outbox.continue_from(continues.calls_received);
            seat.standing.conduct.resumed_at = Some(self.clock.now);
        } else {
            seat.outbox.start_over();
            seat.standing.takeovers += 1;
            seat.standing.commands_received = 0;
        }
        seat.standing.commands_confirmed = seat.standing.commands_received;
        self.attach(client, link, seat);
        if let Some(peer) = self.peers.get_mut(client).filter(|_| self.simulation.is_some()) {
            peer.predictor = Some(Box::new(Predictor::resumed()));
        }

        if let Some(&budget) = world.get::<Bandwidth>(client)
            && let Some(lanes) = self.endpoint.link(link)
        {
            lanes.set_budget(budget);
        }
        // Writes that never arrived are lost, so the client starts from the server's values.
        for entity in owned_entities(world, client) {
            self.published.force(entity, Force::Overrule);
        }
        Ok(client)
    }

    /// Tells each client that may resume how many of its commands it no longer has to keep.
    pub(crate) fn confirm_commands(&mut self) {
        if self.settings.grace_period.is_zero() {
            return;
        }
        for peer in self.peers.iter_mut() {
            let standing = &mut *peer.standing;
            if standing.secret.is_some()
                && standing.commands_confirmed != standing.commands_received
                && let Some(link) = self.endpoint.link(peer.link)
            {
                standing.commands_confirmed = standing.commands_received;
                link.send(&ToClient::CommandsReceived(standing.commands_received).to_bytes());
            }
        }
    }

    /// Keeps this tick's calls for the absent clients. One that is owed too many loses its seat.
    pub(crate) fn hold_calls_of_absent(&mut self, world: &World) {
        for (&client, absence) in &mut self.peers.absent {
            let Some(view) = world.get::<View>(client) else { continue };
            absence.seat.outbox.hold(client, view, &self.groups);
            if absence.seat.outbox.waiting_bytes() > self.settings.max_backlog {
                absence.until = self.clock.now;
                absence.reason = DisconnectReason::TooSlow;
            }
        }
    }
}

/// Gives a connection the seat of the client that holds `secret`, or closes it.
pub(super) fn resume(world: &mut World, link: LinkId, secret: ResumeSecret, hello: &Hello) {
    // A move belongs to one connection. If it is in doubt, no seat is left to resume.
    if let Some((client, _)) =
        Running::<Server>::get(world).and_then(|server| server.peers.holder_of(secret))
    {
        departures::interrupt(world, client, Held::Drop);
    }
    let resumed = Running::<Server>::with(world, |server, world| {
        let client = server.reattach(world, link, secret, hello.continues);
        client.map_err(|farewell| server.endpoint.close(link, &farewell))
    });
    let Some(Ok(client)) = resumed else { return };
    if let Some(view) = view::edit(world, client) {
        view.held = hello.hold;
    }
    if hello.continues.is_none() {
        rooms::load_again(world, client);
    }
    bans::follow_address(world, link);
    if let Ok(mut entity) = world.get_entity_mut(client) {
        entity.remove::<Away>();
    }
}

/// Handles the end of a connection that was not the server's choice. The client becomes absent if
/// it may resume, and is removed otherwise.
pub(super) fn connection_ended(world: &mut World, client: Entity, reason: DisconnectReason) {
    departures::interrupt(world, client, Held::Run);
    let Some(server) = Running::<Server>::get_mut(world) else { return };
    let may_resume = |peer: &Peer| peer.dismissal.is_none() && peer.standing.secret.is_some();
    if !reason.is_outage() || !server.peers.get(client).is_some_and(may_resume) {
        peers::remove(world, client, None, reason);
    } else if let Some(seat) = server.detach(client, None) {
        let until = server.clock.now.saturating_add(server.settings.grace_period);
        server.peers.absent.insert(client, Absence { seat, until, reason });
        world.entity_mut(client).insert(Away);
    }
}

/// Removes the absent clients whose grace period is over.
pub(super) fn remove_overdue(world: &mut World) {
    while let Some(server) = Running::<Server>::get(world) {
        let overdue =
            server.peers.absent.iter().find(|(_, absence)| absence.until <= server.clock.now);
        let Some((&client, absence)) = overdue else { return };
        peers::remove(world, client, None, absence.reason.clone());
    }
}
