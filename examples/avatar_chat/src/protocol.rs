//! Everything that crosses the network. The avatar's position is a `SyncTransform`.

use std::fmt;

use bevy::prelude::*;
use netsync::prelude::*;
use serde::{Deserialize, Serialize};

use crate::text::{self, MAX_MESSAGE, MAX_NAME};

#[derive(Component, NetSync)]
#[require(Gait)]
pub(crate) struct Avatar {
    #[sync]
    pub(crate) name: String,
}

/// The lasting animation. It is interpolated so that it changes where the avatar is shown, and not
/// a moment ahead.
#[derive(Component, NetSync, Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq)]
#[sync(from_owner, interpolate, interval = 0.1)]
pub(crate) enum Gait {
    #[default]
    Idle,
    Walk,
    Run,
    Jump,
}

impl Interpolate for Gait {
    fn interpolate(&self, to: &Self, t: f32) -> Self {
        if t < 0.5 { *self } else { *to }
    }
}

/// Asks for an avatar. An empty name or room gets a default.
#[derive(ServerCommand, Serialize, Deserialize, Resource, Clone, Default)]
#[sync(reply = (), refusal = Refusal)]
pub(crate) struct Join {
    pub(crate) name: String,
    pub(crate) room: String,
}

#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(on = Avatar, reply = (), refusal = Refusal)]
pub(crate) struct ChangeRoom(pub(crate) String);

/// It holds no name: only an avatar's owner can send it, and the server knows who that is.
#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(on = Avatar, reply = (), refusal = Refusal)]
pub(crate) struct Say(pub(crate) String);

#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(on = Avatar)]
pub(crate) struct Wave;

#[derive(ClientRpc, Serialize, Deserialize)]
#[sync(on = Avatar, timed)]
pub(crate) struct Waved;

/// A line of a room's chat.
#[derive(ClientRpc, Serialize, Deserialize)]
pub(crate) enum Line {
    Joined { name: String },
    Left { name: String },
    Said { speaker: Entity, name: String, text: String },
}

impl fmt::Display for Line {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        // A client cleans it again, as it need not trust the server either.
        formatter.write_str(&text::clean(&match self {
            Self::Joined { name } => format!("* {name} joined"),
            Self::Left { name } => format!("* {name} left"),
            Self::Said { name, text, .. } => format!("<{name}> {text}"),
        }))
    }
}

#[derive(Serialize, Deserialize, Debug, PartialEq)]
pub(crate) enum Refusal {
    LongName(usize),
    LongRoom(usize),
    LongMessage(usize),
    AlreadyJoined,
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (what, limit, length) = match *self {
            Self::LongName(length) => ("name", MAX_NAME, length),
            Self::LongRoom(length) => ("room's name", MAX_NAME, length),
            Self::LongMessage(length) => ("message", MAX_MESSAGE, length),
            Self::AlreadyJoined => return formatter.write_str("You have an avatar already."),
        };
        write!(formatter, "Too long: a {what} holds {limit} characters, and that has {length}.")
    }
}

pub(crate) fn net_plugin() -> NetSyncPlugin {
    NetSyncPlugin::default().with_version("avatar_chat 1")
}

/// Declares it all, so that a bot needs none of the handlers.
pub(crate) fn plugin(app: &mut App) {
    app.sync_component::<Avatar>()
        .sync_component::<Gait>()
        .declare_server_command::<Join>()
        .declare_server_command::<ChangeRoom>()
        .declare_server_command::<Say>()
        .declare_server_command::<Wave>()
        .declare_client_rpc::<Waved>()
        .declare_client_rpc::<Line>();
}
