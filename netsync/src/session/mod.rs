//! Starts, drives and ends the server and the client.
//!
//! A *session* lasts from a start or a connect until this machine is offline again. A host runs both
//! sides, joined by a transport in memory. Its player thus gets hooks, RPCs and scope from the same
//! frames and the same code as any other.

pub(crate) mod clients;
pub(crate) mod end;
#[cfg(all(feature = "port_mapping", not(target_family = "wasm")))]
mod port_mapping;
pub(crate) mod rewind;
pub(crate) mod start;
pub(crate) mod update;

use bevy_app::App;
use bevy_ecs::prelude::*;

use crate::{
    base::{
        dirty::Dirty,
        pace::{FLUSH_INTERVAL, Span, Ticker},
        running::Running,
        session::SessionState,
        settings::Settings,
        side::Side,
        stripped::Stripped,
    },
    client::Client,
    link::endpoint::Endpoint,
    server::{Server, connections::peers::HostPlayerRemoved},
    transport::listen::SharedStatus,
    world::{bans::Bans, moves::AcceptedPayloads, steps::Steps},
};

/// The log target of this module and its submodules.
const LOG_TARGET: &str = module_path!();

/// The pace of sending, and what is left of earlier sessions. It lasts as long as the app.
#[derive(Resource)]
struct Session {
    /// Fires when a tick is due.
    tick: Ticker,
    /// Fires when packets are due between ticks. It exists only if ticks are too far apart for
    /// acknowledgements, resends and commands to wait for them.
    extra_flush: Option<Ticker>,
    /// The stretch of time that the latest tick stood for.
    span: Span,
    /// The endpoints of ended sessions that are still delivering their goodbyes.
    lingering: Vec<LingeringEndpoint>,
}

/// An endpoint that has outlived its server or client.
struct LingeringEndpoint {
    side: Side,
    endpoint: Endpoint,
}

impl FromWorld for Session {
    fn from_world(world: &mut World) -> Self {
        let interval = world.resource::<Settings>().send_interval;
        Self {
            tick: Ticker::new(interval),
            extra_flush: (interval > FLUSH_INTERVAL).then(|| Ticker::new(FLUSH_INTERVAL)),
            span: Span::default(),
            lingering: Vec::new(),
        }
    }
}

impl Session {
    /// Keeps the endpoint of an ended session if it has anything left to deliver.
    fn linger_if_busy(&mut self, side: Side, endpoint: Endpoint) {
        if !endpoint.is_idle() {
            self.lingering.push(LingeringEndpoint { side, endpoint });
        }
    }
}

pub(crate) fn plugin(app: &mut App) {
    app.init_resource::<Running<Server>>()
        .init_resource::<Running<Dirty>>()
        .init_resource::<Running<Client>>()
        .init_resource::<Running<Stripped>>()
        .init_resource::<Running<Steps>>()
        .init_resource::<SessionState>()
        .init_resource::<Session>()
        .init_resource::<SharedStatus>()
        .init_resource::<Bans>()
        .init_resource::<AcceptedPayloads>()
        .add_observer(end_without_host_player);
}

/// A host stops when the game despawns the client entity of its own player.
fn end_without_host_player(_: On<HostPlayerRemoved>, mut commands: Commands) {
    commands.queue(end::leave);
}
