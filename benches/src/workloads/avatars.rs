//! `movers` as most games write it: through a default `SyncTransform`, which clients interpolate.

use bevy::prelude::*;
use bevy_replicon::prelude::{AppRuleExt, ServerSystems};
use netsync::prelude::{Networked, SyncTransform};

use super::{Game, movers};
use crate::libraries::Library;

/// bevy_replicon sends at the same 10 Hz, and doesn't interpolate.
fn send_every_third_tick(app: &mut App) {
    let is_due = |mut ticks: Local<u32>| {
        *ticks += 1;
        ticks.is_multiple_of(3)
    };
    app.configure_sets(PostUpdate, ServerSystems::IncrementTick.run_if(is_due));
}

pub(super) fn game(library: Library) -> Game {
    // An interpolated entity is shown late on purpose.
    let plain = Game { timed_fields: ..0, ..movers::game(library) };
    match library {
        Library::Replicon => {
            Game { register: |app| send_every_third_tick(app.replicate::<Transform>()), ..plain }
        }
        Library::RepliconTuned => Game {
            register: |app| send_every_third_tick(app.replicate_as::<Transform, movers::Packed>()),
            ..plain
        },
        _ => Game {
            register: |_| {},
            spawn: |world, key| {
                world
                    .spawn((
                        Networked,
                        SyncTransform::default(),
                        Transform::from_translation(movers::start(key)),
                    ))
                    .id()
            },
            ..plain
        },
    }
}
