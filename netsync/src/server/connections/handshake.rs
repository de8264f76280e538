//! Connections, from their opening to their admission.
//!
//! A connection names its protocol, hands over its ticket if it has one, and says hello.
//! If the game has a system for admission, the
//! connection waits for that system's decision before it becomes a client.

use std::{collections::BTreeMap, time::Duration};

use bevy_ecs::prelude::*;

use super::peers;
use crate::{
    base::{
        ids::LinkId, lock::lock, pace::LONGEST_FRAME, reason::DisconnectReason, running::Running,
    },
    link::endpoint::LONGEST_STEP,
    schema::admission::{Admission, Decision},
    server::Server,
    wire::message::{Farewell, Hello, Message, PROTOCOL, ToClient, ToServer},
};

/// A connection that is not a client yet.
struct Handshake {
    /// Counts the connections, so that the oldest can be found.
    serial: u64,
    opened_at: Duration,
    /// How much longer the server waits for the hello, or after that for the game's decision.
    time_left: Duration,
    /// This is `None` until the hello arrives.
    application: Option<Application>,
}

/// A hello that the game has been asked to decide on.
struct Application {
    hello: Hello,
    decision: Decision,
}

impl Handshake {
    fn is_decided(&self) -> bool {
        self.application.as_ref().is_some_and(|application| lock(&application.decision).is_some())
    }

    /// Ends the wait, and returns the hello if the game has accepted it.
    fn conclude(self) -> Result<Hello, Farewell> {
        let Application { hello, decision } = self.application.ok_or(Farewell::TimedOut)?;
        match lock(&decision).take() {
            Some(Ok(())) => Ok(hello),
            Some(Err(message)) => Err(Farewell::Refused(message)),
            None => Err(Farewell::Refused("The server took too long to decide.".into())),
        }
    }
}

/// All connections that are not clients yet.
#[derive(Default)]
pub(crate) struct Handshakes {
    waiting: BTreeMap<LinkId, Handshake>,
    /// How many connections have been opened so far.
    opened: u64,
}

impl Handshakes {
    /// The connection that makes room for a new one. It is the oldest, so that those who never
    /// finish can't keep the others out, but one that has said hello goes last.
    fn first_to_evict(&self) -> Option<LinkId> {
        let (&link, _) = self
            .waiting
            .iter()
            .min_by_key(|(_, handshake)| (handshake.application.is_some(), handshake.serial))?;
        Some(link)
    }
}

impl Server {
    /// Starts the handshake of a connection that has just opened.
    pub(super) fn expect_hello(&mut self, link: LinkId) {
        if self.handshakes.waiting.len() >= self.settings.limits.waiting_connections
            && let Some(evicted) = self.handshakes.first_to_evict()
        {
            self.refuse(evicted, &Farewell::Full);
        }
        self.handshakes.opened += 1;
        let handshake = Handshake {
            serial: self.handshakes.opened,
            opened_at: self.clock.now,
            time_left: self.settings.connect_timeout,
            application: None,
        };
        self.handshakes.waiting.insert(link, handshake);
    }

    /// Gives a connection whose game is in a long frame its whole time for the hello again.
    pub(super) fn wait_longer_for_hello(&mut self, link: LinkId) {
        if let Some(handshake) = self.handshakes.waiting.get_mut(&link)
            && handshake.application.is_none()
            && self.clock.now - handshake.opened_at < LONGEST_FRAME
        {
            handshake.time_left = self.settings.connect_timeout;
        }
    }

    /// Closes a connection that is not a client yet.
    pub(super) fn refuse(&mut self, link: LinkId, farewell: &Farewell) {
        self.handshakes.waiting.remove(&link);
        self.endpoint.close(link, farewell);
    }

    /// Whether the server has no room for this connection. It always has for a host's own player.
    fn is_full(&self, link: LinkId) -> bool {
        self.peers.seats_taken() >= self.max_clients && !self.endpoint.is_in_process(link)
    }

    /// Returns the message if it is an acceptable hello. Any other, except for the right protocol
    /// and a good ticket, gets the connection refused.
    fn check_hello(&mut self, link: LinkId, message: ToServer) -> Option<Hello> {
        // A connection without a handshake was refused already.
        let has_applied = self.handshakes.waiting.get(&link)?.application.is_some();
        if has_applied {
            self.refuse(link, &Farewell::Malformed("a message came before the welcome".into()));
            return None;
        }
        let refusal = match message {
            ToServer::Protocol(PROTOCOL) => return None,
            ToServer::Protocol(_) => Farewell::Protocol(PROTOCOL),
            ToServer::Ticket(ticket) if self.endpoint.redeem(link, &ticket) => return None,
            ToServer::Ticket(_) => Farewell::TokenRefused,
            ToServer::Hello(_) if self.endpoint.lacks_token(link) => Farewell::TokenRefused,
            ToServer::Hello(hello) if hello.version != self.settings.version => {
                Farewell::Version(self.settings.version.clone())
            }
            ToServer::Hello(hello) if hello.schema != self.fingerprint => {
                Farewell::Schema(self.schema.summary())
            }
            ToServer::Hello(hello) => return Some(hello),
            _ => Farewell::Malformed("a message came before the hello".into()),
        };
        self.refuse(link, &refusal);
        None
    }
}

/// Handles a message from a connection that is not a client yet.
pub(super) fn receive(world: &mut World, link: LinkId, message: ToServer) {
    let admission = world.get_resource::<Admission>().cloned();
    let Some(server) = Running::<Server>::get_mut(world) else { return };
    let Some(hello) = server.check_hello(link, message) else { return };
    // A host's own player needs no permission, and a client that comes back has had it.
    let needs_permission = hello.resume.is_none() && !server.endpoint.is_in_process(link);
    if needs_permission && let Some(admission) = admission {
        ask_game(world, link, hello, &admission);
    } else {
        server.handshakes.waiting.remove(&link);
        seat(world, link, hello);
    }
}

/// Makes a client of a connection that the game has nothing against, if there is a seat for it.
///
/// A full server is found out only now, since the seat may be this player's own, from before a
/// crash. The game's admission system can have freed that by a kick, and an account proves it.
fn seat(world: &mut World, link: LinkId, hello: Hello) {
    let needs_seat = |world: &World| {
        hello.resume.is_none()
            && Running::<Server>::get(world).is_some_and(|server| server.is_full(link))
    };
    if needs_seat(world)
        && let Some(former) = client_of_same_account(world, link)
    {
        peers::remove(world, former, Some(&Farewell::Replaced), DisconnectReason::Replaced);
    }
    if !needs_seat(world) {
        peers::admit(world, link, hello);
    } else if let Some(server) = Running::<Server>::get_mut(world) {
        server.endpoint.close(link, &Farewell::Full);
    }
}

fn client_of_same_account(world: &World, link: LinkId) -> Option<Entity> {
    let server = Running::<Server>::get(world)?;
    let account = server.endpoint.account(link)?;
    server.peers.entities().into_iter().find(|&client| world.get(client) == Some(&account))
}

/// Tells the connection to wait, and has the game decide on its hello.
fn ask_game(world: &mut World, link: LinkId, hello: Hello, admission: &Admission) {
    let Some(server) = Running::<Server>::get_mut(world) else { return };
    let limits = server.settings.limits;
    let account = server.endpoint.account(link);
    if let Some(lanes) = server.endpoint.link(link) {
        lanes.send(&ToClient::Wait(limits.admission_time).to_bytes());
    }
    let sign_in = hello.sign_in.clone();
    let decision = Decision::default();
    if let Some(handshake) = server.handshakes.waiting.get_mut(&link) {
        handshake.time_left = limits.admission_time;
        handshake.application = Some(Application { hello, decision: decision.clone() });
    }
    admission.0(world, sign_in.as_ref(), limits.shared.value, account, decision);
}

/// Carries out the game's decisions, and ends the handshakes that have waited too long.
pub(super) fn update(world: &mut World, elapsed: Duration) {
    let Some(server) = Running::<Server>::get_mut(world) else { return };
    for handshake in server.handshakes.waiting.values_mut() {
        handshake.time_left = handshake.time_left.saturating_sub(elapsed.min(LONGEST_STEP));
    }
    let is_over = |&link: &LinkId, handshake: &mut Handshake| {
        handshake.is_decided()
            || handshake.time_left.is_zero()
            || server.endpoint.link(link).is_none()
    };
    let over: Vec<_> = server.handshakes.waiting.extract_if(.., is_over).collect();
    for (link, handshake) in over {
        // An admission runs game code, which may stop the server.
        let Some(server) = Running::<Server>::get_mut(world) else { return };
        match handshake.conclude() {
            Ok(hello) => seat(world, link, hello),
            Err(farewell) => server.endpoint.close(link, &farewell),
        }
    }
}
