//! Translates between the goodbyes on the wire and the reasons that the game is given.

use crate::{
    base::{reason::DisconnectReason, settings::Settings},
    link::endpoint::LinkEnd,
    schema::Schema,
    wire::message::{Farewell, PROTOCOL},
};

/// The reason for the end of a link. A mismatch is described against this build's `settings` and
/// `schema`.
pub(crate) fn why_it_ended(end: LinkEnd, settings: &Settings, schema: &Schema) -> DisconnectReason {
    let farewell = match end {
        LinkEnd::Noticed(reason) => return reason,
        LinkEnd::Told(farewell) => farewell,
    };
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
    }
}

/// What the server is told when this client ends the session for `reason`.
pub(crate) fn for_reason(reason: &DisconnectReason) -> Farewell {
    match reason {
        DisconnectReason::InvalidData { detail } => Farewell::Malformed(detail.clone()),
        DisconnectReason::TooSlow => Farewell::TooSlow,
        _ => Farewell::Left,
    }
}
