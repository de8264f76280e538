//! The text on the screen: the score, the players, the news and the state of the link.

use std::time::Duration;

use bevy::prelude::*;
use example_support::{
    Mode, text,
    window::{font, overhead::Overhead},
};
use netsync::prelude::*;

use super::{looks::ShowGhosts, team_color};
use crate::{
    launch::Launch,
    news::{Corrections, Feed},
    protocol::{Player, Score},
};

const NEWS_TIME: Duration = Duration::from_secs(6);
const HELP: &str =
    "WASD run · Space jump · left click beam · right click rocket · G server's poses · L link";

#[derive(Component, Clone, Copy)]
enum Panel {
    Score,
    Players,
    News,
    Link,
}

/// The part of a bar that shows this player's health.
#[derive(Component)]
struct HealthOf(Entity);

pub(super) fn plugin(app: &mut App) {
    app.add_systems(Startup, build)
        .add_observer(add_name_tag)
        .add_systems(Update, (fill_panels, fill_bars));
}

fn build(mut commands: Commands) {
    let panels = [
        (Panel::Score, JustifySelf::Center, AlignSelf::Start, 26.0),
        (Panel::Players, JustifySelf::End, AlignSelf::Start, 14.0),
        (Panel::News, JustifySelf::Start, AlignSelf::Start, 14.0),
        (Panel::Link, JustifySelf::Start, AlignSelf::End, 14.0),
    ];
    for (panel, justify_self, align_self, size) in panels {
        let (margin, padding) = (UiRect::all(px(8)), UiRect::axes(px(8), px(3)));
        let node = Node { justify_self, align_self, margin, padding, ..default() };
        commands.spawn((
            panel,
            node,
            Text::default(),
            font(size),
            BackgroundColor(Color::BLACK.with_alpha(0.6)),
        ));
    }
}

fn add_name_tag(added: On<Add, InScope>, players: Query<&Player>, mut commands: Commands) {
    let Ok(player) = players.get(added.entity) else { return };
    let column = Node {
        flex_direction: FlexDirection::Column,
        align_items: AlignItems::Center,
        ..default()
    };
    let bar = (Node { height: px(5), ..default() }, BackgroundColor(team_color(player.team)));
    commands.spawn((
        Overhead(added.entity),
        column,
        children![
            (Text::new(text::clean(&player.name)), font(13.0)),
            (HealthOf(added.entity), bar)
        ],
    ));
}

fn fill_bars(mut bars: Query<(&HealthOf, &mut Node)>, players: Query<&Player>) {
    for (of, node) in &mut bars {
        let health = players.get(of.0).map_or(0, |player| player.health);
        node.map_unchanged(|node| &mut node.width).set_if_neq(px(f32::from(health) * 0.45));
    }
}

fn fill_panels(
    mut panels: Query<(&Panel, &mut Text, &mut Visibility)>,
    players: Query<&Player, With<InScope>>,
    (score, feed, corrections): (Res<Score>, Res<Feed>, Res<Corrections>),
    (launch, ghosts, time): (Res<Launch>, Res<ShowGhosts>, Res<Time<Real>>),
) {
    for (panel, mut text, mut visibility) in &mut panels {
        let lines: Vec<String> = match panel {
            Panel::Score => vec![format!("Red {} : {} Blue", score.0[0], score.0[1])],
            Panel::Players => {
                let mut players: Vec<_> = players.iter().collect();
                players.sort_by_key(|player| (std::cmp::Reverse(player.knockouts), &player.name));
                let line = |player: &Player| {
                    format!("{}  {} ({})", player.knockouts, text::clean(&player.name), player.team)
                };
                players.into_iter().map(line).collect()
            }
            Panel::News => {
                let recent = feed.0.iter().filter(|(at, _)| time.elapsed() < *at + NEWS_TIME);
                recent.map(|(_, line)| line.clone()).collect()
            }
            Panel::Link => vec![link_line(&launch, &corrections, ghosts.0), HELP.into()],
        };
        visibility.set_if_neq(if lines.is_empty() {
            Visibility::Hidden
        } else {
            Visibility::Inherited
        });
        text.set_if_neq(Text(lines.join("\n")));
    }
}

fn link_line(launch: &Launch, corrections: &Corrections, shows_ghosts: bool) -> String {
    if launch.flags.mode() != Mode::Join {
        return "You are the server, so there is no link and nothing to correct".into();
    }
    let link = format!("The link adds {} ms and {}% loss", launch.link.latency, launch.link.loss);
    if shows_ghosts {
        format!("{link} · {} corrections, {} of your own avatar", corrections.all, corrections.own)
    } else {
        link
    }
}
