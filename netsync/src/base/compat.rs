//! What differs between the versions of Bevy.

use bevy_ecs::prelude::On;

/// Defines an alias for the trigger of an observer of each lifecycle event, for one component.
macro_rules! lifecycle {
    ($($alias:ident: $event:ident,)*) => {$(
        #[cfg(not(feature = "bevy_0_20"))]
        pub(crate) type $alias<'w, 't, C> = On<'w, 't, bevy_ecs::lifecycle::$event, C>;
        #[cfg(feature = "bevy_0_20")]
        pub(crate) type $alias<'w, 't, C> = On<'w, 't, bevy_ecs::lifecycle::$event<C>>;
    )*};
}

lifecycle! {
    OnAdd: Add,
    OnInsert: Insert,
    OnDiscard: Discard,
    OnRemove: Remove,
    OnDespawn: Despawn,
}
