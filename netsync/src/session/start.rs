//! Starts a session as a server, a host or a client.

use std::time::Duration;

use bevy_ecs::prelude::*;

use super::{LOG_TARGET, Session, end};
use crate::{
    base::{
        reason::DisconnectReason,
        running::Running,
        session::{ConnectionState, SessionState, later},
        settings::Settings,
        side::Side,
    },
    client,
    client::{Client, connection::courier::Courier},
    link::endpoint::{Endpoint, Flush, Medium},
    schema::Registry,
    server::{Server, Setup},
    transport::{
        listen::{Listeners, SharedStatus},
        memory::MemoryTransport,
    },
    world::{
        config::{ClientConfig, ServerConfig},
        lifecycle::LocalServer,
        moves::ServerChanged,
        steps::Steps,
    },
};

/// What this machine is to be in a session.
pub(crate) enum Role {
    Server(ServerConfig),
    Host(ServerConfig),
    Client(ClientConfig),
}

/// Starts a session. If that fails, `Disconnected` is triggered in the next frame.
pub(crate) fn start_as(world: &mut World, role: Role) {
    let Some(state) = world.get_resource::<ConnectionState>() else {
        panic!("netsync can't start without its plugin; add `NetSyncPlugin::default()`");
    };
    if *state != ConnectionState::Offline {
        log::error!(target: LOG_TARGET, "netsync is already running; call `disconnect()` before starting again");
        return;
    }
    world.resource_mut::<SessionState>().generation += 1;
    let started = match role {
        Role::Server(config) => start_server(world, config, None),
        Role::Host(config) => start_host(world, config),
        Role::Client(config) => start_remote_client(world, config),
    };
    if let Err(reason) = started {
        // The delay keeps an observer that tries again from recursing without end.
        later(world, Box::new(|world| end::announce(world, reason)));
    }
}

fn start_host(world: &mut World, mut config: ServerConfig) -> Result<(), DisconnectReason> {
    let (server_end, client_end) = MemoryTransport::pair();
    let player_config =
        ClientConfig { sign_in: config.sign_in.take(), ..ClientConfig::from_transport(client_end) };
    // The player is made first, so that no server is left running if that fails.
    let player = Client::new(world, player_config, Medium::InProcess)?;
    start_server(world, config, Some(server_end))?;
    install_client(world, player);
    if let Err(reason) = send_hello_now(world) {
        end::with_reason(world, reason);
    }
    Ok(())
}

/// Sends the hello of a host's player at once, so that the next frame already has that player.
fn send_hello_now(world: &mut World) -> Result<(), DisconnectReason> {
    client::receive(world, Duration::ZERO)?;
    client::flush(world, Flush::InProcessOnly)
}

fn start_remote_client(world: &mut World, config: ClientConfig) -> Result<(), DisconnectReason> {
    let client = Client::new(world, config, Medium::Network)?;
    install_remote_client(world, client);
    Ok(())
}

/// Ends the player's session, and starts one with the server to which it has moved.
pub(super) fn change_server(world: &mut World, courier: Courier) {
    // The requests that end with the old session run game code, which may have started another.
    if !end::clean_up(world, &DisconnectReason::Moved)
        || *world.resource::<ConnectionState>() != ConnectionState::Offline
    {
        return;
    }
    world.resource_mut::<SessionState>().generation += 1;
    let client = Client::on_connection(world, courier.connection, Medium::Network);
    install_remote_client(world, client);
    world.trigger(ServerChanged { address: courier.address });
    world.flush();
}

fn install_remote_client(world: &mut World, client: Client) {
    Steps::start(world, client.schema.clone(), Side::Client, true);
    install_client(world, client);
}

fn install_client(world: &mut World, client: Client) {
    Running::put(world, Box::new(client));
    world.insert_resource(ConnectionState::Connecting);
}

/// On a host, `host_player` is the server's end of the transport to its own player.
fn start_server(
    world: &mut World,
    mut config: ServerConfig,
    host_player: Option<MemoryTransport>,
) -> Result<(), DisconnectReason> {
    // The endpoint of the last server may still hold the port.
    world.resource_mut::<Session>().lingering.retain(|old| old.side == Side::Client);
    let settings = world.resource::<Settings>().clone();
    let mut endpoint = Endpoint::new(Side::Server, &settings);
    let has_player = host_player.is_some();
    if let Some(transport) = host_player {
        endpoint.add(Box::new(transport), Medium::InProcess);
    }

    config.listen.status = world.resource::<SharedStatus>().clone();
    config.listen.takes_moves = config.fleet.is_some();
    let listeners = Listeners::open(config.listen, config.transports, &settings)?;
    if let Some(listening_on) = listeners.listening_on() {
        world.insert_resource(listening_on);
    }
    if config.fleet.is_some() {
        endpoint.expect_passes();
    }
    endpoint.ticket_check = listeners.ticket_check;
    for transport in listeners.transports {
        endpoint.add(transport, Medium::Network);
    }

    let schema = world.resource::<Registry>().0.clone();
    Steps::start(world, schema.clone(), Side::Server, has_player);
    let setup = Setup {
        max_clients: config.max_clients,
        fleet: config.fleet,
        public_key: listeners.public_key,
    };
    Server::start(world, schema, settings, endpoint, setup);
    #[cfg(all(feature = "port_mapping", not(target_family = "wasm")))]
    if config.maps_port {
        super::port_mapping::open(world);
    }
    world.insert_resource(LocalServer);
    world.insert_resource(ConnectionState::Online);
    Ok(())
}
