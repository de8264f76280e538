//! The practice pitch.

use std::f32::consts::{FRAC_PI_2, PI};

use super::*;
use crate::protocol::{Gait, Order, PracticeBall, SendBall, Trainee};

/// With two players, of whom the first is left 1.
fn pitch() -> (TestNet, [TestClient; 2]) {
    let mut net = TestNet::new(game);
    net.set_frame_time(FRAME);
    crate::practice::start(net.server());
    let players = [(); 2].map(|()| join(&mut net, Link::ideal()));
    (net, players)
}

fn trainee(world: &mut World, shirt: Shirt) -> Entity {
    let mut players = world.query::<(Entity, &Player)>();
    players.iter(world).find(|(_, player)| player.shirt == shirt).unwrap().0
}

/// To left 1.
fn order(net: &mut TestNet, sender: TestClient, orders: &[Order]) {
    let world = net.client(sender);
    let target = trainee(world, left(1));
    orders.iter().for_each(|&order| _ = world.commands().entity(target).send_command(order));
}

/// Of left 1.
fn stance(world: &mut World) -> Stance {
    let entity = trainee(world, left(1));
    world.get::<Trainee>(entity).unwrap().stance(world.resource())
}

fn ball(world: &mut World) -> Vec2 {
    world.query::<&PracticeBall>().single(world).unwrap().position.value(world.resource())
}

#[test]
fn the_ball_takes_one_second_and_a_player_three_also_for_a_late_joiner() {
    let (mut net, [a, b]) = pitch();
    net.client(a).commands().send_command(SendBall(vec2(0.0, 10.0)));
    order(&mut net, a, &[Order::RunTo(vec2(24.0, 0.0))]);
    net.run_for(Duration::from_millis(500));
    assert!(ball(net.client(b)).distance(vec2(0.0, 5.0)) < 0.8);

    let late = join(&mut net, Link::ideal());
    for player in [a, b, late] {
        assert_eq!(ball(net.client(player)), vec2(0.0, 10.0));
        assert!(stance(net.client(player)).position.distance(vec2(9.0, 0.0)) < 0.8);
    }
    net.run_for(Duration::from_millis(1600));
    assert_eq!(stance(net.client(late)).position, vec2(24.0, 0.0));
}

#[test]
fn all_moves_and_animations_run_at_once() {
    let (mut net, [a, b]) = pitch();
    let orders = [
        Order::RunTo(vec2(24.0, 0.0)),
        Order::TurnBody(1.0),
        Order::TurnNeck(-1.0),
        Order::WidenView(1.0),
        Order::ExtendView(5.0),
        Order::Keep(Gait::Backing),
        Order::Perform(Action::Kick),
        Order::Perform(Action::Tackle),
    ];
    order(&mut net, a, &orders);
    let turns =
        |of: Stance| vec4(of.body, -of.neck, of.view_width - FRAC_PI_2, of.view_range / 5.0 - 2.0);
    net.run_for(Duration::from_millis(150));
    let midway = turns(stance(net.client(b)));
    assert!(midway.min_element() > 0.1 && midway.max_element() < 0.9, "{midway}");

    net.run_for(Duration::from_millis(850));
    let world = net.client(b);
    assert!(turns(stance(world)).abs_diff_eq(Vec4::ONE, 1e-4));
    assert!(stance(world).position.distance(vec2(4.0, 0.0)) < 0.8);
    assert_eq!(of::<Gait>(world, left(1)), Gait::Backing);
    let actions = [Action::Kick, Action::Tackle].map(|action| (left(1), action, None));
    assert_eq!(world.resource::<Seen>().0, actions);
}

#[test]
fn senseless_orders_and_those_of_a_stranger_are_clamped_or_refused() {
    let (mut net, [a, b]) = pitch();
    let before = stance(net.client(b));
    let nan = f32::NAN;
    order(&mut net, a, &[Order::RunTo(vec2(1.0, nan)), Order::TurnBody(nan), Order::TurnNeck(nan)]);
    order(&mut net, b, &[Order::RunTo(Vec2::ONE)]);
    net.client(a).commands().send_command(SendBall(Vec2::INFINITY));
    send(&mut net, a, Control::Seek(3));
    net.run_for(Duration::from_secs(1));
    assert_eq!((stance(net.client(b)), ball(net.client(b))), (before, Vec2::ZERO));

    order(
        &mut net,
        a,
        &[Order::RunTo(Vec2::MAX), Order::TurnNeck(9.0), Order::WidenView(f32::MAX)],
    );
    net.run_for(Duration::from_secs(4));
    let after = stance(net.client(b));
    assert!(after.position.cmple(crate::pitch::HALF_GROUND).all() && after.position.x > 50.0);
    assert_eq!((after.neck, after.view_width), (FRAC_PI_2, PI));
}

#[test]
fn a_newcomer_gets_the_first_free_shirt() {
    let (mut net, [a, _]) = pitch();
    let shirt_of_newcomer = |net: &mut TestNet| {
        let newcomer = join(net, Link::ideal());
        let world = net.client(newcomer);
        world.query_filtered::<&Player, With<LocallyOwned>>().single(world).unwrap().shirt
    };
    assert_eq!(shirt_of_newcomer(&mut net), left(2));
    net.client(a).commands().disconnect();
    net.settle();
    assert_eq!(shirt_of_newcomer(&mut net), left(1));
}
