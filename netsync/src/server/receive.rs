//! What clients send: hellos, requests for state, and commands.

use std::time::Duration;

use bevy_ecs::prelude::*;

use super::{
    Server, networked_only, owner_writes,
    peers::{self, Peer},
};
use crate::{
    DisconnectReason, NetClock, Networked, OwnedBy, report,
    requests::Ticket,
    rooms,
    schema::{
        Deferred,
        call::{CallType, Envelope},
    },
    session::{self, Current},
    slot::Slot,
    transport::endpoint::{Ending, Incoming, LinkId},
    view,
    wire::{
        Malformed, Reader,
        message::{self, CallMessage, Farewell, Kind, ToServer},
    },
};

pub(crate) fn run(world: &mut World, elapsed: Duration) {
    let Some(server) = Slot::<Server>::get_mut(world) else { return };
    server.published.tracks.now += elapsed;
    let now = server.published.tracks.now;
    let mut incoming = server.endpoint.receive(elapsed);
    incoming.retain(|event| !server.take_acknowledgement(event));
    let mut clock = world.resource_mut::<NetClock>();
    (clock.now, clock.shown) = (now, now);
    let current = Current::of(world);
    current.run(world, incoming.into_iter().map(|event| |world: &mut World| handle(world, event)));
    if let Some(server) = Slot::<Server>::get_mut(world) {
        server.expire_greetings(elapsed);
        // A host's player hears its welcome in this same frame.
        server.endpoint.flush(false);
    }
}

fn handle(world: &mut World, event: Incoming) {
    let Some(server) = Slot::<Server>::get_mut(world) else { return };
    let (link, farewell, reason) = match event {
        Incoming::Opened(link) => return server.expect_hello(link),
        Incoming::Failed(reason) => return session::end(world, reason),
        Incoming::Closed(link, ending) => (link, None, why_it_left(ending)),
        Incoming::Reliable(link, message) | Incoming::Unreliable(link, message) => {
            let Err(error) = read(world, link, Reader::new(&message)) else { return };
            report::warn(
                world,
                (),
                format_args!("dropping a client that sent invalid data: {error}"),
            );
            (link, Some(Farewell::Malformed(error.to_string())), error.into())
        }
    };
    let Some(server) = Slot::<Server>::get_mut(world) else { return };
    match (server.peers.client_on(link), farewell) {
        (Some(client), farewell) => peers::remove(world, client, farewell.as_ref(), reason),
        (None, Some(farewell)) => server.endpoint.close(link, &farewell),
        (None, None) => {}
    }
}

fn why_it_left(ending: Ending) -> DisconnectReason {
    match ending {
        Ending::Noticed(reason) => reason,
        Ending::Told(Farewell::TimedOut) => DisconnectReason::TimedOut,
        Ending::Told(Farewell::TooSlow) => DisconnectReason::TooSlow,
        Ending::Told(Farewell::Malformed(detail)) => DisconnectReason::InvalidData { detail },
        Ending::Told(_) => DisconnectReason::Left,
    }
}

fn read(world: &mut World, link: LinkId, mut reader: Reader) -> Result<(), Malformed> {
    let Some(server) = Slot::<Server>::get_mut(world) else { return Ok(()) };
    let peer = server.peers.client_on(link).and_then(|client| server.peers.get_mut(client));
    match (Kind::read(&mut reader)?, peer) {
        (_, Some(peer)) if peer.dismissal.is_some() => {}
        (Kind::Control, None) => peers::greet(world, link, message::decode(reader)?),
        (Kind::Control, Some(peer)) => match message::decode(reader)? {
            ToServer::ReleaseSnapshot => {
                let client = peer.client;
                view::edit(world, client).into_iter().for_each(|view| view.held = false);
            }
            ToServer::RoomLoaded(join) => {
                let client = peer.client;
                rooms::mark_loaded(world, client, join);
            }
            ToServer::Protocol(_) | ToServer::Hello { .. } => {
                return Err(Malformed::new("a second hello"));
            }
        },
        // An unreliable command can overtake the hello, and any can follow a refusal.
        (Kind::Call | Kind::Motion | Kind::Write | Kind::Clock, None) => {}
        (Kind::Motion, Some(peer)) => peer.feed.acknowledge(&mut reader)?,
        (Kind::Clock, Some(_)) => {
            _ = server.pings.insert(link, (reader.varint()?, server.published.tracks.now))
        }
        (Kind::Write, Some(&mut Peer { client, id, .. })) => {
            owner_writes::receive(world, client, id, reader)?
        }
        (Kind::Call, Some(peer)) => {
            let (client, call) = (peer.client, CallMessage::read(&mut reader)?);
            let prepared =
                Slot::<Server>::get(world).map(|server| server.prepare(world, client, call));
            if let Some(run) = prepared.transpose()?.flatten() {
                run(world);
            }
        }
        (Kind::Frame | Kind::Farewell, _) => {
            return Err(Malformed::new("a client sent a server's message"));
        }
    }
    Ok(())
}

impl Server {
    /// These come from every client in every tick and run no game code, so they skip the queue.
    /// A malformed one is left to it.
    fn take_acknowledgement(&mut self, event: &Incoming) -> bool {
        let Incoming::Unreliable(link, message) = event else { return false };
        let mut reader = Reader::new(message);
        matches!(Kind::read(&mut reader), Ok(Kind::Motion))
            && (self.peers.client_on(*link).and_then(|client| self.peers.get_mut(client)))
                .is_some_and(|peer| peer.feed.acknowledge(&mut reader).is_ok())
    }

    /// Checks and decodes a command. One that is refused is logged, and costs no connection.
    fn prepare(
        &self,
        world: &World,
        client: Entity,
        call: CallMessage,
    ) -> Result<Option<Deferred>, Malformed> {
        let command = self.schema.commands.get(call.index);
        let command =
            command.filter(|command| command.options.on.is_some() == call.target.is_some());
        let command =
            command.filter(|command| command.options.answers.is_some() == call.stamp.is_some());
        let command = command.ok_or(Malformed::new("an unknown command"))?;
        let Some(peer) = self.peers.get(client) else { return Ok(None) };
        let (name, id) = (&command.identity.name, peer.id);
        let ticket = call.stamp.map(|number| Ticket::new(&self.answers, client, number));
        let fail = |problem: &str| ticket.iter().for_each(|ticket| ticket.fail(problem));
        let refuse = |problem: &dyn std::fmt::Display| {
            fail(&format!("the server refused it: {problem}"));
            report::warn(world, name, format_args!("refused `{name}` from client {id}: {problem}"));
        };

        if let Some(target) = call.target {
            // A despawn may cross any command on its way.
            if world.get_entity(target).is_err() {
                fail("its target is gone");
                return Ok(None);
            }
            let sees = peer.stream.sees(&self.groups, target);
            if let Err(problem) = check_target(world, command, client, target, sees) {
                refuse(&format_args!("{target} {problem}"));
                return Ok(None);
            }
        }
        let Some(handler) = &command.handler else {
            refuse(&"it is only declared here; call `add_server_command`");
            return Ok(None);
        };
        let mut map = |entity| Some(networked_only(world, entity));
        let envelope =
            Envelope { sender: Some((client, id)), target: call.target, ticket: ticket.clone() };
        Ok(handler(call.payload, &mut map, envelope).inspect_err(|error| refuse(error)).ok())
    }
}

fn check_target(
    world: &World,
    command: &CallType,
    client: Entity,
    target: Entity,
    sees: bool,
) -> Result<(), String> {
    let owns = world.get::<OwnedBy>(target) == Some(&OwnedBy(client));
    match &command.options.on {
        _ if world.get::<Networked>(target).is_none() => Err("is not a networked entity".into()),
        _ if !owns && !command.options.any_client => {
            Err("is not theirs; `#[sync(any_client)]` would allow that".into())
        }
        _ if !owns && !sees => Err("is out of their scope".into()),
        Some(on) if !(on.is_on)(world, target) => Err(format!("has no `{}`", on.name)),
        _ => Ok(()),
    }
}
