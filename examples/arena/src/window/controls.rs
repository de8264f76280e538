//! The keys, the mouse and the camera.

use avian3d::prelude::*;
use bevy::prelude::*;
use example_support::{LinkFlags, Mode, say, window::overhead::OverheadSystems};
use netsync::prelude::*;

use crate::{
    launch::Launch,
    level::{CHEST, Layer},
    protocol::{Controls, Player},
};

/// From here nearly the whole field is in view.
const CAMERA_OFFSET: Vec3 = vec3(0.0, 21.0, 18.0);

/// The links that L goes through, in order of their round trips.
const LINKS: [LinkFlags; 4] = [
    LinkFlags { latency: 0, loss: 0.0 },
    LinkFlags { latency: 60, loss: 0.0 },
    LinkFlags { latency: 150, loss: 2.0 },
    LinkFlags { latency: 300, loss: 10.0 },
];

pub(super) fn plugin(app: &mut App) {
    app.add_systems(Startup, |mut commands: Commands| {
        let eye = Transform::from_translation(CAMERA_OFFSET).looking_at(Vec3::ZERO, Vec3::Y);
        commands.spawn((Camera3d::default(), eye));
    })
    .add_systems(Update, (read_buttons, aim, change_link))
    .add_systems(
        PostUpdate,
        follow
            .after(NetSyncSystems::Interpolate)
            .before(OverheadSystems)
            .before(TransformSystems::Propagate),
    );
}

fn read_buttons(
    keys: Res<ButtonInput<KeyCode>>,
    mouse: Res<ButtonInput<MouseButton>>,
    mut controls: Single<&mut Controls, With<LocallyOwned>>,
) {
    let held = |codes: [KeyCode; 2]| f32::from(keys.any_pressed(codes));
    controls.walk.x =
        held([KeyCode::KeyD, KeyCode::ArrowRight]) - held([KeyCode::KeyA, KeyCode::ArrowLeft]);
    controls.walk.y =
        held([KeyCode::KeyS, KeyCode::ArrowDown]) - held([KeyCode::KeyW, KeyCode::ArrowUp]);
    controls.jump = keys.just_pressed(KeyCode::Space);
    controls.shoot = mouse.pressed(MouseButton::Left) || mouse.just_pressed(MouseButton::Left);
    controls.launch = mouse.just_pressed(MouseButton::Right) || keys.just_pressed(KeyCode::KeyE);
}

/// Aims at what the pointer is on. Over the ground, that is at the height of a chest.
fn aim(
    mine: Single<(Entity, &Transform, &mut Controls), With<LocallyOwned>>,
    window: Single<&Window>,
    camera: Single<(&Camera, &GlobalTransform)>,
    layers: Query<&CollisionLayers>,
    spatial: SpatialQuery,
) {
    let ((me, feet, mut controls), (camera, eye)) = (mine.into_inner(), *camera);
    let Some(ray) =
        window.cursor_position().and_then(|pointer| camera.viewport_to_world(eye, pointer).ok())
    else {
        return;
    };
    let filter =
        SpatialQueryFilter::from_mask(!LayerMask::from(Layer::Fence)).with_excluded_entities([me]);
    let Some(hit) = spatial.cast_ray(ray.origin, ray.direction, 100.0, true, &filter) else {
        return;
    };
    let point = ray.get_point(hit.distance);
    let is_ground = hit.normal.y > 0.9 && layers.get(hit.entity) == Ok(&Layer::Level.layers());
    // A rocket at one's own feet is a way up.
    let is_near = point.distance(feet.translation) < 1.5;
    controls.aim(feet.translation, if is_ground && !is_near { point + CHEST * 0.7 } else { point });
}

fn change_link(
    keys: Res<ButtonInput<KeyCode>>,
    mut launch: ResMut<Launch>,
    mut commands: Commands,
) {
    if keys.just_pressed(KeyCode::KeyL) && launch.flags.mode() == Mode::Join {
        let next =
            LINKS.iter().find(|link| link.latency > launch.link.latency).unwrap_or(&LINKS[0]);
        launch.link = next.clone();
        commands.set_simulated_link(next.link());
        say!("The link adds {} ms and {}% loss", next.latency, next.loss);
    }
}

fn follow(
    mine: Single<&Transform, (With<Player>, With<LocallyOwned>)>,
    mut camera: Single<&mut Transform, (With<Camera>, Without<Player>)>,
    time: Res<Time>,
) {
    let above = mine.translation * vec3(0.3, 0.1, 0.15) + CAMERA_OFFSET;
    camera.translation.smooth_nudge(&above, 8.0, time.delta_secs());
}
