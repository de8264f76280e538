//! The source's part in a move, which [`wire::moves`](crate::wire::moves) describes.
//!
//! The player is out of play from the moment at which its payload is taken, so that nothing in the
//! payload can also be spent here.

use std::{any::Any, collections::BTreeMap, sync::Arc, time::Duration};

use bevy_ecs::{entity_disabling::Disabled, prelude::*};

use super::{belongings, peers, peers::Dismissal, receive};
use crate::{
    base::{
        ids::LinkId,
        limits::MAX_VALUE,
        moves::{MoveId, MoveOutcome, StayReason},
        pace::LONGEST_STEP,
        random::random,
        reason::DisconnectReason,
        report,
        running::Running,
        session::{Current, later},
        time::unix_time,
    },
    link::lane::Lane,
    server::Server,
    wire::{
        message::{Farewell, Message, ToClient},
        moves::{Arrival, FromSource, MoveSecret, Note, Offer, Pass, Sealed, ToSource},
        typed_value::TypedValue,
    },
    world::moves::{Destination, MoveEnded, Moving},
};

/// A game's call of `move_to_server`.
pub(crate) struct MoveOrder {
    pub(crate) id: MoveId,
    pub(crate) client: Entity,
    pub(crate) destination: Destination,
    /// The payload as it is sent, or why it can't be.
    pub(crate) encoded: Result<TypedValue, String>,
    pub(crate) payload: Arc<dyn Any + Send + Sync>,
}

/// A move that is under way.
pub(crate) struct Departure {
    id: MoveId,
    link: LinkId,
    payload: Arc<dyn Any + Send + Sync>,
    began_at: Duration,
    /// How much longer the server waits for the offer, or after that for the receipt.
    time_left: Duration,
    /// The offer for which the ticket was issued. From then on, only a receipt can keep the player here.
    ticket: Option<Offer>,
    /// The entities that the move has disabled.
    paused: Vec<Entity>,
    /// The client's reliable commands and writes, which are carried out if it stays.
    held: Vec<Vec<u8>>,
    held_bytes: usize,
}

/// The moves that are under way, by their clients.
pub(crate) type Departures = BTreeMap<Entity, Departure>;

impl Departure {
    /// Whether the other server may have admitted the player.
    pub(super) fn has_ticket(&self) -> bool {
        self.ticket.is_some()
    }

    /// How the move ends if it can't go on.
    fn cut_short(&self, reason: StayReason) -> MoveOutcome {
        if self.has_ticket() { MoveOutcome::InDoubt } else { MoveOutcome::Stayed(reason) }
    }
}

impl Server {
    fn tell_departure(&mut self, link: LinkId, id: MoveId, message: FromSource) {
        if let Some(lanes) = self.endpoint.link(link) {
            lanes.send(&ToClient::Departure(id, message).to_bytes());
        }
    }

    /// Whether a move's client is still on the connection that it had at the start.
    fn is_on_link(&self, client: Entity, link: LinkId) -> bool {
        self.peers.client_on(link) == Some(client)
    }

    /// Takes a command or a write if its sender is being moved, and returns whether it did.
    pub(super) fn hold_for_move(&mut self, link: LinkId, lane: Lane, message: &[u8]) -> bool {
        /// What a message costs to keep, beside its bytes.
        const OVERHEAD: usize = 48;

        if self.departures.is_empty() {
            return false;
        }
        let Some(peer) = self.peers.on_link_mut(link) else { return false };
        let departure = self.departures.get_mut(&peer.client);
        let Some(departure) = departure.filter(|departure| departure.link == link) else {
            return false;
        };
        if lane == Lane::Reliable {
            departure.held_bytes += message.len() + OVERHEAD;
            if departure.held_bytes <= self.settings.max_backlog {
                departure.held.push(message.into());
            } else {
                let reason = DisconnectReason::TooSlow;
                peer.dismiss(Dismissal { farewell: Farewell::TooSlow, reason });
            }
        }
        true
    }
}

/// Begins a move, or ends it as stayed in the next frame.
pub(crate) fn begin(world: &mut World, order: MoveOrder) {
    // To end this one as stayed would tell the game that the payload is in play here.
    if is_moving(world, order.client) {
        let client = order.client;
        return report::error(world, (), format_args!("can't move {client}: it is moving already"));
    }
    let secret = random();
    let prepared = prepare(world, &order, secret);
    let MoveOrder { id, client, destination, payload, .. } = order;
    let (link, pass) = match prepared {
        Ok(prepared) => prepared,
        Err(reason) => {
            if let StayReason::Invalid { detail } = &reason {
                report::error(world, (), format_args!("can't move {client}: {detail}"));
            }
            let outcome = MoveOutcome::Stayed(reason);
            let ended = MoveEnded { client, id, outcome, payload };
            // The delay keeps an observer that tries again from recursing without end.
            return later(world, Box::new(|world| world.trigger(ended)));
        }
    };
    let paused = belongings::in_play(world, client);
    let Some(server) = Running::<Server>::get_mut(world) else { return };
    let Destination { address, url, .. } = destination;
    server.tell_departure(
        link,
        id,
        FromSource::Begin { address: address.0.as_dialled(), url, pass, secret },
    );
    let settings = &server.settings;
    let departure = Departure {
        id,
        link,
        payload,
        began_at: server.clock.now,
        time_left: settings
            .limits
            .admission_time
            .saturating_add(settings.connect_timeout.saturating_mul(2)),
        ticket: None,
        paused: paused.clone(),
        held: Vec::new(),
        held_bytes: 0,
    };
    server.departures.insert(client, departure);
    insert_while_moving(world, client, client, Moving);
    for entity in paused {
        insert_while_moving(world, client, entity, Disabled);
    }
}

fn is_moving(world: &World, client: Entity) -> bool {
    Running::<Server>::get(world).is_some_and(|server| server.departures.contains_key(&client))
}

/// An observer of an earlier insert may have despawned the entity, or ended the move.
fn insert_while_moving(world: &mut World, client: Entity, entity: Entity, marker: impl Component) {
    if is_moving(world, client)
        && let Ok(mut entity) = world.get_entity_mut(entity)
    {
        entity.insert(marker);
    }
}

/// Checks that the client can be moved, and returns its link and its pass.
fn prepare(
    world: &World,
    order: &MoveOrder,
    secret: MoveSecret,
) -> Result<(LinkId, Sealed), StayReason> {
    /// A message has to hold the pass and a few bytes more.
    const LARGEST_PASS: usize = MAX_VALUE - 1024;
    /// This allows for the difference between the two servers' clocks.
    const LIFETIME: Duration = Duration::from_mins(5);

    let invalid = |detail: &str| StayReason::Invalid { detail: detail.into() };
    let server =
        Running::<Server>::get(world).ok_or_else(|| invalid("no server is running here"))?;
    let fleet = server.fleet.as_ref().ok_or_else(|| invalid("this server needs `with_fleet`"))?;
    let link = match server.peers.get(order.client) {
        Some(peer) if peer.dismissal.is_none() => peer.link,
        // An entity that is gone may be a client that left just now, which is no mistake.
        _ if server.peers.last_view(order.client).is_some()
            || world.get_entity(order.client).is_err() =>
        {
            return Err(StayReason::Left);
        }
        _ => return Err(invalid("it is not a client's entity")),
    };
    if server.endpoint.is_in_process(link) {
        return Err(invalid("it is the host's own player"));
    }
    let payload = order.encoded.clone().map_err(|detail| invalid(&detail))?;
    let (size, limit) = (payload.len(), server.settings.limits.shared.value.size.min(LARGEST_PASS));
    let pass = Note::Pass(Pass {
        expiry: unix_time() + LIFETIME,
        secret,
        target: order.destination.name.clone(),
        account: server.endpoint.account(link),
        arrival: Arrival { id: order.id, payload },
    });
    match pass.seal(&*fleet.key) {
        Ok(pass) if pass.len() <= limit => Ok((link, pass)),
        _ => Err(invalid(&format!(
            "the payload takes {size} bytes, and with its wrapping may take {limit}; see \
             `Limits::with_command_size`"
        ))),
    }
}

/// Handles a client's news of its move. That of a move which has ended is ignored.
pub(super) fn receive(world: &mut World, client: Entity, id: MoveId, message: ToSource) {
    let Some(server) = Running::<Server>::get_mut(world) else { return };
    let Some(departure) = server.departures.get(&client).filter(|under_way| under_way.id == id)
    else {
        return;
    };
    let outcome = match (message, departure.ticket) {
        (ToSource::Offer(sealed), None) => match server.open_note(&sealed) {
            Some(Note::Offer(offer)) if offer.id == id => {
                return issue_ticket(server, client, offer);
            }
            _ => MoveOutcome::Stayed(StayReason::Unreachable),
        },
        (ToSource::Offer(..), Some(_)) => return,
        (ToSource::Receipt(sealed), ticket) => match server.open_note(&sealed) {
            Some(Note::Receipt(offer, Ok(()))) if ticket == Some(offer) => MoveOutcome::Moved,
            Some(Note::Receipt(offer, Err(reason)))
                if ticket.is_none_or(|issued| issued == offer) =>
            {
                MoveOutcome::Stayed(reason)
            }
            _ => departure.cut_short(StayReason::Unreachable),
        },
        (ToSource::Failed(StayReason::Left), _) => departure.cut_short(StayReason::Unreachable),
        (ToSource::Failed(reason), _) => departure.cut_short(reason),
    };
    end(world, client, outcome, Held::Run);
}

fn issue_ticket(server: &mut Server, client: Entity, offer: Offer) {
    let Some(ticket) = server.seal_note(&Note::Ticket(offer)) else { return };
    let Some(departure) = server.departures.get_mut(&client) else { return };
    departure.ticket = Some(offer);
    // The target gives up after one timeout, and its receipt for that is worth waiting for.
    departure.time_left = server.settings.timeout.saturating_mul(2);
    let link = departure.link;
    server.tell_departure(link, offer.id, FromSource::Ticket(ticket));
}

/// Ends the moves that have taken too long, and those whose client is no longer on its connection.
pub(super) fn update(world: &mut World, elapsed: Duration) {
    let Some(server) = Running::<Server>::get_mut(world) else { return };
    for departure in server.departures.values_mut() {
        departure.time_left = departure.time_left.saturating_sub(elapsed.min(LONGEST_STEP));
    }
    // They end one at a time, as each runs game code.
    while let Some(server) = Running::<Server>::get(world) {
        let next = server.departures.iter().find_map(|(&client, departure)| {
            if !server.is_on_link(client, departure.link) {
                return Some((client, departure.cut_short(StayReason::Left)));
            }
            departure
                .time_left
                .is_zero()
                .then(|| (client, departure.cut_short(StayReason::Unreachable)))
        });
        let Some((client, outcome)) = next else { return };
        end(world, client, outcome, Held::Run);
    }
}

/// What becomes of the messages that have waited, if the player stays.
#[derive(PartialEq)]
pub(super) enum Held {
    Run,
    /// The server is dropping the client, or the client will send them again.
    Drop,
}

/// Ends a client's move, if it has one, because the client is leaving its connection.
pub(super) fn interrupt(world: &mut World, client: Entity, held: Held) {
    if let Some(server) = Running::<Server>::get(world)
        && let Some(departure) = server.departures.get(&client)
    {
        end(world, client, departure.cut_short(StayReason::Left), held);
    }
}

fn end(world: &mut World, client: Entity, outcome: MoveOutcome, held: Held) {
    let current = Current::of(world);
    let Some(server) = Running::<Server>::get_mut(world) else { return };
    let Some(departure) = server.departures.remove(&client) else { return };
    let Departure { id, link, payload, paused, .. } = departure;
    let parting = match outcome {
        MoveOutcome::Moved => Some((Farewell::Moved, DisconnectReason::Moved)),
        MoveOutcome::InDoubt => Some((Farewell::MoveInDoubt, DisconnectReason::MoveInDoubt)),
        MoveOutcome::Stayed(_) => None,
    };
    // A client that has gone is detached before any game code runs, so that nothing can move it again.
    let gone = match parting {
        Some((farewell, reason)) => {
            server.detach(client, Some(&farewell)).map(|seat| (seat.id, reason))
        }
        None => {
            server.tell_departure(link, id, FromSource::Cancel);
            None
        }
    };
    if let Some(peer) = server.peers.on_link_mut(link) {
        let now = server.clock.now;
        peer.standing.conduct.excuse_long_frame(now - departure.began_at, now);
    }

    // The observers of a leaving player find its entities as they always do. No system runs before
    // those are despawned.
    for entity in paused {
        if let Ok(mut entity) = world.get_entity_mut(entity) {
            entity.remove::<Disabled>();
        }
    }
    if let Ok(mut entity) = world.get_entity_mut(client) {
        entity.remove::<Moving>();
    }
    world.trigger(MoveEnded { client, id, outcome, payload });
    world.flush();
    if let Some((id, reason)) = gone {
        peers::clear_away(world, client, id, reason);
    } else if held == Held::Run {
        let run = |message: Vec<u8>| {
            move |world: &mut World| receive::handle_message(world, link, Lane::Reliable, &message)
        };
        current.run(world, departure.held.into_iter().map(run));
    }
}
