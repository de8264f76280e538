//! A server and its clients in one test: real apps and real packets, on a virtual clock, with no
//! sockets and no sleeping.
//!
//! ```
//! # use bevy_app_0_19::App;
//! # use bevy_ecs_0_19::{self as bevy_ecs, prelude::*};
//! use netsync::{prelude::*, testing::*};
//!
//! #[derive(Component, NetSync)]
//! struct Door {
//!     #[sync]
//!     open: bool,
//! }
//!
//! let mut net = TestNet::new(|app: &mut App| {
//!     app.sync_component::<Door>();
//! });
//! let a = net.add_client();
//! net.set_link(a, Link::wan().with_loss(0.05));
//! let door = net.server().spawn((Networked, Door { open: true })).id();
//! net.settle();
//!
//! let replica = net.replica(a, door).unwrap();
//! assert!(net.client(a).get::<Door>(replica).unwrap().open);
//! net.assert_in_sync();
//! ```

mod compare;
mod machine;
mod network;
mod sight;
mod tunnel;

use std::{net::IpAddr, rc::Rc, time::Duration};

use bevy_app::{App, TaskPoolPlugin};
use bevy_ecs::{prelude::*, schedule::SingleThreadedExecutor};
use bevy_time::TimePlugin;

use self::{
    machine::Machine,
    network::{ClientEnd, Line, Network, ServerEnd, SharedNetwork},
};
pub use crate::transport::Link;
use crate::{
    base::{
        lock::lock, pace::FLUSH_INTERVAL, reason::DisconnectReason, running::Running,
        session::ConnectionState, settings::Settings,
    },
    client::Client,
    commands::NetSyncCommandsExt,
    plugin::NetSyncPlugin,
    server::Server,
    world::{
        components::LocalClient,
        config::{ClientConfig, ServerConfig},
        lifecycle::Disconnected,
        simulation::Mispredicted,
    },
};

/// How long [`TestNet::settle`] tries, in virtual time.
const SETTLE_LIMIT: Duration = Duration::from_secs(120);
/// For how long [`TestNet::settle`] waits for replicas to be repaired. A game may damage them without
/// end, and that keeps nothing else from settling.
const HEALING_LIMIT: Duration = Duration::from_secs(10);
/// For how many ticks in a row nothing must happen before a net counts as settled.
const QUIET_TICKS: u32 = 3;
/// The server's machine, which is also that of a host's player.
const SERVER: TestClient = TestClient(0);

/// One player of a [`TestNet`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TestClient(usize);

/// Why a machine's latest connection ended.
#[derive(Resource)]
struct Ended(DisconnectReason);

/// What a machine has mispredicted since a test last asked.
#[derive(Resource, Default)]
struct Mispredictions(Vec<Mispredicted>);

/// A server and its clients. Each is an `App` that the test's `game` function has set up.
///
/// `TaskPoolPlugin`, `TimePlugin` and a default [`NetSyncPlugin`] are added unless `game` adds
/// them. `game` should not start a server or connect.
pub struct TestNet {
    game: Rc<dyn Fn(&mut App)>,
    /// A [`TestClient`] is an index into these. The first is the [`SERVER`].
    machines: Vec<Machine>,
    network: SharedNetwork,
    frame_time: Duration,
}

impl TestNet {
    /// Makes a net with a running dedicated server.
    pub fn new(game: impl Fn(&mut App) + 'static) -> Self {
        Self::start(Rc::new(game), |mut commands, config| commands.start_server(config))
    }

    /// Makes a net with a running host. Its player, [`host_player`](Self::host_player), joins in
    /// the first step.
    pub fn host(game: impl Fn(&mut App) + 'static) -> Self {
        Self::start(Rc::new(game), |mut commands, config| commands.start_host(config))
    }

    fn start(game: Rc<dyn Fn(&mut App)>, start: fn(Commands, ServerConfig)) -> Self {
        let mut net = Self {
            game: game.clone(),
            machines: Vec::new(),
            network: Network::new(),
            frame_time: FLUSH_INTERVAL,
        };
        net.add_app(&*game);
        let config = net.server_config();
        start(net.server().commands(), config);
        net.server().flush();
        net
    }

    /// The player on the server's own app.
    pub fn host_player(&self) -> TestClient {
        SERVER
    }

    /// Adds a client, which joins during the next steps.
    pub fn add_client(&mut self) -> TestClient {
        let client = self.add_app(&*self.game.clone());
        self.connect(client);
        client
    }

    /// Adds an app that `game` sets up, such as another build, and leaves it offline.
    pub fn add_app(&mut self, game: impl FnOnce(&mut App)) -> TestClient {
        let mut app = App::new();
        game(&mut app);
        if !app.is_plugin_added::<TaskPoolPlugin>() {
            app.add_plugins(TaskPoolPlugin::default());
        }
        if !app.is_plugin_added::<TimePlugin>() {
            app.add_plugins(TimePlugin);
        }
        if !app.is_plugin_added::<NetSyncPlugin>() {
            app.add_plugins(NetSyncPlugin::default());
        }
        app.add_observer(|ended: On<Disconnected>, mut commands: Commands| {
            commands.insert_resource(Ended(ended.reason.clone()));
        });
        app.init_resource::<Mispredictions>().add_observer(
            |event: On<Mispredicted>, mut all: ResMut<Mispredictions>| all.0.push(event.clone()),
        );
        app.finish();
        app.cleanup();
        for (_, schedule) in app.world_mut().resource_mut::<Schedules>().iter_mut() {
            schedule.set_executor(SingleThreadedExecutor::new());
        }
        let mut machine = Machine::new(app);
        // Runs `Startup`, and starts Bevy's clock, whose first frame takes no time.
        machine.update(Duration::ZERO);
        self.machines.push(machine);
        lock(&self.network).lines.push(Line::default());
        TestClient(self.machines.len() - 1)
    }

    /// Connects a client that is offline.
    pub fn connect(&mut self, client: TestClient) {
        let config = self.client_config(client);
        self.client(client).commands().connect(config);
        self.client(client).flush();
    }

    /// A config that reaches this net's server, for a test that calls `connect` itself.
    pub fn client_config(&self, client: TestClient) -> ClientConfig {
        let network = self.network.clone();
        ClientConfig::from_transports(move || ClientEnd::new(&network, client))
    }

    /// A config that this net's clients can reach, for a test that starts the server anew.
    pub fn server_config(&self) -> ServerConfig {
        ServerConfig::closed()
            .with_transport(ServerEnd::new(&self.network))
            .with_max_clients(usize::MAX)
    }

    /// Sets what happens to a client's packets from now on. It starts as [`Link::ideal`].
    pub fn set_link(&mut self, client: TestClient, link: Link) {
        self.set_links(client, link, link);
    }

    /// Like [`set_link`](Self::set_link), with one link `up` to the server and another `down` from it.
    pub fn set_links(&mut self, client: TestClient, up: Link, down: Link) {
        lock(&self.network).set_links(client, up, down);
    }

    /// Sets the address that the server sees for a client, even while it is connected. It starts with none.
    pub fn set_address(&mut self, client: TestClient, address: IpAddr) {
        lock(&self.network).lines[client.0].address = Some(address);
    }

    /// Stops or resumes a client's app, as a breakpoint or a sleeping laptop would.
    pub fn set_frozen(&mut self, client: TestClient, frozen: bool) {
        self.machines[client.0].frozen = frozen;
    }

    /// Sets the time that a step takes. It starts at 1/30 s, the default tick.
    pub fn set_frame_time(&mut self, time: Duration) {
        assert!(!time.is_zero(), "a frame must take some time");
        self.frame_time = time;
    }

    /// Gives one machine a frame rate of its own: it runs in the first step after each `time`. Use
    /// [`host_player`](Self::host_player) for the server's machine, even if that is dedicated. No
    /// machine has more than one frame in a step, so make the steps the shortest.
    pub fn set_frame_time_of(&mut self, machine: TestClient, time: Duration) {
        self.machines[machine.0].frame_time = Some(time);
    }

    /// Makes one machine's clock fast by a share, or slow by a negative one: 0.001 gains a millisecond in
    /// each second. Panics unless it is between -0.5 and 0.5.
    pub fn set_clock_drift(&mut self, machine: TestClient, drift: f64) {
        assert!(drift.abs() < 0.5, "a clock's drift must be between -0.5 and 0.5, not {drift}");
        self.machines[machine.0].drift = drift;
    }

    /// Has a client replay at every confirmation, even if it has predicted that rightly.
    ///
    /// Such a replay should change nothing. If it does, [`mispredictions`](Self::mispredictions) names the
    /// first field that came out differently, which then depends on state that is not rolled back.
    pub fn force_replays(&mut self, client: TestClient, is_forced: bool) {
        self.machines[client.0].forces_replays = is_forced;
    }

    /// Takes what a client has mispredicted since the last call.
    pub fn mispredictions(&mut self, client: TestClient) -> Vec<Mispredicted> {
        std::mem::take(&mut self.client(client).resource_mut::<Mispredictions>().0)
    }

    /// The server's world. Commands queued on it are applied before the next step.
    pub fn server(&mut self) -> &mut World {
        self.client(SERVER)
    }

    /// A client's world. Commands queued on it are applied before the next step.
    pub fn client(&mut self, client: TestClient) -> &mut World {
        self.machines[client.0].app.world_mut()
    }

    fn world(&self, machine: TestClient) -> &World {
        self.machines[machine.0].app.world()
    }

    /// Runs one frame of the server, then one of each client, unless a machine has a longer frame time
    /// of its own.
    pub fn step(&mut self) {
        lock(&self.network).now += self.frame_time;
        for machine in &mut self.machines {
            machine.update(self.frame_time);
        }
    }

    /// Steps for this much virtual time, to the nearest frame.
    pub fn run_for(&mut self, duration: Duration) {
        let frames = duration.div_duration_f64(self.frame_time).round() as u64;
        for _ in 0..frames {
            self.step();
        }
    }

    /// Steps until everyone has joined, nothing is waiting or on its way, and what clients have done
    /// to their replicas is undone. It doesn't wait for the game's timers, or for a
    /// [`Tween`](crate::Tween) to arrive.
    ///
    /// # Panics
    /// If that takes over two minutes of virtual time, as when the game never stops changing things.
    #[track_caller]
    pub fn settle(&mut self) {
        let frame_times = self.machines.iter().filter_map(|machine| machine.frame_time);
        let longest_frame = frame_times.fold(self.frame_time, Duration::max);
        let tick = self.world(SERVER).resource::<Settings>().send_interval.max(longest_frame);
        let mut total = Duration::ZERO;
        let mut quiet = Duration::ZERO;
        while quiet < QUIET_TICKS * tick {
            let before = self.traffic();
            let is_healing = self.watch_for_damage();
            self.step();
            total += self.frame_time;
            quiet += self.frame_time;
            if let Some(cause) = self.why_unsettled(before) {
                assert!(
                    total < SETTLE_LIMIT,
                    "the net did not settle in {SETTLE_LIMIT:?}: {cause}"
                );
                quiet = Duration::ZERO;
            } else if is_healing && total < HEALING_LIMIT {
                quiet = Duration::ZERO;
            }
        }
    }

    /// Has each client look for damage to its replicas in the next step, and returns whether any
    /// has found some before.
    fn watch_for_damage(&mut self) -> bool {
        let mut is_damaged = false;
        for machine in &mut self.machines {
            if let Some(Client { damage: Some(damage), .. }) =
                Running::<Client>::get_mut(machine.app.world_mut())
            {
                damage.scan_soon();
                is_damaged |= damage.is_busy();
            }
        }
        is_damaged
    }

    /// The bytes that all clients have sent and received so far.
    fn traffic(&self) -> u64 {
        lock(&self.network).lines.iter().map(|line| line.bytes_received + line.bytes_sent).sum()
    }

    /// Says what is still going on, if anything, after a step that began at `traffic_before`.
    fn why_unsettled(&self, traffic_before: u64) -> Option<&'static str> {
        let worlds = || self.machines.iter().map(|machine| machine.app.world());
        let is_connecting = |world: &World| {
            matches!(world.resource(), ConnectionState::Connecting | ConnectionState::Reconnecting)
        };
        let has_busy_server =
            |world| Running::<Server>::get(world).is_some_and(|server| server.is_busy(world));
        let has_busy_client =
            |world| Running::<Client>::get(world).is_some_and(|client| client.is_busy(world));
        if worlds().any(is_connecting) {
            Some("a client is still connecting")
        } else if worlds().any(has_busy_server) {
            Some("the server still has changes to deliver")
        } else if worlds().any(has_busy_client) {
            Some("a client still has something to send or show")
        } else if lock(&self.network).carries_messages() {
            Some("packets are still on their way")
        } else if self.traffic() != traffic_before {
            Some("messages keep coming")
        } else {
            None
        }
    }

    /// The client's entity for one of the server's, if that is in its scope and the client's
    /// game has not despawned it.
    pub fn replica(&self, client: TestClient, entity: Entity) -> Option<Entity> {
        let world = self.world(client);
        let replica = Running::<Client>::get(world)?.replicas.ids.in_scope(entity)?;
        world.get_entity(replica).is_ok().then_some(replica)
    }

    /// The entity that stands for a client on the server.
    ///
    /// # Panics
    /// If the client has not joined.
    #[track_caller]
    pub fn client_entity(&self, client: TestClient) -> Entity {
        self.try_client_entity(client).expect("the client has not joined; call `settle()` first")
    }

    fn try_client_entity(&self, machine: TestClient) -> Option<Entity> {
        let id = self.world(machine).get_resource::<LocalClient>()?.id();
        let mut peers = Running::<Server>::get(self.world(SERVER))?.peers.iter();
        peers.find(|peer| peer.id == id).map(|peer| peer.client)
    }

    /// The bytes that have reached a client so far, headers and resends included. Packets that
    /// only keep the link alive are not counted, so the count stands still in an idle world.
    pub fn bytes_received(&self, client: TestClient) -> u64 {
        lock(&self.network).lines[client.0].bytes_received
    }

    /// The bytes that a client has sent so far, counted as in [`bytes_received`](Self::bytes_received).
    pub fn bytes_sent(&self, client: TestClient) -> u64 {
        lock(&self.network).lines[client.0].bytes_sent
    }

    /// Checks that each client that is not offline has exactly the server's entities and values,
    /// as far as it may see them, at the same places in the world.
    ///
    /// # Panics
    /// If one doesn't, naming the entity, component and field. Also if no client is connected,
    /// or a host has lost all its guests, with the reasons.
    #[track_caller]
    pub fn assert_in_sync(&self) {
        let (online, offline): (Vec<_>, Vec<_>) = (0..self.machines.len())
            .map(TestClient)
            .partition(|&machine| Running::<Client>::get(self.world(machine)).is_some());
        let endings =
            offline.iter().filter_map(|&machine| self.world(machine).get_resource::<Ended>());
        let reasons: String = endings.map(|Ended(reason)| format!(" {reason}")).collect();
        if online.is_empty() || (online == [SERVER] && !reasons.is_empty()) {
            panic!("No client is connected, so there is nothing to check.{reasons}");
        }
        for machine in online {
            let difference = match self.try_client_entity(machine) {
                Some(client) => {
                    compare::difference(self.world(SERVER), client, self.world(machine))
                }
                None => Some("the server doesn't have it as a client".into()),
            };
            if let Some(difference) = difference {
                panic!("{machine:?} is out of sync: {difference}");
            }
        }
    }
}
