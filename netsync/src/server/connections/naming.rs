//! Which entities a client may name in a command or an owner's write.
//!
//! Ids are easy to guess. So an entity that the client doesn't see is treated exactly as one that is
//! gone: the client can neither act on it nor find out whether it exists.

use std::time::Duration;

use bevy_ecs::prelude::*;
use bevy_platform::collections::HashSet;

use super::peers::Peer;
use crate::{
    base::{markers::Networked, report},
    link::endpoint::Endpoint,
    server::groups::{Groups, audience::Audience},
    world::{components::OwnedBy, sight::view::View},
};

/// Maps the entities in one message of one client.
pub(crate) struct Naming<'a> {
    world: &'a World,
    groups: &'a Groups,
    peer: &'a Peer,
    is_host_player: bool,
    now: Duration,
    /// Whether [`map`](Self::map) has replaced an entity that exists.
    has_hidden_any: bool,
}

impl<'a> Naming<'a> {
    pub(crate) fn new(
        world: &'a World,
        groups: &'a Groups,
        peer: &'a Peer,
        endpoint: &Endpoint,
        now: Duration,
    ) -> Self {
        Self {
            world,
            groups,
            peer,
            is_host_player: endpoint.is_in_process(peer.link),
            now,
            has_hidden_any: false,
        }
    }

    /// Whether the client has reason to know of the entity.
    fn knows(&self, entity: Entity) -> bool {
        let Peer { client, frames, .. } = self.peer;
        self.groups.was_seen_lately(*client, &frames.view, entity, self.now)
            || self.world.get(entity) == Some(&OwnedBy(*client))
            || self.is_host_player && self.will_see(entity)
    }

    /// A host's game can name an entity before the tick that shows it to its player.
    fn will_see(&self, entity: Entity) -> bool {
        let client = self.peer.client;
        match (Audience::of(self.world, entity), self.world.get::<View>(client)) {
            (Some(audience), Some(view)) => audience.includes(client, view),
            _ => false,
        }
    }

    /// Returns the entity, or a placeholder if the client may not name it. With `allows_unseen` it
    /// may name any networked entity, but still none of the server's own.
    pub(crate) fn map(&mut self, entity: Entity, allows_unseen: bool) -> Entity {
        if self.world.get::<Networked>(entity).is_none() {
            return Entity::PLACEHOLDER;
        }
        if allows_unseen || self.knows(entity) {
            return entity;
        }
        self.has_hidden_any = true;
        Entity::PLACEHOLDER
    }

    /// Tells the game's programmer if an entity was hidden, since that may not be what they meant.
    /// `name` is that of the command or the field.
    pub(crate) fn explain(&self, name: &str, warnings: &mut UnseenWarnings) {
        if self.has_hidden_any && !warnings.0.contains(name) {
            warnings.0.insert(name.into());
            report::warn(
                self.world,
                name,
                format_args!(
                    "`{name}` from client {} names an entity that the client doesn't see, which arrives as \
                 `Entity::PLACEHOLDER`; to allow that, add `#[sync(unseen_entities)]` to it",
                    self.peer.id,
                ),
            );
        }
    }
}

/// The commands and fields about which [`Naming::explain`] has warned.
#[derive(Default)]
pub(crate) struct UnseenWarnings(HashSet<String>);
