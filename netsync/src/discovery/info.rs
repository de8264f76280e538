//! The components with which a game asks for servers, and in which it finds their answers.

use std::{net::SocketAddr, time::Duration};

use bevy_ecs::prelude::*;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    base::{limits::Bounds, reason::DisconnectReason, report::printable},
    transport::address::Address,
    wire::{status::Status, typed_value::TypedValue},
};

/// Asks a server about itself once a second, without joining it, for as long as an entity has this.
///
/// The entity gets a [`ServerInfo`] while the server answers, and a [`NoAnswer`] while it doesn't. Only a
/// server with a [`Listing`](crate::Listing) answers, and only over UDP.
#[derive(Component, Clone, Debug)]
pub struct ServerQuery(pub(super) Address);

impl ServerQuery {
    /// Asks the server at a port, a `"host:port"` or a `SocketAddr`.
    pub fn new(address: impl Into<Address>) -> Self {
        Self(address.into())
    }
}

/// What a server has last said of itself. Anyone can run a server and say anything, so treat it as you would a
/// player's text. Control characters have been blanked in the name and the version.
#[derive(Component, Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ServerInfo {
    /// The address that has answered, to give to `connect`.
    pub address: SocketAddr,
    /// The name in its [`Listing`](crate::Listing).
    pub name: String,
    /// Its version of the game, cut to 64 bytes.
    pub version: String,
    /// How many of its seats are taken.
    pub players: usize,
    /// How many seats it has. A [`Draining`](crate::Draining) server has none to spare.
    pub capacity: usize,
    /// How long this answer took.
    pub round_trip: Duration,
    /// Whether it has this build's version and types, so that this build can join.
    pub is_compatible: bool,
    details: Vec<u8>,
}

impl ServerInfo {
    /// The details of its [`Listing`](crate::Listing), if they are a `T` as this build has it.
    pub fn details<T: Serialize + DeserializeOwned>(&self) -> Option<T> {
        /// Elements that take no bytes could otherwise be any number.
        const BOUNDS: Bounds = Bounds { elements: 10_000, ..Bounds::WIDEST };
        TypedValue::from_bytes(&self.details)?.read(BOUNDS).ok()
    }

    pub(super) fn new(
        status: &Status,
        address: SocketAddr,
        round_trip: Duration,
        own_build: u64,
    ) -> Self {
        Self {
            address,
            name: printable(status.name),
            version: printable(status.version),
            players: status.players.try_into().unwrap_or(usize::MAX),
            capacity: status.capacity.try_into().unwrap_or(usize::MAX),
            round_trip,
            is_compatible: status.build == own_build,
            details: status.details.into(),
        }
    }
}

/// On an entity with a [`ServerQuery`]: the server has not answered for four seconds, or can't be asked.
#[derive(Component, Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NoAnswer {
    /// Why not, which is the reason with which an attempt to join would end.
    pub reason: DisconnectReason,
}

/// While this resource exists, there is an entity with [`OnLan`] and a [`ServerInfo`] for each server that
/// [advertises](crate::Listing::on_lan) the game on the local network. In a browser, there never is one.
#[cfg(feature = "lan")]
#[derive(Resource, Clone, Debug, PartialEq, Eq)]
pub struct LanSearch(pub(super) String);

#[cfg(feature = "lan")]
impl LanSearch {
    /// Searches for the servers of a game. Choose a name that no other game has.
    pub fn new(game: impl Into<String>) -> Self {
        Self(game.into())
    }
}

/// Marks the entity of a server that a [`LanSearch`] has found. netsync despawns it when the server is gone.
#[cfg(feature = "lan")]
#[derive(Component, Debug)]
#[non_exhaustive]
pub struct OnLan;
