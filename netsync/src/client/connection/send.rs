//! What a player sends.

use bevy_ecs::prelude::*;

use super::lane::Lane;
use crate::{
    base::{
        call_meter::{MeteredCall, Slack},
        markers::Networked,
        report,
        running::Running,
        session::later,
    },
    client::{
        Client,
        owner::{SendCause, Sender},
    },
    schema::{
        call_type::Outgoing,
        requests::{Finish, RequestEnd},
    },
    wire::message::{CommandMessage, Message, MotionAcks, ToServer},
};

pub(crate) fn command(world: &mut World, call: Outgoing, finish: Option<Finish>) {
    let sent = Running::<Client>::with(world, |client, world| {
        client.send_command(world, &call, finish.is_some())
    });
    if let Some(problem) =
        sent.as_ref().map_or(Some("this machine has no connected player"), |sent| {
            sent.as_ref().err().map(String::as_str)
        })
    {
        report::error(world, call.type_id, format_args!("can't send `{}`: {problem}", call.name));
    }
    let Some(finish) = finish else { return };
    let ending = match (sent, Running::<Client>::get_mut(world)) {
        (Some(Ok(())), Some(client)) => {
            return client.pending.add(call, finish, client.settings.request_timeout);
        }
        (Some(Err(problem)), _) => RequestEnd::Failed(problem),
        _ => RequestEnd::Disconnected,
    };
    // In the next frame, so that an observer which tries again can't recurse without end.
    later(world, finish.0(call.value, call.target, ending));
}

pub(crate) fn release_snapshot(world: &mut World) {
    if let Some(client) = Running::<Client>::get_mut(world) {
        client.config.hold_snapshot = false;
        client.send(ToServer::ReleaseSnapshot.to_bytes());
    }
}

/// The player may have been moved on meanwhile, so a room that it isn't loading is no mistake.
pub(crate) fn room_loaded(world: &mut World, room: Entity) {
    if let Some(client) = Running::<Client>::get_mut(world)
        && let Some(join) = client.replicas.loading.remove(&room)
    {
        client.send(ToServer::RoomLoaded(join).to_bytes());
    }
}

impl Client {
    /// The server's name for an entity that the player refers to.
    fn to_server(&self, world: &World, entity: Entity) -> Option<Entity> {
        // A host's game can name an entity before it is published.
        let unpublished = || self.replicas.on_host && world.get::<Networked>(entity).is_some();
        self.replicas.ids.server_id(entity).or_else(|| unpublished().then_some(entity))
    }

    fn send_command(
        &mut self,
        world: &mut World,
        call: &Outgoing,
        is_request: bool,
    ) -> Result<(), String> {
        let Some(index) = self.schema.commands.index_of(call.type_id) else {
            let name = call.name;
            return Err(format!(
                "it is not registered; call `add_server_command` or `declare_server_command::<{name}>()`"
            ));
        };
        let command = &self.schema.commands[index];
        let unknown = |target| format!("{target} is not a networked entity");
        let target =
            call.target.map(|target| self.to_server(world, target).ok_or_else(|| unknown(target)));
        let target = target.transpose()?;
        let limits = self.settings.limits.shared;
        let payload =
            command.encode(&*call.value, limits.value, &mut |entity| self.to_server(world, entity));
        let payload = payload.map_err(|error| error.to_string())?;

        if is_request && self.pending.len() >= limits.pending_requests {
            return Err(format!(
                "{} requests are waiting for an answer already",
                limits.pending_requests
            ));
        }

        self.calls.count(
            MeteredCall { index, rate: command.options.rate },
            &limits,
            self.time_admitted,
            Slack::default(),
        )?;

        let request = is_request.then(|| self.pending.next_id());
        let message = CommandMessage { index, target, request, payload: &payload }.to_bytes();
        if !command.options.unreliable {
            self.send_writes(world, SendCause::Flush);
            self.send(message);
        } else if let Some(link) = self.admitted_link() {
            link.send_unreliable(message.into());
        }
        Ok(())
    }

    pub(crate) fn send_writes(&mut self, world: &mut World, cause: SendCause) {
        let Some(link) =
            self.link.filter(|_| self.patience.is_none()).and_then(|link| self.endpoint.link(link))
        else {
            return;
        };
        let (tick_interval, bounds) =
            (self.settings.send_interval, self.settings.limits.shared.value);
        let sender = Sender {
            schema: &self.schema,
            ids: &self.replicas.ids,
            link,
            tick_interval,
            bounds,
            cause,
        };
        self.replicas.owner_writes.send(world, sender);
    }

    /// Acknowledges motion, and asks the time.
    pub(crate) fn send_upkeep(&mut self) {
        while let Some(join) = self.replicas.loaded_already.pop() {
            self.send(ToServer::RoomLoaded(join).to_bytes());
        }
        let Some(link) = self.link.and_then(|link| self.endpoint.link(link)) else { return };
        for lane in [Lane::Unreliable, Lane::Reliable] {
            let acknowledgements = self.replicas.blocks.acknowledgements.on(lane);
            for chunk in acknowledgements.chunks(MotionAcks::PER_MESSAGE) {
                lane.send(link, MotionAcks(chunk.into()).to_bytes());
            }
            acknowledgements.clear();
        }
        if let Some(ping) = self.clock.ping(self.delay) {
            link.send_clock(ping.to_bytes());
        }
    }
}
