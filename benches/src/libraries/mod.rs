//! Each library's server and client, on the benchmark's network.

mod netsync;
pub(crate) mod replicon;

use std::time::Duration;

use ::netsync::NetSyncPlugin;
use bevy::{
    prelude::*,
    time::{TimePlugin, TimeUpdateStrategy},
};
use clap::ValueEnum;
use serde::Serialize;

use crate::{link::Network, workloads::Game};

pub(crate) const TICK: Duration = Duration::from_nanos(1_000_000_000 / 30);

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Library {
    Netsync,
    /// With its repeats turned off.
    NetsyncWithoutRepeats,
    /// With the fields of `stats` marked `unreliable`.
    NetsyncUnreliable,
    /// As its guide would write it.
    Replicon,
    /// With a component for each field, quantized by hand.
    RepliconTuned,
}

impl Library {
    /// The server's app, or that of the client with this number.
    pub(crate) fn app(self, game: &Game, network: &Network, client: Option<usize>) -> App {
        let mut app = App::new();
        app.add_plugins(TimePlugin).insert_resource(TimeUpdateStrategy::ManualDuration(TICK));
        match self {
            Self::Netsync | Self::NetsyncUnreliable => {
                netsync::set_up(&mut app, NetSyncPlugin::default(), game, network, client)
            }
            Self::NetsyncWithoutRepeats => {
                let plugin = NetSyncPlugin::default().without_repeats();
                netsync::set_up(&mut app, plugin, game, network, client)
            }
            Self::Replicon | Self::RepliconTuned => {
                replicon::set_up(&mut app, game, network, client)
            }
        }
        app
    }
}
