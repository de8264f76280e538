//! The clients' process. It takes one order a line, and ends when its input does.

use std::{
    io::stdin,
    sync::mpsc::{self, TryRecvError},
    time::Instant,
};

use bevy::prelude::*;
use netsync::prelude::*;

use crate::{Args, Avatar, Places, TICK, places, wait_for_tick};

/// More hellos at once than this would overflow a default socket buffer.
const JOINS_PER_FRAME: usize = 8;

struct Client {
    app: App,
    avatar: Option<Entity>,
    turn_rate: f32,
}

impl Client {
    fn walk(&mut self) {
        let world = self.app.world_mut();
        if self.avatar.is_none() {
            self.avatar = world.query_filtered::<Entity, With<LocallyOwned>>().iter(world).next();
        }
        let Some(mut avatar) = self.avatar.and_then(|avatar| world.get_mut::<Avatar>(avatar))
        else {
            return;
        };
        if fastrand::f32() < TICK.as_secs_f32() {
            self.turn_rate = fastrand::f32() * 4.0 - 2.0;
        }
        avatar.heading += self.turn_rate * TICK.as_secs_f32();
        let step = Quat::from_rotation_y(avatar.heading) * Vec3::Z * 3.0 * TICK.as_secs_f32();
        avatar.position += step;
    }

    /// Whether it has all avatars in its sight, and has each where the server does.
    fn is_in_sync(&mut self, truth: &Places, args: Args) -> bool {
        let world = self.app.world_mut();
        let seen = places(world);
        let Some(own) = self.avatar.and_then(|avatar| world.get::<Avatar>(avatar)) else {
            return false;
        };
        let sight = args.sight.map_or(f32::INFINITY, f32::from);
        let is_in_sight = |place: IVec3| (place.as_vec3() / 100.0).distance(own.position) < sight;
        seen.iter().all(|(id, place)| truth.get(id) == Some(place))
            && truth.iter().all(|(id, &place)| seen.contains_key(id) || !is_in_sight(place))
    }
}

pub(crate) fn run(args: Args, port: u16) -> Result<(), String> {
    let (sender, orders) = mpsc::channel();
    std::thread::spawn(move || {
        stdin().lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
    });
    let (mut clients, mut walking, mut due) = (Vec::<Client>::new(), true, Instant::now());
    loop {
        let order = match args.lockstep {
            true => orders.recv().map_err(|_| TryRecvError::Disconnected),
            false => orders.try_recv(),
        };
        match order.as_deref() {
            Ok("stop") => walking = false,
            Ok(order) if let Ok(truth) = serde_json::from_str::<Places>(order) => {
                let verdicts = clients.iter_mut().map(|client| client.is_in_sync(&truth, args));
                println!("{}", verdicts.filter(|&is_in_sync| is_in_sync).count());
                return Ok(());
            }
            Ok(_) | Err(TryRecvError::Empty) => {}
            Err(TryRecvError::Disconnected) => return Ok(()),
        }
        for _ in 0..JOINS_PER_FRAME.min(args.clients - clients.len()) {
            let mut app = crate::app(args);
            app.world_mut().commands().connect(port);
            app.world_mut().flush();
            clients.push(Client { app, avatar: None, turn_rate: 1.0 });
        }
        for client in &mut clients {
            if walking {
                client.walk();
            }
            client.app.update();
        }
        if args.lockstep { println!() } else { wait_for_tick(&mut due) }
    }
}
