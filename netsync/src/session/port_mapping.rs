//! Keeps a port open on the router for as long as the server runs.

use std::{net::SocketAddr, time::Duration};

use bevy_ecs::prelude::*;

use super::LOG_TARGET;
use crate::{
    base::{
        pace::Ticker,
        port_mapping::{PortMapping, PortMappingError},
    },
    transport::{address::ListeningOn, router::Router},
};

/// This is well within the lease, and soon mends what a restart of the router has lost.
const RENEWAL: Duration = Duration::from_secs(120);

#[derive(Resource)]
struct Mapper {
    router: Router,
    /// The running server's socket, and when to ask for its port again.
    wish: Option<(SocketAddr, Ticker)>,
}

/// Begins to ask for the port of the server that has just started.
pub(super) fn open(world: &mut World) {
    world.insert_resource(PortMapping::Asking);
    if let Err(error) = try_open(world) {
        show(world, PortMapping::Failed(error));
    }
}

fn try_open(world: &mut World) -> Result<(), PortMappingError> {
    let sockets = world.get_resource::<ListeningOn>().map_or(&[][..], ListeningOn::addresses);
    let socket = sockets.iter().find(|socket| socket.is_ipv4() && !socket.ip().is_loopback());
    let wish = Some((*socket.ok_or(PortMappingError::NotListening)?, Ticker::new(RENEWAL)));
    if let Some(mut mapper) = world.get_resource_mut::<Mapper>() {
        mapper.wish = wish;
    } else {
        let router = Router::start()
            .map_err(|error| PortMappingError::Refused { detail: error.to_string() })?;
        world.insert_resource(Mapper { router, wish });
    }
    Ok(())
}

pub(super) fn update(world: &mut World, elapsed: Duration) {
    let Some(mapper) = world.get_resource_mut::<Mapper>() else { return };
    let Mapper { router, wish: Some((socket, renewal)) } = mapper.into_inner() else { return };
    let outcome = router.take_outcome();
    if renewal.fires(elapsed) {
        router.open(*socket);
    }
    if let Some(outcome) = outcome {
        show(world, outcome.map_or_else(PortMapping::Failed, PortMapping::Open));
    }
}

fn show(world: &mut World, mapping: PortMapping) {
    if world.get_resource::<PortMapping>() != Some(&mapping) {
        if let PortMapping::Failed(error) = &mapping {
            log::warn!(target: LOG_TARGET, "{error}");
        }
        world.insert_resource(mapping);
    }
}

/// Gives the port back, as the session ends.
pub(super) fn close(world: &mut World) {
    world.remove_resource::<PortMapping>();
    if let Some(mut mapper) = world.get_resource_mut::<Mapper>()
        && mapper.wish.take().is_some()
    {
        mapper.router.close();
    }
}
