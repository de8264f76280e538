//! Each library's server and client, on the benchmark's network.

mod netsync_end;
pub(crate) mod replicon;

use std::time::Duration;

use bevy::{
    prelude::*,
    time::{TimePlugin, TimeUpdateStrategy},
};
use clap::ValueEnum;
use netsync::NetSyncPlugin;
use serde::Serialize;

use self::netsync_end::End;
use crate::{link::Network, workloads::Game};

pub(crate) const TICK: Duration = Duration::from_nanos(1_000_000_000 / 30);

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Library {
    Netsync,
    /// With its repeats turned off.
    NetsyncOnce,
    /// With the fields of `stats` marked `unreliable`.
    NetsyncUnreliable,
    /// As its guide would write it.
    Replicon,
    /// With a component for each field, quantized by hand.
    RepliconTuned,
    /// With each change to `stats` recorded by hand, through `Diffable`.
    RepliconDiff,
}

impl Library {
    /// The server's app, or that of the client with this number.
    pub(crate) fn app(self, game: &Game, network: &Network, client: Option<usize>) -> App {
        let mut app = App::new();
        app.add_plugins(TimePlugin).insert_resource(TimeUpdateStrategy::ManualDuration(TICK));
        match self {
            Self::Netsync | Self::NetsyncUnreliable => {
                set_up_netsync(&mut app, NetSyncPlugin::default(), game, network, client)
            }
            Self::NetsyncOnce => {
                let plugin = NetSyncPlugin::default().without_repeats();
                set_up_netsync(&mut app, plugin, game, network, client)
            }
            Self::Replicon | Self::RepliconTuned | Self::RepliconDiff => {
                replicon::set_up(&mut app, game, network, client)
            }
        }
        app
    }
}

fn set_up_netsync(
    app: &mut App,
    plugin: NetSyncPlugin,
    game: &Game,
    network: &Network,
    client: Option<usize>,
) {
    app.add_plugins(game.grid.into_iter().fold(plugin, NetSyncPlugin::with_interest_grid));
    (game.register)(app);
    app.finish();
    End::start(app, network, client);
}
