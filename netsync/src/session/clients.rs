//! Tells a server's systems about its clients.

use std::time::Duration;

use bevy_ecs::{prelude::*, system::SystemParam};

use crate::{
    base::{ids::ClientId, running::Running},
    server::Server,
    world::sight::view::View,
};

/// On the server: looks up client entities, including those of clients that are
/// [`Away`](crate::Away), and tells what the server knows of them.
#[derive(SystemParam)]
pub struct Clients<'w, 's> {
    clients: Query<'w, 's, (Entity, &'static ClientId), With<View>>,
    server: Res<'w, Running<Server>>,
}

impl Clients<'_, '_> {
    /// The entity of the client with this id, unless it has left.
    pub fn by_id(&self, id: ClientId) -> Option<Entity> {
        self.clients.iter().find(|&(_, &client_id)| client_id == id).map(|(client, _)| client)
    }

    /// How many seats are taken, by a host's own player and those who are away too.
    pub fn count(&self) -> usize {
        self.server.peek().map_or(0, |server| server.peers.seats_taken())
    }

    /// How many seats the server has, which is zero if none is running.
    pub fn capacity(&self) -> usize {
        self.server.peek().map_or(0, |server| server.max_clients)
    }

    /// Whether the client is connected, and had the entity in sight at the latest tick.
    pub fn sees(&self, client: Entity, entity: Entity) -> bool {
        self.server.peek().is_some_and(|server| {
            server.peers.get(client).is_some_and(|peer| peer.frames.sees(&server.groups, entity))
        })
    }

    /// The time that a packet takes to a connected client and back. It is measured on the state that is
    /// sent, so it stays as it is while none is.
    pub fn round_trip(&self, client: Entity) -> Option<Duration> {
        let server = self.server.peek()?;
        server.endpoint.round_trip(server.peers.get(client)?.link)
    }
}
