//! The time at which each component is shown.
//!
//! A playback follows a *guide*: its timeline, or its leader if that is further behind. A new
//! interval, owner or parent brings a new guide, which the playback reaches by running slower or
//! faster for a while.

use bevy_ecs::entity::Entity;

use super::{Smoothing, time::FloatMillis, timeline::Playhead};
use crate::{client::replicas::ComponentKey, world::transform::placing::MAX_CHAIN};

/// The pace of a playback that is ahead of its guide lies between these.
const SLOWEST_PACE: f64 = 0.1;
const GENTLEST_SLOW_PACE: f64 = 0.75;
/// The pace of one that is behind is this, and one more for each [`LAG_PER_PACE`], up to the fastest.
const GENTLEST_FAST_PACE: f64 = 1.25;
const LAG_PER_PACE: FloatMillis = FloatMillis(2000.0);
const FASTEST_PACE: f64 = 2.0;

/// Where one playback stands.
pub(super) struct PlaybackClock {
    pub(super) playhead: Playhead,
    /// Whether it has reached its guide.
    pub(super) is_in_step: bool,
    /// The frame for which it has been advanced.
    frame: Option<u64>,
    /// The latest frame in which the player could have noticed a jump of its time.
    watched_in: Option<u64>,
}

impl Default for PlaybackClock {
    fn default() -> Self {
        let playhead = Playhead { shown: FloatMillis::MIN, seen: FloatMillis::MIN };
        Self { playhead, is_in_step: true, frame: None, watched_in: None }
    }
}

impl PlaybackClock {
    /// Moves on to `frame`. `newest` is the time up to which there are samples to show.
    fn follow(&mut self, guide: Playhead, newest: FloatMillis, frame: u64, elapsed: FloatMillis) {
        let previous = frame.checked_sub(1);
        let is_watched = self.frame == previous && self.watched_in >= previous;
        let seen =
            if is_watched { self.playhead.shown } else { self.playhead.shown.max(guide.seen) };
        // A leader may be changing its own pace, and has to be met all the same.
        let step = guide.shown - guide.seen;
        let shown = if !is_watched || seen == guide.seen {
            guide.shown.max(seen)
        } else if seen > guide.seen {
            // The next sample comes in time for the guide, so those in hand must last until then.
            let lasting =
                if newest > seen { (newest - seen).0 / (newest - guide.seen).0 } else { 0.0 };
            guide
                .shown
                .max(seen + step.min(elapsed) * lasting.clamp(SLOWEST_PACE, GENTLEST_SLOW_PACE))
        } else {
            let pace = GENTLEST_FAST_PACE + (guide.seen - seen).0 / LAG_PER_PACE.0;
            guide
                .shown
                .min(seen + step.min(elapsed * FASTEST_PACE).max(elapsed) * pace.min(FASTEST_PACE))
        };
        self.playhead = Playhead { shown, seen };
        self.is_in_step = shown == guide.shown;
        self.frame = Some(frame);
    }
}

impl Smoothing {
    /// Where the component's playback stands in this frame, if it has one.
    pub(crate) fn playhead(&mut self, component: ComponentKey) -> Option<Playhead> {
        self.advance(component, MAX_CHAIN)
    }

    fn advance(&mut self, component: ComponentKey, depth_left: usize) -> Option<Playhead> {
        let playback = self.playbacks.get(component)?;
        let frame = self.timelines.frame;
        if playback.clock.frame == Some(frame) {
            return Some(playback.clock.playhead);
        }
        let timeline = self.timelines.playhead(playback.source);
        let leader = self.moving_leader(playback.leader);
        // A rider that outruns its leader's samples would be placed on a guess.
        let leaders_newest = leader.and_then(|leader| self.playbacks.get(leader)?.moves_until());
        let leader = leader.and_then(|leader| self.advance(leader, depth_left.checked_sub(1)?));
        let playback = self.playbacks.get_mut(component)?;
        let newest = playback.newest().time.min(leaders_newest.unwrap_or(FloatMillis::MAX));
        let guide = leader.map_or(timeline, |leader| timeline.earlier(leader));
        playback.clock.follow(guide, newest, frame, self.timelines.elapsed);
        // It may still be slowing down for its timeline while its leader slows down more.
        if let Some(leader) = leader.filter(|leader| playback.clock.playhead.seen <= leader.seen) {
            playback.clock.playhead = playback.clock.playhead.earlier(leader);
        }
        Some(playback.clock.playhead)
    }

    /// The first of a chain of leaders that has ever moved. The others are the same at any time.
    fn moving_leader(&self, mut leader: Option<Entity>) -> Option<ComponentKey> {
        for _ in 0..MAX_CHAIN {
            let pose = self.pose_key(leader?);
            let playback = self.playbacks.get(pose)?;
            if playback.has_moved {
                return Some(pose);
            }
            leader = playback.leader;
        }
        None
    }

    /// Notes that the component has more to show, so that neither its time nor that of its leaders
    /// may jump. While it is `in_motion`, that goes for their timelines too.
    pub(super) fn watch(&mut self, component: ComponentKey, in_motion: bool) {
        let frame = Some(self.timelines.frame);
        let mut next = Some(component);
        while let Some(playback) = next.and_then(|key| self.playbacks.get_mut(key)) {
            if in_motion {
                self.timelines.note_motion(playback.source);
            }
            if std::mem::replace(&mut playback.clock.watched_in, frame) == frame {
                return;
            }
            let leader = playback.leader;
            next = self.moving_leader(leader);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The pace in each frame of 10 ms, after the guide has moved by `shift`.
    fn paces(shift: f64, in_hand: f64) -> Vec<f64> {
        let mut clock = PlaybackClock::default();
        let mut pace_in = |frame: u64| {
            let shown = 1000.0 + 10.0 * frame as f64 + if frame > 1 { shift } else { 0.0 };
            let guide = Playhead { shown: FloatMillis(shown), seen: FloatMillis(shown - 10.0) };
            clock.follow(guide, FloatMillis(1010.0 + in_hand), frame, FloatMillis(10.0));
            clock.watched_in = Some(frame);
            (clock.playhead.shown - clock.playhead.seen).0 / 10.0
        };
        (1..200).map(&mut pace_in).collect()
    }

    #[test]
    fn a_playback_reaches_a_later_guide_as_its_samples_run_out() {
        let paces = paces(-300.0, 100.0);
        assert!(paces[1..40].iter().all(|pace| (pace - 0.25).abs() < 1e-6), "{paces:?}");
        assert!(paces[42..].iter().all(|&pace| pace == 1.0), "{paces:?}");
    }

    #[test]
    fn a_playback_catches_up_with_an_earlier_guide_without_a_jump() {
        let paces = paces(400.0, 100.0);
        assert!(paces.iter().all(|pace| (1.0..1.46).contains(pace)), "{paces:?}");
        assert!((paces.iter().sum::<f64>() - 239.0).abs() < 1e-6 && paces[150] == 1.0, "{paces:?}");
    }
}
