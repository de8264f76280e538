//! What a player is told: the server's news, and how often its prediction has been corrected.

use std::{collections::VecDeque, time::Duration};

use bevy::prelude::*;
use example_support::{say, text};
use netsync::prelude::*;

use crate::protocol::{News, Player};

const KEPT_LINES: usize = 5;

/// The latest lines of news, with the real time at which each came.
#[derive(Resource, Default)]
pub(crate) struct Feed(pub(crate) VecDeque<(Duration, String)>);

/// How many confirmations have differed from the prediction: in all, and in the player's own avatar.
#[derive(Resource, Default)]
pub(crate) struct Corrections {
    pub(crate) all: u64,
    pub(crate) own: u64,
    last_steps: [u64; 2],
}

pub(crate) fn plugin(app: &mut App) {
    app.init_resource::<Feed>()
        .init_resource::<Corrections>()
        .add_client_rpc(read_news)
        .add_observer(count_correction)
        .add_observer(sum_up);
}

fn read_news(news: FromServer<News>, time: Res<Time<Real>>, mut feed: ResMut<Feed>) {
    let line = text::clean(&news.0);
    say!("{line}");
    feed.0.push_back((time.elapsed(), line));
    if feed.0.len() > KEPT_LINES {
        feed.0.pop_front();
    }
}

/// One correction has an event for each field that differs.
fn count_correction(
    miss: On<Mispredicted>,
    players: Query<(), With<Player>>,
    mut corrections: ResMut<Corrections>,
) {
    let Corrections { all, own, last_steps: [last_of_all, last_own] } = &mut *corrections;
    *all += u64::from(std::mem::replace(last_of_all, miss.step) != miss.step);
    if players.contains(miss.entity) {
        *own += u64::from(std::mem::replace(last_own, miss.step) != miss.step);
    }
}

fn sum_up(_: On<Disconnected>, corrections: Res<Corrections>) {
    if corrections.all > 0 {
        say!("{} corrections, {} of them of your own avatar", corrections.all, corrections.own);
    }
}
