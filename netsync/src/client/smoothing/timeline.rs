//! How far behind the clock interpolated entities are shown.
//!
//! Entities with one writer and one interval share a timeline. They stay in step with each other,
//! and a slow entity or a distant owner delays nobody else.

use std::collections::VecDeque;

use bevy_platform::collections::HashMap;

use crate::{
    base::{clock::NetClock, ids::ClientId, time::Millis},
    client::connection::clock::steer,
};

const WINDOW: usize = 32;
/// The delay covers this share of the samples. The rest, such as those after a loss, are
/// extrapolated, which costs less than delaying everything by another interval.
const COVERED: f64 = 0.85;
const MARGIN: f64 = 10.0;
const MAX_LATENESS: f64 = 2000.0;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Source {
    /// The owner who takes the samples, or `None` for the server.
    pub(crate) writer: Option<ClientId>,
    pub(crate) interval: Millis,
}

/// All in milliseconds.
#[derive(Default)]
struct Timeline {
    shown: f64,
    /// What `shown` was in the frame before, and so what the player has seen.
    seen: f64,
    /// The delays that would have been just enough for the latest samples.
    needs: VecDeque<f64>,
    this_frame: Option<f64>,
    measured: Option<f64>,
    in_motion: bool,
}

impl Timeline {
    fn delay(&self, source: Source, round_trip: f64) -> f64 {
        // An owner's samples make two trips.
        let trips =
            if source.writer.is_none() { round_trip / 2.0 + 30.0 } else { round_trip + 80.0 };
        let interval = source.interval.as_f64();
        self.measured.unwrap_or(interval + trips).min(interval + MAX_LATENESS)
            + interval / 4.0
            + MARGIN
    }
}

pub(crate) struct Timelines {
    timelines: HashMap<Source, Timeline>,
    /// Always there, for timed RPCs in a world where nothing else is interpolated.
    tick: Source,
    now: f64,
    round_trip: f64,
}

impl Timelines {
    pub(crate) fn new(tick: std::time::Duration) -> Self {
        let tick = Source { writer: None, interval: Millis::from(tick).max(Millis::ONE) };
        Self { timelines: [(tick, Timeline::default())].into(), tick, now: 0.0, round_trip: 0.0 }
    }

    pub(crate) fn now(&self) -> f64 {
        self.now
    }

    pub(crate) fn advance(&mut self, clock: &NetClock) {
        let now = clock.now().as_secs_f64() * 1000.0;
        let elapsed = now - std::mem::replace(&mut self.now, now);
        self.round_trip = clock.round_trip().as_secs_f64() * 1000.0;
        for (&source, timeline) in &mut self.timelines {
            if let Some(need) = timeline.this_frame.take() {
                timeline.needs.truncate(WINDOW - 1);
                timeline.needs.push_front(need);
                let mut needs: Vec<_> = timeline.needs.iter().copied().collect();
                needs.sort_by(f64::total_cmp);
                timeline.measured =
                    Some(needs[((needs.len() - 1) as f64 * COVERED).round() as usize]);
            }
            let behind = now - timeline.delay(source, self.round_trip) - (timeline.shown + elapsed);
            timeline.seen = timeline.shown;
            timeline.shown += match std::mem::take(&mut timeline.in_motion) {
                true => steer(elapsed / 1000.0, behind / 1000.0) * 1000.0,
                // With nothing moving, nobody can see it jump or stand still.
                false => (elapsed + behind).max(0.0),
            };
        }
    }

    fn get_mut(&mut self, source: Source) -> &mut Timeline {
        self.timelines.entry(source).or_insert_with(|| {
            let shown = self.now - Timeline::default().delay(source, self.round_trip);
            Timeline { shown, seen: shown, ..Timeline::default() }
        })
    }

    /// The time that is shown in this frame, and that was in the one before.
    pub(crate) fn times(&mut self, source: Source) -> (f64, f64) {
        let timeline = self.get_mut(source);
        (timeline.shown, timeline.seen)
    }

    pub(crate) fn note_motion(&mut self, source: Source) {
        self.get_mut(source).in_motion = true;
    }

    /// A sample has arrived that was needed from `needed_at` on.
    pub(crate) fn note_arrival(&mut self, source: Source, needed_at: f64) {
        let need = (self.now - needed_at).max(0.0);
        // After a stall only the newest of the burst says anything about the network.
        let this_frame = &mut self.get_mut(source).this_frame;
        *this_frame = Some(this_frame.map_or(need, |other| other.min(need)));
    }

    /// The server's slowest, so that nothing played on it comes before what it follows.
    pub(crate) fn common(&self) -> Source {
        let of_server = self.timelines.keys().filter(|source| source.writer.is_none());
        of_server.max_by_key(|source| source.interval).copied().unwrap_or(self.tick)
    }

    pub(crate) fn retain(&mut self, is_used: impl Fn(Source) -> bool) {
        self.timelines.retain(|&source, _| source == self.tick || is_used(source));
    }
}
