//! The match in a window.

mod ball;
mod camera;
mod controls;
mod hud;
mod lights;
mod players;
mod stadium;

use bevy::prelude::*;
use example_support::window::overhead::OverheadSystems;
use netsync::prelude::*;

use crate::protocol::Side;

const PANEL: Color = Color::srgba(0.05, 0.07, 0.12, 0.85);

/// In `PostUpdate`: turns the synced state into transforms. The camera follows.
#[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
struct Placing;

pub(crate) fn plugin(app: &mut App) {
    app.configure_sets(
        PostUpdate,
        Placing
            .after(NetSyncSystems::Interpolate)
            .before(OverheadSystems)
            .before(TransformSystems::Propagate),
    )
    .add_plugins((
        ball::plugin,
        camera::plugin,
        controls::plugin,
        hud::plugin,
        lights::plugin,
        players::plugin,
        stadium::plugin,
    ));
}

/// The camera looks towards -Z, so the log's +y, down the screen, is +Z.
fn in_world(spot: Vec2, height: f32) -> Vec3 {
    vec3(spot.x, height, spot.y)
}

/// Turns what faces forward, to -Z, to an angle of the log.
fn facing(angle: f32) -> Quat {
    Quat::from_rotation_y(-angle - std::f32::consts::FRAC_PI_2)
}

fn team_color(side: Side) -> Color {
    match side {
        Side::Left => Color::srgb(1.0, 0.78, 0.1),
        Side::Right => Color::srgb(0.2, 0.55, 1.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_faces_the_way_that_its_angle_points_in_the_log() {
        for angle in [0.0, 1.0, -2.5] {
            let ahead = in_world(Vec2::from_angle(angle), 0.0);
            assert!((facing(angle) * Vec3::NEG_Z).abs_diff_eq(ahead, 1e-5));
        }
    }
}
