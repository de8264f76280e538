//! Plays a RoboCup 2D log to spectators. Start with `protocol.rs` and `replay/mod.rs`.

mod pitch;
mod practice;
mod protocol;
mod replay;
mod terminal;
#[cfg(test)]
mod tests;
mod window;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use bevy::{log::Level, prelude::*};
use clap::{Parser, Subcommand};
use example_support::{Flags, Mode, Screen, say};
use netsync::prelude::*;
use rcg::Log;

/// Plays a RoboCup 2D log to spectators or, without one, opens a practice pitch.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
struct Args {
    #[command(subcommand)]
    tool: Option<Tool>,
    #[command(flatten)]
    flags: Flags,
    /// The match that a host or server plays: an .rcg file, plain or gzipped.
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Tool {
    /// Read a log, and print its length and result.
    Check {
        /// An .rcg file, plain or gzipped.
        file: PathBuf,
    },
}

fn main() -> AppExit {
    run(example_support::arguments()).unwrap_or_else(|problem| {
        eprintln!("{problem}");
        AppExit::error()
    })
}

fn run(Args { tool, flags, log }: Args) -> Result<AppExit, String> {
    if let Some(Tool::Check { file }) = tool {
        let log = open(&file)?;
        say!("{log}");
        return Ok(AppExit::Success);
    }
    flags.check();
    if flags.mode() == Mode::Join && log.is_some() {
        return Err("--log goes with `host` or `server`; `join` shows what they play".into());
    }
    let log = log.as_deref().map(open).transpose()?;
    log.as_ref().inspect(|log| say!("Loaded {log}"));

    let mut app =
        example_support::app("match_replay", &flags, Level::WARN, Duration::from_secs(1) / 30);
    app.add_plugins((game, terminal::plugin)).add_observer(example_support::exit_with_reason);
    if *app.world().resource::<Screen>() == Screen::Window {
        app.add_plugins(window::plugin);
    }
    match log {
        Some(log) => replay::start(app.world_mut(), log),
        None if matches!(flags.mode(), Mode::Host | Mode::Server) => {
            practice::start(app.world_mut())
        }
        None => {}
    }
    app.add_systems(Startup, move |mut commands: Commands| match flags.mode() {
        Mode::Host => commands.start_host(flags.server_config()),
        Mode::Server => commands.start_server(flags.server_config()),
        Mode::Join => commands.connect(flags.join_address()),
        Mode::Find => {}
    });
    Ok(app.run())
}

/// All but the presentation.
fn game(app: &mut App) {
    app.add_plugins((protocol::plugin, replay::plugin, practice::plugin));
}

fn open(path: &Path) -> Result<Log, String> {
    let log = Log::open(path).map_err(|error| format!("{}: {error}", path.display()))?;
    log.warning.inspect(|warning| eprintln!("warning: {}: {warning}", path.display()));
    Ok(log)
}
