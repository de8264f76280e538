//! What a game sees of a client's misbehaviour.

use bevy_ecs::prelude::*;

use super::{ids::ClientId, report::printable};

/// On the server: a client did what netsync's own client doesn't do by accident. Past the
/// [limit](crate::Limits::with_strikes) it is dropped.
///
/// What a slow or lossy network can cause is no strike, such as a command that crosses a handover
/// or a despawn.
#[derive(Event, Clone, Debug)]
#[non_exhaustive]
pub struct Strike {
    /// The client's entity.
    pub client: Entity,
    /// Its id.
    pub id: ClientId,
    /// What it did.
    pub offence: Offence,
    /// How many strikes it has now, with this one.
    pub count: u32,
}

/// The cause of a [`Strike`]. It prints as a phrase that names the command or the limit.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Offence {
    /// It sent what can't be read, or a value past a limit.
    #[error("invalid data ({})", printable(detail))]
    #[non_exhaustive]
    Malformed {
        /// What was wrong with it.
        detail: String,
    },
    /// It sent a command about an entity that it doesn't own, and has not owned lately.
    #[error("`{command}` about an entity that is not theirs")]
    #[non_exhaustive]
    NotTheirs {
        /// The command's name.
        command: String,
        /// The entity.
        target: Entity,
    },
    /// It sent far more than a limit allows.
    #[error("a flood ({detail})")]
    #[non_exhaustive]
    Flood {
        /// Which limit.
        detail: String,
    },
}
