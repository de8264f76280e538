//! The chat panel: what was said, and a line to type in.

use bevy::{
    input::mouse::{AccumulatedMouseScroll, MouseScrollUnit},
    input_focus::{FocusCause, InputFocus},
    prelude::*,
    text::{EditableText, EditableTextSystems},
};
use netsync::prelude::*;

use super::{MUTED, PANEL, PROBLEM, label, text_field};
use crate::{
    movement::Intent,
    player::{Heard, HeardKind, Voice},
    protocol::RoomList,
};

/// A page has a line of its own, since only that gets text from input methods and the clipboard.
const HAS_ENTRY: bool = cfg!(not(target_family = "wasm"));
const SCROLLBACK: usize = 200;
const HELP: &str = "W S walk   A D turn   Shift run   Space jump   E wave   F ball\nEnter chat   /room NAME change room   Esc leave   F3 network";

#[derive(Component)]
struct Hud;

/// The lines, and how far back the player has scrolled.
#[derive(Component, Default)]
struct Log {
    scrolled: f32,
}

#[derive(Component)]
struct Entry;

#[derive(Component)]
struct RoomsLabel;

pub(super) fn plugin(app: &mut App) {
    app.add_systems(Startup, build)
        .add_systems(
            Update,
            (show_while_playing, scroll, list_rooms.run_if(resource_changed::<RoomList>)),
        )
        // After this frame's typing has reached the field.
        .add_systems(PostUpdate, enter_and_escape.after(EditableTextSystems))
        .add_observer(add_line)
        .add_observer(clear);
    #[cfg(target_family = "wasm")]
    app.add_systems(Startup, example_support::page::take_lines).add_systems(
        Update,
        |mut voice: Voice| {
            while let Some(line) = example_support::page::next_line() {
                voice.submit(&line);
            }
        },
    );
}

fn build(mut commands: Commands) {
    let panel = Node {
        position_type: PositionType::Absolute,
        left: px(12),
        flex_direction: FlexDirection::Column,
        row_gap: px(6),
        padding: px(8).all(),
        border_radius: BorderRadius::all(px(10)),
        ..default()
    };
    let log = Node {
        height: px(128),
        flex_direction: FlexDirection::Column,
        overflow: Overflow::scroll_y(),
        ..default()
    };
    let entry = commands
        .spawn((Entry, text_field("")))
        .entry::<Node>()
        .and_modify(|mut node| {
            node.display = if HAS_ENTRY { Display::Flex } else { Display::None };
        })
        .entity()
        .id();
    commands
        .spawn((
            Hud,
            Node { bottom: px(12), width: px(370), ..panel.clone() },
            BackgroundColor(PANEL),
            children![(Log::default(), log)],
        ))
        .add_child(entry);
    commands.spawn((
        Hud,
        Node { top: px(12), left: auto(), right: px(12), max_width: px(260), ..panel.clone() },
        BackgroundColor(PANEL),
        children![(RoomsLabel, label("", 13.0, MUTED))],
    ));
    commands.spawn((
        Hud,
        Node { top: px(12), ..panel },
        BackgroundColor(PANEL),
        children![label(HELP, 13.0, MUTED)],
    ));
}

fn show_while_playing(avatar: Query<(), With<Intent>>, mut hud: Query<&mut Visibility, With<Hud>>) {
    for mut visibility in &mut hud {
        visibility.set_if_neq(if avatar.is_empty() {
            Visibility::Hidden
        } else {
            Visibility::Inherited
        });
    }
}

fn list_rooms(rooms: Res<RoomList>, mut label: Single<&mut Text, With<RoomsLabel>>) {
    label.0 = rooms.to_string();
}

fn add_line(
    heard: On<Heard>,
    log: Single<(Entity, Option<&Children>), With<Log>>,
    mut commands: Commands,
) {
    let (log, lines) = *log;
    let color = match heard.kind {
        HeardKind::Notice | HeardKind::Earlier => MUTED,
        HeardKind::Problem => PROBLEM,
        HeardKind::Speech(..) => Color::WHITE,
    };
    commands.spawn((
        label(&heard.line, 14.0, color),
        Node { flex_shrink: 0.0, ..default() },
        ChildOf(log),
    ));
    if let Some(lines) = lines.filter(|lines| lines.len() >= SCROLLBACK) {
        commands.entity(lines[0]).despawn();
    }
}

fn clear(_: On<Disconnected>, log: Single<Entity, With<Log>>, mut commands: Commands) {
    commands.entity(*log).despawn_children().insert(Log::default());
}

fn scroll(
    wheel: Res<AccumulatedMouseScroll>,
    keys: Res<ButtonInput<KeyCode>>,
    log: Single<(&mut Log, &ComputedNode, &mut ScrollPosition)>,
) {
    let (mut log, node, mut position) = log.into_inner();
    let pages = i8::from(keys.just_pressed(KeyCode::PageUp))
        - i8::from(keys.just_pressed(KeyCode::PageDown));
    let wheel = wheel.delta.y * if wheel.unit == MouseScrollUnit::Line { 20.0 } else { 1.0 };
    let hidden = ((node.content_size.y - node.size.y) * node.inverse_scale_factor).max(0.0);
    log.scrolled = (log.scrolled + wheel + 100.0 * f32::from(pages)).clamp(0.0, hidden);
    position.y = hidden - log.scrolled;
}

fn enter_and_escape(
    keys: Res<ButtonInput<KeyCode>>,
    mut focus: ResMut<InputFocus>,
    entry: Single<(Entity, &mut EditableText), With<Entry>>,
    mut was_composing: Local<bool>,
    mut voice: Voice,
    mut commands: Commands,
) {
    let (entity, mut entry) = entry.into_inner();
    // These keys belong to the IME while it composes, and in the frame in which it commits.
    if std::mem::replace(&mut *was_composing, entry.is_composing()) || entry.is_composing() {
        return;
    }
    let (enter, escape) = (
        keys.any_just_pressed([KeyCode::Enter, KeyCode::NumpadEnter]),
        keys.just_pressed(KeyCode::Escape),
    );
    match focus.get() == Some(entity) {
        true if enter => {
            voice.submit(&entry.value().to_string());
            entry.clear();
            focus.clear();
        }
        true if escape => focus.clear(),
        false if enter && HAS_ENTRY => {
            debug!("the chat line is open");
            focus.set(entity, FocusCause::Navigated);
        }
        false if escape => commands.disconnect(),
        _ => {}
    }
}
