//! Passes a profile on to Bevy's diagnostics.

use std::time::Duration;

use bevy_diagnostic::{Diagnostic, DiagnosticMeasurement, DiagnosticPath, DiagnosticsStore};
use bevy_platform::{collections::HashMap, time::Instant};

use super::{ConnectionStats, NetProfile, UsageKind};

/// The beginning of the path of each of netsync's diagnostics.
const PREFIX: &str = "netsync/";
const BYTES_PER_SECOND: &str = " B/s";

/// The value of one diagnostic in one period.
struct Figure {
    path: DiagnosticPath,
    value: f64,
    unit: &'static str,
}

impl Figure {
    fn new(name: &str, value: f64, unit: &'static str) -> Self {
        Self { path: DiagnosticPath::new(format!("{PREFIX}{name}")), value, unit }
    }
}

/// Adds a measurement to each of netsync's diagnostics, which is zero if `profile` doesn't have it.
pub(super) fn record(store: &mut DiagnosticsStore, profile: &NetProfile) {
    let mut values = HashMap::new();
    for Figure { path, value, unit } in figures(profile) {
        if store.get(&path).is_none() {
            store.add(Diagnostic::new(path.clone()).with_suffix(unit).with_smoothing_factor(0.0));
        }
        values.insert(path, value);
    }
    let time = Instant::now();
    for diagnostic in store.iter_mut() {
        if diagnostic.is_enabled && diagnostic.path().as_str().starts_with(PREFIX) {
            let value = values.get(diagnostic.path()).copied().unwrap_or(0.0);
            diagnostic.add_measurement(DiagnosticMeasurement { time, value });
        }
    }
}

fn figures(profile: &NetProfile) -> Vec<Figure> {
    // Bevy can't remove a diagnostic, and connections come and go. So they share their diagnostics,
    // each of which shows the worst connection.
    let worst = |measure: fn(&ConnectionStats) -> f64| {
        profile.connections.iter().map(measure).fold(0.0, f64::max)
    };
    let mut figures = vec![
        Figure::new("sent", profile.sent.bytes, BYTES_PER_SECOND),
        Figure::new("received", profile.received.bytes, BYTES_PER_SECOND),
        Figure::new("round_trip", worst(|stats| millis(stats.round_trip)), " ms"),
        Figure::new("loss", worst(|stats| stats.loss * 100.0), " %"),
        Figure::new("backlog", worst(|stats| stats.backlog as f64), " B"),
        Figure::new("interpolation_delay", worst(|stats| millis(stats.interpolation_delay)), " ms"),
    ];
    if let Some(prediction) = &profile.prediction {
        figures.push(Figure::new("lead", millis(prediction.lead), " ms"));
        figures.push(Figure::new("replays", prediction.replays as f64, ""));
    }
    for usage in &profile.usages {
        let folder = match usage.kind {
            UsageKind::Field => "field/",
            UsageKind::Command => "command/",
            UsageKind::Rpc => "rpc/",
            UsageKind::Replies
            | UsageKind::Overhead
            | UsageKind::Repeats
            | UsageKind::Inputs
            | UsageKind::Confirmations => "",
        };
        let name = format!("{folder}{}", usage.name.replace('/', "_"));
        figures.push(Figure::new(&name, usage.total_bytes(), BYTES_PER_SECOND));
    }
    figures
}

fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}
