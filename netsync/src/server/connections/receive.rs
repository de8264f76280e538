//! What clients send: hellos, requests for state, and commands.

use std::time::Duration;

use bevy_ecs::prelude::*;

use super::{conduct, handshake, peers, peers::Peer};
use crate::{
    base::{
        call_meter::MeteredCall,
        clock::NetClock,
        ids::LinkId,
        malformed::Malformed,
        markers::Networked,
        reason::DisconnectReason,
        report,
        running::Running,
        session::{Current, Deferred},
        strike::Offence,
    },
    link::{
        endpoint::{Incoming, LinkEnd},
        reading::ClientDelays,
    },
    schema::{
        call_type::{CallType, Envelope},
        requests::Ticket,
    },
    server::{Server, motion::owner_writes, networked_only},
    wire::{
        Reader,
        message::{CommandMessage, Farewell, Kind, Message, MotionAcks, Ping, ToServer},
    },
    world::{
        components::OwnedBy,
        sight::{rooms, view},
    },
};

/// Handles all that has arrived. An error is the reason why the server can't go on.
pub(crate) fn run(world: &mut World, elapsed: Duration) -> Result<(), DisconnectReason> {
    let Some(server) = Running::<Server>::get_mut(world) else { return Ok(()) };
    server.clock.advance(elapsed);
    let now = server.clock.now;
    let mut incoming = server.endpoint.receive(elapsed);
    incoming.retain(|event| !server.take_acknowledgement(event));
    let mut clock = world.resource_mut::<NetClock>();
    (clock.now, clock.shown) = (now, now);
    let current = Current::of(world);
    for event in incoming {
        if current.holds(world) {
            handle(world, event)?;
            world.flush();
        }
    }
    current.run(world, [|world: &mut World| handshake::update(world, elapsed)]);
    current.run(world, [peers::give_up_on_the_absent]);
    if let Some(server) = Running::<Server>::get_mut(world) {
        // A host's player hears its welcome in this same frame.
        server.endpoint.flush(false);
    }
    Ok(())
}

fn handle(world: &mut World, event: Incoming) -> Result<(), DisconnectReason> {
    let Some(server) = Running::<Server>::get_mut(world) else { return Ok(()) };
    match event {
        Incoming::Opened(link) => server.expect_hello(link),
        Incoming::Failed(reason) => return Err(reason),
        Incoming::Closed(link, ending) => {
            let Some(client) = server.peers.client_on(link) else { return Ok(()) };
            let (is_told, reason) = (matches!(ending, LinkEnd::Told(_)), why_it_left(ending));
            match &reason {
                DisconnectReason::InvalidData { detail } if !is_told => {
                    drop_for(world, link, detail.clone())
                }
                _ => peers::lose(world, client, reason),
            }
        }
        Incoming::Flooded(link) => {
            let detail =
                format!("over {} bytes a second", server.settings.limits.shared.bytes_per_second);
            match server.peers.client_on(link) {
                Some(client) => conduct::strike(world, client, Offence::Flood { detail }),
                None => server.refuse(link, &Farewell::Malformed(detail)),
            }
        }
        Incoming::Reliable(link, message) | Incoming::Unreliable(link, message) => {
            if let Err(error) = read(world, link, Reader::new(&message)) {
                drop_for(world, link, error.to_string());
            }
        }
    }
    Ok(())
}

/// For what breaks the protocol itself, after which nothing more can be read.
fn drop_for(world: &mut World, link: LinkId, detail: String) {
    report::warn(world, (), format_args!("dropping a client that sent invalid data: {detail}"));
    let Some(server) = Running::<Server>::get_mut(world) else { return };
    let farewell = Farewell::Malformed(detail.clone());
    let Some(client) = server.peers.client_on(link) else { return server.refuse(link, &farewell) };
    conduct::strike(world, client, Offence::Malformed { detail: detail.clone() });
    peers::remove(world, client, Some(&farewell), DisconnectReason::InvalidData { detail });
}

fn why_it_left(ending: LinkEnd) -> DisconnectReason {
    match ending {
        LinkEnd::Noticed(reason) => reason,
        LinkEnd::Told(Farewell::TimedOut) => DisconnectReason::TimedOut,
        LinkEnd::Told(Farewell::TooSlow) => DisconnectReason::TooSlow,
        LinkEnd::Told(Farewell::Malformed(detail)) => DisconnectReason::InvalidData { detail },
        LinkEnd::Told(_) => DisconnectReason::Left,
    }
}

fn read(world: &mut World, link: LinkId, mut reader: Reader) -> Result<(), Malformed> {
    let Some(server) = Running::<Server>::get_mut(world) else { return Ok(()) };
    let peer = server.peers.client_on(link).and_then(|client| server.peers.get_mut(client));
    match (Kind::read(&mut reader)?, peer) {
        (_, Some(peer)) if peer.dismissal.is_some() => {}
        (Kind::Control, None) => handshake::greet(world, link, ToServer::read(&mut reader)?),
        (Kind::Control, Some(peer)) => match ToServer::read(&mut reader)? {
            ToServer::ReleaseSnapshot => {
                let client = peer.client;
                view::edit(world, client).into_iter().for_each(|view| view.held = false);
            }
            ToServer::RoomLoaded(join) => {
                let client = peer.client;
                rooms::mark_loaded(world, client, join);
            }
            ToServer::Protocol(_) | ToServer::Hello(_) => {
                return Err(Malformed::new("a second hello"));
            }
        },
        // An unreliable command can overtake the hello, and any can follow a refusal.
        (Kind::Call | Kind::Motion | Kind::Write | Kind::Clock, None) => {}
        (Kind::Motion, Some(peer)) => peer.motion.acknowledge(&MotionAcks::read(&mut reader)?),
        (Kind::Clock, Some(peer)) => {
            let ping = Ping::read(&mut reader)?;
            server.pings.insert(link, (ping.sent_at, server.clock.now));
            peer.delays = ClientDelays {
                round_trip: ping.round_trip,
                interpolation: ping.interpolation_delay,
            };
        }
        (Kind::Write, Some(&mut Peer { client, id, .. })) => {
            owner_writes::receive(world, client, id, reader)?
        }
        (Kind::Call, Some(peer)) => {
            let (client, call) = (peer.client, CommandMessage::read(&mut reader)?);
            let prepared =
                Running::<Server>::with(world, |server, world| server.prepare(world, client, call));
            match prepared.transpose()? {
                Some(Ok(run)) => run(world),
                Some(Err(Some(offence))) => conduct::strike(world, client, offence),
                _ => {}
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
        if let Ok(Kind::Motion) = Kind::read(&mut reader)
            && let Some(client) = self.peers.client_on(*link)
            && let Some(peer) = self.peers.get_mut(client)
            && let Ok(acks) = MotionAcks::read(&mut reader)
        {
            peer.motion.acknowledge(&acks);
            return true;
        }
        false
    }

    /// Checks and decodes a command. One that is refused is logged, and may be an offence.
    fn prepare(
        &mut self,
        world: &World,
        client: Entity,
        call: CommandMessage,
    ) -> Result<Result<Deferred, Option<Offence>>, Malformed> {
        let command = self.schema.commands.get(call.index);
        let command =
            command.filter(|command| command.options.on.is_some() == call.target.is_some());
        let command =
            command.filter(|command| command.options.answers.is_some() == call.request.is_some());
        let command = command.ok_or(Malformed::new("an unknown command"))?;
        let Some(peer) = self.peers.get_mut(client) else { return Ok(Err(None)) };
        let (limits, now) = (&self.settings.limits.shared, self.clock.now);
        let counted = peer.conduct.count_call(
            MeteredCall { index: call.index, rate: command.options.rate },
            call.request.is_some(),
            limits,
            (now, self.settings.timeout),
        );
        let (name, id) = (&command.identity.name, peer.id);
        let ticket = call.request.map(|number| {
            Ticket::new(&self.answers, peer.link, number, peer.conduct.requests.clone())
        });
        let fail = |problem: &str| ticket.iter().for_each(|ticket| ticket.fail(problem));
        let refuse = |problem: &dyn std::fmt::Display| {
            fail(&format!("the server refused it: {problem}"));
            report::warn(world, name, format_args!("refused `{name}` from client {id}: {problem}"));
        };

        if let Err(conduct::Excess { problem, is_flood }) = counted {
            refuse(&problem);
            return Ok(Err(
                is_flood.then(|| Offence::Flood { detail: format!("`{name}`: {problem}") })
            ));
        }
        if let Some(target) = call.target {
            // A despawn may cross any command on its way.
            if world.get_entity(target).is_err() {
                fail("its target is gone");
                return Ok(Err(None));
            }
            let sees = peer.frames.sees(&self.groups, target);
            if let Err(problem) = check_target(world, command, client, target, sees) {
                refuse(&format_args!("{target} {problem}"));
                // All else can change while a command is on its way.
                let is_theirs = world.get(target) == Some(&OwnedBy(client))
                    || self.former_owners.had(client, target, now);
                let is_offence = !is_theirs && !command.options.any_client;
                return Ok(Err(
                    is_offence.then(|| Offence::NotTheirs { command: name.clone(), target })
                ));
            }
        }
        let Some(handler) = &command.handler else {
            refuse(&"it is only declared here; call `add_server_command`");
            return Ok(Err(None));
        };
        let mut map = |entity| Some(networked_only(world, entity));
        let envelope = Envelope {
            sender: Some((client, id)),
            target: call.target,
            ticket: ticket.clone(),
            bounds: limits.value,
        };
        Ok(handler(call.payload, &mut map, envelope)
            .inspect_err(|error| refuse(error))
            .map_err(|error| Some(Offence::Malformed { detail: format!("`{name}`: {error}") })))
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
