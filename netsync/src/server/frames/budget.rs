//! How much of a snapshot one client is sent in a tick, and how far it may fall behind.

use std::time::Duration;

use crate::{
    base::{pace::LONGEST_PAID_FRAME, settings::Settings},
    link::lanes::Lanes,
};

/// The most snapshot bytes a second for one client.
const SNAPSHOT_RATE: f64 = 4e6;
/// The most snapshot bytes a second for all clients together.
const TOTAL_SNAPSHOT_RATE: f64 = 40e6;
/// The part of a link's rate that a snapshot gets, however much the changes take.
const SNAPSHOT_SHARE: f64 = 1.0 / 8.0;
/// A snapshot waits while this many bytes are unacknowledged, so changes never queue far behind it.
const SNAPSHOT_BACKLOG: usize = 512 << 10;
/// A client stalls when its backlog would take longer than this to send, and doesn't shrink.
const MAX_DELAY: Duration = Duration::from_secs(5);
/// A backlog of up to this many bytes is no stall, however slow the link.
const MIN_STALL_BACKLOG: usize = 16 << 10;
/// A shorter tick is budgeted as if it were this long.
const MIN_TICK_INTERVAL: Duration = Duration::from_millis(4);
/// A tick with more bytes of changes than this reaches clients as a snapshot.
pub(super) const MAX_TICK_BYTES: usize = 16 << 20;

/// The limits for one client in one tick, all in bytes.
#[derive(Clone, Copy)]
pub(crate) struct SendBudget {
    /// What a snapshot may take of the room that the link has to spare.
    pub(super) snapshot_room: usize,
    /// What a snapshot gets of a tick, however much the changes take.
    pub(super) snapshot_share: f64,
    /// The backlog up to which a snapshot may fill the link.
    pub(super) snapshot_backlog: usize,
    /// With a larger backlog a client stalls, unless the backlog shrinks.
    pub(super) stall_backlog: usize,
    /// With a larger backlog it stalls in any case. This also limits the calls that wait for it.
    pub(super) max_backlog: usize,
}

impl SendBudget {
    /// The budget of a link that is not paced.
    const UNPACED: Self = Self {
        snapshot_room: MAX_TICK_BYTES / 2,
        snapshot_share: 0.0,
        snapshot_backlog: MAX_TICK_BYTES,
        stall_backlog: usize::MAX,
        max_backlog: usize::MAX,
    };

    /// The budget for a tick that comes `elapsed` after the last. `joiners` is how many clients are
    /// being sent a snapshot.
    pub(crate) fn new(
        settings: &Settings,
        elapsed: Duration,
        joiners: usize,
        link: &Lanes,
    ) -> Self {
        let Some(link_rate) = link.rate() else { return Self::UNPACED };
        let snapshot_rate = SNAPSHOT_RATE.min(TOTAL_SNAPSHOT_RATE / joiners.max(1) as f64);
        let longest = settings.send_interval.max(LONGEST_PAID_FRAME);
        let tick_seconds = elapsed.clamp(MIN_TICK_INTERVAL, longest).as_secs_f64();
        let spare = ((link_rate * tick_seconds) as usize).saturating_sub(link.unsent());
        let sent_in_max_delay = (link_rate * MAX_DELAY.as_secs_f64()) as usize;
        Self {
            snapshot_room: ((snapshot_rate * tick_seconds) as usize).min(spare),
            snapshot_share: snapshot_rate.min(link_rate * SNAPSHOT_SHARE) * tick_seconds,
            snapshot_backlog: SNAPSHOT_BACKLOG.min(settings.max_backlog / 2).max(1),
            stall_backlog: (settings.max_backlog / 2).min(MIN_STALL_BACKLOG.max(sent_in_max_delay)),
            max_backlog: settings.max_backlog,
        }
    }
}
