//! Makes the public components and resources known to inspectors and to saved scenes.
//!
//! Each of these types has a `#[type_path]`, so that it keeps its name in a scene when its file moves.

use bevy_app::App;
use bevy_ecs::reflect::AppTypeRegistry;

use crate::{
    base::{
        bandwidth::{Bandwidth, SendPriority},
        clock::NetClock,
        ids::{AccountId, ClientId, ResumeSecret},
        markers::{InScope, Networked},
        session::ConnectionState,
        traffic::NetTraffic,
    },
    profile::report::NetProfile,
    schema::interval::SendInterval,
    world::{
        components::{KeepOnLeave, LocalClient, LocallyOwned, OwnedBy, Owner, Owns},
        level::LevelKey,
        lifecycle::{Away, JoinProgress, LocalServer},
        sight::{
            interest::Viewpoint,
            rooms::{InRoom, Room, RoomContents},
            visibility::{AlwaysInRange, HiddenFrom, InRangeOf, OnlyVisibleTo, RevealTo},
        },
        transform::SyncTransform,
    },
};

pub(crate) fn plugin(app: &mut App) {
    let registry = app.world_mut().get_resource_or_init::<AppTypeRegistry>();
    let mut registry = registry.write();
    registry.register::<AccountId>();
    registry.register::<AlwaysInRange>();
    registry.register::<Away>();
    registry.register::<Bandwidth>();
    registry.register::<ClientId>();
    registry.register::<ConnectionState>();
    registry.register::<HiddenFrom>();
    registry.register::<InRangeOf>();
    registry.register::<InRoom>();
    registry.register::<InScope>();
    registry.register::<JoinProgress>();
    registry.register::<KeepOnLeave>();
    registry.register::<LevelKey>();
    registry.register::<LocalClient>();
    registry.register::<LocalServer>();
    registry.register::<LocallyOwned>();
    registry.register::<NetClock>();
    registry.register::<NetProfile>();
    registry.register::<NetTraffic>();
    registry.register::<Networked>();
    registry.register::<OnlyVisibleTo>();
    registry.register::<OwnedBy>();
    registry.register::<Owner>();
    registry.register::<Owns>();
    registry.register::<ResumeSecret>();
    registry.register::<RevealTo>();
    registry.register::<Room>();
    registry.register::<RoomContents>();
    registry.register::<SendInterval>();
    registry.register::<SendPriority>();
    registry.register::<SyncTransform>();
    registry.register::<Viewpoint>();
    #[cfg(feature = "udp")]
    registry.register::<crate::transport::udp::ListeningOn>();
}
