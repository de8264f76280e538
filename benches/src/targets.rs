//! What netsync has to reach on the `wan` link, as ratios within one run.

use crate::{
    libraries::Library::{self, Netsync, Replicon, RepliconTuned},
    link::LinkKind,
    plan::GROWTH,
    report::name,
    run::{Case, Measured},
    workloads::Workload::{self, Idle, Join, Match, Movers, Stats, World},
};

type Figure = (&'static str, fn(&Measured) -> Option<f64>);

const BYTES: Figure = ("bytes", |result| Some(result.down_bytes));
const SERVER: Figure = ("server CPU", |result| Some(result.server_us));
const WORST: Figure = ("worst server tick", |result| Some(result.server_worst_us));
const CLIENT: Figure = ("client CPU", |result| Some(result.client_us));
const HEAP: Figure = ("heap", |result| Some(result.heap_bytes as f64));
const P50: Figure = ("p50 latency", |result| result.latency_p50_ms);
const P99: Figure = ("p99 latency", |result| result.latency_p99_ms);

const BEST: &[Library] = &[Replicon, RepliconTuned];

/// The workload, its clients, the figure, the rivals, and how many times less netsync must take
/// than the best of them.
const TARGETS: &[(Workload, usize, Figure, &[Library], f64)] = &[
    (Stats, 32, BYTES, &[Replicon], 20.0),
    (Stats, 32, BYTES, &[RepliconTuned], 3.5),
    (Stats, 1, SERVER, BEST, 1.0),
    (Stats, 32, SERVER, BEST, 10.0),
    (Stats, 256, SERVER, BEST, 25.0),
    (Stats, 32, CLIENT, BEST, 1.0),
    (Stats, 32, P50, BEST, 1.0),
    (Movers, 32, BYTES, &[Replicon], 11.0),
    (Movers, 32, BYTES, &[RepliconTuned], 3.5),
    (Movers, 1, SERVER, BEST, 1.0),
    (Movers, 32, SERVER, BEST, 10.0),
    (Movers, 256, SERVER, BEST, 25.0),
    (Movers, 32, CLIENT, BEST, 1.0),
    (Movers, 32, P99, BEST, 1.0),
    (Idle, 32, SERVER, BEST, 300.0),
    (Idle, 32, HEAP, BEST, 8.0),
    (Join, 1, BYTES, BEST, 1.0 / 1.05),
    (Join, 20, BYTES, BEST, 1.0 / 1.05),
    (Join, 20, WORST, BEST, 4.0),
    (Match, 32, BYTES, &[RepliconTuned], 2.0),
    (World, 100, SERVER, BEST, 50.0),
];

/// What ten times the entities, or the clients, may cost.
const MAX_GROWTH: f64 = 12.0;

fn verdict(met: bool) -> &'static str {
    if met { "met   " } else { "MISSED" }
}

/// Prints each target that `results` cover.
pub(crate) fn print(results: &[Measured]) {
    println!();
    let measured = |case| results.iter().find(|result| result.case == case);
    for &(workload, clients, (what, figure), rivals, target) in TARGETS {
        let of = |library| {
            let case = Case {
                workload,
                link: LinkKind::Wan,
                clients,
                entities: workload.entities(),
                library,
            };
            Some((figure(measured(case)?)?, library))
        };
        let best = rivals.iter().filter_map(|&rival| of(rival)).min_by(|a, b| a.0.total_cmp(&b.0));
        if let (Some((ours, _)), Some((theirs, rival))) = (of(Netsync), best) {
            let ratio = theirs / ours;
            let verdict = verdict(ratio >= target);
            let (workload, rival) = (name(workload), name(rival));
            println!(
                "{verdict} {workload} at {clients}, {what}: {rival} takes {ratio:.2}x as much; the target is {target:.2}x"
            );
        }
    }
    for (workload, entities, clients) in GROWTH {
        let cases = Case { workload, link: LinkKind::Wan, clients, entities, library: Netsync }
            .with_growth();
        let [Some(base), Some(more_entities), Some(more_clients)] = cases.map(measured) else {
            continue;
        };
        for (grown, more) in [(more_entities, "entities"), (more_clients, "clients")] {
            for (what, figure) in [SERVER, HEAP] {
                let ratio =
                    figure(grown).zip(figure(base)).map_or(f64::NAN, |(grown, base)| grown / base);
                let (verdict, workload) = (verdict(ratio <= MAX_GROWTH), name(workload));
                println!(
                    "{verdict} {workload} with 10x the {more}, {what}: {ratio:.2}x as much; the limit is {MAX_GROWTH}x"
                );
            }
        }
    }
}
