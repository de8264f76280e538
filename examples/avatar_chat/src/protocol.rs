//! Everything that crosses the network. The avatar's position is a `SyncTransform`.

use std::{collections::BTreeMap, fmt, time::Duration};

use bevy::prelude::*;
use netsync::prelude::*;
use serde::{Deserialize, Serialize};

use crate::text::{self, MAX_MESSAGE, MAX_NAME};

#[derive(Component, NetSync)]
#[require(Gait)]
pub(crate) struct Avatar {
    #[sync]
    pub(crate) name: String,
    /// The number of its colour.
    #[sync]
    pub(crate) color: u64,
}

/// The lasting animation. It is `timed` so that it changes where the avatar is shown, and not
/// a moment ahead.
#[derive(Component, NetSync, Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq)]
#[sync(from_owner, timed)]
pub(crate) enum Gait {
    #[default]
    Idle,
    Walk,
    Run,
    Jump,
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

/// Picks up the ball; or hands it to whoever is near, or puts it down.
#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(on = Avatar, reply = (), refusal = Refusal)]
pub(crate) struct UseBall;

/// Each room has one. While it is carried, it is a child of the avatar.
#[derive(Component, NetSync)]
#[require(SyncTransform)]
pub(crate) struct Ball;

/// Leads to another server. Each room has one, if the server knows of another.
#[derive(Component, NetSync)]
#[require(Transform = DOOR)]
pub(crate) struct Door {
    #[sync]
    pub(crate) leads_to: String,
}

/// At the hedge, behind the fountain as the first player sees it.
pub(crate) const DOOR: Transform = Transform::from_xyz(0.0, 0.0, 12.4);

/// Goes through the door from anywhere, for a player who can't walk to it.
#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(on = Avatar, reply = (), refusal = Refusal)]
pub(crate) struct UseDoor;

/// What a server tells those who have not joined it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Details {
    pub(crate) busiest_room: Option<String>,
}

/// The head count of each room that anyone is in.
#[derive(Resource, NetSync, Default)]
pub(crate) struct RoomList(#[sync(diff)] pub(crate) BTreeMap<String, u32>);

impl fmt::Display for RoomList {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let rooms = self.0.iter().map(|(name, heads)| format!("{} ({heads})", text::clean(name)));
        write!(formatter, "Rooms: {}", rooms.collect::<Vec<_>>().join(", "))
    }
}

/// On a room: what was last said there. Lines are numbered, so that a repeated one is news too.
#[derive(Component, NetSync, Default)]
pub(crate) struct RecentChat(
    #[sync(diff, server_hook = forget_old_lines)] pub(crate) BTreeMap<u64, Line>,
);

/// Only once they are published, so that a burst of lines loses none.
fn forget_old_lines(edits: Edits<BTreeMap<u64, Line>>, mut rooms: Query<&mut RecentChat>) {
    const KEPT: usize = 20;
    let Ok(mut chat) = rooms.get_mut(edits.entity) else { return };
    while chat.0.len() > KEPT {
        chat.0.pop_first();
    }
}

#[derive(Serialize, Deserialize, Clone, PartialEq)]
pub(crate) struct Line {
    pub(crate) speaker: Entity,
    pub(crate) name: String,
    pub(crate) text: String,
}

/// Something that happened in a room, which those who come later need not hear of.
#[derive(ClientRpc, Serialize, Deserialize)]
pub(crate) struct Notice(pub(crate) String);

#[derive(Serialize, Deserialize, Debug, PartialEq)]
pub(crate) enum Refusal {
    LongName(usize),
    LongRoom(usize),
    LongMessage(usize),
    AlreadyJoined,
    BallOutOfReach,
    NoDoor,
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (what, limit, length) = match *self {
            Self::LongName(length) => ("name", MAX_NAME, length),
            Self::LongRoom(length) => ("room's name", MAX_NAME, length),
            Self::LongMessage(length) => ("message", MAX_MESSAGE, length),
            Self::AlreadyJoined => return formatter.write_str("You have an avatar already."),
            Self::BallOutOfReach => return formatter.write_str("The ball is out of reach."),
            Self::NoDoor => return formatter.write_str("This server has no door."),
        };
        write!(formatter, "Too long: a {what} holds {limit} characters, and that has {length}.")
    }
}

/// The name under which servers are found on the local network.
pub(crate) const GAME: &str = "avatar_chat";

pub(crate) fn net_plugin() -> NetSyncPlugin {
    NetSyncPlugin::default()
        .with_version("avatar_chat 4")
        .with_timeout(Duration::from_secs(5))
        .with_grace_period(Duration::from_secs(15))
}

/// Declares it all, so that a bot needs none of the handlers.
pub(crate) fn plugin(app: &mut App) {
    app.sync_component::<Avatar>()
        .sync_component::<Gait>()
        .sync_component::<Ball>()
        .sync_component::<Door>()
        .sync_component::<RecentChat>()
        .sync_resource::<RoomList>()
        .init_resource::<RoomList>()
        .declare_server_command::<UseBall>()
        .declare_server_command::<UseDoor>()
        .declare_server_command::<Join>()
        .declare_server_command::<ChangeRoom>()
        .declare_server_command::<Say>()
        .declare_server_command::<Wave>()
        .declare_client_rpc::<Waved>()
        .declare_client_rpc::<Notice>();
}
