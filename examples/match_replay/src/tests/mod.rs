//! The game on the virtual clock, with `sample.rcg` as its log.

mod accuracy;
mod practice;
mod replay;

use std::time::Duration;

use bevy::prelude::*;
use netsync::{prelude::*, testing::*};
use rcg::Log;

use crate::protocol::{Acted, Action, Ball, Control, Playback, Player, Shirt, Side, Stance};

const FRAME: Duration = Duration::from_nanos(1_000_000_000 / 60);

/// Each action that a machine has shown, with where the ball of a replay was then.
#[derive(Resource, Default)]
struct Seen(Vec<(Shirt, Action, Option<Vec2>)>);

/// What [`shown`] gave as a machine last drew a replay. A host has those values only while it draws.
#[derive(Resource, Default)]
struct Drawn(Vec<Vec2>);

fn game(app: &mut App) {
    let note =
        |acted: On<Acted>, players: Query<&Player>, balls: Query<&Ball>, mut seen: ResMut<Seen>| {
            let ball = balls.single().ok().map(|ball| ball.position);
            seen.0.push((players.get(acted.entity).unwrap().shirt, acted.action, ball));
        };
    app.add_plugins(crate::game).init_resource::<Seen>().add_observer(note);
    let draw = |world: &mut World| {
        let spots = shown(world);
        world.insert_resource(Drawn(spots));
    };
    app.add_systems(
        PostUpdate,
        draw.run_if(any_with_component::<Ball>).after(NetSyncSystems::Interpolate),
    );
}

/// Left 10 passes after frame 2, right 6 tackles after 13, and left 9 shoots after 16. That is a
/// goal at 38, and at 46 all are put back for the kick-off. Right 3 backs off; right 11 is absent.
fn sample() -> Log {
    Log::from_bytes(include_bytes!("../../sample.rcg")).unwrap()
}

/// With the log paused at its start.
fn load(mut net: TestNet, log: Log) -> TestNet {
    net.set_frame_time(FRAME);
    crate::replay::start(net.server(), log);
    net.server().resource_mut::<Playback>().paused = true;
    net
}

/// Waits until its clock is set, too.
fn join(net: &mut TestNet, link: Link) -> TestClient {
    let client = net.add_client();
    net.set_link(client, link);
    net.run_for(Duration::from_secs(1));
    client
}

fn send(net: &mut TestNet, client: TestClient, control: Control) {
    net.client(client).commands().send_command(control);
}

fn left(number: usize) -> Shirt {
    Shirt { side: Side::Left, number }
}

fn right(number: usize) -> Shirt {
    Shirt { side: Side::Right, number }
}

fn of<C: Component + Copy>(world: &mut World, shirt: Shirt) -> C {
    let mut players = world.query::<(&Player, &C)>();
    *players.iter(world).find(|(player, _)| player.shirt == shirt).unwrap().1
}

/// The players in the log's order, and then the ball.
fn shown(world: &mut World) -> Vec<Vec2> {
    let mut players = world.query::<(&Player, &Stance)>();
    let mut players: Vec<_> = players.iter(world).collect();
    players.sort_by_key(|(player, _)| (player.shirt.side as u8, player.shirt.number));
    let mut spots: Vec<_> = players.iter().map(|(_, stance)| stance.position).collect();
    spots.push(world.query::<&Ball>().single(world).unwrap().position);
    spots
}

/// In the order of [`shown`].
fn logged(log: &Log, frame: usize) -> Vec<Vec2> {
    let frame = &log.frames[frame];
    frame.players.iter().map(|player| player.position).chain([frame.ball]).map(Vec2::from).collect()
}

/// The greatest distance between two lists' spots.
fn apart(a: &[Vec2], b: &[Vec2]) -> f32 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| a.distance(*b)).fold(0.0, f32::max)
}
