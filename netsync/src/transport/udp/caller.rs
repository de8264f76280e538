//! The client's side of one connection, as its driver runs it.

use std::{collections::VecDeque, net::SocketAddr, time::Duration};

use super::{
    cookie::Cookie,
    driver::{Io, Protocol},
    format::{ConnectionId, Datagram, Echo, Frame, MAX_DATAGRAM},
    noise::{Cipher, Initiator},
    socket::Route,
};
use crate::{
    base::{ids::PeerId, reason::DisconnectReason},
    transport::{
        failure,
        inbox::News,
        tokens::{ServerKey, Trust},
    },
};

const SERVER: PeerId = PeerId(0);
/// A server that is alive sends something in every flush, or says that it is busy.
const SILENCE_OF_A_CRASH: Duration = Duration::from_secs(1);
/// The datagrams that are sent in the longest round trip are fewer than this.
const MAX_UNANSWERED: usize = 256;

enum Stage {
    Requesting { handshake: Box<Initiator>, cookie: Cookie },
    Open(Box<Connection>),
    Closed,
}

struct Connection {
    id: ConnectionId,
    cipher: Cipher,
    /// Whether the server has shown that it has the ticket.
    is_admitted: bool,
    heard_at: Duration,
    /// The datagrams that were sent after a long silence.
    ///
    /// A server that has restarted has none of the old keys, so its [`Datagram::Gone`] can't be
    /// authentic. It is believed only if it names one of these. A recorded one is then worthless,
    /// and nobody can end a working connection with one.
    unanswered: VecDeque<Echo>,
}

pub(super) struct Caller {
    server: Route,
    trust: Trust,
    ticket: Vec<u8>,
    stage: Stage,
}

impl Caller {
    pub(super) fn new(
        server: SocketAddr,
        trust: Trust,
        ticket: Vec<u8>,
    ) -> Result<Self, DisconnectReason> {
        let handshake = Box::new(Initiator::new().map_err(failure)?);
        let stage = Stage::Requesting { handshake, cookie: Cookie::default() };
        Ok(Self { server: Route { peer: server, local: None }, trust, ticket, stage })
    }

    /// Sends the step of the handshake that the server has yet to answer, if there is one.
    fn send_step(&mut self, io: &mut Io) {
        match &mut self.stage {
            Stage::Requesting { handshake, cookie } => {
                io.send(
                    self.server,
                    Datagram::Request { opening: handshake.opening, cookie: *cookie },
                );
            }
            Stage::Open(connection) if !connection.is_admitted => {
                let frame =
                    Frame::Ticket { receipt: connection.cipher.receipt, ticket: &self.ticket };
                connection.send(frame, self.server, io);
            }
            Stage::Open(_) | Stage::Closed => {}
        }
    }

    fn read_answer(&mut self, message: &[u8], io: &mut Io) {
        let Stage::Requesting { handshake, .. } = &mut self.stage else { return };
        let Some(accepted) = handshake.read_answer(message) else { return };
        let Stage::Requesting { handshake, .. } = std::mem::replace(&mut self.stage, Stage::Closed)
        else {
            return;
        };
        if let Err(reason) = self.trust.check(ServerKey(accepted.server_key)) {
            io.news.push(News::Failed(reason));
            return;
        }
        let Some(cipher) = handshake.into_cipher() else { return };
        self.stage = Stage::Open(Box::new(Connection {
            id: accepted.id,
            cipher,
            is_admitted: false,
            heard_at: io.now,
            unanswered: VecDeque::new(),
        }));
        io.news.push(News::Opened(SERVER, Default::default()));
        self.send_step(io);
    }

    fn read_frame(&mut self, frame: Frame, io: &mut Io) {
        let Stage::Open(connection) = &mut self.stage else { return };
        connection.heard_at = io.now;
        connection.unanswered.clear();
        connection.is_admitted |= matches!(frame, Frame::Packet(_) | Frame::Busy);
        match frame {
            Frame::Packet(packet) => io.news.push(News::Packet(SERVER, packet.into())),
            Frame::Busy => io.news.push(News::Busy(SERVER)),
            Frame::Challenge(_) => connection.send(frame, self.server, io),
            Frame::Close => self.end(DisconnectReason::ConnectionLost, io),
            Frame::Refuse => self.end(DisconnectReason::TokenRefused, io),
            Frame::Ticket { .. } => {}
        }
    }

    fn end(&mut self, reason: DisconnectReason, io: &mut Io) {
        self.stage = Stage::Closed;
        io.news.push(News::Closed(SERVER, reason));
    }

    fn send_frame(&mut self, frame: Frame, io: &mut Io) {
        if let Stage::Open(connection) = &mut self.stage {
            connection.send(frame, self.server, io);
        }
    }
}

impl Connection {
    fn send(&mut self, frame: Frame, server: Route, io: &mut Io) {
        let Some(sealed) = self.cipher.seal(frame, &mut io.scratch) else { return };
        if io.now - self.heard_at > SILENCE_OF_A_CRASH {
            if self.unanswered.len() == MAX_UNANSWERED {
                self.unanswered.pop_front();
            }
            self.unanswered.extend(sealed.ciphertext.last_chunk());
        }
        io.batch.add(&io.socket, server, Datagram::ToServer(self.id, sealed));
    }
}

impl Protocol for Caller {
    fn receive(&mut self, route: Route, datagram: Datagram, io: &mut Io) {
        let (from, server) = (route.peer, self.server.peer);
        if from.ip() != server.ip() || from.port() != server.port() {
            return;
        }
        match (&mut self.stage, datagram) {
            (
                Stage::Requesting { handshake, cookie },
                Datagram::Prove { opening, cookie: given },
            ) if opening == handshake.opening && given != *cookie => {
                *cookie = given;
                self.send_step(io);
            }
            (_, Datagram::Accept(message)) => self.read_answer(message, io),
            (Stage::Open(connection), Datagram::ToClient(sealed)) => {
                if let Some(frame) = connection.cipher.open(sealed, &mut [0; MAX_DATAGRAM]) {
                    self.read_frame(frame, io);
                }
            }
            (Stage::Open(connection), Datagram::Gone(echo))
                if connection.unanswered.contains(&echo) =>
            {
                self.end(DisconnectReason::ConnectionLost, io);
            }
            _ => {}
        }
    }

    fn send(&mut self, _: PeerId, packet: &[u8], io: &mut Io) {
        self.send_frame(Frame::Packet(packet), io);
    }

    fn close(&mut self, _: PeerId, io: &mut Io) {
        self.send_frame(Frame::Close, io);
        self.stage = Stage::Closed;
    }

    fn sweep(&mut self, is_busy: bool, io: &mut Io) {
        self.send_step(io);
        if is_busy {
            self.send_frame(Frame::Busy, io);
        }
    }
}
