//! Translates between the goodbyes on the wire and the reasons that the game is given.

use crate::{
    base::{reason::DisconnectReason, settings::Settings},
    link::endpoint::LinkEnd,
    schema::{Schema, farewell::why_told},
    wire::message::Farewell,
};

/// The reason for the end of a link.
pub(crate) fn why_it_ended(end: LinkEnd, settings: &Settings, schema: &Schema) -> DisconnectReason {
    match end {
        LinkEnd::Noticed(reason) => reason,
        LinkEnd::Told(farewell) => why_told(farewell, settings, schema),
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
