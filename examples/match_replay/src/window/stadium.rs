//! The grass, its lines, the goals and the stands.

use std::f32::consts::{FRAC_PI_2, PI, TAU};

use bevy::{light::NotShadowCaster, prelude::*};
use example_support::window::matte;

use super::{in_world, team_color};
use crate::{pitch::*, protocol::Side};

const LINE_WIDTH: f32 = 0.22;
const GOAL_HEIGHT: f32 = 4.0;
const GOAL_DEPTH: f32 = 2.4;

pub(super) fn plugin(app: &mut App) {
    app.add_systems(Startup, build);
}

/// Many coloured shapes as one mesh.
#[derive(Default)]
struct Model(Option<Mesh>);

impl Model {
    fn add(&mut self, shape: impl Into<Mesh>, place: Transform, color: Color) {
        let shape = shape.into().transformed_by(place);
        let colors = vec![color.to_linear().to_f32_array(); shape.count_vertices()];
        let shape = shape.with_inserted_attribute(Mesh::ATTRIBUTE_COLOR, colors);
        match &mut self.0 {
            Some(mesh) => mesh.merge(&shape).expect("Bevy's shapes have the same attributes"),
            None => self.0 = Some(shape),
        }
    }

    fn patch(&mut self, area: Rect, color: Color) {
        let place = Transform::from_translation(in_world(area.center(), 0.0));
        self.add(Plane3d::new(Vec3::Y, area.half_size()), place, color);
    }

    fn block(&mut self, from: Vec3, to: Vec3, color: Color) {
        let place = Transform::from_translation(from.midpoint(to));
        self.add(Cuboid::from_corners(from, to), place, color);
    }

    /// Along one of the axes.
    fn bar(&mut self, from: Vec3, to: Vec3, radius: f32, color: Color) {
        self.block(from.min(to) - radius, from.max(to) + radius, color);
    }

    fn line(&mut self, from: Vec2, to: Vec2) {
        // A line across the view is foreshortened, and would fall between the pixels.
        let width = LINE_WIDTH * (1.0 + (to - from).normalize().x.abs());
        let half = vec2(from.distance(to) + LINE_WIDTH, width) / 2.0;
        let place = Transform::from_translation(in_world(from.midpoint(to), 0.02))
            .with_rotation(Quat::from_rotation_y(-(to - from).to_angle()));
        self.add(Plane3d::new(Vec3::Y, half), place, Color::WHITE);
    }

    fn path(&mut self, points: &[Vec2]) {
        points.windows(2).for_each(|ends| self.line(ends[0], ends[1]));
    }

    fn arc(&mut self, centre: Vec2, radius: f32, middle: f32, width: f32) {
        let angle = |step: u8| middle + width * (f32::from(step) / 40.0 - 0.5);
        let points = (0..=40).map(|step| centre + Vec2::from_angle(angle(step)) * radius);
        self.path(&points.collect::<Vec<_>>());
    }
}

fn build(
    mut commands: Commands,
    mut meshes: ResMut<Assets<Mesh>>,
    mut materials: ResMut<Assets<StandardMaterial>>,
) {
    let material = MeshMaterial3d(materials.add(matte(Color::WHITE)));
    let [mut ground, mut goals] = [Model::default(), Model::default()];
    grass(&mut ground);
    lines(&mut ground);
    stands(&mut ground);
    [-1.0, 1.0].into_iter().for_each(|end| goal(&mut goals, end));
    commands.spawn_batch(
        ground.0.map(|mesh| (Mesh3d(meshes.add(mesh)), material.clone(), NotShadowCaster)),
    );
    commands.spawn_batch(goals.0.map(|mesh| (Mesh3d(meshes.add(mesh)), material)));
}

fn grass(model: &mut Model) {
    const STRIPE: f32 = HALF.x / 9.0;
    let greens = [Color::srgb(0.2, 0.46, 0.2), Color::srgb(0.24, 0.52, 0.23)];
    for (stripe, green) in (-11..11).zip(greens.into_iter().cycle()) {
        let (x, y) = (stripe as f32 * STRIPE, HALF_GROUND.y + 4.0);
        model.patch(Rect::new(x, -y, x + STRIPE, y), green);
    }
}

fn lines(model: &mut Model) {
    model.line(vec2(0.0, -HALF.y), vec2(0.0, HALF.y));
    model.arc(Vec2::ZERO, CIRCLE_RADIUS, 0.0, TAU);
    model.arc(Vec2::ZERO, 0.12, 0.0, TAU);
    for (end, inwards) in [(-1.0, 0.0), (1.0, PI)] {
        let at = |depth: f32, y: f32| vec2(end * (HALF.x - depth), y);
        model.line(at(0.0, -HALF.y), at(0.0, HALF.y));
        for Vec2 { x: depth, y: width } in [GOAL_AREA, PENALTY_AREA] {
            let y = width / 2.0;
            model.path(&[at(0.0, -y), at(depth, -y), at(depth, y), at(0.0, y)]);
        }
        let spot = at(PENALTY_SPOT, 0.0);
        let outside_the_area = 2.0 * ((PENALTY_AREA.x - PENALTY_SPOT) / CIRCLE_RADIUS).acos();
        model.arc(spot, 0.12, 0.0, TAU);
        model.arc(spot, CIRCLE_RADIUS, inwards, outside_the_area);
        for corner in [at(0.0, -HALF.y), at(0.0, HALF.y)] {
            model.line(corner, corner.with_x(0.0));
            model.arc(corner, 1.0, (-corner.signum()).to_angle(), FRAC_PI_2);
        }
    }
}

fn goal(model: &mut Model, end: f32) {
    let (front, back, side) = (end * HALF.x, end * (HALF.x + GOAL_DEPTH), GOAL_WIDTH / 2.0);
    let (top, net) = (GOAL_HEIGHT, Color::srgb(0.8, 0.82, 0.85));
    model.bar(vec3(front, top, -side), vec3(front, top, side), 0.15, Color::WHITE);
    for z in [-side, side] {
        model.bar(vec3(front, 0.0, z), vec3(front, top, z), 0.15, Color::WHITE);
    }
    for z in (0..=14).map(|cord| (-side).lerp(side, cord as f32 / 14.0)) {
        model.bar(vec3(front, top, z), vec3(back, top, z), 0.03, net);
        model.bar(vec3(back, 0.0, z), vec3(back, top, z), 0.03, net);
    }
    for y in (0..=4).map(|cord| top * cord as f32 / 4.0) {
        model.bar(vec3(back, y, -side), vec3(back, y, side), 0.03, net);
        for z in [-side, side] {
            model.bar(vec3(front, y, z), vec3(back, y, z), 0.03, net);
        }
    }
}

/// Boards on all four sides, and tiers on the three that don't hide the pitch.
fn stands(model: &mut Model) {
    let mut rng = fastrand::Rng::with_seed(1);
    let boards = [Color::srgb(0.1, 0.14, 0.3), Color::srgb(0.85, 0.87, 0.9)];
    for (outwards, tiers) in [(Vec2::NEG_Y, 7), (Vec2::NEG_X, 7), (Vec2::X, 7), (Vec2::Y, 0)] {
        let (distance, half) =
            (HALF_GROUND.dot(outwards.abs()), HALF_GROUND.dot(outwards.perp().abs()));
        let at = |along: f32, back: f32, height: f32| {
            in_world(outwards * (distance + back) + outwards.perp() * along, height)
        };
        for (board, color) in (-6..6).zip(boards.into_iter().cycle()) {
            let [from, to] = [board, board + 1].map(|edge| edge as f32 * half / 6.0);
            model.block(at(from, 0.0, 0.0), at(to, 0.3, 1.2), color);
        }
        for tier in (0..tiers).map(|tier| tier as f32) {
            let (back, height) = (3.0 + tier * 2.2, 1.0 + tier * 1.2);
            let concrete = Color::srgb(0.42, 0.45, 0.5);
            model.block(at(-half, back, 0.0), at(half, back + 2.2, height), concrete);
            for seat in 0..half as u32 {
                let along = seat as f32 * 2.0 - half + 0.3 + rng.f32() * 0.5;
                let side = if at(along, back, 0.0).x < 0.0 { Side::Left } else { Side::Right };
                let coat = match rng.u8(..8) {
                    0..2 => continue,
                    2..6 => team_color(side).darker(rng.f32() * 0.25),
                    _ => Color::hsl(rng.f32() * 360.0, 0.3, 0.3 + rng.f32() * 0.5),
                };
                let skin = Color::hsl(25.0, 0.5, 0.35 + rng.f32() * 0.45);
                let neck = height + 1.0;
                model.block(at(along, back + 0.8, height), at(along + 1.0, back + 1.4, neck), coat);
                model.block(
                    at(along + 0.25, back + 0.8, neck),
                    at(along + 0.75, back + 1.3, neck + 0.55),
                    skin,
                );
            }
        }
    }
}
