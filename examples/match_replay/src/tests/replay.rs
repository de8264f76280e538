//! Playing, pausing and seeking.

use super::*;
use crate::protocol::{Gait, Scoreboard};

/// More than rounding to centimetres explains.
const OFF: f32 = 0.01;

/// A server, and a spectator whose link is slow but loses nothing.
fn watching() -> (TestNet, TestClient) {
    let mut net = load(TestNet::new(game), sample());
    let spectator = join(&mut net, Link::wan().with_loss(0.0));
    (net, spectator)
}

/// What a player is shown in each frame of the next so many seconds.
fn film(net: &mut TestNet, player: TestClient, seconds: f32) -> Vec<Vec<Vec2>> {
    let frame = |_| {
        net.step();
        net.client(player).resource::<Drawn>().0.clone()
    };
    (0..(seconds * 60.0) as u32).map(frame).collect()
}

fn frame(net: &mut TestNet) -> f64 {
    net.server().resource::<Playback>().frame
}

#[test]
fn motion_is_smooth_for_a_spectator_and_for_the_host() {
    for is_host in [false, true] {
        let mut net = load(TestNet::host(game), sample());
        let spectator = join(&mut net, Link::wan());
        send(&mut net, spectator, Control::Play);
        net.run_for(Duration::from_millis(1200));
        // Right 3 backs off at a steady 5 m/s.
        let player = if is_host { net.host_player() } else { spectator };
        for pair in film(&mut net, player, 2.0).windows(2) {
            let speed = (pair[1][13].x - pair[0][13].x) / FRAME.as_secs_f32();
            assert!((4.75..5.25).contains(&speed), "{speed} m/s; on the host: {is_host}");
        }
    }
}

#[test]
fn a_late_joiner_has_the_present_frame_with_its_angles_and_score() {
    let (mut net, first) = watching();
    send(&mut net, first, Control::Seek(40));
    net.settle();
    let late = join(&mut net, Link::wan());
    net.settle();
    net.assert_in_sync();

    let (world, log) = (net.client(late), sample());
    assert!(apart(&shown(world), &logged(&log, 40)) < OFF);
    let (stance, player) = (of::<Stance>(world, left(4)), log.frames[40].players[3]);
    let angles = vec3(stance.body, stance.neck, stance.view_width).map(f32::to_degrees);
    assert!(angles.abs_diff_eq(vec3(player.body, player.neck, player.view_width), 0.5));
    assert!(of::<Player>(world, right(1)).is_goalie && !of::<Player>(world, right(2)).is_goalie);
    assert!(
        of::<Player>(world, right(10)).takes_part && !of::<Player>(world, right(11)).takes_part
    );
    let board = world.resource::<Scoreboard>();
    assert_eq!((board.score.goals, board.seconds, &*board.mode), ([1, 0], 3, "goal_l"));
    assert_eq!(board.score.teams, ["Otters", "Herons"]);
}

#[test]
fn each_action_plays_once_when_the_ball_is_shown_there_at_any_speed() {
    for speed in [1.0, 0.5] {
        let (mut net, spectator) = watching();
        send(&mut net, spectator, Control::Speed(speed));
        send(&mut net, spectator, Control::Play);
        net.settle();
        let expected = [
            (left(10), Action::Kick, 2),
            (right(6), Action::Tackle, 13),
            (left(9), Action::Kick, 16),
        ];
        let seen = &net.client(spectator).resource::<Seen>().0;
        assert_eq!(seen.len(), expected.len());
        for (&(shirt, action, ball), (who, what, frame)) in seen.iter().zip(expected) {
            assert_eq!((shirt, action), (who, what));
            // An RPC that was not timed would come over a frame early, when the ball is 1.2 m off.
            let [here, next] = [frame, frame + 1].map(|at| Vec2::from(sample().frames[at].ball));
            let share = (ball.unwrap() - here).dot(next - here) / here.distance_squared(next);
            assert!((-0.05..0.55).contains(&share), "{shirt} acts {share} frames late");
        }
    }
}

#[test]
fn gaits_follow_the_way_that_players_move() {
    let (mut net, spectator) = watching();
    send(&mut net, spectator, Control::Play);
    net.run_for(Duration::from_millis(1200));
    let gaits = |net: &mut TestNet| {
        [left(1), left(2), right(3)].map(|shirt| of::<Gait>(net.client(spectator), shirt))
    };
    assert_eq!(gaits(&mut net), [Gait::Idle, Gait::Dash, Gait::Backing]);
    send(&mut net, spectator, Control::Pause);
    net.settle();
    assert_eq!(gaits(&mut net), [Gait::Idle; 3]);
}

#[test]
fn a_seek_slides_nobody() {
    for is_playing in [false, true] {
        let (mut net, spectator) = watching();
        let log = sample();
        send(&mut net, spectator, if is_playing { Control::Play } else { Control::Pause });
        net.run_for(Duration::from_millis(500));
        send(&mut net, spectator, Control::Seek(34));
        let film = film(&mut net, spectator, 1.0);
        // In play nothing moves a metre between two shown frames.
        let jumps: Vec<_> =
            film.windows(2).filter(|pair| apart(&pair[0], &pair[1]) > 1.0).collect();
        assert_eq!(jumps.len(), 1);
        let tolerance = if is_playing { 1.0 } else { OFF };
        assert!(apart(&jumps[0][1], &logged(&log, 34)) < tolerance);
    }
}

#[test]
fn a_seek_slides_nobody_when_packets_are_lost() {
    for seed in 0..5 {
        let (mut net, spectator) = watching();
        net.set_link(spectator, Link::wan().with_loss(0.2).with_seed(seed));
        send(&mut net, spectator, Control::Seek(34));
        send(&mut net, spectator, Control::Play);
        let film = film(&mut net, spectator, 3.0);
        let has_left = |spots: &&Vec<Vec2>| apart(spots, &film[0]) > OFF;
        let ball = film.iter().find(has_left).unwrap()[22];
        assert!(ball.x > 45.0, "with seed {seed} the ball passes {ball}");
    }
}

#[test]
fn what_the_referee_puts_in_place_jumps_there() {
    for speed in [1.0, 0.25] {
        let (mut net, spectator) = watching();
        send(&mut net, spectator, Control::Seek(44));
        net.settle();
        send(&mut net, spectator, Control::Speed(speed));
        send(&mut net, spectator, Control::Play);
        let film = film(&mut net, spectator, 2.0);
        // Right 3, and the ball.
        for index in [13, 22] {
            let is_long = |pair: &&[Vec<Vec2>]| pair[0][index].distance(pair[1][index]) > 0.4;
            assert_eq!(film.windows(2).filter(is_long).count(), 1);
        }
    }
}

#[test]
fn speed_sets_the_frames_a_second_even_on_a_slow_server() {
    for (speed, frame_time, frames) in
        [(1.0, FRAME, 20.0), (2.0, FRAME, 40.0), (0.25, FRAME, 5.0), (1.0, FRAME * 15, 20.0)]
    {
        let (mut net, spectator) = watching();
        send(&mut net, spectator, Control::Speed(speed));
        send(&mut net, spectator, Control::Play);
        net.run_for(Duration::from_millis(500));
        net.set_frame_time(frame_time);
        let start = frame(&mut net);
        net.run_for(Duration::from_secs(2));
        let played = frame(&mut net) - start;
        assert!((played - frames).abs() <= f64::from(speed), "{played} frames at {speed}x");
    }
}

#[test]
fn a_pause_stops_on_a_frame_and_then_costs_nothing() {
    let (mut net, spectator) = watching();
    send(&mut net, spectator, Control::Play);
    net.run_for(Duration::from_secs(1));
    send(&mut net, spectator, Control::Pause);
    net.settle();
    let (at, bytes) = (frame(&mut net), net.bytes_received(spectator));
    assert!((8.0..13.0).contains(&at));
    net.run_for(Duration::from_secs(2));
    assert!(apart(&shown(net.client(spectator)), &logged(&sample(), at as usize)) < OFF);
    assert_eq!(net.bytes_received(spectator), bytes);
}

#[test]
fn it_pauses_at_the_end_and_plays_again_from_the_start() {
    let (mut net, spectator) = watching();
    send(&mut net, spectator, Control::Speed(8.0));
    send(&mut net, spectator, Control::Play);
    net.settle();
    let playback = net.client(spectator).resource::<Playback>();
    assert_eq!((playback.frame, playback.paused), (59.0, true));
    send(&mut net, spectator, Control::Speed(1.0));
    send(&mut net, spectator, Control::Play);
    net.run_for(Duration::from_secs(1));
    assert!((5.0..11.0).contains(&frame(&mut net)));
}

#[test]
fn a_log_of_one_frame_stands_still() {
    let mut log = sample();
    log.frames.truncate(1);
    let mut net = load(TestNet::new(game), log);
    let spectator = join(&mut net, Link::ideal());
    send(&mut net, spectator, Control::Play);
    net.settle();
    assert!(net.client(spectator).resource::<Playback>().paused);
    assert!(apart(&shown(net.client(spectator)), &logged(&sample(), 0)) < OFF);
}

#[test]
fn senseless_commands_are_clamped_or_refused() {
    let (mut net, spectator) = watching();
    for (speed, taken) in [(f32::NAN, 1.0), (f32::INFINITY, 1.0), (1e9, 8.0), (-3.0, 0.125)] {
        send(&mut net, spectator, Control::Speed(speed));
        net.settle();
        assert_eq!(net.client(spectator).resource::<Playback>().speed, taken);
    }
    // Neither a seek to where it is, nor a command for the practice pitch, may hold it up.
    send(&mut net, spectator, Control::Seek(0));
    net.client(spectator).commands().send_command(crate::protocol::SendBall(Vec2::ONE));
    net.settle();
    send(&mut net, spectator, Control::Seek(u32::MAX));
    net.settle();
    assert!(apart(&shown(net.client(spectator)), &logged(&sample(), 59)) < OFF);
}
