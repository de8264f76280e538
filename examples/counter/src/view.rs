//! Shows the counters: as numbers over figures, or as lines in the terminal.

use std::f32::consts::PI;

use bevy::prelude::*;
use example_support::{
    Screen, say,
    window::{
        figure::{Figures, Pose},
        matte,
        overhead::Overhead,
        player_color,
    },
};
use netsync::prelude::*;

use crate::rules::Counter;

/// The text over a counter's figure.
#[derive(Component)]
pub(crate) struct Number(Entity);

pub(crate) fn plugin(app: &mut App) {
    if *app.world().resource::<Screen>() == Screen::Window {
        app.add_observer(add_figure).add_systems(Startup, set_stage).add_systems(Update, line_up);
    }
    // A dedicated server has no player, and so runs no hook.
    app.add_systems(Update, print_on_server.run_if(is_server.and_then(not(is_client))));
}

/// The hook of `Counter::count`. It also runs for the first value, so a late joiner needs no more.
pub(crate) fn show_count(
    change: FieldChange<u32>,
    owners: Query<&Owner>,
    mut figures: Query<(&Number, &mut Pose)>,
    mut texts: Query<&mut Text>,
) -> Result {
    // On a host, a player who counts and leaves at once is gone by now.
    let Ok(owner) = owners.get(change.entity) else { return Ok(()) };
    say!("player {}: {}", owner.id(), change.new);
    if let Ok((number, mut pose)) = figures.get_mut(change.entity) {
        texts.get_mut(number.0)?.0 = change.new.to_string();
        if change.is_live() {
            pose.wave();
        }
    }
    Ok(())
}

fn print_on_server(counters: Query<(&Owner, &Counter), Changed<Counter>>) {
    for (owner, counter) in &counters {
        say!("player {}: {}", owner.id(), counter.count);
    }
}

fn add_figure(
    added: On<Add, InScope>,
    players: Query<(&Owner, Has<LocallyOwned>), With<Counter>>,
    mut figures: Figures,
    mut commands: Commands,
) {
    let Ok((owner, mine)) = players.get(added.entity) else { return };
    figures.dress(added.entity, player_color(owner.id().get()));
    let text =
        |text: String, size| (Text(text), TextFont::from_font_size(size), TextColor(Color::BLACK));
    let column = Node {
        flex_direction: FlexDirection::Column,
        align_items: AlignItems::Center,
        ..default()
    };
    let label = commands.spawn((Overhead(added.entity), column)).id();
    let number = commands.spawn((text(String::new(), 56.0), ChildOf(label))).id();
    let you = if mine { " (you)" } else { "" };
    commands.spawn((text(format!("player {}{you}", owner.id()), 16.0), ChildOf(label)));
    commands.entity(added.entity).insert(Number(number));
}

fn set_stage(
    mut commands: Commands,
    mut meshes: ResMut<Assets<Mesh>>,
    mut materials: ResMut<Assets<StandardMaterial>>,
) {
    commands.spawn(Camera3d::default());
    let grass = materials.add(matte(Color::srgb(0.42, 0.66, 0.36)));
    commands.spawn((
        Mesh3d(meshes.add(Plane3d::new(Vec3::Y, vec2(200.0, 3.0)))),
        MeshMaterial3d(grass),
    ));
    commands.spawn((
        Text::new("Space counts up"),
        TextColor(Color::BLACK),
        Node { position_type: PositionType::Absolute, left: px(16), top: px(12), ..default() },
    ));
}

/// Puts the figures in a row by id, and backs the camera off until all are in view.
fn line_up(
    mut figures: Query<(&Owner, &mut Transform)>,
    mut camera: Single<&mut Transform, (With<Camera>, Without<Owner>)>,
) {
    const SPACING: f32 = 1.8;
    let width = figures.count().saturating_sub(1) as f32 * SPACING;
    for (place, (_, mut transform)) in
        figures.iter_mut().sort_by_key::<&Owner, _>(|owner| owner.id()).enumerate()
    {
        *transform = Transform::from_xyz(place as f32 * SPACING - width / 2.0, 0.0, 0.0)
            .with_rotation(Quat::from_rotation_y(PI));
    }
    **camera = Transform::from_xyz(0.0, 2.0, 5.0 + width * 0.7).looking_at(Vec3::Y * 1.4, Vec3::Y);
}
