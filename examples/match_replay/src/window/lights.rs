//! Day and night. Each spectator chooses for itself.

use bevy::{light::cluster::GlobalClusterSettings, prelude::*};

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
        .add_systems(Startup, cluster_on_the_cpu)
        .add_systems(Update, set_time_of_day.run_if(resource_changed::<Night>))
        .add_systems(PostUpdate, aim.after(Placing).before(TransformSystems::Propagate));
}

/// On the GPU, Bevy leaves square holes in so many wide beams.
fn cluster_on_the_cpu(mut settings: ResMut<GlobalClusterSettings>) {
    settings.gpu_clustering = None;
}

fn set_time_of_day(
    night: Res<Night>,
    mut sun: Single<&mut DirectionalLight>,
    mut ambient: ResMut<GlobalAmbientLight>,
    mut backdrop: ResMut<ClearColor>,
) {
    let moonlight = Color::srgb(0.6, 0.7, 1.0);
    (sun.illuminance, ambient.brightness, sun.color, backdrop.0) = match night.0 {
        true => (500.0, 110.0, moonlight, Color::srgb(0.01, 0.02, 0.05)),
        false => (5000.0, 600.0, Color::WHITE, Color::srgb(0.26, 0.3, 0.36)),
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
                // As bright at the end of any range, and brighter in a narrow beam.
                intensity: 80_000.0 * view.range.powi(2) / outer_angle.sqrt(),
                range: view.range * 1.8,
                inner_angle: outer_angle * 0.85,
                outer_angle,
                ..default()
            };
        }
    }
}
