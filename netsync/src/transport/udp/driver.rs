//! The thread that serves one socket.

use std::{
    io,
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

use mio::{Events, Poll, Token, Waker};

use super::{
    batch::Batch,
    format::Datagram,
    mailbox::{Mailbox, Order},
    noise::Scratch,
    socket::{ReadBuffer, Route, Socket},
};
use crate::{
    base::{ids::PeerId, lock::lock, pace::LONGEST_FRAME, reason::DisconnectReason},
    transport::{
        failure,
        inbox::{InboxLimits, LONG_FRAME, News},
    },
};

const SOCKET: Token = Token(0);
const WAKER: Token = Token(1);
const SWEEP_INTERVAL: Duration = Duration::from_millis(100);
/// For how long a crowded server leaves datagrams to gather. Waking for each would cost more than
/// reading it does.
const GATHERING_TIME: Duration = Duration::from_millis(1);
/// A socket that has only failed for this long is given up.
const LONGEST_FAILURE: Duration = Duration::from_secs(3);

/// What a client or a server does with its socket.
pub(super) trait Protocol: Send {
    /// Handles a datagram, which may come from anyone.
    fn receive(&mut self, route: Route, datagram: Datagram, io: &mut Io);

    fn send(&mut self, peer: PeerId, packet: &[u8], io: &mut Io);

    fn close(&mut self, peer: PeerId, io: &mut Io);

    /// Repeats and expires what is due. `is_busy` says that the game is in a long frame.
    fn sweep(&mut self, is_busy: bool, io: &mut Io);

    /// Whether it has so many connections that datagrams arrive all the time.
    fn is_crowded(&self) -> bool {
        false
    }
}

/// What a protocol works with.
pub(super) struct Io {
    pub(super) socket: Socket,
    pub(super) batch: Batch,
    pub(super) scratch: Scratch,
    /// What has happened since the mailbox was last visited.
    pub(super) news: Vec<News>,
    /// How many connections had opened since the game's last frame, as of that visit.
    pub(super) unseen_connections: usize,
    /// How long the driver has run.
    pub(super) now: Duration,
}

impl Io {
    pub(super) fn send(&mut self, route: Route, datagram: Datagram) {
        self.batch.add(&self.socket, route, datagram);
    }
}

pub(super) struct Driver {
    protocol: Box<dyn Protocol>,
    io: Io,
    poll: Poll,
    inbox_limits: InboxLimits,
    started: Instant,
    next_sweep: Duration,
    /// Since when every read of the socket has failed.
    failing_since: Option<Duration>,
}

impl Driver {
    pub(super) fn new(
        mut socket: Socket,
        protocol: impl Protocol + 'static,
        inbox_limits: InboxLimits,
    ) -> Result<Self, DisconnectReason> {
        let poll = Poll::new().map_err(failure)?;
        socket.register(poll.registry(), SOCKET).map_err(failure)?;
        let io = Io {
            socket,
            batch: Batch::default(),
            scratch: Scratch::new(),
            news: Vec::new(),
            unseen_connections: 0,
            now: Duration::ZERO,
        };
        Ok(Self {
            protocol: Box::new(protocol),
            io,
            poll,
            inbox_limits,
            started: Instant::now(),
            next_sweep: Duration::ZERO,
            failing_since: None,
        })
    }

    pub(super) fn waker(&self) -> io::Result<Waker> {
        Waker::new(self.poll.registry(), WAKER)
    }

    /// Runs until it is ordered to stop, or the socket fails.
    pub(super) fn run(mut self, mailbox: &Mutex<Mailbox>) {
        if let Err(error) = self.serve(mailbox) {
            let reason = failure(format!("can't read from {}: {error}", self.io.socket.address));
            lock(mailbox).inbox.push(News::Failed(reason), self.inbox_limits);
        }
    }

    fn serve(&mut self, mailbox: &Mutex<Mailbox>) -> io::Result<()> {
        let mut buffer = ReadBuffer::new();
        let mut events = Events::with_capacity(2);
        let mut orders = Vec::new();
        loop {
            let has_more = self.read(&mut buffer)?;
            let last_frame = self.visit(mailbox, &mut orders);
            let mut goes_on = true;
            for order in orders.drain(..) {
                match order {
                    Order::Send(peer, packet) => self.protocol.send(peer, &packet, &mut self.io),
                    Order::Close(peer) => self.protocol.close(peer, &mut self.io),
                    Order::Stop => goes_on = false,
                }
            }
            if self.io.now >= self.next_sweep {
                self.next_sweep = self.io.now + SWEEP_INTERVAL;
                let is_busy = (LONG_FRAME..LONGEST_FRAME).contains(&last_frame.elapsed());
                self.protocol.sweep(is_busy, &mut self.io);
            }
            self.io.batch.send(&self.io.socket);
            if !goes_on {
                return Ok(());
            }
            if !has_more {
                self.wait(&mut events)?;
            }
        }
    }

    /// Handles some of the datagrams that wait, and returns whether there may be more. A flood
    /// therefore never keeps the game's packets from being sent.
    fn read(&mut self, buffer: &mut ReadBuffer) -> io::Result<bool> {
        let result = self.io.socket.read(buffer);
        self.io.now = self.started.elapsed();
        match result {
            Ok(has_more) => {
                self.failing_since = None;
                for (route, bytes) in buffer.datagrams() {
                    if let Some(datagram) = Datagram::read(bytes) {
                        self.protocol.receive(route, datagram, &mut self.io);
                    }
                }
                Ok(has_more)
            }
            Err(error) => {
                let since = *self.failing_since.get_or_insert(self.io.now);
                if self.io.now - since > LONGEST_FAILURE { Err(error) } else { Ok(false) }
            }
        }
    }

    /// Hands over the news and takes the orders. Returns when the game's last frame began.
    fn visit(&mut self, mailbox: &Mutex<Mailbox>, orders: &mut Vec<Order>) -> Instant {
        let mut mailbox = lock(mailbox);
        for news in self.io.news.drain(..) {
            mailbox.inbox.push(news, self.inbox_limits);
        }
        self.io.unseen_connections = mailbox.inbox.opened;
        std::mem::swap(orders, &mut mailbox.orders);
        mailbox.last_frame
    }

    /// Sleeps until there is a datagram, an order or a sweep.
    fn wait(&mut self, events: &mut Events) -> io::Result<()> {
        if self.protocol.is_crowded() {
            thread::sleep(GATHERING_TIME);
        }
        let timeout = self.next_sweep.saturating_sub(self.started.elapsed());
        match self.poll.poll(events, Some(timeout)) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(()),
            result => result,
        }
    }
}
