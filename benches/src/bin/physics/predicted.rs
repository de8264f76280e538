//! How well a player predicts a character, a ball and a heap of boxes.

use std::time::Duration;

use avian3d::prelude::*;
use bevy::{ecs::entity::EntityHashMap, prelude::*};
use fastrand::Rng;
use netsync::{prelude::*, testing::*};
use netsync_benches::{Report, percentile, take_laps, time_the_steps};

use crate::{
    FRAME,
    game::{self, Ball, Block, Controls},
};

/// What a client's replays have done.
#[derive(Resource, Default)]
struct Replays {
    latest_step: u64,
    /// Where each predicted entity was after that step.
    places: EntityHashMap<Vec3>,
    /// For each replay, the farthest that it has moved any of them.
    centimetres: Vec<f64>,
}

fn watch_replays(
    all: Query<(Entity, &Transform), With<Predicted>>,
    step: Res<Step>,
    mut replays: ResMut<Replays>,
) {
    if step.number() < replays.latest_step {
        return;
    }
    replays.latest_step = step.number();
    let mut farthest = 0.0_f32;
    for (entity, transform) in &all {
        let before = replays.places.insert(entity, transform.translation);
        farthest =
            farthest.max(before.map_or(0.0, |before| before.distance(transform.translation)));
    }
    if step.is_replay() {
        replays.centimetres.push(f64::from(farthest) * 100.0);
    }
}

fn take_replays(net: &mut TestNet, player: TestClient) -> Vec<f64> {
    std::mem::take(&mut net.client(player).resource_mut::<Replays>().centimetres)
}

/// A player on `wan` with a runner.
fn start<M>(hand: impl IntoSystem<(), (), M> + Copy + 'static) -> (TestNet, TestClient) {
    let mut net = TestNet::new(move |app: &mut App| {
        app.add_plugins((game::plugin, time_the_steps))
            .init_resource::<Replays>()
            .add_systems(Update, hand)
            .add_systems(PostSimulate, watch_replays.after(PhysicsSystems::Last));
    });
    net.set_frame_time(FRAME);
    let player = net.add_client();
    net.set_link(player, Link::wan());
    net.run_for(Duration::from_secs(2));
    let owner = OwnedBy(net.client_entity(player));
    net.server().spawn((game::runner(vec2(-5.0, 0.0)), owner));
    (net, player)
}

/// Each machine spawns the walls in another order.
fn build_yard(net: &mut TestNet, player: TestClient) {
    net.server().spawn_batch(game::yard());
    net.client(player).spawn_batch(game::yard().into_iter().rev());
}

/// Lets the clocks settle, and returns the replays of the minutes after that.
fn play(net: &mut TestNet, player: TestClient, minutes: u32) -> Vec<f64> {
    net.run_for(Duration::from_secs(6));
    take_replays(net, player);
    net.mispredictions(player);
    net.run_for(Duration::from_secs(60) * minutes);
    take_replays(net, player)
}

pub(crate) fn walls(minutes: u32, report: &mut Report) {
    let (mut net, player) =
        start(|time: Res<Time>, mut mine: Single<&mut Controls, With<LocallyOwned>>| {
            mine.walk = Vec2::from_angle(time.elapsed_secs() * 0.45);
        });
    build_yard(&mut net, player);
    let replays = play(&mut net, player, minutes).len();
    report.at_most(
        "a character on the walls",
        &format!("replays in {minutes} minutes"),
        replays as f64,
        0.0,
    );
}

/// Runs at the ball at full speed, from the side that drives it towards a spot that goes round in a circle.
fn dribble(
    time: Res<Time>,
    ball: Single<&Transform, With<Ball>>,
    mine: Single<(&Transform, &mut Controls), With<LocallyOwned>>,
) {
    let (me, mut controls) = mine.into_inner();
    let (me, ball) = (me.translation.xz(), ball.translation.xz());
    let onwards = (Vec2::from_angle(time.elapsed_secs() * 0.25) * 15.0 - ball).normalize_or_zero();
    controls.walk = (ball - onwards * 0.5 - me).normalize_or_zero();
}

pub(crate) fn dribbling(minutes: u32, report: &mut Report) {
    // A forced replay shows what avian's memory of its contacts does, which is not put back.
    for (name, is_forced) in
        [("a lone player who dribbles", false), ("the same, with a replay in every tick", true)]
    {
        let (mut net, player) = start(dribble);
        net.force_replays(player, is_forced);
        net.server().spawn((game::ball(Vec3::Y), PredictedByAll));
        net.server().init_resource::<Rolled>();
        net.server()
            .resource_mut::<Schedules>()
            .add_systems(Simulate, measure_roll.after(game::run));
        let corrections = play(&mut net, player, minutes);
        let per_minute = |count| count / f64::from(minutes);
        report.note(
            name,
            "metres that the ball rolls a minute",
            per_minute(net.server().resource::<Rolled>().0),
        );
        report.note(name, "replays a minute", per_minute(corrections.len() as f64));
        report.at_most(name, "p99 of a correction, cm", percentile(corrections.clone(), 0.99), 5.0);
        report.note(name, "the largest, cm", percentile(corrections, 1.0));
    }
}

/// How far the ball has rolled, in metres.
#[derive(Resource, Default)]
struct Rolled(f64);

fn measure_roll(
    ball: Single<&LinearVelocity, With<Ball>>,
    time: Res<Time>,
    mut rolled: ResMut<Rolled>,
) {
    rolled.0 += f64::from(ball.xz().length()) * time.delta_secs_f64();
}

/// Throws 20 predicted boxes into a heap again and again, and lets them come to rest.
pub(crate) fn heap(report: &mut Report) {
    const THROWS: usize = 30;
    let (mut net, player) = start(|| {});
    build_yard(&mut net, player);
    let mut rng = Rng::with_seed(1);
    let boxes: Vec<_> = (0..20)
        .map(|_| net.server().spawn((game::cube(0.8, Vec3::Y), PredictedByAll)).id())
        .collect();
    let (mut millis, mut seconds_of_replays) = (Vec::new(), Vec::new());
    for _ in 0..THROWS {
        for (number, &entity) in boxes.iter().enumerate() {
            let column =
                vec3((number % 2) as f32, (number / 4) as f32 + 0.5, (number / 2 % 2) as f32);
            let jostle = vec3(rng.f32() - 0.5, 0.0, rng.f32() - 0.5);
            let place = Transform::from_translation(column + jostle * 0.2);
            net.server().commands().entity(entity).teleport((place, LinearVelocity(jostle * 4.0)));
        }
        let (mut last_motion, mut last_replay) = (0, 0);
        for frame in 0..600_u32 {
            net.step();
            let lap = take_laps(net.client(player)).pop();
            if let Some((miss, lap)) = net.mispredictions(player).first().zip(lap)
                && all_are_awake(net.client(player))
            {
                // The frame has a new step too.
                millis.push(lap.as_secs_f64() * 1e3 * 12.0 / (miss.steps_replayed + 1) as f64);
            }
            if !take_replays(&mut net, player).is_empty() {
                last_replay = frame;
            }
            if any_moves(net.server()) {
                last_motion = frame;
            }
        }
        assert!(last_motion < 480, "the heap has not come to rest");
        seconds_of_replays.push((FRAME * last_replay.saturating_sub(last_motion)).as_secs_f64());
    }
    let name = "a heap of 20 boxes";
    report.at_most(
        name,
        "ms for 12 steps with all awake, p50",
        percentile(millis.clone(), 0.5),
        8.0,
    );
    report.note(name, "ms for 12 steps with all awake, p99", percentile(millis, 0.99));
    report.at_most(
        name,
        "s from rest to the last replay, most",
        percentile(seconds_of_replays, 1.0),
        1.0,
    );
}

fn all_are_awake(world: &mut World) -> bool {
    world.query_filtered::<(), (With<Block>, With<Sleeping>)>().iter(world).next().is_none()
}

/// Whether a box is faster than avian allows for one that is to fall asleep.
fn any_moves(world: &mut World) -> bool {
    let mut boxes =
        world.query_filtered::<(&LinearVelocity, &AngularVelocity, &SleepThreshold), With<Block>>();
    boxes.iter(world).any(|(linear, angular, most)| {
        linear.length() >= most.linear || angular.length() >= most.angular
    })
}
