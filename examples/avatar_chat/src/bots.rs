//! Bots: real clients, each an app of its own, that stroll and chat.

use std::{
    sync::mpsc::{self, RecvTimeoutError},
    thread::{self, JoinHandle},
    time::Duration,
};

use bevy::{ecs::schedule::SingleThreadedExecutor, prelude::*, time::TimePlugin};
use netsync::{prelude::*, transport::Link};

use crate::{
    movement::{self, Intent},
    player::{self, Voice},
    protocol::{self, Join},
};

const NAMES: [&str; 6] = ["Ioana", "さくら", "Ștefan", "Maya", "健太", "Tom"];
const REMARKS: [&str; 9] = [
    "Hello, everyone!",
    "こんにちは！いい天気ですね。",
    "Bună ziua! Ce fântână frumoasă.",
    "Race you round the fountain.",
    "散歩しましょう。",
    "Îmi place să mă plimb pe aici și să stăm de vorbă.",
    "Type /room garden for some quiet.",
    "Press E to wave back.",
    "I could stay here all day.",
];

/// The bots' thread. Dropping this has them say goodbye.
#[derive(Resource)]
pub(crate) struct Bots(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Bots {
    pub(crate) fn start(count: usize, address: String, room: String, link: Link) -> Self {
        // A browser has no threads.
        if count == 0 {
            return Self(None);
        }
        let (running, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            let bot = |number| {
                bot(
                    number,
                    ClientConfig::new(&address).with_simulated_link(link.with_seed(number as u64)),
                    &room,
                )
            };
            let mut bots: Vec<_> = (0..count).map(bot).collect();
            while !bots.is_empty()
                && stopped.recv_timeout(Duration::from_millis(16)) == Err(RecvTimeoutError::Timeout)
            {
                bots.iter_mut().for_each(App::update);
                bots.retain(|bot| {
                    *bot.world().resource::<ConnectionState>() != ConnectionState::Offline
                });
            }
        });
        Self(Some((running, thread)))
    }
}

impl Drop for Bots {
    fn drop(&mut self) {
        if let Some((running, thread)) = self.0.take() {
            drop(running);
            let _ = thread.join();
        }
    }
}

fn bot(number: usize, config: ClientConfig, room: &str) -> App {
    let name = match (NAMES[number % NAMES.len()], number / NAMES.len()) {
        (name, 0) => name.into(),
        (name, round) => format!("{name} {}", round + 1),
    };
    let mut app = App::new();
    app.add_plugins((TimePlugin, protocol::net_plugin(), protocol::plugin, movement::plugin))
        .insert_resource(Join { name, room: room.into() })
        .insert_resource(Whim {
            goal: Vec2::ZERO,
            rest: 0.0,
            silence: 1.0 + number as f32 % 8.0,
            remark: number,
        })
        .add_observer(player::ask_to_join)
        .add_systems(Update, (stroll.before(movement::walk), chat));
    // The thread pools are the window's.
    for (_, schedule) in app.world_mut().resource_mut::<Schedules>().iter_mut() {
        schedule.set_executor(SingleThreadedExecutor::new());
    }
    app.world_mut().commands().connect(config);
    app.world_mut().flush();
    app
}

#[derive(Resource)]
struct Whim {
    goal: Vec2,
    /// Seconds until it walks on, and until it speaks.
    rest: f32,
    silence: f32,
    remark: usize,
}

fn stroll(time: Res<Time>, mut whim: ResMut<Whim>, avatar: Single<(&Transform, &mut Intent)>) {
    let (transform, mut intent) = avatar.into_inner();
    let here = transform.translation.xz();
    if whim.goal == Vec2::ZERO || here.distance(whim.goal) < 1.0 {
        // Near enough that the fountain is never in the way.
        whim.goal = Rot2::radians(fastrand::f32() * 2.4 - 1.2)
            * here.normalize()
            * (4.0 + fastrand::f32() * 4.0);
        whim.rest = fastrand::f32() * 3.0;
        intent.run = fastrand::u8(..4) == 0;
    }
    whim.rest -= time.delta_secs();
    let off_course = (whim.goal - here).angle_to(transform.forward().xz());
    let walking = whim.rest <= 0.0;
    intent.turn = if walking { (off_course * 3.0).clamp(-1.0, 1.0) } else { 0.0 };
    intent.forward = if walking && off_course.abs() < 0.6 { 1.0 } else { 0.0 };
    intent.jump = fastrand::f32() < 0.05 * time.delta_secs();
}

fn chat(time: Res<Time>, mut whim: ResMut<Whim>, mut voice: Voice) {
    whim.silence -= time.delta_secs();
    if whim.silence <= 0.0 {
        voice.submit(REMARKS[whim.remark % REMARKS.len()]);
        voice.wave();
        (whim.silence, whim.remark) = (10.0 + fastrand::f32() * 10.0, whim.remark + 3);
    }
}
