//! Prints what happens and, with no window, takes typed commands.

use bevy::prelude::*;
use example_support::{say, terminal::Input};
use netsync::prelude::*;

use crate::protocol::{
    Acted, Action, Control, Order, Playback, Player, PracticeBall, Score, Scoreboard, SendBall,
    Trainee,
};

const REPLAY_HELP: &str = "Type pause, play, speed FACTOR or seek FRAME.";
const PRACTICE_HELP: &str = "Type ball X Y, run X Y, kick or tackle.";

pub(crate) fn plugin(app: &mut App) {
    let can_type = is_client.and_then(resource_exists::<Input>);
    app.add_hook(field!(Scoreboard, score), print_score)
        .add_hook(field!(Playback, paused), |_: FieldChange<bool>, playback: Res<Playback>| {
            print_state(&playback)
        })
        .add_hook(field!(Playback, frame), |frame: FieldChange<f64>, playback: Res<Playback>| {
            if playback.paused && frame.is_live() {
                print_state(&playback);
            }
        })
        .add_hook(field!(Playback, speed), |speed: FieldChange<f32>| say!("speed {}", speed.new))
        .add_hook(field!(PracticeBall, position), |ball: FieldChange<Tween<Vec2>>| {
            say!("ball to {:.1}", ball.new.target())
        })
        .add_hook(field!(Trainee, position), print_run)
        .add_observer(print_action)
        .add_systems(Update, (steer_replay, steer_trainee).run_if(can_type));
}

fn print_score(change: FieldChange<Score>) {
    let Score { teams, goals, penalties } = change.new.clone();
    say!("{}", rcg::Score { teams, goals, penalties });
}

fn print_state(playback: &Playback) {
    say!("{} frame {}", if playback.paused { "paused at" } else { "playing from" }, playback.frame);
}

fn print_run(change: FieldChange<Tween<Vec2>>, players: Query<&Player>) {
    if let Ok(player) = players.get(change.entity) {
        say!("{} to {:.1}", player.shirt, change.new.target());
    }
}

/// A match has too many to print.
fn print_action(acted: On<Acted>, trainees: Query<&Player, With<Trainee>>) {
    if let Ok(player) = trainees.get(acted.entity) {
        say!("{}: {:?}", player.shirt, acted.action);
    }
}

/// Hands the words of each waiting line to `obey`, which returns `None` if they are no command.
fn read_lines(input: &mut Input, help: &str, mut obey: impl FnMut(&[&str]) -> Option<()>) {
    for line in std::iter::from_fn(|| input.line()).take(16) {
        let words: Vec<_> = line.split_whitespace().collect();
        if !words.is_empty() && obey(&words).is_none() {
            eprintln!("{line:?} is not a command. {help}");
        }
    }
}

fn number(word: &str) -> Option<f32> {
    word.parse().ok().filter(|number: &f32| number.is_finite())
}

/// Like the next, it doesn't run until the server has sent what it steers.
fn steer_replay(_: If<Res<Playback>>, mut input: ResMut<Input>, mut commands: Commands) {
    read_lines(&mut input, REPLAY_HELP, |words| {
        commands.send_command(match words {
            ["pause"] => Control::Pause,
            ["play"] => Control::Play,
            ["speed", factor] => Control::Speed(number(factor)?),
            ["seek", frame] => Control::Seek(number(frame)? as u32),
            _ => return None,
        });
        Some(())
    });
}

fn steer_trainee(
    mine: Single<Entity, (With<Trainee>, With<LocallyOwned>)>,
    mut input: ResMut<Input>,
    mut commands: Commands,
) {
    read_lines(&mut input, PRACTICE_HELP, |words| {
        let order = match words {
            ["ball", x, y] => {
                commands.send_command(SendBall(vec2(number(x)?, number(y)?)));
                return Some(());
            }
            ["run", x, y] => Order::RunTo(vec2(number(x)?, number(y)?)),
            ["kick"] => Order::Perform(Action::Kick),
            ["tackle"] => Order::Perform(Action::Tackle),
            _ => return None,
        };
        commands.entity(*mine).send_command(order);
        Some(())
    });
}
