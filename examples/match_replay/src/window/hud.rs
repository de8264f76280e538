//! The score, the clock, the timeline and the keys.

use bevy::{prelude::*, ui::RelativeCursorPosition};
use example_support::window::font;
use netsync::prelude::*;

use super::{
    PANEL,
    controls::{PRACTICE_HELP, REPLAY_HELP},
    team_color,
};
use crate::protocol::{Playback, Score, Scoreboard, Side};

const MUTED: Color = Color::srgb(0.78, 0.84, 0.93);

/// The bar that a click seeks on.
#[derive(Component)]
#[require(RelativeCursorPosition)]
pub(super) struct Timeline;

#[derive(Component)]
struct Progress;

#[derive(Component)]
struct Connecting;

#[derive(Component, Clone, Copy)]
enum Caption {
    Team(Side),
    Goals,
    Clock,
    Status,
}

pub(super) fn plugin(app: &mut App) {
    app.add_observer(build)
        .add_systems(Startup, |mut commands: Commands| {
            commands.spawn((Connecting, row(px(12), auto()), children![note("Connecting")]));
        })
        .add_systems(Update, refresh.run_if(resource_exists::<Playback>));
}

/// Across the window, with its children in the middle.
fn row(top: Val, bottom: Val) -> Node {
    Node {
        position_type: PositionType::Absolute,
        top,
        bottom,
        width: percent(100),
        justify_content: JustifyContent::Center,
        ..default()
    }
}

fn plate(text: impl Bundle, size: f32, ink: Color, paper: Color) -> impl Bundle {
    let node = Node { padding: UiRect::axes(px(12), px(4)), ..default() };
    let text = (text, font(size), TextColor(ink), TextLayout::justify(Justify::Center));
    (node, BackgroundColor(paper), children![text])
}

fn note(text: &'static str) -> impl Bundle {
    plate(Text::new(text), 13.0, MUTED, PANEL)
}

/// Only now is it known whether the server plays a log.
fn build(
    _: On<WorldReady>,
    playback: Option<Res<Playback>>,
    connecting: Single<Entity, With<Connecting>>,
    mut commands: Commands,
) {
    commands.entity(*connecting).despawn();
    let help = if playback.is_some() { REPLAY_HELP } else { PRACTICE_HELP };
    commands.spawn((
        row(auto(), px(0)),
        BackgroundColor(PANEL),
        children![plate(Text::new(help), 13.0, MUTED, Color::NONE)],
    ));
    if playback.is_none() {
        return;
    }
    let caption = |caption, size, ink, paper| plate((caption, Text::default()), size, ink, paper);
    let team = |side, ink| caption(Caption::Team(side), 18.0, ink, team_color(side).darker(0.08));
    commands.spawn((
        row(px(12), auto()),
        children![
            caption(Caption::Clock, 18.0, Color::BLACK, Color::WHITE),
            team(Side::Left, Color::BLACK),
            caption(Caption::Goals, 18.0, Color::WHITE, PANEL),
            team(Side::Right, Color::WHITE),
        ],
    ));
    commands.spawn((row(px(46), auto()), children![caption(Caption::Status, 13.0, MUTED, PANEL)]));
    commands.spawn((
        Timeline,
        Node { height: px(12), justify_content: JustifyContent::Start, ..row(auto(), px(24)) },
        BackgroundColor(Color::srgba(0.2, 0.24, 0.33, 0.9)),
        children![(Progress, Node::default(), BackgroundColor(MUTED))],
    ));
}

fn refresh(
    playback: Res<Playback>,
    board: If<Res<Scoreboard>>,
    mut progress: Single<&mut Node, With<Progress>>,
    mut captions: Query<(&Caption, &mut Text)>,
) {
    let width = percent(100.0 * playback.frame / f64::from(playback.last_frame.max(1)));
    progress.reborrow().map_unchanged(|node| &mut node.width).set_if_neq(width);
    let Score { teams, goals: [left, right], penalties } = &board.score;
    for (&caption, mut text) in &mut captions {
        text.set_if_neq(Text(match (caption, penalties) {
            (Caption::Team(side), _) => teams[side as usize].clone(),
            (Caption::Goals, None) => format!("{left} - {right}"),
            (Caption::Goals, Some([a, b])) => format!("{left} - {right} ({a} - {b})"),
            (Caption::Clock, _) => format!("{:02}:{:02}", board.seconds / 60, board.seconds % 60),
            (Caption::Status, _) => status(&playback, &board),
        }));
    }
}

/// As `free kick, santa  ·  2x  ·  paused`.
fn status(playback: &Playback, board: &Scoreboard) -> String {
    let [left, right] = &board.score.teams;
    let (call, team) = match board.mode.rsplit_once('_') {
        Some((call, "l")) => (call, format!(", {left}")),
        Some((call, "r")) => (call, format!(", {right}")),
        _ => (board.mode.as_str(), String::new()),
    };
    let parts = [
        (!call.is_empty()).then(|| call.replace('_', " ") + &team),
        Some(format!("{}x", playback.speed)),
        playback.paused.then(|| "paused".into()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("  ·  ")
}
