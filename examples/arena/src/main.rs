//! A small action game with prediction and physics. Start with `protocol.rs`.

mod autopilot;
mod launch;
mod level;
mod movement;
mod news;
mod protocol;
mod referee;
#[cfg(test)]
mod tests;
mod weapons;
#[cfg(feature = "window")]
mod window;

use std::time::Duration;

use avian3d::prelude::*;
use bevy::{log::Level, prelude::*};
use example_support::Screen;
use launch::Launch;
use netsync::prelude::*;
use netsync_avian::NetPhysicsPlugin3d;

const TICK: Duration = Duration::from_nanos(1_000_000_000 / 30);

fn main() -> AppExit {
    let launch = Launch::from_command_line();
    let mut app = example_support::app("arena", &launch.flags, Level::WARN, TICK);
    app.add_plugins((game, launch::plugin, news::plugin))
        .insert_resource(launch)
        .add_observer(example_support::exit_with_reason);
    match *app.world().resource::<Screen>() {
        #[cfg(feature = "window")]
        Screen::Window => app.add_plugins(window::plugin),
        _ => app.add_systems(Update, autopilot::steer::<With<LocallyOwned>>),
    };
    app.run()
}

/// All that is the same on every machine.
fn game(app: &mut App) {
    app.add_plugins((
        NetSyncPlugin::default().with_version("arena 1"),
        PhysicsPlugins::new(PostSimulate),
        NetPhysicsPlugin3d::default(),
    ))
    .add_plugins((protocol::plugin, level::plugin, referee::plugin))
    .add_systems(Update, autopilot::steer::<Without<Owner>>.run_if(is_server))
    .add_systems(
        Simulate,
        (
            movement::drive_lift,
            movement::run,
            weapons::fire,
            weapons::fly_rockets,
            (referee::respawn, referee::judge_goals).chain().run_if(is_server),
        )
            .chain(),
    );
}
