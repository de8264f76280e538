//! The plugin, and its work in each frame.

use std::{
    env,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use bevy_time::{Real, Time};
use netsync::{Clients, Draining, LocalServer};
use signal_hook::consts::SIGTERM;

use crate::{
    LOG_TARGET,
    api::Counter,
    news::{Allocated, PublicAddress},
    worker::{Report, WorkerHandle},
};

const PORT_VARIABLE: &str = "AGONES_SDK_HTTP_PORT";

/// Connects a dedicated server to its Agones sidecar. The app needs `NetSyncPlugin` too.
///
/// The plugin handles SIGTERM, so the game should not exit on that by itself.
#[derive(Resource, Clone, Debug)]
pub struct AgonesPlugin {
    port: u16,
    drain_time: Duration,
}

/// `AGONES_SDK_HTTP_PORT` is set, but not to a port.
#[derive(Debug, thiserror::Error)]
#[error("{PORT_VARIABLE} is {0:?}, and has to be a port from 1 to 65535.")]
pub struct InvalidSidecarPort(String);

impl AgonesPlugin {
    /// For the sidecar that listens on this port of `localhost`.
    pub fn new(port: u16) -> Self {
        Self { port, drain_time: Duration::from_secs(25) }
    }

    /// For the sidecar that Agones names in `AGONES_SDK_HTTP_PORT`. Returns `None` if that is not set or is
    /// empty, as outside a cluster.
    pub fn from_env() -> Result<Option<Self>, InvalidSidecarPort> {
        let text = env::var_os(PORT_VARIABLE).unwrap_or_default();
        let text = text.to_string_lossy();
        match text.trim().parse() {
            Ok(port @ 1..) => Ok(Some(Self::new(port))),
            _ if text.is_empty() => Ok(None),
            _ => Err(InvalidSidecarPort(text.into())),
        }
    }

    /// Sets how long a [`Draining`] server waits for its players to leave before the app exits. The
    /// default is 25 s. Keep it below the pod's `terminationGracePeriodSeconds`, which is 30 by default.
    pub fn with_drain_time(mut self, time: Duration) -> Self {
        self.drain_time = time;
        self
    }
}

/// Whether Kubernetes has asked the process to end.
#[derive(Resource, Default)]
struct Terminated(Arc<AtomicBool>);

impl Plugin for AgonesPlugin {
    fn build(&self, app: &mut App) {
        let terminated = Terminated::default();
        if let Err(error) = signal_hook::flag::register(SIGTERM, terminated.0.clone()) {
            log::error!(target: LOG_TARGET, "can't catch SIGTERM, so that will not wait for the players: {error}");
        }
        let worker = WorkerHandle::start(self.port).expect("the system can start a thread");
        app.insert_resource(self.clone())
            .insert_resource(terminated)
            .insert_resource(worker)
            .add_systems(PreUpdate, (exchange, drain).chain());
    }
}

fn exchange(
    worker: Res<WorkerHandle>,
    clients: Clients,
    running: Option<Res<LocalServer>>,
    draining: Option<Res<Draining>>,
    address: Option<Res<PublicAddress>>,
    mut allocation: Local<Option<Allocated>>,
    mut commands: Commands,
) {
    let int64 = |number: usize| i64::try_from(number).unwrap_or(i64::MAX);
    let count = int64(clients.count());
    // A draining server shows as full, so that no allocation looks for room in it.
    let capacity = if draining.is_some() { count } else { int64(clients.capacity()).max(count) };
    let players = running.map(|_| Counter { count, capacity });
    let Some(server) = worker.exchange(Report { players, is_draining: draining.is_some() }) else {
        return;
    };

    if let Some(latest) = PublicAddress::of(&server.status)
        && address.as_deref() != Some(&latest)
    {
        commands.insert_resource(latest);
    }
    let earlier = std::mem::replace(&mut *allocation, Allocated::of(&server));
    if let Some(latest) = &*allocation
        && earlier.is_none_or(|earlier| earlier.time() != latest.time())
    {
        commands.trigger(latest.clone());
    }
    if server.is_ending() && draining.is_none() {
        commands.insert_resource(Draining);
    }
}

/// Exits once a draining server is empty, or has waited for long enough.
fn drain(
    (plugin, terminated): (Res<AgonesPlugin>, Res<Terminated>),
    draining: Option<Res<Draining>>,
    clients: Clients,
    time: Res<Time<Real>>,
    mut began_at: Local<Option<Duration>>,
    mut exit: MessageWriter<AppExit>,
    mut commands: Commands,
) {
    if draining.is_none() {
        *began_at = None;
        if terminated.0.load(Ordering::Relaxed) {
            commands.insert_resource(Draining);
        }
        return;
    }
    let waited = time.elapsed() - *began_at.get_or_insert(time.elapsed());
    if clients.count() == 0 || waited >= plugin.drain_time {
        exit.write(AppExit::Success);
    }
}
