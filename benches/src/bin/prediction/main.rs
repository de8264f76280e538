//! The `prediction` workload. `netsync/docs/performance.md` has the method.

mod accuracy;
mod cpu;
mod game;
mod tape;

use std::{process::ExitCode, time::Duration};

use clap::Parser;
use netsync_benches::Report;

use crate::accuracy::Case;

/// Measures how often prediction is wrong, what it sends and what it costs.
#[derive(Parser)]
struct Args {
    /// How many minutes of play each row of mispredictions takes.
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..1000))]
    minutes: u32,
    /// Measure only the time that it takes.
    #[arg(long)]
    cpu: bool,
}

fn measure_accuracy(minutes: u32, report: &mut Report) {
    let lossy = Case { loss: 0.02, ..Case::CLEAN };
    let uneven = |drift, frame_rates| Case {
        jitter: Duration::from_millis(20),
        drift,
        frame_rates,
        ..Case::CLEAN
    };
    let uneven = [
        (0.001, (60, 60)),
        (-0.001, (30, 240)),
        (0.001, (240, 30)),
        (-0.001, (30, 30)),
        (0.001, (144, 144)),
    ]
    .map(|(drift, frame_rates)| uneven(drift, frame_rates));
    for case in [Case::CLEAN, lossy].into_iter().chain(uneven) {
        accuracy::restless(case, minutes, report);
    }
    accuracy::replay_depth(lossy, report);
    accuracy::presses(Case { loss: 0.1, ..Case::CLEAN }, 1000 * minutes, report);
    for case in [Case::CLEAN, lossy] {
        accuracy::hits(case, 1000 * minutes, report);
    }
}

fn main() -> ExitCode {
    let args = Args::parse();
    let mut report = Report::default();
    if !args.cpu {
        measure_accuracy(args.minutes, &mut report);
    }
    cpu::server(&mut report);
    for others in [0, 10_000] {
        cpu::client(others, &mut report);
    }
    report.finish()
}
