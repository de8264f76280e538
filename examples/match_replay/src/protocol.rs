//! Everything that crosses the network.

use std::fmt;

use bevy::prelude::*;
use netsync::prelude::*;
use serde::{Deserialize, Serialize};

pub(crate) fn plugin(app: &mut App) {
    app.add_plugins(NetSyncPlugin::default().with_version("match_replay 2"))
        .sync_component::<Player>()
        .sync_component::<Gait>()
        .sync_component::<Stance>()
        .sync_component::<Ball>()
        .sync_component::<Trainee>()
        .sync_component::<PracticeBall>()
        .sync_resource::<Playback>()
        .sync_resource::<Scoreboard>()
        .add_client_rpc(on_played)
        .add_client_rpc(on_performed);
}

// In a replay and on the practice pitch.

#[derive(Component, NetSync, Clone, Copy, PartialEq)]
#[require(Networked, Gait)]
pub(crate) struct Player {
    #[sync]
    pub(crate) shirt: Shirt,
    #[sync]
    pub(crate) is_goalie: bool,
    /// A log lists all 22, connected or not.
    #[sync]
    pub(crate) takes_part: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shirt {
    pub(crate) side: Side,
    pub(crate) number: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Side {
    Left,
    Right,
}

impl fmt::Display for Shirt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", ["left", "right"][self.side as usize], self.number)
    }
}

/// An animation that lasts is state, so a late joiner has it too.
#[derive(Component, NetSync, Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[sync(timed)]
pub(crate) enum Gait {
    #[default]
    Idle,
    Dash,
    Backing,
}

/// An animation that plays once is an RPC.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Action {
    Kick,
    Tackle,
}

/// Local: it is time to show a player's action.
#[derive(EntityEvent)]
pub(crate) struct Acted {
    pub(crate) entity: Entity,
    pub(crate) action: Action,
}

// In a replay.

/// Written ten times a second, and smooth on every screen.
#[derive(Component, NetSync, Clone, Copy, Debug, PartialEq)]
pub(crate) struct Stance {
    #[sync(interpolate, precision = 0.01)]
    pub(crate) position: Vec2,
    #[sync(interpolate, angle, precision = 0.01)]
    pub(crate) body: f32,
    /// From the body. Not an `angle`: from one shoulder to the other, it must pass the front.
    #[sync(interpolate, precision = 0.01)]
    pub(crate) neck: f32,
    #[sync(interpolate, precision = 0.01)]
    pub(crate) view_width: f32,
    #[sync(interpolate, precision = 0.1)]
    pub(crate) view_range: f32,
}

#[derive(Component, NetSync, PartialEq)]
#[require(Networked)]
pub(crate) struct Ball {
    #[sync(interpolate, precision = 0.01)]
    pub(crate) position: Vec2,
}

#[derive(Resource, NetSync)]
pub(crate) struct Playback {
    /// Counted from 0. It has a fraction in slow motion.
    #[sync]
    pub(crate) frame: f64,
    #[sync]
    pub(crate) last_frame: u32,
    #[sync]
    pub(crate) paused: bool,
    #[sync]
    pub(crate) speed: f32,
}

/// Its fields are `timed`, so that a goal counts when the ball is seen to cross the line.
#[derive(Resource, NetSync, Default)]
pub(crate) struct Scoreboard {
    #[sync(timed)]
    pub(crate) score: Score,
    /// The match clock, which stops after goals and fouls.
    #[sync(timed)]
    pub(crate) seconds: u32,
    /// The referee's last call, such as `free_kick_l`.
    #[sync(timed)]
    pub(crate) mode: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Score {
    pub(crate) teams: [String; 2],
    pub(crate) goals: [u32; 2],
    pub(crate) penalties: Option<[u32; 2]>,
}

/// Any spectator may send it, and it holds for all.
#[derive(ServerCommand, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Control {
    Pause,
    /// At the end of the log, from its start.
    Play,
    Speed(f32),
    /// To this frame.
    Seek(u32),
}

/// `timed` holds it back until the player is shown where it was when this was sent.
#[derive(ClientRpc, Serialize, Deserialize)]
#[sync(on = Stance, timed)]
pub(crate) struct Played(pub(crate) Action);

fn on_played(rpc: FromServer<Played>, mut commands: Commands) {
    commands.trigger(Acted { entity: rpc.target(), action: rpc.0 });
}

// On the practice pitch.

/// Each move is sent once, and runs beside the others.
#[derive(Component, NetSync)]
pub(crate) struct Trainee {
    #[sync]
    pub(crate) position: Tween<Vec2>,
    #[sync]
    pub(crate) body: Tween<Rot2>,
    #[sync]
    pub(crate) neck: Tween<f32>,
    #[sync]
    pub(crate) view_width: Tween<f32>,
    #[sync]
    pub(crate) view_range: Tween<f32>,
}

impl Trainee {
    pub(crate) fn stance(&self, clock: &NetClock) -> Stance {
        Stance {
            position: self.position.value(clock),
            body: self.body.value(clock).as_radians(),
            neck: self.neck.value(clock),
            view_width: self.view_width.value(clock),
            view_range: self.view_range.value(clock),
        }
    }
}

#[derive(Component, NetSync, Default)]
#[require(Networked)]
pub(crate) struct PracticeBall {
    #[sync]
    pub(crate) position: Tween<Vec2>,
}

#[derive(ServerCommand, Serialize, Deserialize)]
pub(crate) struct SendBall(pub(crate) Vec2);

/// Only a trainee's owner can send this about it. Radians and metres add to what it aims at now.
#[derive(ServerCommand, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[sync(on = Trainee)]
pub(crate) enum Order {
    RunTo(Vec2),
    TurnBody(f32),
    TurnNeck(f32),
    WidenView(f32),
    ExtendView(f32),
    Keep(Gait),
    Perform(Action),
}

/// Not `timed`, since tweens are shown without delay.
#[derive(ClientRpc, Serialize, Deserialize)]
#[sync(on = Trainee)]
pub(crate) struct Performed(pub(crate) Action);

fn on_performed(rpc: FromServer<Performed>, mut commands: Commands) {
    commands.trigger(Acted { entity: rpc.target(), action: rpc.0 });
}
