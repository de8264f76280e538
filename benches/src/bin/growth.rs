//! How time and memory grow with ten times the depth, the width, the rooms or the length of a list.

use std::{alloc::System, process::ExitCode, time::Duration};

use bevy::prelude::*;
use cap::Cap;
use clap::Parser;
use cpu_time::ThreadTime;
use netsync::{prelude::*, testing::*};
use netsync_benches::{Report, percentile};

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

/// Caches make ten times the work take somewhat more than ten times as long.
const MAX_GROWTH: f64 = 15.0;
const ROUNDS: usize = 5;

/// Measures a server and a client together, at two sizes of each case.
#[derive(Parser)]
struct Args {
    /// Run only the cases whose names hold this.
    only: Option<String>,
}

#[derive(Component, NetSync, Default)]
struct List(#[sync(diff)] Vec<u32>);

/// Builds a world of some size, and then changes it.
type Play = fn(&mut TestNet, TestClient, usize);

const CASES: [(&str, usize, Play); 7] = [
    ("depth", 400, |net, client, size| chain(net, client, size, || ())),
    ("depth, with SyncTransform", 400, |net, client, size| {
        chain(net, client, size, SyncTransform::default)
    }),
    ("depth, with a rule on each", 400, |net, client, size| {
        chain(net, client, size, HiddenFrom::default)
    }),
    ("width", 1000, |net, _, size| put_child_first(net, size)),
    ("rooms", 200, rooms),
    ("a diff list", 5000, list),
    ("entities with lists of viewers", 1000, viewers),
];

/// Spawns a chain of children, moves its root, takes it to a room, and despawns it.
fn chain<B: Bundle>(net: &mut TestNet, client: TestClient, size: usize, more: fn() -> B) {
    let root = net.server().spawn((Networked, Transform::IDENTITY, more())).id();
    let mut parent = root;
    for _ in 1..size {
        parent = net.server().spawn((Networked, Transform::IDENTITY, more(), ChildOf(parent))).id();
    }
    net.settle();
    for _ in 0..10 {
        net.server().get_mut::<Transform>(root).unwrap().translation.x += 0.1;
        net.step();
    }
    let client = net.client_entity(client);
    net.server().commands().entity(client).join_room("cave");
    net.server().commands().entity(root).move_to_room("cave");
    net.settle();
    net.server().despawn(root);
}

/// Leaves a parent that has had a new child put before all of its others, and has yet to send that.
fn put_child_first(net: &mut TestNet, size: usize) {
    let parent = net.server().spawn(Networked).id();
    for _ in 0..size {
        net.server().spawn((Networked, ChildOf(parent)));
    }
    net.settle();
    let child = net.server().spawn(Networked).id();
    net.server().entity_mut(parent).insert_children(0, &[child]);
}

/// The client joins many rooms, each with one entity.
fn rooms(net: &mut TestNet, client: TestClient, size: usize) {
    let client = net.client_entity(client);
    for number in 0..size {
        let name = number.to_string();
        net.server().commands().entity(client).join_room(&name);
        net.server().commands().spawn(Networked).move_to_room(&name);
    }
}

fn list(net: &mut TestNet, _: TestClient, size: usize) {
    let entity = net.server().spawn((Networked, List((0..size as u32).collect()))).id();
    for tick in 0..30 {
        net.step();
        net.server().get_mut::<List>(entity).unwrap().0.insert(size * tick / 30, 0);
    }
}

/// Each entity has a list of its own, of the client and of rooms, which then changes.
fn viewers(net: &mut TestNet, client: TestClient, size: usize) {
    let client = net.client_entity(client);
    let teams: Vec<_> =
        (0..16).map(|team| net.server().spawn(Room::new(team.to_string())).id()).collect();
    let list = |number: usize| {
        let chosen = teams.iter().enumerate().filter(|(bit, _)| number >> bit & 1 == 1);
        OnlyVisibleTo(chosen.map(|(_, &team)| team).chain([client]).collect())
    };
    let entities: Vec<_> =
        (0..size).map(|number| net.server().spawn((Networked, list(number))).id()).collect();
    net.settle();
    for (number, entity) in entities.into_iter().enumerate() {
        net.server().entity_mut(entity).insert(list(number + size));
    }
}

fn start() -> (TestNet, TestClient) {
    let mut net = TestNet::new(|app: &mut App| {
        app.add_plugins(NetSyncPlugin::default().with_interest_grid(InterestGrid::xz(100.0)));
        app.sync_component::<List>();
    });
    let client = net.add_client();
    net.settle();
    let client_entity = net.client_entity(client);
    net.server().entity_mut(client_entity).insert(Viewpoint::new(100.0));
    net.settle();
    (net, client)
}

/// Returns the time that a case takes, and all the bytes that it allocates.
fn measure(play: Play, size: usize) -> (Duration, usize) {
    let (mut net, client) = start();
    let (time, allocated) = (ThreadTime::now(), HEAP.total_allocated());
    play(&mut net, client, size);
    net.settle();
    let cost = (time.elapsed(), HEAP.total_allocated() - allocated);
    net.assert_in_sync();
    cost
}

fn run(args: &Args) -> ExitCode {
    let mut report = Report::default();
    for (name, size, play) in CASES {
        if args.only.as_ref().is_some_and(|only| !name.contains(only)) {
            continue;
        }
        let rounds: Vec<_> =
            (0..ROUNDS).map(|_| [size, 10 * size].map(|size| measure(play, size))).collect();
        let millis = |which: usize| {
            percentile(
                rounds.iter().map(|round| round[which].0.as_secs_f64() * 1000.0).collect(),
                0.5,
            )
        };
        report.note(name, &format!("ms at {size}"), millis(0));
        report.at_most(name, "time at ten times that", millis(1) / millis(0), MAX_GROWTH);
        let [(_, small), (_, large)] = rounds[0];
        report.at_most(
            name,
            "bytes allocated at ten times that",
            large as f64 / small as f64,
            MAX_GROWTH,
        );
    }

    let (mut net, client) = start();
    put_child_first(&mut net, 10_000);
    let before = net.bytes_received(client);
    net.settle();
    report.at_most(
        "a child put first among 10,000",
        "bytes",
        (net.bytes_received(client) - before) as f64,
        100.0,
    );

    let (mut net, client) = start();
    put_child_first(&mut net, 10_000);
    net.settle();
    let server = net.server();
    let parent = server.query_filtered::<Entity, With<Children>>().single(server);
    let parent = parent.expect("only the parent has children");
    let before = net.bytes_received(client);
    for _ in 0..1000 {
        let child = net.server().spawn(Networked).id();
        net.server().entity_mut(parent).insert_children(1, &[child]);
        net.step();
    }
    let bytes = (net.bytes_received(client) - before) as f64 / 1000.0;
    report.note("1,000 children put second, one in each tick", "bytes each", bytes);
    report.finish()
}

fn main() -> ExitCode {
    /// Bevy despawns a hierarchy by recursion.
    const STACK: usize = 256 << 20;
    let thread = std::thread::Builder::new().stack_size(STACK).spawn(|| run(&Args::parse()));
    thread.ok().and_then(|thread| thread.join().ok()).unwrap_or(ExitCode::FAILURE)
}
