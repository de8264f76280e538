//! Sending RPCs, and the answers to requests.

use std::sync::Arc;

use bevy_ecs::prelude::*;
use bytes::Bytes;

use crate::{
    base::{limits::Bounds, lock::lock, report, running::Running, time::Tick},
    schema::{call_type::Outgoing, calls::To, requests::Answer},
    server::{
        Server,
        groups::{Groups, audience::Audience},
    },
    wire::{
        frame::{AnswerSection, Notice},
        message::{Message, RpcSection, UnreliableRpc},
    },
    world::{
        components::OwnedBy,
        sight::{rooms::Room, view::View},
    },
};

/// An RPC or an answer, encoded once for all who get it.
pub(crate) struct Rpc {
    target: Option<Entity>,
    /// The target, and the entities inside it.
    pub(crate) named: Vec<Entity>,
    pub(crate) unreliable: bool,
    pub(crate) section: Vec<u8>,
}

/// An [`Rpc`] on its way to one client.
pub(crate) struct Delivery {
    pub(crate) rpc: Arc<Rpc>,
    /// The client has the target until this tick's frame ends, even if it is moving out of sight.
    pub(crate) in_sight: bool,
}

impl Delivery {
    pub(crate) fn is_for(&self, client: Entity, view: &View, groups: &Groups) -> bool {
        let reaches = |audience: &Audience| self.in_sight || audience.will_include(client, view);
        self.rpc.target.is_none_or(|target| groups.audience(target).is_some_and(reaches))
    }
}

impl Rpc {
    /// As an unreliable message, which the client holds until it has the frame of `tick`.
    pub(crate) fn after_frame(&self, tick: Tick) -> Bytes {
        UnreliableRpc { after: tick, section: &self.section }.to_bytes().into()
    }
}

pub(crate) fn send(world: &mut World, to: To, call: Outgoing) {
    let sent = Running::<Server>::with(world, |server, world| {
        server.queue_answers(world);
        let rpc = server.encode_rpc(world, to, &call)?;
        server.address(world, to, rpc);
        Ok(())
    });
    if let Err(problem) = sent.unwrap_or_else(|| Err(String::from("no server is running here"))) {
        report::error(world, call.type_id, format_args!("can't send `{}`: {problem}", call.name));
    }
}

impl Server {
    pub(crate) fn queue_answers(&mut self, world: &World) {
        for Answer { link, request, outcome, payload, named, mistake } in
            lock(&self.answers).drain(..)
        {
            if let Some((name, error)) = mistake {
                report::error(world, &name, format_args!("can't answer `{name}`: {error}"));
            }
            let Some(peer) =
                self.peers.client_on(link).and_then(|client| self.peers.get_mut(client))
            else {
                continue;
            };
            named.iter().for_each(|&entity| self.published.make_urgent(entity));
            let section =
                Notice::Answer(AnswerSection { request, outcome, payload: &payload }).to_bytes();
            let rpc = Arc::new(Rpc { target: None, named, unreliable: false, section });
            peer.frames.calls.push(Delivery { rpc, in_sight: false });
        }
    }

    fn encode_rpc(&mut self, world: &World, to: To, call: &Outgoing) -> Result<Arc<Rpc>, String> {
        let Outgoing { name, target, .. } = *call;
        let Some(index) = self.schema.rpcs.index_of(call.type_id) else {
            return Err(format!(
                "it is not registered; call `add_client_rpc` or `declare_client_rpc::<{name}>()`"
            ));
        };
        let rpc = &self.schema.rpcs[index];
        match target.zip(rpc.options.on.as_ref()) {
            Some((target, _)) if Audience::of(world, target).is_none() => {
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

        let (client, room) = match to {
            To::All | To::Owner => (None, None),
            To::Client(client) | To::AllExcept(client) => (Some(client), None),
            To::Room(room) => (None, Some(room)),
            To::RoomExcept { room, client } => (Some(client), Some(room)),
        };
        // Either may have gone just now, which is no mistake.
        let found = |entity: Option<Entity>| world.get_entity(entity?).ok();
        if let Some(other) = found(client).filter(|of| !of.contains::<View>()) {
            return Err(format!("{} is not a client's entity; `OwnedBy` names that", other.id()));
        }
        if let Some(other) = found(room).filter(|of| !of.contains::<Room>()) {
            return Err(format!("{} is not a room", other.id()));
        }

        // What an RPC names goes out with it, so that its handler reads current values.
        let mut named = Vec::new();
        let mut name_entity = |entity| {
            named.push(entity);
            self.published.make_urgent(entity);
            Some(entity)
        };
        target.map(&mut name_entity);
        let payload = rpc
            .encode(&*call.value, Bounds::WIDEST, &mut name_entity)
            .map_err(|error| error.to_string())?;
        let time = rpc.options.timed.then(|| self.clock.millis());
        let section = Notice::Rpc(RpcSection { index, target, time, payload: &payload }).to_bytes();
        Ok(Arc::new(Rpc { target, named, unreliable: rpc.options.unreliable, section }))
    }

    /// Fixes the recipients now, so that a move later in the tick doesn't carry the RPC along.
    fn address(&mut self, world: &World, to: To, rpc: Arc<Rpc>) {
        let audience = rpc.target.and_then(|target| Audience::of(world, target));
        let only = match to {
            To::Client(client) => Some(client),
            To::Owner => {
                rpc.target.and_then(|target| world.get::<OwnedBy>(target)).map(|owner| owner.0)
            }
            _ => None,
        };
        for peer in self.peers.one_or_all(only) {
            let Some(view) = world.get::<View>(peer.client) else { continue };
            let wanted = match to {
                To::All => true,
                To::AllExcept(client) => peer.client != client,
                To::Room(room) => view.membership(room).is_some(),
                To::RoomExcept { room, client } => {
                    peer.client != client && view.membership(room).is_some()
                }
                To::Client(_) | To::Owner => only.is_some(),
            };
            if wanted
                && audience.as_ref().is_none_or(|audience| audience.may_include(peer.client, view))
            {
                let in_sight =
                    rpc.target.is_some_and(|target| peer.frames.sees(&self.groups, target));
                peer.frames.calls.push(Delivery { rpc: rpc.clone(), in_sight });
            }
        }
    }
}
