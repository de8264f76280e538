//! Why a connection ended, or never began.

use std::time::Duration;

use super::{malformed::Malformed, report::printable};

/// Why a connection ended, or never began. It prints as a sentence for the player.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DisconnectReason {
    /// The game called `disconnect` or exited. In [`ClientLeft`](crate::ClientLeft) this means the
    /// client's game, and elsewhere the game on this machine.
    #[error("The player left.")]
    Left,
    /// The server stopped, or is [`Draining`](crate::Draining).
    #[error("The server shut down.")]
    ServerShutdown,
    /// The server's game called `kick`.
    #[error("Kicked from the server: {}", printable(message))]
    #[non_exhaustive]
    Kicked {
        /// What the game gave as the cause.
        message: String,
    },
    /// The server's admission system did not let the client in.
    #[error("The server refused the connection: {}", printable(message))]
    #[non_exhaustive]
    Refused {
        /// What the game gave as the cause.
        message: String,
    },
    /// The client's account or address is in the server's [`Bans`](crate::Bans).
    #[error("Banned from the server{}: {}", for_how_long(*time_left), printable(message))]
    #[non_exhaustive]
    Banned {
        /// What the game gave as the cause.
        message: String,
        /// How much longer the ban lasts, unless it is for good.
        time_left: Option<Duration>,
    },
    /// The clients from this one's address hold as many seats as
    /// [one address may](crate::Limits::with_places_per_address).
    #[error("The server has too many players from this address.")]
    TooManyFromAddress,
    /// The player has [moved](crate::NetSyncCommandsExt::move_to_server) to another server. Only
    /// [`ClientLeft`](crate::ClientLeft) has this reason.
    #[error("The player has moved to another server.")]
    Moved,
    /// The player was handed to another server, and it is [not known](crate::MoveOutcome::InDoubt)
    /// whether it has arrived.
    #[error("The move to another server was cut short.")]
    MoveInDoubt,
    /// The client had more [`Strike`](crate::Strike)s than the server allows.
    #[error(
        "Dropped for breaking the server's rules too often, the last time with {}.",
        printable(last)
    )]
    #[non_exhaustive]
    TooManyStrikes {
        /// The last offence.
        last: String,
    },
    /// A secure server was given no connect token, or one that is expired, used or not its own; or
    /// a server without a key was given one.
    #[error("The server did not accept the connect token.")]
    TokenRefused,
    /// The server doesn't have the key that the client was told to expect. Someone may be posing as it.
    #[error("The server is not the one that was expected.")]
    WrongServerKey,
    /// The server doesn't know the client's [`ResumeSecret`](crate::ResumeSecret), because the grace
    /// period is over or the server has restarted.
    #[error("The server no longer holds this player's place.")]
    CannotResume,
    /// Another connection has resumed as this player, or has taken its account's seat on a full server.
    #[error("This player has connected again from elsewhere.")]
    Replaced,
    /// Nothing came from the other side for the plugin's timeout.
    #[error("The connection timed out.")]
    TimedOut,
    /// The transport ended the connection, and the other side gave no reason.
    #[error("The connection was lost.")]
    ConnectionLost,
    /// More reliable calls were waiting than the plugin's backlog limit allows.
    #[error("The connection could not keep up with the game.")]
    TooSlow,
    /// Nothing answered within the connect timeout. The log names the address.
    #[error("No server answered.")]
    NoServer,
    /// The server has as many clients as it takes.
    #[error("The server is full.")]
    ServerFull,
    /// The two sides gave the plugin different game versions.
    #[error(
        "The server runs version \"{}\" of the game, and this is \"{client}\".",
        printable(server)
    )]
    #[non_exhaustive]
    VersionMismatch {
        /// The server's version.
        server: String,
        /// The client's version.
        client: String,
    },
    /// The two sides registered different types, or speak different versions of netsync.
    #[error("The server runs a different build: {}.", printable(difference))]
    #[non_exhaustive]
    SchemaMismatch {
        /// The first thing that differs.
        difference: String,
    },
    /// One side sent what the other could not read.
    #[error("The connection carried invalid data: {}.", printable(detail))]
    #[non_exhaustive]
    InvalidData {
        /// What was wrong with it.
        detail: String,
    },
    /// The address is neither of the form `host:port` nor a client's URL.
    #[error(
        "\"{}\" is not an address; write host:port, such as localhost:5000 or [::1]:5000, or to \
         join by the web a URL that starts with wss:// or https://.",
        printable(address)
    )]
    #[non_exhaustive]
    InvalidAddress {
        /// The text that was given.
        address: String,
    },
    /// The host name did not resolve.
    #[error("No host called \"{}\" was found.", printable(host))]
    #[non_exhaustive]
    UnknownHost {
        /// The host name.
        host: String,
    },
    /// Another program holds the server's port.
    #[error("The address {address} is already in use.")]
    #[non_exhaustive]
    AddressInUse {
        /// The address and port.
        address: String,
    },
    /// Any other failure of a socket or a transport.
    #[error("The network failed: {}.", printable(detail))]
    Transport {
        /// What the system or the transport said.
        detail: String,
    },
}

/// Rounds up, so that a player who waits that long gets in.
fn for_how_long(time_left: Option<Duration>) -> String {
    let Some(time_left) = time_left else { return String::new() };
    let minutes = time_left.as_secs().div_ceil(60);
    match minutes {
        ..=1 => " for another minute".into(),
        2..=120 => format!(" for another {minutes} minutes"),
        121..=2880 => format!(" for another {} hours", minutes.div_ceil(60)),
        _ => format!(" for another {} days", minutes.div_ceil(24 * 60)),
    }
}

impl DisconnectReason {
    /// Whether neither side chose to end the connection, so that it may be resumed.
    pub(crate) fn is_outage(&self) -> bool {
        matches!(self, Self::TimedOut | Self::ConnectionLost)
    }

    /// Whether an attempt to connect failed in a way that the next attempt may not.
    pub(crate) fn is_unreachable(&self) -> bool {
        matches!(
            self,
            Self::NoServer
                | Self::TokenRefused
                | Self::ServerFull
                | Self::UnknownHost { .. }
                | Self::Transport { .. }
        )
    }
}

impl From<Malformed> for DisconnectReason {
    fn from(error: Malformed) -> Self {
        Self::InvalidData { detail: error.to_string() }
    }
}
