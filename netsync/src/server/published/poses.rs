//! What the published copy tells about the motion of entities with a `SyncTransform`.

use std::time::Duration;

use bevy_ecs::prelude::*;

use super::Published;
use crate::{
    base::{
        index::{RowIndex, TableIndex},
        time::Millis,
    },
    schema::access::typed,
    server::{clock::ServerClock, motion::meta::ServerMeta},
    world::simulation::pasts::Rewindable,
    world::transform::{placing, pose::Pose, riding, synced::POSE},
};

impl Published {
    pub(crate) fn pose(&self, entity: Entity) -> Option<Pose> {
        let row = self.store.row(entity, self.pose_table)?;
        Some(*self.pose_in(row))
    }

    fn pose_in(&self, row: RowIndex) -> &Pose {
        typed(self.store.tables[self.pose_table].columns[POSE].get(row))
    }

    /// The interval with which a sample has to keep up, if that may be shorter than its own.
    pub(super) fn leader_interval(
        &self,
        world: &World,
        entity: Entity,
        table: TableIndex,
    ) -> Option<Millis> {
        if world.get::<Rewindable>(entity).is_some() || self.under_rewindables.contains(&entity) {
            // All that can be rewound is then shown at one time.
            return Some(self.metas.shortest_interval());
        }
        self.interval_of_support(world, entity, table)
    }

    /// For a pose: the interval of the nearest parent or platform above it that has ever moved. The
    /// two are shown at one time, so the pose is sampled at least as often.
    fn interval_of_support(
        &self,
        world: &World,
        entity: Entity,
        table: TableIndex,
    ) -> Option<Millis> {
        if table != self.pose_table {
            return None;
        }
        let mut above =
            placing::supports(world, entity).filter_map(|support| self.meta(support, table));
        above.find(|meta| meta.has_moved).map(|meta| meta.shared.timing.interval)
    }

    /// For a pose: whether its entity has stepped on or off a platform since it was published.
    pub(super) fn has_new_platform(
        &self,
        world: &World,
        entity: Entity,
        table: TableIndex,
        row: RowIndex,
    ) -> bool {
        table == self.pose_table && riding::has_changed_platform(world, entity, self.pose_in(row))
    }

    /// Notes how fast the entity has gone from its published pose to its `live` one.
    pub(super) fn measure_speed(&mut self, clock: &ServerClock, entity: Entity, live: &Pose) {
        let Some(row) = self.store.row(entity, self.pose_table) else { return };
        let published = *self.pose_in(row);
        let meta = self.metas.get_mut(self.pose_table, row);
        let seconds = time_on_the_way(meta, clock).as_secs_f32();
        // What moves in fixed steps may be compared again before its next one.
        if live.basis == published.basis && seconds > 0.0 && live.transform != published.transform {
            meta.speed =
                live.transform.translation.distance(published.transform.translation) / seconds;
        }
    }

    /// How far the entity would be from its published pose by now, had it kept its speed.
    pub(crate) fn expected_distance(&self, clock: &ServerClock, entity: Entity) -> f32 {
        match self.meta(entity, self.pose_table) {
            Some(meta) if meta.rested_until.is_some() || !meta.shared.timing.is_at_rest() => {
                meta.speed * time_on_the_way(meta, clock).as_secs_f32()
            }
            _ => 0.0,
        }
    }
}

/// How long ago the component left its published values.
fn time_on_the_way(meta: &ServerMeta, clock: &ServerClock) -> Duration {
    let timing = meta.shared.timing;
    let left_at = match meta.rested_until {
        Some(rested_until) => rested_until.into(),
        None if timing.is_at_rest() => clock.last_tick_time,
        None => timing.time.into(),
    };
    clock.now.saturating_sub(left_at)
}
