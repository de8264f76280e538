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
mod network;

use std::{rc::Rc, time::Duration};

use bevy_app::{App, TaskPoolPlugin};
use bevy_ecs::{prelude::*, schedule::SingleThreadedExecutor};
use bevy_time::{TimePlugin, TimeUpdateStrategy};

use self::network::{ClientEnd, Line, ServerEnd, Shared};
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
    },
};

/// How long [`TestNet::settle`] tries, in virtual time.
const SETTLE_LIMIT: Duration = Duration::from_secs(120);

/// One player of a [`TestNet`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TestClient(usize);

/// Why a machine's latest connection ended.
#[derive(Resource)]
struct Ended(DisconnectReason);

struct Machine {
    app: App,
    frozen: bool,
    /// Time that passed while it was frozen.
    missed: Duration,
}

/// A server and its clients. Each is an `App` that the test's `game` function has set up.
///
/// `TaskPoolPlugin`, `TimePlugin` and a default [`NetSyncPlugin`] are added unless `game` adds
/// them. `game` should not start a server or connect.
pub struct TestNet {
    game: Rc<dyn Fn(&mut App)>,
    /// The server first, which is also where a host's player is.
    machines: Vec<Machine>,
    network: Shared,
    frame_time: Duration,
}

impl TestNet {
    /// A running dedicated server.
    pub fn new(game: impl Fn(&mut App) + 'static) -> Self {
        Self::start(Rc::new(game), |mut commands, config| commands.start_server(config))
    }

    /// A running host. Its player, [`host_player`](Self::host_player), joins in the first step.
    pub fn host(game: impl Fn(&mut App) + 'static) -> Self {
        Self::start(Rc::new(game), |mut commands, config| commands.start_host(config))
    }

    fn start(game: Rc<dyn Fn(&mut App)>, start: fn(Commands, ServerConfig)) -> Self {
        let mut net = Self {
            game: game.clone(),
            machines: Vec::new(),
            network: Shared::default(),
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
        TestClient(0)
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
        app.finish();
        app.cleanup();
        for (_, schedule) in app.world_mut().resource_mut::<Schedules>().iter_mut() {
            schedule.set_executor(SingleThreadedExecutor::new());
        }
        let mut machine = Machine { app, frozen: false, missed: Duration::ZERO };
        // Runs `Startup`, and starts Bevy's clock, whose first frame takes no time.
        machine.update(Duration::ZERO);
        self.machines.push(machine);
        lock(&self.network).clients.push(Line::default());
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
        ClientConfig::from_transports(move || ClientEnd::new(&network, client.0))
    }

    /// A config that this net's clients can reach, for a test that starts the server anew.
    pub fn server_config(&self) -> ServerConfig {
        ServerConfig::closed()
            .with_transport(ServerEnd::new(&self.network))
            .with_max_clients(usize::MAX)
    }

    /// Sets what happens to a client's packets from now on. It starts as [`Link::ideal`].
    pub fn set_link(&mut self, client: TestClient, link: Link) {
        lock(&self.network).set_link(client.0, link);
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

    /// The server's world. Commands queued on it are applied before the next step.
    pub fn server(&mut self) -> &mut World {
        self.machines[0].app.world_mut()
    }

    /// A client's world. Commands queued on it are applied before the next step.
    pub fn client(&mut self, client: TestClient) -> &mut World {
        self.machines[client.0].app.world_mut()
    }

    fn world(&self, machine: usize) -> &World {
        self.machines[machine].app.world()
    }

    /// Runs one frame of the server, then one of each client.
    pub fn step(&mut self) {
        lock(&self.network).now += self.frame_time;
        self.machines.iter_mut().for_each(|machine| machine.update(self.frame_time));
    }

    /// Steps for this much virtual time, to the nearest frame.
    pub fn run_for(&mut self, duration: Duration) {
        for _ in 0..duration.div_duration_f64(self.frame_time).round() as u64 {
            self.step();
        }
    }

    /// Steps until everyone has joined, and nothing is waiting or on its way. It doesn't wait for
    /// the game's timers, or for a [`Tween`](crate::Tween) to arrive.
    ///
    /// # Panics
    /// If that takes over two minutes of virtual time, as when the game never stops changing things.
    #[track_caller]
    pub fn settle(&mut self) {
        let tick = self.world(0).resource::<Settings>().send_interval.max(self.frame_time);
        let (mut total, mut quiet) = (Duration::ZERO, Duration::ZERO);
        while quiet < 3 * tick {
            let before = self.traffic();
            self.step();
            total += self.frame_time;
            quiet += self.frame_time;
            if let Some(cause) =
                self.unrest().or((self.traffic() != before).then_some("messages keep coming"))
            {
                assert!(
                    total < SETTLE_LIMIT,
                    "the net did not settle in {SETTLE_LIMIT:?}: {cause}"
                );
                quiet = Duration::ZERO;
            }
        }
    }

    fn traffic(&self) -> u64 {
        lock(&self.network).clients.iter().map(|line| line.bytes_received + line.bytes_sent).sum()
    }

    fn unrest(&self) -> Option<&'static str> {
        let worlds = || self.machines.iter().map(|machine| machine.app.world());
        let is_busy =
            |world| Running::<Client>::get(world).is_some_and(|client| client.is_busy(world));
        if worlds().any(|world| {
            matches!(world.resource(), ConnectionState::Connecting | ConnectionState::Reconnecting)
        }) {
            Some("a client is still connecting")
        } else if worlds()
            .any(|world| Running::<Server>::get(world).is_some_and(|server| server.is_busy(world)))
        {
            Some("the server still has changes to deliver")
        } else if worlds().any(is_busy) {
            Some("a client still has something to send or show")
        } else {
            lock(&self.network).carries_messages().then_some("packets are still on their way")
        }
    }

    /// The client's entity for one of the server's, if that is in its scope.
    pub fn replica(&self, client: TestClient, entity: Entity) -> Option<Entity> {
        Running::<Client>::get(self.world(client.0))?.replicas.ids.in_scope(entity)
    }

    /// The entity that stands for a client on the server.
    ///
    /// # Panics
    /// If the client has not joined.
    #[track_caller]
    pub fn client_entity(&self, client: TestClient) -> Entity {
        self.try_client_entity(client.0).expect("the client has not joined; call `settle()` first")
    }

    fn try_client_entity(&self, machine: usize) -> Option<Entity> {
        let id = self.world(machine).get_resource::<LocalClient>()?.id();
        let mut peers = Running::<Server>::get(self.world(0))?.peers.iter();
        peers.find(|peer| peer.id == id).map(|peer| peer.client)
    }

    /// The bytes that have reached a client so far, headers and resends included. Those that only
    /// keep the link alive are not, so the count stands still in an idle world.
    pub fn bytes_received(&self, client: TestClient) -> u64 {
        lock(&self.network).clients[client.0].bytes_received
    }

    /// The bytes that a client has sent so far, counted as in [`bytes_received`](Self::bytes_received).
    pub fn bytes_sent(&self, client: TestClient) -> u64 {
        lock(&self.network).clients[client.0].bytes_sent
    }

    /// Checks that each client that is not offline has exactly the server's entities and values,
    /// as far as it may see them.
    ///
    /// # Panics
    /// If one doesn't, naming the entity, component and field. Also if no client is connected,
    /// with the reasons.
    #[track_caller]
    pub fn assert_in_sync(&self) {
        let (online, offline): (Vec<_>, Vec<_>) = (0..self.machines.len())
            .partition(|&m| Running::<Client>::get(self.world(m)).is_some());
        if online.is_empty() {
            let endings = offline.iter().filter_map(|&m| self.world(m).get_resource::<Ended>());
            let reasons: String = endings.map(|Ended(reason)| format!(" {reason}")).collect();
            panic!("No client is connected, so there is nothing to check.{reasons}");
        }
        for machine in online {
            let difference = match self.try_client_entity(machine) {
                Some(client) => compare::difference(self.world(0), client, self.world(machine)),
                None => Some("the server doesn't have it as a client".into()),
            };
            if let Some(difference) = difference {
                panic!("{:?} is out of sync: {difference}", TestClient(machine));
            }
        }
    }
}

impl Machine {
    fn update(&mut self, elapsed: Duration) {
        self.missed += elapsed;
        if !self.frozen {
            let elapsed = std::mem::take(&mut self.missed);
            self.app.insert_resource(TimeUpdateStrategy::ManualDuration(elapsed));
            self.app.world_mut().flush();
            self.app.update();
        }
    }
}
