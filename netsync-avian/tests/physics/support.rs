//! Ways to start a game and to look into it.

use std::cell::RefCell;
pub(crate) use std::time::Duration;

pub(crate) use bevy::prelude::*;
pub(crate) use netsync::{prelude::*, testing::*};
pub(crate) use netsync_avian::*;

pub(crate) const FRAME: Duration = Duration::from_nanos(1_000_000_000 / 60);

pub(crate) fn secs(secs: f32) -> Duration {
    Duration::from_secs_f32(secs)
}

/// `wan` without its loss.
pub(crate) fn clean() -> Link {
    Link::wan().with_loss(0.0)
}

/// Adds `N` remote players at 60 frames a second, and waits for their clocks.
pub(crate) fn join<const N: usize>(mut net: TestNet) -> (TestNet, [TestClient; N]) {
    if log::set_logger(&Capture).is_ok() {
        log::set_max_level(log::LevelFilter::Warn);
    }
    net.set_frame_time(FRAME);
    let players = [(); N].map(|()| net.add_client());
    for player in players {
        net.set_link(player, clean());
    }
    net.run_for(secs(3.0));
    (net, players)
}

pub(crate) trait NetExt {
    fn spawn(&mut self, bundle: impl Bundle) -> Entity;
    fn owner(&self, player: TestClient) -> OwnedBy;
    /// A machine's own entity for one of the server's.
    fn on(&mut self, machine: TestClient, entity: Entity) -> EntityWorldMut<'_>;
    fn get<C: Component + Clone>(&mut self, machine: TestClient, entity: Entity) -> C;
    fn place(&mut self, machine: TestClient, entity: Entity) -> Vec3;
    /// Where the machine last drew the entity.
    fn drawn(&mut self, machine: TestClient, entity: Entity) -> Vec3;
    /// The names of what the player has mispredicted since the last call.
    fn missed(&mut self, player: TestClient) -> Vec<String>;
}

impl NetExt for TestNet {
    fn spawn(&mut self, bundle: impl Bundle) -> Entity {
        let entity = self.server().spawn(bundle).id();
        self.server().flush();
        entity
    }

    fn owner(&self, player: TestClient) -> OwnedBy {
        OwnedBy(self.client_entity(player))
    }

    #[track_caller]
    fn on(&mut self, machine: TestClient, entity: Entity) -> EntityWorldMut<'_> {
        let is_server = machine == self.host_player();
        let own = if is_server { entity } else { self.replica(machine, entity).unwrap() };
        self.client(machine).entity_mut(own)
    }

    #[track_caller]
    fn get<C: Component + Clone>(&mut self, machine: TestClient, entity: Entity) -> C {
        self.on(machine, entity).get::<C>().unwrap().clone()
    }

    #[track_caller]
    fn place(&mut self, machine: TestClient, entity: Entity) -> Vec3 {
        self.get::<Transform>(machine, entity).translation
    }

    #[track_caller]
    fn drawn(&mut self, machine: TestClient, entity: Entity) -> Vec3 {
        self.get::<GlobalTransform>(machine, entity).translation()
    }

    fn missed(&mut self, player: TestClient) -> Vec<String> {
        self.mispredictions(player).into_iter().map(|miss| miss.field).collect()
    }
}

thread_local! {
    static LOGS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

struct Capture;

impl log::Log for Capture {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        LOGS.with_borrow_mut(|logs| logs.push(record.args().to_string()));
    }

    fn flush(&self) {}
}

/// This test's warnings and errors since the last call.
pub(crate) fn logs() -> Vec<String> {
    LOGS.take()
}

pub(crate) const NOTHING: [&str; 0] = [];
