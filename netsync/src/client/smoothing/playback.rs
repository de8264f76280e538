//! The samples of one component's interpolated fields, and its values at any time.

use std::{collections::VecDeque, sync::Arc};

use super::{time::FloatMillis, timeline::Source};
use crate::{
    schema::{access::Boxed, component::ComponentType},
    wire::motion_meta::Timing,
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
    /// The values at `time` on the line from this keyframe through `to`.
    fn mix(&self, to: &Self, ty: &ComponentType, time: FloatMillis) -> SampleValues {
        let fraction = time.fraction_between(self.time, to.time) as f32;
        let ends = self.values.iter().zip(to.values.iter());
        let fields = ty.roles.interpolated.iter().zip(ends);
        fields
            .map(|(field, (from, to))| ty.fields[field].access.mix(&**from, &**to, fraction))
            .collect()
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
    /// The latest time that has been shown.
    shown: FloatMillis,
    /// The count of teleports at that time.
    shown_jumps: u64,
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

/// A component's values at some time.
struct Interpolated {
    values: SampleValues,
    /// Whether they are on their way somewhere.
    in_motion: bool,
}

impl Playback {
    pub(super) fn new(source: Source, timing: Timing, keyframe: Keyframe) -> Self {
        let first =
            Sample { keyframe, jumps: timing.jumps, at_rest: timing.is_at_rest(), origin: None };
        Self { source, samples: [first].into(), shown: FloatMillis::MIN, shown_jumps: timing.jumps }
    }

    /// Adds a sample. The player has seen the timeline up to `seen`.
    ///
    /// Returns the time from which the sample is needed, or `None` if it follows a teleport, so
    /// that nothing leads up to it.
    pub(super) fn push(
        &mut self,
        ty: &ComponentType,
        timing: Timing,
        mut keyframe: Keyframe,
        seen: FloatMillis,
    ) -> Option<FloatMillis> {
        self.shown = self.shown.max(seen);
        let last = &self.samples[self.samples.len() - 1];
        let last_time = last.keyframe.time;
        keyframe.time = keyframe.time.max(last_time + MIN_SAMPLE_GAP);

        let start = self.start_of_move(last, timing, keyframe.time);
        let origin = (last.jumps == timing.jumps)
            .then(|| Keyframe { time: start, values: last.keyframe.values.clone() });
        let needed_at = origin.as_ref().map(|origin| origin.time);

        // The component sets out from where it rested, or from wherever a late packet has left it.
        let anchor_time = start.max(self.shown);
        if anchor_time > last_time && anchor_time < keyframe.time {
            let values = self.values_at(ty, self.shown.max(last_time)).values;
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

    /// Moves on to `time`, and drops the samples that are past.
    pub(super) fn show(&mut self, ty: &ComponentType, time: FloatMillis) -> Shown {
        // A change of timeline must not take the component back in time.
        self.shown = self.shown.max(time);
        while self.samples.get(1).is_some_and(|next| next.keyframe.time <= self.shown) {
            self.samples.pop_front();
        }
        let Interpolated { values, in_motion } = self.values_at(ty, self.shown);
        let jumps = self.samples[0].jumps;
        let jumped = jumps != self.shown_jumps;
        self.shown_jumps = jumps;
        Shown { values, jumped, in_motion, settled: !in_motion && self.samples.len() == 1 }
    }

    fn values_at(&self, ty: &ComponentType, time: FloatMillis) -> Interpolated {
        let hold = |sample: &Sample| Interpolated {
            values: sample.keyframe.values.clone(),
            in_motion: false,
        };
        let Some(at) = self.samples.iter().rposition(|sample| sample.keyframe.time <= time) else {
            return hold(&self.samples[0]);
        };
        let sample = &self.samples[at];
        match (self.samples.get(at + 1), &sample.origin) {
            (Some(next), _) if next.jumps == sample.jumps => {
                let values = sample.keyframe.mix(&next.keyframe, ty, time);
                Interpolated { values, in_motion: true }
            }
            (None, Some(origin)) if !sample.at_rest => {
                let end = self.end_of_extrapolation(origin, &sample.keyframe);
                let values = origin.mix(&sample.keyframe, ty, time.min(end));
                Interpolated { values, in_motion: time < end }
            }
            _ => hold(sample),
        }
    }

    /// Until when the move from `origin` to `last` is continued while no newer sample comes.
    fn end_of_extrapolation(&self, origin: &Keyframe, last: &Keyframe) -> FloatMillis {
        let bridged = FloatMillis::from(self.source.interval) * BRIDGED_SAMPLES;
        let bridged = bridged.clamp(MIN_EXTRAPOLATION, MAX_EXTRAPOLATION);
        let step = last.time - origin.time;
        last.time + bridged.min(step * MAX_EXTRAPOLATED_STEPS)
    }
}
