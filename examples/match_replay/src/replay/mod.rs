//! The server's side of a replay: it steps through the log, and obeys the spectators.
//!
//! A log has ten frames a second, so that is the rate of the fixed timestep. netsync sends each step,
//! and fills the time between two for the spectators and for a host.

mod reading;

use std::ops::RangeInclusive;

use bevy::prelude::*;
use netsync::prelude::*;
use rcg::{FRAME_TIME, Log};

use crate::protocol::{Ball, Control, Gait, Playback, Played, Player, Scoreboard, Stance};

pub(crate) const SPEEDS: RangeInclusive<f32> = 0.125..=8.0;

#[derive(Resource)]
pub(crate) struct Tape {
    log: Log,
    /// The players' actions up to this frame have been sent.
    acted_until: f64,
    seek: Option<f64>,
}

/// A player's place in each frame of the log.
#[derive(Component)]
struct Index(usize);

pub(crate) fn plugin(app: &mut App) {
    app.insert_resource(Time::<Fixed>::from_duration(FRAME_TIME))
        .add_server_command(control)
        .add_systems(
            FixedUpdate,
            (step, write_state).chain().run_if(is_server.and_then(resource_exists::<Tape>)),
        );
}

pub(crate) fn start(world: &mut World, log: Log) {
    for index in 0..2 * rcg::TEAM_SIZE {
        let is_goalie = log.frames.iter().any(|frame| frame.players[index].is_goalie());
        let player = Player { shirt: reading::shirt(index), is_goalie, takes_part: false };
        world.spawn((player, Index(index), reading::stance(&log, 0.0, index)));
    }
    world.spawn(Ball { position: reading::ball(&log, 0.0) });
    let last_frame = log.frames.len() as u32 - 1;
    world.insert_resource(Playback { frame: 0.0, last_frame, paused: false, speed: 1.0 });
    world.init_resource::<Scoreboard>();
    world.insert_resource(Tape { log, acted_until: 0.0, seek: None });
}

fn control(
    command: FromClient<Control>,
    replay: Option<ResMut<Playback>>,
    tape: Option<ResMut<Tape>>,
) -> Result {
    let (mut playback, mut tape) = replay.zip(tape).ok_or("the practice pitch has no log")?;
    let last = f64::from(playback.last_frame);
    match *command {
        Control::Pause => playback.paused = true,
        Control::Play => {
            playback.paused = false;
            if tape.seek.unwrap_or(playback.frame) == last {
                tape.seek = Some(0.0);
            }
        }
        Control::Speed(speed) => playback.speed = speed.clamp(*SPEEDS.start(), *SPEEDS.end()),
        Control::Seek(frame) => tape.seek = Some(f64::from(frame).min(last)),
    }
    Ok(())
}

fn step(
    mut tape: ResMut<Tape>,
    mut playback: ResMut<Playback>,
    players: Query<(Entity, &Index)>,
    ball: Single<Entity, With<Ball>>,
    mut commands: Commands,
) {
    let from = playback.frame;
    if let Some(to) = tape.seek.take().filter(|&to| to != from) {
        // `write_state` writes the values; this has clients jump to them.
        for entity in players.iter().map(|(entity, _)| entity).chain([*ball]) {
            commands.entity(entity).teleport(());
        }
        (playback.frame, tape.acted_until) = (to, to);
    } else if from == f64::from(playback.last_frame) {
        playback.reborrow().map_unchanged(|playback| &mut playback.paused).set_if_neq(true);
    } else if !playback.paused {
        let to = next_frame(&playback);
        playback.frame = to;
        // The referee puts the ball and players in place.
        if reading::ball_jumps(&tape.log, from..to) {
            commands.entity(*ball).teleport(());
        }
        // An action begins in the frame before the one that shows its effect.
        let ahead = tape.acted_until..next_frame(&playback).max(tape.acted_until);
        tape.acted_until = ahead.end;
        for (entity, &Index(index)) in &players {
            if reading::player_jumps(&tape.log, from..to, index) {
                commands.entity(entity).teleport(());
            }
            for action in reading::actions(&tape.log, ahead.clone(), index) {
                commands.entity(entity).send_rpc(To::All, Played(action));
            }
        }
    }
}

/// The frame that the next step leads to.
fn next_frame(playback: &Playback) -> f64 {
    let speed = f64::from(playback.speed);
    let to = playback.frame + speed;
    // After slow motion, the replay goes back onto the log's own frames.
    let to = if speed.fract() == 0.0 { to.round() } else { to };
    to.min(playback.last_frame.into())
}

/// netsync sends only what differs, so nothing here needs to compare.
fn write_state(
    tape: Res<Tape>,
    playback: Res<Playback>,
    mut board: ResMut<Scoreboard>,
    mut players: Query<(&Index, &mut Player, &mut Gait, &mut Stance)>,
    mut ball: Single<&mut Ball>,
) {
    if !playback.is_changed() {
        return;
    }
    let (log, frame) = (&tape.log, playback.frame);
    *board = reading::scoreboard(log, frame);
    ball.position = reading::ball(log, frame);
    for (&Index(index), mut player, mut gait, mut stance) in &mut players {
        player.takes_part = log.frames[frame.ceil() as usize].players[index].is_active();
        *gait = if playback.paused { Gait::Idle } else { reading::gait(log, frame, index) };
        *stance = reading::stance(log, frame, index);
    }
}
