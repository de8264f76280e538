//! One server and its clients, stepped and timed.

use std::collections::HashSet;

use bevy::prelude::*;
use cpu_time::ThreadTime;
use rcg::Log;
use serde::Serialize;

use crate::{
    HEAP,
    latency::Watch,
    libraries::{Library, TICK},
    link::{LinkKind, Network},
    workloads::{Game, Script, Turn, Workload, fog, football::TICKS_PER_FRAME, world},
};

pub(crate) const WARM_UP_TICKS: u32 = 30;
/// Enough for any link to deliver the last write.
const DRAIN_TICKS: u32 = 90;
const JOIN_LIMIT_TICKS: u32 = 3000;
/// Latency is taken on this many clients at most, since following every write is slow.
const WATCHED_CLIENTS: usize = 32;

#[derive(Clone, Copy, PartialEq, Serialize)]
pub(crate) struct Case {
    pub(crate) workload: Workload,
    pub(crate) link: LinkKind,
    pub(crate) clients: usize,
    pub(crate) entities: usize,
    pub(crate) library: Library,
}

#[derive(Serialize)]
pub(crate) struct Measured {
    #[serde(flatten)]
    pub(crate) case: Case,
    /// For one client: in one tick, in one log frame of `match`, or in all of a join.
    pub(crate) down_bytes: f64,
    pub(crate) up_bytes: f64,
    pub(crate) server_us: f64,
    pub(crate) server_worst_us: f64,
    pub(crate) client_us: f64,
    pub(crate) heap_bytes: usize,
    /// By the server in one tick.
    pub(crate) allocated_bytes: f64,
    pub(crate) latency_p50_ms: Option<f64>,
    pub(crate) latency_p99_ms: Option<f64>,
    /// In `join`, the mean time until a client has the world.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) join_ms: Option<f64>,
}

struct Client {
    app: App,
    /// After how many ticks it had the world.
    joined_after: Option<u32>,
    /// By key, once it has joined a world that it sees all of.
    replicas: Vec<Entity>,
    watch: Watch,
}

#[derive(Default)]
struct Samples {
    server_us: Vec<f64>,
    allocated: Vec<f64>,
    client_us: Vec<f64>,
    latency_ms: Vec<f64>,
}

impl Samples {
    /// Adds up the cost of so many ticks at a time.
    fn summed(self, ticks: usize, clients: usize) -> Self {
        let sums = |samples: Vec<f64>, per_tick: usize| {
            let spans = samples.chunks(ticks * per_tick);
            let each = |span: &[f64], app: usize| span[app..].iter().step_by(per_tick).sum();
            spans.flat_map(|span| (0..per_tick).map(move |app| each(span, app))).collect()
        };
        Self {
            server_us: sums(self.server_us, 1),
            allocated: sums(self.allocated, 1),
            client_us: sums(self.client_us, clients.max(1)),
            latency_ms: self.latency_ms,
        }
    }

    fn divided(mut self, by: f64) -> Self {
        for sample in
            self.server_us.iter_mut().chain(&mut self.allocated).chain(&mut self.client_us)
        {
            *sample /= by;
        }
        self
    }
}

struct Run {
    workload: Workload,
    game: Game,
    network: Network,
    server: App,
    /// By key. Those before `oldest` are despawned.
    entities: Vec<Entity>,
    oldest: usize,
    /// The keys that are hidden from a seat, each with that seat.
    hidden: HashSet<(usize, usize)>,
    clients: Vec<Client>,
    tick: u32,
    samples: Samples,
}

/// A machine's speed drifts, so the cases take turns, and the run with the median server time stands
/// for each. One with a single client is over in a moment, and gets more turns.
pub(crate) fn compare(
    cases: &[Case],
    rounds: usize,
    ticks: u32,
    log: Option<&Log>,
) -> Vec<Measured> {
    let rounds = if cases.iter().all(|case| case.clients == 1) { 2 * rounds + 1 } else { rounds };
    let mut runs: Vec<_> = cases.iter().map(|_| Vec::new()).collect();
    for _ in 0..rounds {
        for (&case, runs) in cases.iter().zip(&mut runs) {
            runs.push(measure(case, ticks, log));
        }
    }
    let median = |mut runs: Vec<Measured>| {
        runs.sort_by(|a, b| a.server_us.total_cmp(&b.server_us));
        runs.swap_remove(rounds / 2)
    };
    runs.into_iter().map(median).collect()
}

/// The slow workloads play only a part of the `ticks`.
pub(crate) fn measure(case: Case, ticks: u32, log: Option<&Log>) -> Measured {
    let mut run = Run::new(case);
    run.join(case);
    let script = case.workload.script(case.entities, case.clients, log);
    let (bytes, mut samples) = match case.workload {
        Workload::Join => {
            (run.network.bytes().map(|bytes| bytes as f64), std::mem::take(&mut run.samples))
        }
        // An idle tick of bevy_replicon takes a large part of a second, and they are all alike.
        Workload::Idle => run.play(script, ticks / 10),
        Workload::World | Workload::Bullets => run.play(script, ticks / 3),
        // Only every third tick sends, so the median is that of three in a row.
        Workload::Avatars => {
            let (bytes, samples) = run.play(script, ticks);
            (bytes, samples.summed(3, case.clients).divided(3.0))
        }
        // The median tick has no log frame in it, so these figures are for a frame's three ticks.
        Workload::Match => {
            let frames = log.map_or(0, |log| log.frames.len() as u32);
            let (bytes, samples) = run.play(script, frames * TICKS_PER_FRAME);
            let per_frame = bytes.map(|bytes| bytes * f64::from(TICKS_PER_FRAME));
            (per_frame, samples.summed(TICKS_PER_FRAME as usize, case.clients))
        }
        _ => run.play(script, ticks),
    };
    run.assert_clients_equal_server();

    let join_ticks: u32 = run.clients.iter().filter_map(|client| client.joined_after).sum();
    let join_ms = (TICK * join_ticks).as_secs_f64() * 1000.0 / case.clients as f64;
    let with_server = HEAP.allocated();
    drop(run.server);
    Measured {
        case,
        heap_bytes: with_server.saturating_sub(HEAP.allocated()),
        allocated_bytes: percentile(&mut samples.allocated, 0.5).unwrap(),
        down_bytes: bytes[0] / case.clients as f64,
        up_bytes: bytes[1] / case.clients as f64,
        server_us: percentile(&mut samples.server_us, 0.5).unwrap(),
        server_worst_us: percentile(&mut samples.server_us, 1.0).unwrap(),
        client_us: percentile(&mut samples.client_us, 0.5).unwrap_or(0.0),
        latency_p50_ms: percentile(&mut samples.latency_ms, 0.5),
        latency_p99_ms: percentile(&mut samples.latency_ms, 0.99),
        join_ms: (case.workload == Workload::Join).then_some(join_ms),
    }
}

fn percentile(samples: &mut [f64], fraction: f64) -> Option<f64> {
    samples.sort_by(f64::total_cmp);
    Some(samples[(samples.len().checked_sub(1)? as f64 * fraction).round() as usize])
}

fn timed_update(app: &mut App) -> f64 {
    let start = ThreadTime::now();
    app.update();
    start.elapsed().as_secs_f64() * 1e6
}

impl Run {
    /// A server whose world has existed for a while.
    fn new(case: Case) -> Self {
        let (game, network) = (case.workload.game(case.library), Network::default());
        let mut server = case.library.app(&game, &network, None);
        let entities =
            (0..case.entities).map(|key| (game.spawn)(server.world_mut(), key)).collect();
        (0..3).for_each(|_| server.update());
        Self {
            workload: case.workload,
            game,
            network,
            server,
            entities,
            oldest: 0,
            hidden: HashSet::new(),
            clients: Vec::new(),
            tick: 0,
            samples: Samples::default(),
        }
    }

    /// Connects all clients at once, and steps until each has the world.
    fn join(&mut self, case: Case) {
        for _ in 0..case.clients {
            let number = self.network.add_wire(case.link);
            let app = case.library.app(&self.game, &self.network, Some(number));
            self.clients.push(Client {
                app,
                joined_after: None,
                replicas: Vec::new(),
                watch: Watch::default(),
            });
        }
        while self.clients.iter().any(|client| client.joined_after.is_none()) {
            assert!(self.tick < JOIN_LIMIT_TICKS, "the clients never finish joining");
            self.step();
            for number in 0..self.clients.len() {
                let Client { app, joined_after, .. } = &self.clients[number];
                let is_whole = self.workload != Workload::World;
                if joined_after.is_some()
                    || is_whole
                        && (app.world().entities().count_spawned() as usize) < self.entities.len()
                {
                    continue;
                }
                let found = self.replicas(number);
                self.clients[number].joined_after =
                    self.has_all_in_sight(number, &found).then_some(self.tick);
                self.clients[number].replicas =
                    found.into_iter().filter(|_| is_whole).map(|(_, replica)| replica).collect();
            }
        }
    }

    /// Sorted by key. In some workloads, the keys hold only until the first write.
    fn replicas(&self, client: usize) -> Vec<(usize, Entity)> {
        let entities = self.clients[client].app.world().iter_entities();
        let mut found: Vec<_> =
            entities.filter_map(|entity| Some(((self.game.key)(entity)?, entity.id()))).collect();
        found.sort();
        found
    }

    /// And nothing far out of it.
    fn has_all_in_sight(&self, client: usize, replicas: &[(usize, Entity)]) -> bool {
        let Some(seat) = world::seat_of(self.clients[client].app.world(), client) else {
            return false;
        };
        if self.workload != Workload::World {
            let visible = (self.oldest..self.entities.len())
                .filter(|&key| !self.hidden.contains(&(key, seat)));
            return replicas.iter().map(|&(key, _)| key).eq(visible);
        }
        let position = |key: usize| {
            Vec3::from((self.game.read)(self.server.world().entity(self.entities[key]), 0))
        };
        let eye = position(seat);
        (0..self.entities.len()).all(|key| match position(key).distance(eye) / world::SIGHT {
            ..1.0 => replicas.binary_search_by_key(&key, |&(key, _)| key).is_ok(),
            3.2.. => replicas.binary_search_by_key(&key, |&(key, _)| key).is_err(),
            _ => true,
        })
    }

    /// Returns the bytes of a tick, down and up, and the samples after the warm-up.
    fn play(&mut self, mut script: Script, ticks: u32) -> ([f64; 2], Samples) {
        let mut before = [0; 2];
        for tick in 0..WARM_UP_TICKS + ticks {
            if tick == WARM_UP_TICKS {
                (before, self.samples) = (self.network.bytes(), Samples::default());
            }
            let turn = script();
            self.act(&turn);
            let mut writes = turn.writes;
            writes.retain(|write| self.game.timed_fields.contains(&write.field));
            self.clients
                .iter_mut()
                .take(WATCHED_CLIENTS)
                .for_each(|client| client.watch.expect(self.tick, &writes));
            self.step();
        }
        let (after, samples) = (self.network.bytes(), std::mem::take(&mut self.samples));
        if self.workload != Workload::Idle {
            (0..DRAIN_TICKS).for_each(|_| self.step());
        }
        ([0, 1].map(|way| (after[way] - before[way]) as f64 / f64::from(ticks)), samples)
    }

    fn act(&mut self, turn: &Turn) {
        let world = self.server.world_mut();
        for _ in 0..turn.replaced {
            world.despawn(self.entities[self.oldest]);
            self.oldest += 1;
            self.entities.push((self.game.spawn)(world, self.entities.len()));
        }
        for &write in &turn.writes {
            (self.game.write)(world.entity_mut(self.entities[write.key]), write);
        }
        if !turn.sights.is_empty() {
            fog::apply(world, &self.entities, &turn.sights);
        }
        for sight in &turn.sights {
            if sight.is_visible {
                self.hidden.remove(&(sight.key, sight.seat));
            } else {
                self.hidden.insert((sight.key, sight.seat));
            }
        }
    }

    fn step(&mut self) {
        let before = HEAP.total_allocated();
        let time = timed_update(&mut self.server);
        self.samples.allocated.push((HEAP.total_allocated() - before) as f64);
        self.samples.server_us.push(time);
        for Client { app, replicas, watch, .. } in &mut self.clients {
            self.samples.client_us.push(timed_update(app));
            let shows = |key: usize, field, value| {
                (self.game.agrees)(
                    field,
                    (self.game.read)(app.world().entity(replicas[key]), field),
                    value,
                )
            };
            watch.check(self.tick, shows, &mut self.samples.latency_ms);
        }
        self.network.advance(TICK);
        self.tick += 1;
    }

    fn assert_clients_equal_server(&self) {
        let Game { read, agrees, fields, .. } = self.game;
        for (number, client) in self.clients.iter().enumerate() {
            let replicas = if self.workload.has_fixed_cast() {
                client.replicas.iter().copied().enumerate().collect()
            } else {
                self.replicas(number)
            };
            assert!(
                self.has_all_in_sight(number, &replicas),
                "client {number} has the wrong entities"
            );
            for (entity, replica) in
                replicas.into_iter().map(|(key, replica)| (self.entities[key], replica))
            {
                for field in 0..fields {
                    let ours = read(client.app.world().entity(replica), field);
                    let theirs = read(self.server.world().entity(entity), field);
                    assert!(
                        agrees(field, ours, theirs),
                        "field {field} of {entity} is {ours:?}, not {theirs:?}"
                    );
                }
            }
        }
    }
}
