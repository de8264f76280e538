//! Synced fields for Bevy: mark a component's field, write to it as usual, and every player has it.
//!
//! ```
//! # use bevy_app_0_19::prelude::*;
//! # use bevy_ecs_0_19::{self as bevy_ecs, prelude::*};
//! use netsync::prelude::*;
//! use serde::{Deserialize, Serialize};
//!
//! #[derive(Component, NetSync, Default)]
//! struct Counter {
//!     #[sync(hook = show_count)]
//!     count: u32,
//! }
//!
//! #[derive(ServerCommand, Serialize, Deserialize)]
//! #[sync(on = Counter)]
//! struct CountUp;
//!
//! fn game(app: &mut App) {
//!     app.add_plugins(NetSyncPlugin::default())
//!         .sync_component::<Counter>()
//!         .add_server_command(count_up)
//!         .add_observer(spawn_player);
//! }
//!
//! // On the server.
//! fn spawn_player(joined: On<ClientJoined>, mut commands: Commands) {
//!     commands.spawn((Counter::default(), OwnedBy(joined.client)));
//! }
//!
//! // On the server, when an owner calls `commands.entity(counter).send_command(CountUp)`.
//! fn count_up(command: FromClient<CountUp>, mut counters: Query<&mut Counter>) -> Result {
//!     counters.get_mut(command.target())?.count += 1;
//!     Ok(())
//! }
//!
//! // For every player, from the first value on.
//! fn show_count(change: FieldChange<u32>) {
//!     println!("{}: {:?} -> {}", change.entity, change.old, change.new);
//! }
//! ```
//!
//! | To | See |
//! |---|---|
//! | Host, join, leave | [`NetSyncCommandsExt`], [`NetSyncPlugin`], [`DisconnectReason`] |
//! | Sync state | [`NetSync`](trait@NetSync), [`Networked`], [`FieldChange`], [`InScope`] |
//! | Sync collections, secrets and levels | [`Edits`], [`RevealTo`], [`LevelKey`], [`StandIn`] |
//! | Call the other side | [`ServerCommand`](trait@ServerCommand), [`ClientRpc`](trait@ClientRpc), [`Request`] |
//! | Give players things | [`OwnedBy`], [`LocallyOwned`] |
//! | Let an owner write | [`OwnerWrite`], [`SyncTransform::from_owner`] |
//! | Move things smoothly | [`SyncTransform`], [`StandsOn`], [`Interpolate`], [`Tween`], [`NetClock`] |
//! | Predict a player, and judge its shots | [`Simulate`], [`Predicted`], [`Rewind`], [`Mispredicted`] |
//! | Network avian's bodies | The crate `netsync-avian`, and [Physics](manual::physics) |
//! | Limit who sees what | [`Room`], [`Viewpoint`], [`HiddenFrom`] |
//! | Limit what is sent | [`Bandwidth`], [`SendPriority`] |
//! | Run a public server | [`Limits`], [`Strike`], [`Applicant`], [`Away`] |
//! | Keep someone out | [`Bans`], [`ClientAddress`] |
//! | Find servers, and move between them | [`Listing`], [`ServerQuery`], [More than one server](manual::fleet) |
//! | Reach browsers | [Shipping to the web](manual::web) |
//! | See where the bytes go | [`NetProfile`], [`NetTraffic`] |
//! | Test a game | `netsync::testing`, with the `testing` feature |
//!
//! The [`manual`] explains all of it, beginning with [Getting started](manual::getting_started).

#![forbid(unsafe_code)]

// The derives name this crate, here as anywhere else.
extern crate self as netsync;

/// Gives Bevy's crates their usual names, for this crate and for Bevy's derives in it.
macro_rules! bevy_crates {
    ($($name:ident: $old:ident $new:ident,)*) => {$(
        #[cfg(all(feature = "bevy_0_19", not(feature = "bevy_0_20")))]
        extern crate $old as $name;
        #[cfg(feature = "bevy_0_20")]
        extern crate $new as $name;
    )*};
}

bevy_crates! {
    bevy_app: bevy_app_0_19 bevy_app_0_20,
    bevy_diagnostic: bevy_diagnostic_0_19 bevy_diagnostic_0_20,
    bevy_ecs: bevy_ecs_0_19 bevy_ecs_0_20,
    bevy_math: bevy_math_0_19 bevy_math_0_20,
    bevy_platform: bevy_platform_0_19 bevy_platform_0_20,
    bevy_reflect: bevy_reflect_0_19 bevy_reflect_0_20,
    bevy_time: bevy_time_0_19 bevy_time_0_20,
    bevy_transform: bevy_transform_0_19 bevy_transform_0_20,
}

// The layers, from the lowest up. Each imports only those before it, and `server` and `client` don't
// import each other. `tests/layers.rs` checks this.
mod base;

mod wire;

pub mod transport;

mod link;

mod schema;

mod world;

mod client;
mod server;

mod session;

mod discovery;
mod profile;

mod app;
mod commands;
#[cfg(all(doc, not(doctest)))]
pub mod manual;
mod plugin;
mod reflect;

#[cfg(feature = "testing")]
pub mod testing;

pub use app::NetSyncAppExt;
#[cfg(feature = "port_mapping")]
pub use base::port_mapping::{PortMapping, PortMappingError};
pub use base::{
    address_range::{AddressRange, InvalidAddressRange},
    bandwidth::{Bandwidth, SendPriority},
    clock::NetClock,
    grid::InterestGrid,
    ids::{AccountId, ClientAddress, ClientId, ResumeSecret},
    interpolate::Interpolate,
    limits::Limits,
    markers::{InScope, Networked},
    moves::{MoveId, MoveOutcome, StayReason},
    reason::DisconnectReason,
    session::ConnectionState,
    strike::{Offence, Strike},
    traffic::{NetTraffic, Volume},
};
pub use commands::{NetSyncCommandsExt, NetSyncEntityCommandsExt};
#[cfg(feature = "lan")]
pub use discovery::info::{LanSearch, OnLan};
pub use discovery::{
    info::{NoAnswer, ServerInfo, ServerQuery},
    listing::Listing,
};
pub use netsync_derive::{ClientRpc, NetSync, ServerCommand};
pub use plugin::{NetSyncPlugin, NetSyncSystems};
pub use profile::{
    ConnectionStats, Mispredictions, NetProfile, PerSecond, PredictionStats, Usage, UsageKind,
};
pub use schema::{
    admission::Applicant,
    authority::{OwnerWrite, Verdict},
    calls::{ClientRpc, FromClient, FromServer, ServerCommand, To},
    description::NetSync,
    diff::{Diff, Edit, Edits},
    field::FieldRef,
    foreign::StandIn,
    hook::FieldChange,
    interval::SendInterval,
    requests::{Replied, Request, RequestError, Responder},
};
pub use session::{clients::Clients, rewind::Rewind};
pub use transport::address::{Address, ListeningOn};
#[cfg(feature = "tokens")]
pub use transport::tokens::{ConnectToken, InvalidServerKey, PrivateKey, ServerKey, TokenError};
pub use world::{
    bans::{Ban, BanTarget, Bans},
    components::{KeepOnLeave, LocalClient, LocallyOwned, OwnedBy, Owner, Owns},
    config::{ClientConfig, ServerConfig},
    level::LevelKey,
    lifecycle::{
        Away, ClientJoined, ClientLeft, Disconnected, Draining, JoinProgress, LocalServer, Resumed,
        SendingCommand, WorldReady, is_client, is_server,
    },
    moves::{Destination, MoveEnded, Moving, ServerChanged},
    sight::{
        interest::Viewpoint,
        rooms::{InRoom, KeepOnMove, LoadRoom, Room, RoomContents, RoomReady, RoomRef, Rooms},
        visibility::{AlwaysInRange, HiddenFrom, InRangeOf, OnlyVisibleTo, RevealTo},
    },
    simulation::{
        Mispredicted, PostSimulate, PreSimulate, Predicted, PredictedByAll, Simulate, Step,
        pasts::Rewindable,
    },
    transform::{
        SyncTransform,
        riding::{Rideable, StandsOn},
        synced_velocity::SyncVelocity,
    },
    tween::Tween,
};

/// What a game needs: `use netsync::prelude::*`.
pub mod prelude {
    #[cfg(feature = "port_mapping")]
    pub use crate::PortMapping;
    pub use crate::{
        AccountId, AlwaysInRange, Applicant, Away, Ban, Bandwidth, Bans, ClientAddress,
        ClientConfig, ClientId, ClientJoined, ClientLeft, ClientRpc, Clients, ConnectionState,
        Destination, DisconnectReason, Disconnected, Draining, Edit, Edits, FieldChange,
        FromClient, FromServer, HiddenFrom, InRangeOf, InRoom, InScope, InterestGrid, Interpolate,
        JoinProgress, KeepOnLeave, KeepOnMove, LevelKey, Limits, ListeningOn, Listing, LoadRoom,
        LocalClient, LocalServer, LocallyOwned, Mispredicted, MoveEnded, MoveId, MoveOutcome,
        Moving, NetClock, NetProfile, NetSync, NetSyncAppExt, NetSyncCommandsExt,
        NetSyncEntityCommandsExt, NetSyncPlugin, NetSyncSystems, NetTraffic, Networked, NoAnswer,
        Offence, OnlyVisibleTo, OwnedBy, Owner, OwnerWrite, Owns, PostSimulate, PreSimulate,
        Predicted, PredictedByAll, Replied, RequestError, Responder, Resumed, RevealTo, Rewind,
        Rewindable, Rideable, Room, RoomReady, Rooms, SendInterval, SendPriority, ServerChanged,
        ServerCommand, ServerConfig, ServerInfo, ServerQuery, Simulate, StandIn, StandsOn,
        StayReason, Step, Strike, SyncTransform, SyncVelocity, To, Tween, Verdict, Viewpoint,
        WorldReady, field, is_client, is_server,
    };
    #[cfg(feature = "lan")]
    pub use crate::{LanSearch, OnLan};
}

/// For generated code only. Anything in here may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use inventory;
    pub use serde;

    pub use crate::{
        base::name::short_name,
        schema::{
            bounds::*,
            call_type::Call,
            description::{Description, Nested, Values},
            field::{Field, field_ref},
            forgotten::Derived,
            layout,
            quantize::{Angle, Quantize, quantizer},
            renamed,
            requests::Finish,
        },
        wire::value::{Codec, With},
    };
}
