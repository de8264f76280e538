//! The cases that netsync has a target of its own for.

use std::time::Duration;

use crate::{
    case::{Bottleneck, Case, Incident, USUAL_LOAD, millis},
    table::{Figure::*, Row},
};

const SHORT: Duration = Duration::from_secs(9);

pub(crate) fn rows() -> Vec<Row> {
    [distance(), narrow_links(), losses(), frame_rates(), bursts()].into_iter().flatten().collect()
}

/// The rows that mean something only over real sockets.
pub(crate) fn udp_rows() -> Vec<Row> {
    let moving = Case { incident: Some(Incident::NewAddress), length: SHORT, ..Case::at(133) };
    // The aim is at most 16 bytes more than the 18 of the netcode protocol.
    let overhead = [(Overhead, 34.0)];
    vec![
        Row::new("udp: a new address at 133 ms", moving, &[(Freeze, 1000.0), (WorstAge, 1000.0)]),
        Row::new(
            "udp: a new address, client at 10 fps",
            Case { client_fps: 10, ..moving },
            &[(Freeze, 1000.0), (WorstAge, 1000.0)],
        ),
        Row::new("udp: headers on loopback", Case::at(0), &overhead),
        Row::new("udp: headers at 133 ms and 2%", Case { loss: 0.02, ..Case::at(133) }, &overhead),
    ]
}

fn distance() -> Vec<Row> {
    let mut rows = Vec::new();
    for round_trip in [140, 600, 2800] {
        rows.push(Row::new(format!("far: {round_trip} ms"), Case::at(round_trip), &[(Bytes, 1.1)]));
    }
    rows.push(Row::new("far: 3100 ms", Case::at(3100), &[]));
    rows
}

fn narrow_links() -> Vec<Row> {
    let bottleneck = |bytes_per_second| Some(Bottleneck { bytes_per_second, queue: millis(500) });
    let mut rows = Vec::new();
    for round_trip in [300, 600] {
        let case = Case { load: 15_600, bottleneck: bottleneck(32_000), ..Case::at(round_trip) };
        let name = format!("narrow: 15.6 kB/s over 256 kbit/s at {round_trip} ms");
        rows.push(Row::new(name, case, &[(MedianAge, (round_trip / 2 + 100) as f64)]));
    }
    let join = Case { load: 0, world_kilobytes: 2000, length: SHORT, ..Case::at(600) };
    for (limit, case) in [
        ("budget", Case { budget: Some(250_000), ..join }),
        ("bottleneck", Case { bottleneck: bottleneck(250_000), ..join }),
    ] {
        let name = format!("narrow: 2 MB join, {limit} of 250 kB/s, 600 ms");
        rows.push(Row::new(name, case, &[(Join, 13_000.0)]));
    }
    rows
}

fn losses() -> Vec<Row> {
    let silence = Some(Incident::Dropout(SHORT));
    let mut rows = vec![
        Row::new("loss: none at 133 ms", Case::at(133), &[(Bytes, 1.01)]),
        Row::new(
            "loss: 2% at 133 ms",
            Case { loss: 0.02, ..Case::at(133) },
            &[(AgeSpread, 40.0), (Bytes, 2.1)],
        ),
        Row::new(
            "loss: ten clients go silent",
            Case { clients: 10, incident: silence, length: SHORT, ..Case::at(133) },
            &[(Bytes, 3.0)],
        ),
    ];
    for load in [0, USUAL_LOAD, 10 * USUAL_LOAD] {
        let incident = Some(Incident::Dropout(millis(500)));
        let case = Case { load, incident, length: SHORT, ..Case::at(133) };
        let name = format!("loss: dropout of 0.5 s with {} kB/s", load / 1000);
        rows.push(Row::new(name, case, &[(WorstAge, 1100.0), (Snapshots, 0.0)]));
    }
    for (load, age) in [(0, 1000.0), (4000, 2000.0)] {
        let name = format!("loss: 30% at 600 ms with {} kB/s", load / 1000);
        rows.push(Row::new(name, Case { load, loss: 0.3, ..Case::at(600) }, &[(MedianAge, age)]));
    }
    rows
}

fn frame_rates() -> Vec<Row> {
    let join = Case { load: 0, world_kilobytes: 1000, server_fps: 5, length: SHORT, ..Case::at(0) };
    let upload = Case { upload: 100_000, client_fps: 5, ..Case::at(0) };
    vec![
        Row::new("frames: 1 MB join from a server at 5 fps", join, &[(JoinSlowdown, 1.25)]),
        Row::new("frames: a client at 5 fps uploads 100 kB/s", upload, &[(CommandAge, 200.0)]),
    ]
}

fn bursts() -> Vec<Row> {
    let incident = Some(Incident::Burst(300));
    vec![
        Row::new(
            "burst: 300 kB under a budget of 50 kB/s",
            Case { load: 0, budget: Some(50_000), incident, ..Case::at(133) },
            &[(Freeze, 150.0), (RpcAge, 8000.0), (Snapshots, 0.0)],
        ),
        Row::new(
            "burst: 19 kB/s under a budget of 15 kB/s",
            Case { budget: Some(15_000), length: Duration::from_secs(180), ..Case::at(133) },
            &[
                (Join, 12_000.0),
                (WorstAge, 13_000.0),
                (RpcAge, 25_000.0),
                (Freeze, 150.0),
                (WrongWarnings, 0.0),
            ],
        ),
    ]
}
