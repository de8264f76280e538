//! From the command line and the config file to a running server or client.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use bevy::prelude::*;
use clap::Parser;
use example_support::{Flags, LinkFlags, Mode};
use netsync::prelude::*;

use crate::{bots::Bots, config::Config, fleet::FleetFlags, protocol::Join};

/// A small social world. With no arguments it hosts one, with three bots.
#[derive(Parser, Resource)]
pub(crate) struct Launch {
    #[command(flatten)]
    pub(crate) flags: Flags,
    /// Your name [default: a guest's].
    #[arg(long, value_name = "N")]
    name: Option<String>,
    /// The room to enter [default: lobby].
    #[arg(long, value_name = "R")]
    room: Option<String>,
    /// How many bots join that room too [default: 3 if no mode is given].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(..=256))]
    bots: Option<u16>,
    /// A server's settings, in TOML. Flags win over it.
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    link: LinkFlags,
    #[command(flatten)]
    pub(crate) fleet: FleetFlags,
    #[arg(skip)]
    pub(crate) settings: Config,
}

impl Launch {
    pub(crate) fn from_command_line() -> Result<Self, String> {
        let mut launch: Self = example_support::arguments();
        launch.flags.check();
        launch.fleet.read_key()?;
        if let Some(path) = &launch.config {
            launch.settings = Config::load(path)?;
        }
        launch.flags.bind = launch.flags.bind.or(launch.settings.address);
        launch.flags.port = launch.flags.port.or(launch.settings.port);
        Ok(launch)
    }

    pub(crate) fn wish(&self) -> Join {
        Join {
            name: self.name.clone().unwrap_or_default(),
            room: self.room.clone().unwrap_or_default(),
        }
    }

    pub(crate) fn tick(&self) -> Duration {
        Duration::from_secs(1) / self.settings.tick_rate.map_or(30, u32::from)
    }

    pub(crate) fn start(&self, mode: Mode, commands: &mut Commands) {
        let server = self
            .fleet
            .apply(self.flags.server_config())
            .with_max_clients(self.settings.max_players.map_or(64, usize::from));
        match mode {
            Mode::Host => commands.start_host(server),
            Mode::Server => commands.start_server(server),
            Mode::Join => commands.connect(
                ClientConfig::new(self.flags.join_address())
                    .with_simulated_link(self.link.link())
                    .with_reconnect(),
            ),
            Mode::Find => {}
        }
    }
}

pub(crate) fn plugin(app: &mut App) {
    let is_online = resource_equals(ConnectionState::Online);
    app.add_systems(Startup, |launch: Res<Launch>, mut commands: Commands| {
        launch.start(launch.flags.mode(), &mut commands)
    })
    .add_systems(Update, start_bots.run_if(is_online.and_then(not(resource_exists::<Bots>))))
    .add_observer(|_: On<Disconnected>, mut commands: Commands| commands.remove_resource::<Bots>());
}

fn start_bots(
    launch: Res<Launch>,
    wish: Res<Join>,
    listening: Option<Res<ListeningOn>>,
    mut commands: Commands,
) {
    let own = listening.map(|listening| listening.addresses()[0]);
    let by_default = if launch.flags.mode.is_none() && own.is_some() { 3 } else { 0 };
    let address = own.as_ref().map_or_else(|| launch.flags.join_address(), SocketAddr::to_string);
    commands.insert_resource(Bots::start(
        launch.bots.unwrap_or(by_default).into(),
        address,
        wish.room.clone(),
        launch.link.link(),
    ));
}
