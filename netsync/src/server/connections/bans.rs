//! Keeps out those who are in [`Bans`], and follows each client's address.

use bevy_ecs::prelude::*;

use super::{peers, peers::Dismissal};
use crate::{
    base::{
        ids::{ClientAddress, LinkId},
        reason::DisconnectReason,
        running::Running,
    },
    server::Server,
    wire::message::Farewell,
    world::bans::Bans,
};

/// Fails if a connection is banned.
pub(super) fn check(world: &World, link: LinkId) -> Result<(), Farewell> {
    let Some(Server { endpoint, .. }) = Running::get(world) else { return Ok(()) };
    let bans = world.get_resource::<Bans>();
    match bans.and_then(|bans| bans.find(endpoint.account(link), endpoint.address(link))) {
        Some(ban) => Err(Farewell::Banned(ban.message.clone(), ban.time_left())),
        None => Ok(()),
    }
}

/// Drops the clients that the list covers, now that it has changed.
pub(crate) fn enforce(world: &mut World) {
    let Some(mut bans) = world.get_resource_mut::<Bans>() else { return };
    bans.bypass_change_detection().forget_ended();
    let Some(server) = Running::<Server>::get(world) else { return };
    for client in server.peers.entities() {
        drop_if_banned(world, client);
    }
}

fn drop_if_banned(world: &mut World, client: Entity) {
    let account = world.get(client).copied();
    let address = world.get::<ClientAddress>(client).map(|address| address.ip());
    let Some(ban) = world.get_resource::<Bans>().and_then(|bans| bans.find(account, address))
    else {
        return;
    };
    let (message, time_left) = (ban.message.clone(), ban.time_left());
    let farewell = Farewell::Banned(message.clone(), time_left);
    let reason = DisconnectReason::Banned { message, time_left };
    let Some(server) = Running::<Server>::get_mut(world) else { return };
    match server.peers.get_mut(client) {
        Some(peer) if server.endpoint.is_in_process(peer.link) => {}
        Some(peer) => peer.dismiss(Dismissal { farewell, reason }),
        None => peers::remove(world, client, None, reason),
    }
}

/// Gives the client on `link` the address that the link has now.
pub(super) fn follow_address(world: &mut World, link: LinkId) {
    let Some(server) = Running::<Server>::get(world) else { return };
    let Some(client) = server.peers.client_on(link) else { return };
    let address = server.endpoint.address(link).map(ClientAddress);
    let Ok(mut entity) = world.get_entity_mut(client) else { return };
    if entity.get::<ClientAddress>() == address.as_ref() {
        return;
    }
    match address {
        Some(address) => entity.insert(address),
        None => entity.remove::<ClientAddress>(),
    };
    drop_if_banned(world, client);
}
