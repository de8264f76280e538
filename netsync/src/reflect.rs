//! Makes the public components and resources known to inspectors.

use bevy_app::App;
use bevy_ecs::reflect::AppTypeRegistry;

pub(crate) fn plugin(app: &mut App) {
    let registry = app.world_mut().get_resource_or_init::<AppTypeRegistry>();
    let mut registry = registry.write();
    macro_rules! register {
        ($($ty:ident),*) => { $(registry.register::<crate::$ty>();)* };
    }
    register!(
        AccountId,
        AlwaysInRange,
        Away,
        Bandwidth,
        ClientId,
        ConnectionState,
        HiddenFrom,
        InRangeOf,
        InRoom,
        InScope,
        JoinProgress,
        KeepOnLeave,
        LevelKey,
        LocalClient,
        LocalServer,
        LocallyOwned,
        NetClock,
        NetProfile,
        NetTraffic,
        Networked,
        OnlyVisibleTo,
        OwnedBy,
        Owner,
        Owns,
        ResumeSecret,
        RevealTo,
        Room,
        RoomContents,
        SendInterval,
        SendPriority,
        SyncTransform,
        Viewpoint
    );
    #[cfg(feature = "udp")]
    register!(ListeningOn);
}
