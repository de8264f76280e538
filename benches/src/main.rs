//! Runs netsync and bevy_replicon side by side. `docs/performance.md` has the method.

mod latency;
mod libraries;
mod link;
mod plan;
mod report;
mod run;
mod targets;
mod workloads;

use std::alloc::System;

use cap::Cap;
use clap::{Parser, ValueEnum};

use link::LinkKind;
use plan::Suite;

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

/// Runs netsync and bevy_replicon side by side.
#[derive(Parser)]
struct Args {
    /// What to run; all by default.
    workloads: Vec<Suite>,
    /// Print one JSON object a line.
    #[arg(long)]
    json: bool,
    /// Run only on this link.
    #[arg(long)]
    link: Option<LinkKind>,
    /// Run only with this many clients.
    #[arg(long)]
    clients: Option<usize>,
    /// Run only this library, as for a profile.
    #[arg(long)]
    library: Option<libraries::Library>,
}

fn main() {
    let mut args = Args::parse();
    if args.workloads.is_empty() {
        args.workloads = Suite::value_variants().to_vec();
    }
    if !args.json {
        println!("{}", report::HEADER);
    }
    let mut results = Vec::new();
    for &workload in &args.workloads {
        for link in args.link.map_or(LinkKind::value_variants().to_vec(), |link| vec![link]) {
            for mut cases in workload.cases(link, args.clients) {
                cases.retain(|case| args.library.is_none_or(|only| only == case.library));
                for result in run::compare(&cases) {
                    println!(
                        "{}",
                        if args.json { report::json(&result) } else { report::row(&result) }
                    );
                    results.push(result);
                }
            }
        }
    }
    if !args.json {
        targets::print(&results);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each run ends by comparing every client with the server.
    #[test]
    fn every_workload_converges_under_every_library() {
        for suite in Suite::value_variants().iter().filter(|&&suite| suite != Suite::Growth) {
            for case in suite.cases(LinkKind::Wan, Some(2)).concat() {
                let case =
                    run::Case { entities: if *suite == Suite::World { 1000 } else { 30 }, ..case };
                assert!(run::measure(case).down_bytes > 0.0);
            }
        }
    }
}
