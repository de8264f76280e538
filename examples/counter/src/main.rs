//! Every player has a number, and Space counts it up. Start with `rules.rs`.

mod rules;
mod view;

use std::time::Duration;

use bevy::{log::Level, prelude::*};
use clap::Parser;
use example_support::{Flags, Mode, Screen, terminal::Input};
use netsync::prelude::*;

use rules::{CountUp, Counter};

/// Every player has a number, and Space counts it up.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    flags: Flags,
}

fn main() -> AppExit {
    let Args { flags } = example_support::arguments();
    flags.check();
    example_support::app("counter", &flags, Level::WARN, Duration::from_secs(1) / 30)
        .add_plugins((rules::plugin, view::plugin))
        .add_observer(example_support::exit_with_reason)
        .add_systems(Startup, move |mut commands: Commands| match flags.mode() {
            Mode::Host => commands.start_host(flags.server_config()),
            Mode::Server => commands.start_server(flags.server_config()),
            Mode::Join => commands.connect(flags.join_address()),
            Mode::Find => {}
        })
        .add_systems(Update, press_space.run_if(resource_equals(Screen::Window)))
        .add_systems(Update, read_lines.run_if(resource_equals(Screen::Terminal)))
        .run()
}

/// A system that asks for this doesn't run until the player's counter has arrived.
type Mine<'w, 's> = Single<'w, 's, Entity, (With<Counter>, With<LocallyOwned>)>;

fn press_space(keys: Res<ButtonInput<KeyCode>>, mine: Mine, mut commands: Commands) {
    if keys.just_pressed(KeyCode::Space) {
        commands.entity(*mine).send_command(CountUp);
    }
}

fn read_lines(mut input: ResMut<Input>, mine: Mine, mut commands: Commands) {
    for _ in std::iter::from_fn(|| input.line()).take(256) {
        commands.entity(*mine).send_command(CountUp);
    }
}
