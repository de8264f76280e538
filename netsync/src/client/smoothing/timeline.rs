//! How far behind the clock interpolated entities are shown.
//!
//! A *timeline* is a shown time that trails the server's clock by a delay, which is measured from
//! how late the samples arrive. Entities with the same sampler and interval share a timeline. They
//! stay in step with each other, and a slow entity or a distant owner delays nobody else.

use std::{cmp::Reverse, collections::VecDeque, time::Duration};

use bevy_platform::collections::HashMap;

use super::time::FloatMillis;
use crate::{
    base::{clock::NetClock, ids::ClientId, time::Millis},
    client::connection::clock::steer,
};

/// The delay is measured over this many frames in which samples arrived.
const WINDOW: usize = 32;
/// The delay covers this share of the samples. The rest, such as those after a loss, are
/// extrapolated, which costs less than delaying everything by another interval.
const COVERED: f64 = 0.85;
/// This is added to every delay, together with the share of the interval below.
const MARGIN: FloatMillis = FloatMillis(10.0);
const MARGIN_PER_INTERVAL: f64 = 0.25;
/// How much a delay grows with its interval.
pub(super) const DELAY_PER_INTERVAL: f64 = 1.0 + MARGIN_PER_INTERVAL;
/// The most lateness beyond one interval that a delay makes up for.
const MAX_LATENESS: FloatMillis = FloatMillis(2000.0);
/// How late the server's samples are assumed to be, beyond their trip, until that is measured.
const SERVER_ALLOWANCE: FloatMillis = FloatMillis(30.0);
/// As [`SERVER_ALLOWANCE`], for an owner's samples.
const OWNER_ALLOWANCE: FloatMillis = FloatMillis(80.0);

/// A source with a longer interval than this is slow. Nothing but its own entities waits for it.
const SLOW_INTERVAL: Millis = Millis(250);

/// The machine that takes the samples of a component.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Sampler {
    Server,
    /// A remote client that writes the interpolated fields.
    Owner(ClientId),
}

/// Where samples come from, and how often. Each source has its own timeline.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Source {
    pub(crate) sampler: Sampler,
    pub(crate) interval: Millis,
}

impl Source {
    /// Whether what the server does to other entities may be shown on its timeline.
    pub(crate) fn can_be_shared(self) -> bool {
        self.sampler == Sampler::Server && self.interval <= SLOW_INTERVAL
    }
}

/// Where a timeline stands.
#[derive(Clone, Copy, Default)]
pub(crate) struct Playhead {
    /// The time that is shown in this frame.
    pub(crate) shown: FloatMillis,
    /// The time that was shown in the frame before, which is as far as the player has seen.
    pub(crate) seen: FloatMillis,
}

impl Playhead {
    pub(super) fn earlier(self, other: Self) -> Self {
        Self { shown: self.shown.min(other.shown), seen: self.seen.min(other.seen) }
    }
}

/// The shown time of one source, and the measurements that decide its delay.
#[derive(Default)]
struct Timeline {
    playhead: Playhead,
    /// The delays that would have been just enough for the latest samples, newest first.
    needed_delays: VecDeque<FloatMillis>,
    /// The least delay that any sample of this frame needed.
    needed_this_frame: Option<FloatMillis>,
    /// The delay that is enough for the [`COVERED`] share of `needed_delays`.
    measured_delay: Option<FloatMillis>,
    /// Whether anything on the timeline has moved since it last advanced.
    in_motion: bool,
    /// How many components are on it.
    members: usize,
}

impl Timeline {
    /// How far the shown time should trail the clock.
    fn delay(&self, source: Source, round_trip: FloatMillis) -> FloatMillis {
        let travel = match source.sampler {
            Sampler::Server => round_trip / 2.0 + SERVER_ALLOWANCE,
            // An owner's samples make two trips: to the server, and from there to this client.
            Sampler::Owner(_) => round_trip + OWNER_ALLOWANCE,
        };
        let interval = FloatMillis::from(source.interval);
        let needed = self.measured_delay.unwrap_or(interval + travel);
        needed.min(interval + MAX_LATENESS) + interval * MARGIN_PER_INTERVAL + MARGIN
    }

    /// Takes the samples of the last frame into the measured delay.
    fn measure(&mut self) {
        let Some(needed) = self.needed_this_frame.take() else { return };
        self.needed_delays.truncate(WINDOW - 1);
        self.needed_delays.push_front(needed);
        let mut sorted: Vec<_> = self.needed_delays.iter().copied().collect();
        sorted.sort_by(FloatMillis::total_cmp);
        let rank = ((sorted.len() - 1) as f64 * COVERED).round() as usize;
        self.measured_delay = Some(sorted[rank]);
    }

    /// Moves the shown time on by about `elapsed`, and towards `target`.
    fn advance(&mut self, elapsed: FloatMillis, target: FloatMillis) {
        let behind = target - (self.playhead.shown + elapsed);
        let step = if std::mem::take(&mut self.in_motion) {
            FloatMillis::from_secs(steer(elapsed.as_secs(), behind.as_secs()))
        } else {
            // With nothing moving, nobody can see the time jump or stand still.
            (elapsed + behind).max(FloatMillis::ZERO)
        };
        self.playhead.seen = self.playhead.shown;
        self.playhead.shown += step;
    }
}

/// The timeline of each source. One is made when it is first asked for.
pub(crate) struct Timelines {
    by_source: HashMap<Source, Timeline>,
    /// The server at its tick rate. This timeline is always there, for timed RPCs in a world where
    /// nothing else is interpolated.
    every_tick: Source,
    common: Source,
    /// Counts the game's frames.
    pub(super) frame: u64,
    now: FloatMillis,
    /// How far the clock has moved on since the frame before.
    pub(super) elapsed: FloatMillis,
    round_trip: FloatMillis,
}

impl Timelines {
    pub(super) fn new(tick_interval: Duration) -> Self {
        let interval = Millis::from(tick_interval).max(Millis::ONE);
        let every_tick = Source { sampler: Sampler::Server, interval };
        Self {
            by_source: [(every_tick, Timeline::default())].into(),
            every_tick,
            common: every_tick,
            frame: 0,
            now: FloatMillis::ZERO,
            elapsed: FloatMillis::ZERO,
            round_trip: FloatMillis::ZERO,
        }
    }

    /// The server's clock as of this frame.
    pub(crate) fn now(&self) -> FloatMillis {
        self.now
    }

    /// The server's clock as of the frame before.
    pub(crate) fn frame_before(&self) -> FloatMillis {
        self.now - self.elapsed
    }

    /// Brings every timeline up to this frame.
    pub(crate) fn advance(&mut self, clock: &NetClock) {
        let now = FloatMillis::from(clock.now());
        let elapsed = now - self.now;
        self.frame += 1;
        self.now = now;
        self.elapsed = elapsed;
        self.round_trip = clock.round_trip().into();
        for (&source, timeline) in &mut self.by_source {
            timeline.measure();
            timeline.advance(elapsed, now - timeline.delay(source, self.round_trip));
        }
        let shared = self.by_source.iter().filter(|(source, _)| source.can_be_shared());
        let largest =
            shared.max_by_key(|(source, timeline)| (timeline.members, Reverse(source.interval)));
        self.common = largest.map_or(self.every_tick, |(&source, _)| source);
    }

    fn get_or_start(&mut self, source: Source) -> &mut Timeline {
        self.by_source.entry(source).or_insert_with(|| {
            let shown = self.now - Timeline::default().delay(source, self.round_trip);
            Timeline { playhead: Playhead { shown, seen: shown }, ..Timeline::default() }
        })
    }

    pub(crate) fn playhead(&mut self, source: Source) -> Playhead {
        self.get_or_start(source).playhead
    }

    /// Notes that something on the timeline is moving, so that its time must not jump.
    pub(super) fn note_motion(&mut self, source: Source) {
        self.get_or_start(source).in_motion = true;
    }

    /// Notes the arrival of a sample that was needed from `needed_at` on.
    pub(super) fn note_arrival(&mut self, source: Source, needed_at: FloatMillis) {
        let needed = (self.now - needed_at).max(FloatMillis::ZERO);
        // After a stall, only the newest sample of the burst says anything about the network.
        let least = &mut self.get_or_start(source).needed_this_frame;
        *least = Some(least.map_or(needed, |other| other.min(needed)));
    }

    pub(super) fn join(&mut self, source: Source) {
        self.get_or_start(source).members += 1;
    }

    pub(super) fn leave(&mut self, source: Source) {
        self.get_or_start(source).members -= 1;
    }

    /// The source for whatever has none of its own: of those that can be shared, the one with the
    /// most components.
    pub(crate) fn common(&self) -> Source {
        self.common
    }

    /// Drops the timelines that no component is on.
    pub(crate) fn drop_unused(&mut self) {
        self.by_source
            .retain(|&source, timeline| source == self.every_tick || timeline.members > 0);
    }
}
