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

    /// This many bytes a second. Less than 2,000 counts as 2,000, which a connection needs to work.
    pub const fn bytes_per_second(bytes: u32) -> Self {
        if bytes < Self::MIN.0 { Self::MIN } else { Self(bytes) }
    }

    /// In bytes a second.
    pub(crate) const fn get(self) -> u32 {
        self.0
    }
}

/// On the server: how much an entity matters to a client whose bandwidth is short.
///
/// Each step up makes its `unreliable` fields go four times as often, and puts it earlier in a
/// snapshot.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Reflect)]
#[reflect(Component, Debug, Default)]
#[component(immutable, on_insert = dirty::audience_changed, on_remove = dirty::audience_changed)]
#[non_exhaustive]
#[type_path = "netsync::bandwidth"]
pub enum SendPriority {
    /// Such as birds and debris.
    Low,
    /// As without this component.
    #[default]
    Normal,
    /// Such as players and the ball.
    High,
}

impl SendPriority {
    pub(crate) fn weight(self) -> f32 {
        match self {
            Self::Low => 0.25,
            Self::Normal => 1.0,
            Self::High => 4.0,
        }
    }
}
