//! The server's process, which starts the other and reports.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
    time::Instant,
};

use bevy::prelude::*;
use cpu_time::{ProcessTime, ThreadTime};
use netsync::prelude::*;

use crate::{Args, Avatar, TICK, places, wait_for_tick};

const JOIN_TICKS: u32 = 60 * 30;
const SETTLE_TICKS: u32 = 90;
/// The side of the square over which avatars with a limited sight are spread, in metres.
const SIDE: f32 = 1000.0;

#[derive(Resource, Default)]
struct Dropped(Vec<DisconnectReason>);

/// Sight goes by `Transform`, which only the server has.
fn follow_avatars(mut avatars: Query<(&Avatar, &mut Transform), Changed<Avatar>>) {
    for (avatar, mut transform) in &mut avatars {
        transform.translation = avatar.position;
    }
}

struct Run {
    args: Args,
    app: App,
    clients: Child,
    answers: BufReader<ChildStdout>,
    due: Instant,
}

impl Run {
    fn start(args: Args) -> Result<Self, String> {
        let mut app = crate::app(args);
        app.init_resource::<Dropped>()
            .add_systems(Update, follow_avatars)
            .add_observer(move |joined: On<ClientJoined>, mut commands: Commands| {
                let mut avatar = commands.spawn((Avatar::default(), OwnedBy(joined.client)));
                if let Some(sight) = args.sight {
                    let position = vec3(fastrand::f32(), 0.0, fastrand::f32()) * SIDE;
                    avatar.insert((
                        Avatar { position, heading: 0.0 },
                        Transform::from_translation(position),
                        Viewpoint::new(sight.into()),
                    ));
                }
            })
            .add_observer(|left: On<ClientLeft>, mut dropped: ResMut<Dropped>| {
                dropped.0.push(left.reason.clone())
            });
        app.world_mut()
            .commands()
            .start_server(ServerConfig::new("127.0.0.1:0").with_max_clients(args.clients));
        app.world_mut().flush();
        let listening =
            app.world().get_resource::<ListeningOn>().ok_or("the server did not start")?;
        let port = listening.addresses()[0].port();
        let mut clients = std::env::current_exe()
            .and_then(|this| {
                let mut command = Command::new(this);
                command.args(std::env::args().skip(1)).args(["--join", &port.to_string()]);
                command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()
            })
            .map_err(|error| format!("can't start the clients: {error}"))?;
        let answers = BufReader::new(clients.stdout.take().ok_or("the clients have no output")?);
        Ok(Self { args, app, clients, answers, due: Instant::now() })
    }

    fn tell(&mut self, order: &str) -> Result<(), String> {
        let told = self.clients.stdin.as_mut().map(|input| writeln!(input, "{order}"));
        told.and_then(Result::ok).ok_or_else(|| "the clients' process has ended".into())
    }

    fn hear(&mut self) -> String {
        (&mut self.answers).lines().next().and_then(Result::ok).unwrap_or_default()
    }

    /// Returns its time by the wall clock and its CPU time, in milliseconds.
    fn tick(&mut self, order: Option<&str>) -> Result<[f64; 2], String> {
        let (wall, cpu) = (Instant::now(), ThreadTime::now());
        self.app.update();
        let times = [wall.elapsed(), cpu.elapsed()].map(|time| time.as_secs_f64() * 1000.0);
        if order.is_some() || self.args.lockstep {
            self.tell(order.unwrap_or("go"))?;
        }
        if self.args.lockstep {
            _ = self.hear()
        } else {
            wait_for_tick(&mut self.due)
        }
        Ok(times)
    }

    fn avatars(&mut self) -> usize {
        let world = self.app.world_mut();
        world.query::<&Avatar>().iter(world).filter(|avatar| avatar.heading != 0.0).count()
    }
}

/// The most that this process has held in memory, where Linux tells.
fn peak_memory() -> Option<String> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kilobytes =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.trim_end_matches("kB");
    Some(format!("{:.0} MB", kilobytes.trim().parse::<f64>().ok()? / 1000.0))
}

pub(crate) fn run(args: Args) -> Result<(), String> {
    let mut run = Run::start(args)?;
    let mut ticks = 0..JOIN_TICKS;
    while run.avatars() < args.clients {
        ticks.next().ok_or_else(|| format!("only {} clients joined", run.avatars()))?;
        run.tick(None)?;
    }
    (0..SETTLE_TICKS).try_for_each(|_| run.tick(None).map(drop))?;

    let (before, start) = (*run.app.world().resource::<NetTraffic>(), Instant::now());
    let cpu = ProcessTime::now();
    let times = (0..30 * args.seconds).map(|_| run.tick(None)).collect::<Result<Vec<_>, _>>()?;
    let cpu_per_tick = cpu.elapsed() / times.len().max(1) as u32;
    let after = *run.app.world().resource::<NetTraffic>();
    let seconds =
        if args.lockstep { TICK * times.len() as u32 } else { start.elapsed() }.as_secs_f64();

    run.tick(Some("stop"))?;
    (0..SETTLE_TICKS).try_for_each(|_| run.tick(None).map(drop))?;
    let dropped = run.app.world().resource::<Dropped>().0.clone();
    let truth = serde_json::to_string(&places(run.app.world_mut()));
    run.tell(&truth.map_err(|error| error.to_string())?)?;
    let in_sync: usize = run.hear().parse().unwrap_or(0);
    let _ = run.clients.wait();

    println!(
        "{} clients, {:.1} ticks a second for {seconds:.0} s",
        args.clients,
        times.len() as f64 / seconds
    );
    for (at, clock) in ["wall", "CPU"].into_iter().enumerate() {
        let mut times: Vec<_> = times.iter().map(|time| time[at]).collect();
        times.sort_by(f64::total_cmp);
        let [p50, p99] = [50, 99].map(|rank| times.get(times.len() * rank / 100).unwrap_or(&0.0));
        println!("tick, {clock} time: p50 {p50:.1} ms, p99 {p99:.1} ms");
    }
    println!("CPU of all threads: {:.1} ms a tick", cpu_per_tick.as_secs_f64() * 1000.0);
    let rate = |after: u64, before: u64| (after - before) as f64 / seconds;
    for (way, after, before) in
        [("sent", after.sent, before.sent), ("received", after.received, before.received)]
    {
        let (packets, bytes) =
            (rate(after.packets, before.packets), rate(after.bytes, before.bytes));
        println!("{way}: {packets:.0} packets and {:.2} MB a second", bytes / 1e6);
    }
    println!("peak memory: {}", peak_memory().as_deref().unwrap_or("unknown"));
    println!("dropped: {}; in sync at the end: {in_sync}", dropped.len());
    match dropped.first() {
        Some(reason) => Err(format!("A client was dropped. {reason}")),
        None if in_sync < args.clients => Err("Not every client ended in sync.".into()),
        None => Ok(()),
    }
}
