//! Timed moves.

use bevy_time::prelude::*;

use crate::support::*;

#[derive(Component, NetSync, Default)]
struct Lift {
    #[sync]
    height: Tween<f32>,
    #[sync]
    turn: Tween<Rot2>,
}

fn lifts(app: &mut App) {
    base(app);
    app.sync_component::<Lift>();
}

fn clock(world: &World) -> NetClock {
    world.resource::<NetClock>().clone()
}

fn send(net: &mut TestNet, lift: Entity, height: f32, time: Duration) {
    let clock = clock(net.server());
    net.edit::<Lift>(lift).height.move_to(height, time, &clock);
}

fn on_server(net: &mut TestNet, lift: Entity) -> f32 {
    let clock = clock(net.server());
    net.server().get::<Lift>(lift).unwrap().height.value(&clock)
}

fn on_client(net: &mut TestNet, client: TestClient, lift: Entity) -> f32 {
    let clock = clock(net.client(client));
    net.seen::<Lift>(client, lift).unwrap().height.value(&clock)
}

#[test]
fn a_move_is_sent_once_and_everyone_sees_it_at_the_same_point_a_late_joiner_too() {
    let (mut net, [early]) = serve(lifts);
    net.set_link(early, Link::wan());
    let lift = net.spawn(Lift::default());
    net.run_for(secs(10));
    send(&mut net, lift, 10.0, secs(10));
    net.run_for(secs(1));
    let (late, bytes) = (net.add_client(), net.bytes_received(early));
    net.set_link(late, Link::wan().with_delay(millis(200)));
    net.run_for(secs(3));
    for second in 4..10 {
        assert!((on_server(&mut net, lift) - second as f32).abs() < 1e-3);
        for client in [early, late] {
            // It moves this far in a frame.
            assert!((on_client(&mut net, client, lift) - second as f32).abs() < 0.034);
        }
        net.run_for(secs(1));
    }
    assert_eq!(net.bytes_received(early), bytes);
}

#[test]
fn it_ends_exactly_on_the_target() {
    let (mut net, [a]) = serve(lifts);
    let lift = net.spawn(Lift { height: Tween::new(1e7), ..Lift::default() });
    send(&mut net, lift, 0.1, millis(710));
    net.run_for(millis(500));
    let remaining = |net: &mut TestNet| {
        let clock = clock(net.server());
        net.server().get::<Lift>(lift).unwrap().height.remaining(&clock).as_millis()
    };
    assert_eq!(remaining(&mut net), 210);
    net.run_for(millis(300));
    assert_eq!(
        (on_server(&mut net, lift), on_client(&mut net, a, lift), remaining(&mut net)),
        (0.1, 0.1, 0)
    );
}

#[test]
fn a_new_target_starts_from_the_present_value_and_no_time_is_a_jump() {
    let (mut net, [a]) = serve(lifts);
    let lift = net.spawn(Lift::default());
    send(&mut net, lift, 8.0, secs(4));
    net.run_for(secs(1));
    let before = on_server(&mut net, lift);
    send(&mut net, lift, -2.0, secs(2));
    assert_eq!(on_server(&mut net, lift), before);
    net.run_for(secs(1));
    assert!(on_server(&mut net, lift).abs() < 1e-3);

    let behind = clock(net.server());
    net.step();
    send(&mut net, lift, 50.0, Duration::ZERO);
    assert_eq!(on_server(&mut net, lift), 50.0);
    net.step();
    // Even for a clock that is behind.
    assert_eq!(net.seen::<Lift>(a, lift).unwrap().height.value(&behind), 50.0);
}

#[test]
fn an_angle_turns_the_short_way_and_waits_for_a_clock_that_is_behind() {
    let (mut net, []) = serve(lifts);
    let (behind, mut turn) = (clock(net.server()), Tween::new(Rot2::degrees(170.0)));
    net.run_for(secs(1));
    turn.move_to(Rot2::degrees(-150.0), secs(2), &clock(net.server()));
    net.run_for(secs(1));
    assert!((turn.value(&clock(net.server())).as_degrees() + 170.0).abs() < 1e-3);
    assert_eq!(turn.value(&behind), Rot2::degrees(170.0));
}

#[test]
fn a_move_ends_with_its_server_and_one_from_before_the_start_is_played() {
    let (mut net, [a]) = serve(lifts);
    let [old, new] = ["old", "new"].map(|key| net.spawn((LevelKey::new(key), Lift::default())));
    send(&mut net, old, 8.0, secs(4));
    net.run_for(secs(1));
    net.server().commands().disconnect();
    net.settle();
    assert_eq!(on_server(&mut net, old), 8.0);

    send(&mut net, new, 8.0, secs(8));
    let config = net.server_config();
    net.server().commands().start_server(config);
    net.connect(a);
    net.run_for(secs(2));
    assert_eq!([on_server(&mut net, old), on_client(&mut net, a, old)], [8.0; 2]);
    assert!((on_client(&mut net, a, new) - 2.0).abs() < 0.1);
}

fn game_time(net: &mut TestNet) -> Mut<'_, Time<Virtual>> {
    net.server().resource_mut()
}

#[test]
fn it_pauses_and_slows_with_the_servers_game_and_never_goes_back() {
    let (mut net, [host, guest]) = host_and_guest(lifts);
    net.set_link(guest, Link::wan());
    let lift = net.spawn(Lift::default());
    net.run_for(secs(10));
    send(&mut net, lift, 100.0, secs(100));
    let mut players = vec![host, guest];
    let mut expected = 0.0;
    for speed in [1.0, 0.0, 0.25, 0.0, 2.0, 1.0] {
        if speed == 0.0 {
            game_time(&mut net).pause();
        } else {
            game_time(&mut net).unpause();
            game_time(&mut net).set_relative_speed(speed);
        }
        let late = net.add_client();
        for _ in 0..120 {
            let before = on_client(&mut net, guest, lift);
            net.step();
            assert!(on_client(&mut net, guest, lift) >= before);
        }
        players.push(late);
        expected += 4.0 * speed;
        assert!((on_server(&mut net, lift) - expected).abs() < 1e-3);
        // A pause stops a client a little late.
        let tolerance = if speed == 0.0 { 0.2 } else { 0.08 };
        for &player in &players {
            let height = on_client(&mut net, player, lift);
            assert!((height - expected).abs() < tolerance, "{height} at speed {speed}");
        }
    }
    assert!(clock(net.server()).now() > secs(34));
}

#[test]
fn a_clients_own_pause_does_not_stop_it() {
    let (mut net, [a]) = serve(lifts);
    let lift = net.spawn(Lift::default());
    send(&mut net, lift, 10.0, secs(10));
    net.client(a).resource_mut::<Time<Virtual>>().pause();
    net.run_for(secs(5));
    assert!((on_client(&mut net, a, lift) - 5.0).abs() < 0.034);
}

#[test]
fn in_a_fixed_step_it_has_the_value_of_that_step() {
    let (mut net, []) = serve(|app: &mut App| {
        lifts(app);
        let note = |lift: Single<&Lift>, clock: Res<NetClock>, mut journal: ResMut<Journal>| {
            journal.note(lift.height.value(&clock));
        };
        app.add_systems(FixedUpdate, note);
    });
    let lift = net.spawn(Lift::default());
    send(&mut net, lift, 64.0, secs(1));
    net.run_for(millis(500));
    let heights: Vec<f32> =
        take_journal(net.server()).iter().map(|line| line.parse().unwrap()).collect();
    assert!(
        heights.len() > 30 && heights.windows(2).all(|pair| (pair[1] - pair[0] - 1.0).abs() < 1e-3)
    );
}

#[test]
fn in_a_pause_it_stands_still_in_a_clients_fixed_steps() {
    let (mut net, [a]) = serve(|app: &mut App| {
        lifts(app);
        let note = |lift: Single<&Lift>, clock: Res<NetClock>, mut journal: ResMut<Journal>| {
            journal.note(lift.height.value(&clock));
        };
        app.add_systems(FixedUpdate, note);
    });
    let lift = net.spawn(Lift::default());
    send(&mut net, lift, 64.0, secs(16));
    net.run_for(secs(2));
    game_time(&mut net).pause();
    net.run_for(secs(2));
    net.journal(a);
    net.run_for(secs(1));
    let mut heights = net.journal(a);
    heights.dedup();
    assert_eq!(heights.len(), 1, "{heights:?}");
}
