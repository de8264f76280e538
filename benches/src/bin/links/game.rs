//! The game. All that it sends carries the time of its sending, in milliseconds.

use bevy::prelude::*;
use netsync::prelude::*;
use serde::{Deserialize, Serialize};

use crate::case::Case;

/// The time, as a reliable field.
#[derive(Component, NetSync, Default)]
pub(crate) struct Stamp(#[sync(hook = count_snapshots)] pub(crate) u32);

/// The time, as an unreliable field.
#[derive(Component, NetSync, Default)]
pub(crate) struct Beacon(#[sync(unreliable, precision = 1)] pub(crate) f32);

/// The changes of these are the load.
#[derive(Component, NetSync, Default)]
pub(crate) struct Number(#[sync] pub(crate) u32);

#[derive(Component, NetSync)]
pub(crate) struct Kilobyte(#[sync] Vec<u8>);

impl Default for Kilobyte {
    fn default() -> Self {
        Self(vec![0; 1000])
    }
}

#[derive(ClientRpc, ServerCommand, Serialize, Deserialize)]
pub(crate) struct Call {
    pub(crate) sent_at: u32,
    pub(crate) padding: Vec<u8>,
}

/// What a machine has received.
#[derive(Resource, Default)]
pub(crate) struct Inbox {
    /// When each call was sent.
    pub(crate) calls: Vec<u32>,
    pub(crate) snapshots: u32,
}

fn count_snapshots(change: FieldChange<u32>, mut inbox: ResMut<Inbox>) {
    if !change.is_live() {
        inbox.snapshots += 1;
    }
}

pub(crate) fn build(app: &mut App, case: Case) {
    let mut plugin = NetSyncPlugin::default();
    if let Some(budget) = case.budget {
        plugin = plugin.with_bandwidth(Bandwidth::bytes_per_second(budget));
    }
    app.add_plugins(plugin)
        .init_resource::<Inbox>()
        .sync_component::<Stamp>()
        .sync_component::<Beacon>()
        .sync_component::<Number>()
        .sync_component::<Kilobyte>()
        .add_client_rpc(|call: FromServer<Call>, mut inbox: ResMut<Inbox>| {
            inbox.calls.push(call.sent_at);
        })
        .add_server_command(|call: FromClient<Call>, mut inbox: ResMut<Inbox>| {
            inbox.calls.push(call.sent_at);
        });
}
