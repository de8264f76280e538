//! Encodes RPCs and the answers to requests, and queues them for their recipients.

use std::sync::Arc;

use bevy_ecs::prelude::*;
use bytes::Bytes;

use crate::{
    base::{limits::Bounds, lock::lock, report, running::Running, time::Tick},
    schema::{
        call_type::{CallType, Outgoing},
        calls::To,
        requests::{Answer, UnsendableAnswer},
    },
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
pub(super) struct Rpc {
    target: Option<Entity>,
    /// The target, and the entities in the call's value.
    pub(super) named: Vec<Entity>,
    pub(super) unreliable: bool,
    /// The call as a section of a frame.
    pub(super) section: Vec<u8>,
}

impl Rpc {
    /// Makes an unreliable message of it, which the client holds until it has the frame of `tick`.
    pub(super) fn after_frame(&self, tick: Tick) -> Bytes {
        UnreliableRpc { after: tick, section: &self.section }.to_bytes().into()
    }
}

/// An [`Rpc`] on its way to one client.
pub(super) struct Delivery {
    pub(super) rpc: Arc<Rpc>,
    /// The client has the target until this tick's frame ends, even if it is moving out of sight.
    pub(super) in_sight: bool,
}

impl Delivery {
    /// Whether the client may still have the call, which depends on its seeing the target.
    pub(super) fn is_for(&self, client: Entity, view: &View, groups: &Groups) -> bool {
        let Some(target) = self.rpc.target else { return true };
        let Some(audience) = groups.audience(target) else { return false };
        self.in_sight || audience.will_include(client, view)
    }
}

/// Queues an RPC for the next tick, or reports why it can't be sent.
pub(crate) fn send(world: &mut World, to: To, call: Outgoing) {
    let sent = Running::<Server>::with(world, |server, world| {
        // The answers that the game gave earlier must arrive earlier.
        server.queue_answers(world);
        let rpc = server.encode_rpc(world, to, &call)?;
        server.queue_rpc(world, to, rpc);
        Ok(())
    });
    if let Err(problem) = sent.unwrap_or_else(|| Err(String::from("no server is running here"))) {
        report::error(world, call.type_id, format_args!("can't send `{}`: {problem}", call.name));
    }
}

impl Server {
    /// Queues the answers that the game has given, each for the client that asked.
    pub(crate) fn queue_answers(&mut self, world: &World) {
        for answer in lock(&self.answers).drain(..) {
            let Answer { link, request, outcome, payload, named, mistake } = answer;
            if let Some(UnsendableAnswer { request: name, error }) = mistake {
                report::error(world, &name, format_args!("can't answer `{name}`: {error}"));
            }
            let Some(peer) = self.peers.on_link_mut(link) else { continue };
            for &entity in &named {
                self.published.make_urgent(entity);
            }
            let section =
                Notice::Answer(AnswerSection { request, outcome, payload: &payload }).to_bytes();
            let rpc = Arc::new(Rpc { target: None, named, unreliable: false, section });
            peer.frames.queue_call(Delivery { rpc, in_sight: false });
        }
    }

    /// An error is a sentence that tells the programmer what is wrong with the call.
    fn encode_rpc(&mut self, world: &World, to: To, call: &Outgoing) -> Result<Arc<Rpc>, String> {
        let Outgoing { name, target, .. } = *call;
        let Some(index) = self.schema.rpcs.index_of(call.type_id) else {
            return Err(format!(
                "it is not registered; call `add_client_rpc` or `declare_client_rpc::<{name}>()`"
            ));
        };
        let ty = &self.schema.rpcs[index];
        check_target(world, ty, target, to)?;
        check_recipients(world, to)?;

        // What an RPC names goes out with it, so that its handler reads current values.
        let mut named = Vec::new();
        let mut note_named = |entity| {
            named.push(entity);
            self.published.make_urgent(entity);
            Some(entity)
        };
        if let Some(target) = target {
            note_named(target);
        }
        let payload = ty
            .encode(&*call.value, Bounds::WIDEST, &mut note_named)
            .map_err(|error| error.to_string())?;
        let time = ty.options.timed.then(|| self.clock.millis());
        let section = Notice::Rpc(RpcSection { index, target, time, payload: &payload }).to_bytes();
        Ok(Arc::new(Rpc { target, named, unreliable: ty.options.unreliable, section }))
    }

    /// Fixes the recipients now, so that a move later in the tick doesn't carry the RPC along.
    fn queue_rpc(&mut self, world: &World, to: To, rpc: Arc<Rpc>) {
        let audience = rpc.target.and_then(|target| Audience::of(world, target));
        let sole_recipient = match to {
            To::Client(client) => Some(client),
            To::Owner => rpc.target.and_then(|target| Some(world.get::<OwnedBy>(target)?.0)),
            _ => None,
        };
        for peer in self.peers.one_or_all(sole_recipient) {
            let Some(view) = world.get::<View>(peer.client) else { continue };
            let is_addressed = match to {
                To::All => true,
                To::AllExcept(client) => peer.client != client,
                To::Room(room) => view.membership(room).is_some(),
                To::RoomExcept { room, client } => {
                    peer.client != client && view.membership(room).is_some()
                }
                To::Client(_) | To::Owner => sole_recipient.is_some(),
            };
            if is_addressed
                && audience.as_ref().is_none_or(|audience| audience.may_include(peer.client, view))
            {
                let in_sight =
                    rpc.target.is_some_and(|target| peer.frames.sees(&self.groups, target));
                peer.frames.queue_call(Delivery { rpc: rpc.clone(), in_sight });
            }
        }
    }
}

/// Checks that the target suits the RPC's type, and that there is one if `to` needs it.
fn check_target(
    world: &World,
    ty: &CallType,
    target: Option<Entity>,
    to: To,
) -> Result<(), String> {
    if let Some(target) = target
        && let Some(on) = &ty.options.on
    {
        if Audience::of(world, target).is_none() {
            return Err(format!("{target} is not a networked entity"));
        }
        if !(on.is_on)(world, target) {
            return Err(format!("{target} has no `{}`", on.name));
        }
    } else if to == To::Owner {
        return Err("`To::Owner` needs an RPC about an entity".into());
    }
    Ok(())
}

/// Checks that the client and the room in `to` are what they stand for. Either may have gone just
/// now, which is no mistake.
fn check_recipients(world: &World, to: To) -> Result<(), String> {
    if let To::Client(client) | To::AllExcept(client) | To::RoomExcept { client, .. } = to
        && world.get_entity(client).is_ok_and(|entity| !entity.contains::<View>())
    {
        return Err(format!("{client} is not a client's entity; `OwnedBy` names that"));
    }
    if let To::Room(room) | To::RoomExcept { room, .. } = to
        && world.get_entity(room).is_ok_and(|entity| !entity.contains::<Room>())
    {
        return Err(format!("{room} is not a room"));
    }
    Ok(())
}
