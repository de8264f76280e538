//! What has arrived at a socket, and waits for the game's next frame.

use std::{net::IpAddr, time::Duration};

use bevy_platform::collections::HashMap;

use super::{TransportEvent, roster::Credentials};
use crate::base::{ids::PeerId, reason::DisconnectReason};

/// After this long without a frame, peers are told that the game is busy.
pub(super) const LONG_FRAME: Duration = Duration::from_millis(300);

/// What a socket tells the game. This is a [`TransportEvent`] that owns its data.
pub(super) enum News {
    Opened(PeerId, Credentials),
    AddressChanged(PeerId, IpAddr),
    Packet(PeerId, Vec<u8>),
    Busy(PeerId),
    Hidden(PeerId),
    Closed(PeerId, DisconnectReason),
    Failed(DisconnectReason),
}

impl News {
    pub(super) fn to_event(&self) -> TransportEvent<'_> {
        match self {
            Self::Opened(peer, _) => TransportEvent::Opened(*peer),
            Self::AddressChanged(peer, _) => TransportEvent::AddressChanged(*peer),
            Self::Packet(peer, packet) => TransportEvent::Packet(*peer, packet),
            Self::Busy(peer) => TransportEvent::Busy(*peer),
            Self::Hidden(peer) => TransportEvent::Hidden(*peer),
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

impl InboxLimits {
    pub(super) const OF_CLIENT: Self = Self { all: 16_384, per_peer: 16_384 };

    pub(super) fn of_server(datagrams_per_frame: usize) -> Self {
        /// One client may fill at most this part of the room.
        const SHARES: usize = 8;
        Self { all: datagrams_per_frame, per_peer: datagrams_per_frame.div_ceil(SHARES) }
    }
}

/// What one peer has added to an inbox.
#[derive(Default)]
struct Share {
    packets: usize,
    is_busy: bool,
    is_hidden: bool,
    /// Where in the news its new address is.
    address_at: Option<usize>,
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
            News::Hidden(peer) => {
                if std::mem::replace(&mut self.shares.entry(*peer).or_default().is_hidden, true) {
                    return;
                }
            }
            News::AddressChanged(peer, _) => {
                let share = self.shares.entry(*peer).or_default();
                if let Some(index) = share.address_at {
                    self.news[index] = news;
                    return;
                }
                share.address_at = Some(self.news.len());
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

    pub(super) fn take(&mut self) -> Vec<News> {
        self.shares.clear();
        self.opened = 0;
        std::mem::take(&mut self.news)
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
