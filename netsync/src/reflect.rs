//! Makes the public components and resources known to inspectors and to saved scenes.
//!
//! Each of these types has a `#[type_path]`, so that it keeps its name in a scene when its file moves.

use std::any::TypeId;

use bevy_app::App;
use bevy_ecs::reflect::{AppTypeRegistry, ReflectComponent, ReflectComponentFns};
use bevy_reflect::{GetTypeRegistration, TypeRegistry};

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
            rooms::{InRoom, KeepOnMove, Room, RoomContents},
            visibility::{AlwaysInRange, HiddenFrom, InRangeOf, OnlyVisibleTo, RevealTo},
        },
        simulation::{Predicted, PredictedByAll, Step, pasts::Rewindable},
        transform::{
            SyncTransform,
            max_speed::MaxSpeed,
            riding::{Rideable, StandsOn},
            synced_velocity::SyncVelocity,
        },
    },
};

pub(crate) fn plugin(app: &mut App) {
    let registry = app.world_mut().get_resource_or_init::<AppTypeRegistry>();
    let mut registry = registry.write();
    registry.register::<AccountId>();
    registry.register::<AlwaysInRange>();
    registry.register::<Bandwidth>();
    registry.register::<ClientId>();
    registry.register::<HiddenFrom>();
    registry.register::<InRangeOf>();
    registry.register::<InRoom>();
    registry.register::<KeepOnLeave>();
    registry.register::<KeepOnMove>();
    registry.register::<LevelKey>();
    registry.register::<MaxSpeed>();
    registry.register::<NetProfile>();
    registry.register::<Networked>();
    registry.register::<OnlyVisibleTo>();
    registry.register::<OwnedBy>();
    registry.register::<Owns>();
    registry.register::<Predicted>();
    registry.register::<PredictedByAll>();
    registry.register::<ResumeSecret>();
    registry.register::<RevealTo>();
    registry.register::<Rewindable>();
    registry.register::<Rideable>();
    registry.register::<Room>();
    registry.register::<RoomContents>();
    registry.register::<SendInterval>();
    registry.register::<SendPriority>();
    registry.register::<StandsOn>();
    registry.register::<SyncTransform>();
    registry.register::<SyncVelocity>();
    registry.register::<Viewpoint>();

    register_derived::<Away>(&mut registry);
    register_derived::<ConnectionState>(&mut registry);
    register_derived::<InScope>(&mut registry);
    register_derived::<JoinProgress>(&mut registry);
    register_derived::<LocalClient>(&mut registry);
    register_derived::<LocalServer>(&mut registry);
    register_derived::<LocallyOwned>(&mut registry);
    register_derived::<NetClock>(&mut registry);
    register_derived::<NetTraffic>(&mut registry);
    register_derived::<Owner>(&mut registry);
    register_derived::<Step>(&mut registry);
    register_derived::<crate::transport::address::ListeningOn>(&mut registry);
}

/// Registers a type that netsync derives from the running session. Reflection can read it, and a
/// scene that holds it opens, but loading that scene doesn't insert it: the saved value describes
/// a session that is over.
fn register_derived<T: GetTypeRegistration>(registry: &mut TypeRegistry) {
    registry.register::<T>();
    if let Some(component) = registry.get_type_data_mut::<ReflectComponent>(TypeId::of::<T>()) {
        *component = ReflectComponent::new(ReflectComponentFns {
            insert: |_, _, _| {},
            apply: |_, _| {},
            apply_or_insert_mapped: |_, _, _, _, _| {},
            copy: |_, _, _, _, _| {},
            ..component.fn_pointers().clone()
        });
    }
}
