//! The grid, whose rows all have their targets by one rule.

use std::time::Duration;

use crate::{
    case::{Bottleneck, Case, millis},
    table::{Figure, Row},
};

pub(crate) fn rows() -> Vec<Row> {
    let mut rows = Vec::new();
    for round_trip in [20, 133, 300, 600, 1500, 3000] {
        for loss in [0.0, 0.02, 0.1, 0.3] {
            rows.push(row(Case { loss, ..Case::at(round_trip) }, ""));
        }
    }
    for round_trip in [133, 600] {
        for loss in [0.0, 0.02] {
            let case = Case { loss, ..Case::at(round_trip) };
            for jitter in [50, 200] {
                rows.push(row(
                    Case { jitter: millis(jitter), ..case },
                    &format!(", jitter {jitter} ms"),
                ));
            }
            for (bytes_per_second, queue) in
                [(32_000, 50), (32_000, 500), (32_000, 3000), (125_000, 500)]
            {
                let bottleneck = Some(Bottleneck { bytes_per_second, queue: millis(queue) });
                let detail =
                    format!(", {} kB/s with a queue of {queue} ms", bytes_per_second / 1000);
                rows.push(row(Case { bottleneck, ..case }, &detail));
            }
        }
    }
    for server_fps in [5, 30, 240] {
        for client_fps in [5, 30, 240] {
            let case = Case { server_fps, client_fps, loss: 0.02, ..Case::at(133) };
            rows.push(row(case, &format!(", server at {server_fps} fps, client at {client_fps}")));
        }
    }
    rows
}

/// A value should be about as old as its trip and the frames on both sides make it. Where repeats
/// can't hide the losses, it may also wait for one resend.
fn row(case: Case, detail: &str) -> Row {
    let frames =
        Duration::from_secs(1) / case.server_fps + Duration::from_secs(1) / case.client_fps;
    let slack = case.jitter + frames + millis(100);
    let is_narrow =
        case.bottleneck.is_some_and(|narrowest| narrowest.bytes_per_second < 3 * case.load);
    let waits = case.loss >= 0.1 || (case.loss > 0.0 && is_narrow);
    let age =
        case.round_trip / 2 + slack + if waits { case.round_trip + slack } else { Duration::ZERO };
    let bytes = match case.loss {
        0.0 => 1.1,
        ..0.1 => 2.1,
        _ => 3.3,
    };
    let name = format!("grid: {} ms, {}%{detail}", case.round_trip.as_millis(), 100.0 * case.loss);
    let targets = [(Figure::MedianAge, age.as_millis() as f64), (Figure::Bytes, bytes)];
    Row::new(name, case, &targets)
}
