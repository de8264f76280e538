//! A client's connection to its server: making it, and making it again when it drops.

use std::time::Duration;

use bevy_ecs::prelude::*;

use crate::{
    base::{
        bandwidth::Bandwidth, clock::NetClock, ids::ResumeSecret, malformed::Malformed,
        reason::DisconnectReason, running::Running, session, session::ConnectionState,
        settings::Settings, side::Side,
    },
    client::{Client, replicas::Replica},
    link::endpoint::Endpoint,
    transport::simulator::Simulated,
    wire::{
        frame::Stamp,
        message::{Hello, Message, PROTOCOL, ToServer, Welcome},
    },
    world::{components::LocalClient, config::ClientConfig},
};

/// A connection that was lost, while it may still be resumed.
pub(crate) struct Outage {
    pub(crate) time_left: Duration,
    pub(crate) reason: DisconnectReason,
}

pub(crate) fn dial(
    config: &mut ClientConfig,
    settings: &Settings,
    on_host: bool,
) -> Result<Endpoint, DisconnectReason> {
    let mut endpoint = Endpoint::new(Side::Client, settings);
    let mut transport = config.dialler.dial()?;
    if let Some(link) = config.simulated_link {
        transport = Box::new(Simulated::new(transport, link));
    }
    endpoint.add(transport, on_host);
    Ok(endpoint)
}

impl Client {
    pub(crate) fn say_hello(&mut self) {
        let hello = Hello {
            version: self.settings.version.clone(),
            schema: self.schema.fingerprint(),
            hold: self.config.hold_snapshot,
            sign_in: self
                .config
                .sign_in
                .clone()
                .and_then(Result::ok)
                .filter(|_| self.config.resume.is_none()),
            resume: self.config.resume,
        };
        for message in [ToServer::Protocol(PROTOCOL), ToServer::Hello(hello)] {
            self.link().into_iter().for_each(|link| link.send(&message.to_bytes()));
        }
    }
}

pub(crate) fn welcome(world: &mut World, welcome: Welcome) -> Result<(), Malformed> {
    let Some(client) = Running::<Client>::get_mut(world) else { return Ok(()) };
    let Welcome { id, time, resources, limits, resume, run } = welcome;
    let is_back = client.outage.take().is_some();
    if id.get() == 0 || is_back && Some(id) != client.replicas.player {
        return Err(Malformed::new("a welcome with the wrong player id"));
    }
    (client.patience, client.replicas.player, client.settings.limits.shared) =
        (None, Some(id), limits);
    (client.config.resume, client.grace_period) = (
        resume.map(|offer| offer.secret),
        resume.map_or(Duration::ZERO, |offer| offer.grace_period),
    );
    let (tick, on_host) = (client.settings.send_interval, client.replicas.on_host);
    if let Some(link) = client.link().filter(|_| !on_host) {
        link.start_pacing(Bandwidth::bytes_per_second(limits.bytes_per_second / 2), tick);
    }
    std::mem::take(&mut client.unsent).into_iter().for_each(|message| client.send(message));
    client.unsent_bytes = 0;
    if is_back {
        return Ok(());
    }
    for ((_, local), server) in client.schema.resources().zip(resources) {
        client.replicas.ids.bind(Replica { server, local });
    }
    if !on_host {
        client.clock.start(time);
        world.resource_mut::<NetClock>().run = run;
        Running::<Client>::with(world, |client, world| client.keep_time(world, Duration::ZERO));
    }
    match resume {
        Some(offer) => world.insert_resource(offer.secret),
        None => _ = world.remove_resource::<ResumeSecret>(),
    }
    world.insert_resource(LocalClient(id));
    world.insert_resource(ConnectionState::Joining);
    Ok(())
}

/// Tries again, or returns why the session ends.
pub(crate) fn after(world: &mut World, reason: DisconnectReason) -> Result<(), DisconnectReason> {
    let Some(client) = Running::<Client>::get_mut(world) else { return Err(reason) };
    let is_retry = client.outage.is_some();
    let may_pass = reason.is_outage() || is_retry && reason.is_unreachable();
    if !may_pass || !client.config.reconnect || client.grace_period.is_zero() {
        return Err(reason);
    }
    // The server's grace begins when it notices, which may be a timeout later.
    let time_left = client.grace_period.saturating_add(client.settings.timeout);
    let outage = client.outage.get_or_insert(Outage { time_left, reason });
    let endpoint =
        (!outage.time_left.is_zero()).then(|| dial(&mut client.config, &client.settings, false));
    let Some(Ok(mut endpoint)) = endpoint else { return Err(outage.reason.clone()) };
    endpoint.traffic = client.endpoint.traffic;
    // A goodbye would tell the server that the player has left.
    std::mem::replace(&mut client.endpoint, endpoint).abandon();
    (client.link, client.patience, client.frame) =
        (None, Some(client.settings.connect_timeout), Stamp::default());
    client.early_rpcs.clear();
    client.replicas.blocks.acknowledgements = Default::default();
    if !is_retry {
        let endings = client.pending.abandon();
        world.insert_resource(ConnectionState::Reconnecting);
        session::run_all(world, endings);
    }
    Ok(())
}
