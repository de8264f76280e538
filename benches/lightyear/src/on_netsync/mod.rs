//! netsync's server and clients on the benchmark's network.

mod game;

use std::collections::BTreeSet;

use bevy::prelude::*;
use netsync::prelude::*;

use crate::{Library, SEND_INTERVAL, STEP, link::Network, netsync_end::End};

pub(crate) const LIBRARY: Library = Library {
    name: "netsync",
    source: include_str!("game.rs"),
    set_up,
    mispredictions: |world| world.resource::<WrongSteps>().0.len(),
    positions: |world| {
        let mut runners = world.query_filtered::<&Transform, With<SyncTransform>>();
        runners.iter(world).map(|transform| transform.translation).collect()
    },
};

#[derive(Resource, Default)]
struct WrongSteps(BTreeSet<u64>);

fn set_up(app: &mut App, network: &Network, client: Option<usize>) {
    let plugin =
        NetSyncPlugin::default().with_step_interval(STEP).with_send_interval(SEND_INTERVAL);
    app.add_plugins((plugin, game::plugin)).init_resource::<WrongSteps>().add_observer(
        |miss: On<Mispredicted>, mut steps: ResMut<WrongSteps>| _ = steps.0.insert(miss.step),
    );
    app.finish();
    End::start(app, network, client);
}
