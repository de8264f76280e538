//! The pitch's measures, in metres.
//!
//! The rules use the log's plane: +x points at the right team's goal, +y is down the screen, and
//! angles are radians from +x towards +y.

use bevy::prelude::*;

/// From the centre spot to a corner.
pub(crate) const HALF: Vec2 = vec2(52.5, 34.0);
/// From the centre spot to a corner of the boards.
pub(crate) const HALF_GROUND: Vec2 = vec2(59.0, 39.0);
pub(crate) const GOAL_WIDTH: f32 = 14.02;
pub(crate) const GOAL_AREA: Vec2 = vec2(5.5, 18.32);
pub(crate) const PENALTY_AREA: Vec2 = vec2(16.5, 40.32);
pub(crate) const PENALTY_SPOT: f32 = 11.0;
pub(crate) const CIRCLE_RADIUS: f32 = 9.15;
