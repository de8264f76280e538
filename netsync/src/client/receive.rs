//! Takes what the server has sent since the game's last frame, and handles it in order.

use std::time::Duration;

use bevy_ecs::prelude::*;
use bytes::Bytes;

use super::{
    Client,
    connection::{OUT_OF_TURN, courier::Courier, farewell, handshake},
    decode::apply,
    prediction,
    replicas::{disabling, level_objects},
};
use crate::{
    base::{
        clock::NetClock,
        malformed::Malformed,
        pace::LONGEST_STEP,
        reason::DisconnectReason,
        running::Running,
        session,
        session::{Current, Deferred},
        settings::Settings,
        time::Tick,
    },
    link::{endpoint::Incoming, lane::Lane},
    wire::{
        Reader,
        confirmation::Confirmation,
        frame::Frame,
        message::{Kind, Message, Motion, Pong, ToClient, UnreliableRpc},
        moves::FromTarget,
    },
    world::lifecycle::JoinProgress,
};

/// This many unreliable RPCs may wait for a late frame. Further ones are dropped.
const MAX_EARLY_RPCS: usize = 4096;

/// An unreliable RPC that waits for the frame that it follows.
pub(super) struct EarlyRpc {
    /// The tick of that frame.
    pub(super) after: Tick,
    pub(super) section: Bytes,
}

/// What has arrived, and is yet to be handled.
#[derive(Default)]
struct Inbox {
    reliable: Vec<Bytes>,
    /// The motion messages from the unreliable lane, without their kind. They are best read after
    /// the frames.
    motion: Vec<Bytes>,
    /// Whether any message has come.
    has_news: bool,
    /// Why the connection has ended, if it has.
    ending: Option<DisconnectReason>,
}

/// Handles all that has arrived. An error is the reason why the session has to end, and a courier has
/// the connection to the server on which the player goes on.
pub(crate) fn receive(
    world: &mut World,
    elapsed: Duration,
) -> Result<Option<Box<Courier>>, DisconnectReason> {
    let current = Current::of(world);
    let result = try_receive(world, elapsed, current);
    let is_current = current.holds(world);
    let Some(client) = Running::<Client>::get_mut(world).filter(|_| is_current) else {
        return Ok(None);
    };
    let Client { mover, connection, settings, schema, .. } = client;
    match result {
        Ok(()) => Ok(mover.update(elapsed, connection, settings, schema)),
        Err(reason) => match mover.lose_source() {
            Some(courier) => Ok(Some(courier)),
            None => handshake::reconnect(world, reason).map(|()| None),
        },
    }
}

/// An error is the reason why the connection has ended.
fn try_receive(
    world: &mut World,
    elapsed: Duration,
    current: Current,
) -> Result<(), DisconnectReason> {
    let Some(client) = Running::<Client>::get_mut(world) else { return Ok(()) };
    client.clock.advance(elapsed);
    let inbox = client.poll(elapsed)?;
    client.connection.advance(elapsed);
    if inbox.has_news {
        client.connection.note_message();
    }
    Running::<Client>::with(world, |client, world| client.keep_time(world, elapsed));

    disabling::begin_frame(world);

    // From here on game code runs, which may end the session.
    level_objects::disable_unshown(world);
    apply::heal(world, elapsed, current)?;
    apply::due_rpcs(world, current)?;
    for message in inbox.reliable {
        if current.holds(world) {
            read_reliable(world, &message, current)?;
        }
    }
    apply::local_changes(world, current)?;
    let motion_tick = read_motion_and_play_due(world, &inbox.motion, current)?;
    prediction::grants::follow(world, current)?;
    if !current.holds(world) {
        return Ok(());
    }

    let has_joined = world.resource::<JoinProgress>().complete;
    let Some(client) = Running::<Client>::get_mut(world) else { return Ok(()) };
    let latest_tick = motion_tick.max(client.frame.tick);
    let has_given_up = client.connection.has_given_up();
    if inbox.ending.as_ref().map_or(has_given_up, |reason| *reason == DisconnectReason::NoServer) {
        client.connection.log_silent_address();
    }
    let timed_out = if has_joined { client.expire_requests(elapsed) } else { Vec::new() };
    let mut clock = world.resource_mut::<NetClock>();
    clock.tick = clock.tick.max(latest_tick.0);
    session::run_all(world, timed_out);
    match inbox.ending {
        Some(reason) => Err(reason),
        None if has_given_up => Err(DisconnectReason::NoServer),
        None => Ok(()),
    }
}

impl Client {
    /// Takes all that the endpoint has. The unreliable RPCs are set aside before any frame is read,
    /// so that each can run within the frame that it follows.
    fn poll(&mut self, elapsed: Duration) -> Result<Inbox, Malformed> {
        let mut inbox = Inbox::default();
        for event in self.connection.receive(elapsed) {
            inbox.has_news |= matches!(event, Incoming::Reliable(..) | Incoming::Unreliable(..));
            match event {
                Incoming::Opened(link) => self.connection.open(link, &self.settings, &self.schema),
                Incoming::Reliable(_, message) => inbox.reliable.push(message),
                Incoming::Unreliable(_, message) => self.sort_unreliable(&message, &mut inbox)?,
                Incoming::Closed(_, end) => {
                    let reason = farewell::why_it_ended(end, &self.settings, &self.schema);
                    inbox.ending.get_or_insert(reason);
                }
                Incoming::Failed(reason) => {
                    inbox.ending.get_or_insert(reason);
                }
                Incoming::Busy(_) => self.connection.note_busy_server(&self.settings),
                Incoming::AddressChanged(_) | Incoming::Flooded(_) | Incoming::LongFrame(_) => {}
            }
        }
        Ok(inbox)
    }

    fn sort_unreliable(&mut self, message: &Bytes, inbox: &mut Inbox) -> Result<(), Malformed> {
        let mut reader = Reader::new(message);
        match Kind::read(&mut reader)? {
            Kind::Motion => inbox.motion.push(message.slice_ref(reader.rest())),
            Kind::Clock => self.clock.pong(Pong::read(&mut reader)?),
            // One that has overtaken the welcome is sent again.
            Kind::Prediction if !self.connection.is_admitted() => {}
            Kind::Prediction => self.take_confirmation(Confirmation::read(&mut reader)?)?,
            Kind::Call if self.early_rpcs.len() == MAX_EARLY_RPCS => {}
            Kind::Call => {
                let rpc = UnreliableRpc::read(&mut reader)?;
                let section = message.slice_ref(rpc.section);
                self.early_rpcs.push(EarlyRpc { after: rpc.after, section });
            }
            _ => return Err(Malformed::new("a reliable message came unreliably")),
        }
        Ok(())
    }

    /// Lets time pass for the open requests of a player who has joined, and returns the endings of
    /// those that time out. Answers wait while the player joins, loads or reconnects, and during a long
    /// frame of the server's, and so do the deadlines.
    fn expire_requests(&mut self, elapsed: Duration) -> Vec<Deferred> {
        let is_cut_off = !self.connection.is_admitted()
            || self.connection.expects_outage()
            || self.connection.is_server_busy;
        if elapsed.is_zero() || !self.replicas.loading.is_empty() || is_cut_off {
            return Vec::new();
        }
        self.pending.expire(elapsed.min(LONGEST_STEP))
    }
}

/// Handles one message from the reliable lane.
fn read_reliable(world: &mut World, message: &[u8], current: Current) -> Result<(), Malformed> {
    let Some(client) = Running::<Client>::get_mut(world) else { return Ok(()) };
    let is_admitted = client.connection.is_admitted();
    let mut reader = Reader::new(message);
    match Kind::read(&mut reader)? {
        Kind::Control => match ToClient::read(&mut reader)? {
            ToClient::Wait(time) if !is_admitted => {
                let patience = time.saturating_add(client.settings.connect_timeout);
                client.connection.wait_for_welcome(patience);
                Ok(())
            }
            ToClient::Welcome(welcome) if !is_admitted => handshake::accept_welcome(world, welcome),
            ToClient::CommandsReceived(count) if is_admitted => {
                client.connection.confirm_commands(count);
                Ok(())
            }
            ToClient::Departure(id, message) if is_admitted && !client.replicas.on_host => {
                Running::<Client>::with(world, |client, world| {
                    client.mover.obey(
                        id,
                        message,
                        &mut client.connection,
                        world.resource::<Settings>(),
                    );
                });
                Ok(())
            }
            // The player has come here after the server that would want this was gone.
            ToClient::Arrival(FromTarget::Receipt { .. }) if !is_admitted => Ok(()),
            _ => Err(OUT_OF_TURN),
        },
        Kind::Frame if is_admitted => {
            // The hooks of the frame before may have loaded a level.
            apply::local_changes(world, current)?;
            apply::frame(world, Frame::read(&mut reader)?, current)
        }
        Kind::Prediction if is_admitted => {
            client.take_confirmation(Confirmation::read(&mut reader)?)
        }
        Kind::Motion if is_admitted => apply::step(world, current, |decoder| {
            decoder.read_motion(Motion::read(&mut reader)?, Lane::Reliable)?;
            Ok(())
        }),
        _ => Err(OUT_OF_TURN),
    }
}

/// In one step, reads the motion from the unreliable lane and carries out what the interpolated
/// time has reached. Returns the latest tick that the motion brought.
fn read_motion_and_play_due(
    world: &mut World,
    messages: &[Bytes],
    current: Current,
) -> Result<Tick, Malformed> {
    let mut latest = Tick::NEVER;
    let has_work = !messages.is_empty()
        || Running::<Client>::get(world).is_some_and(|client| !client.schedule.is_empty());
    if has_work {
        apply::step(world, current, |decoder| {
            for message in messages {
                let motion = Motion::read(&mut Reader::new(message))?;
                latest = latest.max(decoder.read_motion(motion, Lane::Unreliable)?);
            }
            decoder.play_due()
        })?;
    }
    Ok(latest)
}
