//! What a server's transport knows of its peers, on the game's thread.

use std::net::IpAddr;

use bevy_platform::collections::HashMap;

use super::{TransportEvent, inbox::News};
use crate::base::ids::{AccountId, PeerId};

/// What a peer has proved to a transport. A client's transport leaves it empty.
#[derive(Clone, Copy, Default)]
pub(super) struct Credentials {
    pub(super) account: Option<AccountId>,
    pub(super) address: Option<IpAddr>,
}

#[derive(Default)]
pub(super) struct Roster {
    peers: HashMap<PeerId, Credentials>,
    /// The peers that left in the last frame. Their last messages still needed their credentials.
    gone: Vec<PeerId>,
}

impl Roster {
    pub(super) fn get(&self, peer: PeerId) -> Credentials {
        self.peers.get(&peer).copied().unwrap_or_default()
    }

    /// Takes note of a frame's news, and passes them on.
    pub(super) fn report(&mut self, news: Vec<News>, report: &mut dyn FnMut(TransportEvent<'_>)) {
        for peer in self.gone.drain(..) {
            self.peers.remove(&peer);
        }
        for news in news {
            match news {
                News::Opened(peer, credentials) => {
                    self.peers.insert(peer, credentials);
                }
                News::AddressChanged(peer, address) => {
                    if let Some(credentials) = self.peers.get_mut(&peer) {
                        credentials.address = Some(address);
                    }
                }
                News::Closed(peer, _) => self.forget(peer),
                _ => {}
            }
            report(news.to_event());
        }
    }

    pub(super) fn forget(&mut self, peer: PeerId) {
        self.gone.push(peer);
    }
}
