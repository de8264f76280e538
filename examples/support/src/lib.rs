//! What the examples share: flags, the terminal for machines with no display, and the scenery.

pub mod finding;
mod flags;
#[cfg(target_family = "wasm")]
pub mod page;
pub mod process;
pub mod terminal;
pub mod text;
#[cfg(feature = "window")]
pub mod window;

use std::time::Duration;

use bevy::{
    app::ScheduleRunnerPlugin,
    log::{Level, LogPlugin},
    prelude::*,
};
pub use flags::{Flags, LinkFlags, Mode};
use netsync::prelude::*;

/// How an example presents itself.
#[derive(Resource, Clone, Copy, PartialEq)]
pub enum Screen {
    /// It opens a window.
    Window,
    /// It prints, and reads [`terminal::Input`].
    Terminal,
}

/// Parses the command line, which in a browser the page makes from its link.
pub fn arguments<A: clap::Parser>() -> A {
    cfg_select! {
        target_family = "wasm" => page::arguments(),
        _ => A::parse(),
    }
}

/// An app with Bevy's plugins for a window or, failing that, for the terminal, where it
/// sleeps between frames, of which it has at least two a tick.
pub fn app(name: &'static str, flags: &Flags, log_level: Level, tick: Duration) -> App {
    let mut app = App::new();
    let log = LogPlugin { level: log_level, ..default() };
    match why_no_window(flags) {
        #[cfg(feature = "window")]
        None => app
            .insert_resource(Screen::Window)
            .add_plugins(window::plugins(name).set(log))
            .add_plugins(window::plugin),
        why => {
            say!("Running in the terminal ({}).", why.unwrap_or_default());
            app.insert_resource(Screen::Terminal).add_plugins((
                MinimalPlugins.set(ScheduleRunnerPlugin::run_loop(
                    (tick / 2).min(Duration::from_secs(1) / 60),
                )),
                log,
                terminal::plugin,
            ))
        }
    };
    #[cfg(target_family = "wasm")]
    app.add_plugins(page::plugin);
    #[cfg(not(target_family = "wasm"))]
    app.add_plugins(terminal::exit_on_signal);
    let announce = move |listening: Res<ListeningOn>| {
        let address = listening.addresses()[0];
        if address.ip().is_unspecified() {
            let port = address.port();
            say!("Listening on {address}. To join: {name} join THIS_MACHINE:{port}");
        } else {
            say!("Listening on {address}. To join: {name} join {address}");
        }
        if let Some(url) = listening.urls().first() {
            say!("Browsers join at {}", url.replace("ws:", "http:"));
        }
    };
    app.add_systems(Update, announce.run_if(resource_added::<ListeningOn>));
    app.insert_resource(flags.listing(name, name));
    if flags.mode() == Mode::Find {
        app.insert_resource(LanSearch::new(name)).add_systems(Update, finding::print_changes);
    }
    if let Some(limit) = flags.seconds {
        app.add_systems(Update, stop.run_if(move |time: Res<Time<Real>>| time.elapsed() >= limit));
    }
    app
}

fn why_no_window(flags: &Flags) -> Option<&'static str> {
    if flags.mode() == Mode::Server {
        return Some("a dedicated server");
    }
    if flags.mode() == Mode::Find {
        return Some("a search of the local network");
    }
    if flags.headless {
        return Some("--headless");
    }
    #[cfg(feature = "window")]
    return (!window::has_display()).then_some("no display found");
    #[cfg(not(feature = "window"))]
    Some("built without a window")
}

fn stop(state: Res<ConnectionState>, mut exit: MessageWriter<AppExit>) {
    if *state == ConnectionState::Connecting {
        eprintln!("{}", DisconnectReason::NoServer);
        exit.write(AppExit::error());
    } else {
        exit.write(AppExit::Success);
    }
}

/// An observer that prints why the connection ended, and exits.
pub fn exit_with_reason(ended: On<Disconnected>, mut exit: MessageWriter<AppExit>) {
    match &ended.reason {
        DisconnectReason::Left => {}
        reason @ DisconnectReason::ServerShutdown => say!("{reason}"),
        reason => {
            eprintln!("{reason}");
            exit.write(AppExit::error());
        }
    }
    exit.write(AppExit::Success);
}
