//! The game in a window.

mod controls;
mod effects;
mod hud;
mod looks;

use bevy::prelude::*;

use crate::protocol::Team;

pub(crate) fn plugin(app: &mut App) {
    app.add_plugins((controls::plugin, effects::plugin, hud::plugin, looks::plugin));
}

fn team_color(team: Team) -> Color {
    match team {
        Team::Red => Color::srgb(0.9, 0.25, 0.2),
        Team::Blue => Color::srgb(0.2, 0.45, 0.95),
    }
}

/// A material that needs no light, and lets some of what is behind it through.
fn glow(color: Color) -> StandardMaterial {
    StandardMaterial { base_color: color, unlit: true, alpha_mode: AlphaMode::Blend, ..default() }
}
