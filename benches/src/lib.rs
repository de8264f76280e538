//! What the benchmarks of prediction, physics and growth share.

use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

use bevy::prelude::*;
use netsync::NetSyncSystems;

/// Prints each figure with its verdict.
#[derive(Default)]
pub struct Report {
    missed: usize,
    /// How many of those the performance page lists.
    tolerated: usize,
}

impl Report {
    /// Prints a figure that has no target.
    pub fn note(&self, case: &str, figure: &str, value: f64) {
        println!("{case:48} {figure:38} {value:8.2}");
    }

    /// Prints a figure that must not be above its target.
    pub fn at_most(&mut self, case: &str, figure: &str, value: f64, target: f64) {
        self.judge(case, figure, value, &format!("<= {target}"), value <= target);
    }

    /// Prints a figure that is known to be above its target, and must not get above `limit`.
    pub fn known_miss(&mut self, case: &str, figure: &str, value: f64, target: f64, limit: f64) {
        self.judge(case, figure, value, &format!("<= {target}"), value <= target);
        self.tolerated += usize::from(target < value && value <= limit);
    }

    /// Prints a figure that must not be below its target.
    pub fn at_least(&mut self, case: &str, figure: &str, value: f64, target: f64) {
        self.judge(case, figure, value, &format!(">= {target}"), value >= target);
    }

    fn judge(&mut self, case: &str, figure: &str, value: f64, target: &str, is_met: bool) {
        self.missed += usize::from(!is_met);
        let verdict = if is_met { "met" } else { "MISSED" };
        println!("{case:48} {figure:38} {value:8.2}  {target:8} {verdict}");
    }

    /// Fails if any target is missed, other than the known ones.
    pub fn finish(self) -> ExitCode {
        println!("{} targets are missed", self.missed);
        ExitCode::from(u8::from(self.missed > self.tolerated))
    }
}

/// The value that this share of the values is not above, or zero if there are none.
pub fn percentile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    let rank = (values.len() as f64 * share).ceil() as usize;
    values.get(rank.saturating_sub(1)).copied().unwrap_or_default()
}

/// Keeps the time between two points of each of a machine's frames.
#[derive(Resource, Default)]
pub struct Stopwatch {
    started_at: Option<Instant>,
    laps: Vec<Duration>,
}

/// The system that begins a lap.
pub fn start(mut watch: ResMut<Stopwatch>) {
    watch.started_at = Some(Instant::now());
}

/// The system that ends it.
pub fn stop(mut watch: ResMut<Stopwatch>) {
    let lap = watch.started_at.take().map(|started_at| started_at.elapsed());
    watch.laps.extend(lap);
}

/// The laps since the last call.
pub fn take_laps(world: &mut World) -> Vec<Duration> {
    std::mem::take(&mut world.resource_mut::<Stopwatch>().laps)
}

/// Makes each frame's steps a lap.
pub fn time_the_steps(app: &mut App) {
    app.init_resource::<Stopwatch>().add_systems(
        PostUpdate,
        (
            start.before(NetSyncSystems::Simulate),
            stop.after(NetSyncSystems::Simulate).before(NetSyncSystems::Publish),
        ),
    );
}
