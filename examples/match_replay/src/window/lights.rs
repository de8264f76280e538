//! Day and night. Each spectator chooses for itself.

use bevy::prelude::*;
use example_support::window::SKY;

use super::Placing;

/// A spotlight's cone must stay under half a turn.
const WIDEST: f32 = 2.95;

#[derive(Resource, Default)]
pub(super) struct Night(pub(super) bool);

/// Lights a player's view at night.
#[derive(Component)]
#[require(SpotLight, Visibility::Hidden)]
pub(super) struct ViewLight {
    color: Color,
    pub(super) width: f32,
    pub(super) range: f32,
}

impl ViewLight {
    pub(super) fn new(team: Color) -> Self {
        Self { color: team.mix(&Color::WHITE, 0.45), width: 1.0, range: 1.0 }
    }
}

pub(super) fn plugin(app: &mut App) {
    app.init_resource::<Night>()
        .add_systems(Update, set_sky.run_if(resource_changed::<Night>))
        .add_systems(PostUpdate, aim.after(Placing).before(TransformSystems::Propagate));
}

fn set_sky(
    night: Res<Night>,
    mut sun: Single<&mut DirectionalLight>,
    mut ambient: ResMut<GlobalAmbientLight>,
    mut sky: ResMut<ClearColor>,
) {
    let moonlight = Color::srgb(0.6, 0.7, 1.0);
    (sun.illuminance, ambient.brightness, sun.color, sky.0) = match night.0 {
        true => (350.0, 70.0, moonlight, Color::srgb(0.01, 0.02, 0.05)),
        false => (5000.0, 600.0, Color::WHITE, SKY),
    };
    (ambient.color, sun.shadow_maps_enabled) = (sun.color, !night.0);
}

fn aim(night: Res<Night>, mut lights: Query<(&ViewLight, &mut SpotLight, &mut Visibility)>) {
    for (view, mut light, mut visibility) in &mut lights {
        visibility.set_if_neq(if night.0 { Visibility::Inherited } else { Visibility::Hidden });
        if night.0 {
            let outer_angle = view.width.clamp(0.1, WIDEST) / 2.0;
            *light = SpotLight {
                color: view.color,
                // The ground gets less with the cube of the distance, as the light grazes it. A
                // narrow beam reaches only the far part.
                intensity: 7000.0 * view.range.powi(3) / outer_angle,
                range: view.range * 1.8,
                inner_angle: outer_angle * 0.85,
                outer_angle,
                ..default()
            };
        }
    }
}
