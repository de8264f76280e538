//! The workloads with avian. `netsync/docs/performance.md` has the method.

mod cubes;
#[path = "../../../../netsync-avian/tests/physics/game.rs"]
mod game;
mod predicted;

use std::{process::ExitCode, time::Duration};

use clap::{Parser, ValueEnum};
use netsync_benches::Report;

const FRAME: Duration = Duration::from_nanos(1_000_000_000 / 60);

/// Measures networked physics on `wan`.
#[derive(Parser)]
struct Args {
    /// The workloads to run [default: all].
    workloads: Vec<Workload>,
    /// How many minutes a player slides and dribbles.
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..1000))]
    minutes: u32,
}

#[derive(Clone, Copy, ValueEnum)]
enum Workload {
    Walls,
    Dribbling,
    Heap,
    Cubes,
}

fn main() -> ExitCode {
    let Args { workloads, minutes } = Args::parse();
    let mut report = Report::default();
    for workload in if workloads.is_empty() { Workload::value_variants() } else { &workloads } {
        match workload {
            Workload::Walls => predicted::walls(minutes, &mut report),
            Workload::Dribbling => predicted::dribbling(minutes, &mut report),
            Workload::Heap => predicted::heap(&mut report),
            Workload::Cubes => cubes::run(&mut report),
        }
    }
    report.finish()
}
