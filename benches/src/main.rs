//! Runs netsync and bevy_replicon side by side. `netsync/docs/performance.md` has the method.

mod latency;
mod libraries;
mod link;
mod plan;
mod report;
mod run;
mod targets;
mod workloads;

use std::{alloc::System, path::PathBuf, process::ExitCode};

use cap::Cap;
use clap::{Parser, ValueEnum};
use rcg::Log;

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
    /// Run only on these links.
    #[arg(long, value_delimiter = ',')]
    link: Vec<LinkKind>,
    /// How many turns each case gets, of which the median counts.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// How many ticks are measured. `world` and `bullets` play a third of them, and `idle` a tenth.
    #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(u32).range(300..))]
    ticks: u32,
    /// Run only with this many clients.
    #[arg(long)]
    clients: Option<usize>,
    /// Run only these libraries, as for a profile.
    #[arg(long, value_delimiter = ',')]
    library: Vec<libraries::Library>,
    /// The RoboCup 2D log that `match` plays: an .rcg file, plain or gzipped.
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
}

impl Args {
    /// Settles what runs, and reads the log, before anything slow starts.
    fn prepare(&mut self) -> Result<Option<Log>, String> {
        const NO_LOG: &str = "it needs a RoboCup log, given with --log FILE";
        if self.workloads.contains(&Suite::Match) && self.log.is_none() {
            return Err(format!("Can't run `match`: {NO_LOG}."));
        }
        if self.link.is_empty() {
            self.link = LinkKind::value_variants().to_vec();
        }
        if self.workloads.is_empty() {
            self.workloads = Suite::value_variants().to_vec();
            if self.log.is_none() {
                eprintln!("Skipping `match`: {NO_LOG}.");
                self.workloads.retain(|&suite| suite != Suite::Match);
            }
        }
        let Some(path) = &self.log else { return Ok(None) };
        let log = Log::open(path).map_err(|error| format!("{}: {error}", path.display()))?;
        log.warning.inspect(|warning| eprintln!("warning: {}: {warning}", path.display()));
        Ok(Some(log))
    }
}

fn main() -> ExitCode {
    let mut args = Args::parse();
    let log = match args.prepare() {
        Ok(log) => log,
        Err(problem) => {
            eprintln!("{problem}");
            return ExitCode::FAILURE;
        }
    };
    if !args.json {
        println!("{}", report::HEADER);
    }
    let mut results = Vec::new();
    for &workload in &args.workloads {
        for &link in &args.link {
            for mut cases in workload.cases(link, args.clients) {
                cases
                    .retain(|case| args.library.is_empty() || args.library.contains(&case.library));
                for result in run::compare(&cases, args.rounds.into(), args.ticks, log.as_ref()) {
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
    ExitCode::SUCCESS
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each run ends by comparing every client with the server.
    #[test]
    fn every_workload_converges_under_every_library() {
        let log =
            Log::from_bytes(include_bytes!("../../examples/match_replay/sample.rcg")).unwrap();
        for suite in Suite::value_variants().iter().filter(|&&suite| suite != Suite::Growth) {
            for case in suite.cases(LinkKind::Mixed, Some(2)).concat() {
                let entities = if *suite == Suite::World { 1000 } else { case.entities.min(30) };
                let measured = run::measure(run::Case { entities, ..case }, 300, Some(&log));
                assert!(measured.down_bytes > 0.0);
            }
        }
    }

    #[test]
    fn without_a_log_match_is_skipped_unless_it_was_asked_for() {
        let mut all = Args::parse_from(["benches"]);
        assert!(all.prepare().is_ok());
        assert!(all.workloads.contains(&Suite::Stats) && !all.workloads.contains(&Suite::Match));
        let refusal = Args::parse_from(["benches", "stats", "match"]).prepare().unwrap_err();
        assert!(refusal.contains("--log FILE"), "{refusal}");
    }
}
