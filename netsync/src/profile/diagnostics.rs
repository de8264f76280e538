//! Passes a profile on to Bevy's diagnostics.

use bevy_diagnostic::{Diagnostic, DiagnosticMeasurement, DiagnosticPath, DiagnosticsStore};
use bevy_platform::{collections::HashMap, time::Instant};

use super::{ConnectionStats, NetProfile, UsageKind};

const PREFIX: &str = "netsync/";

pub(super) fn feed(store: &mut DiagnosticsStore, profile: &NetProfile) {
    // Bevy can't remove a diagnostic, so connections, which come and go, share theirs.
    let worst =
        |of: fn(&ConnectionStats) -> f64| profile.connections.iter().map(of).fold(0.0, f64::max);
    let overall = [
        ("sent", profile.sent.bytes, " B/s"),
        ("received", profile.received.bytes, " B/s"),
        ("round_trip", worst(|of| of.round_trip.as_secs_f64() * 1000.0), " ms"),
        ("loss", worst(|of| of.loss * 100.0), " %"),
        ("backlog", worst(|of| of.backlog as f64), " B"),
        ("interpolation_delay", worst(|of| of.interpolation_delay.as_secs_f64() * 1000.0), " ms"),
    ];
    let each = profile.usages.iter().map(|usage| {
        let folder = match usage.kind {
            UsageKind::Field => "field/",
            UsageKind::Command => "command/",
            UsageKind::Rpc => "rpc/",
            UsageKind::Replies | UsageKind::Overhead => "",
        };
        (
            format!("{folder}{}", usage.name.replace('/', "_")),
            usage.sent.bytes + usage.received.bytes,
            " B/s",
        )
    });

    let mut values = HashMap::new();
    for (name, value, unit) in
        overall.into_iter().map(|(name, value, unit)| (name.into(), value, unit)).chain(each)
    {
        let path = DiagnosticPath::new(format!("{PREFIX}{name}"));
        if store.get(&path).is_none() {
            store.add(Diagnostic::new(path.clone()).with_suffix(unit).with_smoothing_factor(0.0));
        }
        values.insert(path, value);
    }
    let time = Instant::now();
    for diagnostic in
        store.iter_mut().filter(|of| of.is_enabled && of.path().as_str().starts_with(PREFIX))
    {
        let value = values.get(diagnostic.path()).copied().unwrap_or(0.0);
        diagnostic.add_measurement(DiagnosticMeasurement { time, value });
    }
}
