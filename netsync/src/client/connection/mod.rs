//! A client's connection to its server.
//!
//! A connection *dials*, says hello when its link opens, and is *admitted* by the server's welcome.
//! If it drops within a session, an *outage* begins, in which it dials again until the server
//! admits it or the grace period is over.

pub(super) mod clock;
mod commands;
pub(crate) mod courier;
pub(super) mod farewell;
pub(super) mod game_clock;
pub(super) mod handshake;
pub(super) mod pending;
pub(crate) mod send;

use std::time::Duration;

use self::commands::KeptCommands;
use crate::{
    base::{
        call_meter::{CallMeter, MeteredCall, Slack},
        ids::LinkId,
        limits::SharedLimits,
        malformed::Malformed,
        pace::LONGEST_STEP,
        reason::DisconnectReason,
        report::printable,
        settings::Settings,
        side::Side,
        traffic::NetTraffic,
    },
    link::{
        endpoint::{Endpoint, Incoming, Medium},
        lanes::Lanes,
    },
    schema::Schema,
    transport::simulator::{SharedLink, Simulated},
    wire::{
        message::{Continuation, Farewell, Hello, Message, PROTOCOL, ResumeOffer, ToServer},
        moves::Sealed,
    },
    world::config::ClientConfig,
};

pub(super) const OUT_OF_TURN: Malformed = Malformed::new("a message came out of turn");

/// A connection that was lost, while it may still be resumed.
struct Outage {
    /// How much longer the server may keep the player's place.
    time_left: Duration,
    /// Why the connection was lost. The session ends with this if it can't be resumed.
    reason: DisconnectReason,
}

/// The way to the server, across all the links that one session takes.
pub(crate) struct Connection {
    /// Each attempt to connect has a new endpoint.
    endpoint: Endpoint,
    /// This is `None` until the endpoint's link has opened.
    link: Option<LinkId>,
    /// What has arrived before the client took this connection over from a move's courier.
    unread: Vec<Incoming>,
    /// This has the latest resume secret, for the next hello.
    config: ClientConfig,
    /// The pass of the move that has begun this connection, until it is sent.
    pass: Option<Sealed>,
    is_snapshot_released: bool,
    /// The server's terms for resuming, if it has offered any.
    offer: Option<ResumeOffer>,
    outage: Option<Outage>,
    /// How much longer to wait for the server's welcome, or `None` once that has come.
    patience: Option<Duration>,
    /// How long ago the latest attempt to connect began.
    since_dial: Duration,
    /// The control messages that wait for the welcome.
    unsent: Vec<Vec<u8>>,
    commands: KeptCommands,
    /// Counts the reliable RPCs and answers of the whole session.
    pub(super) calls_received: u64,
    /// The count that the server was last told.
    calls_confirmed: u64,
    /// Keeps the player's calls within the server's limits.
    calls: CallMeter,
    /// The clock of `calls`. It stands still while calls can only queue, since they would otherwise
    /// arrive as a flood.
    time_admitted: Duration,
    /// How long ago the server's last message came.
    silence: Duration,
    /// Whether the server has said since then that it is in a long frame.
    pub(super) is_server_busy: bool,
}

impl Connection {
    /// Checks the sign-in, and dials.
    pub(super) fn new(
        mut config: ClientConfig,
        settings: &Settings,
        medium: Medium,
    ) -> Result<Self, DisconnectReason> {
        check_sign_in(&config, settings)?;
        Ok(Self {
            endpoint: dial(&mut config, settings, medium)?,
            link: None,
            unread: Vec::new(),
            pass: None,
            is_snapshot_released: false,
            config,
            offer: None,
            outage: None,
            patience: Some(settings.connect_timeout),
            since_dial: Duration::ZERO,
            unsent: Vec::new(),
            commands: KeptCommands::default(),
            calls_received: 0,
            calls_confirmed: 0,
            calls: CallMeter::default(),
            time_admitted: Duration::ZERO,
            silence: Duration::ZERO,
            is_server_busy: false,
        })
    }

    pub(super) fn endpoint_mut(&mut self) -> &mut Endpoint {
        &mut self.endpoint
    }

    /// Lets time pass on the endpoint, and returns what has happened there.
    pub(super) fn receive(&mut self, elapsed: Duration) -> Vec<Incoming> {
        let mut incoming = self.endpoint.receive(elapsed);
        incoming.splice(..0, self.unread.drain(..));
        incoming
    }

    pub(super) fn simulated_link(&self) -> Option<&SharedLink> {
        self.config.simulated_link.as_ref()
    }

    /// The traffic of the whole session.
    pub(super) fn traffic(&self) -> NetTraffic {
        self.endpoint.traffic
    }

    /// The link to the server, while it is open.
    fn link(&mut self) -> Option<&mut Lanes> {
        self.endpoint.link(self.link?)
    }

    /// As [`link`](Self::link), but `None` until the welcome.
    pub(super) fn admitted_link(&mut self) -> Option<&mut Lanes> {
        if self.is_admitted() { self.link() } else { None }
    }

    pub(super) fn is_admitted(&self) -> bool {
        self.patience.is_none()
    }

    /// Whether the welcome has taken too long.
    pub(super) fn has_given_up(&mut self) -> bool {
        /// On a long link, a lost welcome takes more than the connect timeout to be sent again.
        const ROUND_TRIPS: u32 = 6;
        let round_trip = self.link().map_or(Duration::ZERO, |link| link.round_trip());
        self.patience == Some(Duration::ZERO) && self.since_dial >= ROUND_TRIPS * round_trip
    }

    /// Says where a first attempt to connect has found no server.
    pub(super) fn log_silent_address(&self) {
        if let Some(address) = self.config.dialler.address().filter(|_| !self.is_in_outage()) {
            log::warn!(target: "netsync", "no game answered at {}", printable(address));
        }
    }

    pub(super) fn note_message(&mut self) {
        self.silence = Duration::ZERO;
        self.is_server_busy = false;
    }

    pub(super) fn note_busy_server(&mut self, settings: &Settings) {
        self.is_server_busy = true;
        self.renew_patience(settings);
    }

    /// Gives a server that has shown a sign of life the whole connect timeout for its welcome.
    fn renew_patience(&mut self, settings: &Settings) {
        self.patience = self.patience.map(|patience| patience.max(settings.connect_timeout));
    }

    /// Whether the connection seems to be lost, and would then be resumed.
    pub(super) fn expects_outage(&self) -> bool {
        /// The server answers a ping twice a second.
        const SUSPICIOUS_SILENCE: Duration = Duration::from_millis(1500);
        self.offer.is_some() && self.config.reconnect && self.silence > SUSPICIOUS_SILENCE
    }

    fn is_in_outage(&self) -> bool {
        self.outage.is_some()
    }

    /// The reliable bytes that wait for the welcome, or for the server's acknowledgement.
    pub(super) fn backlog(&mut self) -> usize {
        self.commands.bytes().max(self.link().map_or(0, |link| link.backlog()))
    }

    /// Whether anything that was sent has yet to be acknowledged.
    #[cfg(feature = "testing")]
    pub(super) fn has_backlog(&self) -> bool {
        self.endpoint.has_backlog()
    }

    /// Lets time pass for the deadlines, and for the limits on calls.
    pub(super) fn advance(&mut self, elapsed: Duration) {
        self.silence += elapsed;
        self.since_dial += elapsed;
        if let Some(outage) = &mut self.outage {
            outage.time_left = outage.time_left.saturating_sub(elapsed);
        }
        if let Some(patience) = &mut self.patience {
            *patience = patience.saturating_sub(elapsed.min(LONGEST_STEP));
        } else {
            self.time_admitted += elapsed;
        }
    }

    /// Sends a control message, or keeps it until the welcome.
    fn send(&mut self, message: Vec<u8>) {
        if let Some(link) = self.admitted_link() {
            link.send(&message);
        } else {
            self.unsent.push(message);
        }
    }

    /// Sends a reliable command. It is kept until the welcome, and for as long as a resume may have
    /// to send it again.
    fn send_command(&mut self, message: Vec<u8>) {
        if let Some(link) = self.admitted_link() {
            link.send(&message);
        }
        if !self.is_admitted() || self.offer.is_some() {
            self.commands.push(message);
        }
    }

    /// Notes that the server has had this many reliable commands.
    pub(super) fn confirm_commands(&mut self, received: u64) {
        self.commands.confirm(received);
    }

    /// Tells a server that keeps its calls for a resume how many have arrived.
    fn confirm_calls(&mut self) {
        if self.offer.is_some() && self.is_admitted() && self.calls_confirmed != self.calls_received
        {
            self.calls_confirmed = self.calls_received;
            self.send(ToServer::CallsReceived(self.calls_received).to_bytes());
        }
    }

    /// Counts a call that is about to be sent, or names the limit that it would pass.
    fn count_call(&mut self, call: MeteredCall, limits: &SharedLimits) -> Result<(), String> {
        self.calls.count(call, limits, self.time_admitted, Slack::default())
    }

    /// Asks for the snapshot that was held back, on this link and on any later one.
    fn release_snapshot(&mut self) {
        self.is_snapshot_released = true;
        self.send(ToServer::ReleaseSnapshot.to_bytes());
    }

    /// Takes the first link that the endpoint opens, and says hello on it.
    pub(super) fn open(&mut self, id: LinkId, settings: &Settings, schema: &Schema) {
        if self.link.is_some() {
            return;
        }
        self.link = Some(id);
        self.renew_patience(settings);
        // A player who is moving says hello only once it knows that it has reached the right server.
        let request = match self.pass.take() {
            Some(pass) => ToServer::MovePass(pass),
            None => ToServer::Hello(self.hello(settings, schema)),
        };
        let ticket = self.config.dialler.take_ticket();
        if let Some(link) = self.link() {
            link.send(&ToServer::Protocol(PROTOCOL).to_bytes());
            if let Some(ticket) = ticket {
                link.send(&ToServer::Ticket(ticket).to_bytes());
            }
            link.send(&request.to_bytes());
        }
    }

    fn hello(&self, settings: &Settings, schema: &Schema) -> Hello {
        // A player who resumes has signed in already.
        let sign_in = match &self.config.sign_in {
            Some(Ok(sign_in)) if self.config.resume.is_none() => Some(sign_in.clone()),
            _ => None,
        };
        Hello {
            version: settings.version.clone(),
            schema: schema.fingerprint(),
            hold: self.config.hold_snapshot && !self.is_snapshot_released,
            sign_in,
            resume: self.config.resume,
            continues: self.offer.map(|offer| Continuation {
                takeovers: offer.takeovers,
                calls_received: self.calls_received,
            }),
        }
    }

    /// Waits this long for the welcome from now on, since the server has yet to decide.
    pub(super) fn wait_for_welcome(&mut self, patience: Duration) {
        self.patience = Some(patience);
    }

    /// Returns whether there was an outage to end.
    fn end_outage(&mut self) -> bool {
        self.outage.take().is_some()
    }

    /// Notes that the welcome has come, with the server's terms for resuming.
    fn admit(&mut self, resume: Option<ResumeOffer>) {
        self.patience = None;
        self.config.resume = resume.map(|offer| offer.secret);
        self.offer = resume;
    }

    /// Sends the messages that have waited for the welcome, and the commands that were lost.
    fn send_unsent(&mut self) {
        for message in std::mem::take(&mut self.unsent) {
            self.send(message);
        }
        self.commands.confirm(self.offer.map_or(0, |offer| offer.commands_received));
        if let Some(link) = self.link.and_then(|link| self.endpoint.link(link)) {
            for message in self.commands.iter() {
                link.send(message);
            }
        }
        if self.offer.is_none() {
            self.commands = KeptCommands::default();
        }
    }

    /// Dials again after the link has ended for `reason`, or returns why the session has to end.
    fn redial(
        &mut self,
        reason: DisconnectReason,
        settings: &Settings,
    ) -> Result<(), DisconnectReason> {
        let may_pass = reason.is_outage() || (self.is_in_outage() && reason.is_unreachable());
        let Some(offer) = self.offer.filter(|_| may_pass && self.config.reconnect) else {
            return Err(reason);
        };
        // The grace period begins when the server notices, which may be a timeout later.
        let time_left = offer.grace_period.saturating_add(settings.timeout);
        let outage = self.outage.get_or_insert(Outage { time_left, reason });
        if outage.time_left.is_zero() {
            return Err(outage.reason.clone());
        }
        let reason = outage.reason.clone();
        let Some((mut endpoint, patience)) = self.next_attempt(settings) else {
            return Err(reason);
        };
        endpoint.traffic = self.endpoint.traffic;
        // A goodbye would tell the server that the player has left.
        std::mem::replace(&mut self.endpoint, endpoint).abandon();
        self.link = None;
        self.patience = Some(patience);
        Ok(())
    }

    /// Returns the endpoint of the next attempt and how long to wait for its welcome, or `None` if
    /// there is no way left to try. A pause between attempts is an endpoint without a transport.
    fn next_attempt(&mut self, settings: &Settings) -> Option<(Endpoint, Duration)> {
        /// Without a network, an attempt fails at once.
        const PAUSE: Duration = Duration::from_millis(500);

        if !self.is_admitted() && self.since_dial < PAUSE {
            return Some((Endpoint::new(Side::Client, settings), PAUSE - self.since_dial));
        }
        self.since_dial = Duration::ZERO;
        // A host's own player never has an outage.
        match dial(&mut self.config, settings, Medium::Network) {
            Ok(endpoint) => Some((endpoint, settings.connect_timeout)),
            Err(reason) if reason.is_unreachable() => {
                Some((Endpoint::new(Side::Client, settings), PAUSE))
            }
            Err(_) => None,
        }
    }

    /// Says goodbye, and returns the endpoint, which has yet to deliver that.
    pub(super) fn close(mut self, farewell: &Farewell) -> Endpoint {
        self.endpoint.close_all(farewell);
        self.endpoint
    }
}

/// Refuses a sign-in that could not be encoded, or is too large to send.
fn check_sign_in(config: &ClientConfig, settings: &Settings) -> Result<(), DisconnectReason> {
    let limit = settings.limits.shared.value.size;
    let detail = match &config.sign_in {
        Some(Err(detail)) => detail.clone(),
        Some(Ok(sign_in)) if sign_in.len() > limit => {
            format!("the sign-in takes {} bytes, and the limit is {limit}", sign_in.len())
        }
        _ => return Ok(()),
    };
    Err(DisconnectReason::InvalidData { detail })
}

/// Makes the endpoint for one attempt to connect.
fn dial(
    config: &mut ClientConfig,
    settings: &Settings,
    medium: Medium,
) -> Result<Endpoint, DisconnectReason> {
    let mut endpoint = Endpoint::new(Side::Client, settings);
    let mut transport = config.dialler.dial(settings)?;
    if let Some(link) = config.simulated_link.clone() {
        transport = Box::new(Simulated::new(transport, link));
    }
    endpoint.add(transport, medium);
    Ok(endpoint)
}
