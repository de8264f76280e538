//! The apps under attack, and what must hold of them afterwards.

use std::{cell::Cell, sync::Mutex, time::Duration};

use bevy_app::{App, TaskPoolPlugin};
use bevy_ecs::{prelude::*, resource::IsResource, schedule::SingleThreadedExecutor};
use bevy_time::{TimePlugin, TimeUpdateStrategy};
use bevy_transform::components::Transform;
use fastrand::Rng;
use netsync::{PrivateKey, prelude::*};

use crate::{game::*, input::FRAME, play, wire::Pipe};

pub(crate) struct Machine {
    app: App,
    /// Runs before each frame.
    play: fn(&mut World, &mut Rng),
    rng: Rng,
}

impl Machine {
    fn new(play: fn(&mut World, &mut Rng)) -> Self {
        if log::set_logger(&Log).is_ok() {
            log::set_max_level(log::LevelFilter::Warn);
        }
        let mut app = App::new();
        app.add_plugins((TaskPoolPlugin::default(), TimePlugin, plugin));
        app.finish();
        for (_, schedule) in app.world_mut().resource_mut::<Schedules>().iter_mut() {
            schedule.set_executor(SingleThreadedExecutor::new());
        }
        app.update();
        Self { app, play, rng: Rng::with_seed(0) }
    }

    pub(crate) fn world(&mut self) -> &mut World {
        self.app.world_mut()
    }

    fn begin(&mut self, start: impl FnOnce(Commands)) {
        self.rng.seed(0);
        LINES.set(0);
        self.world().insert_resource(Reached::default());
        start(self.world().commands());
        self.world().flush();
    }

    /// Runs one frame of this length, unless it is zero.
    pub(crate) fn wait(&mut self, elapsed: Duration) {
        if !elapsed.is_zero() {
            (self.play)(self.app.world_mut(), &mut self.rng);
            self.app.insert_resource(TimeUpdateStrategy::ManualDuration(elapsed)).update();
        }
    }

    fn end(&mut self) -> Reached {
        let reached = *self.world().resource();
        self.world().commands().disconnect();
        self.world().flush();
        // Its goodbyes time out.
        self.wait(Duration::from_secs(2));
        reached
    }

    fn entities(&mut self) -> usize {
        self.world().iter_entities().filter(|entity| !entity.contains::<IsResource>()).count()
    }
}

/// A host, so that there is a player whom the attack must leave alone.
pub(crate) struct Server {
    pub(crate) machine: Machine,
    /// They outlast each run, so that an input can name them.
    lasting: [Entity; 3],
    entities: usize,
}

impl Server {
    pub(crate) fn new() -> Self {
        let mut machine = Machine::new(|_, _| {});
        let lasting @ [avatar, ..] = [(); 3].map(|()| machine.world().spawn_empty().id());
        machine.world().add_observer(
            move |joined: On<ClientJoined>,
                  mut commands: Commands,
                  mut reached: ResMut<Reached>| {
                if joined.sign_in::<Value>().is_some() {
                    reached.joins += 1;
                    commands.entity(avatar).insert((OwnedBy(joined.client), Viewpoint::new(20.0)));
                }
            },
        );
        Self { entities: machine.entities(), machine, lasting }
    }

    pub(crate) fn start(&mut self, config: ServerConfig) {
        let ([avatar, crate_, room], world) = (self.lasting, self.machine.world());
        let moving = (
            SyncTransform::from_owner().with_max_speed(20.0),
            Transform::IDENTITY,
            Controls::default(),
            Pad::default(),
            Turret::default(),
        );
        world.entity_mut(avatar).insert((
            Networked,
            KeepOnLeave,
            AlwaysInRange,
            Bag::default(),
            moving,
        ));
        world.entity_mut(crate_).insert((
            Networked,
            Bag::default(),
            Drift::default(),
            Spin::default(),
            Rewindable,
        ));
        world.entity_mut(room).insert(Room::new("cave"));
        let config = config.with_fleet(PrivateKey::from_bytes([9; 32]), "fuzz");
        self.machine.begin(|mut commands| commands.start_host(config));
    }

    pub(crate) fn stop(&mut self) -> Reached {
        self.machine.wait(FRAME);
        self.machine.wait(FRAME);
        let world = self.machine.world();
        assert_eq!(*world.resource::<ConnectionState>(), ConnectionState::Online);
        self.lasting.iter().for_each(|&entity| _ = world.entity_mut(entity).remove::<Networked>());
        world.entity_mut(self.lasting[2]).remove::<Room>();
        let reached = self.machine.end();
        assert_eq!(self.machine.entities(), self.entities, "entities were left behind");
        assert_eq!(LINES.get(), 0, "a client got past the log's rate limit");
        reached
    }
}

pub(crate) struct Client {
    pub(crate) machine: Machine,
    level: Vec<Entity>,
    entities: usize,
}

pub(crate) fn load_level(world: &mut World) -> Vec<Entity> {
    ["door", "chest"].map(|key| world.spawn((LevelKey::new(key), Bag::default())).id()).into()
}

impl Client {
    pub(crate) fn new() -> Self {
        let mut machine = Machine::new(play::client);
        machine
            .world()
            .add_observer(|_: On<WorldReady>, mut reached: ResMut<Reached>| reached.joins += 1);
        Self { entities: machine.entities(), machine, level: Vec::new() }
    }

    pub(crate) fn start(&mut self, config: ClientConfig) {
        self.start_with_target(config, None);
    }

    /// The first move leads to `target`. No input may have the client dial an address.
    pub(crate) fn start_with_target(&mut self, config: ClientConfig, target: Option<Pipe>) {
        let target = Mutex::new(target);
        let config = config
            .with_moves(move |_| target.lock().unwrap().take().map(ClientConfig::from_transport));
        self.level = load_level(self.machine.world());
        let config = config.with_sign_in(Value::Nothing).with_reconnect();
        self.machine.begin(|mut commands| commands.connect(config));
    }

    pub(crate) fn is_joining(&mut self) -> bool {
        let state = self.machine.world().resource::<ConnectionState>();
        matches!(state, ConnectionState::Connecting | ConnectionState::Joining)
    }

    pub(crate) fn stop(&mut self) -> Reached {
        // What waits for the interpolated time.
        self.machine.wait(Duration::from_secs(1));
        self.machine.wait(FRAME);
        let reached = self.machine.end();
        self.level.drain(..).for_each(|object| _ = self.machine.world().try_despawn(object));
        assert_eq!(self.machine.entities(), self.entities, "entities were left behind");
        // A client logs why its session has ended, which a server on this thread must not be blamed for.
        assert!(LINES.take() < 10, "the server got past the log's rate limit");
        reached
    }
}

/// Runs a frame on both machines, after this much time.
pub(crate) fn run_frame(server: &mut Server, client: &mut Client, elapsed: Duration) {
    server.machine.wait(elapsed);
    client.machine.wait(elapsed);
}

thread_local! {
    /// Logged in this run by anything but netsync's limiter, whose target is the crate's bare name.
    static LINES: Cell<usize> = const { Cell::new(0) };
}

struct Log;

impl log::Log for Log {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        if record.target() != "netsync" {
            LINES.set(LINES.get() + 1);
            if std::env::var_os("FUZZ_LOG").is_some() {
                eprintln!("{}: {}", record.target(), record.args());
            }
        }
    }

    fn flush(&self) {}
}
