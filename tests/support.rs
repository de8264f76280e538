//! What the tests share: a small game, and ways to see what it and netsync said.

use std::cell::RefCell;
pub use std::time::Duration;

pub use bevy_app::prelude::*;
pub use bevy_ecs::{component::Mutable, entity_disabling::Disabled, prelude::*};
pub use bevy_math::prelude::*;
pub use bevy_transform::prelude::*;
pub use netsync::{prelude::*, testing::*};
pub use serde::{Deserialize, Serialize};

/// Lifecycle observers are the one thing here that the versions of Bevy spell differently.
macro_rules! lifecycle {
    ($($alias:ident: $event:ident),*) => {$(
        #[cfg(not(feature = "bevy_0_20"))]
        pub type $alias<'w, 't, C> = On<'w, 't, $event, C>;
        #[cfg(feature = "bevy_0_20")]
        pub type $alias<'w, 't, C> = On<'w, 't, $event<C>>;
    )*};
}

lifecycle!(OnAdd: Add, OnInsert: Insert, OnRemove: Remove, OnDespawn: Despawn);

#[derive(Component, NetSync, Clone, Debug, Default, PartialEq)]
pub struct Health {
    #[sync]
    pub hp: u32,
    #[sync]
    pub max: u32,
}

pub fn health(hp: u32) -> Health {
    Health { hp, max: 100 }
}

#[derive(Component, NetSync, Clone, Debug, PartialEq)]
pub struct Shield;

#[derive(Component, NetSync, Clone, Debug, PartialEq)]
pub struct Blob(#[sync] pub Vec<u8>);

/// A relationship whose sources outlive their target.
#[derive(Component, NetSync)]
#[relationship(relationship_target = Followers)]
pub struct Follows(#[sync] pub Entity);

#[derive(Component)]
#[relationship_target(relationship = Follows)]
pub struct Followers(Vec<Entity>);

/// What a machine's game code saw, in order.
#[derive(Resource, Default)]
pub struct Journal(pub Vec<String>);

impl Journal {
    pub fn note(&mut self, line: impl ToString) {
        self.0.push(line.to_string());
    }
}

/// Why each connection of a machine ended, and why each of its clients left.
#[derive(Resource, Default)]
pub struct Endings {
    pub own: Vec<DisconnectReason>,
    pub clients: Vec<DisconnectReason>,
}

pub fn base(app: &mut App) {
    capture_logs();
    app.init_resource::<Journal>()
        .init_resource::<Endings>()
        .sync_component::<Health>()
        .sync_component::<Shield>()
        .sync_component::<Blob>()
        .add_observer(|on: On<Disconnected>, mut endings: ResMut<Endings>| {
            endings.own.push(on.reason.clone())
        })
        .add_observer(|on: On<ClientLeft>, mut endings: ResMut<Endings>| {
            endings.clients.push(on.reason.clone())
        });
}

/// The base game, and more.
pub fn game(more: impl Fn(&mut App) -> &mut App + Copy) -> impl Fn(&mut App) + Copy {
    move |app| {
        base(app);
        more(app);
    }
}

/// A dedicated server with `N` clients that have joined.
pub fn serve<const N: usize>(game: impl Fn(&mut App) + 'static) -> (TestNet, [TestClient; N]) {
    let mut net = TestNet::new(game);
    let clients = [(); N].map(|()| net.add_client());
    net.settle();
    (net, clients)
}

/// A host and one remote client: the two players who must see the same.
pub fn host_and_guest(game: impl Fn(&mut App) + 'static) -> (TestNet, [TestClient; 2]) {
    let mut net = TestNet::host(game);
    let players = [net.host_player(), net.add_client()];
    net.settle();
    (net, players)
}

pub fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn secs(secs: u64) -> Duration {
    Duration::from_secs(secs)
}

pub const FRAME_60: Duration = Duration::from_nanos(1_000_000_000 / 60);

pub fn dead_link() -> Link {
    Link::ideal().with_loss(1.0)
}

pub fn count<C: Component>(world: &mut World) -> usize {
    world.query::<&C>().iter(world).count()
}

/// The entities that have a `C`, disabled ones included.
pub fn all_with<C: Component>(world: &World) -> Vec<Entity> {
    let found = world.iter_entities().filter(|entity| entity.contains::<C>());
    found.map(|entity| entity.id()).collect()
}

pub fn entity_count(world: &mut World) -> usize {
    world
        .iter_entities()
        .filter(|entity| !entity.contains::<bevy_ecs::resource::IsResource>())
        .count()
}

pub fn take_journal(world: &mut World) -> Vec<String> {
    std::mem::take(&mut world.resource_mut::<Journal>().0)
}

pub trait NetExt {
    /// Spawns a networked entity on the server.
    fn spawn(&mut self, bundle: impl Bundle) -> Entity;
    /// Spawns an entity that `owner` owns.
    fn spawn_for(&mut self, owner: TestClient, bundle: impl Bundle) -> Entity;
    /// The server's component, to write to.
    fn edit<C: Component<Mutability = Mutable>>(&mut self, entity: Entity) -> Mut<'_, C>;
    /// The component on a client's replica of the server's entity.
    fn seen<C: Component>(&mut self, client: TestClient, entity: Entity) -> Option<&C>;
    /// A client's replica of the server's entity, to send commands about.
    fn on_replica(
        &mut self,
        client: TestClient,
        entity: Entity,
        act: impl FnOnce(&mut EntityCommands),
    );
    /// The component on a client's replica, to write to.
    fn edit_on<C: Component<Mutability = Mutable>>(
        &mut self,
        client: TestClient,
        entity: Entity,
    ) -> Mut<'_, C>;
    /// Commands for a client's entity on the server.
    fn on_client(&mut self, client: TestClient, act: impl FnOnce(&mut EntityCommands));
    fn journal(&mut self, client: TestClient) -> Vec<String>;
    fn endings(&mut self, client: TestClient) -> Vec<DisconnectReason>;
    fn state(&mut self, client: TestClient) -> ConnectionState;
    /// Runs a step in which the client's link loses everything.
    fn lose_a_tick(&mut self, client: TestClient);
}

impl NetExt for TestNet {
    fn spawn(&mut self, bundle: impl Bundle) -> Entity {
        self.server().spawn((Networked, bundle)).id()
    }

    fn spawn_for(&mut self, owner: TestClient, bundle: impl Bundle) -> Entity {
        let owner = self.client_entity(owner);
        self.spawn((OwnedBy(owner), bundle))
    }

    fn edit<C: Component<Mutability = Mutable>>(&mut self, entity: Entity) -> Mut<'_, C> {
        self.server().get_mut(entity).unwrap()
    }

    fn seen<C: Component>(&mut self, client: TestClient, entity: Entity) -> Option<&C> {
        let replica = self.replica(client, entity)?;
        self.client(client).get(replica)
    }

    fn on_replica(
        &mut self,
        client: TestClient,
        entity: Entity,
        act: impl FnOnce(&mut EntityCommands),
    ) {
        let replica = self.replica(client, entity).unwrap();
        act(&mut self.client(client).commands().entity(replica));
    }

    fn edit_on<C: Component<Mutability = Mutable>>(
        &mut self,
        client: TestClient,
        entity: Entity,
    ) -> Mut<'_, C> {
        let replica = self.replica(client, entity).unwrap();
        self.client(client).get_mut(replica).unwrap()
    }

    fn on_client(&mut self, client: TestClient, act: impl FnOnce(&mut EntityCommands)) {
        let entity = self.client_entity(client);
        act(&mut self.server().commands().entity(entity));
        self.server().flush();
    }

    fn journal(&mut self, client: TestClient) -> Vec<String> {
        take_journal(self.client(client))
    }

    fn endings(&mut self, client: TestClient) -> Vec<DisconnectReason> {
        std::mem::take(&mut self.client(client).resource_mut::<Endings>().own)
    }

    fn state(&mut self, client: TestClient) -> ConnectionState {
        *self.client(client).resource()
    }

    fn lose_a_tick(&mut self, client: TestClient) {
        self.set_link(client, dead_link());
        self.step();
        self.set_link(client, Link::ideal());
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

fn capture_logs() {
    if log::set_logger(&Capture).is_ok() {
        log::set_max_level(log::LevelFilter::Warn);
    }
}

/// How many of this test's warnings and errors hold `text`.
pub fn logged(text: &str) -> usize {
    logged_together(&[text])
}

/// How many of them hold all the `texts`.
pub fn logged_together(texts: &[&str]) -> usize {
    let has_all = |line: &&String| texts.iter().all(|text| line.contains(text));
    LOGS.with_borrow(|logs| logs.iter().filter(has_all).count())
}

pub fn clear_logs() {
    LOGS.take();
}

#[track_caller]
pub fn assert_logged_once(text: &str) {
    assert_eq!(logged(text), 1, "{text:?} in {:#?}", LOGS.take());
}

#[track_caller]
pub fn assert_nothing_logged() {
    assert_eq!(LOGS.take(), [""; 0]);
}

/// Keeps other tests from starting a process. Until a child has started its program it holds all of
/// this process's sockets, so that a port which a test has just released is still in use.
pub fn no_new_processes() -> std::sync::MutexGuard<'static, ()> {
    static LOCK: std::sync::Mutex<()> = std::sync::Mutex::new(());
    LOCK.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
