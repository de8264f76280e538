//! What the level and the things in it look like, and the ghosts that show the server's poses.

use avian3d::prelude::*;
use bevy::{light::NotShadowCaster, prelude::*};
use example_support::{
    say,
    window::{
        figure::{Figures, Pose},
        matte,
    },
};
use netsync::prelude::*;

use super::{glow, team_color};
use crate::{
    level::{self, Block, Paint},
    protocol::{Ball, Crate, Lift, Player, Rocket},
};

#[derive(Resource)]
struct Kit {
    ball: Look,
    band: Look,
    wooden_box: Look,
    lift: Look,
    rocket: Look,
    capsule: Handle<Mesh>,
    ghostly: Handle<StandardMaterial>,
}

type Look = (Mesh3d, MeshMaterial3d<StandardMaterial>);

impl FromWorld for Kit {
    fn from_world(world: &mut World) -> Self {
        let mut look = |mesh: Mesh, material| {
            (Mesh3d(world.add_asset(mesh)), MeshMaterial3d(world.add_asset(material)))
        };
        Self {
            ball: look(Sphere::new(level::BALL_RADIUS).mesh().uv(20, 14), matte(Color::WHITE)),
            band: look(Cylinder::new(level::BALL_RADIUS + 0.005, 0.2).into(), matte(Color::BLACK)),
            wooden_box: look(Cuboid::from_length(0.97).into(), matte(Color::srgb(0.75, 0.5, 0.25))),
            lift: look(Cuboid::new(3.0, 0.36, 3.0).into(), matte(Color::srgb(0.95, 0.8, 0.2))),
            rocket: look(Sphere::new(0.22).mesh().uv(10, 6), glow(Color::srgb(1.0, 0.6, 0.1))),
            capsule: world
                .add_asset(Mesh::from(Capsule3d::new(0.4, 1.0)).translated_by(Vec3::Y * 0.9)),
            ghostly: world.add_asset(glow(Color::srgba(1.0, 0.2, 0.9, 0.4))),
        }
    }
}

/// Whether the ghosts are drawn.
#[derive(Resource, Default)]
pub(super) struct ShowGhosts(pub(super) bool);

/// Stands where the server last confirmed this entity to be.
#[derive(Component)]
#[relationship(relationship_target = Ghosts)]
#[require(Visibility::Hidden, NotShadowCaster)]
struct GhostOf(Entity);

#[derive(Component)]
#[relationship_target(relationship = GhostOf, linked_spawn)]
struct Ghosts(Vec<Entity>);

pub(super) fn plugin(app: &mut App) {
    app.init_resource::<Kit>()
        .init_resource::<ShowGhosts>()
        .add_systems(Startup, draw_lines)
        .add_observer(paint_block)
        .add_observer(dress)
        .add_systems(Update, (animate, toggle_ghosts))
        .add_systems(
            PostUpdate,
            place_ghosts.after(NetSyncSystems::Simulate).before(TransformSystems::Propagate),
        );
}

fn draw_lines(
    mut meshes: ResMut<Assets<Mesh>>,
    mut materials: ResMut<Assets<StandardMaterial>>,
    mut commands: Commands,
) {
    let chalk = MeshMaterial3d(materials.add(matte(Color::WHITE)));
    let mut draw = |mesh: Mesh, x: f32| {
        let lying = Transform::from_xyz(x, 0.01, 0.0).looking_to(Vec3::NEG_Y, Vec3::Z);
        commands.spawn((Mesh3d(meshes.add(mesh)), chalk.clone(), lying, NotShadowCaster));
    };
    draw(Annulus::new(2.9, 3.0).into(), 0.0);
    for x in [-level::FIELD.x, 0.0, level::FIELD.x] {
        draw(Rectangle::new(0.1, 2.0 * level::FIELD.y).into(), x);
    }
}

fn paint_block(
    added: On<Add, Block>,
    blocks: Query<&Block>,
    mut meshes: ResMut<Assets<Mesh>>,
    mut materials: ResMut<Assets<StandardMaterial>>,
    mut commands: Commands,
) {
    let Ok(&Block { size, paint }) = blocks.get(added.entity) else { return };
    let color = match paint {
        Paint::Grass => Color::srgb(0.36, 0.6, 0.32),
        Paint::Stone => Color::srgb(0.7, 0.7, 0.74),
        Paint::Goal(team) => team_color(team),
    };
    let mesh = Mesh3d(meshes.add(Cuboid::from_size(size)));
    commands.entity(added.entity).insert((mesh, MeshMaterial3d(materials.add(matte(color)))));
}

fn dress(
    added: On<Add, InScope>,
    things: Query<AnyOf<(&Player, &Ball, &Crate, &Lift, &Rocket)>>,
    kit: Res<Kit>,
    mut figures: Figures,
    mut commands: Commands,
) {
    let entity = added.entity;
    let Ok((player, ball, wooden_box, lift, _)) = things.get(entity) else { return };
    let mesh = if let Some(player) = player {
        figures.dress(entity, team_color(player.team));
        Mesh3d(kit.capsule.clone())
    } else {
        let look = ball
            .map(|_| &kit.ball)
            .or(wooden_box.map(|_| &kit.wooden_box))
            .or(lift.map(|_| &kit.lift));
        let look = look.unwrap_or(&kit.rocket);
        commands.entity(entity).insert(look.clone());
        look.0.clone()
    };
    if ball.is_some() {
        commands.spawn((kit.band.clone(), ChildOf(entity)));
    }
    commands.spawn((GhostOf(entity), mesh, MeshMaterial3d(kit.ghostly.clone())));
}

fn animate(mut players: Query<(&LinearVelocity, &Transform, &mut Pose)>) {
    for (velocity, place, mut pose) in &mut players {
        pose.speed = velocity.xz().length();
        pose.running = pose.speed > 2.0;
        pose.backing = velocity.dot(*place.forward()) < -2.0;
        pose.jumping = velocity.y.abs() > 1.0;
    }
}

fn toggle_ghosts(keys: Res<ButtonInput<KeyCode>>, mut show: ResMut<ShowGhosts>) {
    if keys.just_pressed(KeyCode::KeyG) {
        show.0 = !show.0;
        say!("The server's poses are {}", if show.0 { "shown" } else { "hidden" });
    }
}

fn place_ghosts(
    mut ghosts: Query<(&GhostOf, &mut Transform, &mut Visibility)>,
    originals: Query<(&SyncTransform, &Transform), Without<GhostOf>>,
    show: Res<ShowGhosts>,
) {
    for (ghost, mut place, mut visibility) in &mut ghosts {
        let confirmed =
            originals.get(ghost.0).ok().filter(|_| show.0).and_then(|(sync, predicted)| {
                sync.confirmed().filter(|confirmed| {
                    confirmed.translation.distance(predicted.translation) > 0.02
                })
            });
        visibility.set_if_neq(if confirmed.is_some() {
            Visibility::Visible
        } else {
            Visibility::Hidden
        });
        if let Some(confirmed) = confirmed {
            *place = confirmed;
        }
    }
}
