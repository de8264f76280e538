//! How much a client is sent, and what goes first.

use bevy_ecs::prelude::*;
use bevy_reflect::{Reflect, std_traits::ReflectDefault};

use super::dirty;

/// A rate of data.
///
/// On a client's entity on the server, it replaces the plugin's
/// [`with_bandwidth`](crate::NetSyncPlugin::with_bandwidth) for that client.
#[derive(Component, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Reflect)]
#[reflect(Component, Debug)]
#[component(immutable)]
#[type_path = "netsync::bandwidth"]
pub struct Bandwidth(u32);

impl Bandwidth {
    /// The least that keeps a connection going and leaves room for state: 2,000 bytes a second.
    pub(crate) const MIN: Self = Self(2000);

    /// A rate of this many bytes a second. Less than 2,000 counts as 2,000, which a connection
    /// needs to work.
    pub const fn bytes_per_second(bytes: u32) -> Self {
        if bytes < Self::MIN.0 { Self::MIN } else { Self(bytes) }
    }

    /// The rate in bytes a second.
    pub(crate) const fn get(self) -> u32 {
        self.0
    }
}

/// On the server: how much an entity matters to a client whose bandwidth is short.
///
/// With each step up, its `unreliable` fields are sent four times as often, and it comes earlier in
/// a snapshot.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Reflect)]
#[reflect(Component, Debug, Default)]
#[component(immutable, on_insert = dirty::audience_changed, on_remove = dirty::audience_changed)]
#[non_exhaustive]
#[type_path = "netsync::bandwidth"]
pub enum SendPriority {
    /// For things such as birds and debris.
    Low,
    /// The priority of an entity without this component.
    #[default]
    Normal,
    /// For things such as players and the ball.
    High,
}

impl SendPriority {
    /// How often the entity is sent, relative to one of normal priority.
    pub(crate) fn weight(self) -> f32 {
        match self {
            Self::Low => 0.25,
            Self::Normal => 1.0,
            Self::High => 4.0,
        }
    }
}
