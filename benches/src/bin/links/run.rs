//! Plays one case, and measures it.

use std::{cell::Cell, time::Duration};

use bevy::prelude::*;
use netsync::{Volume, prelude::*, testing::*};
use udp_relay::Conditions;

use crate::{
    case::{Case, Incident, USUAL_LOAD},
    game::{self, Beacon, Call, Inbox, Kilobyte, Number, Stamp},
    network::{Medium, Network},
};

/// Each machine runs in every so many steps, so its frame rate has to divide this.
const STEPS_PER_SECOND: u32 = 240;
const STEP: Duration = Duration::from_nanos(1_000_000_000 / STEPS_PER_SECOND as u64 + 1);
/// The world has this many numbers, of which the load decides how many change.
const NUMBERS: usize = 1000;
const WARM_UP: Duration = Duration::from_secs(10);
/// A join, or the delivery of what is left at the end, is given up after this long.
const PATIENCE: Duration = Duration::from_secs(120);
const RPCS_PER_SECOND: u32 = 5;

thread_local! {
    static WARNINGS: Cell<u32> = const { Cell::new(0) };
}

struct WarningCounter;

impl log::Log for WarningCounter {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        if record.args().to_string().contains("the heaviest fields are `Number.0`") {
            WARNINGS.set(WARNINGS.get() + 1);
        }
    }

    fn flush(&self) {}
}

/// Has each run count the warnings that name the field which makes its load.
pub(crate) fn count_warnings() {
    log::set_logger(&WarningCounter).expect("nothing else sets a logger");
    log::set_max_level(log::LevelFilter::Warn);
}

/// What one run has measured, on its first client. Times are in milliseconds.
#[derive(Default)]
pub(crate) struct Outcome {
    pub(crate) join: u32,
    /// What the server sent to all clients.
    pub(crate) bytes_per_second: f64,
    /// The bytes that the transport added for each packet of the server's, and of the clients'.
    pub(crate) overheads: [f64; 2],
    /// How old the client's reliable time stamp was in each of its frames, sorted.
    pub(crate) ages: Vec<u32>,
    /// The longest that its unreliable one stood still.
    pub(crate) longest_freeze: u32,
    pub(crate) worst_rpc_age: u32,
    pub(crate) worst_command_age: u32,
    /// The snapshots after the first.
    pub(crate) snapshots: u32,
    pub(crate) warnings: u32,
    /// Whether the client had the last stamp in the end, and every call had arrived.
    pub(crate) is_complete: bool,
}

struct Run {
    case: Case,
    net: TestNet,
    network: Network,
    /// The first client.
    client: TestClient,
    rng: fastrand::Rng,
    steps: u32,
    /// By how many steps the clients' frames are out of phase with the server's.
    phase: u32,
    clock: Entity,
    changing: Vec<Entity>,
    is_playing: bool,
    /// The RPCs that are on their way to the first client.
    open_rpcs: i64,
    /// The commands that are on their way from it.
    open_commands: i64,
    /// The beacon's latest value, and when the client got it.
    beacon: f32,
    beacon_seen_at: u32,
    outcome: Outcome,
}

pub(crate) fn run(case: Case, medium: Medium, seed: u64) -> Outcome {
    WARNINGS.set(0);
    let mut run = Run::new(case, medium, seed);
    run.step_until(|run| {
        *run.net.client(run.client).resource::<ConnectionState>() == ConnectionState::Online
    });
    let join = run.now();
    run.run_for(WARM_UP);

    run.outcome = Outcome { join, ..Outcome::default() };
    run.net.client(run.client).resource_mut::<Inbox>().snapshots = 0;
    let sent_before = run.sent();
    run.network.take_udp_bytes();
    let rest = case.length - run.play_incident();
    run.run_for(rest);
    let sent = run.sent();
    let udp_bytes = run.network.take_udp_bytes();

    let mut outcome = std::mem::take(&mut run.outcome);
    outcome.ages.sort_unstable();
    let bytes = sent[0].bytes - sent_before[0].bytes;
    outcome.bytes_per_second = bytes as f64 / case.length.as_secs_f64();
    outcome.overheads = std::array::from_fn(|side| {
        let added = udp_bytes[side].saturating_sub(sent[side].bytes - sent_before[side].bytes);
        added as f64 / (sent[side].packets - sent_before[side].packets) as f64
    });
    outcome.snapshots = run.net.client(run.client).resource::<Inbox>().snapshots;
    outcome.warnings = WARNINGS.get();
    run.is_playing = false;
    outcome.is_complete = run.step_until(Run::has_delivered_all);
    // The calls that were still on their way may have been the latest.
    outcome.worst_rpc_age = outcome.worst_rpc_age.max(run.outcome.worst_rpc_age);
    outcome.worst_command_age = outcome.worst_command_age.max(run.outcome.worst_command_age);
    outcome
}

impl Run {
    fn new(case: Case, medium: Medium, seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut net = TestNet::new(move |app| game::build(app, case));
        net.set_frame_time(STEP);
        let network = Network::new(&mut net, case, medium, seed);
        let server = net.server();
        let clock = server.spawn((Networked, Stamp::default(), Beacon::default())).id();
        let mut changing: Vec<_> =
            (0..NUMBERS).map(|_| server.spawn((Networked, Number(rng.u32(..)))).id()).collect();
        changing.truncate((100 * case.load / USUAL_LOAD) as usize);
        server.spawn_batch((0..case.world_kilobytes).map(|_| (Networked, Kilobyte::default())));
        Self {
            case,
            net,
            client: network.clients[0],
            network,
            phase: rng.u32(..STEPS_PER_SECOND),
            rng,
            steps: 0,
            clock,
            changing,
            is_playing: true,
            open_rpcs: 0,
            open_commands: 0,
            beacon: 0.0,
            beacon_seen_at: 0,
            outcome: Outcome::default(),
        }
    }

    fn now(&self) -> u32 {
        (STEP * self.steps).as_millis() as u32
    }

    /// What the server and the clients have handed to their transports.
    fn sent(&mut self) -> [Volume; 2] {
        let mut by_clients = Volume::default();
        for &client in &self.network.clients {
            let sent = self.net.client(client).resource::<NetTraffic>().sent;
            by_clients.bytes += sent.bytes;
            by_clients.packets += sent.packets;
        }
        [self.net.server().resource::<NetTraffic>().sent, by_clients]
    }

    /// Returns how long the incident took.
    fn play_incident(&mut self) -> Duration {
        match self.case.incident {
            Some(Incident::Dropout(length)) => {
                let dead = Conditions { loss: 1.0, ..Conditions::default() };
                self.network.set_conditions(&mut self.net, dead);
                self.run_for(length);
                self.network.set_conditions(&mut self.net, self.case.conditions());
                return length;
            }
            Some(Incident::Burst(kilobytes)) => {
                self.net
                    .server()
                    .spawn_batch((0..kilobytes).map(|_| (Networked, Kilobyte::default())));
            }
            Some(Incident::NewAddress) => self.network.change_addresses(),
            None => {}
        }
        Duration::ZERO
    }

    fn has_delivered_all(&mut self) -> bool {
        let last = self.net.server().get::<Stamp>(self.clock).map(|stamp| stamp.0);
        self.seen::<Stamp>().map(|stamp| stamp.0) == last
            && self.open_rpcs == 0
            && self.open_commands == 0
    }

    /// A component of the first client's clock.
    fn seen<C: Component>(&mut self) -> Option<&C> {
        let replica = self.net.replica(self.client, self.clock)?;
        self.net.client(self.client).get(replica)
    }

    fn run_for(&mut self, time: Duration) {
        for _ in 0..time.div_duration_f64(STEP).round() as u32 {
            self.step();
        }
    }

    /// Returns whether the condition came to hold in time.
    fn step_until(&mut self, is_done: impl Fn(&mut Self) -> bool) -> bool {
        let end = self.now() + PATIENCE.as_millis() as u32;
        while !is_done(self) && self.now() < end {
            self.step();
        }
        is_done(self)
    }

    fn step(&mut self) {
        self.steps += 1;
        self.network.keep_pace(STEP * self.steps);
        let server_runs = self.steps.is_multiple_of(STEPS_PER_SECOND / self.case.server_fps);
        let clients_run =
            (self.steps + self.phase).is_multiple_of(STEPS_PER_SECOND / self.case.client_fps);
        self.net.set_frozen(self.net.host_player(), !server_runs);
        for &client in &self.network.clients {
            self.net.set_frozen(client, !clients_run);
        }
        if server_runs && self.is_playing {
            self.play_server();
        }
        if clients_run && self.is_playing {
            self.play_client();
        }
        self.net.step();
        let now = self.now();
        for sent_at in self.net.server().resource_mut::<Inbox>().calls.drain(..) {
            self.outcome.worst_command_age = self.outcome.worst_command_age.max(now - sent_at);
            self.open_commands -= 1;
        }
        if clients_run {
            self.measure_client();
        }
    }

    fn has_joined(&mut self) -> bool {
        self.net.client(self.client).contains_resource::<LocalClient>()
    }

    fn play_server(&mut self) {
        let now = self.now();
        let sends_rpc =
            self.steps.is_multiple_of(STEPS_PER_SECOND / RPCS_PER_SECOND) && self.has_joined();
        let server = self.net.server();
        server.entity_mut(self.clock).insert((Stamp(now), Beacon(now as f32)));
        for &entity in &self.changing {
            server.entity_mut(entity).insert(Number(self.rng.u32(..)));
        }
        if sends_rpc {
            server.commands().send_rpc(To::All, Call { sent_at: now, padding: Vec::new() });
            self.open_rpcs += 1;
        }
    }

    fn play_client(&mut self) {
        if self.case.upload > 0 && self.has_joined() {
            let padding = vec![0; (self.case.upload / self.case.client_fps) as usize];
            let call = Call { sent_at: self.now(), padding };
            self.net.client(self.client).commands().send_command(call);
            self.open_commands += 1;
        }
    }

    fn measure_client(&mut self) {
        let now = self.now();
        let stamp = self.seen::<Stamp>().map_or(0, |stamp| stamp.0);
        self.outcome.ages.push(now - stamp);
        let beacon = self.seen::<Beacon>().map_or(0.0, |beacon| beacon.0);
        self.outcome.longest_freeze = self.outcome.longest_freeze.max(now - self.beacon_seen_at);
        if beacon != self.beacon {
            self.beacon = beacon;
            self.beacon_seen_at = now;
        }
        for sent_at in self.net.client(self.client).resource_mut::<Inbox>().calls.drain(..) {
            self.outcome.worst_rpc_age = self.outcome.worst_rpc_age.max(now - sent_at);
            self.open_rpcs -= 1;
        }
    }
}
