//! A small social world. Start with `protocol.rs` and `rules/mod.rs`.

mod bots;
mod config;
mod fleet;
mod launch;
mod movement;
#[cfg(not(target_family = "wasm"))]
mod operator;
mod player;
mod protocol;
mod rules;
#[cfg(feature = "window")]
mod window;

use bevy::{log::Level, prelude::*};
use example_support::{Screen, terminal::Input, text};

use launch::Launch;
use player::{JoinFailed, Voice};

fn main() -> AppExit {
    run().unwrap_or_else(|problem| {
        eprintln!("{problem}");
        AppExit::error()
    })
}

fn run() -> Result<AppExit, String> {
    let launch = Launch::from_command_line()?;
    let log_level = launch.settings.log_level.unwrap_or(Level::WARN);
    let mut app = example_support::app(protocol::GAME, &launch.flags, log_level, launch.tick());
    launch.fleet.add_to(&mut app)?;
    app.add_plugins(protocol::net_plugin().with_send_interval(launch.tick()))
        .add_plugins((
            protocol::plugin,
            rules::plugin,
            movement::plugin,
            player::plugin,
            launch::plugin,
        ))
        .insert_resource(launch.wish())
        .insert_resource(launch);
    match *app.world().resource::<Screen>() {
        #[cfg(feature = "window")]
        Screen::Window => app.add_plugins(window::plugin),
        _ => app.add_plugins(terminal),
    };
    Ok(app.run())
}

fn terminal(app: &mut App) {
    let read_lines = |mut input: ResMut<Input>, mut voice: Voice| {
        std::iter::from_fn(|| input.line()).take(16).for_each(|line| voice.submit(&line));
    };
    let give_up = |failed: On<JoinFailed>, mut exit: MessageWriter<AppExit>| {
        eprintln!("{}", failed.0);
        exit.write(AppExit::error());
    };
    app.add_systems(Update, read_lines)
        .add_observer(give_up)
        .add_observer(example_support::exit_with_reason);
}
