//! What a game sees of a client's misbehaviour.

use bevy_ecs::prelude::*;

use super::{ids::ClientId, report::printable};

/// On the server: a client did what netsync's own client doesn't do by accident. A client with
/// more strikes than the [limit](crate::Limits::with_strikes) is dropped.
///
/// Nothing that a slow or lossy network can cause is a strike. For example, a client is not
/// penalised if the target of its command changes owner or is despawned while the command is on its
/// way.
#[derive(Event, Clone, Debug)]
#[non_exhaustive]
pub struct Strike {
    /// The client's entity.
    pub client: Entity,
    /// The client's id.
    pub id: ClientId,
    /// What the client did.
    pub offence: Offence,
    /// How many strikes the client has, including this one.
    pub count: u32,
}

/// The cause of a [`Strike`]. It prints as a phrase that names the command or the limit.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Offence {
    /// The client sent data that can't be read, or a value past a limit.
    #[error("invalid data ({})", printable(detail))]
    #[non_exhaustive]
    Malformed {
        /// What was wrong with it.
        detail: String,
    },
    /// The client sent a command about an entity that it doesn't own, and has not owned lately.
    #[error("`{command}` about an entity that is not theirs")]
    #[non_exhaustive]
    NotTheirs {
        /// The command's name.
        command: String,
        /// The entity that the command was about.
        target: Entity,
    },
    /// The client sent far more than a limit allows.
    #[error("a flood ({detail})")]
    #[non_exhaustive]
    Flood {
        /// Which limit was exceeded.
        detail: String,
    },
}
