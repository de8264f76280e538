//! What a game sees of a player's move from one server to another.

use std::{any::Any, fmt, sync::Arc};

use bevy_ecs::prelude::*;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    base::{
        limits::Bounds,
        moves::{MoveId, MoveOutcome},
        name::short_name,
    },
    schema::examine,
    transport::address::Address,
    wire::{moves::Seal, typed_value::TypedValue, value::Codec},
};

/// The server to which a player is [moved](crate::NetSyncCommandsExt::move_to_server).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    pub(crate) name: String,
    pub(crate) address: Address,
    pub(crate) url: Option<String>,
}

impl Destination {
    /// `name` is what that server has given `ServerConfig::with_fleet`, and `address` is where the
    /// player can reach it.
    pub fn new(name: impl Into<String>, address: impl Into<Address>) -> Self {
        Self { name: name.into(), address: address.into(), url: None }
    }

    /// Sets the URL for a player who has joined by one, as in a browser.
    pub fn with_url(mut self, url: impl Into<String>) -> Self {
        self.url = Some(url.into());
        self
    }
}

/// On a client's entity on the server: the player is being moved to another server. What it owns is
/// `Disabled` meanwhile, and its commands wait.
#[derive(Component, Debug)]
#[component(clone_behavior = Ignore)]
#[non_exhaustive]
pub struct Moving;

/// On the server that began a move: it has ended. Each move ends exactly once.
///
/// Unless the player has stayed, [`ClientLeft`](crate::ClientLeft) follows at once.
#[derive(Event, Clone)]
#[non_exhaustive]
pub struct MoveEnded {
    /// The client's entity.
    pub client: Entity,
    /// What `move_to_server` has returned.
    pub id: MoveId,
    /// Where the player is now.
    pub outcome: MoveOutcome,
    pub(crate) payload: Arc<dyn Any + Send + Sync>,
}

impl MoveEnded {
    /// The move's payload, if that is a `T`.
    pub fn payload<T: 'static>(&self) -> Option<&T> {
        self.payload.downcast_ref()
    }
}

impl fmt::Debug for MoveEnded {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "MoveEnded({}, {}, {:?})", self.client, self.id, self.outcome)
    }
}

/// For a player: it has been moved to another server. The old server's replicas are gone, and
/// [`WorldReady`](crate::WorldReady) follows as after any `connect`. No
/// [`Disconnected`](crate::Disconnected) is triggered for the old server.
#[derive(Event, Clone, Debug)]
#[non_exhaustive]
pub struct ServerChanged {
    /// The address or URL of the new server.
    pub address: String,
}

/// A server's membership of a fleet.
pub(crate) struct Fleet {
    pub(crate) name: String,
    pub(crate) key: Box<dyn Seal>,
}

/// The types of payload that this server takes, each with a function that checks one.
#[derive(Resource, Default)]
pub(crate) struct AcceptedPayloads(Vec<(String, fn(&TypedValue) -> Result<(), String>)>);

impl AcceptedPayloads {
    pub(crate) fn add<T: Serialize + DeserializeOwned + 'static>(&mut self) {
        examine(&Codec::<T>::plain(), &short_name::<T>());
        self.0.push((short_name::<T>(), |payload| {
            payload.read::<T>(Bounds::WIDEST).map(drop).map_err(|error| error.to_string())
        }));
    }

    /// Fails unless the game can read the payload. The error is the refusal.
    pub(crate) fn check(&self, payload: &TypedValue) -> Result<(), String> {
        let name = payload.type_name();
        let Some((_, check)) = self.0.iter().find(|(accepted, _)| accepted == name) else {
            return Err(format!("It takes no `{name}`; call `accept_moves::<{name}>()` there."));
        };
        check(payload).map_err(|cause| format!("Its `{name}` is another type: {cause}."))
    }
}
