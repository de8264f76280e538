//! What the rest of the client and the game's world go through when the server's welcome comes,
//! and when the handshake has to be made again.

use std::time::Duration;

use bevy_ecs::prelude::*;

use crate::{
    base::{
        bandwidth::Bandwidth, clock::NetClock, ids::ResumeSecret, malformed::Malformed,
        reason::DisconnectReason, running::Running, session::ConnectionState,
    },
    client::{
        Client,
        replicas::{Replica, blocks::Acknowledgements},
    },
    wire::{frame::Stamp, message::Welcome},
    world::components::LocalClient,
};

/// Admits the connection. Unless that resumes the session, the player then starts to join.
pub(crate) fn accept_welcome(world: &mut World, welcome: Welcome) -> Result<(), Malformed> {
    let Some(client) = Running::<Client>::get_mut(world) else { return Ok(()) };
    let is_resumed = client.connection.end_outage();
    if welcome.id.get() == 0 || (is_resumed && Some(welcome.id) != client.replicas.player) {
        return Err(Malformed::new("a welcome with the wrong player id"));
    }
    client.replicas.player = Some(welcome.id);
    client.settings.limits.shared = welcome.limits;
    client.connection.admit(welcome.resume);
    if !client.replicas.on_host
        && let Some(link) = client.connection.link()
    {
        // The client sends at half of the server's limit, so as to stay well within it.
        let budget = Bandwidth::bytes_per_second(welcome.limits.bytes_per_second / 2);
        link.start_pacing(budget, client.settings.send_interval);
    }
    client.connection.send_unsent();
    if !is_resumed {
        start_joining(world, welcome);
    }
    Ok(())
}

/// Sets up what the first welcome of a session decides.
fn start_joining(world: &mut World, welcome: Welcome) {
    let Some(client) = Running::<Client>::get_mut(world) else { return };
    for ((_, local), server) in client.schema.resources().zip(welcome.resources) {
        client.replicas.ids.bind(Replica { server, local });
    }
    if !client.replicas.on_host {
        client.clock.start(welcome.time);
        world.resource_mut::<NetClock>().run = welcome.run;
        Running::<Client>::with(world, |client, world| client.keep_time(world, Duration::ZERO));
    }
    if let Some(offer) = welcome.resume {
        world.insert_resource(offer.secret);
    } else {
        world.remove_resource::<ResumeSecret>();
    }
    world.insert_resource(LocalClient(welcome.id));
    world.insert_resource(ConnectionState::Joining);
}

/// Connects again after the link has ended for `reason`, or returns why the session has to end.
pub(crate) fn reconnect(
    world: &mut World,
    reason: DisconnectReason,
) -> Result<(), DisconnectReason> {
    let Some(client) = Running::<Client>::get_mut(world) else { return Err(reason) };
    client.connection.redial(reason, &client.settings)?;
    // These mean nothing on a new link.
    client.frame = Stamp::default();
    client.early_rpcs.clear();
    client.prediction.start_over();
    client.replicas.blocks.acknowledgements = Acknowledgements::default();
    world.resource_mut::<ConnectionState>().set_if_neq(ConnectionState::Reconnecting);
    Ok(())
}
