//! Each player's figure, number and view.

use std::f32::consts::FRAC_PI_2;

use bevy::{light::NotShadowCaster, platform::collections::HashMap, prelude::*};
use example_support::window::{
    figure::{Figures, Pose},
    font,
    overhead::{Overhead, Overheads},
};
use netsync::prelude::*;

use super::{
    Placing, facing, in_world,
    lights::{Night, ViewLight},
    team_color,
};
use crate::protocol::{Acted, Action, Gait, Player, Side, Stance, Trainee};

/// Over life size, to be seen from the stands.
const SCALE: f32 = 1.7;
const EYES: Vec3 = vec3(0.0, 1.65, -0.3);
/// In metres a second. A jump is faster, and says nothing of the legs.
const MAX_PACE: f32 = 12.0;
/// Of a trainee that dashes or backs on the spot.
const DRILL_PACE: f32 = 6.0;

/// The children that show a player's view.
#[derive(Component)]
struct View {
    fan: Entity,
    light: Entity,
}

/// A fan of unit radius for each whole number of degrees so far.
#[derive(Resource, Default)]
struct Fans(HashMap<u32, Handle<Mesh>>);

pub(super) fn plugin(app: &mut App) {
    app.init_resource::<Fans>()
        .add_observer(appear)
        .add_observer(act)
        .add_hook(field!(Player, takes_part), show_or_hide)
        .add_systems(PostUpdate, (place_figures, place_views, dim_fans).in_set(Placing));
}

fn appear(
    added: On<Add, InScope>,
    players: Query<(&Player, Has<LocallyOwned>)>,
    mut looks: ParamSet<(Figures, ResMut<Assets<StandardMaterial>>)>,
    mut commands: Commands,
) {
    let Ok((&Player { shirt, is_goalie, .. }, is_mine)) = players.get(added.entity) else { return };
    let color = team_color(shirt.side);
    let jersey = match shirt.side {
        Side::Left if is_goalie => Color::srgb(0.95, 0.3, 0.15),
        Side::Right if is_goalie => Color::srgb(0.7, 0.3, 0.9),
        _ => color,
    };
    looks.p0().dress(added.entity, jersey);
    let tint = looks.p1().add(StandardMaterial {
        alpha_mode: AlphaMode::Blend,
        unlit: true,
        ..color.into()
    });
    let child = ChildOf(added.entity);
    let fan = (Mesh3d::default(), MeshMaterial3d(tint), NotShadowCaster, child.clone());
    let view = View {
        fan: commands.spawn(fan).id(),
        light: commands.spawn((ViewLight::new(color), child)).id(),
    };
    commands.entity(added.entity).insert(view);

    let number = format!("{}{}", shirt.number, if is_mine { " (you)" } else { "" });
    let ink = if shirt.side == Side::Left { Color::BLACK } else { Color::WHITE };
    commands.spawn((
        Overhead(added.entity),
        Node {
            padding: UiRect::horizontal(px(4)),
            border_radius: BorderRadius::all(px(7)),
            ..default()
        },
        BackgroundColor(color.darker(0.08)),
        children![(Text(number), font(11.0), TextColor(ink), TextLayout::no_wrap())],
    ));
}

fn show_or_hide(
    takes_part: FieldChange<bool>,
    mut players: Query<(&mut Visibility, &Overheads)>,
    mut nodes: Query<&mut Node>,
) -> Result {
    let Ok((mut visibility, overheads)) = players.get_mut(takes_part.entity) else { return Ok(()) };
    *visibility = if *takes_part.new { Visibility::Inherited } else { Visibility::Hidden };
    for number in overheads.iter() {
        nodes.get_mut(number)?.display =
            if *takes_part.new { Display::Flex } else { Display::None };
    }
    Ok(())
}

fn act(acted: On<Acted>, mut poses: Query<&mut Pose>) {
    match (poses.get_mut(acted.entity), acted.action) {
        (Ok(mut pose), Action::Kick) => pose.kick(),
        (Ok(mut pose), Action::Tackle) => pose.tackle(),
        (Err(_), _) => {}
    }
}

/// A player of a replay has one, and a player on the practice pitch the other.
type Source = AnyOf<(&'static Stance, &'static Trainee)>;

fn stance(source: (Option<&Stance>, Option<&Trainee>), clock: &NetClock) -> Option<Stance> {
    source.0.copied().or(source.1.map(|trainee| trainee.stance(clock)))
}

fn place_figures(
    time: Res<Time>,
    clock: Res<NetClock>,
    mut players: Query<(Source, &Gait, &mut Transform, &mut Pose)>,
) {
    for (source @ (_, trainee), &gait, mut transform, mut pose) in &mut players {
        let Some(stance) = stance(source, &clock) else { continue };
        let translation = in_world(stance.position, 0.0);
        let pace = translation.distance(transform.translation) / time.delta_secs().max(1e-4);
        *transform =
            Transform { translation, rotation: facing(stance.body), scale: Vec3::splat(SCALE) };

        let is_on_its_way = |trainee: &Trainee| !trainee.position.remaining(&clock).is_zero();
        let (gait, pace) = match (gait, trainee.map(is_on_its_way)) {
            (Gait::Idle, Some(true)) => (Gait::Dash, pace),
            (Gait::Idle, _) => (gait, 0.0),
            (_, Some(false)) => (gait, DRILL_PACE),
            _ => (gait, pace),
        };
        (pose.running, pose.backing) = (gait == Gait::Dash, gait == Gait::Backing);
        (pose.speed, pose.neck) = (pace.min(MAX_PACE) / SCALE, -stance.neck);
    }
}

fn place_views(
    clock: Res<NetClock>,
    players: Query<(Source, &View)>,
    mut fans: Query<(&mut Mesh3d, &mut Transform), Without<ViewLight>>,
    mut lights: Query<(&mut ViewLight, &mut Transform)>,
    mut shapes: ResMut<Fans>,
    mut meshes: ResMut<Assets<Mesh>>,
) -> Result {
    for (source, view) in &players {
        let Some(Stance { neck, view_width, view_range, .. }) = stance(source, &clock) else {
            continue;
        };
        let turn = Quat::from_rotation_y(-neck);
        // While a packet is late, an extrapolated width can pass its limits.
        let degrees = view_width.to_degrees().clamp(1.0, 360.0).round() as u32;
        let shape = shapes.0.entry(degrees).or_insert_with(|| meshes.add(fan(degrees)));
        let (mut mesh, mut transform) = fans.get_mut(view.fan)?;
        mesh.set_if_neq(Mesh3d(shape.clone()));
        *transform = Transform {
            translation: Vec3::Y * 0.04,
            rotation: turn * Quat::from_rotation_x(-FRAC_PI_2),
            scale: Vec3::splat(view_range / SCALE),
        };
        let (mut light, mut transform) = lights.get_mut(view.light)?;
        (light.width, light.range) = (view_width, view_range);
        // A level beam would reach the grass only far off, unless it is wide.
        let to_the_far_edge = (SCALE * EYES.y / view_range).atan();
        let dip = Quat::from_rotation_x(-to_the_far_edge * (view_width / 2.0).cos().max(0.0));
        *transform = Transform::from_translation(turn * EYES).with_rotation(turn * dip);
    }
    Ok(())
}

/// At night the spotlights take over.
fn dim_fans(
    night: Res<Night>,
    views: Query<Ref<View>>,
    fans: Query<&MeshMaterial3d<StandardMaterial>>,
    mut materials: ResMut<Assets<StandardMaterial>>,
) -> Result {
    for view in views.iter().filter(|view| view.is_added() || night.is_changed()) {
        if let Some(mut tint) = materials.get_mut(fans.get(view.fan)?) {
            tint.base_color.set_alpha(if night.0 { 0.06 } else { 0.45 });
        }
    }
    Ok(())
}

/// It fades from the player's feet outwards.
fn fan(degrees: u32) -> Mesh {
    let mesh = CircularSector::from_degrees(1.0, degrees as f32).mesh().resolution(20).build();
    let alpha = |vertex| if vertex == 0 { 1.0 } else { 0.2 };
    let colors: Vec<_> = (0..mesh.count_vertices()).map(|at| [1.0, 1.0, 1.0, alpha(at)]).collect();
    mesh.with_inserted_attribute(Mesh::ATTRIBUTE_COLOR, colors)
}
