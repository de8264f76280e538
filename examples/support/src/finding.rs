//! The servers that have been found, in words.

use bevy::{ecs::entity::EntityHashMap, prelude::*};
use netsync::prelude::*;

use crate::{say, text};

/// How a server is doing, such as `3 of 64 players, 12 ms`.
pub fn summary(server: &ServerInfo) -> String {
    let ServerInfo { players, capacity, round_trip, .. } = server;
    let remark = if server.is_compatible { "" } else { ", another version" };
    format!("{players} of {capacity} players, {} ms{remark}", round_trip.as_millis())
}

pub(crate) fn print_changes(
    servers: Query<(Entity, &ServerInfo)>,
    mut known: Local<EntityHashMap<ServerInfo>>,
) {
    for (_, server) in known.extract_if(|&entity, _| !servers.contains(entity)) {
        say!("Gone: {} at {}", text::clean(&server.name), server.address);
    }
    for (entity, server) in &servers {
        if known.insert(entity, server.clone()).is_none_or(|old| old.players != server.players) {
            say!(
                "Found: {} at {} ({})",
                text::clean(&server.name),
                server.address,
                summary(server)
            );
        }
    }
}
