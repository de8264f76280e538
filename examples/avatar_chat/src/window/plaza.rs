//! The scenery. Each room has it in a season of its own.

use std::f32::consts::{FRAC_PI_2, TAU};

use bevy::{light::NotShadowCaster, prelude::*};
use example_support::window::matte;
use netsync::prelude::*;

use crate::{
    movement::{FOUNTAIN_RADIUS, PLAZA_RADIUS},
    rules::LOBBY,
};

/// The colours of grass and of leaves.
const SEASONS: [(Color, Color); 4] = [
    (Color::srgb(0.42, 0.66, 0.33), Color::srgb(0.24, 0.55, 0.27)),
    (Color::srgb(0.52, 0.72, 0.38), Color::srgb(0.96, 0.64, 0.74)),
    (Color::srgb(0.62, 0.6, 0.3), Color::srgb(0.88, 0.47, 0.16)),
    (Color::srgb(0.88, 0.92, 0.96), Color::srgb(0.6, 0.76, 0.74)),
];

#[derive(Resource)]
struct Greenery([Handle<StandardMaterial>; 2]);

pub(super) fn plugin(app: &mut App) {
    app.add_systems(Startup, build).add_observer(change_season);
}

fn change_season(
    ready: On<RoomReady>,
    rooms: Query<&Room>,
    greenery: Res<Greenery>,
    mut materials: ResMut<Assets<StandardMaterial>>,
) {
    let (grass, leaves) = SEASONS[match rooms.get(ready.room).map_or(LOBBY, Room::name) {
        LOBBY => 0,
        name => 1 + name.bytes().map(usize::from).sum::<usize>() % 3,
    }];
    for (handle, color) in greenery.0.iter().zip([grass, leaves]) {
        if let Some(mut material) = materials.get_mut(handle) {
            material.base_color = color;
        }
    }
}

fn build(
    mut commands: Commands,
    mut meshes: ResMut<Assets<Mesh>>,
    mut materials: ResMut<Assets<StandardMaterial>>,
) {
    let [grass, leaves] = [SEASONS[0].0, SEASONS[0].1].map(|color| materials.add(matte(color)));
    let [paving, path, stone, wood, water] = [
        (0.85, 0.78, 0.66),
        (0.76, 0.66, 0.54),
        (0.72, 0.72, 0.74),
        (0.45, 0.3, 0.2),
        (0.3, 0.65, 0.9),
    ]
    .map(|(red, green, blue)| materials.add(matte(Color::srgb(red, green, blue))));
    commands.insert_resource(Greenery([grass.clone(), leaves.clone()]));

    let mut flat = |mesh: Mesh, material: &Handle<StandardMaterial>, height: f32| {
        let lying =
            Transform::from_xyz(0.0, height, 0.0).with_rotation(Quat::from_rotation_x(-FRAC_PI_2));
        commands.spawn((
            Mesh3d(meshes.add(mesh)),
            MeshMaterial3d(material.clone()),
            lying,
            NotShadowCaster,
        ));
    };
    let ring = |inner, outer| Annulus::new(inner, outer).mesh().resolution(64).build();
    flat(ring(PLAZA_RADIUS, 150.0), &grass, 0.0);
    let bands = [0.0, 3.2, 4.0, 8.0, 8.5, PLAZA_RADIUS - 0.6, PLAZA_RADIUS];
    for (band, material) in bands.windows(2).zip([&paving, &path].into_iter().cycle()) {
        flat(ring(band[0], band[1]), material, 0.0);
    }

    let ball = meshes.add(Sphere::new(1.0).mesh().uv(14, 9));
    let drum = meshes.add(Cylinder::new(1.0, 1.0).mesh().resolution(28));
    let block = meshes.add(Cuboid::from_length(1.0));
    let mut put = |mesh: &Handle<Mesh>,
                   material: &Handle<StandardMaterial>,
                   turn: f32,
                   at: Vec3,
                   size: Vec3| {
        let around = Quat::from_rotation_y(turn * TAU);
        let transform = Transform { translation: around * at, rotation: around, scale: size };
        commands.spawn((Mesh3d(mesh.clone()), MeshMaterial3d(material.clone()), transform));
    };
    let tiers = [
        (&stone, FOUNTAIN_RADIUS, 0.2, 0.4),
        (&water, 1.8, 0.22, 0.4),
        (&stone, 0.22, 0.7, 0.8),
        (&stone, 0.8, 1.1, 0.14),
        (&water, 0.7, 1.12, 0.14),
    ];
    for (material, radius, y, height) in tiers {
        put(&drum, material, 0.0, Vec3::Y * y, vec3(radius, height, radius));
    }
    put(&ball, &water, 0.0, Vec3::Y * 1.35, vec3(0.14, 0.35, 0.14));

    let mut rng = fastrand::Rng::with_seed(4);
    for number in 0..26 {
        let (turn, distance, size) =
            (number as f32 / 26.0, PLAZA_RADIUS + 4.5 + rng.f32() * 9.0, 1.3 + rng.f32());
        put(&drum, &wood, turn, vec3(0.0, size * 0.6, distance), vec3(0.2, size * 1.2, 0.2));
        put(&ball, &leaves, turn, vec3(0.0, size * 1.8, distance), Vec3::splat(size));
        put(&ball, &leaves, turn, vec3(size * 0.5, size * 2.4, distance), Vec3::splat(size * 0.65));
    }
    for number in 0..24 {
        let (turn, edge) = (number as f32 / 24.0, PLAZA_RADIUS + 0.7);
        if number % 4 == 0 {
            put(&block, &wood, turn, vec3(0.0, 0.42, edge), vec3(1.9, 0.1, 0.55));
            put(&block, &wood, turn, vec3(0.0, 0.75, edge + 0.28), vec3(1.9, 0.4, 0.08));
            put(&block, &stone, turn, vec3(0.0, 0.19, edge), vec3(1.4, 0.38, 0.35));
        } else {
            put(&ball, &leaves, turn, vec3(0.0, 0.25, edge), vec3(1.3, 0.6, 0.6));
        }
    }
    for number in 0..9 {
        put(
            &ball,
            &grass,
            number as f32 / 9.0,
            Vec3::Z * 75.0,
            vec3(32.0, 6.0 + rng.f32() * 9.0, 20.0),
        );
    }
}
