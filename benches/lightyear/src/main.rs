//! Plays one predicted game on netsync and on lightyear. `netsync/docs/performance.md` has the method.

#[path = "../../src/link.rs"]
#[allow(dead_code, reason = "the main benchmark uses the rest")]
mod link;
#[path = "../../src/libraries/netsync_end.rs"]
mod netsync_end;
mod on_lightyear;
mod on_netsync;
mod rules;

use std::time::Duration;

use bevy::{
    prelude::*,
    time::{TimePlugin, TimeUpdateStrategy},
};
use clap::{Parser, ValueEnum};
use cpu_time::ThreadTime;
use link::{LinkKind, Network};
use mock_instant::global::MockClock;
use rules::Hand;
use serde::Serialize;

/// Each frame of each machine has one step.
const STEP: Duration = Duration::from_nanos(1_000_000_000 / 60);
const SEND_INTERVAL: Duration = STEP.saturating_mul(2);
const WARM_UP_SECONDS: u32 = 10;
const ROUNDS: usize = 3;

/// Plays one predicted game on netsync and on lightyear.
#[derive(Parser)]
struct Args {
    /// How many players there are.
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..=256))]
    clients: u16,
    /// How long each run plays, on a simulated clock.
    #[arg(long, default_value_t = 120, value_parser = clap::value_parser!(u32).range(1..=3600))]
    seconds: u32,
    /// Print one JSON object a line.
    #[arg(long)]
    json: bool,
}

struct Library {
    name: &'static str,
    /// The game's code, without the rules that both share.
    source: &'static str,
    /// Makes an app the server, or the client with this number.
    set_up: fn(&mut App, &Network, Option<usize>),
    /// How often a client has found that it had predicted wrongly.
    mispredictions: fn(&World) -> usize,
    /// Where a machine has the runners.
    positions: fn(&mut World) -> Vec<Vec3>,
}

#[derive(Serialize)]
struct Measured {
    library: &'static str,
    link: LinkKind,
    /// For one client, in a minute.
    mispredictions: f64,
    /// For one client, in a second.
    down_bytes: f64,
    up_bytes: f64,
    /// The mean time of a frame.
    server_us: f64,
    client_us: f64,
    lines: usize,
    /// The runners that are shown in a wrong place three seconds after all have stopped.
    misplaced: usize,
}

/// Plays for so many seconds, and returns the time that the server and the clients have taken.
fn play(server: &mut App, clients: &mut [App], network: &Network, seconds: u32) -> [Duration; 2] {
    let mut times = [Duration::ZERO; 2];
    for _ in 0..60 * seconds {
        MockClock::advance(STEP);
        network.advance(STEP);
        let start = ThreadTime::now();
        server.update();
        times[0] += start.elapsed();
        let start = ThreadTime::now();
        for client in &mut *clients {
            client.update();
        }
        times[1] += start.elapsed();
    }
    times
}

/// Stops the runners, and returns how many of them the clients then show in another place than the server.
fn check(library: &Library, server: &mut App, clients: &mut [App], network: &Network) -> usize {
    const TOLERANCE: f32 = 0.01;

    for client in &mut *clients {
        client.world_mut().resource_mut::<Hand>().is_resting = true;
    }
    play(server, clients, network, 3);
    let truth = (library.positions)(server.world_mut());
    assert_eq!(truth.len(), clients.len(), "{}: not everyone has a runner", library.name);
    assert!(
        truth.iter().all(|position| position.length() > 0.1),
        "{}: a runner gets no input",
        library.name
    );
    let mut misplaced = 0;
    for client in clients {
        let shown = (library.positions)(client.world_mut());
        assert_eq!(shown.len(), truth.len(), "{}: a client lacks a runner", library.name);
        let is_shown = |real: &&Vec3| shown.iter().any(|shown| shown.distance(**real) < TOLERANCE);
        misplaced += truth.len() - truth.iter().filter(is_shown).count();
    }
    misplaced
}

fn measure(library: &Library, link: LinkKind, args: &Args) -> Measured {
    let network = Network::default();
    let numbers: Vec<_> = (0..args.clients).map(|_| network.add_wire(link)).collect();
    let app = |client: Option<usize>| {
        let mut app = App::new();
        app.add_plugins((TaskPoolPlugin::default(), TimePlugin))
            .insert_resource(TimeUpdateStrategy::ManualDuration(STEP));
        if let Some(number) = client {
            app.insert_resource(Hand { player: number, is_resting: false });
        }
        (library.set_up)(&mut app, &network, client);
        app
    };
    let mut server = app(None);
    let mut clients: Vec<_> = numbers.into_iter().map(Some).map(app).collect();
    let wrong = |clients: &[App]| -> usize {
        clients.iter().map(|client| (library.mispredictions)(client.world())).sum()
    };

    play(&mut server, &mut clients, &network, WARM_UP_SECONDS);
    let (bytes_before, wrong_before) = (network.bytes(), wrong(&clients));
    let [server_time, client_time] = play(&mut server, &mut clients, &network, args.seconds);
    let (bytes, mistakes) = (network.bytes(), wrong(&clients) - wrong_before);
    let misplaced = check(library, &mut server, &mut clients, &network);

    let (seconds, players) = (f64::from(args.seconds), f64::from(args.clients));
    let rate = |way: usize| (bytes[way] - bytes_before[way]) as f64 / seconds / players;
    let is_code = |line: &&str| !line.trim().is_empty() && !line.trim().starts_with("//");
    Measured {
        library: library.name,
        link,
        mispredictions: mistakes as f64 * 60.0 / seconds / players,
        down_bytes: rate(0),
        up_bytes: rate(1),
        server_us: server_time.as_secs_f64() * 1e6 / 60.0 / seconds,
        client_us: client_time.as_secs_f64() * 1e6 / 60.0 / seconds / players,
        lines: library.source.lines().filter(is_code).count(),
        misplaced,
    }
}

fn main() {
    let args = Args::parse();
    if !args.json {
        println!(
            "link   library    wrong/min  down B/s    up B/s  server µs  client µs  lines  misplaced"
        );
    }
    for &link in LinkKind::value_variants() {
        // The two take turns, and the run with the median server time stands for each.
        let mut runs = [Vec::new(), Vec::new()];
        for _ in 0..ROUNDS {
            for (library, runs) in
                [on_netsync::LIBRARY, on_lightyear::LIBRARY].iter().zip(&mut runs)
            {
                runs.push(measure(library, link, &args));
            }
        }
        for mut runs in runs {
            runs.sort_by(|a, b| a.server_us.total_cmp(&b.server_us));
            let result = &runs[ROUNDS / 2];
            if args.json {
                println!("{}", serde_json::to_string(result).expect("a result is plain data"));
                continue;
            }
            let Measured {
                library,
                mispredictions,
                down_bytes,
                up_bytes,
                server_us,
                client_us,
                lines,
                misplaced,
                ..
            } = result;
            let link = format!("{link:?}").to_lowercase();
            println!(
                "{link:6} {library:10} {mispredictions:9.2} {down_bytes:9.0} {up_bytes:9.0} {server_us:10.1} {client_us:10.1} {lines:6} {misplaced:10}"
            );
        }
    }
}
