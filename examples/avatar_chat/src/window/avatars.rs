//! Each avatar's figure, name tag and speech bubble, and the ball.

use std::time::Duration;

use bevy::prelude::*;
use example_support::window::{
    figure::{Figures, Pose},
    matte,
    overhead::{Overhead, Overheads},
    player_color,
};
use netsync::prelude::*;

use super::{INK, PANEL, label};
use crate::{
    player::{Heard, HeardKind},
    protocol::{Avatar, Ball, Gait, Waved},
    text,
};

const BUBBLE_TIME: Duration = Duration::from_secs(6);
/// The chat panel has the rest.
const BUBBLE_CHARACTERS: usize = 90;

/// The bubble over an avatar.
#[derive(Component)]
struct Speaks(Entity);

#[derive(Component, Default)]
struct Bubble {
    until: Duration,
}

pub(super) fn plugin(app: &mut App) {
    app.add_observer(appear)
        .add_observer(show_ball)
        .add_observer(disappear)
        .add_observer(speak)
        .add_client_rpc(wave)
        .add_systems(Update, show_bubbles)
        .add_systems(PostUpdate, pose.after(NetSyncSystems::Interpolate));
}

fn appear(
    added: On<Add, InScope>,
    avatars: Query<&Avatar>,
    mut figures: Figures,
    mut commands: Commands,
) {
    let Ok(avatar) = avatars.get(added.entity) else { return };
    figures.dress(added.entity, player_color(avatar.color));
    let column = Node {
        flex_direction: FlexDirection::Column,
        align_items: AlignItems::Center,
        row_gap: px(4),
        width: px(240),
        ..default()
    };
    let overhead = commands.spawn((Overhead(added.entity), column)).id();
    let rounded = |x, y| Node {
        max_width: percent(100),
        padding: UiRect::axes(px(x), px(y)),
        border_radius: BorderRadius::all(px(10)),
        ..default()
    };
    let bubble = commands
        .spawn((
            Bubble::default(),
            rounded(10, 6),
            BackgroundColor(Color::WHITE),
            Visibility::Hidden,
            ChildOf(overhead),
        ))
        .id();
    commands.spawn((
        rounded(8, 1),
        BackgroundColor(PANEL),
        ChildOf(overhead),
        children![label(text::clean(&avatar.name), 14.0, Color::WHITE)],
    ));
    commands.entity(added.entity).insert(Speaks(bubble));
}

fn show_ball(
    added: On<Add, InScope>,
    balls: Query<(), With<Ball>>,
    mut meshes: ResMut<Assets<Mesh>>,
    mut materials: ResMut<Assets<StandardMaterial>>,
    mut commands: Commands,
) {
    if balls.contains(added.entity) {
        let material = MeshMaterial3d(materials.add(matte(Color::srgb(0.95, 0.35, 0.1))));
        let look = (Mesh3d(meshes.add(Sphere::new(0.25))), material);
        commands.entity(added.entity).insert(Visibility::default()).with_child(look);
    }
}

/// On a host, what is in another room still exists, and so does the ball in an avatar's hands.
fn disappear(
    removed: On<Remove, InScope>,
    children: Query<&Children>,
    looks: Query<Entity, Without<Ball>>,
    mut commands: Commands,
) {
    for look in looks.iter_many(children.relationship_sources::<Children>(removed.entity)) {
        commands.entity(look).try_despawn();
    }
    commands.entity(removed.entity).queue_silenced(|mut avatar: EntityWorldMut| {
        avatar.despawn_related::<Overheads>().remove::<Speaks>();
    });
}

fn pose(mut avatars: Query<(&Gait, &SyncTransform, &mut Pose)>) {
    for (&gait, motion, mut pose) in &mut avatars {
        pose.speed = if gait == Gait::Idle { 0.0 } else { motion.velocity().xz().length() };
        (pose.running, pose.jumping) = (gait == Gait::Run, gait == Gait::Jump);
    }
}

fn wave(waved: FromServer<Waved>, mut avatars: Query<(&Avatar, &mut Pose)>) {
    if let Ok((avatar, mut pose)) = avatars.get_mut(waved.target()) {
        debug!("{} waves", text::clean(&avatar.name));
        pose.wave();
    }
}

fn speak(
    heard: On<Heard>,
    time: Res<Time<Real>>,
    speakers: Query<&Speaks>,
    mut commands: Commands,
) {
    let HeardKind::Speech(speaker, words) = &heard.kind else { return };
    let Ok(&Speaks(bubble)) = speakers.get(*speaker) else { return };
    let mut short: String = words.chars().take(BUBBLE_CHARACTERS).collect();
    short.extend((short.len() < words.len()).then_some('…'));
    commands
        .entity(bubble)
        .insert(Bubble { until: time.elapsed() + BUBBLE_TIME })
        .despawn_children()
        .with_child(label(short, 15.0, INK));
}

fn show_bubbles(time: Res<Time<Real>>, mut bubbles: Query<(&Bubble, &mut Visibility)>) {
    for (bubble, mut visibility) in &mut bubbles {
        visibility.set_if_neq(if time.elapsed() < bubble.until {
            Visibility::Inherited
        } else {
            Visibility::Hidden
        });
    }
}
