//! The samples of one component's interpolated fields, and its values at any time.

use std::{collections::VecDeque, sync::Arc};

use super::timeline::Source;
use crate::{
    schema::{access::Boxed, component::ComponentType},
    wire::motion_meta::Timing,
};

const MAX_SAMPLES: usize = 256;

/// One for each interpolated field, in order.
pub(crate) type SampleValues = Arc<[Boxed]>;

struct Sample {
    /// In milliseconds.
    time: f64,
    values: SampleValues,
    jumps: u64,
    at_rest: bool,
    /// The received sample before it, along which it is extrapolated.
    origin: Option<(f64, SampleValues)>,
}

pub(crate) struct Playback {
    pub(crate) source: Source,
    /// Never empty.
    samples: VecDeque<Sample>,
    shown: f64,
    shown_jumps: u64,
}

pub(crate) struct Shown {
    pub(crate) values: SampleValues,
    pub(crate) jumped: bool,
    /// Nothing will change until another sample comes.
    pub(crate) settled: bool,
    pub(crate) in_motion: bool,
}

impl Playback {
    pub(crate) fn new(source: Source, timing: Timing, time: f64, values: SampleValues) -> Self {
        let first = Sample {
            time,
            values,
            jumps: timing.jumps,
            at_rest: timing.is_at_rest(),
            origin: None,
        };
        Self { source, samples: [first].into(), shown: f64::MIN, shown_jumps: timing.jumps }
    }

    /// Returns from when on the sample is needed, unless nothing leads up to it. The player has
    /// seen up to `seen`.
    pub(crate) fn push(
        &mut self,
        ty: &ComponentType,
        timing: Timing,
        time: f64,
        values: SampleValues,
        seen: f64,
    ) -> Option<f64> {
        self.shown = self.shown.max(seen);
        let last = &self.samples[self.samples.len() - 1];
        let (jumps, at_rest) = (timing.jumps, timing.is_at_rest());
        // No two samples share a time, so nothing divides by zero.
        let time = time.max(last.time + 0.001);
        let start = match timing.still_until.as_f64() {
            // The samples in between were lost, and with them the stop.
            still_until if still_until > last.time && still_until < time => still_until,
            _ if last.at_rest => last.time.max(time - self.source.interval.as_f64()),
            _ => last.time,
        };
        let origin = (last.jumps == jumps).then(|| (start, last.values.clone()));
        let needed_at = origin.as_ref().map(|_| start);

        // It sets out from where it rested, or from wherever a late packet has left it.
        let anchor = start.max(self.shown);
        if anchor > last.time && anchor < time {
            let values = self.values_at(ty, self.shown.max(last.time)).0;
            let anchor = Sample { time: anchor, values, at_rest: false, origin: None, ..*last };
            self.samples.push_back(anchor);
        }
        self.samples.push_back(Sample { time, values, jumps, at_rest, origin });
        self.samples.drain(..self.samples.len().saturating_sub(MAX_SAMPLES));
        needed_at
    }

    /// Goes to the latest jump at once.
    pub(crate) fn skip_to_jump(&mut self) {
        let latest = self.samples.back().map(|sample| sample.jumps);
        self.samples.retain(|sample| Some(sample.jumps) == latest);
    }

    pub(crate) fn show(&mut self, ty: &ComponentType, time: f64) -> Shown {
        // A change of timeline must not take it back.
        self.shown = self.shown.max(time);
        while self.samples.get(1).is_some_and(|next| next.time <= self.shown) {
            self.samples.pop_front();
        }
        let (values, in_motion) = self.values_at(ty, self.shown);
        let first = &self.samples[0];
        let jumped = std::mem::replace(&mut self.shown_jumps, first.jumps) != first.jumps;
        Shown { values, jumped, in_motion, settled: !in_motion && self.samples.len() == 1 }
    }

    /// Also returns whether they are on their way somewhere.
    fn values_at(&self, ty: &ComponentType, time: f64) -> (SampleValues, bool) {
        let at = self.samples.iter().rposition(|sample| sample.time <= time);
        let sample = &self.samples[at.unwrap_or(0)];
        let mix = |from: (f64, &SampleValues), to: &Sample, time: f64| {
            let t = ((time - from.0) / (to.time - from.0)) as f32;
            let fields = ty.roles.interpolated.iter().zip(from.1.iter().zip(to.values.iter()));
            fields
                .map(|(field, (from, to))| ty.fields[field].access.mix(&**from, &**to, t))
                .collect()
        };
        match (at.map(|at| self.samples.get(at + 1)), &sample.origin) {
            (Some(Some(next)), _) if next.jumps == sample.jumps => {
                (mix((sample.time, &sample.values), next, time), true)
            }
            (Some(None), Some((origin_time, origin))) if !sample.at_rest => {
                // Two lost samples at most, and no further than three times the step that it continues.
                let step = sample.time - origin_time;
                let end = sample.time
                    + (2.0 * self.source.interval.as_f64()).clamp(100.0, 250.0).min(3.0 * step);
                (mix((*origin_time, origin), sample, time.min(end)), time < end)
            }
            _ => (sample.values.clone(), false),
        }
    }
}
