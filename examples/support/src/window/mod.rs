//! The window, and what the examples draw in it.

pub mod figure;
pub mod overhead;

use bevy::{
    app::PluginGroupBuilder,
    light::{CascadeShadowConfigBuilder, DirectionalLightShadowMap, ShadowFilteringMethod},
    prelude::*,
    render::renderer::RenderAdapterInfo,
};

/// The colour of the sky, and of the haze on the horizon.
pub const SKY: Color = Color::srgb(0.62, 0.8, 0.95);

pub(crate) fn has_display() -> bool {
    #[cfg(all(unix, not(target_vendor = "apple")))]
    return x11rb::connect(None).is_ok();
    #[cfg(any(not(unix), target_vendor = "apple"))]
    true
}

pub(crate) fn plugins(title: &str) -> PluginGroupBuilder {
    let window = Window {
        title: title.into(),
        resolution: (960, 600).into(),
        canvas: Some("#game".into()),
        fit_canvas_to_parent: true,
        ..default()
    };
    DefaultPlugins.set(WindowPlugin { primary_window: Some(window), ..default() })
}

pub(crate) fn plugin(app: &mut App) {
    app.insert_resource(ClearColor(SKY))
        .insert_resource(GlobalAmbientLight { brightness: 900.0, ..default() })
        .add_plugins((figure::plugin, overhead::plugin))
        .add_systems(PostStartup, spare_a_software_renderer)
        .add_systems(Startup, |mut commands: Commands| {
            commands.spawn((
                DirectionalLight { illuminance: 7000.0, shadow_maps_enabled: true, ..default() },
                CascadeShadowConfigBuilder { num_cascades: 1, maximum_distance: 35.0, ..default() }
                    .build(),
                Transform::from_xyz(4.0, 9.0, 5.0).looking_at(Vec3::ZERO, Vec3::Y),
            ));
        });
}

/// Without a GPU, as in CI, these make the difference between a slide show and a game.
fn spare_a_software_renderer(
    adapter: Res<RenderAdapterInfo>,
    camera: Single<Entity, With<Camera>>,
    mut commands: Commands,
) {
    // Bevy doesn't export the enum.
    if format!("{:?}", adapter.device_type) == "Cpu" || adapter.name.contains("SwiftShader") {
        commands.entity(*camera).insert((Msaa::Off, ShadowFilteringMethod::Hardware2x2));
        commands.insert_resource(DirectionalLightShadowMap { size: 1024 });
    }
}

/// A matte material.
pub fn matte(color: Color) -> StandardMaterial {
    StandardMaterial {
        base_color: color,
        perceptual_roughness: 0.95,
        reflectance: 0.1,
        ..default()
    }
}

/// A colour for each player, far in hue from those of the players around it.
pub fn player_color(id: u64) -> Color {
    const GOLDEN_ANGLE: f32 = 137.5;
    Color::hsl((id % 360) as f32 * GOLDEN_ANGLE % 360.0, 0.7, 0.55)
}

/// The system's own font, which unlike Bevy's covers more than ASCII. A page replaces Bevy's instead.
pub fn font(size: f32) -> TextFont {
    let font = if cfg!(target_family = "wasm") { default() } else { FontSource::SansSerif };
    TextFont { font, font_size: FontSize::Px(size), ..default() }
}
