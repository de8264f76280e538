//! F3: where the bytes go, as netsync's own table and a graph of the last minute.

use std::collections::VecDeque;

use bevy::prelude::*;
use netsync::prelude::*;

use super::{MUTED, PANEL, label};

const SECONDS: usize = 60;
/// Of what is sent, and of what is received.
const COLORS: [Color; 2] = [Color::srgb(1.0, 0.72, 0.3), Color::srgb(0.4, 0.8, 1.0)];

/// Holds the bytes of each second, the latest first.
#[derive(Component, Default)]
struct Panel(VecDeque<[f64; 2]>);

#[derive(Component)]
struct Table;

#[derive(Component)]
struct Scale;

#[derive(Component)]
struct Bar {
    age: usize,
    direction: usize,
}

pub(super) fn plugin(app: &mut App) {
    app.add_systems(
        Update,
        (toggle, show.run_if(resource_exists_and_changed::<NetProfile>)).chain(),
    );
}

fn toggle(
    keys: Res<ButtonInput<KeyCode>>,
    panel: Option<Single<Entity, With<Panel>>>,
    mut commands: Commands,
) {
    match panel {
        _ if !keys.just_pressed(KeyCode::F3) => {}
        Some(panel) => {
            commands.remove_resource::<NetProfile>();
            commands.entity(*panel).despawn();
        }
        None => {
            commands.init_resource::<NetProfile>();
            commands.spawn(layout());
        }
    }
}

fn layout() -> impl Bundle {
    let bar = |at: usize| {
        let node = Node { flex_grow: 1.0, height: px(0), ..default() };
        (
            Bar { age: SECONDS - 1 - at / 2, direction: at % 2 },
            node,
            BackgroundColor(COLORS[at % 2]),
        )
    };
    let panel = Node {
        position_type: PositionType::Absolute,
        right: px(12),
        bottom: px(12),
        flex_direction: FlexDirection::Column,
        row_gap: px(6),
        padding: px(8).all(),
        border_radius: BorderRadius::all(px(10)),
        ..default()
    };
    // Bevy's own font has a fixed width.
    let font = TextFont { font_size: FontSize::Px(12.0), ..default() };
    let legend = children![
        label("out", 12.0, COLORS[0]),
        label("in", 12.0, COLORS[1]),
        (Scale, label("", 12.0, MUTED))
    ];
    let bars = Children::spawn(SpawnIter((0..2 * SECONDS).map(bar)));
    let parts = children![
        (Table, Text::default(), font, TextLayout::no_wrap()),
        (Node { column_gap: px(10), ..default() }, legend),
        (Node { height: px(60), align_items: AlignItems::End, ..default() }, bars),
    ];
    (Panel::default(), panel, BackgroundColor(PANEL), parts)
}

fn show(
    profile: Res<NetProfile>,
    mut history: Single<&mut Panel>,
    mut table: Single<&mut Text, With<Table>>,
    mut scale: Single<&mut Text, (With<Scale>, Without<Table>)>,
    mut bars: Query<(&Bar, &mut Node)>,
) {
    table.0 = profile.to_string();
    debug!("the profile is\n{}", table.0);
    history.0.push_front([profile.sent.bytes, profile.received.bytes]);
    history.0.truncate(SECONDS);
    let peak = history.0.iter().flatten().fold(1.0, |peak, &bytes| f64::max(peak, bytes));
    scale.0 = format!("the last minute, up to {:.1} kB a second", peak / 1000.0);
    for (bar, mut node) in &mut bars {
        let bytes = history.0.get(bar.age).map_or(0.0, |second| second[bar.direction]);
        node.height = percent(100.0 * bytes / peak);
    }
}
