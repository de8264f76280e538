//! Decides whether there is a seat for a connection that has passed its handshake.

use bevy_ecs::prelude::*;

use super::{bans, peers, resume};
use crate::{
    base::{address_range::AddressRange, ids::LinkId, reason::DisconnectReason, running::Running},
    server::Server,
    wire::{
        message::{Farewell, Hello},
        moves::{Arrival, Offer},
    },
    world::lifecycle::Draining,
};

/// A connection that the game has nothing against.
pub(super) struct Candidate {
    pub(super) link: LinkId,
    pub(super) hello: Hello,
    /// The move that brings the player, whose ticket has come.
    pub(super) moved: Option<(Offer, Arrival)>,
}

/// Makes a client of the candidate, or turns it away.
///
/// A full server is found out only now, since the seat may be this player's own, from before a
/// crash. The game's admission system can have freed that by a kick, and an account proves it.
pub(super) fn seat(world: &mut World, candidate: Candidate) {
    let link = candidate.link;
    if let Some(secret) = candidate.hello.resume {
        return resume::resume(world, link, secret, &candidate.hello);
    }
    if matches!(check(world, link, None), Err(Farewell::Full | Farewell::TooManyFromAddress))
        && let Some(former) = client_of_same_account(world, link)
        && check(world, link, Some(former)).is_ok()
    {
        peers::remove(world, former, Some(&Farewell::Replaced), DisconnectReason::Replaced);
    }
    match check(world, link, None) {
        Ok(()) => peers::admit(world, candidate),
        Err(farewell) => {
            if let Some(server) = Running::<Server>::get_mut(world) {
                server.turn_away(link, candidate.moved.map(|(offer, _)| offer), &farewell);
            }
        }
    }
}

/// Fails unless the connection may have a seat now, or once `leaving` has left. A host's own player
/// always may.
fn check(world: &World, link: LinkId, leaving: Option<Entity>) -> Result<(), Farewell> {
    let server = Running::<Server>::get(world).ok_or(Farewell::Shutdown)?;
    if server.endpoint.is_in_process(link) {
        return Ok(());
    }
    // The ban may be newer than the hello.
    bans::check(world, link)?;
    if world.contains_resource::<Draining>() {
        return Err(Farewell::Shutdown);
    }
    let seats = || server.peers.seats().filter(|&(client, _)| Some(client) != leaving);
    if seats().count() >= server.max_clients {
        return Err(Farewell::Full);
    }
    if let Some(sender) = server.endpoint.address(link).and_then(AddressRange::to_limit) {
        let held = seats().filter(|(_, seat)| seat.joined_from == Some(sender)).count();
        if held >= server.settings.limits.share_of_address(server.max_clients) {
            return Err(Farewell::TooManyFromAddress);
        }
    }
    Ok(())
}

fn client_of_same_account(world: &World, link: LinkId) -> Option<Entity> {
    let server = Running::<Server>::get(world)?;
    let account = server.endpoint.account(link)?;
    server.peers.entities().into_iter().find(|&client| world.get(client) == Some(&account))
}
