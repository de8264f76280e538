//! What netsync has to reach, as ratios within one run.

use crate::{
    libraries::Library::{self, *},
    link::LinkKind::{self, *},
    plan::GROWTH,
    report::name,
    run::{Case, Measured},
    workloads::Workload::{self, *},
};

type Figure = (&'static str, fn(&Measured) -> Option<f64>);

const BYTES: Figure = ("bytes", |result| Some(result.down_bytes));
const SERVER: Figure = ("server CPU", |result| Some(result.server_us));
const WORST: Figure = ("worst server tick", |result| Some(result.server_worst_us));
const CLIENT: Figure = ("client CPU", |result| Some(result.client_us));
const HEAP: Figure = ("heap", |result| Some(result.heap_bytes as f64));
const P50: Figure = ("p50 latency", |result| result.latency_p50_ms);
const P99: Figure = ("p99 latency", |result| result.latency_p99_ms);
const JOIN_TIME: Figure = ("time", |result| result.join_ms);

const PLAIN: &[Library] = &[Replicon];
const TUNED: &[Library] = &[RepliconTuned, RepliconDiff];
const BEST: &[Library] = &[Replicon, RepliconTuned, RepliconDiff];

/// In each of these cases, netsync must take so many times less of a figure than the best of some rivals.
struct Target {
    workloads: &'static [Workload],
    links: &'static [LinkKind],
    clients: usize,
    library: Library,
    figure: Figure,
    rivals: &'static [Library],
    ratio: f64,
}

const fn target(
    workloads: &'static [Workload],
    links: &'static [LinkKind],
    clients: usize,
    figure: Figure,
    rivals: &'static [Library],
    ratio: f64,
) -> Target {
    Target { workloads, links, clients, library: Netsync, figure, rivals, ratio }
}

impl Target {
    const fn of(self, library: Library) -> Self {
        Self { library, ..self }
    }
}

const TARGETS: &[Target] = &[
    target(&[Stats], &[Wan], 32, BYTES, PLAIN, 20.0).of(NetsyncOnce),
    target(&[Stats], &[Wan], 32, BYTES, TUNED, 3.5).of(NetsyncOnce),
    target(&[Stats], &[Wan, Mixed], 32, BYTES, TUNED, 2.2),
    target(&[Stats], &[Ideal], 32, BYTES, TUNED, 1.25),
    target(&[Stats], &[Far], 32, BYTES, TUNED, 3.0),
    target(&[Stats], &[Wan], 32, BYTES, TUNED, 1.0).of(NetsyncUnreliable),
    target(&[Stats], &[Wan], 32, CLIENT, BEST, 1.0).of(NetsyncUnreliable),
    target(&[Stats], &[Wan], 32, P50, BEST, 1.0),
    target(&[Stats, Movers], &[Wan, Mixed], 32, P99, BEST, 1.0),
    target(&[Stats, Movers], &[Wan], 1, SERVER, BEST, 1.0),
    target(&[Stats, Movers], &[Wan], 32, SERVER, BEST, 10.0),
    target(&[Stats, Movers], &[Wan], 256, SERVER, BEST, 25.0),
    target(&[Stats, Movers], &[Wan], 32, CLIENT, BEST, 1.0),
    target(&[Stats, Movers, Avatars], &[Mixed], 32, SERVER, BEST, 20.0),
    target(&[Stats, Movers, Avatars], &[Mixed], 256, SERVER, BEST, 40.0),
    target(&[Movers], &[Wan], 32, BYTES, PLAIN, 20.0),
    target(&[Movers], &[Wan], 32, BYTES, TUNED, 5.3),
    target(&[Avatars, Bullets], &[Wan, Mixed], 32, BYTES, TUNED, 2.0),
    target(&[Avatars, Bullets], &[Wan, Mixed], 32, SERVER, BEST, 3.0),
    target(&[Fog], &[Wan, Mixed], 16, BYTES, TUNED, 2.0),
    target(&[Fog], &[Wan, Mixed], 16, SERVER, BEST, 3.0),
    target(&[Idle], &[Wan], 32, SERVER, BEST, 300.0),
    target(&[Idle], &[Wan], 32, HEAP, BEST, 8.0),
    target(&[Join], &[Wan], 1, BYTES, BEST, 1.0 / 1.05),
    target(&[Join], &[Wan], 20, BYTES, BEST, 1.0 / 1.05),
    target(&[Join], &[Wan], 20, WORST, BEST, 4.0),
    target(&[Join], &[Wan, Mixed], 20, JOIN_TIME, BEST, 1.0),
    target(&[Match], &[Wan], 32, BYTES, TUNED, 2.0),
    target(&[World], &[Wan], 100, SERVER, BEST, 50.0),
];

/// What ten times the entities, or the clients, may cost.
const MAX_GROWTH: f64 = 12.0;

fn verdict(met: bool) -> &'static str {
    if met { "met   " } else { "MISSED" }
}

impl Target {
    /// Prints the verdict on one case, if that was measured.
    fn judge(&self, workload: Workload, link: LinkKind, results: &[Measured]) -> Option<()> {
        let Self { clients, library, figure: (what, figure), ratio: target, .. } = *self;
        let of = |library| {
            let case = Case { workload, link, clients, entities: workload.entities(), library };
            Some((figure(results.iter().find(|result| result.case == case)?)?, library))
        };
        let (theirs, rival) =
            self.rivals.iter().filter_map(|&rival| of(rival)).min_by(|a, b| a.0.total_cmp(&b.0))?;
        let ratio = theirs / of(library)?.0;
        let [workload, link, library, rival] =
            [name(workload), name(link), name(library), name(rival)];
        println!(
            "{} {workload} on {link} at {clients}, {what}: {rival} takes {ratio:.2}x as much as {library}; the target is {target:.2}x",
            verdict(ratio >= target),
        );
        Some(())
    }
}

/// Prints each target that `results` cover.
pub(crate) fn print(results: &[Measured]) {
    println!();
    for target in TARGETS {
        for &workload in target.workloads {
            for &link in target.links {
                target.judge(workload, link, results);
            }
        }
    }
    let measured = |case| results.iter().find(|result| result.case == case);
    for (workload, entities, clients) in GROWTH {
        let cases = Case { workload, link: Wan, clients, entities, library: Netsync }.with_growth();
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
