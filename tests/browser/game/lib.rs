//! A small game, which the tests run natively and in a page.

#[cfg(target_family = "wasm")]
#[allow(unreachable_pub, reason = "a page calls these")]
mod page;

use std::time::Duration;

use bevy_app::{App, TaskPoolPlugin};
use bevy_ecs::prelude::*;
use bevy_time::TimePlugin;
use netsync::prelude::*;
use serde::{Deserialize, Serialize};

/// How long a connection may be silent.
pub const TIMEOUT: Duration = Duration::from_secs(3);

/// Bytes to send.
#[derive(Component, NetSync)]
pub struct Blob(#[sync] pub Vec<u8>);

/// What a player has said.
#[derive(Component, NetSync)]
pub struct Said(#[sync] pub String);

/// A number that the server counts up in every frame.
#[derive(Component, NetSync)]
pub struct Count(#[sync(unreliable)] pub usize);

/// Has the server spawn a [`Said`].
#[derive(ServerCommand, Serialize, Deserialize)]
pub struct Say(pub String);

/// Why this machine's connection has ended.
#[derive(Resource)]
pub struct Ended(pub DisconnectReason);

/// The game, offline.
pub fn app() -> App {
    let limits = Limits::default().with_elements(usize::MAX).with_pending_requests(usize::MAX);
    let netsync = NetSyncPlugin::default()
        .with_timeout(TIMEOUT)
        .with_grace_period(Duration::from_secs(60))
        .with_limits(limits);
    let mut app = App::new();
    app.add_plugins((TaskPoolPlugin::default(), TimePlugin, netsync))
        .sync_component::<Blob>()
        .sync_component::<Said>()
        .sync_component::<Count>()
        .add_server_command(|say: FromClient<Say>, mut commands: Commands| {
            commands.spawn((Networked, Said(say.0.clone())));
        })
        .add_observer(|ended: On<Disconnected>, mut commands: Commands| {
            commands.insert_resource(Ended(ended.reason.clone()));
        });
    app.finish();
    app
}

/// What all players have said, sorted.
pub fn said(world: &mut World) -> Vec<String> {
    let mut said: Vec<_> = world.query::<&Said>().iter(world).map(|said| said.0.clone()).collect();
    said.sort();
    said
}
