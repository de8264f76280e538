//! The id of a player's move to another server, and how a move ends.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{random::random, reason::DisconnectReason, report::printable};

/// Tells one [move](crate::NetSyncCommandsExt::move_to_server) from all others, on any server. Both
/// servers see the same one. It prints as 32 hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MoveId([u8; 16]);

impl MoveId {
    pub(crate) fn generate() -> Self {
        Self(random())
    }
}

impl fmt::Display for MoveId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl fmt::Debug for MoveId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "MoveId({self})")
    }
}

/// How a move has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MoveOutcome {
    /// The other server has admitted the player. The client leaves this one.
    Moved,
    /// The other server has not admitted the player and never will, so what the client owns is in play
    /// here again.
    Stayed(StayReason),
    /// The other server may have admitted the player. The client leaves this one. Ask the other server
    /// whether it has seen the move's id before you put the payload in play anywhere.
    InDoubt,
}

/// Why a player has stayed. It prints as a sentence for the player.
///
/// That the player has stayed is certain, but the cause is mostly on the client's word.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum StayReason {
    /// The other server has no seat for the player.
    #[error("The other server is full.")]
    Full,
    /// The other server doesn't take the player, for example because of a ban, its admission system or
    /// its version.
    #[error("The other server refused: {}", printable(message))]
    #[non_exhaustive]
    Refused {
        /// The cause, as a sentence.
        message: String,
    },
    /// The client can't reach the other server, or has taken too long.
    #[error("The other server can't be reached.")]
    Unreachable,
    /// The client has left this server, or has lost its connection.
    #[error("The player has left.")]
    Left,
    /// The move could not begin, which is a mistake of the game's.
    #[error("The player can't be moved: {}.", printable(detail))]
    #[non_exhaustive]
    Invalid {
        /// What is wrong.
        detail: String,
    },
}

impl StayReason {
    /// For a connection to the other server that has ended for `reason`.
    ///
    /// It doesn't say how an attempt has failed, so that no server can explore a player's network.
    pub(crate) fn of_ending(reason: &DisconnectReason) -> Self {
        use DisconnectReason::*;
        /// The report has to fit the smallest limit on a client's messages.
        const MAX_BYTES: usize = 900;

        let mut message = match reason {
            ServerFull | TooManyFromAddress => return Self::Full,
            Refused { message } => message.clone(),
            Banned { .. }
            | ServerShutdown
            | TokenRefused
            | WrongServerKey
            | VersionMismatch { .. }
            | SchemaMismatch { .. }
            | InvalidData { .. } => reason.to_string(),
            InvalidAddress { .. } => {
                return Self::Invalid { detail: "its destination is not an address".into() };
            }
            _ => return Self::Unreachable,
        };
        message.truncate(message.floor_char_boundary(MAX_BYTES));
        Self::Refused { message }
    }
}
