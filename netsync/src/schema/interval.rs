//! An entity's own send interval.

use std::time::Duration;

use bevy_ecs::prelude::*;
use bevy_reflect::Reflect;
use netsync_derive::NetSync;

use crate::base::dirty;

/// Overrides the intervals of all the entity's fields, including those that its owner sends. Insert
/// it on the server, at any time.
#[derive(Component, NetSync, Clone, Copy, Debug, PartialEq, Eq, Reflect)]
#[reflect(Component, Debug)]
#[component(immutable, on_insert = dirty::audience_changed)]
#[sync(name = "netsync::SendInterval")]
#[type_path = "netsync::components"]
pub struct SendInterval(#[sync] pub Duration);
