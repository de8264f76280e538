//! What the game's thread and a socket's driver tell each other.

use std::{
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use bevy_platform::collections::HashMap;
use bytes::{Bytes, BytesMut};
use mio::Waker;

use super::{driver::Driver, failure};
use crate::{
    base::{
        ids::{AccountId, PeerId},
        lock::lock,
        reason::DisconnectReason,
    },
    transport::TransportEvent,
};

/// A driver that is this many orders behind is given no more packets.
const MAX_ORDERS: usize = 1 << 16;

/// What the game asks of the driver.
pub(super) enum Order {
    Send(PeerId, Bytes),
    Close(PeerId),
    Stop,
}

/// What the driver tells the game. This is a [`TransportEvent`] that owns its data.
pub(super) enum News {
    Opened(PeerId, Option<AccountId>),
    Packet(PeerId, Vec<u8>),
    Busy(PeerId),
    Closed(PeerId, DisconnectReason),
    Failed(DisconnectReason),
}

impl News {
    pub(super) fn to_event(&self) -> TransportEvent<'_> {
        match self {
            Self::Opened(peer, _) => TransportEvent::Opened(*peer),
            Self::Packet(peer, packet) => TransportEvent::Packet(*peer, packet),
            Self::Busy(peer) => TransportEvent::Busy(*peer),
            Self::Closed(peer, reason) => TransportEvent::Closed(*peer, reason.clone()),
            Self::Failed(reason) => TransportEvent::Failed(reason.clone()),
        }
    }
}

/// How many datagrams may wait for the game's next frame.
#[derive(Clone, Copy)]
pub(super) struct InboxLimits {
    pub(super) all: usize,
    pub(super) per_peer: usize,
}

/// What one peer has added to an inbox.
#[derive(Default)]
struct Share {
    packets: usize,
    is_busy: bool,
    /// The latest packet for which there was no room. If the connection ends, that is its goodbye.
    overflow: Option<Vec<u8>>,
}

/// The news since the game's last frame.
#[derive(Default)]
pub(super) struct Inbox {
    news: Vec<News>,
    shares: HashMap<PeerId, Share>,
    /// How many connections have opened.
    pub(super) opened: usize,
}

impl Inbox {
    /// Drops a packet for which there is no room.
    pub(super) fn push(&mut self, news: News, limits: InboxLimits) {
        /// Each peer has room for this many packets, however many the others have sent.
        const RESERVE: usize = 16;

        match &news {
            News::Packet(peer, packet) => {
                let share = self.shares.entry(*peer).or_default();
                let is_full = share.packets >= limits.per_peer || self.news.len() >= limits.all;
                if is_full && share.packets >= RESERVE {
                    share.overflow = Some(packet.clone());
                    return;
                }
                share.packets += 1;
            }
            News::Busy(peer) => {
                if std::mem::replace(&mut self.shares.entry(*peer).or_default().is_busy, true) {
                    return;
                }
            }
            News::Closed(peer, _) => {
                let goodbye = self.shares.remove(peer).and_then(|share| share.overflow);
                self.news.extend(goodbye.map(|packet| News::Packet(*peer, packet)));
            }
            News::Opened(..) => self.opened += 1,
            News::Failed(_) => {}
        }
        self.news.push(news);
    }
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
        mailbox.inbox.shares.clear();
        mailbox.inbox.opened = 0;
        let mut news = std::mem::take(&mut mailbox.inbox.news);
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

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: InboxLimits = InboxLimits { all: 50, per_peer: 30 };

    /// Has a peer send a hundred packets, and returns how many the inbox took.
    fn flood(inbox: &mut Inbox, peer: u64) -> usize {
        let before = inbox.news.len();
        for number in 0..100 {
            inbox.push(News::Packet(PeerId(peer), vec![number]), LIMITS);
        }
        inbox.news.len() - before
    }

    #[test]
    fn a_peer_can_fill_only_its_share_and_always_has_a_little_room() {
        let mut inbox = Inbox::default();
        assert_eq!([1, 2, 3].map(|peer| flood(&mut inbox, peer)), [30, 20, 16]);
    }

    #[test]
    fn a_busy_peer_is_reported_once_a_frame() {
        let mut inbox = Inbox::default();
        for _ in 0..100 {
            inbox.push(News::Busy(PeerId(1)), LIMITS);
        }
        assert_eq!(inbox.news.len(), 1);
    }

    #[test]
    fn a_full_inbox_takes_the_last_packet_of_a_connection_and_its_end() {
        let mut inbox = Inbox::default();
        flood(&mut inbox, 1);
        inbox.push(News::Closed(PeerId(1), DisconnectReason::ConnectionLost), LIMITS);
        assert!(
            matches!(&inbox.news[30..], [News::Packet(_, last), News::Closed(..)] if last[0] == 99)
        );
    }
}
