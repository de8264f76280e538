//! What every layer knows of the session, which lasts from a start or a connect until this machine
//! is offline again.

use bevy_ecs::prelude::*;
use bevy_reflect::Reflect;

/// Whether this machine is offline, online, or on its way from one to the other.
#[derive(Resource, Clone, Copy, Debug, Default, PartialEq, Eq, Reflect)]
#[reflect(Resource, Debug)]
#[non_exhaustive]
#[type_path = "netsync::lifecycle"]
pub enum ConnectionState {
    /// Neither a server nor a client is running.
    #[default]
    Offline,
    /// Waiting for the server to admit this client.
    Connecting,
    /// Admitted, and receiving or holding back the snapshot; see
    /// [`JoinProgress`](crate::JoinProgress).
    Joining,
    /// The player has the whole world, or this is a running dedicated server.
    Online,
    /// The connection has dropped, and the client is
    /// [making it again](crate::ClientConfig::with_reconnect). Its replicas stand still meanwhile.
    Reconnecting,
}

/// Game code to run once netsync has let go of its own state, which that code may call into.
pub(crate) type Deferred = Box<dyn FnOnce(&mut World) + Send + Sync>;

/// The part of a session that the layers below `session` need.
#[derive(Resource, Default)]
pub(crate) struct SessionState {
    /// Changes when a session starts or ends, so that work left from one never runs in the next.
    pub(crate) generation: u64,
    /// Whether the session is being cleaned up right now.
    pub(crate) is_ending: bool,
    /// The work that waits for the next frame.
    pub(crate) later: Vec<Deferred>,
}

/// Runs `work` at the start of the next frame.
pub(crate) fn later(world: &mut World, work: Deferred) {
    if let Some(mut session) = world.get_resource_mut::<SessionState>() {
        session.later.push(work);
    }
}

/// Remembers a session, to tell later whether that session is still the current one.
#[derive(Clone, Copy)]
pub(crate) struct Current(u64);

impl Current {
    pub(crate) fn of(world: &World) -> Self {
        Self(world.resource::<SessionState>().generation)
    }

    /// Whether no session has started or ended since this was made.
    pub(crate) fn holds(self, world: &World) -> bool {
        Self::of(world).0 == self.0
    }

    /// Runs each piece of game code in turn, and skips the rest if one ends the session.
    pub(crate) fn run<F: FnOnce(&mut World)>(
        self,
        world: &mut World,
        work: impl IntoIterator<Item = F>,
    ) {
        for job in work {
            if self.holds(world) {
                job(world);
                world.flush();
            }
        }
    }
}

/// Runs each piece of game code in turn. Unlike [`Current::run`], this goes on if the session ends,
/// because each request must end exactly once.
pub(crate) fn run_all(world: &mut World, work: impl IntoIterator<Item = Deferred>) {
    for job in work {
        job(world);
        world.flush();
    }
}
