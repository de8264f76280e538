//! What the game's thread and a socket's driver tell each other.

use std::{
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use bytes::{Bytes, BytesMut};
use mio::Waker;

use super::driver::Driver;
use crate::{
    base::{ids::PeerId, lock::lock, reason::DisconnectReason},
    transport::{
        failure,
        inbox::{Inbox, News},
    },
};

/// A driver that is this many orders behind is given no more packets.
const MAX_ORDERS: usize = 1 << 16;

/// What the game asks of the driver.
pub(super) enum Order {
    Send(PeerId, Bytes),
    Close(PeerId),
    Stop,
}

/// The state that the two threads share. Neither holds its lock for longer than a copy takes.
pub(super) struct Mailbox {
    pub(super) orders: Vec<Order>,
    pub(super) inbox: Inbox,
    pub(super) last_frame: Instant,
}

/// The game's end of a driver. Dropping it sends what is left, and releases the socket.
pub(super) struct DriverHandle {
    mailbox: Arc<Mutex<Mailbox>>,
    waker: Waker,
    thread: Option<JoinHandle<()>>,
    /// The orders since the last flush.
    orders: Vec<Order>,
    /// Many packets share one allocation.
    arena: BytesMut,
}

impl DriverHandle {
    pub(super) fn start(driver: Driver) -> Result<Self, DisconnectReason> {
        let mailbox =
            Mailbox { orders: Vec::new(), inbox: Inbox::default(), last_frame: Instant::now() };
        let mailbox = Arc::new(Mutex::new(mailbox));
        let waker = driver.waker().map_err(failure)?;
        let shared = mailbox.clone();
        let thread = thread::Builder::new()
            .name("netsync udp".into())
            .spawn(move || driver.run(&shared))
            .map_err(failure)?;
        Ok(Self {
            mailbox,
            waker,
            thread: Some(thread),
            orders: Vec::new(),
            arena: BytesMut::new(),
        })
    }

    /// How long ago the news was last taken.
    pub(super) fn since_last_frame(&self) -> Duration {
        lock(&self.mailbox).last_frame.elapsed()
    }

    /// Takes the news, and so tells the driver that the game still runs.
    pub(super) fn take_news(&mut self) -> Vec<News> {
        let has_panicked = self
            .thread
            .take_if(|thread| thread.is_finished())
            .is_some_and(|thread| thread.join().is_err());
        let mut mailbox = lock(&self.mailbox);
        mailbox.last_frame = Instant::now();
        let mut news = mailbox.inbox.take();
        if has_panicked {
            news.push(News::Failed(failure("the socket's thread panicked")));
        }
        news
    }

    pub(super) fn send(&mut self, peer: PeerId, packet: &[u8]) {
        const ARENA: usize = 16 << 10;
        if self.arena.capacity() < packet.len() {
            self.arena.reserve(ARENA);
        }
        self.arena.extend_from_slice(packet);
        self.orders.push(Order::Send(peer, self.arena.split().freeze()));
    }

    pub(super) fn flush(&mut self) {
        if !self.orders.is_empty() {
            self.post(None);
        }
    }

    pub(super) fn close(&mut self, peer: PeerId) {
        self.post(Some(Order::Close(peer)));
    }

    /// Hands the driver the packets so far, and then `last`.
    fn post(&mut self, last: Option<Order>) {
        let mut mailbox = lock(&self.mailbox);
        if mailbox.orders.len() < MAX_ORDERS {
            mailbox.orders.append(&mut self.orders);
        }
        mailbox.orders.extend(last);
        drop(mailbox);
        self.orders.clear();
        // If this fails, the driver finds the orders at its next sweep.
        let _ = self.waker.wake();
    }
}

impl Drop for DriverHandle {
    fn drop(&mut self) {
        self.post(Some(Order::Stop));
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
