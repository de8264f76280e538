//! Sending RPCs.

use std::sync::Arc;

use bevy_ecs::prelude::*;
use bytes::Bytes;

use super::{Server, audience::Audiences};
use crate::{
    Networked, OwnedBy, To, report,
    rooms::Memberships,
    schema::call::Outgoing,
    slot::Slot,
    wire::{
        Writer,
        frame::Section,
        message::{CallMessage, Kind},
    },
};

/// An RPC, encoded once for all who get it.
pub(super) struct Rpc {
    target: Option<Entity>,
    pub(super) unreliable: bool,
    pub(super) section: Vec<u8>,
}

impl Rpc {
    pub(super) fn is_for(
        &self,
        client: Entity,
        rooms: &Memberships,
        audiences: &Audiences,
    ) -> bool {
        self.target.is_none_or(|target| {
            audiences.audience(target).is_some_and(|audience| audience.will_include(client, rooms))
        })
    }

    /// As an unreliable message, which the client holds until it has the frame of `tick`.
    pub(super) fn after_frame(&self, tick: u64) -> Bytes {
        let mut message = vec![Kind::Call as u8];
        message.varint(tick);
        message.extend_from_slice(&self.section);
        message.into()
    }
}

pub(crate) fn send(world: &mut World, to: To, call: Outgoing) {
    let sent = Slot::<Server>::with(world, |server, world| server.queue_rpc(world, to, &call));
    if let Err(problem) = sent.unwrap_or_else(|| Err("no server is running here".into())) {
        report::error(world, call.type_id, format_args!("can't send `{}`: {problem}", call.name));
    }
}

impl Server {
    fn queue_rpc(&mut self, world: &World, to: To, call: &Outgoing) -> Result<(), String> {
        let Outgoing { name, target, .. } = *call;
        let Some(index) = self.schema.rpcs.index_of(call.type_id) else {
            return Err(format!(
                "it is not registered; call `add_client_rpc` or `declare_client_rpc::<{name}>()`"
            ));
        };
        let rpc = &self.schema.rpcs[index];
        match target.zip(rpc.options.on.as_ref()) {
            Some((target, _)) if world.get::<Networked>(target).is_none() => {
                return Err(format!("{target} is not a networked entity"));
            }
            Some((target, on)) if !(on.is_on)(world, target) => {
                return Err(format!("{target} has no `{}`", on.name));
            }
            None if to == To::Owner => {
                return Err("`To::Owner` needs an RPC about an entity".into());
            }
            _ => {}
        }

        // What an RPC names goes out with it, so that its handler reads current values.
        let mut name_entity = |entity| {
            self.published.make_urgent(entity);
            Some(entity)
        };
        target.map(&mut name_entity);
        let payload =
            rpc.encode(&*call.value, &mut name_entity).map_err(|error| error.to_string())?;
        let mut section = vec![Section::Call as u8];
        CallMessage { index, target, payload: &payload }.write(&mut section);
        let rpc = Arc::new(Rpc { target, unreliable: rpc.options.unreliable, section });

        let is_in = |client, room| {
            world.get::<Memberships>(client).is_some_and(|of| of.get(room).is_some())
        };
        let only = match to {
            To::Client(client) => Some(client),
            To::Owner => {
                target.and_then(|target| world.get::<OwnedBy>(target)).map(|owner| owner.0)
            }
            _ => None,
        };
        if let Some(peer) = only.and_then(|client| self.peers.get_mut(client)) {
            peer.stream.rpcs.push(rpc);
            return Ok(());
        }
        for peer in self.peers.iter_mut() {
            let wanted = match to {
                To::All => true,
                To::AllExcept(client) => peer.client != client,
                To::Room(room) => is_in(peer.client, room),
                To::RoomExcept { room, client } => {
                    peer.client != client && is_in(peer.client, room)
                }
                To::Client(_) | To::Owner => break,
            };
            if wanted {
                peer.stream.rpcs.push(rpc.clone());
            }
        }
        Ok(())
    }
}
