//! The server's side of a replay: it steps through the log, and obeys the spectators.
//!
//! netsync samples the fields every 0.1 s, and a timer of our own would drift against that, and
//! repeat or skip a frame. So the log steps on when a server hook says that a sample was taken.

mod reading;

use std::{ops::RangeInclusive, time::Duration};

use bevy::prelude::*;
use netsync::prelude::*;
use rcg::{FRAME_TIME, Log};

use crate::protocol::{Ball, Control, Gait, Playback, Played, Player, Scoreboard, Stance};

pub(crate) const SPEEDS: RangeInclusive<f32> = 0.125..=8.0;
/// A longer stall is not made up for.
const MAX_OWED: Duration = Duration::from_secs(1);

#[derive(Resource)]
pub(crate) struct Tape {
    log: Log,
    /// Where the latest step set out. It ends at [`Playback::frame`].
    from: f64,
    since_step: Duration,
    /// Real time that no step has covered yet.
    owed: Duration,
    is_sampled: bool,
    seek: Option<f64>,
}

/// A player's place in each frame of the log.
#[derive(Component)]
struct Index(usize);

pub(crate) fn plugin(app: &mut App) {
    let is_playing = || is_server.and_then(resource_exists::<Tape>);
    app.add_server_command(control)
        .add_systems(
            PostUpdate,
            (step, write_state, sampled_frame.pipe(place))
                .chain()
                .run_if(is_playing())
                .before(NetSyncSystems::Publish),
        )
        .add_systems(
            PostUpdate,
            hosts_frame
                .pipe(place)
                .run_if(is_playing().and_then(is_client))
                .after(NetSyncSystems::Publish)
                .before(NetSyncSystems::Interpolate),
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
    world.insert_resource(Tape {
        log,
        from: 0.0,
        since_step: Duration::ZERO,
        owed: Duration::ZERO,
        is_sampled: false,
        seek: None,
    });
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

/// The server hook of [`Playback::frame`]. Fields with one interval are sampled together.
pub(crate) fn note_sample(_: FieldChange<f64>, mut tape: ResMut<Tape>) {
    tape.is_sampled = true;
}

fn step(
    time: Res<Time<Real>>,
    mut tape: ResMut<Tape>,
    mut playback: ResMut<Playback>,
    players: Query<(Entity, &Index, &Player)>,
    ball: Single<Entity, With<Ball>>,
    mut commands: Commands,
) {
    tape.since_step += time.delta();
    tape.owed = if playback.paused { default() } else { MAX_OWED.min(tape.owed + time.delta()) };
    if !tape.is_sampled {
        return;
    }
    let (from, last) = (playback.frame, f64::from(playback.last_frame));
    if let Some(to) = tape.seek.take().filter(|&to| to != from) {
        // `place` writes the values; this has clients jump to them.
        for entity in players.iter().map(|(entity, ..)| entity).chain([*ball]) {
            commands.entity(entity).teleport(());
        }
        (tape.from, playback.frame, tape.is_sampled) = (to, to, false);
        tape.owed = Duration::ZERO;
    } else if from == last {
        playback.reborrow().map_unchanged(|playback| &mut playback.paused).set_if_neq(true);
    } else if !playback.paused {
        let to = tape.advance(from, playback.speed.into()).min(last);
        // The referee puts the ball and players in place.
        if reading::ball_jumps(&tape.log, from..to) {
            commands.entity(*ball).teleport(());
        }
        for (entity, &Index(index), player) in &players {
            if reading::player_jumps(&tape.log, from..to, index) {
                commands.entity(entity).teleport(());
            }
            for action in reading::actions(&tape.log, from..to, index) {
                commands.send_rpc(To::All, Played(player.shirt, action));
            }
        }
        (tape.from, playback.frame, tape.is_sampled) = (from, to, false);
        tape.since_step = Duration::ZERO;
    }
}

impl Tape {
    /// The frame for the next sample. A machine that takes under ten a second leaves some out.
    fn advance(&mut self, from: f64, speed: f64) -> f64 {
        let samples = (self.owed.div_duration_f64(FRAME_TIME) as u32).max(1);
        self.owed = self.owed.saturating_sub(FRAME_TIME * samples);
        let to = from + speed * f64::from(samples);
        // After slow motion, back onto the log's own frames.
        if speed.fract() == 0.0 { to.round() } else { to }
    }
}

fn write_state(
    tape: Res<Tape>,
    playback: Res<Playback>,
    mut board: ResMut<Scoreboard>,
    mut players: Query<(&Index, &mut Player, &mut Gait)>,
) {
    if !playback.is_changed() {
        return;
    }
    // netsync sends only what differs, so nothing here needs to compare.
    *board = reading::scoreboard(&tape.log, playback.frame);
    let frame = &tape.log.frames[playback.frame.ceil() as usize];
    for (&Index(index), mut player, mut gait) in &mut players {
        player.takes_part = frame.players[index].is_active();
        *gait = match playback.paused {
            true => Gait::Idle,
            false => reading::gait(&tape.log, playback.frame, index),
        };
    }
}

fn sampled_frame(playback: Res<Playback>) -> f64 {
    playback.frame
}

/// netsync smooths nothing that this machine writes. So once it has published, a host's world gets
/// the values on the way to that sample, for its own window.
fn hosts_frame(tape: Res<Tape>, playback: Res<Playback>) -> f64 {
    let share = tape.since_step.div_duration_f64(FRAME_TIME);
    (tape.from + (playback.frame - tape.from) * share).min(playback.frame)
}

fn place(
    In(frame): In<f64>,
    tape: Res<Tape>,
    mut players: Query<(&Index, &mut Stance)>,
    mut balls: Query<&mut Ball>,
) {
    for (&Index(index), mut stance) in &mut players {
        stance.set_if_neq(reading::stance(&tape.log, frame, index));
    }
    for mut ball in &mut balls {
        ball.set_if_neq(Ball { position: reading::ball(&tape.log, frame) });
    }
}
