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

const QUIET_TIME: Duration = Duration::from_secs(5);

/// For each topic, when it may be logged again and how often it was not.
#[derive(Resource, Default)]
pub(crate) struct Reports(Mutex<HashMap<u64, (Duration, u64)>>);

/// Logs at most once in a while for each call site and `topic`. No peer may choose the topic.
#[track_caller]
pub(crate) fn error(world: &World, topic: impl Hash, message: Arguments) {
    report(world, Level::Error, FixedHasher.hash_one((Location::caller(), topic)), message);
}

/// As [`error`].
#[track_caller]
pub(crate) fn warn(world: &World, topic: impl Hash, message: Arguments) {
    report(world, Level::Warn, FixedHasher.hash_one((Location::caller(), topic)), message);
}

fn report(world: &World, level: Level, topic: u64, message: Arguments) {
    let mut skipped = 0;
    if let (Some(reports), Some(time)) =
        (world.get_resource::<Reports>(), world.get_resource::<Time<Real>>())
    {
        let mut reports = lock(&reports.0);
        let (next, count) = reports.entry(topic).or_default();
        if time.elapsed() < *next {
            *count += 1;
            return;
        }
        *next = time.elapsed() + QUIET_TIME;
        skipped = std::mem::take(count);
    }
    let message = printable(&message.to_string());
    match skipped {
        0 => log::log!(target: "netsync", level, "{message}"),
        _ => log::log!(target: "netsync", level, "{message} (and {skipped} more like it)"),
    }
}

/// Text that may quote a peer, made safe for a terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
