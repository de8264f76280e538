//! Opens all of a server's built-in listeners.

use std::sync::{Arc, Mutex};

use bevy_ecs::prelude::*;

use super::{
    TicketCheck, Transport,
    address::{Address, ListeningOn},
    failure,
};
use crate::{
    base::{reason::DisconnectReason, settings::Settings},
    wire::moves::PublicKey,
};

/// What a server's sockets answer to a query, if anything. The game's thread keeps it up to date.
#[derive(Resource, Clone, Default)]
pub(crate) struct SharedStatus(pub(crate) Arc<Mutex<Option<Vec<u8>>>>);

/// What a game has said about its server's listeners.
#[derive(Default)]
pub(crate) struct ListenOptions {
    pub(crate) udp: Vec<Address>,
    pub(crate) status: SharedStatus,
    pub(crate) takes_moves: bool,
    #[cfg(feature = "__web")]
    pub(crate) web: super::web::WebOptions,
    #[cfg(feature = "tokens")]
    pub(crate) keys: super::tokens::ServerKeys,
}

/// The listeners of a server that is starting.
pub(crate) struct Listeners {
    pub(crate) transports: Vec<Box<dyn Transport>>,
    pub(super) bound: ListeningOn,
    /// This exists on a secure server.
    pub(crate) ticket_check: Option<TicketCheck>,
    /// The key that the server proves over UDP.
    pub(crate) public_key: Option<PublicKey>,
}

impl Listeners {
    /// Opens the listeners, and puts the game's `own` transports after them.
    pub(crate) fn open(
        options: ListenOptions,
        own: Vec<Box<dyn Transport>>,
        #[allow(unused_variables, reason = "some builds have no listener")] settings: &Settings,
    ) -> Result<Self, DisconnectReason> {
        let bound = ListeningOn { udp: Vec::new(), web: Vec::new() };
        let mut listeners =
            Self { transports: Vec::new(), bound, ticket_check: None, public_key: None };
        #[cfg(feature = "tokens")]
        let security = options.keys.security()?;

        cfg_select! {
            all(feature = "udp", not(target_family = "wasm")) => {
                let limits = super::inbox::InboxLimits::of_server(settings.limits.datagrams_per_frame);
                let terms = super::udp::Terms {
                    identity: options.keys.identity(),
                    security: security.clone(),
                    takes_moves: options.takes_moves,
                    status: options.status,
                };
                listeners.public_key = Some(terms.identity.server_key().0);
                super::udp::listen(&options.udp, &terms, limits, &mut listeners)?;
            }
            _ => {
                if !options.udp.is_empty() {
                    return Err(cannot_listen("udp"));
                }
            }
        }
        #[cfg(feature = "__web")]
        super::web::listen(options.web, settings, &mut listeners)?;
        listeners.transports.extend(own);

        #[cfg(feature = "tokens")]
        if let Some(security) = security {
            if !listeners.transports.is_empty() {
                security.add_addresses(options.keys.addresses_for_tokens(&listeners.bound)?);
            }
            listeners.ticket_check = Some(Box::new(move |ticket| security.redeem(ticket)));
        }
        Ok(listeners)
    }

    pub(crate) fn listening_on(&self) -> Option<ListeningOn> {
        self.bound.sockets().next().map(|_| self.bound.clone())
    }
}

/// The error for a listener that this build can't open.
#[allow(dead_code, reason = "a build with every transport has no use for it")]
pub(super) fn cannot_listen(feature: &str) -> DisconnectReason {
    if cfg!(target_family = "wasm") {
        failure("a browser can't listen for players; call `start_solo` or `connect`")
    } else {
        super::unavailable(feature)
    }
}
