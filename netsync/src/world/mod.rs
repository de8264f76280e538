//! What a game sees in its `World`: components, events and configs, and the systems that keep them
//! consistent on both sides.

pub(crate) mod bans;
pub(crate) mod components;
pub(crate) mod config;
pub(crate) mod dialler;
pub(crate) mod disabling;
pub(crate) mod hierarchy;
pub(crate) mod level;
pub(crate) mod lifecycle;
pub(crate) mod moves;
pub(crate) mod resources;
pub(crate) mod sight;
pub(crate) mod simulation;
pub(crate) mod steps;
pub(crate) mod transform;
pub(crate) mod tween;
