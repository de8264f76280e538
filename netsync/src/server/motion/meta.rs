//! For each component that moves or that an owner writes: who writes it, when it was sampled,
//! and its place in the motion lane.

use std::time::Duration;

use bevy_ecs::prelude::*;
use typed_index_collections::TiVec;

use super::blocks::Blocks;
use crate::{
    base::{
        ids::ClientId,
        index::{RowIndex, TableIndex},
        settings::Settings,
        time::Millis,
    },
    schema::{component::ComponentType, store::Row},
    server::{clock::ServerClock, groups::GroupId},
    wire::{
        mask::Mask,
        motion_meta::MotionMeta,
        slot::{SlotField, SlotPosition},
    },
    world::components::{LocalClient, OwnedBy},
};

/// Why a component is sent whole on the state lane, from the weakest reason to the strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Force {
    /// The motion lane may not get its last values across in time.
    Despawn,
    Overrule,
    Teleport,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct ServerMeta {
    pub(crate) shared: MotionMeta,
    /// Of the owner's last accepted write of unreliable fields.
    pub(crate) sequence: u64,
    /// The time of its last accepted write of reliable fields, and of unreliable ones.
    pub(crate) written_at: [Millis; 2],
    /// The last tick before it left its rest, while the sample that says so is not due yet.
    set_out: Option<Millis>,
}

/// One look at a component by the server.
pub(crate) struct Capture {
    pub(crate) entity: Entity,
    pub(crate) is_new: bool,
    pub(crate) examined: Mask,
    pub(crate) changed: Mask,
    pub(crate) force: Option<Force>,
}

/// What follows from a [`Capture`].
#[derive(Default)]
pub(crate) struct Sequel {
    pub(crate) send_whole: bool,
    /// It is on the move, so a look that finds no change will be news.
    pub(crate) look_again: bool,
}

pub(crate) struct MotionMetas {
    /// By table and row; empty for a table that is not tracked.
    metas: TiVec<TableIndex, TiVec<RowIndex, ServerMeta>>,
    pub(crate) blocks: Blocks,
    epochs: u64,
    tick_interval: Duration,
}

/// The remote client that may write the component now.
pub(crate) fn writer(world: &World, entity: Entity, ty: &ComponentType) -> Option<ClientId> {
    let opted_out =
        || ty.storage.overrides.and_then(|of| of(world, entity)).is_some_and(|own| !own.from_owner);
    if ty.roles.from_owner.is_empty() || opted_out() {
        return None;
    }
    let owner = world.get::<OwnedBy>(entity).and_then(|owner| world.get::<ClientId>(owner.0));
    // A host's own player writes to the server's world itself.
    let local = world.get_resource::<LocalClient>().map(LocalClient::id);
    owner.filter(|&&id| Some(id) != local).copied()
}

impl MotionMetas {
    pub(crate) fn new(tables: usize, settings: &Settings) -> Self {
        Self {
            metas: vec![TiVec::new(); tables].into(),
            blocks: Blocks::new(settings.first_count()),
            epochs: settings.first_count(),
            tick_interval: settings.send_interval,
        }
    }

    pub(crate) fn get(&self, table: TableIndex, row: RowIndex) -> Option<&ServerMeta> {
        self.metas[table].get(row)
    }

    pub(crate) fn get_mut(&mut self, table: TableIndex, row: RowIndex) -> &mut ServerMeta {
        let metas = &mut self.metas[table];
        if metas.next_key() <= row {
            metas.resize(usize::from(row) + 1, ServerMeta::default());
        }
        &mut metas[row]
    }

    pub(crate) fn follow(
        &mut self,
        world: &World,
        clock: &ServerClock,
        ty: &ComponentType,
        table: TableIndex,
        row: Row,
        capture: Capture,
    ) -> Sequel {
        let Capture { entity, is_new, examined, changed, force } = capture;
        // Most of what moves has no owner and no timing.
        if !is_new && force.is_none() && ty.roles.from_owner.or(ty.roles.interpolated).is_empty() {
            if changed.meets(ty.roles.unreliable) {
                self.fill_slot(ty, table, row, true);
            }
            return Sequel::default();
        }
        let (roles, now, writer) = (ty.roles, clock.millis(), writer(world, entity, ty));
        let (next_epoch, tick_interval, last_tick) =
            (self.epochs + 1, self.tick_interval, Millis::from(clock.last_tick_time));
        let meta = self.get_mut(table, row.row);
        if is_new {
            *meta = ServerMeta::default();
        }
        // The owner's own writes are in the copy already, so any change is the server's.
        let takes_over = is_new
            || writer != meta.shared.writer
            || writer.is_some()
                && (changed.meets(roles.from_owner) || force >= Some(Force::Overrule));
        if takes_over {
            (meta.shared.writer, meta.shared.epoch) = (writer, next_epoch);
            // Time that the owner has claimed already stays spent.
            (meta.sequence, meta.written_at) = (0, meta.written_at.map(|time| time.max(now)));
        }

        let mut sequel = Sequel { send_whole: takes_over, look_again: false };
        let mut resampled = false;
        if !roles.interpolated.is_empty() {
            let timing = &mut meta.shared.timing;
            let (before, owner_samples) = (*timing, writer.is_some() && roles.owner_moves_it());
            timing.interval = ty.sample_interval(world, entity, roles.interpolated, tick_interval);
            timing.jumps += u64::from(force == Some(Force::Teleport));
            if is_new || force == Some(Force::Teleport) || takes_over && roles.owner_moves_it() {
                timing.rest(now);
            } else if changed.meets(roles.interpolated) {
                timing.moved(now, meta.set_out.unwrap_or(last_tick));
            } else if examined.meets(roles.interpolated) && !owner_samples {
                timing.stayed(now);
            }
            if examined.meets(roles.interpolated) {
                meta.set_out = None;
            }
            // Its last sample is not to be extrapolated.
            if force == Some(Force::Despawn) {
                timing.still_until = timing.time;
            }
            resampled = timing.time != before.time;
            sequel.look_again = !timing.is_at_rest() && !owner_samples;
            sequel.send_whole |= force == Some(Force::Teleport);
        }
        sequel.send_whole |= force == Some(Force::Despawn) && !roles.unreliable.is_empty();
        self.epochs += u64::from(takes_over);
        if resampled || changed.meets(roles.unreliable) {
            self.fill_slot(ty, table, row, true);
        }
        sequel
    }

    /// Notes when a resting component starts to move, so that it is shown starting then and not an
    /// interval before its first sample.
    pub(crate) fn watch_for_start(
        &mut self,
        world: &World,
        clock: &ServerClock,
        entity: Entity,
        ty: &ComponentType,
        table: TableIndex,
        row: Row,
    ) {
        let last_tick = Millis::from(clock.last_tick_time);
        let meta = self.get_mut(table, row.row);
        if meta.shared.timing.is_at_rest() && meta.set_out.is_none() {
            let moved = ty.read(world, entity, |live| {
                !ty.differing(ty.roles.interpolated, row, live).is_empty()
            });
            meta.set_out = moved.filter(|&moved| moved).map(|_| last_tick);
        }
    }

    pub(crate) fn warm(&self, table: TableIndex, rows: impl Iterator<Item = RowIndex>) {
        self.blocks.warm(rows.filter_map(|row| self.metas[table].get(row)?.shared.slot));
    }

    /// Gives the component a slot in its group, unless it has one or needs none.
    pub(crate) fn place(
        &mut self,
        ty: &ComponentType,
        table: TableIndex,
        row: Row,
        group: GroupId,
    ) {
        if ty.roles.unreliable.is_empty() || self.get_mut(table, row.row).shared.slot.is_some() {
            return;
        }
        let shape = ty.slot_layout.shape();
        let bytes = || {
            let mut blobs = Vec::new();
            let fields = ty.roles.unreliable.iter().filter(|&field| ty.fields[field].codes == 0);
            fields.for_each(|field| row.columns[field].encode(row.row, &mut blobs));
            // Values grow, and most numbers are far under three bytes.
            blobs.len() * 5 / 4 + 2 * shape.blobs + 5 * shape.numbers / 2
        };
        self.get_mut(table, row.row).shared.slot =
            Some(self.blocks.occupy(group, table, shape, bytes));
        self.fill_slot(ty, table, row, false);
    }

    pub(crate) fn vacate(&mut self, table: TableIndex, row: RowIndex) {
        if let Some(slot) = self.metas[table].get_mut(row).and_then(|meta| meta.shared.slot.take())
        {
            self.blocks.vacate(slot);
        }
    }

    /// Copies the published values into the slot.
    pub(crate) fn fill_slot(
        &mut self,
        ty: &ComponentType,
        table: TableIndex,
        row: Row,
        send: bool,
    ) {
        let Some(MotionMeta { slot: Some(slot), timing, .. }) =
            self.metas[table].get(row.row).map(|meta| &meta.shared)
        else {
            return;
        };
        let Some((numbers, blobs)) = self.blocks.edit(*slot, send) else { return };
        ty.slot_layout.write_head(slot.generation, timing, numbers);
        for SlotField { field, position } in ty.slot_layout.fields() {
            let column = &row.columns[*field];
            match position {
                SlotPosition::Numbers(range) => {
                    // For so few numbers a loop is quicker than the `memcpy` of `copy_from_slice`.
                    for (at, &code) in range.clone().zip(column.codes(row.row)) {
                        numbers[at] = code;
                    }
                }
                SlotPosition::Blob(at) => {
                    let mut bytes = Vec::new();
                    column.encode(row.row, &mut bytes);
                    blobs[*at] = bytes.into();
                }
            }
        }
    }
}
