//! For each component that moves or that an owner writes: who writes it, when it was sampled,
//! and its slot in the motion lane.

use std::{any::Any, time::Duration};

use bevy_ecs::prelude::*;
use typed_index_collections::TiVec;

use super::{
    blocks::{Blocks, SendEdit},
    shares::Home,
};
use crate::{
    base::{
        ids::ClientId,
        index::{RowIndex, TableIndex},
        pace::LONGEST_PAID_FRAME,
        settings::Settings,
        time::Millis,
    },
    link::lane::Lane,
    schema::{component::ComponentType, store::Row},
    server::clock::ServerClock,
    wire::{
        block::Blob,
        mask::Mask,
        motion_meta::{MotionMeta, Timing},
        slot::{SlotField, SlotPosition},
    },
    world::{
        components::{LocalClient, OwnedBy, id_of_client},
        steps,
        steps::Moment,
    },
};

/// Why a component is sent whole on the reliable lane, from the weakest reason to the strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Force {
    /// The entity is despawned, and the motion lane may not get its last values across in time.
    Despawn,
    /// The owner is set back to the server's values, and its writes in flight are void.
    Overrule,
    /// As `Overrule`, and clients don't interpolate from the earlier values.
    Teleport,
}

/// The time of an owner's last accepted write on each lane.
#[derive(Clone, Copy, Default)]
pub(super) struct WriteTimes {
    reliable: Millis,
    unreliable: Millis,
}

impl WriteTimes {
    pub(super) fn get_mut(&mut self, lane: Lane) -> &mut Millis {
        match lane {
            Lane::Reliable => &mut self.reliable,
            Lane::Unreliable => &mut self.unreliable,
        }
    }

    fn advance_to(&mut self, now: Millis) {
        self.reliable = self.reliable.max(now);
        self.unreliable = self.unreliable.max(now);
    }
}

/// A component's [`MotionMeta`], and what only the server keeps beside it.
#[derive(Clone, Copy, Default)]
pub(crate) struct ServerMeta {
    /// The part that clients are sent.
    pub(crate) shared: MotionMeta,
    /// The sequence number of the owner's last accepted write of unreliable fields.
    pub(super) sequence: u64,
    pub(super) written_at: WriteTimes,
    /// The time of the last tick before the component left its rest, while the sample that says so
    /// is not due yet.
    pub(crate) rested_until: Option<Millis>,
    /// Whether any of its samples has been in motion.
    pub(crate) has_moved: bool,
    /// For a `SyncTransform` that the server moves: how fast it last went, in units a second.
    pub(crate) speed: f32,
    /// When the owner's latest sample arrived, and the count of teleports that it stated.
    heard_at: Millis,
    owner_jumps: u64,
}

/// The result of comparing a component with its published copy.
#[derive(Clone, Copy)]
pub(crate) struct Capture {
    pub(crate) entity: Entity,
    /// The component had no published copy before.
    pub(crate) is_new: bool,
    /// The fields that were compared, and those of them that differed.
    pub(crate) examined: Mask,
    pub(crate) changed: Mask,
    pub(crate) force: Option<Force>,
    /// The interval with which the component has to keep up, such as that of a moving ancestor.
    pub(crate) leader_interval: Option<Millis>,
}

/// What the caller has to do after a [`Capture`].
#[derive(Default)]
pub(crate) struct FollowUp {
    /// The component is to be sent whole on the reliable lane.
    pub(crate) send_whole: bool,
    /// The component is moving. It is to be captured again even if it is not written, as clients
    /// must hear that it has stopped.
    pub(crate) capture_again: bool,
}

/// The metas of all components that have one, and the blocks that their slots are in.
pub(crate) struct MotionMetas {
    /// By table and row. It is empty for a table whose components have no meta.
    tables: TiVec<TableIndex, TiVec<RowIndex, ServerMeta>>,
    pub(crate) blocks: Blocks,
    /// The epoch that was given out last. All components share the count, so none is used twice.
    last_epoch: u64,
    tick_interval: Duration,
    /// A buffer for one encoded value.
    scratch: Vec<u8>,
}

/// The remote client that may write the component now.
pub(crate) fn writer(world: &World, entity: Entity, ty: &ComponentType) -> Option<ClientId> {
    if ty.roles.from_owner.is_empty() {
        return None;
    }
    let overrides = ty.storage.overrides.and_then(|get| get(world, entity));
    if overrides.is_some_and(|overrides| !overrides.from_owner) {
        return None;
    }
    let owner = world.get::<OwnedBy>(entity)?.0;
    let id = id_of_client(world, owner)?;
    // A host's own player writes to the server's world itself.
    let local = world.get_resource::<LocalClient>().map(LocalClient::id);
    (Some(id) != local).then_some(id)
}

impl MotionMetas {
    pub(crate) fn new(tables: usize, settings: &Settings) -> Self {
        Self {
            tables: vec![TiVec::new(); tables].into(),
            blocks: Blocks::new(settings.first_count()),
            last_epoch: settings.first_count(),
            tick_interval: settings.send_interval,
            scratch: Vec::new(),
        }
    }

    pub(crate) fn get(&self, table: TableIndex, row: RowIndex) -> Option<&ServerMeta> {
        self.tables[table].get(row)
    }

    /// Adds a default meta if the row has none yet.
    pub(crate) fn get_mut(&mut self, table: TableIndex, row: RowIndex) -> &mut ServerMeta {
        let metas = &mut self.tables[table];
        if metas.next_key() <= row {
            metas.resize(usize::from(row) + 1, ServerMeta::default());
        }
        &mut metas[row]
    }

    /// The time between ticks.
    pub(crate) fn shortest_interval(&self) -> Millis {
        Millis::from(self.tick_interval).max(Millis::ONE)
    }

    /// The time between the samples that the server takes of a component.
    pub(crate) fn interval(
        &self,
        ty: &ComponentType,
        own_interval: Option<Duration>,
        moment: Moment,
        leader_interval: Option<Millis>,
    ) -> Millis {
        let own = ty.sample_interval(own_interval, ty.roles.interpolated, self.tick_interval);
        moment.interval(own.min(leader_interval.unwrap_or(own)))
    }

    /// Brings a component's writer, timing and slot up to date after a capture.
    pub(crate) fn update(
        &mut self,
        world: &World,
        clock: &ServerClock,
        ty: &ComponentType,
        table: TableIndex,
        row: Row,
        capture: Capture,
    ) -> FollowUp {
        let Capture { entity, is_new, changed, force, .. } = capture;
        let roles = ty.roles;
        // Most of what moves has no owner and no timing.
        if !is_new && force.is_none() && roles.from_owner.or(roles.interpolated).is_empty() {
            if changed.meets(roles.unreliable) {
                self.fill_slot(ty, table, row, SendEdit::ThisTick);
            }
            return FollowUp::default();
        }

        let writer = writer(world, entity, ty);
        let next_epoch = self.last_epoch + 1;
        let by_owner = writer.is_some() && roles.owner_moves_it();
        let moment = steps::moment(world, (entity, table), clock.now);
        let leader_interval = capture.leader_interval.filter(|_| !by_owner);
        let interval = self.interval(ty, ty.own_interval(world, entity), moment, leader_interval);
        let meta = self.get_mut(table, row.row);
        if is_new {
            *meta = ServerMeta::default();
        }
        // The owner's own writes are in the copy already, so any change is the server's.
        let overrules = changed.meets(roles.from_owner) || force >= Some(Force::Overrule);
        let takes_over = is_new || writer != meta.shared.writer || (writer.is_some() && overrules);
        if takes_over {
            meta.begin_epoch(next_epoch, writer, clock.millis());
        }

        let mut follow_up = FollowUp { send_whole: takes_over, capture_again: false };
        let mut resampled = false;
        if !roles.interpolated.is_empty() {
            let sampled_at = meta.shared.timing.time;
            let restarts = is_new || (takes_over && roles.owner_moves_it());
            let sampling =
                Sampling { interpolated: roles.interpolated, moment, restarts, by_owner };
            // A shorter interval of the server's holds at once, as the next sample will keep to it.
            if !by_owner {
                meta.shared.timing.interval = meta.shared.timing.interval.min(interval);
            }
            meta.update_timing(clock, capture, sampling);
            resampled = meta.shared.timing.time != sampled_at;
            // An owner's samples bring their own interval. A longer one of the server's is stored only
            // with the next sample, since the difference from the stored one makes that sample due.
            if restarts || (!by_owner && (resampled || meta.shared.timing.is_at_rest())) {
                meta.shared.timing.interval = interval;
            }
            follow_up.capture_again = !meta.shared.timing.is_at_rest();
            follow_up.send_whole |= force == Some(Force::Teleport);
        }
        follow_up.send_whole |= force == Some(Force::Despawn) && !roles.unreliable.is_empty();
        if takes_over {
            self.last_epoch = next_epoch;
        }
        if resampled || changed.meets(roles.unreliable) {
            self.fill_slot(ty, table, row, SendEdit::ThisTick);
        }
        follow_up
    }

    /// Notes when a resting component starts to move, so that it is shown starting then and not an
    /// interval before its first sample. Returns whether it has just started.
    pub(crate) fn watch_for_start(
        &mut self,
        world: &World,
        clock: &ServerClock,
        entity: Entity,
        ty: &ComponentType,
        table: TableIndex,
        row: Row,
    ) -> bool {
        let meta = self.get_mut(table, row.row);
        let differs = |live: &dyn Any| !ty.differing(ty.roles.interpolated, row, live).is_empty();
        let starts = meta.shared.timing.is_at_rest()
            && meta.rested_until.is_none()
            && ty.read(world, entity, differs) == Some(true);
        if starts {
            meta.rested_until = Some(clock.last_tick_time.into());
        }
        starts
    }

    /// Brings the slots of these rows into the cache, ahead of their edits.
    pub(crate) fn prefetch(&self, table: TableIndex, rows: impl Iterator<Item = RowIndex>) {
        self.blocks.prefetch(rows.filter_map(|row| self.tables[table].get(row)?.shared.slot));
    }

    /// Gives the component a slot in its group, unless it has one or needs none.
    pub(crate) fn assign_slot(
        &mut self,
        ty: &ComponentType,
        table: TableIndex,
        row: Row,
        home: Home,
    ) {
        if ty.roles.unreliable.is_empty() || self.get_mut(table, row.row).shared.slot.is_some() {
            return;
        }
        let shape = ty.slot_layout.shape();
        let slot = self.blocks.occupy(home, table, shape, || estimate_slot_bytes(ty, row));
        self.get_mut(table, row.row).shared.slot = Some(slot);
        self.fill_slot(ty, table, row, SendEdit::WithNextVersion);
    }

    /// Gives the component a slot in its new group. Returns whether that is the one it had, or it needs none.
    pub(crate) fn move_slot(
        &mut self,
        ty: &ComponentType,
        table: TableIndex,
        row: Row,
        to: Home,
    ) -> bool {
        let slot = self.get(table, row.row).and_then(|meta| meta.shared.slot);
        if ty.roles.unreliable.is_empty() || slot.is_some_and(|slot| self.blocks.try_pass(slot, to))
        {
            return true;
        }
        self.vacate_slot(table, row.row);
        self.assign_slot(ty, table, row, to);
        false
    }

    /// Frees the component's slot, if it has one.
    pub(crate) fn vacate_slot(&mut self, table: TableIndex, row: RowIndex) {
        if let Some(meta) = self.tables[table].get_mut(row)
            && let Some(slot) = meta.shared.slot.take()
        {
            self.blocks.vacate(slot);
        }
    }

    /// Copies the published values into the component's slot, if it has one.
    pub(crate) fn fill_slot(
        &mut self,
        ty: &ComponentType,
        table: TableIndex,
        row: Row,
        send: SendEdit,
    ) {
        let Some(meta) = self.tables[table].get(row.row) else { return };
        let Some(slot) = meta.shared.slot else { return };
        let Some((numbers, blobs)) = self.blocks.edit(slot, send) else { return };
        ty.slot_layout.write_head(slot.generation, &meta.shared.timing, numbers);
        for SlotField { field, position } in ty.slot_layout.fields() {
            let column = &row.columns[*field];
            match position {
                SlotPosition::Numbers(range) => {
                    // For so few numbers a loop is quicker than the `memcpy` of `copy_from_slice`.
                    for (index, &code) in range.clone().zip(column.codes(row.row)) {
                        numbers[index] = code;
                    }
                }
                SlotPosition::Blob(index) => {
                    self.scratch.clear();
                    column.encode(row.row, &mut self.scratch);
                    blobs[*index] = Blob::new(&self.scratch);
                }
            }
        }
    }
}

/// How the interpolated fields of one component are sampled in one capture.
#[derive(Clone, Copy)]
struct Sampling {
    interpolated: Mask,
    /// When the values were true.
    moment: Moment,
    /// The samples begin anew, with one at rest.
    restarts: bool,
    /// A remote owner takes the samples, so only it can tell that the component has stopped.
    by_owner: bool,
}

impl ServerMeta {
    /// When the owner last wrote a reliable field, if a remote client may.
    pub(crate) fn last_reliable_write(&self) -> Option<Millis> {
        self.shared.writer.map(|_| self.written_at.reliable)
    }

    /// Names the writer anew, which voids the writes in flight.
    fn begin_epoch(&mut self, epoch: u64, writer: Option<ClientId>, now: Millis) {
        self.shared.writer = writer;
        self.shared.epoch = epoch;
        self.sequence = 0;
        self.owner_jumps = 0;
        // The frame in which the owner hears of this may have begun earlier, and all of its motion is
        // in the first write. Time that the owner's writes have used up already stays spent.
        self.written_at.advance_to(now.saturating_sub(LONGEST_PAID_FRAME.into()));
    }

    /// Takes on the `timing` of an accepted sample, and what else the owner has `stated` with it.
    pub(super) fn take_owners_sample(&mut self, timing: Timing, stated: Timing, now: Millis) {
        /// An owner whose steps are longer than the interval says so. Viewers wait that long for each
        /// sample, so it is believed only up to this.
        const LONGEST_STEP: Millis = Millis(250);
        let has_jumped = std::mem::replace(&mut self.owner_jumps, stated.jumps) != stated.jumps;
        self.shared.timing = Timing {
            jumps: timing.jumps + u64::from(has_jumped),
            interval: timing.interval.max(stated.interval.min(LONGEST_STEP)),
            ..timing
        };
        self.has_moved |= !timing.is_at_rest();
        self.heard_at = now;
    }

    /// Whether the owner has been silent for so long that its move must be taken to have ended.
    fn has_lost_owner(&self, now: Millis) -> bool {
        const PATIENCE: Millis = Millis(1000);
        const MISSED_SAMPLES: u64 = 3;
        now > self.heard_at + PATIENCE + Millis(MISSED_SAMPLES * self.shared.timing.interval.0)
    }

    /// Takes a sample of the interpolated fields, if the capture calls for one.
    fn update_timing(&mut self, clock: &ServerClock, capture: Capture, sampling: Sampling) {
        let time = sampling.moment.time();
        let is_examined = capture.examined.meets(sampling.interpolated);
        let sees_stops = !sampling.by_owner || self.has_lost_owner(clock.millis());
        let timing = &mut self.shared.timing;
        if capture.force == Some(Force::Teleport) {
            timing.jumps += 1;
            timing.rest(time);
        } else if sampling.restarts {
            timing.rest(time);
        } else if capture.changed.meets(sampling.interpolated) {
            let unchanged_at = self.rested_until.unwrap_or(clock.last_tick_time.into());
            timing.moved(time, sampling.moment.as_of(unchanged_at));
            self.has_moved = true;
        } else if is_examined && sees_stops {
            timing.stayed(time);
        }
        if is_examined {
            self.rested_until = None;
        }
        // The last sample of a despawned entity is not to be extrapolated.
        if capture.force == Some(Force::Despawn) {
            timing.still_until = timing.time;
        }
    }
}

/// About how many bytes the component's slot takes when it is sent absolutely.
fn estimate_slot_bytes(ty: &ComponentType, row: Row) -> usize {
    let mut blobs = Vec::new();
    for field in ty.roles.unreliable.iter() {
        if ty.fields[field].codes == 0 {
            row.columns[field].encode(row.row, &mut blobs);
        }
    }
    let shape = ty.slot_layout.shape();
    // Values grow, so a blob is allowed a quarter more, and a byte for its length.
    let blob_bytes = blobs.len() * 5 / 4 + shape.blobs;
    // The generation and the timing take about as much as one number.
    let number_bytes = ty.roles.unreliable.iter().map(|field| ty.fields[field].code_bytes);
    blob_bytes + 3 + number_bytes.sum::<usize>()
}
