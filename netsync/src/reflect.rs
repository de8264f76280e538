//! Makes the public components and resources known to inspectors and to saved scenes.
//!
//! Each of these types has a `#[type_path]`, so that it keeps its name in a scene when its file moves.

use std::any::TypeId;
use bevy_ecs::reflect::ReflectComponent;
use bevy_ecs::reflect::ReflectComponentFns;
use bevy_reflect::GetTypeRegistration;
use bevy_reflect::TypeRegistry;
use bevy_app::App;
use bevy_ecs::reflect::AppTypeRegistry;

use crate::base::bandwidth::Bandwidth;
use crate::base::bandwidth::SendPriority;
use crate::base::clock::NetClock;
use crate::base::ids::AccountId;
use crate::base::ids::ClientId;
use crate::base::ids::ResumeSecret;
use crate::base::markers::InScope;
use crate::base::markers::Networked;
use crate::base::session::ConnectionState;
use crate::base::traffic::NetTraffic;
use crate::profile::report::NetProfile;
use crate::schema::interval::SendInterval;
use crate::world::components::KeepOnLeave;
use crate::world::components::LocalClient;
use crate::world::components::LocallyOwned;
use crate::world::components::OwnedBy;
use crate::world::components::Owner;
use crate::world::components::Owns;
use crate::world::level::LevelKey;
use crate::world::lifecycle::Away;
use crate::world::lifecycle::JoinProgress;
use crate::world::lifecycle::LocalServer;
use crate::world::sight::interest::Viewpoint;
use crate::world::sight::rooms::InRoom;
use crate::world::sight::rooms::Room;
use crate::world::sight::rooms::RoomContents;
use crate::world::sight::visibility::AlwaysInRange;
use crate::world::sight::visibility::HiddenFrom;
use crate::world::sight::visibility::InRangeOf;
use crate::world::sight::visibility::OnlyVisibleTo;
use crate::world::sight::visibility::RevealTo;
use crate::world::transform::SyncTransform;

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
    registry.register::<NetProfile>();
    registry.register::<Networked>();
    registry.register::<OnlyVisibleTo>();
    registry.register::<OwnedBy>();
    registry.register::<Owns>();
    registry.register::<ResumeSecret>();
    registry.register::<RevealTo>();
    registry.register::<Room>();
    registry.register::<RoomContents>();
    registry.register::<SendInterval>();
    registry.register::<SendPriority>();
    registry.register::<SyncTransform>();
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
    #[cfg(feature = "udp")]
    register_derived::<crate::transport::udp::ListeningOn>(&mut registry);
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
