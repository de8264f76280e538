//! What a player sends: commands, its own writes, and the upkeep of the connection.

use bevy_ecs::prelude::*;

use crate::{
    base::{call_meter::MeteredCall, markers::Networked, report, running::Running, session::later},
    client::{
        Client,
        owner::{SendCause, Sender},
    },
    link::lane::Lane,
    schema::{
        call_type::Outgoing,
        requests::{Finish, RequestEnd},
    },
    wire::message::{CommandMessage, Message, MotionAcks, ToServer},
    world::{
        lifecycle::{SendingCommand, is_remote_client},
        simulation,
    },
};

/// Sends a command, or logs why it can't be sent. A request comes with the `finish` that ends it.
pub(crate) fn command(world: &mut World, call: Outgoing, finish: Option<Finish>) {
    let is_request = finish.is_some();
    let sent = if simulation::is_running(world) {
        let problem = "`send_command` is called in `Simulate`, which the server runs too and a replay runs again; \
                       use a `once` field of an input, or send it from `Update`";
        Some(Err(problem.into()))
    } else {
        if is_remote_client(world) {
            world.trigger(SendingCommand);
            world.flush();
        }
        Running::<Client>::with(world, |client, world| {
            client.send_command(world, &call, is_request)
        })
    };
    let problem = match &sent {
        Some(Ok(())) => None,
        Some(Err(problem)) => Some(problem.as_str()),
        None => Some("this machine has no connected player"),
    };
    if let Some(problem) = problem {
        report::error(world, call.type_id, format_args!("can't send `{}`: {problem}", call.name));
    }

    let Some(finish) = finish else { return };
    let how = match (sent, Running::<Client>::get_mut(world)) {
        (Some(Ok(())), Some(client)) => {
            client.pending.add(call, finish, client.settings.request_timeout);
            return;
        }
        (Some(Err(problem)), _) => RequestEnd::Failed(problem),
        _ => RequestEnd::Disconnected,
    };
    // The request ends in the next frame, so that an observer which tries again can't recurse
    // without end.
    later(world, finish.0(call.value, call.target, how));
}

/// Asks the server for the snapshot that the player had it hold back.
pub(crate) fn release_snapshot(world: &mut World) {
    if let Some(client) = Running::<Client>::get_mut(world) {
        client.connection.release_snapshot();
    }
}

/// Tells the server that the game has loaded a room. The player may have been moved on meanwhile,
/// so a room that it isn't loading is no mistake.
pub(crate) fn room_loaded(world: &mut World, room: Entity) {
    if let Some(client) = Running::<Client>::get_mut(world)
        && let Some(join) = client.replicas.loading.remove(&room)
    {
        client.connection.send(ToServer::RoomLoaded(join).to_bytes());
    }
}

impl Client {
    /// The server's id for an entity that the player refers to.
    fn to_server(&self, world: &World, entity: Entity) -> Option<Entity> {
        self.replicas.ids.server_id(entity).or_else(|| {
            // A host's game can name an entity before it is published.
            let is_unpublished = self.replicas.on_host && world.get::<Networked>(entity).is_some();
            is_unpublished.then_some(entity)
        })
    }

    /// An error says why the command can't be sent.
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
        let limits = self.settings.limits.shared;

        let target = call.target.and_then(|local| self.to_server(world, local));
        if let Some(local) = call.target
            && target.is_none()
        {
            return Err(format!("{local} is not a networked entity"));
        }
        let payload = command
            .encode(&*call.value, limits.value, &mut |entity| self.to_server(world, entity))
            .map_err(|error| error.to_string())?;
        if is_request && self.pending.len() >= limits.pending_requests {
            return Err(format!(
                "{} requests are waiting for an answer already",
                limits.pending_requests
            ));
        }
        self.connection.count_call(MeteredCall { index, rate: command.options.rate }, &limits)?;

        let request = is_request.then(|| self.pending.next_id());
        let message = CommandMessage { index, target, request, payload: &payload }.to_bytes();
        if !command.options.unreliable {
            // A reliable command comes after its sender's earlier writes.
            self.send_writes(world, SendCause::BeforeMessage);
            self.connection.send_command(message);
        } else if let Some(link) = self.connection.admitted_link() {
            link.send_unreliable(message.into());
        }
        Ok(())
    }

    /// Sends the player's writes to `from_owner` fields, if it is admitted.
    pub(crate) fn send_writes(&mut self, world: &mut World, cause: SendCause) {
        let Some(link) = self.connection.admitted_link() else { return };
        let sender = Sender {
            schema: &self.schema,
            ids: &self.replicas.ids,
            link,
            tick_interval: self.settings.send_interval,
            bounds: self.settings.limits.shared.value,
            cause,
        };
        self.replicas.owner_writes.send(world, sender);
    }

    /// Repeats any `RoomLoaded` that was lost, acknowledges calls and motion, and asks the server's time.
    pub(crate) fn send_upkeep(&mut self) {
        while let Some(join) = self.replicas.loaded_already.pop() {
            self.connection.send(ToServer::RoomLoaded(join).to_bytes());
        }
        self.connection.confirm_calls();
        let Some(link) = self.connection.link() else { return };
        if self.replicas.owner_writes.has_max_speed {
            link.keep_heartbeat();
        }
        for lane in [Lane::Unreliable, Lane::Reliable] {
            let acknowledgements = self.replicas.blocks.acknowledgements.on(lane);
            for chunk in acknowledgements.chunks(MotionAcks::PER_MESSAGE) {
                lane.send(link, MotionAcks(chunk.into()).to_bytes());
            }
            acknowledgements.clear();
        }
        if let Some(ping) = self.clock.ping(self.interpolation_delay) {
            link.send_clock(ping.to_bytes());
        }
    }
}
