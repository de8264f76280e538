//! What a log says about any moment, in the game's terms. A moment is a frame with a fraction.

use std::ops::Range;

use bevy::prelude::*;
use netsync::prelude::*;
use rcg::{FRAME_TIME, Frame, Log, TEAM_SIZE};

use crate::protocol::{Action, Gait, Score, Scoreboard, Shirt, Side, Stance};

/// A log gives none, as a player sees to the end of the pitch.
const VIEW_RANGE: f32 = 8.0;
/// In metres a frame. The simulator allows 1.05 and 3, to which noise and collisions add.
const FASTEST_PLAYER: f32 = 2.0;
const FASTEST_BALL: f32 = 4.0;
const SLOWEST_WALK: f32 = 0.05;

pub(super) fn shirt(index: usize) -> Shirt {
    let side = if index < TEAM_SIZE { Side::Left } else { Side::Right };
    Shirt { side, number: index % TEAM_SIZE + 1 }
}

/// The frames on either side of a moment, and how far it is from one to the other.
fn around(log: &Log, moment: f64) -> ([&Frame; 2], f32) {
    ([moment.floor(), moment.ceil()].map(|at| &log.frames[at as usize]), moment.fract() as f32)
}

/// The pairs of frames whose first is left behind in this span. Spans that adjoin share none.
fn steps(log: &Log, span: Range<f64>) -> impl Iterator<Item = [&Frame; 2]> {
    (span.start.ceil() as usize..span.end.ceil() as usize)
        .map(|at| [&log.frames[at], &log.frames[at + 1]])
}

fn ball_step(frames: [&Frame; 2]) -> [Vec2; 2] {
    frames.map(|frame| frame.ball.into())
}

fn player_step(frames: [&Frame; 2], index: usize) -> [Vec2; 2] {
    frames.map(|frame| frame.players[index].position.into())
}

fn is_jump([from, to]: [Vec2; 2], fastest: f32) -> bool {
    from.distance(to) > fastest
}

/// A jump is over as soon as it starts.
fn along(step: [Vec2; 2], share: f32, fastest: f32) -> Vec2 {
    if is_jump(step, fastest) { step[1] } else { step[0].interpolate(&step[1], share) }
}

pub(super) fn ball(log: &Log, moment: f64) -> Vec2 {
    let (frames, share) = around(log, moment);
    along(ball_step(frames), share, FASTEST_BALL)
}

pub(super) fn stance(log: &Log, moment: f64, index: usize) -> Stance {
    let (frames, share) = around(log, moment);
    let [from, to] = frames.map(|frame| &frame.players[index]);
    let radians = |degrees: [f32; 2], limits: Range<f32>| {
        let [from, to] = degrees.map(|degrees| degrees.clamp(limits.start, limits.end));
        from.interpolate(&to, share).to_radians()
    };
    Stance {
        position: along(player_step(frames, index), share, FASTEST_PLAYER),
        body: Rot2::degrees(from.body).interpolate(&Rot2::degrees(to.body), share).as_radians(),
        neck: radians([from.neck, to.neck], -180.0..180.0),
        view_width: radians([from.view_width, to.view_width], 0.0..360.0),
        view_range: VIEW_RANGE,
    }
}

pub(super) fn ball_jumps(log: &Log, span: Range<f64>) -> bool {
    steps(log, span).any(|frames| is_jump(ball_step(frames), FASTEST_BALL))
}

pub(super) fn player_jumps(log: &Log, span: Range<f64>, index: usize) -> bool {
    steps(log, span).any(|frames| is_jump(player_step(frames, index), FASTEST_PLAYER))
}

/// A frame shows the outcome of an action, which so begins at the frame before.
pub(super) fn actions(log: &Log, span: Range<f64>, index: usize) -> impl Iterator<Item = Action> {
    steps(log, span).filter_map(move |frames| {
        let [before, after] = frames.map(|frame| &frame.players[index]);
        let tackles = after.is_tackling() && !before.is_tackling();
        tackles.then_some(Action::Tackle).or(after.has_kicked().then_some(Action::Kick))
    })
}

/// How a player gets to where it is at this moment.
pub(super) fn gait(log: &Log, moment: f64, index: usize) -> Gait {
    let at = moment.ceil() as usize;
    let step = player_step([&log.frames[at.saturating_sub(1)], &log.frames[at]], index);
    let facing = Vec2::from_angle(log.frames[at].players[index].body.to_radians());
    match step[1] - step[0] {
        way if way.length() < SLOWEST_WALK || is_jump(step, FASTEST_PLAYER) => Gait::Idle,
        way if way.normalize().dot(facing) < -0.5 => Gait::Backing,
        _ => Gait::Dash,
    }
}

pub(super) fn scoreboard(log: &Log, moment: f64) -> Scoreboard {
    let at = moment as usize;
    let frame = &log.frames[at];
    let score = if at + 1 == log.frames.len() { &log.result } else { &frame.score };
    let rcg::Score { teams, goals, penalties } = rcg::Score::clone(score);
    Scoreboard {
        score: Score { teams, goals, penalties },
        seconds: (FRAME_TIME * frame.cycle).as_secs() as u32,
        mode: frame.mode.to_string(),
    }
}
