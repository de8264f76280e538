//! Predicted dynamic bodies.

use avian3d::prelude::*;

use crate::{
    game::{self, *},
    support::*,
};

#[test]
fn a_touch_shows_at_once_and_replays_stop_within_a_second_of_rest() {
    let (mut net, [player, viewer]) = join(TestNet::new(game::plugin));
    let server = net.host_player();
    let ball = net.spawn((ball(vec3(2.0, 0.5, 0.1)), PredictedByAll));
    let boxes = [0.25, 0.75].map(|y| net.spawn((cube(0.5, vec3(6.0, y, 0.5)), PredictedByAll)));
    let runner = net.spawn((runner(Vec2::ZERO), net.owner(player)));
    net.run_for(secs(3.0));
    net.on(player, runner).get_mut::<Controls>().unwrap().walk = Vec2::X;
    while net.place(player, runner).x < 1.3 {
        net.step();
    }
    assert!(net.place(player, ball).x > 2.15);
    assert!(net.get::<SyncBody>(server, ball).is_resting(), "the server has yet to hear of it");

    net.run_for(secs(0.3));
    net.on(player, runner).get_mut::<Controls>().unwrap().walk = Vec2::ZERO;
    let all = [ball, boxes[0], boxes[1]];
    for _ in 0..1200 {
        net.step();
        if all.iter().all(|&body| net.get::<SyncBody>(server, body).is_resting()) {
            break;
        }
    }
    assert!(net.place(server, boxes[1]).distance(vec3(6.0, 0.75, 0.5)) > 0.1);
    net.run_for(secs(1.0));
    net.missed(player);
    net.missed(viewer);
    net.run_for(secs(2.0));
    for machine in [player, viewer] {
        assert_eq!(net.missed(machine), NOTHING);
        for body in all {
            assert_eq!(net.get::<Transform>(machine, body), net.get(server, body));
            assert!(net.on(machine, body).contains::<Sleeping>());
        }
    }
    assert_eq!(logs(), NOTHING);
}

#[test]
fn forced_replays_change_nothing_in_flight_or_at_rest() {
    let (mut net, [player]) = join(TestNet::new(game::plugin));
    let spin = AngularVelocity(vec3(1.0, 2.0, 3.0));
    let flying = net.spawn((cube(1.0, Vec3::Y * 200.0), spin, Predicted, net.owner(player)));
    net.spawn((cube(1.0, vec3(5.0, 0.5, 0.0)), PredictedByAll));
    net.run_for(secs(2.0));
    net.force_replays(player, true);
    net.missed(player);
    net.run_for(secs(3.0));
    assert_eq!(net.missed(player), NOTHING);
    let server = net.host_player();
    assert!(net.place(player, flying).y < net.place(server, flying).y - 2.0);
}

#[test]
fn another_players_push_is_predicted_from_its_last_input() {
    let steps_corrected = |is_by_all: bool| {
        let (mut net, [pusher, viewer]) = join(TestNet::new(game::plugin));
        let server = net.host_player();
        net.spawn((ball(vec3(6.0, 0.5, 0.0)), PredictedByAll));
        let runner = net.spawn((runner(Vec2::ZERO), net.owner(pusher)));
        if is_by_all {
            net.on(server, runner).insert(PredictedByAll);
        }
        net.run_for(secs(3.0));
        net.on(pusher, runner).get_mut::<Controls>().unwrap().walk = Vec2::X;
        net.run_for(secs(0.6));
        net.missed(viewer);
        net.run_for(secs(2.0));
        net.missed(viewer).iter().filter(|field| field.starts_with("SyncTransform")).count()
    };
    let (without, with) = (steps_corrected(false), steps_corrected(true));
    assert!(without > 3 && with == 0, "{without} and {with}");
}

#[test]
fn a_thrown_body_is_predicted_from_its_spawn() {
    let throw = |throwers: Query<(Entity, &Controls)>, step: Res<Step>, mut commands: Commands| {
        for (thrower, controls) in &throwers {
            if controls.walk != Vec2::ZERO && step.number().is_multiple_of(40) {
                commands.entity(thrower).spawn_predicted(ball(Vec3::Y * 300.0));
                commands
                    .entity(thrower)
                    .spawn_predicted((ball(Vec3::Y * 400.0), LinearVelocity(Vec3::X * 9.0)));
            }
        }
    };
    let (mut net, [player]) = join(TestNet::new(move |app: &mut App| {
        game::plugin(app);
        app.add_systems(Simulate, throw.after(run));
    }));
    let runner = net.spawn((runner(Vec2::ZERO), net.owner(player)));
    net.run_for(secs(2.0));
    net.force_replays(player, true);
    net.missed(player);
    net.on(player, runner).get_mut::<Controls>().unwrap().walk = Vec2::X;
    net.run_for(secs(2.0));
    assert_eq!(net.missed(player), NOTHING);
    let world = net.client(player);
    assert_eq!(world.query::<&Ball>().iter(world).count(), 6);
    assert_eq!(logs(), NOTHING);
}

#[test]
fn a_ball_goes_on_when_a_replay_puts_the_box_that_it_touches_back_to_sleep() {
    let (mut net, [player]) = join(TestNet::new(game::plugin));
    let server = net.host_player();
    let ball = net.spawn((ball(Vec3::Y * 0.5), PredictedByAll));
    net.spawn((cube(0.6, vec3(4.0, 0.3, 0.0)), PredictedByAll));
    net.run_for(secs(2.0));
    net.force_replays(player, true);
    net.on(server, ball).insert(LinearVelocity(Vec3::X * 8.0));
    for _ in 0..70 {
        let before = net.place(player, ball);
        net.step();
        assert!(net.place(player, ball).x > before.x - 0.02, "{before}");
    }
    assert!(net.place(player, ball).x > 3.5);
}
