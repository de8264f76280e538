//! From the command line to a running server or client.

use bevy::prelude::*;
use clap::{CommandFactory, Parser, error::ErrorKind};
use example_support::{
    Flags, LinkFlags, Mode,
    text::{self, MAX_NAME},
};
use netsync::prelude::*;

use crate::{protocol::Join, referee};

/// A small action game. With no arguments it hosts one, with three bots.
#[derive(Parser, Resource)]
pub(crate) struct Launch {
    #[command(flatten)]
    pub(crate) flags: Flags,
    /// Your name [default: a guest's].
    #[arg(long, value_name = "N", value_parser = name)]
    name: Option<String>,
    /// How many bots the server adds [default: 3 if no mode is given].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(..=32))]
    bots: Option<u16>,
    #[command(flatten)]
    pub(crate) link: LinkFlags,
}

fn name(wish: &str) -> Result<String, String> {
    text::checked(wish, MAX_NAME).map_err(|_| format!("a name holds {MAX_NAME} characters"))
}

impl Launch {
    /// Exits with a usage error if the arguments are wrong.
    pub(crate) fn from_command_line() -> Self {
        let launch: Self = example_support::arguments();
        launch.flags.check();
        let has_bad_link = launch.link.latency > 0 || launch.link.loss > 0.0;
        let problem = match launch.flags.mode() {
            Mode::Join if launch.bots.is_some() => {
                "the bots play on the server, so give --bots to that"
            }
            Mode::Host | Mode::Server if has_bad_link => "--latency and --loss go only with `join`",
            _ => return launch,
        };
        Self::command().error(ErrorKind::ArgumentConflict, problem).exit()
    }
}

pub(crate) fn plugin(app: &mut App) {
    app.add_systems(Startup, start)
        .add_observer(ask_to_join)
        .add_systems(Update, (referee::furnish, add_bots).run_if(resource_added::<LocalServer>));
}

fn start(launch: Res<Launch>, mut commands: Commands) {
    let Launch { flags, link, .. } = &*launch;
    match flags.mode() {
        Mode::Host => commands.start_host(flags.server_config()),
        Mode::Server => commands.start_server(flags.server_config()),
        Mode::Join => commands
            .connect(ClientConfig::new(flags.join_address()).with_simulated_link(link.link())),
        Mode::Find => {}
    }
}

fn add_bots(launch: Res<Launch>, mut commands: Commands) {
    let by_default = if launch.flags.mode.is_none() { 3 } else { 0 };
    for number in 1..=launch.bots.unwrap_or(by_default) {
        commands.run_system_cached_with(referee::add_player, (format!("Bot {number}"), None));
    }
}

fn ask_to_join(_: On<WorldReady>, launch: Res<Launch>, mut commands: Commands) {
    commands.send_command(Join { name: launch.name.clone().unwrap_or_default() });
}
