//! One small game over many simulated links. `netsync/docs/performance.md` has the method.

mod case;
mod game;
mod grid;
mod network;
mod run;
mod table;
mod targets;

use std::{process::ExitCode, thread};

use clap::Parser;

use crate::{
    network::Medium,
    table::{Row, Table},
};

/// So many rows run at once in real time, where each waits far more than it computes.
const ROWS_AT_ONCE: usize = 12;

/// Measures netsync over a grid of round trips, losses, bottlenecks and frame rates.
#[derive(Parser)]
struct Args {
    /// Run only the rows whose name holds this text.
    #[arg(default_value = "")]
    filter: String,
    /// How often to run each row. It shows the worst figure of all runs.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..))]
    seeds: u64,
    /// Run the rows that have targets of their own in real time, over UDP through a relay on loopback.
    #[arg(long)]
    udp: bool,
}

fn main() -> ExitCode {
    let args = Args::parse();
    run::count_warnings();
    let (medium, more_rows, at_once) = if args.udp {
        (Medium::Udp, targets::udp_rows(), ROWS_AT_ONCE)
    } else {
        (Medium::Simulated, grid::rows(), 1)
    };
    let mut rows: Vec<Row> = targets::rows().into_iter().chain(more_rows).collect();
    rows.retain(|row| row.name.contains(&args.filter));
    let mut table = Table::new(medium);
    for rows in rows.chunks(at_once) {
        thread::scope(|scope| {
            let runs: Vec<_> =
                rows.iter().map(|row| scope.spawn(|| row.run(medium, args.seeds))).collect();
            for (row, run) in rows.iter().zip(runs) {
                table.print(row, &run.join().expect("a run has panicked"));
            }
        });
    }
    table.finish()
}
