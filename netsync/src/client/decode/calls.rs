//! Decodes the server's RPCs, and its answers to this player's requests.

use bevy_ecs::prelude::*;

use super::{
    Decoder, Liveness, ReceivedCall,
    schedule::{Action, Guide},
};
use crate::{
    base::{index::CallIndex, limits::Bounds, malformed::Malformed, report},
    client::{
        connection::pending::PendingRequests,
        replicas::{ComponentKey, Replica, Replicas},
    },
    schema::{call_type::Envelope, requests::RequestEnd},
    wire::{frame::AnswerSection, message::RpcSection},
};

impl Decoder<'_> {
    /// Plays an RPC in this step, or plans it for its interpolated time.
    pub(super) fn handle_rpc(&mut self, section: RpcSection) -> Result<(), Malformed> {
        let RpcSection { index, target, time, payload } = section;
        let rpc = self.replicas.schema.rpcs.get(index);
        if rpc.is_none_or(|rpc| rpc.options.on.is_some() != target.is_some()) {
            return Err(Malformed::new("an unknown RPC"));
        }
        if let Some(target) = target {
            self.ensure_alive(target)?;
        }
        let replica = target.and_then(|target| self.rpc_target(target));
        // The target may have gone while the RPC waited.
        if target.is_some() && replica.is_none() {
            return Ok(());
        }
        if let Some(time) = time
            && self.is_delayed(replica)
        {
            self.plan(
                time,
                Guide::Subject,
                Action::Call { index, target: replica, payload: payload.into() },
            );
        } else {
            self.play_rpc(index, replica, payload);
        }
        Ok(())
    }

    /// The replica of the server's entity, if an RPC can still reach it.
    fn rpc_target(&self, server: Entity) -> Option<Replica> {
        if self.replicas.is_current(server) || self.departing.contains(&server) {
            self.replicas.ids.received(server)
        } else {
            None
        }
    }

    /// Whether a timed RPC has to wait. A machine shows at once what it moves itself: a host the
    /// server's entities, and an owner its own.
    fn is_delayed(&self, target: Option<Replica>) -> bool {
        let on_host = self.replicas.on_host;
        let Some(Replica { local, .. }) = target else { return !on_host };
        let is_present =
            on_host || self.player_moves(local) || self.replicas.predicted.contains(local);
        self.replicas.timeline(local).is_some() || !is_present
    }

    /// Whether this player writes any interpolated field of the entity.
    fn player_moves(&self, entity: Entity) -> bool {
        let Replicas { owner_writes, store, schema, .. } = &*self.replicas;
        store.rows(entity).any(|(table, _)| {
            schema.components[table].roles.owner_moves_it()
                && owner_writes.is_granted(ComponentKey { entity, table })
        })
    }

    /// Decodes an RPC and queues its handler, if this machine has one.
    pub(super) fn play_rpc(&mut self, index: CallIndex, target: Option<Replica>, payload: &[u8]) {
        let schema = self.replicas.schema.clone();
        let rpc = &schema.rpcs[index];
        let Some(handler) = &rpc.handler else { return };
        if let Some(target) = target {
            self.unveil(target, Liveness::Live);
        }
        let target = target.map(|target| target.local);
        let envelope = Envelope { sender: None, target, ticket: None, bounds: Bounds::WIDEST };
        match self.decode_call(|_, to_local| handler(payload, to_local, envelope)) {
            Ok(run) => self.effects.calls.push(ReceivedCall::Rpc(run)),
            Err(error) => {
                let name = &rpc.identity.name;
                report::error(self.world, name, format_args!("can't read `{name}`: {error}"));
            }
        }
    }

    /// Queues the ending of the request that is answered, unless it has timed out.
    pub(super) fn handle_answer(&mut self, answer: AnswerSection) {
        let AnswerSection { request, outcome, payload } = answer;
        let ending = self.decode_call(|pending, to_local| {
            pending.end(request, RequestEnd::Answered(outcome, payload, to_local))
        });
        if let Some(ending) = ending {
            self.effects.calls.push(ReceivedCall::Answer(ending));
        }
    }

    /// Runs `decode` with a map from the server's entities to local ones. Each entity that the call
    /// names appears now if it hasn't yet, since calls follow state.
    fn decode_call<R>(
        &mut self,
        decode: impl FnOnce(&mut PendingRequests, &mut dyn FnMut(Entity) -> Option<Entity>) -> R,
    ) -> R {
        let Replicas { ids, on_host, .. } = &mut *self.replicas;
        let mut named = Vec::new();
        let result = decode(self.pending, &mut |server| {
            let local = ids.resolve(self.world, server, *on_host);
            named.push(Replica { server, local });
            Some(local)
        });
        for replica in named {
            self.replicas.references.maybe_unused.push(replica.local);
            self.unveil(replica, Liveness::Live);
        }
        result
    }
}
