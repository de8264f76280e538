//! The counts by which a client and the server agree on predicted spawns and teleports.
//!
//! A predicted spawn has a *key*, which follows from its spawner's key and from how many entities that
//! has spawned before. The step has no part in it, so the key still matches if a press counts late.

use bevy_ecs::prelude::*;
use netsync_derive::NetSync;

use crate::{base::report, wire::confirmation::Counts};

/// Keeps the [`Counts`] of a predicted entity. Its key is zero until it has been given one.
#[derive(Component, Default)]
pub(crate) struct Tally(pub(crate) Counts);

/// Tells an owner which of its predicted spawns the entity is.
#[derive(Component, NetSync)]
#[sync(name = "netsync::SpawnKey", private)]
pub(crate) struct SpawnKey(#[sync] pub(crate) u32);

/// Mixes two numbers into a key. It must give the same on every machine.
fn key_of(first: u32, second: u32) -> u32 {
    let product =
        (u64::from(first) << u32::BITS | u64::from(second)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (product ^ product >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    ((mixed >> u32::BITS) as u32).max(1)
}

/// The entity's counts. On a server, one that nothing has spawned takes its key from its id.
pub(crate) fn counts(world: &World, entity: Entity) -> Counts {
    let counts = world.get::<Tally>(entity).map(|tally| tally.0).unwrap_or_default();
    if counts.key != 0 {
        return counts;
    }
    Counts { key: key_of(entity.index_u32(), entity.generation().to_bits()), ..counts }
}

/// Counts a spawn, and returns the counts of the new entity.
pub(crate) fn count_spawn(world: &mut World, spawner: Entity) -> Counts {
    let Counts { key, spawns, .. } = counts(world, spawner);
    if let Some(mut tally) = world.get_mut::<Tally>(spawner) {
        tally.0.spawns = spawns.wrapping_add(1);
    }
    Counts { key: key_of(key, spawns), ..Counts::default() }
}

pub(crate) fn count_jump(world: &mut World, entity: Entity) {
    if let Some(mut tally) = world.get_mut::<Tally>(entity) {
        tally.0.jumps = tally.0.jumps.wrapping_add(1);
    }
}

/// Logs that an entity which is despawned has been asked to spawn another.
pub(crate) fn report_despawned(world: &World, spawner: Entity) {
    let problem = format_args!(
        "can't call `spawn_predicted` on {spawner}, which is despawned; spawn before you despawn"
    );
    report::error(world, (), problem);
}
