//! A dedicated server in one process and many clients in another, over encrypted UDP on loopback.
//! Each client moves an avatar that all the others see, or those near it. `netsync/docs/performance.md` has the method.

mod clients;
mod server;

use std::{
    collections::HashMap,
    process::ExitCode,
    time::{Duration, Instant},
};

use bevy::{
    prelude::*,
    time::{TimePlugin, TimeUpdateStrategy},
};
use clap::Parser;
use netsync::prelude::*;

const TICK: Duration = Duration::from_nanos(1_000_000_000 / 30);

/// Runs a server and its clients over real sockets, and reports what the server takes.
#[derive(Parser, Clone, Copy)]
struct Args {
    #[arg(long, default_value_t = 256)]
    clients: usize,
    /// How long to measure, once all have joined.
    #[arg(long, default_value_t = 60)]
    seconds: u32,
    /// Have the two processes take turns on a simulated clock, for more clients than this machine
    /// can run in real time.
    #[arg(long)]
    lockstep: bool,
    /// Spread the avatars over a square kilometre, and let each client see this many metres.
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    sight: Option<u16>,
    /// Be the clients' process, for the server on this port.
    #[arg(long, hide = true)]
    join: Option<u16>,
}

/// The clients are light in that they don't interpolate or draw.
#[derive(Component, NetSync, Default)]
struct Avatar {
    #[sync(from_owner, unreliable, precision = 0.01)]
    position: Vec3,
    #[sync(from_owner, unreliable, angle)]
    heading: f32,
}

fn app(args: Args) -> App {
    let mut app = App::new();
    // Each frame is a tick, whatever its jitter. Joining many at once takes a while.
    let mut plugin = NetSyncPlugin::default()
        .with_send_interval(Duration::ZERO)
        .with_connect_timeout(Duration::from_secs(20));
    if let Some(sight) = args.sight {
        plugin = plugin.with_interest_grid(InterestGrid::xz(sight.into()));
    }
    app.add_plugins((TimePlugin, plugin)).sync_component::<Avatar>();
    if args.lockstep {
        app.insert_resource(TimeUpdateStrategy::ManualDuration(TICK));
    }
    app.finish();
    app
}

/// Where a machine has each player's avatar, in centimetres.
type Places = HashMap<u64, IVec3>;

fn places(world: &mut World) -> Places {
    let mut avatars = world.query::<(&Avatar, &Owner)>();
    let place = |(avatar, owner): (&Avatar, &Owner)| {
        (owner.id().get(), (avatar.position.as_dvec3() * 100.0).round().as_ivec3())
    };
    avatars.iter(world).map(place).collect()
}

/// Sleeps until the next tick is due. One that is late is not made up for.
fn wait_for_tick(due: &mut Instant) {
    *due = (*due + TICK).max(Instant::now());
    std::thread::sleep(due.saturating_duration_since(Instant::now()));
}

fn main() -> ExitCode {
    let args = Args::parse();
    let result = match args.join {
        Some(port) => clients::run(args, port),
        None => server::run(args),
    };
    result
        .inspect_err(|problem| eprintln!("{problem}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
