//! Keeps the evidence when a game changes more than a client can be sent, for a warning.
use std::time::Duration;

use crate::base::ids::ClientId;

/// The changes of some ticks in a row.
#[derive(Default)]
pub(crate) struct RecentChanges {
    pub(crate) sections: Vec<u8>,
    pub(crate) duration: Duration,
}

impl RecentChanges {
    /// Adds the changes of a tick that took `duration`, unless there are enough to go by.
    pub(super) fn add(&mut self, sections: &[u8], duration: Duration) {
        const ENOUGH_BYTES: usize = 256 << 10;
        if self.sections.len() < ENOUGH_BYTES {
            self.sections.extend_from_slice(sections);
            self.duration += duration;
        }
    }

    /// Their bytes a second.
    pub(crate) fn rate(&self) -> f64 {
        self.sections.len() as f64 / self.duration.as_secs_f64()
    }
}

/// A client that has stalled because of the game's changes.
pub(crate) struct Overload {
    pub(crate) client: ClientId,
    pub(crate) changes: RecentChanges,
    /// The bytes a second that the client could be sent.
    pub(crate) link_rate: f64,
}

/// Picks the overloads that are worth a warning.
#[derive(Default)]
pub(crate) struct Overloads {
    unreported: Option<Overload>,
    /// The fastest link that has been found overloaded.
    fastest: f64,
}

impl Overloads {
    /// Notes that a client has stalled after these changes. If they would fit the reliable lane's
    /// half of the link, the client is to blame and not the game.
    pub(crate) fn note_stall(&mut self, client: ClientId, changes: RecentChanges, link_rate: f64) {
        // One client on a poor link must not use up the warning that good links don't suffice either.
        let is_news = link_rate > 2.0 * self.fastest;
        if is_news && changes.rate() > link_rate / 2.0 {
            self.fastest = link_rate;
            self.unreported = Some(Overload { client, changes, link_rate });
        }
    }

    /// Returns each overload once.
    pub(crate) fn take_finding(&mut self) -> Option<Overload> {
        self.unreported.take()
    }
}
