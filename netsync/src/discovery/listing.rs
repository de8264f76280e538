//! What a server says of itself.

use bevy_ecs::prelude::*;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    base::{lock::lock, name::short_name, running::Running, settings::Settings},
    server::Server,
    transport::listen::SharedStatus,
    wire::{
        status::{MAX_DETAILS, MAX_NAME, Status, build_of},
        typed_value::TypedValue,
    },
    world::lifecycle::Draining,
};

/// While a server has this resource, it tells anyone who [asks](crate::ServerQuery) its name, its number of
/// players and these details. Without it, a server answers nobody. Insert another to change them.
///
/// ```
/// # use netsync::prelude::*;
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Match {
///     map: String,
/// }
///
/// let listing = Listing::new("Ana's game").with_details(&Match { map: "harbour".into() });
/// ```
#[derive(Resource, Clone, Debug)]
pub struct Listing {
    name: String,
    details: Vec<u8>,
    #[cfg(feature = "lan")]
    pub(super) lan_game: Option<String>,
}

impl Listing {
    /// A listing with the name that players are shown. One of over 256 bytes is cut off, with an error in
    /// the log.
    pub fn new(name: impl Into<String>) -> Self {
        let name = name.into();
        if name.len() > MAX_NAME {
            log::error!(target: "netsync", "a listing's name takes {} bytes, and only {MAX_NAME} are sent", name.len());
        }
        Self {
            name,
            details: Vec::new(),
            #[cfg(feature = "lan")]
            lan_game: None,
        }
    }

    /// Adds a value of the game's own, which [`ServerInfo::details`](crate::ServerInfo::details) returns. It
    /// may take 800 bytes, with the name of its type and about three bytes for each field. A value that
    /// can't be sent is left out, with an error in the log.
    pub fn with_details<T: Serialize + DeserializeOwned>(mut self, details: &T) -> Self {
        self.details = encode(details).unwrap_or_else(|problem| {
            log::error!(target: "netsync", "{problem}");
            Vec::new()
        });
        self
    }

    /// Also advertises the server on the local network, to those whose [`LanSearch`](crate::LanSearch) is for
    /// the same `game`.
    #[cfg(feature = "lan")]
    pub fn on_lan(mut self, game: impl Into<String>) -> Self {
        self.lan_game = Some(game.into());
        self
    }
}

fn encode<T: Serialize + DeserializeOwned>(details: &T) -> Result<Vec<u8>, String> {
    let value = TypedValue::new(details, "listing's")?;
    value.to_bytes().ok().filter(|bytes| bytes.len() <= MAX_DETAILS).ok_or_else(|| {
        format!(
            "the listing's `{}` takes {} bytes, and with its wrapping may take {MAX_DETAILS}",
            short_name::<T>(),
            value.len(),
        )
    })
}

/// The numbers of the status that the sockets have.
#[derive(PartialEq)]
pub(super) struct Posted {
    players: usize,
    capacity: usize,
    schema: u64,
}

/// Keeps the sockets' answer up to date.
pub(super) fn post_status(
    listing: Option<Res<Listing>>,
    server: Res<Running<Server>>,
    draining: Option<Res<Draining>>,
    settings: Res<Settings>,
    shared: Res<SharedStatus>,
    mut posted: Local<Option<Posted>>,
) {
    let Some((listing, server)) = listing.zip(server.peek()) else {
        if posted.take().is_some() {
            *lock(&shared.0) = None;
        }
        return;
    };
    let players = server.peers.seats_taken();
    let capacity = if draining.is_some() { players } else { server.max_clients };
    let now = Some(Posted { players, capacity, schema: server.fingerprint });
    if listing.is_changed() || *posted != now {
        *posted = now;
        let status = Status {
            build: build_of(&settings.version, server.fingerprint),
            name: &listing.name,
            version: &settings.version,
            players: players as u64,
            capacity: capacity as u64,
            details: &listing.details,
        };
        *lock(&shared.0) = Some(status.to_bytes());
    }
}
