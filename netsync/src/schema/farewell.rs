//! Gives the reason for a server's goodbye.

use super::Schema;
use crate::{
    base::{reason::DisconnectReason, settings::Settings},
    wire::message::{Farewell, PROTOCOL},
};

/// A mismatch is described against this build's `settings` and `schema`.
pub(crate) fn why_told(
    farewell: Farewell,
    settings: &Settings,
    schema: &Schema,
) -> DisconnectReason {
    match farewell {
        Farewell::Protocol(theirs) => DisconnectReason::SchemaMismatch {
            difference: format!("it speaks netsync protocol {theirs}, and this build {PROTOCOL}"),
        },
        Farewell::Version(server) => {
            DisconnectReason::VersionMismatch { server, client: settings.version.clone() }
        }
        Farewell::Schema(theirs) => {
            DisconnectReason::SchemaMismatch { difference: schema.difference(&theirs) }
        }
        Farewell::Full => DisconnectReason::ServerFull,
        Farewell::Kicked(message) => DisconnectReason::Kicked { message },
        Farewell::Shutdown | Farewell::Left => DisconnectReason::ServerShutdown,
        Farewell::TimedOut => DisconnectReason::TimedOut,
        Farewell::TooSlow => DisconnectReason::TooSlow,
        Farewell::Malformed(detail) => DisconnectReason::InvalidData { detail },
        Farewell::Refused(message) => DisconnectReason::Refused { message },
        Farewell::Strikes(last) => DisconnectReason::TooManyStrikes { last },
        Farewell::CannotResume => DisconnectReason::CannotResume,
        Farewell::TokenRefused => DisconnectReason::TokenRefused,
        Farewell::Replaced => DisconnectReason::Replaced,
        Farewell::Banned(message, time_left) => DisconnectReason::Banned { message, time_left },
        Farewell::TooManyFromAddress => DisconnectReason::TooManyFromAddress,
        // A client that has arrived has left by itself before it reads this.
        Farewell::Moved | Farewell::MoveInDoubt => DisconnectReason::MoveInDoubt,
    }
}
