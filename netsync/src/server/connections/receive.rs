//! Takes what has arrived from clients, and hands each message to the part that deals with it.

use std::time::Duration;

use bevy_ecs::prelude::*;
use bevy_time::{Time, Virtual};

use super::{bans, commands, conduct, departures, handshake, peers, peers::Peer, resume};
use crate::{
    base::{
        clock::NetClock, ids::LinkId, malformed::Malformed, reason::DisconnectReason, report,
        running::Running, session::Current, strike::Offence,
    },
    link::{
        endpoint::{Flush, Incoming, LinkEnd},
        lane::Lane,
        reading::ClientDelays,
    },
    server::{PendingPing, Server, clock::ServerClock, motion::owner_writes, simulation::inputs},
    wire::{
        Reader,
        message::{CommandMessage, Farewell, Kind, Message, MotionAcks, Ping, ToServer},
    },
    world::sight::{rooms, view},
};

/// Advances the clock and handles all that has arrived. An error is the reason why the server can't
/// go on.
pub(crate) fn run(world: &mut World, elapsed: Duration) -> Result<(), DisconnectReason> {
    let game_elapsed = world.resource::<Time<Virtual>>().delta();
    let Some(server) = Running::<Server>::get_mut(world) else { return Ok(()) };
    server.clock.advance(elapsed, game_elapsed);
    let ServerClock { now, game_time, .. } = server.clock;
    let mut incoming = server.endpoint.receive(elapsed);
    server.note_silences();
    incoming.retain(|event| !server.take_acknowledgement(event));
    let mut clock = world.resource_mut::<NetClock>();
    clock.now = now;
    clock.shown = now;
    clock.game_time = game_time;

    // Each event may run game code, which may end the session.
    let current = Current::of(world);
    for event in incoming {
        if current.holds(world) {
            handle_event(world, event)?;
            world.flush();
        }
    }
    current.run(world, [|world: &mut World| handshake::update(world, elapsed)]);
    current.run(world, [|world: &mut World| departures::update(world, elapsed)]);
    current.run(world, [resume::remove_overdue]);
    if let Some(server) = Running::<Server>::get_mut(world) {
        // Only links within the process are flushed, so that a host's player is welcomed at once.
        server.endpoint.flush(Flush::InProcessOnly);
    }
    Ok(())
}

impl Server {
    /// Notes which clients have been heard in this frame, if any speed is being checked.
    fn note_silences(&mut self) {
        if !self.speed_checks.is_in_use() {
            return;
        }
        for peer in self.peers.iter_mut() {
            if self.endpoint.link(peer.link).is_some_and(|link| link.has_just_heard()) {
                peer.silences.note_heard(self.clock.now, self.speed_checks.last_unused);
            }
        }
    }

    /// Handles the event if it acknowledges motion, and returns whether it did. These come from
    /// every client in every tick and run no game code, so they skip the queue of events. A
    /// malformed one is left to that queue.
    fn take_acknowledgement(&mut self, event: &Incoming) -> bool {
        let Incoming::Unreliable(link, message) = event else { return false };
        let mut reader = Reader::new(message);
        if let Ok(Kind::Motion) = Kind::read(&mut reader)
            && let Some(peer) = self.peers.on_link_mut(*link)
            && let Ok(acks) = MotionAcks::read(&mut reader)
        {
            peer.motion.acknowledge(&acks);
            return true;
        }
        false
    }
}

fn handle_event(world: &mut World, event: Incoming) -> Result<(), DisconnectReason> {
    let Some(server) = Running::<Server>::get_mut(world) else { return Ok(()) };
    match event {
        Incoming::Opened(link) => server.expect_hello(link),
        Incoming::AddressChanged(link) => bans::follow_address(world, link),
        Incoming::Busy(link) => server.wait_longer_for_hello(link),
        Incoming::LongFrame(length) => {
            for peer in server.peers.iter_mut() {
                peer.standing.conduct.excuse_long_frame(length, server.clock.now);
            }
        }
        Incoming::Failed(reason) => return Err(reason),
        Incoming::Closed(link, end) => {
            let Some(client) = server.peers.client_on(link) else { return Ok(()) };
            match end {
                LinkEnd::Noticed(DisconnectReason::InvalidData { detail }) => {
                    drop_for_invalid_data(world, link, detail);
                }
                LinkEnd::Noticed(reason) => resume::connection_ended(world, client, reason),
                LinkEnd::Told(farewell) => {
                    resume::connection_ended(world, client, reason_for_leaving(farewell));
                }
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
        Incoming::Reliable(link, message) => handle_message(world, link, Lane::Reliable, &message),
        Incoming::Unreliable(link, message) => {
            handle_message(world, link, Lane::Unreliable, &message)
        }
    }
    Ok(())
}

/// Ends a connection that has broken the protocol itself, after which nothing more can be read.
fn drop_for_invalid_data(world: &mut World, link: LinkId, detail: String) {
    report::warn(world, (), format_args!("dropping a client that sent invalid data: {detail}"));
    let Some(server) = Running::<Server>::get_mut(world) else { return };
    let farewell = Farewell::Malformed(detail.clone());
    if let Some(client) = server.peers.client_on(link) {
        conduct::strike(world, client, Offence::Malformed { detail: detail.clone() });
        peers::remove(world, client, Some(&farewell), DisconnectReason::InvalidData { detail });
    } else {
        server.refuse(link, &farewell);
    }
}

/// What the game is told about a client that left with this farewell.
fn reason_for_leaving(farewell: Farewell) -> DisconnectReason {
    match farewell {
        Farewell::TimedOut => DisconnectReason::TimedOut,
        Farewell::TooSlow => DisconnectReason::TooSlow,
        Farewell::Malformed(detail) => DisconnectReason::InvalidData { detail },
        _ => DisconnectReason::Left,
    }
}

pub(super) fn handle_message(world: &mut World, link: LinkId, lane: Lane, message: &[u8]) {
    if let Err(error) = dispatch(world, link, lane, message) {
        drop_for_invalid_data(world, link, error.to_string());
    }
}

fn dispatch(world: &mut World, link: LinkId, lane: Lane, message: &[u8]) -> Result<(), Malformed> {
    let Some(server) = Running::<Server>::get_mut(world) else { return Ok(()) };
    let mut reader = Reader::new(message);
    let kind = Kind::read(&mut reader)?;
    if matches!(kind, Kind::Call | Kind::Write) && server.hold_for_move(link, lane, message) {
        return Ok(());
    }
    match (kind, server.peers.on_link_mut(link)) {
        (_, Some(peer)) if peer.dismissal.is_some() => {}
        (Kind::Frame | Kind::Farewell, _) => {
            return Err(Malformed::new("a client sent a server's message"));
        }
        (Kind::Control, None) => handshake::receive(world, link, ToServer::read(&mut reader)?),
        // An unreliable command can overtake the hello, and any message can follow a refusal.
        (Kind::Call | Kind::Motion | Kind::Write | Kind::Clock | Kind::Prediction, None) => {}
        (Kind::Control, Some(&mut Peer { client, .. })) => {
            handle_control(world, client, ToServer::read(&mut reader)?)?;
        }
        (Kind::Call, Some(peer)) => {
            if lane == Lane::Reliable {
                peer.standing.commands_received += 1;
            }
            let client = peer.client;
            commands::receive(world, client, CommandMessage::read(&mut reader)?)?;
        }
        (Kind::Write, Some(&mut Peer { client, id, .. })) => {
            owner_writes::receive(world, client, id, reader)?;
        }
        (Kind::Prediction, Some(&mut Peer { client, .. })) => {
            inputs::receive(world, client, reader)?
        }
        (Kind::Motion, Some(peer)) => peer.motion.acknowledge(&MotionAcks::read(&mut reader)?),
        (Kind::Clock, Some(peer)) => {
            let ping = Ping::read(&mut reader)?;
            let pending = PendingPing { sent_at: ping.sent_at, received_at: server.clock.now };
            server.pings.insert(link, pending);
            peer.delays = ClientDelays {
                round_trip: ping.round_trip,
                interpolation: ping.interpolation_delay,
            };
        }
    }
    Ok(())
}

/// Handles a control message from a client that has been admitted.
fn handle_control(world: &mut World, client: Entity, message: ToServer) -> Result<(), Malformed> {
    match message {
        ToServer::ReleaseSnapshot => {
            if let Some(view) = view::edit(world, client) {
                view.held = false;
            }
        }
        ToServer::RoomLoaded(join) => rooms::mark_loaded(world, client, join),
        ToServer::CallsReceived(count) => {
            if let Some(server) = Running::<Server>::get_mut(world)
                && let Some(peer) = server.peers.get_mut(client)
            {
                peer.frames.outbox.confirm(count);
            }
        }
        ToServer::Departure(id, news) => departures::receive(world, client, id, news),
        ToServer::Protocol(_)
        | ToServer::Ticket(_)
        | ToServer::Hello(_)
        | ToServer::MovePass(_)
        | ToServer::MoveSecret(_)
        | ToServer::MoveTicket(_) => {
            return Err(Malformed::new("a second hello"));
        }
    }
    Ok(())
}
