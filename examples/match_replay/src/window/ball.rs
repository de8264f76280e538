//! The ball, which rolls the way it travels.

use bevy::prelude::*;
use example_support::window::matte;
use netsync::prelude::*;

use super::{Placing, in_world};
use crate::protocol::{Ball, PracticeBall};

/// Far over life size, to be seen from the stands.
const RADIUS: f32 = 0.45;

pub(super) fn plugin(app: &mut App) {
    app.add_observer(appear).add_systems(PostUpdate, place.in_set(Placing));
}

fn appear(
    added: On<Add, InScope>,
    balls: Query<(), Or<(With<Ball>, With<PracticeBall>)>>,
    mut meshes: ResMut<Assets<Mesh>>,
    mut materials: ResMut<Assets<StandardMaterial>>,
    mut commands: Commands,
) {
    if balls.contains(added.entity) {
        // It glows a little, so that the night doesn't lose it.
        let leather = StandardMaterial { emissive: LinearRgba::gray(0.1), ..matte(Color::WHITE) };
        let look = (Mesh3d(meshes.add(patched_sphere())), MeshMaterial3d(materials.add(leather)));
        commands.entity(added.entity).insert((look, Visibility::default()));
    }
}

/// White, with a dark patch at each corner of an icosahedron.
fn patched_sphere() -> Mesh {
    const GOLDEN_RATIO: f32 = 1.618;
    let corner = vec3(0.0, 1.0, GOLDEN_RATIO).normalize();
    let mesh = Sphere::new(RADIUS).mesh().uv(36, 24);
    let normals = mesh.attribute(Mesh::ATTRIBUTE_NORMAL).and_then(|normals| normals.as_float3());
    let color = |&normal: &[f32; 3]| {
        let is_near = |corner: Vec3| Vec3::from(normal).abs().dot(corner) > 0.94;
        let is_patch = [corner, corner.yzx(), corner.zxy()].into_iter().any(is_near);
        LinearRgba::gray(if is_patch { 0.01 } else { 1.0 }).to_f32_array()
    };
    let colors: Vec<_> = normals.unwrap_or_default().iter().map(color).collect();
    mesh.with_inserted_attribute(Mesh::ATTRIBUTE_COLOR, colors)
}

fn place(clock: Res<NetClock>, ball: Single<(AnyOf<(&Ball, &PracticeBall)>, &mut Transform)>) {
    let ((replayed, practice), mut transform) = ball.into_inner();
    let spot = replayed.map(|ball| ball.position);
    if let Some(spot) = spot.or(practice.map(|ball| ball.position.value(&clock))) {
        roll(&mut transform, in_world(spot, RADIUS));
    }
}

fn roll(ball: &mut Transform, to: Vec3) {
    let turn = Quat::from_scaled_axis(Vec3::Y.cross(to - ball.translation) / RADIUS);
    (ball.translation, ball.rotation) = (to, (turn * ball.rotation).normalize());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quarter_of_its_girth_brings_the_top_of_the_ball_to_the_front() {
        let way = vec3(0.6, 0.0, -0.8);
        let mut ball = Transform::from_rotation(Quat::from_rotation_y(1.0));
        roll(&mut ball, way * RADIUS * std::f32::consts::FRAC_PI_2);
        assert!(ball.up().abs_diff_eq(way, 1e-5));
    }
}
