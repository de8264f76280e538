//! What a game can observe of its connections.

use bevy_ecs::prelude::*;
use bevy_reflect::Reflect;
use serde::{Serialize, de::DeserializeOwned};

use super::components::LocalClient;
use crate::{
    base::{
        ids::ClientId,
        limits::Bounds,
        moves::MoveId,
        reason::DisconnectReason,
        session::{ConnectionState, SessionState},
    },
    wire::{moves::Arrival, typed_value::TypedValue},
};

/// How much of the latest snapshot has arrived, for a loading screen.
#[derive(Resource, Clone, Copy, Debug, Default, PartialEq, Eq, Reflect)]
#[reflect(Resource, Debug)]
#[type_path = "netsync::lifecycle"]
pub struct JoinProgress {
    pub(crate) received: usize,
    pub(crate) remaining: usize,
    /// Whether the whole snapshot has arrived, which the counts can't tell for an empty one.
    pub(crate) complete: bool,
}

impl JoinProgress {
    /// The number of entities received so far.
    pub fn received(&self) -> usize {
        self.received
    }

    /// The number of entities in the snapshot, as far as the server knows yet. It is zero before
    /// the snapshot starts.
    pub fn total(&self) -> usize {
        self.received.saturating_add(self.remaining)
    }

    /// The share of the snapshot that has arrived, from 0 to 1.
    pub fn fraction(&self) -> f32 {
        if self.complete { 1.0 } else { self.received as f32 / self.total().max(1) as f32 }
    }
}

/// A run condition: this machine is a dedicated server, a host or a solo game.
pub fn is_server(server: Option<Res<LocalServer>>) -> bool {
    server.is_some()
}

/// A run condition: this machine has an admitted player, so [`LocalClient`] exists.
pub fn is_client(client: Option<Res<LocalClient>>) -> bool {
    client.is_some()
}

/// Exists while this machine runs a server. A system that runs on both sides can take an
/// `Option<Res<LocalServer>>` to find out which it is on; otherwise use [`is_server`].
#[derive(Resource, Debug, Reflect)]
#[reflect(Resource, Debug)]
#[non_exhaustive]
#[type_path = "netsync::lifecycle"]
pub struct LocalServer;

/// While a server has this resource, it takes no new players. They are refused as
/// [`ServerShutdown`](DisconnectReason::ServerShutdown). Those that it has play on, and may resume.
#[derive(Resource, Clone, Copy, Debug, Default)]
pub struct Draining;

/// On the server: a client was admitted. It fires for a host's own player too.
#[derive(Event, Clone, Debug)]
#[non_exhaustive]
pub struct ClientJoined {
    /// The client's entity, which lasts until it leaves.
    pub client: Entity,
    /// The client's id.
    pub id: ClientId,
    pub(crate) sign_in: Option<TypedValue>,
    /// The limits within which the sign-in may be decoded.
    pub(crate) bounds: Bounds,
    pub(crate) arrival: Option<Arrival>,
}

impl ClientJoined {
    /// What the client gave [`with_sign_in`](crate::ClientConfig::with_sign_in), if that was a `T`.
    pub fn sign_in<T: Serialize + DeserializeOwned>(&self) -> Option<T> {
        self.sign_in.as_ref()?.read(self.bounds).ok()
    }

    /// The id of the [move](crate::NetSyncCommandsExt::move_to_server) that has brought the player here.
    pub fn move_id(&self) -> Option<MoveId> {
        self.arrival.as_ref().map(|arrival| arrival.id)
    }

    /// The payload of that move, if it is a `T`. This is the moment to put it in play.
    pub fn payload<T: Serialize + DeserializeOwned>(&self) -> Option<T> {
        self.arrival.as_ref()?.payload.read(Bounds::WIDEST).ok()
    }
}

/// On a client's entity on the server: its connection has dropped, and it may resume until the
/// [grace period](crate::NetSyncPlugin::with_grace_period) is over. It keeps its rooms and what it
/// owns. Reliable RPCs to it wait for its return.
#[derive(Component, Debug, Reflect)]
#[reflect(Component, Debug)]
#[component(clone_behavior = Ignore)]
#[non_exhaustive]
#[type_path = "netsync::lifecycle"]
pub struct Away;

/// For a player: it has reconnected, and its world is up to date again.
#[derive(Event, Clone, Debug)]
#[non_exhaustive]
pub struct Resumed;

/// On a remote client: a command is about to be sent, after the player's `from_owner` writes so far. A
/// plugin that copies state of its own into such fields does so in an observer of this.
#[derive(Event, Clone, Debug)]
#[non_exhaustive]
pub struct SendingCommand;

/// On the server: a client is gone. Its entity and what it owns are despawned afterwards,
/// unless despawning that entity is how the game dropped it.
#[derive(Event, Clone, Debug)]
#[non_exhaustive]
pub struct ClientLeft {
    /// The client's entity.
    pub client: Entity,
    /// The client's id.
    pub id: ClientId,
    /// Why it left.
    pub reason: DisconnectReason,
}

/// For a player, once for each connection: the snapshot has arrived and its hooks have run.
#[derive(Event, Clone, Debug)]
#[non_exhaustive]
pub struct WorldReady;

/// This machine is offline again, or failed to start. The clean-up is already done, so an observer
/// may start anew.
#[derive(Event, Clone, Debug)]
#[non_exhaustive]
pub struct Disconnected {
    /// Why the session ended, or failed to start.
    pub reason: DisconnectReason,
}

/// Whether this machine is in a session whose server runs elsewhere.
pub(crate) fn is_remote_client(world: &World) -> bool {
    world.get_resource::<ConnectionState>().is_some_and(|&state| state != ConnectionState::Offline)
        && !world.resource::<SessionState>().is_ending
        && !world.contains_resource::<LocalServer>()
}
