//! Starts, drives and ends the server and the client.
//!
//! A host runs both, joined by a transport in memory. Its player thus gets hooks, RPCs and scope
//! from the same frames and the same code as any other.

use std::time::Duration;

use bevy_app::App;
use bevy_ecs::prelude::*;
use bevy_time::{Real, Time};

use crate::{
    base::{
        clock::NetClock,
        dirty::Dirty,
        ids::ResumeSecret,
        pace::{FLUSH_INTERVAL, Span, Ticker},
        reason::DisconnectReason,
        running::Running,
        session::{ConnectionState, SessionState, later, run_all},
        settings::Settings,
        side::Side,
    },
    client,
    client::Client,
    link::endpoint::Endpoint,
    schema::Registry,
    server,
    server::{Server, connections::peers::HostPlayerRemoved},
    transport::memory::MemoryTransport,
    world::{
        components::LocalClient,
        config::{ClientConfig, Listener, ServerConfig},
        lifecycle::{Disconnected, JoinProgress, LocalServer},
    },
};

pub(crate) enum Role {
    Server(ServerConfig),
    Host(ServerConfig),
    Client(ClientConfig),
}

#[derive(Resource)]
pub(crate) struct Session {
    tick: Ticker,
    /// Only beside a slow tick.
    flush: Option<Ticker>,
    span: Span,
    /// Endpoints of ended sessions that are still saying goodbye.
    lingering: Vec<(Side, Endpoint)>,
}

impl FromWorld for Session {
    fn from_world(world: &mut World) -> Self {
        let interval = world.resource::<Settings>().send_interval;
        Self {
            tick: Ticker::new(interval),
            flush: (interval > FLUSH_INTERVAL).then(|| Ticker::new(FLUSH_INTERVAL)),
            span: Span::default(),
            lingering: Vec::new(),
        }
    }
}

pub(crate) fn plugin(app: &mut App) {
    app.init_resource::<Running<Server>>()
        .init_resource::<Running<Dirty>>()
        .init_resource::<Running<Client>>()
        .init_resource::<SessionState>()
        .init_resource::<Session>()
        .add_observer(|_: On<HostPlayerRemoved>, mut commands: Commands| commands.queue(leave));
}

pub(crate) fn start(world: &mut World, role: Role) {
    let Some(state) = world.get_resource::<ConnectionState>() else {
        panic!("netsync can't start without its plugin; add `NetSyncPlugin::default()`");
    };
    if *state != ConnectionState::Offline {
        log::error!("netsync is already running; call `disconnect()` before starting again");
        return;
    }
    world.resource_mut::<SessionState>().generation += 1;
    let started = match role {
        Role::Server(config) => start_server(world, config, None),
        Role::Host(mut config) => {
            let (server_end, client_end) = MemoryTransport::pair();
            let player = ClientConfig {
                sign_in: config.sign_in.take(),
                ..ClientConfig::from_transport(client_end)
            };
            // The player is made first, so that no server is left running if that fails.
            Client::new(world, player, true).and_then(|player| {
                start_server(world, config, Some(server_end))
                    .map(|()| start_client(world, player, true))
            })
        }
        Role::Client(config) => {
            Client::new(world, config, false).map(|client| start_client(world, client, false))
        }
    };
    if let Err(reason) = started {
        // In the next frame, so that an observer which tries again can't recurse without end.
        later(world, Box::new(|world| announce_end(world, reason)));
    }
}

fn start_server(
    world: &mut World,
    config: ServerConfig,
    player: Option<MemoryTransport>,
) -> Result<(), DisconnectReason> {
    // The last server may still hold the port.
    world.resource_mut::<Session>().lingering.retain(|(side, _)| *side == Side::Client);
    let settings = world.resource::<Settings>().clone();
    let mut endpoint = Endpoint::new(Side::Server, &settings);
    if let Some(player) = player {
        endpoint.add(Box::new(player), true);
    }
    #[cfg(feature = "udp")]
    let mut addresses = Vec::new();
    #[cfg(feature = "udp")]
    let security = config.key.map(|key| crate::transport::udp::Security {
        key,
        public_addresses: config.public_addresses,
        used_tokens: Default::default(),
    });
    for listener in config.listeners {
        match listener {
            #[cfg(feature = "udp")]
            Listener::Udp(address) => {
                for socket in crate::transport::udp::listen(
                    &address,
                    security.as_ref(),
                    settings.limits.datagrams_per_frame,
                )? {
                    addresses.push(socket.address);
                    endpoint.add(Box::new(socket), false);
                }
            }
            Listener::Custom(transport) => endpoint.add(transport, false),
        }
    }
    #[cfg(feature = "udp")]
    if !addresses.is_empty() {
        world.insert_resource(crate::transport::udp::ListeningOn(addresses));
    }
    let schema = world.resource::<Registry>().0.clone();
    Server::start(world, schema, settings, endpoint, config.max_clients);
    world.insert_resource(LocalServer);
    world.insert_resource(ConnectionState::Online);
    Ok(())
}

fn start_client(world: &mut World, client: Client, on_host: bool) {
    Running::put(world, Box::new(client));
    world.insert_resource(ConnectionState::Connecting);
    if on_host {
        // The hello goes out now, so that the next frame already has its player.
        if let Err(reason) =
            client::receive(world, Duration::ZERO).and_then(|()| client::flush(world, false))
        {
            end(world, reason);
        }
    }
}

pub(crate) fn leave(world: &mut World) {
    end(world, DisconnectReason::Left);
}

fn end(world: &mut World, reason: DisconnectReason) {
    let running = world
        .get_resource::<ConnectionState>()
        .is_some_and(|state| *state != ConnectionState::Offline);
    // The observers that the clean-up triggers may call `disconnect` again.
    if !running || std::mem::replace(&mut world.resource_mut::<SessionState>().is_ending, true) {
        return;
    }
    world.resource_mut::<SessionState>().generation += 1;
    let server = server::stop(world);
    let (client, open_requests) = client::stop(world, &reason);
    let endpoints = [Some(Side::Server).zip(server), Some(Side::Client).zip(client)];
    world.remove_resource::<LocalServer>();
    world.remove_resource::<LocalClient>();
    if !reason.is_outage() && !reason.is_unreachable() {
        world.remove_resource::<ResumeSecret>();
    }
    #[cfg(feature = "udp")]
    world.remove_resource::<crate::transport::udp::ListeningOn>();
    world.insert_resource(JoinProgress::default());
    world.insert_resource(NetClock::default());
    world.insert_resource(ConnectionState::Offline);
    world.resource_mut::<SessionState>().is_ending = false;
    let mut session = world.resource_mut::<Session>();
    session.lingering.extend(endpoints.into_iter().flatten().filter(|(_, end)| !end.is_idle()));
    run_all(world, open_requests);
    announce_end(world, reason);
}

fn announce_end(world: &mut World, reason: DisconnectReason) {
    if reason != DisconnectReason::Left {
        log::warn!("{reason}");
    }
    world.trigger(Disconnected { reason });
    world.flush();
}

pub(crate) fn end_on_exit(world: &mut World) {
    leave(world);
    world.resource_mut::<Session>().lingering.clear();
}

pub(crate) fn receive(world: &mut World) {
    let elapsed = world.resource::<Time<Real>>().delta();
    world.resource_mut::<Session>().lingering.retain_mut(|(_, endpoint)| endpoint.linger(elapsed));
    let later = std::mem::take(&mut world.resource_mut::<SessionState>().later);
    run_all(world, later);
    if let Err(reason) = server::connections::receive::run(world, elapsed) {
        end(world, reason);
    }
    if let Err(reason) = client::receive(world, elapsed) {
        end(world, reason);
    }
}

pub(crate) fn publish(world: &mut World) {
    let time = *world.resource::<Time<Real>>();
    let session = world.resource_mut::<Session>().into_inner();
    let tick = session.tick.fires(time.delta());
    let flush = session.flush.as_mut().is_some_and(|flush| flush.fires(time.delta())) || tick;
    if flush {
        session.lingering.iter_mut().for_each(|(_, endpoint)| endpoint.flush(true));
    }
    if tick {
        // The time at which the tick was due has no jitter. The offset keeps multiples of the tick
        // away from the edges of a span, where rounding would decide.
        let due = time.elapsed().saturating_sub(session.tick.lateness());
        session.span = session.span.followed_until(due + Duration::from_micros(500));
        let span = session.span;
        server::tick(world, span);
        client::tick(world, span);
    }
    if let Some(server) = Running::<Server>::get_mut(world) {
        server.flush(flush);
        *world.resource_mut() = server.endpoint.traffic;
    }
    if let Err(reason) = client::flush(world, flush) {
        end(world, reason);
    }
}
