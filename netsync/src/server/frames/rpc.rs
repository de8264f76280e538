//! Encodes RPCs and the answers to requests, and queues them for their recipients.

use std::sync::Arc;

use bevy_ecs::{prelude::*, world::CommandQueue};
use bytes::Bytes;

use super::{outbox::Delivery, remains::NamedEntity};
use crate::{
    base::{limits::Bounds, lock::lock, report, running::Running, time::Tick},
    schema::{
        call_type::{CallType, Outgoing},
        calls::To,
        requests::{Answer, UnsendableAnswer},
    },
    server::{Server, connections::peers::Recipient, footing, groups::audience::Audience},
    wire::{
        frame::{AnswerSection, Notice},
        message::{Message, RpcSection, UnreliableRpc},
    },
    world::{
        components::OwnedBy,
        sight::{rooms::Room, view::View},
        steps,
    },
};

/// An RPC or an answer, encoded once for all who get it.
pub(super) struct Rpc {
    has_target: bool,
    /// The target if there is one, and then the entities in the call's value.
    pub(super) named: Vec<Arc<NamedEntity>>,
    pub(super) unreliable: bool,
    pub(super) is_answer: bool,
    /// Whether it is for all clients and names no entity, as chat is. Such a call can't depend on
    /// the room that one of them is loading.
    pub(super) is_plain_broadcast: bool,
    /// The call as a section of a frame.
    pub(super) section: Vec<u8>,
}

impl Rpc {
    pub(super) fn target(&self) -> Option<&NamedEntity> {
        if self.has_target { self.named.first().map(Arc::as_ref) } else { None }
    }

    /// Makes an unreliable message of it, which the client holds until it has the frame of `tick`.
    pub(super) fn after_frame(&self, tick: Tick) -> Bytes {
        UnreliableRpc { after: tick, section: &self.section }.to_bytes().into()
    }
}

/// Queues an RPC for the next tick, or reports why it can't be sent.
pub(crate) fn send(world: &mut World, to: To, call: Outgoing) {
    let mut footings = CommandQueue::default();
    let sent = Running::<Server>::with(world, |server, world| {
        // The answers that the game gave earlier must arrive earlier.
        server.queue_answers(world);
        let rpc = server.encode_rpc(world, to, &call)?;
        for named in &rpc.named {
            // It may be despawned before a tick has worked out where it stands.
            if server.groups.group_of(named.entity).is_none() {
                footing::refresh(world, named.entity, &mut Commands::new(&mut footings, world));
            }
        }
        server.queue_rpc(world, to, rpc);
        Ok(())
    });
    footings.apply(world);
    if let Err(problem) = sent.unwrap_or_else(|| Err(String::from("no server is running here"))) {
        report::error(world, call.type_id, format_args!("can't send `{}`: {problem}", call.name));
    }
}

impl Server {
    /// Queues the answers that the game has given, each for the client that asked.
    pub(crate) fn queue_answers(&mut self, world: &World) {
        let answers = std::mem::take(&mut *lock(&self.answers));
        for answer in answers {
            let Answer { requester, request, outcome, payload, named, mistake } = answer;
            if let Some(UnsendableAnswer { request: name, error }) = mistake {
                report::error(world, &name, format_args!("can't answer `{name}`: {error}"));
            }
            let named = self.name_entities(named);
            let Some(outbox) = self.peers.outbox_of(requester) else { continue };
            let section =
                Notice::Answer(AnswerSection { request, outcome, payload: &payload }).to_bytes();
            let rpc = Rpc {
                has_target: false,
                named,
                unreliable: false,
                is_answer: true,
                is_plain_broadcast: false,
                section,
            };
            outbox.push(Delivery::new(Arc::new(rpc), false));
        }
    }

    /// What a call names goes out with it, so that its handler reads current values.
    fn name_entities(&mut self, entities: Vec<Entity>) -> Vec<Arc<NamedEntity>> {
        let name = |entity| {
            self.published.make_urgent(entity);
            self.named_entities.name(entity)
        };
        entities.into_iter().map(name).collect()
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

        let mut named = Vec::from_iter(target);
        let mut note_named = |entity| {
            named.push(entity);
            Some(entity)
        };
        let payload = ty
            .encode(&*call.value, Bounds::WIDEST, &mut note_named)
            .map_err(|error| error.to_string())?;
        let time = ty
            .options
            .timed
            .then(|| steps::time_of_running_step(world).unwrap_or(self.clock.millis()));
        let section = Notice::Rpc(RpcSection { index, target, time, payload: &payload }).to_bytes();
        Ok(Arc::new(Rpc {
            has_target: target.is_some(),
            unreliable: ty.options.unreliable,
            is_answer: false,
            is_plain_broadcast: named.is_empty() && matches!(to, To::All | To::AllExcept(_)),
            named: self.name_entities(named),
            section,
        }))
    }

    /// Fixes the recipients now, so that a move later in the tick doesn't carry the RPC along.
    fn queue_rpc(&mut self, world: &World, to: To, rpc: Arc<Rpc>) {
        let target = rpc.target().map(|target| target.entity);
        let audience = target.and_then(|target| Audience::of(world, target));
        let sole_recipient = match to {
            To::Client(client) => Some(client),
            To::Owner => target.and_then(|target| Some(world.get::<OwnedBy>(target)?.0)),
            _ => None,
        };
        for Recipient { client, last_view, outbox } in self.peers.recipients(sole_recipient) {
            let Some(view) = world.get::<View>(client) else { continue };
            let is_addressed = match to {
                To::All => true,
                To::AllExcept(other) => client != other,
                To::Room(room) => view.membership(room).is_some(),
                To::RoomExcept { room, client: other } => {
                    client != other && view.membership(room).is_some()
                }
                To::Client(_) | To::Owner => sole_recipient.is_some(),
            };
            if is_addressed
                && audience.as_ref().is_none_or(|audience| audience.may_include(client, view))
            {
                let last_audience = target.and_then(|target| self.groups.audience(target));
                let in_sight =
                    last_audience.is_some_and(|audience| audience.includes(client, last_view));
                outbox.push(Delivery::new(rpc.clone(), in_sight));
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
