//! A player's side of the connection, on a client and on a host alike.

mod apply;
mod decode;
mod local_writes;
mod references;
pub(crate) mod replicas;
pub(crate) mod send;

use std::{collections::VecDeque, sync::Arc, time::Duration};

use bevy_ecs::prelude::*;
use bytes::Bytes;

use crate::{
    ClientId, ConnectionState, DisconnectReason, LocalClient,
    plugin::Settings,
    schema::Schema,
    session::{self, Current},
    slot::Slot,
    transport::endpoint::{Ending, Endpoint, Incoming, LONGEST_STEP, LinkId},
    wire::{
        Malformed, Reader,
        link::Link,
        message::{self, Farewell, Kind, PROTOCOL, ToClient, ToServer},
    },
};
use local_writes::LocalWrites;
use replicas::Replicas;

/// Unreliable RPCs that may wait for a late frame; older ones are dropped.
const MAX_EARLY_RPCS: usize = 4096;

pub(crate) struct Client {
    endpoint: Endpoint,
    pub(crate) schema: Arc<Schema>,
    settings: Settings,
    link: Option<LinkId>,
    /// Reliable messages, the hello first, that wait for the link to open.
    unsent: Vec<Vec<u8>>,
    /// Until the server's welcome: how long it has left.
    patience: Option<Duration>,
    /// The tick of the latest frame.
    tick: u64,
    /// Unreliable RPCs, as sections, and the frame that each follows.
    early_rpcs: VecDeque<(u64, Bytes)>,
    pub(crate) replicas: Replicas,
    local_writes: Option<LocalWrites>,
}

impl Client {
    pub(crate) fn new(
        world: &mut World,
        schema: Arc<Schema>,
        settings: Settings,
        endpoint: Endpoint,
        on_host: bool,
        hold: bool,
    ) -> Self {
        let hello = ToServer::Hello {
            version: settings.version.clone(),
            schema: schema.fingerprint(),
            hold,
        };
        let unsent =
            [ToServer::Protocol(PROTOCOL), hello].map(|m| message::encode(Kind::Control, &m));
        Self {
            endpoint,
            link: None,
            unsent: unsent.into(),
            patience: Some(settings.connect_timeout),
            tick: 0,
            early_rpcs: VecDeque::new(),
            replicas: Replicas::new(schema.clone(), on_host),
            local_writes: (cfg!(debug_assertions) && !on_host)
                .then(|| LocalWrites::new(world, &schema)),
            settings,
            schema,
        }
    }

    #[cfg(feature = "testing")]
    pub(crate) fn is_busy(&self) -> bool {
        self.endpoint.has_backlog()
    }

    fn link(&mut self) -> Option<&mut Link> {
        self.endpoint.link(self.link?)
    }

    fn send(&mut self, message: Vec<u8>) {
        match self.link() {
            Some(link) => link.send(&message),
            None => self.unsent.push(message),
        }
    }

    fn open(&mut self, link: LinkId) {
        self.link.get_or_insert(link);
        std::mem::take(&mut self.unsent).into_iter().for_each(|message| self.send(message));
    }

    fn hold_rpc(&mut self, message: &Bytes) -> Result<(), Malformed> {
        let mut reader = Reader::new(message);
        if Kind::read(&mut reader)? != Kind::Call {
            return Err(Malformed::new("a reliable message came unreliably"));
        }
        if self.early_rpcs.len() == MAX_EARLY_RPCS {
            self.early_rpcs.pop_front();
        }
        self.early_rpcs.push_back((reader.varint()?, message.slice_ref(reader.rest())));
        Ok(())
    }

    fn why_it_ended(&self, ending: Ending) -> DisconnectReason {
        let farewell = match ending {
            Ending::Noticed(reason) => return reason,
            Ending::Told(farewell) => farewell,
        };
        match farewell {
            Farewell::Protocol(theirs) => DisconnectReason::SchemaMismatch {
                difference: format!(
                    "it speaks netsync protocol {theirs}, and this build {PROTOCOL}"
                ),
            },
            Farewell::Version(server) => {
                DisconnectReason::VersionMismatch { server, client: self.settings.version.clone() }
            }
            Farewell::Schema(theirs) => {
                DisconnectReason::SchemaMismatch { difference: self.schema.difference(&theirs) }
            }
            Farewell::Full => DisconnectReason::ServerFull,
            Farewell::Kicked(message) => DisconnectReason::Kicked { message },
            Farewell::Shutdown | Farewell::Left => DisconnectReason::ServerShutdown,
            Farewell::TimedOut => DisconnectReason::TimedOut,
            Farewell::TooSlow => DisconnectReason::TooSlow,
            Farewell::Malformed(detail) => DisconnectReason::InvalidData { detail },
        }
    }
}

pub(crate) fn receive(world: &mut World, elapsed: Duration) {
    let current = Current::of(world);
    if let Err(reason) = try_receive(world, elapsed, current)
        && current.holds(world)
    {
        session::end(world, reason);
    }
}

fn try_receive(
    world: &mut World,
    elapsed: Duration,
    current: Current,
) -> Result<(), DisconnectReason> {
    let Some(client) = Slot::<Client>::get_mut(world) else { return Ok(()) };
    let mut messages = Vec::new();
    let mut ending = None;
    // Unreliable RPCs are set aside first, so that each can run within the frame that it follows.
    for event in client.endpoint.receive(elapsed) {
        match event {
            Incoming::Opened(link) => client.open(link),
            Incoming::Reliable(_, message) => messages.push(message),
            Incoming::Unreliable(_, message) => client.hold_rpc(&message)?,
            Incoming::Closed(_, how) => _ = ending.get_or_insert(client.why_it_ended(how)),
            Incoming::Failed(reason) => _ = ending.get_or_insert(reason),
        }
    }
    if let Some(patience) = &mut client.patience {
        *patience = patience.saturating_sub(elapsed.min(LONGEST_STEP));
    }
    apply::due_rpcs(world, current)?;
    for message in messages {
        if current.holds(world) {
            read(world, Reader::new(&message), current)?;
        }
    }
    let gave_up =
        Slot::<Client>::get(world).is_some_and(|client| client.patience == Some(Duration::ZERO));
    ending.or(gave_up.then_some(DisconnectReason::NoServer)).map_or(Ok(()), Err)
}

fn read(world: &mut World, mut reader: Reader, current: Current) -> Result<(), Malformed> {
    let Some(client) = Slot::<Client>::get_mut(world) else { return Ok(()) };
    match (Kind::read(&mut reader)?, client.patience.take()) {
        (Kind::Control, Some(_)) => {
            let ToClient::Welcome { id } = message::decode(reader)?;
            world.insert_resource(LocalClient(ClientId(id)));
            world.insert_resource(ConnectionState::Joining);
            Ok(())
        }
        (Kind::Frame, None) => apply::frame(world, reader, current),
        _ => Err(Malformed::new("a message came out of turn")),
    }
}

pub(crate) fn tick(world: &mut World) {
    Slot::<Client>::with(world, |client, world| {
        if let Some(local_writes) = &mut client.local_writes {
            local_writes.check(world, &client.schema, &client.replicas.store);
        }
    });
}

pub(crate) fn flush(world: &mut World, paced: bool) {
    let Some(client) = Slot::<Client>::get_mut(world) else { return };
    client.endpoint.flush(paced);
    if client.link().map_or(0, |link| link.backlog()) > client.settings.max_backlog {
        session::end(world, DisconnectReason::TooSlow);
    }
}

/// Returns the endpoint, which still has a goodbye to deliver.
pub(crate) fn stop(world: &mut World, reason: &DisconnectReason) -> Option<Endpoint> {
    let Client { mut endpoint, replicas, .. } = *Slot::<Client>::take(world)?;
    if replicas.on_host {
        return None;
    }
    endpoint.close_all(&match reason {
        DisconnectReason::InvalidData { detail } => Farewell::Malformed(detail.clone()),
        DisconnectReason::TooSlow => Farewell::TooSlow,
        _ => Farewell::Left,
    });
    for entity in replicas.into_entities() {
        let _ = world.try_despawn(entity);
    }
    Some(endpoint)
}
