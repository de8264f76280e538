//! Results as text.

use clap::ValueEnum;

use crate::run::Measured;

pub(crate) const HEADER: &str = "workload  link   clients  entities  library              down B    up B   server µs    worst µs  client µs   heap MB  alloc kB  p50 ms  p99 ms  join ms";

pub(crate) fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
}

pub(crate) fn json(result: &Measured) -> String {
    serde_json::to_string(result).expect("a result is plain data")
}

pub(crate) fn row(result: &Measured) -> String {
    let millis = |value: Option<f64>| value.map_or("-".into(), |value| format!("{value:.0}"));
    format!(
        "{:<9} {:<6} {:>7} {:>9}  {:<18} {:>8.0} {:>7.0} {:>11.0} {:>11.0} {:>10.0} {:>9.1} {:>9.1} {:>7} {:>7} {:>8}",
        name(result.case.workload),
        name(result.case.link),
        result.case.clients,
        result.case.entities,
        name(result.case.library),
        result.down_bytes,
        result.up_bytes,
        result.server_us,
        result.server_worst_us,
        result.client_us,
        result.heap_bytes as f64 / 1e6,
        result.allocated_bytes / 1e3,
        millis(result.latency_p50_ms),
        millis(result.latency_p99_ms),
        millis(result.join_ms),
    )
}
