//! Connections, from their opening to their admission.
//!
//! A connection names its protocol, hands over its ticket or its move's pass if it has one, and says
//! hello. If the game has a system for admission, the connection then waits for that system's
//! decision. A player who is moving here also waits for the move's ticket.

use std::{collections::BTreeMap, time::Duration};

use bevy_ecs::prelude::*;

use super::{arrivals, bans, seating, seating::Candidate};
use crate::{
    base::{
        address_range::AddressRange,
        ids::LinkId,
        lock::lock,
        pace::{LONGEST_FRAME, LONGEST_STEP},
        running::Running,
    },
    schema::admission::{Admission, Decision, Origin},
    server::Server,
    wire::{
        message::{Farewell, Hello, Message, PROTOCOL, ToClient, ToServer},
        moves::{Arrival, Note, Offer, Pass, Sealed},
    },
};

/// A connection that is not a client yet.
struct Handshake {
    /// Counts the connections, so that the oldest can be found.
    serial: u64,
    opened_at: Duration,
    /// The addresses with which it shares a limit on the waiting places.
    sender: Option<AddressRange>,
    /// How much longer the server waits in this stage.
    time_left: Duration,
    /// The move that brings the player.
    arrival: Option<Arrival>,
    stage: Stage,
}

/// What a handshake waits for.
enum Stage {
    Hello,
    MoveSecret(Pass),
    Decision(Hello, Decision),
    /// The time is that of the offer.
    MoveTicket(Hello, Offer, Duration),
}

impl Handshake {
    fn has_said_hello(&self) -> bool {
        !matches!(self.stage, Stage::Hello | Stage::MoveSecret(_))
    }

    /// The offer that the server has made to a player who is moving here.
    fn offer(&self) -> Option<Offer> {
        match self.stage {
            Stage::MoveTicket(_, offer, _) => Some(offer),
            _ => None,
        }
    }

    /// Returns how the wait ends, once it does.
    fn verdict(&self) -> Option<Result<(), Farewell>> {
        let Stage::Decision(_, decision) = &self.stage else {
            return self.time_left.is_zero().then_some(Err(Farewell::TimedOut));
        };
        let too_late = || Err("The server took too long to decide.".into());
        let decision = lock(decision).clone().or(self.time_left.is_zero().then(too_late))?;
        Some(decision.map_err(Farewell::Refused))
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
    /// Has a handshake wait for something else, and returns what it has waited for so far.
    fn enter(&mut self, link: LinkId, stage: Stage, time: Duration) -> Option<Stage> {
        let handshake = self.waiting.get_mut(&link)?;
        handshake.time_left = time;
        Some(std::mem::replace(&mut handshake.stage, stage))
    }

    /// If the connections that `counts` chooses fill their `places`, returns the one that makes room
    /// for a new one. It is the oldest, so that those who never finish can't keep the others out, but
    /// one that has said hello goes last.
    fn to_evict(&self, places: usize, counts: impl Fn(&Handshake) -> bool) -> Option<LinkId> {
        let counted = || self.waiting.iter().filter(|(_, handshake)| counts(handshake));
        if self.waiting.len() < places || counted().count() < places {
            return None;
        }
        let (&link, _) = counted()
            .min_by_key(|(_, handshake)| (handshake.has_said_hello(), handshake.serial))?;
        Some(link)
    }
}

impl Server {
    /// Starts the handshake of a connection that has just opened.
    pub(super) fn expect_hello(&mut self, link: LinkId) {
        let sender = self.endpoint.address(link).and_then(AddressRange::to_limit);
        let places = self.settings.limits.waiting_connections;
        let share = self.settings.limits.share_of_address(places);
        let is_neighbour = |other: &Handshake| sender.is_some() && other.sender == sender;
        if let Some(evicted) = self.handshakes.to_evict(share, is_neighbour) {
            self.refuse(evicted, &Farewell::TooManyFromAddress);
        } else if let Some(evicted) = self.handshakes.to_evict(places, |_| true) {
            self.refuse(evicted, &Farewell::Full);
        }
        self.handshakes.opened += 1;
        let handshake = Handshake {
            serial: self.handshakes.opened,
            opened_at: self.clock.now,
            sender,
            time_left: self.settings.connect_timeout,
            arrival: None,
            stage: Stage::Hello,
        };
        self.handshakes.waiting.insert(link, handshake);
    }

    /// Gives a connection whose game is in a long frame its whole time for the hello again.
    pub(super) fn wait_longer_for_hello(&mut self, link: LinkId) {
        if let Some(handshake) = self.handshakes.waiting.get_mut(&link)
            && !handshake.has_said_hello()
            && self.clock.now - handshake.opened_at < LONGEST_FRAME
        {
            handshake.time_left = self.settings.connect_timeout;
        }
    }

    /// Closes a connection that is not a client yet.
    pub(super) fn refuse(&mut self, link: LinkId, farewell: &Farewell) {
        let offer = self.handshakes.waiting.remove(&link).and_then(|handshake| handshake.offer());
        self.turn_away(link, offer, farewell);
    }

    /// Closes all of them, as the server stops.
    pub(crate) fn refuse_all(&mut self) {
        while let Some((&link, _)) = self.handshakes.waiting.first_key_value() {
            self.refuse(link, &Farewell::Shutdown);
        }
    }
}

/// Handles a message from a connection that is not a client yet.
pub(super) fn receive(world: &mut World, link: LinkId, message: ToServer) {
    if let Err(farewell) = try_receive(world, link, message)
        && let Some(server) = Running::<Server>::get_mut(world)
    {
        server.refuse(link, &farewell);
    }
}

fn try_receive(world: &mut World, link: LinkId, message: ToServer) -> Result<(), Farewell> {
    let Some(server) = Running::<Server>::get_mut(world) else { return Ok(()) };
    // A connection without a handshake was refused already.
    let Some(handshake) = server.handshakes.waiting.get(&link) else { return Ok(()) };
    match (&handshake.stage, message) {
        (Stage::Hello, ToServer::Protocol(PROTOCOL)) => Ok(()),
        (Stage::Hello, ToServer::Protocol(_)) => Err(Farewell::Protocol(PROTOCOL)),
        (Stage::Hello, ToServer::Ticket(ticket)) => {
            server.endpoint.redeem(link, &ticket).then_some(()).ok_or(Farewell::TokenRefused)
        }
        (Stage::Hello, ToServer::MovePass(pass)) if handshake.arrival.is_none() => {
            let pass = server.open_pass(link, &pass)?;
            server.handshakes.enter(link, Stage::MoveSecret(pass), server.settings.connect_timeout);
            Ok(())
        }
        (Stage::MoveSecret(_), ToServer::MoveSecret(secret)) => {
            let time_left = handshake.time_left;
            if let Some(Stage::MoveSecret(pass)) =
                server.handshakes.enter(link, Stage::Hello, time_left)
            {
                let arrival = server.redeem_pass(link, pass, secret)?;
                server
                    .handshakes
                    .waiting
                    .entry(link)
                    .and_modify(|waiting| waiting.arrival = Some(arrival));
            }
            Ok(())
        }
        (Stage::Hello, ToServer::Hello(hello)) => apply(world, link, hello),
        (Stage::Hello, _) => Err(Farewell::Malformed("a message came before the hello".into())),
        (&Stage::MoveTicket(_, offer, offered_at), ToServer::MoveTicket(ticket)) => {
            // A long frame is no excuse here, since the source's game may have settled the move by now.
            if server.clock.now - offered_at > server.settings.timeout {
                return Err(Farewell::TimedOut);
            }
            take_ticket(world, link, offer, &ticket)
        }
        _ => Err(Farewell::Malformed("a message came before the welcome".into())),
    }
}

/// Checks a hello, and has the game decide on it if need be.
fn apply(world: &mut World, link: LinkId, hello: Hello) -> Result<(), Farewell> {
    let Some(server) = Running::<Server>::get(world) else { return Ok(()) };
    let arrival = server.handshakes.waiting.get(&link).and_then(|waiting| waiting.arrival.clone());
    if server.endpoint.lacks_token(link) {
        return Err(Farewell::TokenRefused);
    }
    bans::check(world, link)?;
    if hello.version != server.settings.version {
        return Err(Farewell::Version(server.settings.version.clone()));
    }
    if hello.schema != server.fingerprint {
        return Err(Farewell::Schema(server.schema.summary()));
    }
    if let Some(arrival) = &arrival {
        arrivals::check(world, arrival, &hello)?;
    }
    // A host's own player needs no permission, and a client that comes back has had it.
    let needs_permission = hello.resume.is_none() && !server.endpoint.is_in_process(link);
    match world.get_resource::<Admission>().cloned().filter(|_| needs_permission) {
        Some(admission) => ask_game(world, link, hello, arrival, &admission),
        None => accept(world, link, hello),
    }
    Ok(())
}

/// Tells the connection to wait, and has the game decide on its hello.
fn ask_game(
    world: &mut World,
    link: LinkId,
    hello: Hello,
    arrival: Option<Arrival>,
    admission: &Admission,
) {
    let Some(server) = Running::<Server>::get_mut(world) else { return };
    let limits = server.settings.limits;
    let (account, address) = (server.endpoint.account(link), server.endpoint.address(link));
    if let Some(lanes) = server.endpoint.link(link) {
        lanes.send(&ToClient::Wait(limits.admission_time).to_bytes());
    }
    let sign_in = hello.sign_in.clone();
    let decision = Decision::default();
    server.handshakes.enter(link, Stage::Decision(hello, decision.clone()), limits.admission_time);
    let origin = Origin { account, address, arrival };
    admission.0(world, sign_in.as_ref(), limits.shared.value, origin, decision);
}

/// Goes on with a connection that the game has nothing against.
fn accept(world: &mut World, link: LinkId, hello: Hello) {
    let Some(server) = Running::<Server>::get_mut(world) else { return };
    let Some(mut handshake) = server.handshakes.waiting.remove(&link) else { return };
    match &handshake.arrival {
        None => seating::seat(world, Candidate { link, hello, moved: None }),
        Some(arrival) => {
            handshake.stage =
                Stage::MoveTicket(hello, server.make_offer(link, arrival.id), server.clock.now);
            handshake.time_left = server.settings.timeout;
            server.handshakes.waiting.insert(link, handshake);
        }
    }
}

/// Seats a player who is moving here, if the ticket is for this connection's offer.
fn take_ticket(
    world: &mut World,
    link: LinkId,
    offer: Offer,
    ticket: &Sealed,
) -> Result<(), Farewell> {
    let Some(server) = Running::<Server>::get_mut(world) else { return Ok(()) };
    if !matches!(server.open_note(ticket), Some(Note::Ticket(named)) if named == offer) {
        return Err(Farewell::Refused("The ticket is for another connection.".into()));
    }
    if let Some(Handshake { stage: Stage::MoveTicket(hello, ..), arrival: Some(arrival), .. }) =
        server.handshakes.waiting.remove(&link)
    {
        seating::seat(world, Candidate { link, hello, moved: Some((offer, arrival)) });
    }
    Ok(())
}

/// Carries out the game's decisions, and ends the handshakes that have waited too long.
pub(super) fn update(world: &mut World, elapsed: Duration) {
    let Some(server) = Running::<Server>::get_mut(world) else { return };
    server.handshakes.waiting.retain(|&link, _| server.endpoint.link(link).is_some());
    let mut verdicts = Vec::new();
    for (&link, handshake) in &mut server.handshakes.waiting {
        handshake.time_left = handshake.time_left.saturating_sub(elapsed.min(LONGEST_STEP));
        verdicts.extend(handshake.verdict().map(|verdict| (link, verdict)));
    }
    for (link, verdict) in verdicts {
        // An admission runs game code, which may stop the server.
        let Some(server) = Running::<Server>::get_mut(world) else { return };
        if let Err(farewell) = verdict {
            server.refuse(link, &farewell);
        } else if let Some(Stage::Decision(hello, _)) =
            server.handshakes.enter(link, Stage::Hello, Duration::ZERO)
        {
            accept(world, link, hello);
        }
    }
}
