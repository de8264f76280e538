//! The samples of one component's interpolated fields, and its values at any time.

use std::{collections::VecDeque, sync::Arc};

use bevy_ecs::entity::Entity;

use super::{
    pacing::PlaybackClock,
    time::FloatMillis,
    timeline::{Playhead, Source},
};
use crate::{
    schema::{access::Boxed, component::ComponentType},
    wire::motion_meta::Timing,
    world::transform::{basis::Basis, pose::Pose},
};

/// Beyond this many samples of one component, the oldest are dropped.
const MAX_SAMPLES: usize = 256;
/// No two samples are closer than this, so that nothing divides by zero.
const MIN_SAMPLE_GAP: FloatMillis = FloatMillis(0.001);

/// Extrapolation bridges this many lost samples, within the two limits below.
const BRIDGED_SAMPLES: f64 = 2.0;
const MIN_EXTRAPOLATION: FloatMillis = FloatMillis(100.0);
const MAX_EXTRAPOLATION: FloatMillis = FloatMillis(250.0);
/// Extrapolation also goes no further than this many times the step that it continues.
const MAX_EXTRAPOLATED_STEPS: f64 = 3.0;

/// One value for each interpolated field, in order.
pub(crate) type SampleValues = Arc<[Boxed]>;

/// The values of the interpolated fields at one moment.
#[derive(Clone)]
pub(super) struct Keyframe {
    pub(super) time: FloatMillis,
    pub(super) values: SampleValues,
}

impl Keyframe {
    /// What it counts from, if it is a pose.
    pub(super) fn basis(&self) -> Option<Basis> {
        Some(self.values[0].downcast_ref::<Pose>()?.basis)
    }

    /// Whether a line can be drawn from here through `next`.
    fn leads_to(&self, next: &Self) -> bool {
        self.time < next.time && self.basis() == next.basis()
    }
}

/// The two keyframes between which a component is at some time. They are the same while it is held.
pub(super) struct Segment<'a> {
    pub(super) from: &'a Keyframe,
    pub(super) to: &'a Keyframe,
    /// This is past `to` during an extrapolation.
    pub(super) time: FloatMillis,
    /// Whether the values are on their way somewhere.
    in_motion: bool,
}

impl Segment<'_> {
    fn is_held(&self) -> bool {
        std::ptr::eq(self.from, self.to)
    }

    /// How far the component is on the way from the first keyframe to the second.
    pub(super) fn fraction(&self) -> f32 {
        if self.is_held() {
            0.0
        } else {
            self.time.fraction_between(self.from.time, self.to.time) as f32
        }
    }

    fn values(&self, ty: &ComponentType) -> SampleValues {
        if self.is_held() {
            self.from.values.clone()
        } else {
            ty.mix(&self.from.values, &self.to.values, self.fraction())
        }
    }
}

/// A keyframe, and how it joins its neighbours.
struct Sample {
    keyframe: Keyframe,
    /// The count of teleports. Two samples with different counts are not interpolated.
    jumps: u64,
    at_rest: bool,
    /// The received sample before this one. Extrapolation continues the line from there.
    origin: Option<Keyframe>,
}

/// The samples of one component that have yet to be shown, or are being shown.
pub(super) struct Playback {
    pub(super) source: Source,
    /// Oldest first, and never empty.
    samples: VecDeque<Sample>,
    /// A sample that is not shown, and serves only as the origin of the next.
    aside: Option<Keyframe>,
    pub(super) clock: PlaybackClock,
    /// The count of teleports at the shown time.
    shown_jumps: u64,
    /// For a pose: the nearest parent or platform above it that has a playback of its pose too.
    pub(super) leader: Option<Entity>,
    /// Whether any of its samples has been in motion.
    pub(super) has_moved: bool,
    /// Another entity has to know where this one was from this time on, until the next frame.
    pub(super) needed_from: FloatMillis,
}

/// What a component is to show in this frame.
pub(super) struct Shown {
    pub(super) values: SampleValues,
    /// Whether it has teleported since the frame before.
    pub(super) jumped: bool,
    /// Whether the values will stay as they are until another sample comes.
    pub(super) settled: bool,
    pub(super) in_motion: bool,
}

impl Playback {
    pub(super) fn new(source: Source, timing: Timing, keyframe: Keyframe) -> Self {
        let first =
            Sample { keyframe, jumps: timing.jumps, at_rest: timing.is_at_rest(), origin: None };
        Self {
            source,
            samples: [first].into(),
            aside: None,
            clock: PlaybackClock::default(),
            shown_jumps: timing.jumps,
            leader: None,
            has_moved: !timing.is_at_rest(),
            needed_from: FloatMillis::MAX,
        }
    }

    /// The latest sample.
    pub(super) fn newest(&self) -> &Keyframe {
        &self.samples[self.samples.len() - 1].keyframe
    }

    /// The time of the latest sample, unless the component has come to rest with that.
    pub(super) fn moves_until(&self) -> Option<FloatMillis> {
        self.samples.back().filter(|sample| !sample.at_rest).map(|sample| sample.keyframe.time)
    }

    /// Sets the first sample in a new basis aside if extrapolation has passed it already, and returns
    /// whether it has. One sample gives no line to follow, so the entity would go back to it and wait.
    pub(super) fn sets_aside(&mut self, timing: Timing, keyframe: &Keyframe) -> bool {
        let segment = self.segment_at(self.clock.playhead.seen);
        let is_passed = !segment.is_held() && segment.time > keyframe.time;
        let goes_on = !timing.is_at_rest() && timing.jumps == self.shown_jumps;
        let has_origin = self.aside.as_ref().is_some_and(|aside| aside.leads_to(keyframe));
        let sets_aside = is_passed && goes_on && !has_origin;
        if sets_aside {
            self.aside = Some(keyframe.clone());
        }
        sets_aside
    }

    /// Adds a sample. The clock must be up to date.
    ///
    /// Returns the time from which the sample is needed, or `None` if it follows a teleport, so
    /// that nothing leads up to it.
    pub(super) fn push(
        &mut self,
        ty: &ComponentType,
        timing: Timing,
        mut keyframe: Keyframe,
    ) -> Option<FloatMillis> {
        let seen = self.clock.playhead.seen;
        self.has_moved |= !timing.is_at_rest();
        let last = &self.samples[self.samples.len() - 1];
        let last_time = last.keyframe.time;
        keyframe.time = keyframe.time.max(last_time + MIN_SAMPLE_GAP);

        let start = self.start_of_move(last, timing, keyframe.time);
        let aside = self.aside.take().filter(|aside| aside.leads_to(&keyframe));
        let origin = (last.jumps == timing.jumps).then(|| {
            aside.unwrap_or_else(|| Keyframe { time: start, values: last.keyframe.values.clone() })
        });
        // A sample that comes before its turn says nothing about how long the next one will take.
        let needed_at = origin
            .as_ref()
            .map(|origin| origin.time.min(keyframe.time - self.source.interval.into()));

        // The component sets out from where it rested, or from wherever a late packet has left it.
        let anchor_time = start.max(seen);
        if anchor_time > last_time && anchor_time < keyframe.time {
            let values = self.values_at(ty, seen.max(last_time));
            let anchor = Sample {
                keyframe: Keyframe { time: anchor_time, values },
                jumps: last.jumps,
                at_rest: false,
                origin: None,
            };
            self.samples.push_back(anchor);
        }
        let sample = Sample { keyframe, jumps: timing.jumps, at_rest: timing.is_at_rest(), origin };
        self.samples.push_back(sample);
        self.samples.drain(..self.samples.len().saturating_sub(MAX_SAMPLES));
        needed_at
    }

    /// Has the playback begin with this keyframe, unless it begins earlier.
    pub(super) fn lead_in(&mut self, keyframe: Keyframe) {
        let first = &self.samples[0];
        if keyframe.time + MIN_SAMPLE_GAP < first.keyframe.time {
            self.samples.push_front(Sample {
                keyframe,
                jumps: first.jumps,
                at_rest: false,
                origin: None,
            });
        }
    }

    /// When the component left the values of `last`, on its way to a new sample at `time`.
    fn start_of_move(&self, last: &Sample, timing: Timing, time: FloatMillis) -> FloatMillis {
        let last_time = last.keyframe.time;
        let still_until = FloatMillis::from(timing.still_until);
        if still_until > last_time && still_until < time {
            // The samples in between were lost, and with them the stop.
            still_until
        } else if last.at_rest {
            last_time.max(time - self.source.interval.into())
        } else {
            last_time
        }
    }

    /// Drops the samples from before the latest teleport, so that it is shown at once.
    pub(super) fn skip_to_jump(&mut self) {
        let latest = self.samples.back().map(|sample| sample.jumps);
        self.samples.retain(|sample| Some(sample.jumps) == latest);
    }

    /// Returns what to show at the time of the clock, and drops the samples that are past.
    pub(super) fn show(&mut self, ty: &ComponentType) -> Shown {
        let Playhead { shown, seen } = self.clock.playhead;
        let needed_from = std::mem::replace(&mut self.needed_from, FloatMillis::MAX).min(seen);
        while self.samples.get(1).is_some_and(|next| next.keyframe.time <= needed_from) {
            self.samples.pop_front();
        }
        let at = self.index_at(shown).unwrap_or(0);
        let jumped =
            std::mem::replace(&mut self.shown_jumps, self.samples[at].jumps) != self.shown_jumps;
        let segment = self.segment_at(shown);
        let in_motion = segment.in_motion;
        let settled = !in_motion && at + 1 == self.samples.len();
        Shown { values: segment.values(ty), jumped, in_motion, settled }
    }

    /// The latest sample that is not after `time`.
    fn index_at(&self, time: FloatMillis) -> Option<usize> {
        self.samples.iter().rposition(|sample| sample.keyframe.time <= time)
    }

    pub(super) fn values_at(&self, ty: &ComponentType, time: FloatMillis) -> SampleValues {
        self.segment_at(time).values(ty)
    }

    pub(super) fn segment_at(&self, time: FloatMillis) -> Segment<'_> {
        let at = self.index_at(time);
        let sample = &self.samples[at.unwrap_or(0)];
        let keyframe = &sample.keyframe;
        let held = Segment { from: keyframe, to: keyframe, time, in_motion: false };
        let Some(at) = at else { return held };
        match (self.samples.get(at + 1), &sample.origin) {
            (Some(next), _) if next.jumps == sample.jumps => {
                Segment { to: &next.keyframe, in_motion: true, ..held }
            }
            (None, Some(origin)) if !sample.at_rest => {
                let end = self.end_of_extrapolation(origin, keyframe);
                Segment { from: origin, to: keyframe, time: time.min(end), in_motion: time < end }
            }
            _ => held,
        }
    }

    /// The keyframes from the one at `time` on, each with its count of teleports.
    pub(super) fn keyframes_from(
        &self,
        time: FloatMillis,
    ) -> impl Iterator<Item = (&Keyframe, u64)> + Clone {
        let samples = self.samples.range(self.index_at(time).unwrap_or(0)..);
        samples.map(|sample| (&sample.keyframe, sample.jumps))
    }

    /// Until when the move from `origin` to `last` is continued while no newer sample comes.
    fn end_of_extrapolation(&self, origin: &Keyframe, last: &Keyframe) -> FloatMillis {
        let bridged = FloatMillis::from(self.source.interval) * BRIDGED_SAMPLES;
        let bridged = bridged.clamp(MIN_EXTRAPOLATION, MAX_EXTRAPOLATION);
        let step = last.time - origin.time;
        last.time + bridged.min(step * MAX_EXTRAPOLATED_STEPS)
    }
}
