//! What prediction costs a server and a client.

use std::{sync::Arc, time::Duration};

use bevy::prelude::*;
use netsync::{prelude::*, testing::*, transport::Transport};
use netsync_benches::{Stopwatch, percentile, start, stop, take_laps, time_the_steps};

use crate::{
    Report, game,
    tape::{Player, Studio},
};

const FRAME: Duration = Duration::from_nanos(1_000_000_000 / 60);
const PLAYERS: u64 = 64;
const ROUNDS: usize = 7;

/// A game whose players each see only their own avatar, so that its cost grows with their number.
fn crowd(predicts: bool) -> impl Fn(&mut App) + Copy {
    move |app| {
        app.init_resource::<Stopwatch>().add_systems(First, start).add_systems(Last, stop);
        app.add_observer(move |joined: On<ClientJoined>, mut commands: Commands| {
            let owned = (OwnedBy(joined.client), OnlyVisibleTo(Vec::new()));
            if predicts {
                commands.spawn((owned, game::avatar()));
            } else {
                commands.spawn((owned, SyncTransform::default()));
            }
        });
        if predicts {
            app.add_plugins(game::plugin).add_systems(Update, game::restless_hand);
        } else {
            app.add_systems(Update, drift.run_if(is_server));
        }
    }
}

fn serve_crowd(predicts: bool, transport: impl Transport) -> TestNet {
    let mut net = TestNet::new(crowd(predicts));
    net.set_frame_time(FRAME);
    net.server().commands().disconnect();
    net.server().commands().start_server(ServerConfig::closed().with_transport(transport));
    net
}

/// Returns the server's microseconds for each player and tick, and where the avatars end up.
fn time_crowd(mut net: TestNet) -> (f64, Vec<Transform>) {
    const TICKS: u32 = 300;
    net.run_for(Duration::from_secs(3));
    take_laps(net.server());
    net.run_for(2 * TICKS * FRAME);
    let server = net.server();
    let total: Duration = take_laps(server).iter().sum();
    let places: Vec<_> = server.query::<&Transform>().iter(server).copied().collect();
    assert_eq!(places.len() as u64, PLAYERS, "a player has not joined");
    (total.as_secs_f64() * 1e6 / (PLAYERS as f64 * f64::from(TICKS)), places)
}

fn drift(time: Res<Time>, mut all: Query<&mut Transform>) {
    for mut transform in &mut all {
        transform.rotate_y(time.delta_secs());
        let forward = transform.forward();
        transform.translation += forward * game::SPEED * time.delta_secs();
    }
}

/// Compares a server whose players predict with one that moves their avatars by itself.
pub(crate) fn server(report: &mut Report) {
    let recordings = [true, false].map(|predicts| {
        let studio = Studio::new();
        let mut net = serve_crowd(predicts, studio.server_end(PLAYERS));
        for number in 0..PLAYERS {
            let client = net.add_app(crowd(predicts));
            net.client(client)
                .commands()
                .connect(ClientConfig::from_transport(studio.client_end(number)));
        }
        let (micros, places) = time_crowd(net);
        (predicts, micros, places, Arc::new(studio.take_tape()))
    });
    let mut alone = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for ((predicts, _, recorded, tape), alone) in recordings.iter().zip(&mut alone) {
            let (micros, places) =
                time_crowd(serve_crowd(*predicts, Player::new(tape.clone(), PLAYERS)));
            assert!(places == *recorded, "the tape has played another game");
            alone.push(micros);
        }
    }
    let [with, without] = alone.map(|micros| percentile(micros, 0.5));
    let name = format!("{PLAYERS} players on `wan`");
    report.note(&name, "server in all, µs a player and tick", with);
    report.at_most(&name, "of that for prediction", with - without, 5.0);
    report.note(&name, "in all, with the clients on its core", recordings[0].1);
}

/// Times a client's frames that replay, among `others` entities that it doesn't predict.
pub(crate) fn client(others: usize, report: &mut Report) {
    let mut net = TestNet::new(|app: &mut App| {
        app.add_plugins((game::plugin, time_the_steps)).add_systems(Update, game::restless_hand);
    });
    net.set_frame_time(FRAME);
    let player = net.add_client();
    net.server().spawn_batch(
        (0..others).map(|_| (Networked, SyncTransform::default(), game::Runner::default())),
    );
    net.settle();
    net.set_link(player, Link::ideal().with_delay(Duration::from_millis(75)));
    let owner = OwnedBy(net.client_entity(player));
    let avatar = net.server().spawn((owner, game::avatar())).id();
    net.run_for(Duration::from_secs(10));
    let mut micros = Vec::new();
    for _ in 0..600 {
        if let Some(mut transform) = net.server().get_mut::<Transform>(avatar) {
            transform.translation.x += 0.1;
        }
        net.step();
        let lap = take_laps(net.client(player)).pop();
        if let Some((miss, lap)) = net.mispredictions(player).first().zip(lap) {
            // The frame has a new step too.
            micros.push(lap.as_secs_f64() * 1e6 * 12.0 / (miss.steps_replayed + 1) as f64);
        }
    }
    report.at_most(
        &format!("{others} other entities"),
        "client, µs for 12 steps",
        percentile(micros, 0.5),
        100.0,
    );
}
