//! One small game over many simulated links. `netsync/docs/performance.md` has the method.

mod case;
mod game;
mod grid;
mod run;
mod table;
mod targets;

use std::process::ExitCode;

use clap::Parser;

use crate::table::Table;

/// Measures netsync over a grid of round trips, losses, bottlenecks and frame rates.
#[derive(Parser)]
struct Args {
    /// Run only the rows whose name holds this text.
    #[arg(default_value = "")]
    filter: String,
    /// How often to run each row. It shows the worst figure of all runs.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..))]
    seeds: u64,
}

fn main() -> ExitCode {
    let args = Args::parse();
    run::count_warnings();
    let mut table = Table::new(args.seeds);
    for row in targets::rows().into_iter().chain(grid::rows()) {
        if row.name.contains(&args.filter) {
            table.print(&row);
        }
    }
    table.finish()
}
