//! All that depends on avian. The parent module says which avian that is.
//!
//! netsync knows a body by its `Transform`, `SyncVelocity` and `SyncBody`, and avian by components of
//! its own. Either may be written at any time, so each body has a [`ledger`] of what the two last agreed on.
//!
//! - [`roles`] decides what this machine does with a body.
//! - [`pull`] tells avian what has changed, before the game's rules and again before physics.
//! - [`push`] tells netsync what physics has done, or takes that back.

mod handover;
mod ledger;
mod limits;
mod mistakes;
pub(crate) mod plugin;
mod pull;
mod push;
pub(crate) mod rewind;
mod roles;

use super::{
    Direction, Orientation, avian, child_rotation, from_avian, orientation, parry_pose,
    spin_from_avian, spin_to_avian, to_avian,
};
