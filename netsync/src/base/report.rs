//! Logging for what can repeat every tick, or as often as a peer likes.

use std::{
    fmt::Arguments,
    hash::{BuildHasher, Hash},
    panic::Location,
    sync::Mutex,
    time::Duration,
};

use bevy_ecs::prelude::*;
use bevy_platform::{collections::HashMap, hash::FixedHasher};
use bevy_time::{Real, Time};
use log::Level;

use super::lock::lock;

/// How long a topic is not logged again after it was logged.
const QUIET_TIME: Duration = Duration::from_secs(5);

/// The state of each topic that has been logged, by the hash of the topic and its call site.
#[derive(Resource, Default)]
pub(crate) struct LogThrottle(Mutex<HashMap<u64, TopicState>>);

#[derive(Default)]
struct TopicState {
    quiet_until: Duration,
    /// How many messages were left out since the last one that was logged.
    skipped: u64,
}

/// Logs an error, at most once in [`QUIET_TIME`] for each call site and `topic`.
///
/// No peer may choose the topic, since each one is remembered and is logged on its own.
#[track_caller]
pub(crate) fn error(world: &World, topic: impl Hash, message: Arguments) {
    report(world, Level::Error, FixedHasher.hash_one((Location::caller(), topic)), message);
}

/// Logs a warning, under the same rules as [`error`].
#[track_caller]
pub(crate) fn warn(world: &World, topic: impl Hash, message: Arguments) {
    report(world, Level::Warn, FixedHasher.hash_one((Location::caller(), topic)), message);
}

fn report(world: &World, level: Level, topic: u64, message: Arguments) {
    let mut skipped = 0;
    if let Some(reports) = world.get_resource::<LogThrottle>()
        && let Some(time) = world.get_resource::<Time<Real>>()
    {
        let mut topics = lock(&reports.0);
        let state = topics.entry(topic).or_default();
        if time.elapsed() < state.quiet_until {
            state.skipped += 1;
            return;
        }
        state.quiet_until = time.elapsed() + QUIET_TIME;
        skipped = std::mem::take(&mut state.skipped);
    }
    let message = printable(&message.to_string());
    if skipped == 0 {
        log::log!(target: "netsync", level, "{message}");
    } else {
        log::log!(target: "netsync", level, "{message} (and {skipped} more like it)");
    }
}

/// Makes text that may quote a peer safe for a terminal, by blanking its control characters.
pub(crate) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
