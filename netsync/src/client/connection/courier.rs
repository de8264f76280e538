//! The client's part in a move, which [`wire::moves`](crate::wire::moves) describes.
//!
//! The *courier* is a second connection, to the target. The player's session goes on with the source
//! until the target has admitted it, and then starts anew on the courier's connection.

use std::time::Duration;

use super::{Connection, OUT_OF_TURN, farewell};
use crate::{
    base::{
        moves::{MoveId, StayReason},
        reason::DisconnectReason,
        settings::Settings,
        token_bucket::{Rate, RateLimiter},
    },
    link::endpoint::{Flush, Incoming, Medium},
    schema::Schema,
    transport::key_proof,
    wire::{
        Reader,
        message::{Kind, Message, ToClient, ToServer},
        moves::{FromSource, FromTarget, MoveSecret, ToSource},
    },
};

/// How often a server may have the client dial an address.
const MOVES: Rate = Rate { per_second: 5.0, burst: 10.0 };

pub(crate) struct Courier {
    id: MoveId,
    pub(crate) address: String,
    pub(crate) connection: Connection,
    /// It has this until the target has proved its key.
    secret: Option<MoveSecret>,
    /// Whether the target has been sent the ticket, and so may admit the player.
    has_ticket: bool,
}

/// What a courier has come to.
enum Progress {
    UnderWay,
    Admitted,
    Over,
}

/// The move that is under way, if there is one.
#[derive(Default)]
pub(crate) struct Mover {
    courier: Option<Box<Courier>>,
    begun: RateLimiter,
}

impl Connection {
    fn report_move(&mut self, id: MoveId, news: ToSource) {
        if let Some(link) = self.admitted_link() {
            link.send(&ToServer::Departure(id, news).to_bytes());
        }
    }
}

impl Mover {
    #[cfg(feature = "testing")]
    pub(crate) fn is_busy(&self) -> bool {
        self.courier.is_some()
    }

    /// Handles a message from the source. `settings` are the game's own, without the source's limits.
    pub(crate) fn obey(
        &mut self,
        id: MoveId,
        message: FromSource,
        source: &mut Connection,
        settings: &Settings,
    ) {
        match message {
            FromSource::Begin { address, url, pass, secret } => {
                let address = url.filter(|_| source.config.dialler.is_to_url()).unwrap_or(address);
                self.courier = None;
                match self.dial(&address, source, settings) {
                    Ok(mut connection) => {
                        connection.pass = Some(pass);
                        let courier = Courier {
                            id,
                            address,
                            connection,
                            secret: Some(secret),
                            has_ticket: false,
                        };
                        self.courier = Some(Box::new(courier));
                    }
                    Err(reason) => source.report_move(id, ToSource::Failed(reason)),
                }
            }
            FromSource::Ticket(ticket) => {
                if let Some(courier) = self.courier.as_mut().filter(|courier| courier.id == id)
                    && let Some(link) = courier.connection.link()
                    && !std::mem::replace(&mut courier.has_ticket, true)
                {
                    link.send(&ToServer::MoveTicket(ticket).to_bytes());
                }
            }
            FromSource::Cancel => {
                self.courier.take_if(|courier| courier.id == id);
            }
        }
    }

    fn dial(
        &mut self,
        address: &str,
        source: &Connection,
        settings: &Settings,
    ) -> Result<Connection, StayReason> {
        if !self.begun.try_take(1.0, source.time_admitted, MOVES) {
            return Err(StayReason::Unreachable);
        }
        let config = source.config.for_move(address).ok_or(StayReason::Unreachable)?;
        Connection::new(config, settings, Medium::Network)
            .map_err(|reason| StayReason::of_ending(&reason))
    }

    /// Passes the target's messages on to the source. Returns the courier once the player is admitted.
    pub(crate) fn update(
        &mut self,
        elapsed: Duration,
        source: &mut Connection,
        settings: &Settings,
        schema: &Schema,
    ) -> Option<Box<Courier>> {
        let courier = self.courier.as_mut()?;
        let progress = courier.poll(elapsed, source, settings, schema).unwrap_or_else(|reason| {
            source.report_move(courier.id, ToSource::Failed(StayReason::of_ending(&reason)));
            Progress::Over
        });
        match progress {
            Progress::UnderWay => None,
            Progress::Admitted => self.courier.take(),
            Progress::Over => {
                self.courier = None;
                None
            }
        }
    }

    pub(crate) fn flush(&mut self, flush: Flush) {
        if let Some(courier) = &mut self.courier {
            courier.connection.endpoint.flush(flush);
        }
    }

    /// Ends the move, as the source is gone. Returns the courier if the player can go on without it.
    pub(crate) fn lose_source(&mut self) -> Option<Box<Courier>> {
        self.courier.take().filter(|courier| courier.has_ticket)
    }
}

impl Courier {
    /// An error is the reason why the connection to the target has ended.
    fn poll(
        &mut self,
        elapsed: Duration,
        source: &mut Connection,
        settings: &Settings,
        schema: &Schema,
    ) -> Result<Progress, DisconnectReason> {
        let mut events = self.connection.receive(elapsed).into_iter();
        self.connection.advance(elapsed);
        while let Some(event) = events.next() {
            match event {
                Incoming::Opened(link) => self.connection.open(link, settings, schema),
                Incoming::Busy(_) => self.connection.note_busy_server(settings),
                Incoming::Closed(_, end) => {
                    return Err(farewell::why_it_ended(end, settings, schema));
                }
                Incoming::Failed(reason) => return Err(reason),
                Incoming::Reliable(_, message) => {
                    match self.read(&message, source, settings, schema)? {
                        Progress::UnderWay => {}
                        progress => {
                            self.connection.unread = events.collect();
                            return Ok(progress);
                        }
                    }
                }
                _ => {}
            }
        }
        if self.connection.has_given_up() {
            Err(DisconnectReason::NoServer)
        } else {
            Ok(Progress::UnderWay)
        }
    }

    fn read(
        &mut self,
        message: &[u8],
        source: &mut Connection,
        settings: &Settings,
        schema: &Schema,
    ) -> Result<Progress, DisconnectReason> {
        /// No offer or receipt is longer, and a longer one would get the client dropped by the source.
        const MAX_NOTE: usize = 990;

        let mut reader = Reader::new(message);
        if Kind::read(&mut reader)? != Kind::Control || message.len() > MAX_NOTE {
            return Err(OUT_OF_TURN.into());
        }
        match ToClient::read(&mut reader)? {
            ToClient::Wait(time) => {
                self.connection.wait_for_welcome(time.saturating_add(settings.connect_timeout));
            }
            ToClient::Arrival(FromTarget::KeyProof(proof)) => {
                let secret = self.secret.take().ok_or(OUT_OF_TURN)?;
                // Someone who is between the client and the target has had to show another key.
                let expected = key_proof(secret, self.connection.config.dialler.unchecked_key());
                if expected.is_some() && proof != expected {
                    return Err(DisconnectReason::WrongServerKey);
                }
                self.connection.renew_patience(settings);
                let hello = self.connection.hello(settings, schema);
                if let Some(link) = self.connection.link() {
                    link.send(&ToServer::MoveSecret(secret).to_bytes());
                    link.send(&ToServer::Hello(hello).to_bytes());
                }
            }
            ToClient::Arrival(FromTarget::Offer(offer)) => {
                source.report_move(self.id, ToSource::Offer(offer));
                self.connection.wait_for_welcome(settings.timeout.saturating_mul(2));
            }
            ToClient::Arrival(FromTarget::Receipt { receipt, is_admitted }) => {
                source.report_move(self.id, ToSource::Receipt(receipt));
                return Ok(if is_admitted && self.has_ticket {
                    Progress::Admitted
                } else {
                    Progress::Over
                });
            }
            _ => return Err(OUT_OF_TURN.into()),
        }
        Ok(Progress::UnderWay)
    }
}
